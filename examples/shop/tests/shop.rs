//! The built service, over HTTP.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::Mutex;
use std::thread;

use lock_core::LockClient;
use lock_harness::{DatabaseServer, Process, RedisServer, eventually_blocking};
use rustix::process::Signal;
use serde_json::{Value, json};
use sqlx::PgPool;
use tokio::runtime::Runtime;

struct Shop {
    process: Process,
    url: String,
}

fn start(arguments: &[&str]) -> Shop {
    let mut command = Command::new(env!("CARGO_BIN_EXE_shop"));
    command.env_remove("REDIS_URL").env_remove("DATABASE_URL");
    let process = Process::spawn(command.args(["--listen", "127.0.0.1:0"]).args(arguments));
    let url = process.expect("listening on");
    Shop { process, url }
}

/// The status and the text, or 0 if there was no answer.
fn send(shop: &Shop, path: &str, body: Option<&Value>) -> (u16, String) {
    let config = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .proxy(None);
    let (agent, url) = (config.build().new_agent(), format!("{}{path}", shop.url));
    let response = match body {
        Some(body) => agent
            .post(url)
            .content_type("application/json")
            .send(body.to_string()),
        None => agent.get(url).call(),
    };
    let read = |mut response: ureq::http::Response<ureq::Body>| {
        Ok((
            response.status().as_u16(),
            response.body_mut().read_to_string()?,
        ))
    };
    response.and_then(read).unwrap_or_default()
}

fn pay(shop: &Shop, id: &str, cents: u32) -> u16 {
    send(
        shop,
        "/payments",
        Some(&json!({"id": id, "user": 7, "cents": cents})),
    )
    .0
}

fn buy(shop: &Shop, order: &str, items: &[(i64, u32)]) -> u16 {
    let items = Vec::from_iter(
        items
            .iter()
            .map(|(sku, quantity)| json!({"sku": sku, "quantity": quantity})),
    );
    send(
        shop,
        "/checkout",
        Some(&json!({"order": order, "user": 7, "items": items})),
    )
    .0
}

#[test]
fn it_runs_with_no_set_up_and_stops_gracefully() {
    let mut shop = start(&[]);
    assert_eq!(buy(&shop, "a", &[(1, 1)]), 402);
    assert_eq!(
        [pay(&shop, "付款", 1600), pay(&shop, "付款", 1600)],
        [201, 200]
    );
    assert_eq!(buy(&shop, "a", &[(1, 1), (3, 201)]), 422);
    assert_eq!(buy(&shop, "a", &[(1, 1), (9, 1)]), 404);
    assert_eq!(buy(&shop, "a", &[]), 422);
    assert_eq!(buy(&shop, &"a".repeat(5000), &[(1, 1)]), 400);
    for _ in 0..2 {
        assert_eq!(buy(&shop, "a", &[(1, 1), (3, 1), (1, 1)]), 200);
    }
    assert_eq!(buy(&shop, "b", &[(1, 1)]), 402, "the payment counted once");

    let page = (200, "Tea: 450 cents, about 198 left\n".to_owned());
    assert_eq!(send(&shop, "/products/1", None), page);
    assert_eq!(
        [pay(&shop, "more", 450), buy(&shop, "b", &[(1, 1)])],
        [201, 200]
    );
    assert_eq!(send(&shop, "/products/1", None), page, "it is cached");

    let metrics = send(&shop, "/metrics", None).1;
    let rebuilds = r#"lock_calls_total{template="page:<sku>",outcome="acquired"} 1"#;
    assert!(metrics.contains(rebuilds), "{metrics}");
    shop.process.signal(Signal::TERM);
    assert!(shop.process.wait().success());
}

#[test]
fn lock_errors_become_409_429_and_503() {
    let (mut redis, runtime) = (RedisServer::start(), Runtime::new().unwrap());
    let shop = start(&["--redis-url", &redis.url()]);
    let rival = runtime.block_on(LockClient::connect(redis.url())).unwrap();
    let _stock = rival.lock("stock:1").acquire_blocking().unwrap();
    assert_eq!(buy(&shop, "a", &[(1, 1)]), 409);
    eventually_blocking("the rate limit is used up", || {
        (0..100).any(|_| buy(&shop, "a", &[]) == 429)
    });
    redis.kill();
    assert_eq!(pay(&shop, "a", 1), 503);
}

