//! The Rust twin of `tests/interop/Driver.java`, for tests that need a process to compete or be killed.
//!
//! Its arguments are a URL and the watchdog timeout in milliseconds.

use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::future::try_join_all;
use lock_core::{LockClient, LockRequest, Mode};
use redis::AsyncTypedCommands;
use tokio::time::sleep;

const PAUSE: Duration = Duration::from_millis(1);

fn request(client: &LockClient, kind: &str, name: &str) -> LockRequest {
    let request = client.lock(name).wait_forever();
    match kind {
        "read" => request.mode(Mode::Read),
        "write" => request.mode(Mode::Write),
        _ => request,
    }
}

/// As `work` in the driver, but never resting between holds. Returns writes, reads, and reads that saw a change.
async fn work(
    lock: LockRequest,
    reads: bool,
    data: &str,
    key: &str,
    goal: u64,
) -> Result<[u64; 3]> {
    let patient = redis::AsyncConnectionConfig::new()
        .set_response_timeout(None)
        .set_connection_timeout(None);
    let mut data = redis::Client::open(data)?
        .get_multiplexed_async_connection_with_config(&patient)
        .await?;
    let (mut tally, mut seen) = ([0; 3], 0);
    let number = |text: Option<String>| text.map_or(Ok(0), |text| text.parse::<u64>());
    while seen < goal {
        let guard = lock.clone().acquire().await?;
        seen = number(data.get(key).await?)?;
        sleep(PAUSE).await;
        if reads {
            tally[1] += 1;
            tally[2] += u64::from(number(data.get(key).await?)? != seen);
        } else if seen < goal {
            data.set(key, seen + 1).await?;
            tally[0] += 1;
        }
        guard.release().await?;
    }
    Ok(tally)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let [_, url, watchdog] = &Vec::from_iter(std::env::args())[..] else {
        bail!("expected a URL and a timeout");
    };
    let client = LockClient::builder()
        .url(url)
        .redisson_interop()
        .watchdog_timeout(Duration::from_millis(watchdog.parse()?))
        .response_timeout(Duration::from_secs(10))
        .connect()
        .await?;
    println!("= ready");
    let mut guards = Vec::new();
    for line in std::io::stdin().lines() {
        match Vec::from_iter(line?.split(' '))[..] {
            ["lock", kind, name] => {
                guards.push(request(&client, kind, name).acquire().await?);
                println!("= true");
            }
            ["work", kinds, name, goal, data] => {
                let (key, goal) = (format!("counter:{name}"), goal.parse()?);
                let jobs = (kinds.split(',')).map(|kind| {
                    work(
                        request(&client, kind, name),
                        kind == "read",
                        data,
                        &key,
                        goal,
                    )
                });
                let tallies = try_join_all(jobs).await?;
                let sum = |column: usize| tallies.iter().map(|tally| tally[column]).sum::<u64>();
                println!("= {} {} {}", sum(0), sum(1), sum(2));
            }
            _ => bail!("unknown command"),
        }
    }
    Ok(())
}
