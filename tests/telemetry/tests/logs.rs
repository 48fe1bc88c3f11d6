//! What a `tracing` subscriber shows.
//!
//! Every test here has a subscriber: `tracing` can take a thread without one for the whole process.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use lock_core::{LockClient, LockError, distributed_lock};
use lock_harness::{RedisServer, eventually, within};
use lock_telemetry_tests::patient;
use tracing::subscriber::DefaultGuard;
use tracing::{Instrument, info_span};
use tracing_subscriber::fmt::format::FmtSpan;

#[derive(Clone, Default)]
struct Log {
    text: Arc<Mutex<String>>,
    /// The subscriber blocks while a test holds this.
    tap: Arc<tokio::sync::Mutex<()>>,
}

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        while self.tap.try_lock().is_err() {
            std::thread::sleep(Duration::from_millis(1));
        }
        *self.text.lock().unwrap() += str::from_utf8(bytes).unwrap();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Log {
    fn capture(filter: &str, spans: FmtSpan) -> (Self, DefaultGuard) {
        let log = Self::default();
        let writer = log.clone();
        let subscriber = tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_span_events(spans)
            .with_ansi(false)
            .with_writer(move || writer.clone());
        (log, tracing::subscriber::set_default(subscriber.finish()))
    }

    fn lines(&self, with: &str) -> Vec<String> {
        let text = self.text.lock().unwrap();
        let lines = text.lines().filter(|line| line.contains(with));
        lines.map(String::from).collect()
    }

    /// Awaits the line that has the first of `parts`, and asserts that it has the rest.
    async fn expect(&self, parts: &[&str]) -> String {
        eventually(parts[0], async || !self.lines(parts[0]).is_empty()).await;
        let line = self.lines(parts[0]).remove(0);
        assert!(parts.iter().all(|part| line.contains(part)), "{line}");
        line
    }
}

fn field(line: &str, name: &str) -> f64 {
    let value = line.split_once(&format!("{name}=")).expect(line).1;
    value.split([' ', '}']).next().unwrap().parse().unwrap()
}

#[distributed_lock(key = "stock:<sku>", client = client, hold = hold)]
async fn reserve(client: &LockClient, sku: u32) -> Result<u64, LockError> {
    tracing::info!("reserving");
    tokio::time::sleep(Duration::from_millis(20)).await;
    Ok(hold.token())
}

#[tokio::test]
async fn a_call_has_a_span_with_name_function_wait_hold_and_token() {
    let (log, _default) = Log::capture("info", FmtSpan::CLOSE);
    let server = RedisServer::start();
    let client = patient(&server.url()).connect().await.unwrap();
    let first = client.lock("stock:42").acquire().await.unwrap();
    let started = Instant::now();
    let call = reserve(&client, 42).instrument(info_span!("request"));
    let (token, ()) = tokio::join!(biased; call, async {
        tokio::time::sleep(Duration::from_millis(30)).await;
        tracing::info!("elsewhere");
        drop(first);
    });
    let elapsed = started.elapsed().as_secs_f64() * 1000.0;

    let span = r#"request:lock{lock="stock:42" function="logs::reserve""#;
    log.expect(&["reserving", span]).await;
    assert!(!log.expect(&["elsewhere"]).await.contains("lock{"));
    let closed = log.lines(span).pop().unwrap();
    assert!(
        closed.contains(&format!(" token={} ", token.unwrap())),
        "{closed}"
    );
    let (wait, hold) = (field(&closed, "wait_ms"), field(&closed, "hold_ms"));
    assert!(
        wait >= 30.0 && hold >= 20.0 && wait + hold <= elapsed,
        "{closed}"
    );
}

#[tokio::test]
async fn all_is_quiet_at_info_when_all_is_well() {
    let (log, _default) = Log::capture("info", FmtSpan::NONE);
    let server = RedisServer::start();
    let client = patient(&server.url()).connect().await.unwrap();
    let guard = client.lock("a").acquire().await.unwrap();
    assert!(client.lock("a").try_acquire().await.unwrap().is_none());
    guard.release().await.unwrap();
    reserve(&client, 1).await.unwrap();
    client.shutdown().await;
    assert_eq!(log.lines(""), [log.expect(&["reserving"]).await]);
}

