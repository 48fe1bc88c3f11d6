//! Asks the sentinels which server is the primary.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::join_all;
use redis::cmd;

use super::dial::Address;
use super::probe::Probe;
use super::routes::{Shard, no_primary};
use crate::clock::Moment;
use crate::store::{Failure, Fault};

/// A sentinel pings every second, but calls a primary down only after 30 s by default.
const LONGEST_SILENCE: Duration = Duration::from_millis(2500);

/// Sentinels tell each other their epochs every two seconds.
const LONGEST_LAG: Duration = Duration::from_secs(10);

pub(super) struct Sentinels {
    probes: Vec<Probe>,
    service: String,
    /// The newest opinion so far.
    believed: Option<Opinion>,
}

#[derive(Clone)]
struct Opinion {
    primary: Address,
    /// Rises with every failover.
    epoch: u64,
    /// Online or not.
    replicas: u32,
    /// The server that the next two are about: the old primary, until a failover has ended.
    watched: Address,
    in_touch: bool,
    failing_over: bool,
    heard: Moment,
}

impl Sentinels {
    pub(super) fn new(probes: Vec<Probe>, service: String) -> Self {
        Self {
            probes,
            service,
            believed: None,
        }
    }

    /// The primary, and whether a majority confirm it while none is replacing it.
    pub(super) async fn primary(&mut self) -> Result<(Shard, bool), Failure> {
        let (service, majority) = (&self.service, self.probes.len() / 2 + 1);
        let answers = join_all(self.probes.iter_mut().map(|probe| ask(probe, service))).await;
        let opinions = Vec::from_iter(answers.iter().flatten());
        let votes = |primary: &Address| {
            let for_it = opinions.iter().filter(|it| it.primary == *primary);
            for_it
                .filter(|it| it.in_touch || it.watched != *primary)
                .count()
        };
        let is_confirmed = |primary: &Address| {
            votes(primary) >= majority
                && !(opinions.iter()).any(|it| it.failing_over && it.watched == *primary)
        };
        let newest = (opinions.iter()).max_by_key(|it| (it.epoch, votes(&it.primary), it.replicas));
        let Some(&newest) = newest else {
            let failures = answers.into_iter().filter_map(Result::err);
            let clearest = failures.min_by_key(|failure| failure.fault == Fault::Transient);
            return Err(clearest.unwrap_or_else(no_primary));
        };
        // An older epoch is from sentinels that lag, unless all were set up anew.
        let is_outlived = |believed: &Opinion| {
            is_confirmed(&newest.primary) && newest.heard - believed.heard > LONGEST_LAG
        };
        let believed = (self.believed.take())
            .filter(|believed| believed.epoch > newest.epoch && !is_outlived(believed))
            .unwrap_or_else(|| newest.clone());
        let believed = self.believed.insert(believed);
        let shard = Shard {
            presumed_replicas: Some(believed.replicas),
            ..Shard::whole(believed.primary.clone())
        };
        Ok((shard, is_confirmed(&believed.primary)))
    }
}

async fn ask(probe: &mut Probe, service: &str) -> Result<Opinion, Failure> {
    let question = |what: &str| cmd("SENTINEL").arg((what, service)).take();
    let state: HashMap<String, String> = probe.ask(question("MASTER")).await.map_err(explain)?;
    // The state has the old address until a failover has ended. This one is as new as the epoch.
    let (host, port) = probe.ask(question("GET-MASTER-ADDR-BY-NAME")).await?;
    let field = |name: &str| state.get(name).map_or("", String::as_str);
    let flagged = |flag: &str| field("flags").contains(flag);
    let silence = Duration::from_millis(field("last-ok-ping-reply").parse().unwrap_or(0));
    Ok(Opinion {
        primary: Address::Tcp(host, port),
        epoch: field("config-epoch").parse().unwrap_or(0),
        replicas: field("num-slaves").parse().unwrap_or(0),
        watched: Address::Tcp(field("ip").into(), field("port").parse().unwrap_or(0)),
        in_touch: silence < LONGEST_SILENCE && !flagged("_down") && !flagged("disconnected"),
        failing_over: flagged("failover_in_progress"),
        heard: Moment::now(),
    })
}

fn explain(failure: Failure) -> Failure {
    let cause = failure.cause.to_string();
    let (fault, hint) = match failure.fault {
        Fault::Denied => (Fault::Denied, "a sentinel refused (see sentinel_password)"),
        _ if cause.contains("No such master") => (Fault::Config, "the service name is unknown"),
        _ if cause.contains("unknown command") => (Fault::Config, "the server is not a sentinel"),
        fault => (fault, "no sentinel answered"),
    };
    Failure::new(fault, failure.effect, format_args!("{hint}: {cause}"))
}
