//! This library, with its default settings. Calls wait 60 s, not forever, so that they pay for a timer as most do.

use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use lock_core::{LockClient, LockError, distributed_lock};

use super::{STOPPED, Task, await_start, leak, repeat, setting};
use crate::contender::Contender;
use crate::protocol::{Job, Kind, Sample, now};

const WAIT: Duration = Duration::from_secs(60);
const RATE_WINDOW: Duration = Duration::from_millis(100);

type Outcome = Result<Sample, LockError>;

pub async fn serve(job: &Job) -> Result<()> {
    let mut builder = LockClient::builder().url(&job.store.url);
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

async fn hold(client: &LockClient, job: &Job) -> Result<()> {
    let mut samples = await_start(job)?;
    let at_once = job.load.tasks as usize;
    let asked = now();
    let guards: Vec<_> = stream::iter(0..job.load.size)
        .map(|key| client.lock(format!("{}{key}", job.stem)).acquire())
        .buffer_unordered(at_once)
        .try_collect()
        .await?;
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
