//! A loopback proxy that understands RESP and misbehaves on demand.

mod link;
mod request;
mod resp;
mod trap;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::mpsc::WeakUnboundedSender;
use tokio::sync::{oneshot, watch};

use self::link::{Link, Parcel};
pub use self::request::Request;
pub use self::trap::{Recording, Trap};
use crate::{Port, RedisServer};

type Matcher = Box<dyn FnMut(&Request) -> bool + Send>;

/// Which half of an exchange a trap holds.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Request,
    Reply,
}

impl Side {
    fn of(self, trap: &Option<(Side, Trap)>) -> Option<Trap> {
        trap.as_ref()
            .filter(|(side, _)| *side == self)
            .map(|(_, trap)| trap.clone())
    }
}

#[derive(Default)]
enum Messages {
    #[default]
    Pass,
    Hold(Vec<(WeakUnboundedSender<Parcel>, Parcel)>),
}

#[derive(Default)]
struct State {
    request_delay: Duration,
    reply_delay: Duration,
    refusing: bool,
    enforcing_slots: bool,
    messages: Messages,
    traps: Vec<(Matcher, Side, Trap)>,
    /// Traps that go on catching until they are delivered.
    standing_traps: Vec<(Matcher, Trap)>,
    recordings: Vec<(Matcher, Recording)>,
    open: HashMap<usize, Arc<Link>>,
    connections: usize,
    requests: usize,
    messages_seen: usize,
}

impl State {
    /// Counts and records `request`, and springs the oldest trap that matches it.
    fn observe(&mut self, request: &Request) -> Option<(Side, Trap)> {
        self.requests += 1;
        for (matches, recording) in &mut self.recordings {
            if matches(request) {
                recording.push(request);
            }
        }
        let (side, trap) = match self
            .traps
            .iter_mut()
            .position(|(matches, ..)| matches(request))
        {
            Some(position) => {
                let (_, side, trap) = self.traps.remove(position);
                (side, trap)
            }
            None => {
                self.standing_traps.retain(|(_, trap)| !trap.is_delivered());
                let mut traps = self.standing_traps.iter_mut();
                (
                    Side::Request,
                    traps.find_map(|(matches, trap)| matches(request).then(|| trap.clone()))?,
                )
            }
        };
        trap.catch(request);
        Some((side, trap))
    }
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    silent: watch::Sender<bool>,
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a matcher panicked")
    }

    async fn audible(&self) {
        let _ = self.silent.subscribe().wait_for(|silent| !silent).await;
    }
}

