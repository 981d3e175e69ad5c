//! The routes that describe the server and its model.

use axum::Json;
use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::dialects::openai::now;
use crate::error::Failure;
use crate::routes::Ready;
use crate::{parameters, tokens};

pub const BUILD: &str = concat!("vicugna-", env!("CARGO_PKG_VERSION"));

pub async fn health(Ready(model): Ready) -> Result<Json<Value>, Failure> {
    match model.service.is_healthy() {
        true => Ok(Json(json!({ "status": "ok" }))),
        false => Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, "the model has stopped or is stuck")),
    }
}

/// OpenAI's list in `data`, and Ollama's in `models`.
pub async fn models(Ready(model): Ready) -> Json<Value> {
    let (name, info) = (&model.name, model.service.info());
    let meta = json!({
        "n_vocab": info.vocabulary,
        "n_ctx": info.context,
        "n_ctx_train": info.trained_context,
        "n_params": info.parameters,
        "size": info.weight_bytes,
    });
    let details = json!({ "format": "gguf", "family": info.family, "families": [info.family] });
    Json(json!({
        "object": "list",
        "data": [{ "id": name, "object": "model", "created": now(), "owned_by": "vicugna", "meta": meta }],
        "models": [{ "name": name, "model": name, "type": "model", "capabilities": ["completion"], "details": details }],
    }))
}

pub async fn props(Ready(model): Ready) -> Json<Value> {
    let (language, info) = (model.service.language(), model.service.info());
    Json(json!({
        "default_generation_settings": { "n_ctx": info.context, "params": parameters::describe(&model.settings) },
        "total_slots": info.slots,
        "model_alias": model.name,
        "model_path": model.path,
        "modalities": { "vision": false, "audio": false },
        "chat_template": language.template().map_or("", |template| template.source()),
        "bos_token": tokens::spell(&model, language.tokenizer.bos().as_slice()),
        "eos_token": tokens::spell(&model, language.tokenizer.eos().as_slice()),
        "build_info": BUILD,
    }))
}

/// Slots own no memory and are all alike, so this tells only how many are at work.
pub async fn slots(Ready(model): Ready) -> Json<Value> {
    let (info, running) = (model.service.info(), model.service.usage().running);
    let slot = |id| json!({ "id": id, "n_ctx": info.context, "speculative": model.settings.most_drafted > 0, "is_processing": id < running });
    Json((0..info.slots).map(slot).collect())
}
