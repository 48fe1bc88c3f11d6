//! What the test suites share: a locked body under the test's control, and checks on locks and on time.

mod body;
mod checks;
mod time;

pub use body::Body;
pub use checks::{
    assert_enters, assert_free, assert_granted, assert_taken, drop_after_polls, queue_up,
};
pub use time::{SLACK, assert_took, ms, secs};

use lock_core::{ClientBuilder, LockClient};

/// Settings under which a leaked hold or an endless wait fails a test, and a pause of a loaded machine does not.
pub fn patient_client() -> ClientBuilder {
    LockClient::builder()
        .watchdog_timeout(secs(600))
        .default_wait(secs(20))
        .response_timeout(secs(5))
        .shutdown_grace(ms(100))
}

/// Asserts that a `Result` is an error that matches a pattern.
#[macro_export]
macro_rules! assert_fails {
    ($result:expr, $pattern:pat $(if $condition:expr)? $(,)?) => {
        match $result {
            Err($pattern) $(if $condition)? => {}
            Err(other) => panic!("expected {}, got {other:?}", stringify!($pattern $(if $condition)?)),
            Ok(_) => panic!("expected {}, got Ok", stringify!($pattern)),
        }
    };
}