/// A proxy in front of one server. It runs on a thread of its own, so a blocked test does not stall it.
///
/// Requests and replies keep their order on each connection.
pub struct Proxy {
    port: Port,
    url: String,
    shared: Arc<Shared>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Proxy {
    /// Starts a proxy in front of `server`.
    pub fn start(server: &RedisServer) -> Self {
        let port = Port::reserve();
        let listener = std::net::TcpListener::bind(port.address()).expect("the port is reserved");
        listener
            .set_nonblocking(true)
            .expect("cannot set up the listener");
        let shared = Arc::<Shared>::default();
        let accepting = accept(listener, server.address(), shared.clone());
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::Builder::new()
            .name("fault-proxy".into())
            .spawn(|| {
                let runtime = tokio::runtime::Builder::new_current_thread()
                    .enable_all()
                    .build();
                let runtime = runtime.expect("cannot start a runtime");
                runtime.spawn(accepting);
                let _ = runtime.block_on(stopped);
            });
        let running = Some((stop, thread.expect("cannot start a thread")));
        Self {
            url: server.url_at(port.address()),
            port,
            shared,
            running,
        }
    }

    /// The server's URL by way of this proxy.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// The address that the proxy listens on.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Delays every later request.
    pub fn delay_requests(&self, delay: Duration) {
        self.shared.state().request_delay = delay;
    }

    /// Delays every later reply and pub/sub message.
    pub fn delay_replies(&self, delay: Duration) {
        self.shared.state().reply_delay = delay;
    }

    /// Keeps the next matching request from the server until [`Trap::deliver`].
    pub fn hold_request(&self, matches: impl FnMut(&Request) -> bool + Send + 'static) -> Trap {
        self.set_trap(Box::new(matches), Side::Request)
    }

    /// Keeps every matching request from the server, resent ones too, until [`Trap::deliver`].
    pub fn hold_every_request(
        &self,
        matches: impl FnMut(&Request) -> bool + Send + 'static,
    ) -> Trap {
        let trap = Trap::default();
        self.shared
            .state()
            .standing_traps
            .push((Box::new(matches), trap.clone()));
        trap
    }

    /// Lets the next matching request run, and swallows its reply unless [`Trap::deliver`] is called.
    pub fn hold_reply(&self, matches: impl FnMut(&Request) -> bool + Send + 'static) -> Trap {
        self.set_trap(Box::new(matches), Side::Reply)
    }

    fn set_trap(&self, matches: Matcher, side: Side) -> Trap {
        let trap = Trap::default();
        self.shared
            .state()
            .traps
            .push((matches, side, trap.clone()));
        trap
    }

    /// Sets pub/sub messages aside until [`deliver_messages`](Self::deliver_messages). Replies still pass.
    pub fn hold_messages(&self) {
        self.shared.state().messages = Messages::Hold(Vec::new());
    }

    /// Delivers the messages set aside, and lets later ones pass.
    pub fn deliver_messages(&self) {
        let mut state = self.shared.state();
        if let Messages::Hold(held) = std::mem::take(&mut state.messages) {
            for (queue, parcel) in held {
                if let Some(queue) = queue.upgrade() {
                    let _ = queue.send(parcel);
                }
            }
        }
    }

    /// Lets nothing through, on old and new connections, until [`restore`](Self::restore). Nothing is closed.
    pub fn silence(&self) {
        self.shared.silent.send_replace(true);
    }

    /// Silences for good the connections that are open now, as a firewall that forgot them would. New ones work.
    pub fn silence_open_connections(&self) {
        self.each_link(|link| link.dead.store(true, SeqCst));
    }

    /// Silences for good the connections that have subscribed so far. New ones work.
    pub fn silence_subscribers(&self) {
        self.each_link(|link| {
            link.dead.fetch_or(link.subscriber.load(SeqCst), SeqCst);
        });
    }

    /// Closes every client's connection. Requests that are held or delayed can still reach the server.
    pub fn cut(&self) {
        self.each_link(Link::cut);
    }

    /// Closes new connections at once, until [`restore`](Self::restore). Open ones are left alone.
    pub fn refuse(&self) {
        self.shared.state().refusing = true;
    }

    /// Ends [`silence`](Self::silence) and [`refuse`](Self::refuse). What was sent during the silence arrives late.
    pub fn restore(&self) {
        self.shared.state().refusing = false;
        self.shared.silent.send_replace(false);
    }

    /// Answers `CROSSSLOT` to a request whose [keys](Request::keys) span slots, as a managed endpoint does.
    pub fn enforce_slots(&self) {
        self.shared.state().enforcing_slots = true;
    }

    /// Records the matching requests from now on.
    pub fn record(&self, matches: impl FnMut(&Request) -> bool + Send + 'static) -> Recording {
        let recording = Recording::default();
        self.shared
            .state()
            .recordings
            .push((Box::new(matches), recording.clone()));
        recording
    }

    /// How many requests clients have sent.
    pub fn requests(&self) -> usize {
        self.shared.state().requests
    }

    /// How many pub/sub messages the server has sent, delivered or not.
    pub fn messages(&self) -> usize {
        self.shared.state().messages_seen
    }

    /// How many connections there have been.
    pub fn connections(&self) -> usize {
        self.shared.state().connections
    }

    /// How many connections clients have open now.
    pub fn open_connections(&self) -> usize {
        self.shared.state().open.len()
    }

    /// How many open connections have subscribed and are not silenced for good.
    pub fn subscribers(&self) -> usize {
        let state = self.shared.state();
        state
            .open
            .values()
            .filter(|link| link.subscriber.load(SeqCst) && !link.dead.load(SeqCst))
            .count()
    }

    fn each_link(&self, action: impl Fn(&Link)) {
        self.shared
            .state()
            .open
            .values()
            .for_each(|link| action(link));
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

async fn accept(listener: std::net::TcpListener, upstream: SocketAddr, shared: Arc<Shared>) {
    let listener = TcpListener::from_std(listener).expect("cannot set up the listener");
    loop {
        if let Ok((client, _)) = listener.accept().await {
            tokio::spawn(Link::serve(client, upstream, shared.clone()));
        }
    }
}
