//! A bounded queue to user code, which runs on a thread that starts with the first item.

use std::convert::Infallible;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread::JoinHandle;
use std::time::Instant;

use parking_lot::Mutex;
use tracing::Dispatch;

pub(super) struct Outlet<T> {
    name: &'static str,
    capacity: usize,
    state: Mutex<State<T>>,
    shared: Arc<Shared<T>>,
}

enum State<T> {
    Unused,
    Running(Worker<T>),
    Closed,
}

struct Worker<T> {
    queue: SyncSender<T>,
    /// Disconnects when the thread is about to end.
    running: Receiver<Infallible>,
    thread: JoinHandle<()>,
}

struct Shared<T> {
    sink: Box<dyn Fn(T, u64) + Send + Sync>,
    subscriber: Option<Dispatch>,
    dropped: AtomicU64,
    abandoned: AtomicBool,
}

#[derive(PartialEq, Eq)]
pub(super) enum Sent {
    Queued,
    Dropped,
    TooLate,
}

impl<T: Send + 'static> Outlet<T> {
    /// `sink` gets each item, and the number dropped since its last call.
    pub(super) fn new(
        name: &'static str,
        capacity: usize,
        sink: impl Fn(T, u64) + Send + Sync + 'static,
    ) -> Self {
        let shared = Shared {
            sink: Box::new(sink),
            subscriber: super::current_subscriber(),
            dropped: AtomicU64::new(0),
            abandoned: AtomicBool::new(false),
        };
        Self {
            name,
            capacity,
            state: Mutex::new(State::Unused),
            shared: Arc::new(shared),
        }
    }

    /// Never waits for the sink.
    pub(super) fn send(&self, item: T) -> Sent {
        let mut state = self.state.lock();
        if let State::Unused = *state
            && let Ok(worker) = self.start()
        {
            *state = State::Running(worker);
        }
        match &*state {
            State::Running(worker) if worker.queue.try_send(item).is_ok() => Sent::Queued,
            State::Closed => Sent::TooLate,
            _ => {
                self.shared.dropped.fetch_add(1, Ordering::Relaxed);
                Sent::Dropped
            }
        }
    }

    /// Lets the sink work off the queue. If it is still busy at `give_up`, its thread ends after
    /// the item in hand.
    pub(super) fn close(&self, give_up: Instant) {
        let State::Running(worker) = std::mem::replace(&mut *self.state.lock(), State::Closed)
        else {
            return;
        };
        drop(worker.queue);
        let patience = give_up.saturating_duration_since(Instant::now());
        match worker.running.recv_timeout(patience) {
            Err(RecvTimeoutError::Disconnected) => drop(worker.thread.join()),
            Err(RecvTimeoutError::Timeout) => self.shared.abandoned.store(true, Ordering::Relaxed),
        }
    }

    fn start(&self) -> std::io::Result<Worker<T>> {
        let (queue, items) = mpsc::sync_channel(self.capacity);
        let (alive, running) = mpsc::channel();
        let shared = self.shared.clone();
        let thread = std::thread::Builder::new()
            .name(self.name.into())
            .spawn(move || {
                shared.deliver(&items);
                drop(alive);
            })?;
        Ok(Worker {
            queue,
            running,
            thread,
        })
    }
}

impl<T> Shared<T> {
    fn deliver(&self, items: &Receiver<T>) {
        let _subscriber = self
            .subscriber
            .as_ref()
            .map(tracing::dispatcher::set_default);
        for item in items {
            if self.abandoned.load(Ordering::Relaxed) {
                return;
            }
            let dropped = self.dropped.swap(0, Ordering::Relaxed);
            let _ = catch_unwind(AssertUnwindSafe(|| (self.sink)(item, dropped)));
        }
    }
}
