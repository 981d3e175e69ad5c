//! Who may call: the checks of Host, Origin and API key, and the log line of each request.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{self, Request};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use constant_time_eq::constant_time_eq;

use crate::error::Failure;
use crate::{State, routes};

/// Which of the API keys a request has.
#[derive(Clone, Copy)]
pub struct Caller(pub u32);

pub async fn admit(extract::State(state): extract::State<Arc<State>>, mut request: Request, next: Next) -> Response {
    let (started, method, path) = (Instant::now(), request.method().clone(), request.uri().path().to_owned());
    // A file of the page cannot take a route's place, or its need for a key.
    let is_route = routes::has(&path);
    let asset = if is_route { None } else { state.config.page.find(&method, &path) };
    let is_open = is_health(&path) || asset.is_some();
    let response = match check_site(&state, request.headers()) {
        Err(failure) => failure.into_response(),
        Ok(foreign_origin) => {
            let mut response = match caller(&state, request.headers()) {
                _ if method == Method::OPTIONS => preflight(request.headers()),
                _ if let Some(asset) = asset => asset.serve(request).await,
                None if !is_open => Failure::new(StatusCode::UNAUTHORIZED, "Invalid API Key").into_response(),
                caller => {
                    request.extensions_mut().insert(caller.unwrap_or(Caller(0)));
                    next.run(request).await
                }
            };
            response.headers_mut().extend(foreign_origin.map(|origin| (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin)));
            response.headers_mut().insert(header::VARY, HeaderValue::from_static("Origin"));
            response
        }
    };
    if !is_open {
        // An unknown path may hold anything, even a prompt.
        let path = if response.status().is_client_error() { path.get(..32).unwrap_or(&path) } else { &path };
        tracing::info!(%method, path, status = response.status().as_u16(), ms = started.elapsed().as_millis(), "request");
    }
    response
}

pub fn is_health(path: &str) -> bool {
    matches!(path, "/health" | "/v1/health" | "/readyz" | "/livez")
}

/// Keeps other sites' pages out, even those whose name has been pointed at this machine. Returns the origin if it is
/// another site's that is allowed.
fn check_site(state: &State, headers: &HeaderMap) -> Result<Option<HeaderValue>, Failure> {
    let forbidden = |message| Err(Failure::new(StatusCode::FORBIDDEN, message));
    let host = text(headers, header::HOST.as_str());
    let is_own = |host: &str| {
        is_this_machine(host) || has_name(host, "host.docker.internal") || has_name(host, &state.config.host)
    };
    if state.is_loopback && headers.contains_key(header::HOST) && !host.is_some_and(is_own) {
        return forbidden("the Host header does not name this machine; a proxy must send Host: localhost");
    }
    let Some(value) = headers.get(header::ORIGIN) else { return Ok(None) };
    let origin = value.to_str().unwrap_or_default();
    let site = origin.split_once("://").map_or("", |(_, site)| site);
    if host.is_some_and(|host| host.eq_ignore_ascii_case(site)) {
        return Ok(None);
    }
    let allows = |allowed: &String| match allowed.trim().trim_end_matches('/') {
        "*" => true,
        "localhost" => is_this_machine(site),
        allowed => allowed.eq_ignore_ascii_case(origin),
    };
    match state.config.cors_origins.iter().any(allows) {
        true => Ok(Some(value.clone())),
        false => forbidden("the request comes from another site's page, which --cors-origins does not list"),
    }
}

fn is_this_machine(site: &str) -> bool {
    let address = site.parse::<Authority>().ok().and_then(|site| site.host().trim_matches(['[', ']']).parse().ok());
    has_name(site, "localhost") || address.is_some_and(|address: IpAddr| address.is_loopback())
}

fn has_name(site: &str, name: &str) -> bool {
    site.parse::<Authority>().is_ok_and(|site| site.host().eq_ignore_ascii_case(name))
}

fn caller(state: &State, headers: &HeaderMap) -> Option<Caller> {
    let keys = &state.config.api_keys;
    let bearer = text(headers, header::AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
    let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, key)| key);
    let mut given = bearer.into_iter().chain(text(headers, "x-api-key"));
    let found =
        given.find_map(|given| keys.iter().position(|key| constant_time_eq(key.as_bytes(), given.trim().as_bytes())));
    found.or(keys.is_empty().then_some(0)).map(|index| Caller(index as u32))
}

fn preflight(headers: &HeaderMap) -> Response {
    let mut response = (StatusCode::NO_CONTENT, [(header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST")]).into_response();
    let asked = headers.get(header::ACCESS_CONTROL_REQUEST_HEADERS);
    response.headers_mut().extend(asked.map(|asked| (header::ACCESS_CONTROL_ALLOW_HEADERS, asked.clone())));
    response
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    str::from_utf8(headers.get(name)?.as_bytes()).ok()
}
