//! The strengths of a model's LoRA adapters: for one request, and for those that name none.

use std::sync::Arc;

use axum::body::Bytes;
use axum::http::Uri;
use axum::{Json, extract};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::body::Body;
use crate::call::{Observed, Wanted};
use crate::error::Failure;
use crate::{Served, State};

#[derive(Deserialize)]
struct Choice {
    id: usize,
    #[serde(default)]
    scale: f32,
}

/// As in llama-server, an empty list is no choice.
pub fn strengths(body: &mut Body, model: &Served) -> Result<Vec<f32>, Failure> {
    match body.take::<Vec<Choice>>("lora")?.filter(|choices| !choices.is_empty()) {
        Some(choices) => chosen(&choices, model),
        None => Ok(model.strengths().clone()),
    }
}

pub async fn list(Observed(model): Observed) -> Json<Value> {
    let strengths = model.strengths();
    let adapters = model.service.info().adapters.iter().zip(&*strengths).enumerate();
    Json(
        adapters
            .map(|(id, (adapter, scale))| json!({ "id": id, "path": adapter.path.to_string_lossy(), "scale": scale }))
            .collect(),
    )
}

pub async fn set(state: extract::State<Arc<State>>, uri: Uri, body: Bytes) -> Result<Json<Value>, Failure> {
    let invalid = |error| Failure::invalid(format_args!("the body is not a list of `id` and `scale`: {error}"));
    let choices: Vec<Choice> = serde_json::from_slice(&body).map_err(invalid)?;
    let model = Wanted::of(&uri)?.find(&state.models).await?;
    *model.strengths() = chosen(&choices, &model)?;
    Ok(Json(json!({ "success": true })))
}

/// Adapters that are not named are off.
fn chosen(choices: &[Choice], model: &Served) -> Result<Vec<f32>, Failure> {
    let mut strengths = vec![0.0; model.service.info().adapters.len()];
    for &Choice { id, scale } in choices {
        let unknown = || Failure::invalid(format_args!("there is no `lora` adapter {id}; /lora-adapters lists them"));
        let strength = strengths.get_mut(id).ok_or_else(unknown)?;
        *strength = Some(scale)
            .filter(|scale| scale.is_finite())
            .ok_or_else(|| Failure::invalid("a `lora` scale is too large"))?;
    }
    Ok(strengths)
}
