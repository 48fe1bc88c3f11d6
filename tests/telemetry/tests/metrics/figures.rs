//! The figures match what the process did.

use std::time::Instant;

use lock_harness::{RedisServer, eventually_blocking};

use crate::shop::{Scrape, Shop};

/// Asserts every counter, gauge and count of `template`: those that are not listed are zero.
#[track_caller]
fn assert_figures(scrape: &Scrape, template: &str, expected: &[(&str, f64)]) {
    let label = format!("template={template:?}");
    let figures = scrape.iter().filter(|(series, value)| {
        let is_timed = series.contains("_bucket{") || series.contains("_sum{");
        series.contains(&label) && !is_timed && **value != 0.0
    });
    let shorten = |series: &str| {
        series
            .replace(&label, "")
            .replace("{,", "{")
            .replace("{}", "")
    };
    let found = Scrape::from_iter(figures.map(|(series, value)| (shorten(series), *value)));
    let expected = expected.iter().filter(|(_, value)| *value != 0.0);
    assert_eq!(
        found,
        expected
            .map(|(series, value)| (series.to_string(), *value))
            .collect()
    );
}

#[test]
fn contention_is_counted_while_it_lasts_and_after() {
    let server = RedisServer::start();
    let (started, shop) = (Instant::now(), Shop::start(&server.url()));
    let refusals = [
        (r#"lock_calls_total{outcome="busy"}"#, 1.0),
        (r#"lock_calls_total{outcome="shed"}"#, 1.0),
        (r#"lock_calls_total{outcome="cancelled"}"#, 1.0),
    ];
    shop.run("contend");
    let during = [
        (r#"lock_calls_total{outcome="acquired"}"#, 1.0),
        ("lock_held", 1.0),
        ("lock_waiting", 5.0),
        ("lock_wait_seconds_count", 4.0),
    ];
    assert_figures(
        &shop.scrape(),
        "seat:<id>",
        &[&refusals[..], &during].concat(),
    );

    shop.process.send("");
    let handovers = shop.process.expect("handovers").parse().unwrap();
    let after = [
        (r#"lock_calls_total{outcome="acquired"}"#, 6.0),
        ("lock_wait_seconds_count", 9.0),
        ("lock_hold_seconds_count", 6.0),
        ("lock_handovers_total", handovers),
    ];
    let scrape = shop.scrape();
    assert_figures(&scrape, "seat:<id>", &[&refusals[..], &after].concat());
    // One call waited 1.1 s while another held. Holds do not overlap, and at most six waits do.
    let elapsed = started.elapsed().as_secs_f64();
    let sum = |of| scrape[&format!(r#"lock_{of}_seconds_sum{{template="seat:<id>"}}"#)];
    assert!((1.1..elapsed).contains(&sum("hold")), "{scrape:#?}");
    assert!((1.1..6.0 * elapsed).contains(&sum("wait")), "{scrape:#?}");
}

#[test]
fn trouble_is_counted() {
    let mut server = RedisServer::start();
    let shop = Shop::start(&server.url());
    shop.run("orders 0..7");
    shop.run("mails");
    assert_eq!(shop.scrape()["lock_reconnects_total"], 0.0);
    shop.suffer(&mut server);
    eventually_blocking("it counts the reconnect", || {
        shop.scrape()["lock_reconnects_total"] > 0.0
    });

    let scrape = shop.scrape();
    let orders = [
        (r#"lock_calls_total{outcome="acquired"}"#, 7.0),
        (r#"lock_calls_total{outcome="unavailable"}"#, 1.0),
        (r#"lock_calls_total{outcome="failed"}"#, 1.0),
        ("lock_wait_seconds_count", 9.0),
        ("lock_hold_seconds_count", 7.0),
    ];
    assert_figures(&scrape, "order:<id>", &orders);
    let job = [
        (r#"lock_calls_total{outcome="acquired"}"#, 1.0),
        (r#"lock_losses_total{reason="vanished"}"#, 1.0),
        ("lock_long_holds_total", 1.0),
        ("lock_renewal_failures_total", 1.0),
        ("lock_wait_seconds_count", 1.0),
        ("lock_hold_seconds_count", 1.0),
    ];
    assert_figures(&scrape, "job", &job);
    assert_figures(&scrape, "mail:<to>", &[("lock_rate_limited_total", 1.0)]);
}

#[test]
fn a_hundred_thousand_names_add_no_series() {
    let shop = Shop::start("memory://");
    shop.run("orders 0..1");
    let before = shop.scrape();
    for part in 0..10 {
        shop.run(&format!(
            "orders {}..{}",
            part * 10_000,
            (part + 1) * 10_000
        ));
    }
    let after = shop.scrape();
    let acquired = r#"lock_calls_total{template="order:<id>",outcome="acquired"}"#;
    assert_eq!(after[acquired] - before[acquired], 100_000.0);
    assert!(after.keys().eq(before.keys()));
}
