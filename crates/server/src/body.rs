//! A request's JSON object, read field by field so that an error names its field.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::State;
use crate::error::Failure;

/// Several times the text of the longest contexts.
pub const MOST_BYTES: usize = 16 << 20;

/// Its content type is not looked at, since `curl -d` sends a wrong one. Unknown fields are passed over.
pub struct Body(Map<String, Value>);

impl FromRequest<Arc<State>> for Body {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &Arc<State>) -> Result<Self, Failure> {
        let bytes = tokio::time::timeout(state.config.timeout, Bytes::from_request(request, state)).await;
        let bytes = bytes.map_err(|_| Failure::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time"))?;
        let bytes = bytes.map_err(|fault| match fault.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                Failure::new(status, format_args!("the body is past the limit of {} MiB", MOST_BYTES >> 20))
            }
            status => Failure::new(status, fault),
        })?;
        off_thread(move || {
            let json = serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes));
            json.map(Self).map_err(|error| Failure::invalid(format_args!("the body is not a JSON object: {error}")))
        })
        .await
    }
}

impl Body {
    /// Null is the same as absent.
    pub fn take<T: DeserializeOwned>(&mut self, field: &str) -> Result<Option<T>, Failure> {
        let Some(value) = self.0.swap_remove(field) else { return Ok(None) };
        serde_path_to_error::deserialize(value).map_err(|error| {
            let within = error.path().iter().next().map(|_| format!(" at {}", error.path())).unwrap_or_default();
            Failure::invalid(format_args!("`{field}` is not valid{within}: {:.200}", error.inner().to_string()))
        })
    }

    pub fn peek(&self, field: &str) -> Option<&Value> {
        self.0.get(field).filter(|value| !value.is_null())
    }

    pub fn require<T: DeserializeOwned>(&mut self, field: &str) -> Result<T, Failure> {
        self.take(field)?.ok_or_else(|| Failure::invalid(format_args!("`{field}` is required")))
    }

    pub fn flag(&mut self, field: &str) -> Result<bool, Failure> {
        Ok(self.take(field)?.unwrap_or(false))
    }

    /// Overwrites `setting` if the field is there.
    pub fn set<T: DeserializeOwned>(&mut self, field: &str, setting: &mut T) -> Result<(), Failure> {
        if let Some(value) = self.take(field)? {
            *setting = value;
        }
        Ok(())
    }

    /// Refuses each of `fields` that asks for something: one that is not null, false or empty.
    pub fn refuse(&self, fields: &[&str]) -> Result<(), Failure> {
        let asks = |value: &Value| match value {
            Value::Null | Value::Bool(false) => false,
            Value::String(text) => !text.is_empty(),
            Value::Array(items) => !items.is_empty(),
            _ => true,
        };
        let asked = fields.iter().find(|&&field| self.0.get(field).is_some_and(asks));
        asked.map_or(Ok(()), |field| Err(Failure::unbuilt(format_args!("`{field}`"))))
    }
}

/// For work that grows with a request, such as tokenising, which must not hold up other connections.
pub async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, error))?
}
