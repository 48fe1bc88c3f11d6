//! What operators ask of the servers: which locks there are, and how each server is set up.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::stream::{self, Stream};
use redis::{Cmd, FromRedisValue, Value, cmd};

use super::probe::Probe;
use super::{Shared, replicas};
use crate::store::report::{ServerReport, Topology, can_evict};
use crate::store::{Failure, Name, RESERVED};

const KEYS_PER_PAGE: u32 = 1000;
const ROUND_TRIPS: usize = 5;

/// A call of each command that the library uses. `@` is a key of ours, and `#` our channel.
const COMMANDS: &str = "EVAL 0 1 @, EVALSHA 0 1 @, TIME, TYPE @, EXISTS @, DEL @, SET @ 0, \
    PTTL @, PEXPIRE @ 0, HSET @ 0 0, HGET @ 0, HMGET @ 0, HGETALL @, HKEYS @, HLEN @, HDEL @ 0, \
    ZADD @ 0 0, ZSCORE @ 0, ZREMRANGEBYSCORE @ 0 0, RPUSH @ 0, LLEN @, LINDEX @ 0, LTRIM @ 0 0, \
    PUBLISH # 0, SUBSCRIBE #, PING, INFO, WAIT 0 1, SCAN 0";

/// Pages of the names on one server that start with `prefix`.
pub(super) fn scan(
    probe: Probe,
    key_prefix: &str,
    prefix: &str,
) -> impl Stream<Item = Result<Vec<Name>, Failure>> + use<> {
    let mut pattern = String::new();
    for character in key_prefix.chars().chain(prefix.chars()) {
        pattern.extend("*?[]\\".contains(character).then_some('\\'));
        pattern.push(character);
    }
    pattern.push('*');
    let key_prefix = key_prefix.to_owned();
    stream::try_unfold(Some((probe, 0)), move |state| {
        let (pattern, key_prefix) = (pattern.clone(), key_prefix.clone());
        async move {
            let Some((mut probe, cursor)) = state else {
                return Ok(None);
            };
            let filter = ("MATCH", pattern, "COUNT", KEYS_PER_PAGE, "TYPE", "hash");
            let question = cmd("SCAN").arg(cursor).arg(filter).take();
            let (cursor, keys): (u64, Vec<Vec<u8>>) = probe.ask(question).await?;
            let names = keys
                .iter()
                .filter_map(|key| str::from_utf8(key).ok()?.strip_prefix(&key_prefix))
                .filter(|name| !name.is_empty() && !name.starts_with(RESERVED));
            let next = (cursor != 0).then_some((probe, cursor));
            Ok(Some((names.map(Name::from).collect(), next)))
        }
    })
}

pub(super) async fn report(mut probe: Probe, shared: Arc<Shared>) -> Result<ServerReport, Failure> {
    let probe = &mut probe;
    let greeting = hello(probe).await?;
    let mut round_trip = Duration::MAX;
    for _ in 0..ROUND_TRIPS {
        let sent = Instant::now();
        probe.try_ask::<Value>(cmd("PING")).await?;
        round_trip = round_trip.min(sent.elapsed());
    }
    let (eviction_policy, max_memory) = eviction(probe).await?;
    let persistence = probe.info("persistence").await?.unwrap_or_default();
    let replication = probe.info("replication").await?;
    Ok(ServerReport {
        address: probe.dialer.address.to_string(),
        version: (greeting.get("server").zip(greeting.get("version")))
            .map(|(server, version)| format!("{server} {version}")),
        topology: shared.topology(),
        round_trip,
        is_replica: greeting.get("role").map(|role| role == "replica"),
        eviction_policy,
        max_memory,
        append_only: persistence.get("aof_enabled").map(|flag| flag == "1"),
        snapshots: config(probe, "save").await?.map(|rules| !rules.is_empty()),
        replicas: replication.as_ref().and_then(replicas::online),
        denied: denied(probe, &shared).await?,
    })
}

pub(super) async fn warn_of_eviction(probe: &mut Probe) -> Result<(), Failure> {
    if let (Some(policy), max_memory) = eviction(probe).await?
        && can_evict(&policy, max_memory)
    {
        tracing::warn!(
            server = %probe.dialer.address,
            policy,
            "this server can evict locks when its memory is full; \
             set maxmemory-policy to noeviction"
        );
    }
    Ok(())
}

/// The server's name, version, mode and role, which no ACL hides. Empty if it has no `HELLO`.
pub(super) async fn hello(probe: &mut Probe) -> Result<HashMap<String, String>, Failure> {
    let fields: Option<HashMap<String, Value>> = probe.try_ask(cmd("HELLO").arg(2).take()).await?;
    let texts = (fields.into_iter().flatten())
        .filter_map(|(name, value)| Some((name, String::from_redis_value(value).ok()?)));
    Ok(texts.collect())
}

/// The policy and the memory limit. Some servers answer only `INFO`, and some only `CONFIG`.
async fn eviction(probe: &mut Probe) -> Result<(Option<String>, Option<u64>), Failure> {
    let memory = probe.info("memory").await?.unwrap_or_default();
    let mut read = async |setting: &str| match memory.get(&setting.replace('-', "_")) {
        Some(value) => Ok(Some(value.to_owned())),
        None => config(probe, setting).await,
    };
    let (policy, limit) = (read("maxmemory-policy").await?, read("maxmemory").await?);
    Ok((policy, limit.and_then(|limit| limit.parse().ok())))
}

async fn config(probe: &mut Probe, setting: &str) -> Result<Option<String>, Failure> {
    let question = cmd("CONFIG").arg(("GET", setting)).take();
    let found: Option<HashMap<String, String>> = probe.try_ask(question).await?;
    Ok(found.and_then(|mut found| found.remove(setting)))
}

/// A transaction checks rights as it queues commands. This one is never executed: it ends with
/// the connection.
async fn denied(probe: &Probe, shared: &Shared) -> Result<Option<Vec<&'static str>>, Failure> {
    // Not the probe's own, which would be replaced if it closed, and then run the commands.
    let mut connection = probe.dialer.connect().await?;
    let mut send = async |command: &Cmd| connection.commands.send_packed_command(command).await;
    if !matches!(send(&cmd("MULTI")).await, Ok(Value::Okay)) {
        return Ok(None);
    }
    let mut key = String::new();
    shared.keys.helper(Some(0), "probe", "", &mut key);
    let in_cluster = (shared.topology() == Topology::Cluster).then_some("ASKING");
    let mut denied = Vec::new();
    for call in COMMANDS.split(", ").chain(in_cluster) {
        let words = call.split(' ').map(|word| match word {
            "@" => &key,
            "#" => &shared.keys.channel,
            word => word,
        });
        match send(Cmd::new().arg(Vec::from_iter(words))).await {
            Ok(Value::ServerError(error)) => {
                let unknown = error
                    .details()
                    .unwrap_or_default()
                    .contains("unknown command");
                let name = call.split(' ').next();
                denied.extend(name.filter(|_| unknown || error.code() == "NOPERM"));
            }
            Ok(_) => {}
            Err(_) => return Ok(None),
        }
    }
    Ok(Some(denied))
}
