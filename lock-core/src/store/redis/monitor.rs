//! Finds out what the URL leads to, then keeps the routes and the counts of replicas current.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, select_ok};
use redis::{Value, cmd};
use tokio::time::{sleep, timeout};

use super::dial::{Address, Dialer};
use super::node::Server;
use super::probe::Probe;
use super::routes::{Shard, no_primary};
use super::script::Batch;
use super::sentinel::Sentinels;
use super::{Entrance, Shared, cluster, replicas, survey};
use crate::clock::Moment;
use crate::store::report::Topology;
use crate::store::{Event, Failure, Fault};

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// However many requests fail, the servers are not asked more often than this.
const SHORTEST_GAP: Duration = Duration::from_millis(100);

pub(super) struct Monitor {
    shared: Arc<Shared>,
    dialer: Dialer,
    guide: Guide,
    probes: HashMap<Address, Probe>,
}

/// Who says where the primaries are.
enum Guide {
    Nobody,
    Sentinels(Sentinels),
    Cluster {
        seeds: Vec<Address>,
        nodes: Vec<Address>,
    },
}

/// How many replicas a server has online.
struct Count {
    server: Arc<Server>,
    online: u32,
}

impl Monitor {
    /// Fails unless this user can run the script on some primary.
    pub(super) async fn start(shared: Arc<Shared>, entrance: &Entrance) -> Result<Self, Failure> {
        let mut monitor = Self {
            shared,
            dialer: entrance.dialer.clone(),
            guide: Guide::Nobody,
            probes: HashMap::new(),
        };
        let discovered = monitor.discover(entrance).await;
        discovered.map_err(|failure| suggest_tls(failure, &entrance.dialer))?;
        let (counts, failure) = monitor.count(monitor.shared.routes.primaries()).await;
        // A cluster with one node down still serves the other slots.
        let Some(count) = counts.first() else {
            return Err(failure.unwrap_or_else(no_primary));
        };
        monitor.try_script(&count.server).await?;
        // Twice at most: the primary may have changed, and a cluster's informant needs another's word.
        let any_low = || counts.iter().any(Count::is_low);
        if any_low() && (monitor.consult(&counts, 0).await || any_low()) {
            monitor.look(0).await;
        }
        Ok(monitor)
    }

    pub(super) async fn run(mut self) {
        // The node whose view of the cluster counts: the same one, until something goes wrong.
        let mut informant = fastrand::usize(..1 << 16);
        loop {
            sleep(SHORTEST_GAP).await;
            let trouble = self.shared.trouble.notified();
            informant += usize::from(timeout(LOOK_EVERY - SHORTEST_GAP, trouble).await.is_ok());
            if self.look(informant).await {
                tracing::info!("a primary has changed");
                // For the replicas of the new one.
                self.look(informant).await;
                (self.shared.listener)(vec![Event::Reconnected]);
            }
        }
    }

    async fn discover(&mut self, entrance: &Entrance) -> Result<(), Failure> {
        let probes = |dialer: &Dialer| {
            let addresses = entrance.addresses.iter();
            Vec::from_iter(addresses.map(|address| Probe::new(dialer.at(address))))
        };
        if let Some((service, dialer)) = &entrance.sentinel {
            let mut sentinels = Sentinels::new(probes(dialer), service.clone());
            let (shard, _) = sentinels.primary().await?;
            self.shared.routes.install(vec![shard]);
            self.guide = Guide::Sentinels(sentinels);
            return Ok(());
        }
        let greetings = probes(&self.dialer).into_iter().map(|mut probe| {
            Box::pin(async move { greet(&mut probe).await.map(|layout| (probe, layout)) })
        });
        let ((mut probe, layout), _) = select_ok(greetings).await?;
        if let Some(cluster::Layout { shards, nodes, .. }) = layout {
            self.shared.routes.install(shards);
            self.shared.set_topology(Topology::Cluster);
            let seeds = entrance.addresses.clone();
            self.guide = Guide::Cluster { seeds, nodes };
        } else if entrance.addresses.len() > 1 {
            let why = "not a cluster node, so it must be the only host in the URL; \
                       for sentinels use redis+sentinel://, and for Redlock a quorum";
            return Err(probe.refuse(Fault::Config, why));
        } else if enforces_slots(&mut probe, &self.shared).await? {
            self.shared.set_topology(Topology::SlottedEndpoint);
        }
        self.probes.insert(probe.dialer.address.clone(), probe);
        Ok(())
    }

