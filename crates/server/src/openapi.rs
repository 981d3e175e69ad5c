//! The OpenAPI document: the table of routes, the schemas in `schemas.json`, and the samplers' own defaults.

use axum::Json;
use serde_json::{Value, json};
use vicugna_api::Settings;

use crate::routes::{self, Route};
use crate::{guard, parameters};

pub async fn document() -> Json<Value> {
    let mut schemas: Value = include_str!("schemas.json").parse().expect("a test reads it");
    for (name, default) in parameters::describe(&Settings::default()).as_object().into_iter().flatten() {
        let field = &mut schemas["Settings"]["properties"][name];
        if field.is_null() {
            let kind = if default.is_f64() { "number" } else { "integer" };
            *field = json!({ "type": kind, "default": default });
        }
    }
    let mut paths = json!({});
    for route in routes::table() {
        let method = if route.request.is_some() { "post" } else { "get" };
        route.paths.split(' ').for_each(|path| paths[path][method] = operation(&route, path));
    }
    Json(json!({
        "openapi": "3.1.0",
        "info": { "title": "Vicugna", "version": env!("CARGO_PKG_VERSION") },
        "servers": [{ "url": "." }],
        "paths": paths,
        "security": [{}, { "bearer": [] }, { "header": [] }],
        "components": {
            "schemas": schemas,
            "securitySchemes": {
                "bearer": { "type": "http", "scheme": "bearer" },
                "header": { "type": "apiKey", "in": "header", "name": "X-Api-Key" },
            },
        },
    }))
}

fn operation(&Route { summary, request, reply, .. }: &Route, path: &str) -> Value {
    let content =
        |kind: &str, name: &str| json!({ kind: { "schema": { "$ref": format!("#/components/schemas/{name}") } } });
    let mut answer = content(if reply == "Metrics" { "text/plain" } else { "application/json" }, reply);
    if matches!(reply, "Choices" | "Response" | "Message" | "Native") {
        answer["text/event-stream"] = json!({ "schema": { "type": "string", "description": "With `stream`." } });
    }
    let mut operation = json!({
        "summary": summary,
        "responses": {
            "200": { "description": "The answer.", "content": answer },
            "default": { "description": "A failure.", "content": content("application/json", "Failure") },
        },
    });
    if guard::is_health(path) {
        operation["security"] = json!([]);
    }
    match request {
        Some(name) => {
            operation["requestBody"] = json!({ "required": true, "content": content("application/json", name) })
        }
        None if matches!(path, "/lora-adapters" | "/props" | "/slots" | "/metrics") => {
            operation["parameters"] = json!([{ "name": "model", "in": "query", "schema": { "type": "string" } }]);
        }
        None => {}
    }
    operation
}
