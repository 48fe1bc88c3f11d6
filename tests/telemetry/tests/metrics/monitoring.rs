//! `promtool` evaluates the alert rules and the dashboard over series from real scrapes, so a name
//! or a label that the library does not export fails here.

use std::io::Write;
use std::process::Command;

use lock_harness::RedisServer;
use serde_json::{Value, json};

use crate::shop::{Scrape, Shop};

const ALERTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../monitoring/alerts.yml");
const DASHBOARD: &str = include_str!("../../../../monitoring/dashboard.json");
const MANUAL: &str = include_str!("../../../../docs/operations.md");

/// `input` is both its standard input and the file `INPUT`.
#[track_caller]
fn promtool(arguments: &[&str], input: &str) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input.as_bytes()).unwrap();
    let path = file.path().to_str().unwrap();
    let output = Command::new("promtool")
        .args(
            arguments
                .iter()
                .map(|word| if *word == "INPUT" { path } else { word }),
        )
        .stdin(file.reopen().unwrap())
        .output()
        .expect("cannot start promtool (tests/run installs it)");
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{said}");
}

/// Runs `checks` over a sample a minute, which `values` gives in promtool's notation.
#[track_caller]
fn evaluate(scrape: &Scrape, values: fn(f64) -> String, checks: Vec<Value>) {
    let series = (scrape.iter())
        .map(|(series, value)| json!({ "series": series, "values": values(*value) }));
    let test = json!({
        "interval": "1m",
        "input_series": Value::from_iter(series),
        "promql_expr_test": checks,
    });
    let file = json!({ "rule_files": [ALERTS], "tests": [test] });
    promtool(&["test", "rules", "INPUT"], &file.to_string());
}

/// The process does the same again every minute.
fn repeated(value: f64) -> String {
    format!("0+{value}x30")
}

/// It did all that before its first scrape, and nothing since.
fn once(value: f64) -> String {
    format!("{value}+0x30")
}

fn firing(at: &str, alerts: &[(&str, &str)]) -> Value {
    let samples = alerts.iter().map(|(alert, template)| {
        json!({ "labels": format!("{{alertname={alert:?},template={template:?}}}"), "value": 1 })
    });
    json!({
        "expr": r#"count by (alertname, template) (ALERTS{alertstate="firing"})"#,
        "eval_time": at,
        "exp_samples": Value::from_iter(samples),
    })
}

/// A process to which everything has happened.
fn troubled_shop() -> (Shop, RedisServer) {
    let mut server = RedisServer::start();
    let shop = Shop::start(&server.url());
    for command in ["orders 0..7", "mails", "contend", ""] {
        shop.run(command);
    }
    shop.suffer(&mut server);
    (shop, server)
}

#[test]
fn no_alert_fires_when_all_is_well() {
    promtool(&["check", "rules", "--lint-fatal", ALERTS], "");
    let shop = Shop::start("memory://");
    shop.run("orders 0..2000");
    let quiet = vec![firing("1m", &[]), firing("20m", &[])];
    evaluate(&shop.scrape(), repeated, quiet);
}

#[test]
fn every_alert_fires_on_its_trouble_and_then_ends() {
    let (shop, _server) = troubled_shop();
    let mut scrape = shop.scrape();
    // On a loaded machine other calls can wait a second too.
    scrape.retain(|series, _| !series.starts_with("lock_wait_seconds") || series.contains("seat:"));
    let expected = [
        ("LockLost", "job"),
        ("LockHeldTooLong", "job"),
        ("LockRenewalsFailing", "job"),
        ("LockCallsFailing", "order:<id>"),
        ("LockCallsFailing", "seat:<id>"),
        ("LockWaitsLong", "seat:<id>"),
    ];
    evaluate(&scrape, repeated, vec![firing("20m", &expected)]);
    let passing = vec![firing("1m", &[("LockLost", "job")]), firing("20m", &[])];
    evaluate(&scrape, once, passing);

    let rules = std::fs::read_to_string(ALERTS).unwrap();
    for (_, alert) in rules
        .lines()
        .filter_map(|line| line.split_once("- alert: "))
    {
        assert!(expected.iter().any(|(name, _)| *name == alert), "{alert}");
        assert!(MANUAL.contains(alert), "{alert} is not in the manual");
    }
}

#[test]
fn every_query_of_the_dashboard_has_data_and_every_metric_is_shown() {
    let (shop, _server) = troubled_shop();
    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let list = |value: &Value| value.as_array().unwrap().clone();
    let mut queries = Vec::new();
    for target in list(&dashboard["panels"])
        .iter()
        .flat_map(|panel| list(&panel["targets"]))
    {
        let query = target["expr"].as_str().unwrap();
        // Each label of the legend must be there too.
        let legend = target["legendFormat"].as_str().unwrap().split("{{").skip(1);
        let labels = legend.map(|part| part.split_once("}}").unwrap().0);
        let labelled = labels.map(|label| format!(r#" and on ({label}) {{{label}!=""}}"#));
        queries.push(format!("({query}){}", String::from_iter(labelled)));
    }
    for variable in list(&dashboard["templating"]["list"]) {
        let query = variable["query"]
            .as_str()
            .unwrap()
            .strip_prefix("label_values(");
        queries.extend(query.map(|query| query.rsplit_once(',').unwrap().0.into()));
    }
    let checks = queries.iter().map(|query| {
        let query = (query.replace("$job", ".*").replace("$template", ".*"))
            .replace("$__rate_interval", "5m");
        let yes = json!([{ "labels": "{}", "value": 1 }]);
        json!({ "expr": format!("group({query})"), "eval_time": "10m", "exp_samples": yes })
    });
    evaluate(&shop.scrape(), repeated, checks.collect());

    let exposition = shop.exposition();
    promtool(&["check", "metrics"], &exposition);
    let types = exposition
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE "));
    let names = Vec::from_iter(types.flat_map(|line| line.split(' ').next()));
    assert!(!names.is_empty());
    for name in names {
        assert!(DASHBOARD.contains(name), "{name} is not on the dashboard");
        assert!(MANUAL.contains(name), "{name} is not in the manual");
    }
}
