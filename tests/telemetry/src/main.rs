//! `metered-shop URL ADDRESS`: a service that exports metrics, and does what each line of its input says.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use lock_core::{HISTOGRAM_BUCKETS, LockClient, LockError, distributed_lock, rate_limited};
use lock_telemetry_tests::patient;
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::io::{AsyncBufReadExt, BufReader, Lines, Stdin, stdin};

#[distributed_lock(key = "order:<id>")]
async fn order(id: u32) -> Result<(), LockError> {
    Ok(())
}

#[distributed_lock(key = "order:<id>", wait = "0s")]
async fn hasty_order(id: u32) -> Result<(), LockError> {
    Ok(())
}

#[rate_limited(key = "mail:<to>", rate = "1/10min", wait = "0s")]
async fn mail(to: u32) -> Result<(), LockError> {
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let [_, url, address] = &Vec::from_iter(std::env::args())[..] else {
        bail!("usage: metered-shop URL ADDRESS");
    };
    let client = patient(url).connect().await?;
    let strict = patient(url)
        .warn_after(Duration::from_millis(50))
        .connect()
        .await?;
    lock_core::install(client.clone())?;
    // A recorder that comes after the client, and after its first call, still counts the rest.
    order(0).await?;
    PrometheusBuilder::new()
        .with_http_listener(address.parse::<SocketAddr>()?)
        .set_buckets(HISTOGRAM_BUCKETS)?
        .install()?;

    let mut input = BufReader::new(stdin()).lines();
    println!("done");
    while let Some(line) = input.next_line().await? {
        match line.split_once(' ').unwrap_or((&line, "")) {
            ("orders", ids) => {
                let (first, end) = ids.split_once("..").context("no range")?;
                for id in first.parse()?..end.parse()? {
                    order(id).await?;
                }
            }
            ("order-in-outage", _) => {
                let outcome = hasty_order(0).await;
                ensure!(matches!(outcome, Err(LockError::Unavailable { .. })));
            }
            ("order-on-foreign-key", _) => {
                ensure!(matches!(order(0).await, Err(LockError::NotALock { .. })));
            }
            ("mails", _) => ensure!(mail(1).await.is_ok() && mail(1).await.is_err()),
            ("contend", _) => contend(&client, &mut input).await?,
            ("stick", _) => {
                let guard = strict.lock("job").label("job").acquire().await?;
                tokio::spawn(async move { guard.lost().await });
            }
            _ => bail!("unknown command {line:?}"),
        }
        println!("done");
    }
    Ok(())
}

/// One call holds while one is refused, one cancelled, one shed and five wait. They enter after
/// the next line of input.
async fn contend(client: &LockClient, input: &mut Lines<BufReader<Stdin>>) -> Result<()> {
    let seat = || client.lock("seat:1").label("seat:<id>").max_waiters(5);
    let holder = seat().acquire().await?;
    let refused = seat().wait(Duration::from_millis(1100)).acquire().await;
    ensure!(refused.is_err_and(|error| error.is_busy()));
    let cancelled = tokio::time::timeout(Duration::from_millis(1), seat().acquire()).await;
    ensure!(cancelled.is_err());
    let waiters = [(); 5].map(|()| tokio::spawn(seat().run(async |hold| hold.token())));
    while client.inspect("seat:1").await?.waiters < 5 {
        tokio::task::yield_now().await;
    }
    let shed = seat().acquire().await;
    ensure!(matches!(shed, Err(LockError::Overloaded { .. })));
    println!("done");

    input.next_line().await?.context("the input has ended")?;
    holder.release().await?;
    let mut handovers = 0;
    for waiter in waiters {
        // The low bits of a token count the hand-overs since the store granted the lock.
        handovers += u32::from(waiter.await?? % 1024 != 0);
    }
    println!("handovers {handovers}");
    Ok(())
}
