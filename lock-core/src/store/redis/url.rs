//! Reads a URL. No error repeats any part of it that could be a password.

use percent_encoding::percent_decode_str;
use redis::{
    ConnectionAddr, ConnectionInfo, IntoConnectionInfo, ProtocolVersion, RedisConnectionInfo,
};

use super::dial::Address;
use crate::error::LockError;

const SENTINEL_PORT: u16 = 26379;

/// What a URL says.
pub(super) struct Target {
    /// One server, or several nodes of a cluster, or the sentinels. Never empty.
    pub(super) addresses: Vec<Address>,
    /// For the servers that hold data.
    pub(super) login: RedisConnectionInfo,
    pub(super) tls: bool,
    /// The name under which the sentinels know the primary.
    pub(super) service: Option<String>,
}

pub(super) fn parse(url: &str) -> Result<Target, LockError> {
    read(url).map_err(|reason| LockError::config(format_args!("the URL {reason}")))
}

/// No credentials, and a handshake of no more commands than are needed.
pub(super) fn anonymous() -> RedisConnectionInfo {
    RedisConnectionInfo::default().set_skip_set_lib_name()
}

fn read(url: &str) -> Result<Target, String> {
    let (scheme, rest) = url
        .split_once("://")
        .ok_or("must start with a scheme, as in redis://127.0.0.1:6379")?;
    match scheme.to_ascii_lowercase().as_str() {
        "redis" | "valkey" => read_tcp(rest, false, false),
        "rediss" | "valkeys" => read_tcp(rest, true, false),
        "redis+sentinel" | "valkey+sentinel" => read_tcp(rest, false, true),
        "rediss+sentinel" | "valkeys+sentinel" => read_tcp(rest, true, true),
        "unix" | "redis+unix" | "valkey+unix" => url
            .into_connection_info()
            .map(|info| target(&info))
            .map_err(|_| "is not of the form unix:///path[?db=0&user=name&pass=password]".into()),
        "memory" => Err("of the embedded store is memory://, with nothing after it".into()),
        _ => Err(
            "must start with redis://, rediss://, redis+sentinel://, rediss+sentinel://, \
             valkey://, unix:// or memory://"
                .into(),
        ),
    }
}

fn read_tcp(rest: &str, tls: bool, sentinel: bool) -> Result<Target, String> {
    let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    // Such a password would be read as a host and a port, and end up in messages.
    if tail.contains('@') {
        return Err("has '/', '?' or '#' before its '@'; percent-encode the password".into());
    }
    let (credentials, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    if !credentials.is_empty() && !credentials.contains(':') {
        return Err("has a user but no password; write :password@ or user:password@".into());
    }
    let (path, options) = tail.split_at(tail.find(['?', '#']).unwrap_or(tail.len()));
    // The protocol is harmless in a URL shared with another client. Others would be missed.
    if !matches!(
        options.strip_prefix("?protocol=").unwrap_or(options),
        "" | "2" | "3" | "resp2" | "resp3"
    ) {
        return Err("takes no options after '?' or '#'; use the client's settings".into());
    }
    let mut database = path.trim_matches('/');
    let mut service = None;
    if sentinel {
        let name;
        (name, database) = database.split_once('/').unwrap_or((database, ""));
        if name.is_empty() {
            return Err("names no service, as in redis+sentinel://host:26379/mymaster".into());
        }
        service = Some(percent_decode_str(name).decode_utf8_lossy().into_owned());
    }
    if !database.is_empty() && database.parse::<u32>().is_err() {
        return Err("has a database that is not a number".into());
    }

    let mut whole: Option<Target> = None;
    for host in hosts.split(',').map(str::trim) {
        let has_port = host.contains(':') && !host.ends_with(']');
        let port = match sentinel && !has_port {
            true => format!(":{SENTINEL_PORT}"),
            false => String::new(),
        };
        let info = format!("redis://{credentials}{host}{port}/{database}")
            .into_connection_info()
            .map_err(|error| {
                format!("is not of the form redis://[user:password@]host[:port][/db]: {error}")
            })?;
        let whole = whole.get_or_insert_with(|| target(&info));
        // A sentinel that is listed twice must not vote twice.
        if !whole.addresses.contains(&address(&info)) {
            whole.addresses.push(address(&info));
        }
    }
    Ok(Target {
        tls,
        service,
        ..whole.ok_or("names no host")?
    })
}

fn target(info: &ConnectionInfo) -> Target {
    let login = info.redis_settings().clone();
    Target {
        addresses: vec![address(info)],
        login: login
            .set_protocol(ProtocolVersion::RESP2)
            .set_skip_set_lib_name(),
        tls: false,
        service: None,
    }
}

fn address(info: &ConnectionInfo) -> Address {
    match info.addr() {
        ConnectionAddr::Tcp(host, port) => Address::Tcp(host.clone(), *port),
        path => Address::Unix(path.to_string().into()),
    }
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SCHEME: &str = "(redis|rediss|valkey|redis\\+sentinel|REDISS\\+Sentinel)://";

    fn addresses(target: &Target) -> Vec<String> {
        target.addresses.iter().map(Address::to_string).collect()
    }

    #[test]
    fn reads_a_sentinel_url() {
        let target = read("rediss+sentinel://app:p%2Fw,@a:1, b,[::1],a:1/my%20locks/3").unwrap();
        assert_eq!(addresses(&target), ["a:1", "b:26379", "[::1]:26379"]);
        assert_eq!(target.service.as_deref(), Some("my locks"));
        let login = &target.login;
        assert_eq!(
            (target.tls, login.username(), login.password(), login.db()),
            (true, Some("app"), Some("p/w,"), 3)
        );
    }

    #[test]
    fn names_the_mistake() {
        for (url, cause) in [
            ("localhost:6379", "scheme"),
            ("redis://", "hostname"),
            ("redis://secret@host", "no password"),
            ("redis://:a/b@host", "percent-encode"),
            ("redis://host/locks", "not a number"),
            ("redis://host?password=secret", "no options"),
            ("rediss://host#insecure", "no options"),
            ("redis+sentinel://host", "no service"),
        ] {
            let reason = read(url).err().expect(url);
            assert!(reason.contains(cause), "{url}: {reason}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 1000,
            rng_seed: RngSeed::Fixed(5),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_text_gives_an_address_or_an_error(
            scheme in prop_oneof![SCHEME, "unix://", ".{0,4}"],
            rest in "([a0:@/,?#%\\[\\] ]|.){0,16}",
        ) {
            if let Ok(target) = read(&format!("{scheme}{rest}")) {
                prop_assert!(!target.addresses.is_empty());
            }
        }

        #[test]
        fn a_raw_password_reaches_no_message(
            scheme in SCHEME,
            user in "(app)?",
            password in "([0-9:@/,?#%\\[\\]\\\\ =é]{0,3}zqz){1,3}[:@/,?#%]?",
            rest in "host(:1)?(,other:2)?(/locks)?(/1)?",
        ) {
            let shown = match read(&format!("{scheme}{user}:{password}@{rest}")) {
                Ok(target) => format!("{:?} {:?}", addresses(&target), target.service),
                Err(reason) => reason,
            };
            prop_assert!(!shown.contains("zqz"), "{shown}");
        }

        #[test]
        fn an_encoded_password_arrives_whole(password in ".{1,20}") {
            let encoded = utf8_percent_encode(&password, NON_ALPHANUMERIC);
            let target = read(&format!("redis+sentinel://:{encoded}@a,b/locks")).unwrap();
            prop_assert_eq!(target.login.password(), Some(&*password));
        }
    }
}
