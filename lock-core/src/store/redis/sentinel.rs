//! Asks the sentinels which server is the primary.

use std::collections::HashMap;

use futures_util::future::join_all;
use redis::cmd;

use super::dial::Address;
use super::probe::Probe;
use super::routes::no_primary;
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
    failing_over: bool,
    reachable: bool,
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
    pub(super) async fn primary(&mut self) -> Result<(Address, bool), Failure> {
        let (service, majority) = (&self.service, self.probes.len() / 2 + 1);
        let answers = join_all(self.probes.iter_mut().map(|probe| ask(probe, service))).await;
        let opinions = Vec::from_iter(answers.iter().flatten());
        let Some(&newest) = opinions.iter().max_by_key(|opinion| opinion.epoch) else {
            let failures = answers.into_iter().filter_map(Result::err);
            let clearest = failures.min_by_key(|failure| failure.fault == Fault::Transient);
            return Err(clearest.unwrap_or_else(no_primary));
        };
        let votes = opinions
            .iter()
            .filter(|opinion| opinion.primary == newest.primary && opinion.reachable);
        let confirmed =
            votes.count() >= majority && !opinions.iter().any(|opinion| opinion.failing_over);
        // An older epoch is a sentinel that lags, unless all were set up anew.
        let believed = (self.believed.take())
            .filter(|believed| believed.epoch > newest.epoch && !confirmed)
            .unwrap_or_else(|| newest.clone());
        Ok((self.believed.insert(believed).primary.clone(), confirmed))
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
        failing_over: field("flags").contains("failover_in_progress"),
        reachable: !field("flags").contains("_down"),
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
