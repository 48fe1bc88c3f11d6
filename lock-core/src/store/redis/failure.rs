//! Sorts Redis's errors by what the engine should do about them.

use redis::{ErrorKind, RedisError};

use crate::store::{Effect, Failure, Fault};

/// The error of a request that was sent.
pub(super) fn from_error(error: &RedisError) -> Failure {
    let (fault, effect) = match (error.kind(), error.code()) {
        (ErrorKind::AuthenticationFailed, _) => (Fault::Denied, Effect::None),
        (_, Some(_)) if is_missing_database(error) => (Fault::Config, Effect::None),
        (_, Some(code)) => sort(&format!("{code} {}", error.detail().unwrap_or_default())),
        (_, None) if is_tls_refusal(error) => (Fault::Denied, Effect::None),
        (_, None) => (Fault::Transient, Effect::Unknown),
    };
    Failure::new(fault, effect, error)
}

/// The error of one operation, as the script caught it.
pub(super) fn from_message(message: &str) -> Failure {
    let (fault, effect) = match sort(message) {
        // The denied command may have followed a write.
        (Fault::Denied, _) => (Fault::Denied, Effect::Ran),
        sorted => sorted,
    };
    Failure::new(fault, effect, message)
}

pub(super) fn unreadable() -> Failure {
    Failure::new(
        Fault::Transient,
        Effect::Ran,
        "the server's reply is not what the script returns",
    )
}

/// By text, because the `redis` crate gives every refusal of `SELECT` the same code.
fn is_missing_database(error: &RedisError) -> bool {
    let detail = error.detail().unwrap_or_default();
    detail.contains("DB index is out of range") || detail.contains("SELECT is not allowed")
}

/// By text, because the `redis` crate does not keep the type of rustls's error.
fn is_tls_refusal(error: &RedisError) -> bool {
    let message = error.to_string();
    message.contains("invalid peer certificate")
        || message.contains("received fatal alert") && !message.contains("InternalError")
}

/// By text, because Redis 6 wraps the errors of a script's commands in one of its own.
fn sort(message: &str) -> (Fault, Effect) {
    // A refusal of `SELECT` comes without its code.
    const DENIALS: [&str; 7] = [
        "Authentication required",
        "has no permissions",
        "NOAUTH",
        "WRONGPASS",
        "NOPERM",
        "ACL failure",
        "user executing the script",
    ];
    const NOT_NOW: [&str; 7] = [
        "MOVED ",
        "ASK ",
        "TRYAGAIN ",
        "CROSSSLOT ",
        "CLUSTERDOWN ",
        "LOADING ",
        "BUSY ",
    ];
    if NOT_NOW.iter().any(|code| message.starts_with(code)) {
        (Fault::Transient, Effect::None)
    } else if message.contains("READONLY") {
        (Fault::ReadOnly, Effect::None)
    } else if DENIALS.iter().any(|denial| message.contains(denial)) {
        (Fault::Denied, Effect::None)
    } else {
        (Fault::Transient, Effect::Ran)
    }
}
