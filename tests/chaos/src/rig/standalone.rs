//! One server, or the independent servers of Redlock. Each worker has its own proxy to each.

use lock_harness::{Proxy, RedisServer};

use super::{Blow, Damage, Fault, Rig, wait_until};
use crate::protocol::WATCHDOG;
use crate::time::{Time, millis};

pub struct Standalone {
    servers: Vec<RedisServer>,
    /// By worker, then by server.
    proxies: Vec<Vec<Proxy>>,
}

impl Standalone {
    pub fn start(servers: usize, workers: usize) -> Self {
        let servers = Vec::from_iter((0..servers).map(|_| RedisServer::start()));
        let proxies = (0..workers).map(|_| servers.iter().map(Proxy::start).collect());
        Self {
            proxies: proxies.collect(),
            servers,
        }
    }
}

impl Rig for Standalone {
    fn faults(&self) -> Vec<Fault> {
        use Fault::*;
        let mut faults = vec![CutConnections, DelayConnections, SilenceConnections];
        faults.extend([ForgetConnections, DelayNotices, FreezeServer]);
        faults.extend([RestartWithData, RestartEmpty]);
        faults.extend((self.servers.len() > 1).then_some(RestartEmptyLater));
        faults
    }

    fn urls(&self, worker: usize) -> Vec<String> {
        self.proxies[worker].iter().map(Proxy::url).collect()
    }

    fn servers(&self) -> &[RedisServer] {
        &self.servers
    }

    fn strike(&mut self, blow: Blow) -> Damage {
        let (mut rng, count) = (blow.rng(), self.servers.len());
        let server = &mut self.servers[rng.usize(..count)];
        // A minority of the servers, a majority, or all.
        let affected = rng.usize(1..=count);
        let proxies = rng.choose_multiple(&self.proxies[blow.worker], affected);
        let each = |action: &dyn Fn(&Proxy)| proxies.iter().for_each(|proxy| action(proxy));
        let for_a_while = |begin: &dyn Fn(&Proxy), end: &dyn Fn(&Proxy)| {
            each(begin);
            blow.last();
            each(end);
        };
        let delay = |requests, replies| {
            move |proxy: &Proxy| {
                proxy.delay_requests(millis(requests));
                proxy.delay_replies(millis(replies));
            }
        };
        match blow.fault {
            Fault::CutConnections => {
                // So that each cut catches requests that will still arrive, and replies that won't.
                each(&delay(rng.u64(..40), rng.u64(..40)));
                blow.repeat(|| each(&Proxy::cut));
                each(&delay(0, 0));
            }
            Fault::DelayConnections => {
                let [requests, replies] = [(); 2].map(|()| [0, 30, 300, 1200][rng.usize(..4)]);
                for_a_while(&delay(requests, replies.max(10)), &delay(0, 0));
            }
            Fault::SilenceConnections => for_a_while(&Proxy::silence, &Proxy::restore),
            Fault::ForgetConnections => each(&Proxy::silence_open_connections),
            Fault::DelayNotices => for_a_while(&Proxy::hold_messages, &Proxy::deliver_messages),
            Fault::FreezeServer => {
                server.freeze();
                blow.last();
                server.thaw();
            }
            Fault::RestartWithData => restart_with_data(server),
            Fault::RestartEmpty => {
                // Only one worker can notice, so it enters while the others still hold.
                let others = self.proxies.iter().enumerate();
                let others = others.filter(|(worker, _)| *worker != blow.worker);
                let others = others.flat_map(|(_, proxies)| proxies);
                others.clone().for_each(Proxy::silence);
                self.servers[..affected]
                    .iter_mut()
                    .for_each(RedisServer::restart);
                let damage = Damage::Wiped(Time::now());
                blow.last();
                others.for_each(Proxy::restore);
                return damage;
            }
            Fault::RestartEmptyLater => {
                server.kill();
                std::thread::sleep(WATCHDOG + millis(100));
                server.restart();
            }
            other => unreachable!("{other:?} is not among this rig's faults"),
        }
        Damage::None
    }
}

fn restart_with_data(server: &mut RedisServer) {
    // It answers nobody after the snapshot, this command included.
    let _ = server.try_query::<()>(&["SHUTDOWN", "SAVE"]);
    let snapshot = server.directory().join("dump.rdb");
    wait_until("the server has saved its data", || snapshot.exists());
    server.restart();
    std::fs::remove_file(snapshot).expect("cannot remove the snapshot");
}
