//! Every workload, with its contenders and goals.

use serde::Serialize;

use crate::contender::Contender::{self, *};
use crate::goal::{Against, Goal};
use crate::metric::{Metric::*, number};
use crate::protocol::{Kind, Load, Topology};

const EVERYONE: &[Contender] = &[
    LockCore,
    Redisson,
    Rueidislock,
    Redsync,
    Rslock,
    SetNx,
    NoLock,
];

/// How many times the CPU per operation may grow from the small to the large size of one job.
const COST_GROWTH: f64 = 2.0;

#[derive(Clone, Serialize)]
pub struct Workload {
    /// `group/name`.
    pub name: String,
    pub topology: Topology,
    pub minority: Minority,
    pub processes: u32,
    pub load: Load,
    /// Whether one more process holds the key throughout.
    pub blocked: bool,
    /// Whether contenders try their settings first. Rows whose costs are compared must all use the same.
    pub tuned: bool,
    #[serde(skip)]
    pub contenders: &'static [Contender],
    #[serde(skip)]
    pub goals: Vec<Goal>,
}

/// What becomes of the last two of Redlock's five servers.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Minority {
    Up,
    /// The clients are not told of them.
    Unlisted,
    /// Killed once the clients have connected.
    Down,
    /// Frozen once the clients have connected.
    Silent,
}

pub fn all() -> Vec<Workload> {
    [
        main(),
        kinds(),
        transactions(),
        overhead(),
        idle(),
        sizes(),
        stores(),
        minority(),
    ]
    .concat()
}

fn main() -> Vec<Workload> {
    let rows = [
        hot("main/hot-network").faster(15.0).goal(Goal::at_most(
            LongestWaitMs,
            0.1,
            Against::BestPeer,
        )),
        hot("main/hot-1ms-network").work(1_000).faster(2.0),
        hot("main/hot-loopback")
            .on(Topology::Loopback)
            .goal(Goal::at_least(OpsPerSecond, 0.9, Against::WorkLimit))
            .compared(),
        hot("main/relay-network").tasks(4, 1).faster(1.5),
        distinct("main/distinct-256", 256).faster(1.5),
        distinct("main/distinct-16", 16).faster(1.0),
        one_caller("main/one-loopback"),
        one_caller("main/one-network").on(Topology::Network),
    ];
    rows.map(|row| row.among(EVERYONE)).into()
}

fn kinds() -> Vec<Workload> {
    let rows = [
        hot("kinds/fair").kind(Kind::Fair, 0),
        hot("kinds/read-write").kind(Kind::ReadWrite, 0),
        distinct("kinds/ten-keys", 16).kind(Kind::Keys, 10),
    ];
    rows.map(|row| row.among(&[LockCore, Redisson]).faster(2.0))
        .into()
}

fn transactions() -> Vec<Workload> {
    let rows = [
        hot("transactions/hot-row").work(0).faster(2.0),
        distinct("transactions/uncontended", 1)
            .on(Topology::Network)
            .faster(0.8),
    ];
    rows.map(|row| {
        row.kind(Kind::Transaction, 0)
            .among(&[LockCore, Rslock, SetNx])
    })
    .into()
}

fn overhead() -> Vec<Workload> {
    let attribute = |row: Workload| {
        row.among(&[LockCore, PlainApi]).goal(Goal::at_least(
            OpsPerSecond,
            0.95,
            Against::Contender(PlainApi),
        ))
    };
    vec![
        attribute(distinct("overhead/attribute", 256)),
        attribute(distinct("overhead/attribute-embedded", 1).on(Topology::Embedded)),
        distinct("overhead/reentry", 1)
            .kind(Kind::Reentry, 10_000)
            .goal(Goal::at_least(
                OpsPerSecond,
                100.0,
                Against::Workload("main/one-loopback".into()),
            ))
            .goal(Goal::at_most(RequestsPerOp, 0.001, Against::Nothing)),
    ]
}

fn idle() -> Vec<Workload> {
    let waiting = Workload {
        blocked: true,
        tuned: false,
        ..crowd("idle/waiting-10000", 10_000).tasks(1, 10_000)
    }
    .goal(Goal::at_most(RequestsPerSecond, 5.0, Against::Nothing))
    .goal(Goal::at_most(ClientCpuPercent, 1.0, Against::Nothing));
    let held = growing("idle/held", &[10_000, 100_000], |name, locks| {
        distinct(name, 256)
            .kind(Kind::Hold, locks)
            .goal(Goal::at_most(Lost, 0.0, Against::Nothing))
            .goal(Goal::at_most(BytesPerLock, 1024.0, Against::Nothing))
    });
    [vec![waiting], held].concat()
}