#[test]
fn three_instances_keep_stock_and_money_exact_while_one_is_killed() {
    const BUYERS: u64 = 12;
    const ORDERS_EACH: u64 = 25;
    const PAYMENT: i64 = 20_000;
    let (redis, postgres) = (RedisServer::start(), DatabaseServer::postgres());
    let (redis_url, database_url) = (redis.url(), postgres.url());
    let arguments = [
        "--redis-url",
        &redis_url,
        "--database-url",
        &database_url,
        "--watchdog-timeout",
        "3s",
    ];
    let shops = [(); 3].map(|()| start(&arguments));
    let runtime = Runtime::new().unwrap();
    let db = runtime.block_on(PgPool::connect(&database_url)).unwrap();
    let number = |sql: &'static str| -> i64 {
        runtime
            .block_on(sqlx::query_scalar(sql).fetch_one(&db))
            .unwrap()
    };
    eventually_blocking("the report has run", || {
        number("SELECT count(*) FROM reports") > 0
    });

    let (placed, unanswered) = (Mutex::new(BTreeSet::new()), Mutex::new(0));
    let buyer = |seed: u64| {
        let mut random = fastrand::Rng::with_seed(seed);
        for round in 0..ORDERS_EACH {
            let items =
                [(); 2].map(|()| json!({"sku": random.i64(1..=4), "quantity": random.u8(1..=2)}));
            let (order, user) = (format!("{seed}-{round}"), (seed + round) % 8);
            let cart = json!({"order": order, "user": user, "items": items});
            // Every buyer reports the same payments.
            let payment =
                json!({"id": format!("{user}-{}", round / 5), "user": user, "cents": PAYMENT});
            let mut insist = |path, body| {
                let mut status = 0;
                eventually_blocking("an instance gives a final answer", || {
                    status = send(&shops[random.usize(..3)], path, Some(body)).0;
                    *unanswered.lock().unwrap() += u32::from(status == 0);
                    !matches!(status, 0 | 409 | 429 | 503)
                });
                status
            };
            assert!(matches!(insist("/payments", &payment), 200 | 201));
            match insist("/checkout", &cart) {
                200 => assert!(placed.lock().unwrap().insert(order)),
                status => assert!(matches!(status, 402 | 422), "{status}"),
            }
        }
    };
    thread::scope(|scope| {
        for seed in 0..BUYERS {
            scope.spawn(move || buyer(seed));
        }
        eventually_blocking("the sale is under way", || {
            placed.lock().unwrap().len() > 40
        });
        shops[0].process.signal(Signal::KILL);
    });

    assert!(*unanswered.lock().unwrap() > 0, "the kill came too late");
    let stored =
        runtime.block_on(sqlx::query_scalar::<_, String>("SELECT id FROM orders").fetch_all(&db));
    assert_eq!(
        BTreeSet::from_iter(stored.unwrap()),
        *placed.lock().unwrap()
    );
    let wrong_stock = "SELECT count(*) FROM products p WHERE stock < 0
        OR stock <> 200 - (SELECT coalesce(sum(quantity), 0) FROM order_items WHERE sku = p.sku)";
    assert_eq!(number(wrong_stock), 0);
    let wrong_wallets = "SELECT count(*) FROM wallets w WHERE cents < 0
        OR cents <> (SELECT sum(cents) FROM payments WHERE user_id = w.user_id)
                  - (SELECT coalesce(sum(cents), 0) FROM orders WHERE user_id = w.user_id)";
    assert_eq!(number(wrong_wallets), 0);
    assert_eq!(
        number("SELECT sum(cents)::int8 FROM payments"),
        8 * 5 * PAYMENT
    );
    assert_eq!(number("SELECT count(*) FROM reports"), 1);
}
