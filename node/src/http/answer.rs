use aep_protocol::{Problem, json};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Response};
use serde::Serialize;

pub(crate) type Answer<T> = Result<Json<T>, Refusal>;

pub(crate) struct Json<T>(pub(crate) T);

pub(crate) struct Refusal(pub(crate) Problem);

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        document("application/json", &self.0)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(problem) = self;
        tracing::debug!(code = %problem.code, detail = problem.detail, "a call was refused");
        let status = StatusCode::from_u16(problem.code.status()).unwrap_or(StatusCode::BAD_REQUEST);
        let retry_after =
            problem.code.is_retryable().then(|| [(RETRY_AFTER, problem.retry_after_s.unwrap_or(1))]);
        (status, retry_after, document("application/problem+json", &problem)).into_response()
    }
}

/// Answers quote what strangers wrote, so no browser may take one for a page.
fn document(media_type: &'static str, content: &impl Serialize) -> Response {
    ([(CONTENT_TYPE, media_type), (X_CONTENT_TYPE_OPTIONS, "nosniff")], json::encode(content)).into_response()
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self(problem)
    }
}

impl From<aep_gateway::Error> for Refusal {
    fn from(error: aep_gateway::Error) -> Self {
        Self(error.into_problem())
    }
}
