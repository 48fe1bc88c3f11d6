//! A lock that is held and awaited while its deployment changes, and what the library logs.

use std::io;
use std::sync::{Mutex, Once};

use lock_core::{ClientBuilder, LockClient, LockError, LockGuard};
use lock_harness::{RedisServer, eventually, within};
use lock_tests::{assert_fails, assert_free, assert_taken, patient_client, queue_up, secs};
use tokio::task::JoinHandle;

pub use lock_tests::connect;

pub const NAME: &str = "stock";
pub const KEY: &str = "lock:stock";

/// Gives up on a silent server after a second, as a client does by default.
pub fn prompt_client(url: impl AsRef<str>) -> ClientBuilder {
    patient_client().url(url).response_timeout(secs(1))
}

/// One client holds [`NAME`], a second waits for it, and a third looks on.
pub struct Contest {
    pub holder: LockGuard,
    pub waiter: JoinHandle<Result<LockGuard, LockError>>,
    pub onlooker: LockClient,
}

impl Contest {
    pub async fn start(builder: ClientBuilder) -> Self {
        let client = || connect(builder.clone());
        let (a, b, onlooker) = tokio::join!(client(), client(), client());
        let holder = a.lock(NAME).acquire().await.unwrap();
        let waiter = queue_up(&onlooker, NAME, b.lock(NAME).wait_forever()).await;
        Self {
            holder,
            waiter,
            onlooker,
        }
    }

    /// Asserts that the holder renews on `primary` and keeps the others out, and that the waiter then follows it.
    pub async fn finish_on(self, primary: &RedisServer) {
        assert_renewed(|| primary.query(&["PTTL", KEY])).await;
        eventually("a newcomer is told that the lock is busy", async || {
            let attempt = self.onlooker.lock(NAME).try_acquire().await;
            assert!(!matches!(attempt, Ok(Some(_))), "a second holder entered");
            attempt.is_ok()
        })
        .await;
        assert!(self.holder.is_held() && !self.waiter.is_finished());

        let token = self.holder.token();
        self.holder.release().await.unwrap();
        let successor = within("the waiter enters", self.waiter).await;
        let successor = successor.unwrap().unwrap();
        assert!(successor.token() > token);
        assert_eq!(primary.keys(KEY), [KEY]);
        successor.release().await.unwrap();
        eventually("the lock is free", async || primary.keys(KEY).is_empty()).await;
    }
}

/// Waits until a key's time to live has risen, which only a renewal can make it do.
pub async fn assert_renewed(time_to_live: impl Fn() -> i64) {
    let mut last = i64::MAX;
    eventually("the lock is renewed", async || {
        let left = time_to_live();
        assert!(left > 0, "the lock is gone");
        left > std::mem::replace(&mut last, left)
    })
    .await;
}

/// Asserts that clients with these settings exclude each other, and pass a lock on.
pub async fn assert_locks_work(builder: ClientBuilder) {
    let contest = Contest::start(builder).await;
    assert_taken(contest.onlooker.lock(NAME)).await;
    contest.holder.release().await.unwrap();
    let successor = within("the waiter enters", contest.waiter).await;
    successor.unwrap().unwrap().release().await.unwrap();
    assert_free(contest.onlooker.lock(NAME)).await;
}

/// Asserts that the settings are refused, with a message that mentions `cause`.
pub async fn assert_misconfigured(builder: ClientBuilder, cause: &str) {
    assert_fails!(builder.connect().await, LockError::Config { reason, .. } if reason.contains(cause));
}

pub fn shows(error: &LockError, text: &str) -> bool {
    format!("{error} {error:?}").contains(text)
}

/// How often `server` has run `command`, in scripts too.
pub fn calls(server: &RedisServer, command: &str) -> u64 {
    server
        .info(&format!("cmdstat_{command}"))
        .map_or(0, |stats| {
            let count = stats.trim_start_matches("calls=").split(',').next();
            count.unwrap().parse().unwrap()
        })
}

static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

/// The warnings about one server. All tests share the subscriber, since clients log on threads of their own.
pub struct Warnings {
    address: String,
    start: usize,
}

impl Warnings {
    pub fn about(server: &RedisServer) -> Self {
        static SUBSCRIBER: Once = Once::new();
        SUBSCRIBER.call_once(|| {
            tracing_subscriber::fmt()
                .with_max_level(tracing::Level::WARN)
                .with_writer(|| LogWriter)
                .init();
        });
        Self {
            address: server.address().to_string(),
            start: LOG.lock().unwrap().len(),
        }
    }

    pub fn mention(&self, text: &str) -> bool {
        let log = LOG.lock().unwrap();
        let log = String::from_utf8_lossy(&log[self.start..]);
        log.lines()
            .any(|line| line.contains(&self.address) && line.contains(text))
    }
}

struct LogWriter;

impl io::Write for LogWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
