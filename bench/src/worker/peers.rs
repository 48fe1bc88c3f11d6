//! The Rust peers. Both retry after a random number of whole milliseconds below `retry_ms`, as rslock does by itself.

use std::time::Duration;

use anyhow::{Result, ensure};
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, Client, IntoConnectionInfo, Script};

use super::{database, leak, repeat, setting};
use crate::protocol::Job;

const LEASE: Duration = Duration::from_secs(30);
const CHECKED_DELETE: &str =
    "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0";

fn client(address: &str) -> Result<Client> {
    let info = format!("redis://{address}").into_connection_info()?;
    Ok(Client::open(info.set_tcp_settings(
        TcpSettings::default().set_nodelay(true),
    ))?)
}

pub async fn rslock(job: &Job) -> Result<()> {
    let clients = job.store.addresses.iter().map(|address| client(address));
    let mut manager = rslock::LockManager::from_clients(clients.collect::<Result<_>>()?);
    manager.set_retry(u32::MAX, Duration::from_millis(setting(job, "retry_ms")?));
    // It connects on first use.
    manager
        .query_redis_for_key_value(job.stem.as_bytes())
        .await?;
    let manager = leak(manager);
    repeat(job, move |task| async move {
        let lock = manager.lock(task.name.as_bytes(), LEASE).await?;
        let sample = database::body(task).await?;
        manager.unlock(&lock).await;
        anyhow::Ok(sample)
    })
    .await
}

pub async fn set_nx(job: &Job) -> Result<()> {
    let config = AsyncConnectionConfig::new().set_response_timeout(None);
    let mut connection = client(&job.store.addresses[0])?
        .get_multiplexed_async_connection_with_config(&config)
        .await?;
    let release = leak(
        Script::new(CHECKED_DELETE)
            .load_async(&mut connection)
            .await?,
    );
    let connection = leak(connection);
    let retry_ms = setting(job, "retry_ms")?;
    repeat(job, move |task| async move {
        let mut connection = connection.clone();
        let owner = fastrand::u128(..).to_le_bytes();
        let mut set = redis::cmd("SET");
        set.arg(&task.name)
            .arg(&owner)
            .arg("NX")
            .arg("PX")
            .arg(LEASE.as_millis() as u64);
        while !set.query_async::<bool>(&mut connection).await? {
            if let delay @ 1.. = fastrand::u64(..retry_ms) {
                tokio::time::sleep(Duration::from_millis(delay)).await;
            }
        }
        let sample = database::body(task).await?;
        let mut delete = redis::cmd("EVALSHA");
        delete.arg(release).arg(1).arg(&task.name).arg(&owner);
        ensure!(
            delete.query_async::<bool>(&mut connection).await?,
            "the lock was lost"
        );
        Ok(sample)
    })
    .await
}