fn sizes() -> Vec<Workload> {
    let waiters = |name, kind, size| {
        growing(name, &[10, 10_000], |name, waiters| {
            crowd(name, waiters).kind(kind, size)
        })
    };
    let names =
        |name, kind, sizes| growing(name, sizes, |name, size| distinct(name, 1).kind(kind, size));
    [
        growing("sizes/waiters", &[10, 1_000, 10_000], crowd),
        waiters("sizes/fair", Kind::Fair, 0),
        waiters("sizes/read-write", Kind::ReadWrite, 0),
        waiters("sizes/permits", Kind::Permits, 4),
        waiters("sizes/stripe", Kind::Stripe, 4),
        waiters("sizes/rate-limit", Kind::RateLimit, 1_000),
        names("sizes/keys", Kind::Keys, &[2, 1_000, 10_000]),
        names("sizes/all-stripes", Kind::AllStripes, &[2, 10_000]),
        names("sizes/list", Kind::List, &[1_000, 100_000]),
        growing("sizes/processes", &[2, 20], |name, processes| {
            crowd(name, 0).tasks(processes, 5)
        }),
    ]
    .concat()
}

fn stores() -> Vec<Workload> {
    let mut rows = vec![
        distinct("stores/embedded-distinct", 256)
            .on(Topology::Embedded)
            .yielding(),
        crowd("stores/embedded-hot", 64)
            .tasks(1, 64)
            .on(Topology::Embedded),
    ];
    let deployments: [(_, _, &[Contender]); 4] = [
        (
            "sentinel",
            Topology::Sentinel,
            &[LockCore, Redisson, Rueidislock],
        ),
        (
            "cluster",
            Topology::Cluster,
            &[LockCore, Redisson, Rueidislock],
        ),
        ("redlock", Topology::Redlock, &[LockCore, Redsync, Rslock]),
        ("tls", Topology::Tls, &[LockCore, Rueidislock]),
    ];
    for (name, topology, contenders) in deployments {
        let pair = [
            distinct(&format!("stores/{name}-distinct"), 256),
            hot(&format!("stores/{name}-hot")),
        ];
        rows.extend(pair.map(|row| row.on(topology).among(contenders).compared()));
    }
    rows
}

/// Redlock with two of five servers gone, against the other three as a quorum of their own.
fn minority() -> Vec<Workload> {
    let mut rows = Vec::new();
    for load in [distinct("one", 1), distinct("distinct", 256), hot("hot")] {
        let row = |name: &str, minority| Workload {
            name: format!("minority/{}-{name}", load.name),
            minority,
            tuned: false,
            ..load.clone().on(Topology::Redlock)
        };
        let three = row("three", Minority::Unlisted);
        let against = Against::Workload(three.name.clone());
        let level = match load.load.tasks {
            // A lone caller must wait for all three, where their own quorum goes on at two.
            1 => Goal::shown(OpsPerSecond, against),
            _ => Goal::at_least(OpsPerSecond, 0.8, against),
        };
        rows.extend([
            three,
            row("down", Minority::Down).goal(level.clone()),
            row("silent", Minority::Silent).goal(level),
        ]);
    }
    rows
}

/// One process whose tasks each have a key of their own and do no work.
pub fn distinct(name: &str, tasks: u32) -> Workload {
    Workload {
        name: name.to_owned(),
        topology: Topology::Loopback,
        minority: Minority::Up,
        processes: 1,
        load: Load {
            kind: Kind::Exclusive,
            size: 0,
            tasks,
            shared: false,
            work_us: 0,
            yields: false,
            read_percent: 0,
        },
        blocked: false,
        tuned: true,
        contenders: &[LockCore],
        goals: Vec::new(),
    }
}

fn one_caller(name: &str) -> Workload {
    distinct(name, 1)
        .goal(Goal::at_least(OpsPerSecond, 0.9, Against::Contender(SetNx)))
        .compared()
}

fn hot(name: &str) -> Workload {
    distinct(name, 0)
        .tasks(4, 16)
        .shared()
        .work(100)
        .on(Topology::Network)
}

/// Two processes whose tasks queue for one key and do no work, so that only the lock's own cost shows.
fn crowd(name: &str, waiters: u32) -> Workload {
    distinct(name, 0).tasks(2, waiters / 2).shared().yielding()
}

/// A row for each size, whose cost is judged against the size before it.
fn growing(name: &str, sizes: &[u32], row: impl Fn(&str, u32) -> Workload) -> Vec<Workload> {
    let mut rows: Vec<Workload> = Vec::new();
    for &size in sizes {
        let mut next = Workload {
            tuned: false,
            ..row(&format!("{name}-{size}"), size)
        };
        let smaller = rows
            .last()
            .map(|smaller| Against::Workload(smaller.name.clone()));
        next.goals
            .extend(smaller.map(|smaller| Goal::at_most(CpuUsPerOp, COST_GROWTH, smaller)));
        rows.push(next);
    }
    rows
}

