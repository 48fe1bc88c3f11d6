//! Asks the sentinels which server is the primary.

use std::collections::HashMap;

use futures_util::future::join_all;
use redis::cmd;

use super::dial::Address;
use super::probe::Probe;
use super::routes::{Shard, no_primary};
use crate::store::{Failure, Fault};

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
    /// The server that the flags are about: the old primary, until a failover has ended.
    watched: Address,
    flags: String,
}

impl Opinion {
    fn says(&self, server: &Address, flag: &str) -> bool {
        self.watched == *server && self.flags.contains(flag)
    }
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
        let newest = opinions.iter().max_by_key(|it| (it.epoch, it.replicas));
        let Some(&newest) = newest else {
            let failures = answers.into_iter().filter_map(Result::err);
            let clearest = failures.min_by_key(|failure| failure.fault == Fault::Transient);
            return Err(clearest.unwrap_or_else(no_primary));
        };
        let primary = &newest.primary;
        let votes =
            (opinions.iter()).filter(|it| it.primary == *primary && !it.says(primary, "_down"));
        let is_being_replaced =
            (opinions.iter()).any(|it| it.says(primary, "failover_in_progress"));
        let confirmed = votes.count() >= majority && !is_being_replaced;
        // An older epoch is a sentinel that lags, unless all were set up anew.
        let believed = (self.believed.take())
            .filter(|believed| believed.epoch > newest.epoch && !confirmed)
            .unwrap_or_else(|| newest.clone());
        let believed = self.believed.insert(believed);
        let shard = Shard {
            presumed_replicas: Some(believed.replicas),
            ..Shard::whole(believed.primary.clone())
        };
        Ok((shard, confirmed))
    }
}

async fn ask(probe: &mut Probe, service: &str) -> Result<Opinion, Failure> {
    let question = |what: &str| cmd("SENTINEL").arg((what, service)).take();
    let state: HashMap<String, String> = probe.ask(question("MASTER")).await.map_err(explain)?;
    // The state has the old address until a failover has ended. This one is as new as the epoch.
    let (host, port) = probe.ask(question("GET-MASTER-ADDR-BY-NAME")).await?;
    let field = |name: &str| state.get(name).map_or("", String::as_str);
    Ok(Opinion {
        primary: Address::Tcp(host, port),
        epoch: field("config-epoch").parse().unwrap_or(0),
        replicas: field("num-slaves").parse().unwrap_or(1),
        watched: Address::Tcp(field("ip").into(), field("port").parse().unwrap_or(0)),
        flags: field("flags").into(),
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
