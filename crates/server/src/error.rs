//! Errors in llama-server's shape.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use vicugna_api::{Error, InvalidSetting, engine, text};

#[derive(Debug)]
pub struct Failure {
    status: StatusCode,
    message: String,
    /// The tokens of a prompt that does not fit, and of the context.
    overflow: Option<[usize; 2]>,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string(), overflow: None }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// For what would change the answer, and so cannot be passed over. It is no 501, which clients would retry.
    pub fn unbuilt(what: impl std::fmt::Display) -> Self {
        Self::invalid(format_args!("{what} is not built in Vicugna yet"))
    }

    pub fn to_json(&self) -> Value {
        let kind = match self.status.as_u16() {
            _ if self.overflow.is_some() => "exceed_context_size_error",
            401 => "authentication_error",
            403 => "permission_error",
            404 => "not_found_error",
            400..=499 => "invalid_request_error",
            501 => "not_supported_error",
            503 => "unavailable_error",
            _ => "server_error",
        };
        let mut error = json!({ "code": self.status.as_u16(), "message": self.message, "type": kind });
        if let Some([tokens, context]) = self.overflow {
            (error["n_prompt_tokens"], error["n_ctx"]) = (tokens.into(), context.into());
        }
        // The outer type is for Anthropic's clients.
        json!({ "type": "error", "error": error })
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Engine(engine::Error::PromptTooLong { tokens, context }) => {
                Self { overflow: Some([tokens, context]), ..Self::invalid(error) }
            }
            Error::WrongPurpose { .. } => Self::new(
                StatusCode::NOT_IMPLEMENTED,
                format_args!("{error}; --embeddings and --reranking choose that"),
            ),
            Error::Busy(_) | Error::Stopped => Self::new(StatusCode::SERVICE_UNAVAILABLE, error),
            Error::Engine(engine::Error::BrokenLogits { .. } | engine::Error::Backend(_)) | Error::Template(_) => {
                tracing::error!(%error, "a request failed");
                Self::new(StatusCode::INTERNAL_SERVER_ERROR, error)
            }
            _ => Self::invalid(error),
        }
    }
}

impl From<text::Error> for Failure {
    fn from(error: text::Error) -> Self {
        let is_lacking = matches!(error, text::Error::NoInfill);
        Self::new(if is_lacking { StatusCode::NOT_IMPLEMENTED } else { StatusCode::BAD_REQUEST }, error)
    }
}

impl From<InvalidSetting> for Failure {
    fn from(error: InvalidSetting) -> Self {
        Self::invalid(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.status, Json(self.to_json())).into_response()
    }
}