impl Workload {
    fn on(self, topology: Topology) -> Self {
        Self { topology, ..self }
    }

    fn among(self, contenders: &'static [Contender]) -> Self {
        Self { contenders, ..self }
    }

    fn tasks(self, processes: u32, tasks: u32) -> Self {
        Self {
            processes,
            load: Load { tasks, ..self.load },
            ..self
        }
    }

    fn shared(self) -> Self {
        Self {
            load: Load {
                shared: true,
                ..self.load
            },
            ..self
        }
    }

    fn yielding(self) -> Self {
        Self {
            load: Load {
                yields: true,
                ..self.load
            },
            ..self
        }
    }

    fn work(self, work_us: u32) -> Self {
        Self {
            load: Load {
                work_us,
                ..self.load
            },
            ..self
        }
    }

    fn kind(self, kind: Kind, size: u32) -> Self {
        let read_percent = if kind == Kind::ReadWrite { 95 } else { 0 };
        Self {
            load: Load {
                kind,
                size,
                read_percent,
                ..self.load
            },
            ..self
        }
    }

    fn goal(mut self, goal: Goal) -> Self {
        self.goals.push(goal);
        self
    }

    fn faster(self, times: f64) -> Self {
        self.goal(Goal::at_least(OpsPerSecond, times, Against::BestPeer))
    }

    fn compared(self) -> Self {
        self.goal(Goal::shown(OpsPerSecond, Against::BestPeer))
    }

    /// Whether nothing is locked or unlocked while it is measured.
    pub fn is_idle(&self) -> bool {
        self.blocked || self.load.kind == Kind::Hold
    }

    /// How many times the usual length a round takes: longer where one operation, or one turn of the queue, is long.
    pub fn stretch(&self) -> u32 {
        let at_once = self.processes * self.load.tasks * self.operations_per_sample();
        match at_once {
            _ if self.load.kind == Kind::Reentry => 1,
            100_000.. => 10,
            10_000.. => 3,
            _ => 1,
        }
    }

    /// How many operations one sample stands for.
    pub fn operations_per_sample(&self) -> u32 {
        match self.load.kind {
            Kind::Keys | Kind::AllStripes | Kind::Reentry | Kind::List => self.load.size,
            _ => 1,
        }
    }

    /// How many exclusive holds of one key may coexist, if there is a limit.
    pub fn writers(&self) -> Option<usize> {
        match self.load.kind {
            Kind::RateLimit => None,
            Kind::Permits => Some(self.load.size as usize),
            _ => Some(1),
        }
    }

    pub fn description(&self) -> String {
        let Load {
            kind,
            size,
            tasks,
            shared,
            work_us,
            read_percent,
            ..
        } = self.load;
        let size = number(size.into());
        let what = match kind {
            Kind::Exclusive if self.blocked => "waiting for a held key".to_owned(),
            Kind::Exclusive if shared => "one hot key".to_owned(),
            Kind::Exclusive => "a key each".to_owned(),
            Kind::Fair => "one fair lock".to_owned(),
            Kind::ReadWrite => format!("{read_percent}% reads"),
            Kind::Keys => format!("{size} free keys at once (an op is a key)"),
            Kind::Permits => format!("{size} permits"),
            Kind::Stripe => format!("one of {size} stripes"),
            Kind::AllStripes => format!("all of {size} stripes (an op is a stripe)"),
            Kind::RateLimit => format!("{size} calls per 100 ms"),
            Kind::Transaction if shared => "transactions on one row".to_owned(),
            Kind::Transaction => "transactions on a row each".to_owned(),
            Kind::List => format!("listing {size} locks (an op is a lock)"),
            Kind::Reentry => "re-entry".to_owned(),
            Kind::Hold => {
                format!("{size} locks held for three timeouts (an op is one lock for a second)")
            }
        };
        let work = if work_us > 0 {
            format!(", {} µs of work", number(work_us.into()))
        } else {
            String::new()
        };
        let store = match self.topology {
            Topology::Loopback => "loopback",
            Topology::Network => "network",
            Topology::Embedded => "embedded store",
            Topology::Sentinel => "Sentinel",
            Topology::Cluster => "Cluster",
            Topology::Redlock => match self.minority {
                Minority::Up => "Redlock on 5 servers",
                Minority::Unlisted => "Redlock on 3 servers",
                Minority::Down => "Redlock with 2 of 5 servers down",
                Minority::Silent => "Redlock with 2 of 5 servers silent",
            },
            Topology::Tls => "TLS",
        };
        format!(
            "{} × {} tasks, {what}{work}, {store}",
            self.processes,
            number(tasks.into())
        )
    }
}
