//! Which path goes where.

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, FromRequestParts};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};

use crate::dialects::{chat, completions, native};
use crate::error::Failure;
use crate::{Served, State, body, guard, metrics, status, tokens};

pub fn router(state: Arc<State>) -> Router {
    // Clients differ in whether their base URL ends in /v1.
    let versioned = Router::new()
        .route("/health", get(status::health))
        .route("/models", get(status::models))
        .route("/chat/completions", post(chat::answer));
    Router::new()
        .nest("/v1", versioned.clone().route("/completions", post(completions::answer)))
        .merge(versioned)
        .route("/completion", post(native::answer))
        .route("/completions", post(native::answer))
        .route("/tokenize", post(tokens::tokenize))
        .route("/detokenize", post(tokens::detokenize))
        .route("/apply-template", post(chat::apply_template))
        .route("/props", get(status::props))
        .route("/slots", get(status::slots))
        .route("/metrics", get(metrics::report))
        .fallback(async |uri: Uri| Failure::new(StatusCode::NOT_FOUND, format!("there is no route {}", uri.path())))
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            Failure::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} does not take {method}", uri.path()))
        })
        .layer(DefaultBodyLimit::max(body::MOST_BYTES))
        .layer(from_fn_with_state(state.clone(), guard::admit))
        .with_state(state)
}

/// The model, once it has loaded.
pub struct Ready(pub Arc<Served>);

impl FromRequestParts<Arc<State>> for Ready {
    type Rejection = Failure;

    async fn from_request_parts(_: &mut Parts, state: &Arc<State>) -> Result<Self, Failure> {
        // Clients of llama-server wait for these words to pass.
        let loading = || Failure::new(StatusCode::SERVICE_UNAVAILABLE, "Loading model");
        state.model.get().cloned().map(Self).ok_or_else(loading)
    }
}
