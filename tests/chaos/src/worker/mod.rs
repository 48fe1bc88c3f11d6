//! A process that takes locks and reports what it saw. It ends when its input closes.

mod journal;
mod usage;
mod witness;
mod workloads;

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use fastrand::Rng;
use lock_core::{LockClient, LockError};
use sqlx::PgPool;
use sqlx::postgres::PgPoolOptions;
use tokio::runtime::Builder;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::JoinSet;
use tokio::time::sleep;

use self::journal::Journal;
use self::usage::Meter;
pub use self::workloads::{busy_names, callers};
use crate::bank;
use crate::history::Workload;
use crate::protocol::{Assignment, Order, WATCHDOG};
use crate::time::{Time, millis};

pub const POOL_SIZE: u32 = 2;

const REPORT_EVERY: Duration = millis(50);

/// What all callers share.
struct Shop {
    journal: Arc<Journal>,
    pool: PgPool,
    branch: i64,
    resting: AtomicBool,
}

pub fn run(assignment: Assignment) {
    // A panic in any task or thread has to reach the conductor. The bodies' own bypass this hook.
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        print(panic);
        std::process::exit(101);
    }));
    let mut runtime = match assignment.threaded {
        true => Builder::new_multi_thread(),
        false => Builder::new_current_thread(),
    };
    let runtime = runtime.worker_threads(2).enable_all().build();
    let runtime = runtime.expect("cannot start a runtime");
    let (sender, orders) = unbounded_channel();
    std::thread::spawn(move || {
        for line in std::io::stdin().lines().map_while(Result::ok) {
            let _ = sender.send(serde_json::from_str(&line).expect("the conductor wrote it"));
        }
        std::process::exit(0);
    });

    let journal = Arc::<Journal>::default();
    let started = Barrier::new(2);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let meter = Meter::start(runtime.handle().clone());
            started.wait();
            report(&journal, &meter);
        });
        started.wait();
        runtime.block_on(obey(assignment, orders, journal.clone()));
    });
}

fn report(journal: &Journal, meter: &Meter) {
    loop {
        std::thread::sleep(REPORT_EVERY);
        let mut report = journal.take_report();
        let is_quiet = matches!(report.done, Some(Order::Rest | Order::Close));
        report.usage = (is_quiet && report.calls.is_empty()).then(|| meter.read());
        let line = serde_json::to_string(&report).expect("it is plain data");
        if writeln!(std::io::stdout(), "{line}").is_err() {
            std::process::exit(0);
        }
    }
}

async fn obey(assignment: Assignment, mut orders: UnboundedReceiver<Order>, journal: Arc<Journal>) {
    let client = connect(&assignment.urls, &journal).await;
    lock_core::install(client.clone()).expect("it is the first");
    let pool = PgPoolOptions::new().max_connections(POOL_SIZE);
    let shop = Arc::new(Shop {
        journal,
        pool: pool.connect_lazy_with(bank::teller(&assignment.database, assignment.branch)),
        branch: assignment.branch,
        resting: AtomicBool::new(false),
    });
    let (mut rng, mut running) = (Rng::with_seed(assignment.seed), JoinSet::new());
    while let Some(order) = orders.recv().await {
        shop.resting.store(order == Order::Rest, Relaxed);
        let starting = match order {
            Order::Work => callers(assignment.urls.len() > 1),
            Order::Part => vec![Workload::Parting; 4],
            Order::Rest => {
                while running.join_next().await.is_some() {}
                Vec::new()
            }
            Order::Close => {
                client.shutdown().await;
                shop.pool.close().await;
                Vec::new()
            }
        };
        for workload in starting {
            running.spawn(keep_calling(shop.clone(), workload, rng.fork()));
        }
        shop.journal.note_done(order);
    }
}

/// A worker can be started in the middle of an outage.
async fn connect(urls: &[String], journal: &Journal) -> LockClient {
    let builder = LockClient::builder().watchdog_timeout(WATCHDOG);
    let builder = match urls {
        [url] => builder.url(url),
        urls => builder.quorum(urls),
    };
    loop {
        match builder.clone().connect().await {
            Ok(client) => return client,
            Err(error @ LockError::Unavailable { .. }) => journal.note_trouble(&error),
            Err(error) => panic!("an outage was reported as something else: {error}"),
        }
        sleep(millis(100)).await;
    }
}

/// All processes call on the same beat, which gives the most contention for the least CPU.
async fn keep_calling(shop: Arc<Shop>, workload: Workload, mut rng: Rng) {
    while !shop.resting.load(Relaxed) {
        sleep(Time::now().until_beat(workloads::beat(workload))).await;
        for _ in 0..workloads::calls_per_beat(workload) {
            witness::watch_call(&shop, workload, &mut rng).await;
        }
    }
}
