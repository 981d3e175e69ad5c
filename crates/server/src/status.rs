//! The routes that describe the server and its model.

use std::sync::Arc;

use axum::http::{StatusCode, Uri};
use axum::{Json, extract};
use serde_json::{Value, json};
use vicugna_api::Purpose;

use crate::body::Body;
use crate::call::{Observed, Wanted};
use crate::dialects::openai::now;
use crate::error::Failure;
use crate::shelf::Shelf;
use crate::{Models, Served, State, parameters};

pub const BUILD: &str = concat!("vicugna-", env!("CARGO_PKG_VERSION"));

type Shared = extract::State<Arc<State>>;

pub async fn health(state: Shared, uri: Uri) -> Result<Json<Value>, Failure> {
    if let Models::One(_) = state.models {
        Wanted::of(&uri)?.find(&state.models).await?;
    }
    liveness(state).await
}

/// A model that is still loading is no reason for a restart.
pub async fn liveness(state: Shared) -> Result<Json<Value>, Failure> {
    match state.models.loaded().iter().all(|model| model.service.is_healthy()) {
        true => Ok(Json(json!({ "status": "ok" }))),
        false => {
            Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, "the model has stopped, is stuck or has lost its device"))
        }
    }
}

/// OpenAI's list in `data`, and Ollama's in `models`.
pub async fn models(state: Shared, uri: Uri) -> Result<Json<Value>, Failure> {
    let (data, models): (Vec<_>, Vec<_>) = match &state.models {
        Models::One(_) => {
            let model = Wanted::of(&uri)?.find(&state.models).await?;
            [entries(&model.name, Some(&model), false)].into_iter().unzip()
        }
        Models::Many(shelf) => {
            let describe = |name: String| entries(&name, shelf.peek(&name).ok().as_deref(), shelf.is_loading(&name));
            shelf.names().await?.into_iter().map(describe).unzip()
        }
    };
    Ok(Json(json!({ "object": "list", "data": data, "models": models })))
}

fn entries(name: &str, model: Option<&Served>, is_loading: bool) -> (Value, Value) {
    let status = match (model, is_loading) {
        (Some(_), _) => "loaded",
        (None, true) => "loading",
        (None, false) => "unloaded",
    };
    let mut openai = json!({ "id": name, "object": "model", "created": now(), "owned_by": "vicugna", "status": { "value": status } });
    let mut ollama = json!({ "name": name, "model": name, "type": "model" });
    if let Some(info) = model.map(|model| model.service.info()) {
        openai["meta"] = json!({
            "n_vocab": info.vocabulary,
            "n_ctx": info.context,
            "n_ctx_train": info.trained_context,
            "n_params": info.parameters,
            "size": info.weight_bytes,
        });
        ollama["details"] = json!({ "format": "gguf", "family": info.family, "families": [info.family] });
        ollama["capabilities"] = match info.purpose {
            Purpose::Generate => json!(["completion", "tools"]),
            Purpose::Embed(_) => json!(["embedding"]),
            Purpose::Rank => json!(["rerank"]),
        };
    }
    (openai, ollama)
}

pub async fn load(state: Shared, mut body: Body) -> Result<Json<Value>, Failure> {
    shelf(&state)?.get(&body.require::<String>("model")?, true).await?;
    Ok(Json(json!({ "success": true })))
}

pub async fn unload(state: Shared, mut body: Body) -> Result<Json<Value>, Failure> {
    shelf(&state)?.unload(body.require("model")?).await?;
    Ok(Json(json!({ "success": true })))
}

fn shelf(state: &State) -> Result<&Arc<Shelf>, Failure> {
    let Models::Many(shelf) = &state.models else {
        return Err(Failure::invalid("this server was started with one model"));
    };
    Ok(shelf)
}

pub async fn props(state: Shared, uri: Uri) -> Result<Json<Value>, Failure> {
    let wanted = Wanted::of(&uri)?;
    if let (Models::Many(shelf), None) = (&state.models, &wanted.model) {
        let (most, autoload) = (shelf.rules.most_models, shelf.rules.autoload);
        return Ok(Json(
            json!({ "role": "router", "max_instances": most, "models_autoload": autoload, "build_info": BUILD }),
        ));
    }
    let model = wanted.find(&state.models).await?;
    let (language, info) = (model.service.language(), model.service.info());
    Ok(Json(json!({
        "default_generation_settings": { "n_ctx": info.context, "params": parameters::describe(&model.service.settings()) },
        "total_slots": info.slots,
        "devices": Vec::from_iter(info.setup().devices.iter().map(vicugna_api::Found::label)),
        "model_alias": model.name,
        "model_path": model.path,
        "modalities": { "vision": false, "audio": false },
        "chat_template": language.template().map_or("", |template| template.source()),
        "bos_token": language.tokenizer.spell(language.tokenizer.bos().as_slice()),
        "eos_token": language.tokenizer.spell(language.tokenizer.eos().as_slice()),
        "build_info": BUILD,
    })))
}

/// Slots own no memory and are all alike, so this tells only how many are at work.
pub async fn slots(Observed(model): Observed) -> Json<Value> {
    let (info, running) = (model.service.info(), model.service.usage().running);
    let slot = |id| json!({ "id": id, "n_ctx": info.context, "speculative": model.service.settings().most_drafted > 0, "is_processing": id < running });
    Json((0..info.slots).map(slot).collect())
}
