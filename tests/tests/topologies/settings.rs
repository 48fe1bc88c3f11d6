//! Settings from a configuration file.

use std::time::Instant;

use lock_core::{ClientBuilder, LockError, Settings};
use lock_harness::RedisServer;
use lock_tests::{assert_fails, assert_took, ms, secs};
use serde_json::{Value, from_value, json};

use crate::support::{NAME, assert_misconfigured, connect};

fn refusal(settings: Value) -> String {
    from_value::<Settings>(settings).unwrap_err().to_string()
}

#[tokio::test]
async fn a_client_obeys_its_file() {
    let server = RedisServer::start();
    let settings: Settings = from_value(json!({
        "url": server.url(),
        "prefix": "shop:",
        "watchdog_timeout": "2m",
        "default_wait": "250ms",
        "response_timeout": "5s",
    }))
    .unwrap();
    let client = connect(settings.into()).await;
    let _guard = client.lock(NAME).acquire().await.unwrap();
    assert!((60_000..=120_000).contains(&server.query::<i64>(&["PTTL", "shop:stock"])));
    let started = Instant::now();
    assert_fails!(client.lock(NAME).acquire().await, LockError::Busy { waited, .. } if waited < secs(3));
    assert_took(started, ms(250)..=ms(250));
}

#[test]
fn a_url_alone_or_an_empty_table_has_the_defaults() {
    let settings: Settings = from_value(json!("redis://:s3cret@127.0.0.1")).unwrap();
    assert_eq!(settings.url, "redis://:s3cret@127.0.0.1");
    for settings in [settings, from_value(json!({})).unwrap()] {
        assert_eq!(settings.prefix, None);
        assert_eq!(
            (settings.watchdog_timeout, settings.default_wait),
            (secs(30), secs(3))
        );
    }
}

#[test]
fn every_setting_in_the_manual_can_be_read() {
    let manual = include_str!("../../../docs/deployment.md");
    let (_, example) = manual.split_once("```toml\n[locks]\n").unwrap();
    let (example, _) = example.split_once("```").unwrap();
    let settings: Settings = toml::from_str(&example.replace("[locks.", "[")).unwrap();
    assert!(settings.min_replicas == 1 && settings.tls.ca_file.is_some());

    let known = refusal(json!({ "unknown": 1 })) + &refusal(json!({ "tls": { "unknown": 1 } }));
    for field in known
        .split('`')
        .skip(1)
        .step_by(2)
        .filter(|field| !["unknown", "tls"].contains(field))
    {
        let rows = [format!("| `{field}` |"), format!("| `tls.{field}` |")];
        assert!(rows.iter().any(|row| manual.contains(row)), "{field}");
    }
}

#[test]
fn a_mistake_is_named() {
    for (settings, cause) in [
        (json!({ "watchdog": "3s" }), "unknown field `watchdog`"),
        (json!({ "tls": { "ca": "ca.crt" } }), "unknown field `ca`"),
        (json!({ "default_wait": 3 }), "unit"),
        (json!({ "default_wait": "3" }), "unit"),
        (json!({ "default_wait": "3M" }), "month"),
        (json!({ "min_replicas": -1 }), "-1"),
        (json!(7), "table"),
    ] {
        let message = refusal(settings);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn no_password_is_shown() {
    let url = "redis://:s3cret@127.0.0.1";
    for mistyped in [
        json!({ "quorum": url }),
        json!({ "url": [url] }),
        json!({ "sentinel_password": 53_267 }),
    ] {
        let message = refusal(mistyped);
        assert!(
            !message.contains("s3cret") && !message.contains("53267"),
            "{message}"
        );
    }
    let all = json!({ "url": url, "quorum": [url], "sentinel_password": "s3cret" });
    assert!(!format!("{:?}", from_value::<Settings>(all).unwrap()).contains("s3cret"));
}

#[tokio::test]
async fn settings_that_cannot_work_are_refused_at_connect() {
    let server = RedisServer::start();
    let url = server.url();
    for (settings, cause) in [
        (json!({}), "URL"),
        (json!({ "url": url, "quorum": [url, url, url] }), "quorum"),
        (
            json!({ "url": url, "watchdog_timeout": "10ms" }),
            "watchdog_timeout",
        ),
        (
            json!({ "url": url, "response_timeout": "0s" }),
            "response_timeout",
        ),
        (json!({ "url": url, "max_waiters": 0 }), "max_waiters"),
        (
            json!({ "url": url, "sentinel_password": "x" }),
            "redis+sentinel://",
        ),
        (
            json!({ "url": url, "sentinel_username": "x" }),
            "sentinel_password",
        ),
    ] {
        let settings: Settings = from_value(settings).unwrap();
        assert_misconfigured(ClientBuilder::from(settings), cause).await;
    }
}
