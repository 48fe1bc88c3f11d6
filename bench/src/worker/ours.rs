//! This library, with its default settings. Calls wait 60 s, not forever, so that they pay for a timer as most do.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use lock_core::{LockClient, LockError, LockGuard, distributed_lock, transactional_locked};

use super::{STOPPED, Task, await_start, database, leak, repeat, setting};
use crate::contender::Contender;
use crate::protocol::{Job, Kind, Sample, Topology, now};

const WAIT: Duration = Duration::from_secs(60);
const RATE_WINDOW: Duration = Duration::from_millis(100);

type Outcome = Result<Sample, LockError>;

pub async fn serve(job: &Job) -> Result<()> {
    let mut builder = LockClient::builder().url(&job.store.url);
    if job.store.topology == Topology::Redlock {
        builder = builder.quorum(
            job.store
                .addresses
                .iter()
                .map(|address| format!("redis://{address}")),
        );
    } else if job.store.topology == Topology::Tls {
        let file = |name| job.store.certificates.join(name);
        builder = builder
            .tls_ca_file(file("ca.crt"))
            .tls_client_cert(file("client.crt"), file("client.key"));
    }
    if let Ok(timeout) = setting(job, "watchdog_ms") {
        builder = builder.watchdog_timeout(Duration::from_millis(timeout));
    }
    let client = leak(builder.connect().await?);
    lock_core::install(client.clone())?;
    // The first lock also opens this runtime's connection and fills tables.
    client
        .lock(format!("first:{}", job.first_task))
        .acquire()
        .await?
        .release()
        .await?;
    match job.load.kind {
        Kind::Exclusive if job.contender == Contender::PlainApi => {
            repeat(job, move |task| plain(client, task)).await
        }
        Kind::Exclusive => repeat(job, exclusive).await,
        Kind::Fair => repeat(job, fair).await,
        Kind::ReadWrite => repeat(job, read_or_write).await,
        Kind::Keys => repeat(job, keys).await,
        Kind::Permits => repeat(job, permits).await,
        Kind::Stripe => repeat(job, stripe).await,
        Kind::AllStripes => repeat(job, all_stripes).await,
        Kind::RateLimit => repeat(job, move |task| rate_limited(client, task)).await,
        Kind::Reentry => repeat(job, reenter).await,
        Kind::Hold => hold(client, job).await,
        Kind::Transaction => {
            let pool = database::POOL.get().context("no database")?;
            repeat(job, move |task| transaction(pool, task)).await
        }
        Kind::List => {
            let _guards = take_many(client, job, 256).await?;
            let stem = leak(job.stem.clone());
            repeat(job, move |task| list(client, stem, task)).await
        }
    }
}

#[distributed_lock(key = "<task.name>", wait = WAIT)]
async fn exclusive(task: &Task) -> Outcome {
    Ok(task.work().await)
}

async fn plain(client: &LockClient, task: &'static Task) -> Outcome {
    client
        .lock(&task.name)
        .wait(WAIT)
        .run(async |_| task.work().await)
        .await
}

#[distributed_lock(key = "<task.name>", wait = WAIT, fair)]
async fn fair(task: &Task) -> Outcome {
    Ok(task.work().await)
}

async fn read_or_write(task: &Task) -> Outcome {
    if fastrand::u32(..100) < task.load.read_percent {
        read(task).await
    } else {
        exclusive(task).await
    }
}

#[distributed_lock(key = "<task.name>", wait = WAIT, mode = "read")]
async fn read(task: &Task) -> Outcome {
    Ok(Sample {
        reading: true,
        ..task.work().await
    })
}

#[distributed_lock(keys = &task.names, wait = WAIT)]
async fn keys(task: &Task) -> Outcome {
    Ok(task.work().await)
}

#[distributed_lock(key = "<task.name>", wait = WAIT, permits = task.load.size)]
async fn permits(task: &Task) -> Outcome {
    Ok(task.work().await)
}

#[distributed_lock(key = "<task.name>", wait = WAIT, stripes = task.load.size, stripe_by = task.number, hold = hold)]
async fn stripe(task: &Task) -> Outcome {
    Ok(Sample {
        key: hold.stripe().unwrap_or_default(),
        ..task.work().await
    })
}

#[distributed_lock(key = "<task.name>", wait = WAIT, stripes = task.load.size)]
async fn all_stripes(task: &Task) -> Outcome {
    Ok(task.work().await)
}

async fn rate_limited(client: &LockClient, task: &Task) -> Outcome {
    client
        .rate_limiter(&task.name, task.load.size, RATE_WINDOW)
        .wait(WAIT)
        .acquire()
        .await?;
    Ok(task.work().await)
}

#[distributed_lock(key = "<task.name>", wait = WAIT)]
async fn reenter(task: &Task) -> Outcome {
    for _ in 0..task.load.size {
        nested(task).await?;
    }
    Ok(task.work().await)
}

#[distributed_lock(key = "<task.name>", wait = WAIT)]
async fn nested(task: &Task) -> Result<(), LockError> {
    Ok(())
}

#[transactional_locked(key = "<task.name>", wait = WAIT, db = pool)]
async fn transaction(pool: &sqlx::PgPool, task: &Task) -> Result<Sample> {
    database::increment(task, tx).await
}

async fn list(client: &LockClient, stem: &str, task: &Task) -> Result<Sample> {
    let mut locks = client.list(stem);
    let mut count = 0;
    while locks.try_next().await?.is_some() {
        count += 1;
    }
    ensure!(count == task.load.size, "listed {count} locks");
    Ok(task.work().await)
}

async fn take_many(
    client: &LockClient,
    job: &Job,
    at_once: usize,
) -> Result<Vec<LockGuard>, LockError> {
    stream::iter(0..job.load.size)
        .map(|key| client.lock(format!("{}{key}", job.stem)).acquire())
        .buffer_unordered(at_once)
        .try_collect()
        .await
}

async fn hold(client: &LockClient, job: &Job) -> Result<()> {
    let mut samples = await_start(job)?;
    let at_once = job.load.tasks as usize;
    let asked = now();
    let guards = take_many(client, job, at_once).await?;
    let entered = now();
    println!("ok");

    STOPPED.notified().await;
    let mut buffer = Vec::new();
    Sample {
        asked,
        entered,
        left: now(),
        key: 0,
        reading: false,
    }
    .encode(&mut buffer);
    samples.write_all(&buffer)?;
    let lost = stream::iter(guards)
        .map(async |guard| !guard.is_held() || guard.release().await.is_err())
        .buffer_unordered(at_once)
        .fold(0, async |count, lost| count + u32::from(lost))
        .await;
    println!("ok {lost}");
    Ok(())
}
