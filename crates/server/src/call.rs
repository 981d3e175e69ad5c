//! Which model a request is for.

use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, Query, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri};
use serde::Deserialize;

use crate::body::Body;
use crate::error::Failure;
use crate::guard::Caller;
use crate::{Models, Served, State};

/// A POST, with the model that its body names.
pub struct Call {
    pub model: Arc<Served>,
    pub caller: Caller,
    pub body: Body,
}

/// For a GET that only looks: the model that `?model=` names, if it is loaded.
pub struct Observed(pub Arc<Served>);

#[derive(Deserialize)]
pub struct Wanted {
    pub model: Option<String>,
    autoload: Option<bool>,
}

impl Wanted {
    pub fn of(uri: &Uri) -> Result<Self, Failure> {
        Ok(Query::try_from_uri(uri).map_err(Failure::invalid)?.0)
    }

    /// With one model, its name does not matter.
    pub async fn find(&self, models: &Models) -> Result<Arc<Served>, Failure> {
        match models {
            // Clients of llama-server wait for these words to pass.
            Models::One(model) => {
                model.get().cloned().ok_or_else(|| Failure::new(StatusCode::SERVICE_UNAVAILABLE, "Loading model"))
            }
            Models::Many(shelf) => shelf.get(self.name()?, self.autoload.unwrap_or(shelf.rules.autoload)).await,
        }
    }

    fn name(&self) -> Result<&str, Failure> {
        let missing = || Failure::invalid("`model` is required, since this server has several; /v1/models lists them");
        self.model.as_deref().ok_or_else(missing)
    }
}

impl FromRequest<Arc<State>> for Call {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &Arc<State>) -> Result<Self, Failure> {
        let (mut wanted, caller) =
            (Wanted::of(request.uri())?, *request.extensions().get().expect("the guard adds it"));
        let mut body = Body::from_request(request, state).await?;
        if matches!(state.models, Models::Many(_)) {
            wanted.model = body.take("model")?.or(wanted.model);
        }
        Ok(Self { model: wanted.find(&state.models).await?, caller, body })
    }
}

impl FromRequestParts<Arc<State>> for Observed {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &Arc<State>) -> Result<Self, Failure> {
        let wanted = Wanted::of(&parts.uri)?;
        Ok(Self(match &state.models {
            Models::One(_) => wanted.find(&state.models).await?,
            Models::Many(shelf) => shelf.peek(wanted.name()?)?,
        }))
    }
}
