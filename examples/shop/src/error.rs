//! Every failure as an HTTP response.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use lock_core::LockError;

#[derive(Debug)]
pub enum Error {
    /// The request cannot be met, and nothing was changed.
    Refused(StatusCode, String),
    Lock(LockError),
    Database(sqlx::Error),
}

impl Error {
    pub fn unprocessable(why: impl Into<String>) -> Self {
        Self::Refused(StatusCode::UNPROCESSABLE_ENTITY, why.into())
    }

    pub fn no_product(sku: i64) -> Self {
        Self::Refused(StatusCode::NOT_FOUND, format!("there is no product {sku}"))
    }
}

impl From<LockError> for Error {
    fn from(error: LockError) -> Self {
        Self::Lock(error)
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error)
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let (status, message) = match self {
            Self::Refused(status, why) => (status, why),
            Self::Lock(error @ LockError::Busy { .. }) => (StatusCode::CONFLICT, error.to_string()),
            Self::Lock(error @ (LockError::RateLimited { .. } | LockError::Overloaded { .. })) => {
                (StatusCode::TOO_MANY_REQUESTS, error.to_string())
            }
            Self::Lock(error @ LockError::InvalidRequest { .. }) => {
                (StatusCode::BAD_REQUEST, error.to_string())
            }
            Self::Lock(error) => unavailable(&error),
            Self::Database(error) => unavailable(&error),
        };
        (status, message + "\n").into_response()
    }
}

/// Orders and payments have ids, so a repeat is safe even after a commit of unknown outcome.
fn unavailable(error: &dyn std::error::Error) -> (StatusCode, String) {
    tracing::warn!(%error, "a request failed");
    (
        StatusCode::SERVICE_UNAVAILABLE,
        "please send the same request again".into(),
    )
}
