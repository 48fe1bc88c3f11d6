//! The keeper: one thread per client, with its own runtime, for all that must not depend on a
//! caller's: timers, renewals, notices and background releases.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock, Weak};
use std::thread::JoinHandle;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot, watch};

use super::gates::Gates;
use super::{Engine, State};
use crate::clock::Moment;
use crate::error::{LockError, LossReason};
use crate::settings::Settings;
use crate::store::{self, Effect, Failure, Fault, Route};
use crate::telemetry::{self, Telemetry};

/// Tokio's timers stop during a suspend, so the keeper looks at the clock at least this often.
/// It is also what spares a wake-up for the routine timers of a lock taken in between.
const LONGEST_SLEEP: Duration = Duration::from_millis(500);

/// How long signalled bodies get to end before their locks go.
const SIGNAL_GRACE: Duration = Duration::from_secs(1);
const SHUTDOWN_POLL: Duration = Duration::from_millis(5);

/// The running engine. Dropping the last reference shuts it down in the background.
pub(crate) struct Keeper {
    pub(crate) engine: Arc<Engine>,
    pub(crate) settings: Settings,
    /// A PostgreSQL server's default level was above READ COMMITTED, so transactions ask first.
    pub(crate) met_strict_default: AtomicBool,
    /// Stops the thread when set, or dropped.
    stop: watch::Sender<()>,
    /// Closes when the thread has ended.
    running: watch::Receiver<()>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Keeper {
    pub(crate) async fn start(settings: Settings) -> Result<Self, LockError> {
        let (ready, started) = oneshot::channel();
        let (alive, running) = watch::channel(());
        let (stop, stopped) = watch::channel(());
        let subscriber = telemetry::current_subscriber();
        let kept = settings.clone();
        let thread = std::thread::Builder::new()
            .name("lock-keeper".into())
            .spawn(move || {
                let _subscriber = subscriber.as_ref().map(tracing::dispatcher::set_default);
                match tokio::runtime::Builder::new_current_thread()
                    .enable_all()
                    .build()
                {
                    Ok(runtime) => {
                        runtime.block_on(run(&settings, ready, stopped));
                        runtime.shutdown_timeout(settings.response_timeout);
                    }
                    Err(error) => drop(ready.send(Err(cannot_start(error)))),
                }
                drop(alive);
            });
        let thread = Mutex::new(Some(thread.map_err(cannot_start)?));
        let engine = started.await.map_err(cannot_start)??;
        Ok(Self {
            engine,
            settings: kept,
            met_strict_default: AtomicBool::new(false),
            stop,
            running,
            thread,
        })
    }

    pub(crate) async fn shutdown(&self) {
        self.engine.step(Route::Keeper, |state| state.gates.close());
        self.stop.send_replace(());
        let _ = self.running.clone().changed().await;
        if let Some(thread) = self.thread.lock().take() {
            let _ = thread.join();
        }
    }
}

fn cannot_start(error: impl std::fmt::Display) -> LockError {
    let message = format!("cannot start the keeper thread: {error}");
    Failure::new(Fault::Transient, Effect::None, message).to_error("*")
}

async fn run(
    settings: &Settings,
    ready: oneshot::Sender<Result<Arc<Engine>, LockError>>,
    mut stopped: watch::Receiver<()>,
) {
    let engine = match connect(settings).await {
        Ok(engine) => engine,
        Err(error) => return drop(ready.send(Err(error))),
    };
    let _ = ready.send(Ok(engine.clone()));
    let until_stopped = async {
        let _ = stopped.changed().await;
        wind_down(&engine, settings).await;
    };
    tokio::select! {
        () = keep_time(&engine) => {}
        () = until_stopped => {}
    }
    // Whoever still awaits something hears that the client is gone.
    engine.step(Route::Keeper, |state| {
        state.calls.clear();
        state.gates = Gates::new(settings.response_timeout);
        state.gates.close();
    });
    engine.store.close();
    engine.telemetry.close();
}

async fn connect(settings: &Settings) -> Result<Arc<Engine>, LockError> {
    let keeper_runtime = Handle::current();
    let inbox = Arc::new(OnceLock::<Weak<Engine>>::new());
    let listener = {
        let inbox = inbox.clone();
        Arc::new(move |events| {
            if let Some(engine) = inbox.get().and_then(Weak::upgrade) {
                engine.step(Route::Here, |state| state.handle(events));
            }
        })
    };
    let store = store::open(settings, listener, &keeper_runtime)?;
    let mut gates = Gates::new(settings.response_timeout);
    gates.cx.warn_after = settings.warn_after;
    gates.cx.longest_proof = settings.longest_proof();
    let state = State {
        gates,
        calls: HashMap::default(),
        keeper_wakes_at: Moment::NEVER,
    };
    let engine = Arc::new(Engine {
        state: Mutex::new(state),
        store,
        keeper_runtime,
        wake_keeper: Notify::new(),
        telemetry: Arc::new(Telemetry::new(&settings.listeners)),
    });
    inbox.get_or_init(|| Arc::downgrade(&engine));
    engine
        .store
        .connect()
        .await
        .map_err(|failure| failure.to_error("*"))?;
    Ok(engine)
}

async fn keep_time(engine: &Engine) {
    loop {
        let nap = engine.step(Route::Keeper, |state| {
            state.fire_timers();
            let now = state.gates.cx.now;
            state.keeper_wakes_at = state.gates.next_timer().min(now + LONGEST_SLEEP);
            state.keeper_wakes_at - now
        });
        if nap.is_zero() {
            tokio::task::yield_now().await;
        } else {
            let _ = tokio::time::timeout(nap, engine.wake_keeper.notified()).await;
        }
    }
}

/// Lets holders finish, signals those that do not, and only then gives their locks back.
async fn wind_down(engine: &Engine, settings: &Settings) {
    let reason = LossReason::Shutdown;
    engine.step(Route::Keeper, |state| state.gates.close());
    wait_until(engine, settings.shutdown_grace, |gates| !gates.holds_any()).await;
    engine.step(Route::Keeper, |state| {
        state
            .gates
            .with_each(|_, gate, cx| gate.signal_all(reason, cx))
    });
    wait_until(engine, SIGNAL_GRACE, |gates| !gates.holds_any()).await;
    engine.step(Route::Keeper, |state| {
        state
            .gates
            .with_each(|_, gate, cx| gate.lose_all(reason, cx))
    });
    // Time for a claim in flight to be answered or not, and for the release that follows it.
    wait_until(engine, settings.response_timeout * 2, |gates| {
        gates.is_idle() && engine.store.is_idle()
    })
    .await;
}

async fn wait_until(engine: &Engine, at_most: Duration, done: impl Fn(&Gates) -> bool) {
    let give_up = Moment::now() + at_most;
    while !done(&engine.state.lock().gates) && Moment::now() < give_up {
        tokio::time::sleep(SHUTDOWN_POLL).await;
    }
}