#[tokio::test]
async fn debug_shows_every_step_and_escapes_the_name() {
    let (log, _default) = Log::capture("lock_core=debug", FmtSpan::NONE);
    let client = patient("memory://").connect().await.unwrap();
    let guard = client.lock("a\n\x1b[2J").acquire().await.unwrap();
    assert!(
        client
            .lock("a\n\x1b[2J")
            .try_acquire()
            .await
            .unwrap()
            .is_none()
    );
    drop(guard);
    for step in ["lock acquired", "lock busy", "lock released"] {
        log.expect(&[step, "DEBUG", r#"lock="a\n\u{1b}[2J""#]).await;
    }
    assert_eq!(log.lines("").len(), 3);
}

#[tokio::test]
async fn each_warning_names_the_lock_and_says_what_to_do() {
    let (log, _default) = Log::capture("warn", FmtSpan::NONE);
    let mut server = RedisServer::builder().password("zqz").start();
    let builder = patient(&server.url()).warn_after(Duration::from_millis(50));
    let client = builder.connect().await.unwrap();
    let _guard = client.lock("a").acquire().await.unwrap();
    let warning = async |what, remedy| log.expect(&[what, remedy, "WARN", r#"lock="a""#]).await;
    assert!(field(&warning("held longer", "stuck call").await, "hold_ms") >= 50.0);
    server.kill();
    warning("renewal failed", "lockctl doctor").await;
    client.lock("b").try_acquire().await.unwrap_err();
    log.expect(&["not acquired", "lockctl doctor", "WARN", r#"lock="b""#])
        .await;
    server.restart();
    warning("lock lost", "eviction, persistence").await;
    assert!(log.lines("zqz").is_empty());
}

#[tokio::test]
async fn a_warning_stays_in_the_callers_span_when_lock_spans_are_off() {
    let (log, _default) = Log::capture("info,lock_core=warn", FmtSpan::NONE);
    let server = RedisServer::start();
    server.run(&["SET", "lock:stock:1", "text"]);
    for builder in [
        patient(&server.url()),
        patient(&server.url()).on_event(|_| ()),
    ] {
        let client = builder.connect().await.unwrap();
        let call = reserve(&client, 1).instrument(info_span!("request"));
        call.await.unwrap_err();
    }
    assert_eq!(log.lines("WARN request: ").len(), 2, "{:#?}", log.lines(""));
}

#[tokio::test]
async fn a_flood_of_warnings_is_thinned_and_counted() {
    let (log, _default) = Log::capture("warn", FmtSpan::NONE);
    let client = patient("memory://").max_waiters(1).connect().await.unwrap();
    let _guard = client.lock("a").acquire().await.unwrap();
    let _waiter = tokio::spawn(client.lock("a").wait_forever().acquire());
    eventually("it waits", async || {
        client.inspect("a").await.unwrap().waiters == 1
    })
    .await;
    let started = Instant::now();
    for _ in 0..1000 {
        client.lock("a").acquire().await.unwrap_err();
    }
    tokio::time::sleep(Duration::from_millis(1100)).await;
    client.lock("a").acquire().await.unwrap_err();

    let shown = log.lines("raise max_waiters");
    assert!(shown.len() as u64 <= 10 * (started.elapsed().as_secs() + 1));
    let counted = shown.iter().filter(|line| line.contains("suppressed="));
    let suppressed: f64 = counted.map(|line| field(line, "suppressed")).sum();
    assert_eq!(shown.len() + suppressed as usize, 1001);
}

#[tokio::test]
async fn a_blocked_subscriber_delays_no_renewal_and_no_signal() {
    let (log, _default) = Log::capture("warn", FmtSpan::NONE);
    let server = RedisServer::start();
    let builder = patient(&server.url()).warn_after(Duration::ZERO);
    let client = builder.connect().await.unwrap();
    let blocked = log.tap.lock().await;
    let guard = client.lock("a").acquire().await.unwrap();
    server.run(&["PEXPIRE", "lock:a", "100000"]);
    let is_renewed = async || server.query::<i64>(&["PTTL", "lock:a"]) > 100_000;
    eventually("the lock is renewed", is_renewed).await;
    server.run(&["DEL", "lock:a"]);
    within("the holder hears", guard.lost()).await;
    drop(blocked);
    log.expect(&["held longer"]).await;
    log.expect(&["lock lost"]).await;
}