    /// An empty batch shows that this user may run the script, and loads it.
    async fn try_script(&mut self, server: &Server) -> Result<(), Failure> {
        let batch = Batch {
            keys: &self.shared.keys,
            slot: (self.shared.enforces_slots()).then_some(0),
            requests: &[],
        };
        let probe = self.probes.get_mut(&server.dialer.address);
        let probe = probe.ok_or_else(no_primary)?;
        match probe.ask::<Value>(batch.with_source()).await {
            // A cluster checks rights before it looks whose slot this is.
            Err(failure) if self.shared.fails_over() && failure.fault != Fault::Denied => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    /// Returns whether a primary has changed.
    async fn look(&mut self, informant: usize) -> bool {
        // Counted first: a confirmation that is older than the count would prove nothing.
        let (counts, _) = self.count(self.shared.routes.servers()).await;
        self.consult(&counts, informant).await
    }

    /// Follows the guide, and believes the counts that it confirms. Returns whether a primary has changed.
    async fn consult(&mut self, counts: &[Count], informant: usize) -> bool {
        // No node can confirm its own low count, so it is better to ask one that has none.
        let all_low = counts.iter().all(Count::is_low);
        let informants = Vec::from_iter(counts.iter().filter(|count| all_low || !count.is_low()));
        let informant = informants.get(informant % informants.len().max(1));
        let (shards, confirmed) = self.ask_guide(informant.map(|count| count.address())).await;
        for count in counts
            .iter()
            .filter(|count| confirmed.contains(count.address()))
        {
            count.server.replicas.confirmed(count.online);
        }

        let changed = shards.is_some_and(|shards| self.shared.routes.install(shards));
        let servers = self.shared.routes.servers();
        self.probes
            .retain(|address, _| servers.iter().any(|s| s.dialer.address == *address));
        changed
    }

    /// The shards, if anyone said, and the servers that are confirmed as primaries.
    async fn ask_guide(
        &mut self,
        informant: Option<&Address>,
    ) -> (Option<Vec<Shard>>, Vec<Address>) {
        match &mut self.guide {
            Guide::Nobody => (None, vec![self.dialer.address.clone()]),
            Guide::Sentinels(sentinels) => {
                let Ok((shard, confirmed)) = sentinels.primary().await else {
                    return (None, Vec::new());
                };
                let confirmed = Vec::from_iter(confirmed.then(|| shard.primary.clone()));
                (Some(vec![shard]), confirmed)
            }
            Guide::Cluster { seeds, nodes } => {
                let mut layout = match informant.and_then(|node| self.probes.get_mut(node)) {
                    Some(probe) => cluster::layout(probe).await.ok(),
                    None => None,
                };
                if layout.is_none() {
                    let questions = seeds.iter().chain(&*nodes).map(|node| {
                        let mut probe = Probe::new(self.dialer.at(node));
                        Box::pin(async move { cluster::layout(&mut probe).await })
                    });
                    layout = select_ok(questions).await.ok().map(|(layout, _)| layout);
                }
                let Some(layout) = layout else {
                    return (None, Vec::new());
                };
                *nodes = layout.nodes;
                (Some(layout.shards), layout.confirmed)
            }
        }
    }

    /// Counts the replicas of all these servers at once. Also returns one of the failures, if any.
    async fn count(&mut self, servers: Vec<Arc<Server>>) -> (Vec<Count>, Option<Failure>) {
        let mut questions = Vec::new();
        for server in servers {
            let probe = self.probes.remove(&server.dialer.address);
            let mut probe = probe.unwrap_or_else(|| Probe::new(server.dialer.clone()));
            questions.push(async move { (Count::take(&mut probe, server).await, probe) });
        }
        let (mut counts, mut failure) = (Vec::new(), None);
        for (answer, probe) in join_all(questions).await {
            self.probes.insert(probe.dialer.address.clone(), probe);
            match answer {
                Ok(count) => counts.push(count),
                Err(cause) => failure = Some(cause),
            }
        }
        (counts, failure)
    }
}

impl Count {
    async fn take(probe: &mut Probe, server: Arc<Server>) -> Result<Self, Failure> {
        let known = server.replicas.believed();
        if known.is_none() {
            survey::warn_of_eviction(probe).await?;
        }
        // Time for the next count, also when silent servers hold up every step of a look.
        let step = server.dialer.timeout.max(LOOK_EVERY);
        let fresh_until = Moment::now() + step.saturating_mul(5);
        let online = replicas::count(probe, known).await?;
        server.replicas.counted(online, fresh_until);
        Ok(Self { server, online })
    }

    fn is_low(&self) -> bool {
        Some(self.online) < self.server.replicas.believed()
    }

    fn address(&self) -> &Address {
        &self.server.dialer.address
    }
}

/// A TLS port hangs up on plain text, and says no more.
fn suggest_tls(failure: Failure, dialer: &Dialer) -> Failure {
    let cause = failure.cause.to_string();
    let hung_up = ["reset by peer", "broken pipe", "end of file"];
    if dialer.tls.is_some()
        || !hung_up
            .iter()
            .any(|sign| cause.to_lowercase().contains(sign))
    {
        return failure;
    }
    let message = format_args!("{cause}; if the port needs TLS, write rediss://");
    Failure::new(failure.fault, failure.effect, message)
}

/// The cluster's layout, if the server is a node of one.
async fn greet(probe: &mut Probe) -> Result<Option<cluster::Layout>, Failure> {
    match survey::hello(probe).await?.get("mode").map(String::as_str) {
        Some("standalone") => Ok(None),
        Some("cluster") => cluster::layout(probe).await.map(Some),
        Some("sentinel") => Err(probe.refuse(
            Fault::Config,
            "this is a sentinel; write redis+sentinel://host:port/service",
        )),
        _ => Ok(cluster::layout(probe).await.ok()),
    }
}

async fn enforces_slots(probe: &mut Probe, shared: &Shared) -> Result<bool, Failure> {
    let (mut question, mut key) = (cmd("EXISTS"), String::new());
    for slot in [0, 1] {
        shared.keys.helper(Some(slot), "probe", "", &mut key);
        question.arg(&key);
    }
    let answer = probe.exchange::<Value>(question).await?;
    Ok(answer.is_err_and(|error| error.code() == Some("CROSSSLOT")))
}
