//! Generated code raises no lint, and has no `allow` for `forbid` to refuse.
#![forbid(
    unused,
    unreachable_code,
    unused_qualifications,
    unused_results,
    let_underscore_drop,
    trivial_casts,
    trivial_numeric_casts,
    non_local_definitions,
    clippy::all,
    clippy::pedantic,
    clippy::nursery,
    clippy::unwrap_used,
    clippy::shadow_unrelated,
    clippy::let_underscore_untyped,
    clippy::let_underscore_must_use
)]

use std::time::Duration;

use lock_core::rate_limited;
use tokio::task::yield_now;

use crate::support::{LockClient, Locks, Result, distributed_lock};

#[rustfmt::skip]
#[distributed_lock(key = "a")]
async fn one_line() -> Result<u8> { Ok(1) }

#[distributed_lock(key = "a:<only_in_the_key>", wait = "0s", fallback = unreachable!())]
async fn diverging(only_in_the_key: u8) -> Result {
    panic!("never returns")
}

#[rate_limited(key = name, rate = "100/s", client = client, fallback = { Ok(0) })]
#[distributed_lock(keys = ["b:<ids[]>", "c:<site>"], wait = wait, client = client, fallback = |err| { Err(err) })]
#[distributed_lock(key = "d", stripes = 2, stripe_by = name, hold = hold, map_err = |err| err)]
#[distributed_lock(keys = ids, mode = "read", fair, retries = 2, backoff = "1s..2s")]
async fn everything(
    client: &LockClient,
    name: &str,
    ids: &[u8],
    wait: Duration,
    (site, mut count, _): (u8, u8, u8),
) -> Result<u8> {
    yield_now().await;
    count += u8::from(hold.is_held());
    Ok(count)
}

#[test]
fn the_linted_functions_run() -> anyhow::Result<()> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(async {
            let locks = Locks::new().await;
            assert_eq!(one_line().await?, 1);
            assert!(tokio::spawn(diverging(1)).await.is_err());
            assert_eq!(
                everything(&locks, "n", &[1], Duration::ZERO, (1, 2, 3)).await?,
                3
            );
            Ok(())
        })
}
