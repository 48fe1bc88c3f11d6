//! Reads a URL. No error repeats any part of it that could be a password.

use redis::{ConnectionInfo, IntoConnectionInfo, ProtocolVersion};

use crate::error::LockError;

pub(super) fn parse(url: &str) -> Result<ConnectionInfo, LockError> {
    let refuse = |reason: &str| Err(LockError::config(format!("the URL {reason}")));
    let Some((scheme, rest)) = url.split_once("://") else {
        return refuse("must start with a scheme, as in redis://127.0.0.1:6379");
    };
    match scheme.to_ascii_lowercase().as_str() {
        "unix" | "redis+unix" | "valkey+unix" => {}
        "redis" | "valkey" => {
            // Such a password would be read as a host and a port, and end up in messages.
            if rest
                .find(['/', '?', '#'])
                .is_some_and(|end| rest[end..].contains('@'))
            {
                return refuse("has '/', '?' or '#' before its '@'; percent-encode the password");
            }
        }
        "memory" => return refuse("of the embedded store is memory://, with nothing after it"),
        _ => return refuse("must start with redis://, valkey://, unix:// or memory://"),
    }
    match url.into_connection_info() {
        Ok(info) => {
            let settings = info
                .redis_settings()
                .clone()
                .set_protocol(ProtocolVersion::RESP2);
            Ok(info.set_redis_settings(settings.set_skip_set_lib_name()))
        }
        Err(error) => refuse(&format!(
            "is not of the form redis://[user:password@]host[:port][/db]: {error}"
        )),
    }
}
