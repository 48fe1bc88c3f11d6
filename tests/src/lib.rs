//! What the test suites share: a locked body under the test's control, and checks on locks and on time.

mod acl;
mod body;
mod checks;
#[cfg(feature = "databases")]
pub mod database;
mod time;

pub use acl::{as_app, documented_user};
pub use body::Body;
pub use checks::{
    assert_enters, assert_free, assert_granted, assert_taken, drop_after_polls, queue_up,
    spawn_waiter,
};
pub use time::{BRIEF, SLACK, assert_took, ms, secs};

use lock_core::{ClientBuilder, LockClient, LockError};
use lock_harness::{Authority, within};

/// Settings under which a leaked hold or an endless wait fails a test, and a pause of a loaded machine does not.
pub fn patient_client() -> ClientBuilder {
    LockClient::builder()
        .watchdog_timeout(secs(600))
        .default_wait(secs(20))
        .response_timeout(secs(5))
        .shutdown_grace(ms(100))
}

/// Connects in spite of a short `response_timeout` on a loaded machine.
pub async fn connect(builder: ClientBuilder) -> LockClient {
    within("the client connects", async {
        loop {
            match builder.clone().connect().await {
                Err(LockError::Unavailable { .. }) => tokio::time::sleep(ms(50)).await,
                outcome => return outcome.unwrap(),
            }
        }
    })
    .await
}

/// Makes `client` trust `authority`, and show the certificate that it issued to clients.
pub fn trusting(authority: &Authority, client: ClientBuilder) -> ClientBuilder {
    client
        .tls_ca_file(authority.file("ca.crt"))
        .tls_client_cert(authority.file("client.crt"), authority.file("client.key"))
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
