//! Which path goes where. The router and the OpenAPI document are both made from this table.

use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::handler::Handler;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::from_fn_with_state;
use axum::response::Redirect;
use axum::routing::{self, MethodRouter};

use crate::dialects::{chat, completions, messages, native, responses};
use crate::error::Failure;
use crate::{State, adapters, body, guard, markdown, metrics, openapi, status, tokens, vectors};

pub struct Route {
    /// Separated by spaces. Clients differ in whether their base URL ends in /v1.
    pub paths: &'static str,
    pub summary: &'static str,
    /// The name of its body's schema, for a POST.
    pub request: Option<&'static str>,
    pub reply: &'static str,
    handler: MethodRouter<Arc<State>>,
}

fn get<T: 'static>(
    paths: &'static str,
    handler: impl Handler<T, Arc<State>>,
    reply: &'static str,
    summary: &'static str,
) -> Route {
    Route { paths, summary, request: None, reply, handler: routing::get(handler) }
}

fn post<T: 'static>(
    paths: &'static str,
    handler: impl Handler<T, Arc<State>>,
    [request, reply]: [&'static str; 2],
    summary: &'static str,
) -> Route {
    Route { paths, summary, request: Some(request), reply, handler: routing::post(handler) }
}

#[rustfmt::skip]
pub fn table() -> Vec<Route> {
    vec![
        post("/v1/chat/completions /chat/completions", chat::answer, ["Chat", "Choices"], "OpenAI's Chat Completions"),
        post("/v1/chat/completions/input_tokens /chat/completions/input_tokens", chat::count, ["Chat", "Count"],
             "Count a chat's tokens"),
        post("/v1/completions", completions::answer, ["Completion", "Choices"], "OpenAI's Completions"),
        post("/v1/responses /responses", responses::answer, ["Responses", "Response"], "OpenAI's Responses"),
        post("/v1/responses/input_tokens /responses/input_tokens", responses::count, ["Responses", "Count"],
             "Count an input's tokens"),
        post("/v1/messages", messages::answer, ["Messages", "Message"], "Anthropic's Messages"),
        post("/v1/messages/count_tokens", messages::count, ["Messages", "Count"], "Count the tokens of messages"),
        post("/completion /completions", native::answer, ["Completion", "Native"], "Continue a prompt"),
        post("/infill", native::infill, ["Infill", "Native"], "Fill in the middle of a file"),
        post("/v1/embeddings", vectors::embed, ["Embed", "Embeddings"], "OpenAI's Embeddings"),
        post("/embedding /embeddings", vectors::embed_native, ["Embed", "List"], "Embed texts or their tokens"),
        post("/v1/rerank /v1/reranking /rerank /reranking", vectors::rank, ["Rerank", "Ranking"], "Rank documents"),
        post("/tokenize", tokens::tokenize, ["Tokenize", "Tokens"], "From text to tokens"),
        post("/detokenize", tokens::detokenize, ["Tokens", "Text"], "From tokens to text"),
        post("/apply-template", chat::apply_template, ["Chat", "Prompt"], "From a chat to its prompt"),
        post("/models/load", status::load, ["Named", "Object"], "Load one of several models"),
        post("/models/unload", status::unload, ["Named", "Object"], "Unload one of several models"),
        post("/lora-adapters", adapters::set, ["List", "Object"], "Set the adapters' usual strengths"),
        post("/markdown", markdown::render, ["Markdown", "Object"], "From Markdown to safe HTML, for the chat page"),
        get("/health /v1/health /readyz", status::health, "Object", "Whether the server is ready"),
        get("/livez", status::liveness, "Object", "Whether the server works, or is still loading"),
        get("/v1/models /models", status::models, "Models", "List the models"),
        get("/props", status::props, "Object", "A model's template and default settings"),
        get("/lora-adapters", adapters::list, "List", "A model's LoRA adapters"),
        get("/slots", status::slots, "List", "Which of a model's slots are at work"),
        get("/metrics", metrics::report, "Metrics", "A model's Prometheus metrics"),
        get("/openapi.json", openapi::document, "Object", "This document"),
    ]
}

pub fn has(path: &str) -> bool {
    static PATHS: LazyLock<BTreeSet<&str>> =
        LazyLock::new(|| table().iter().flat_map(|route| route.paths.split(' ')).collect());
    PATHS.contains(path)
}

/// With a slash at its start and none at its end, unless it is empty.
pub fn clean_prefix(prefix: &str) -> io::Result<String> {
    let parts = prefix.split('/').filter(|part| !part.is_empty());
    let is_plain = |part: &str| {
        !part.starts_with('.') && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte))
    };
    match parts.clone().all(is_plain) {
        true => Ok(parts.map(|part| format!("/{part}")).collect()),
        false => Err(io::Error::other("the prefix of the routes may have only letters, digits and / - _ . ~")),
    }
}

pub fn router(state: Arc<State>) -> Router {
    let (prefix, routes) = (state.config.prefix.clone(), unprefixed(state));
    if prefix.is_empty() {
        return routes;
    }
    // The page's links are relative to the slash.
    let folder = format!("{prefix}/");
    let outside = format!("every route starts with {folder}");
    Router::new()
        .route(&prefix, routing::get(Redirect::temporary(&folder)))
        .nest_service(&folder, routes)
        .fallback(async move || Failure::new(StatusCode::NOT_FOUND, outside))
}

fn unprefixed(state: Arc<State>) -> Router {
    let mut router = Router::new();
    for Route { paths, handler, .. } in table() {
        router = paths.split(' ').fold(router, |router, path| router.route(path, handler.clone()));
    }
    router
        .fallback(async |uri: Uri| Failure::new(StatusCode::NOT_FOUND, format!("there is no route {}", uri.path())))
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            Failure::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} does not take {method}", uri.path()))
        })
        .layer(DefaultBodyLimit::max(body::MOST_BYTES))
        .layer(from_fn_with_state(state.clone(), guard::admit))
        .with_state(state)
}
