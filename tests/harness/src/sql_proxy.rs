//! A proxy to a database that can hold back the reply to one statement.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::within;

type Armed = Arc<Mutex<Option<(&'static str, oneshot::Sender<HeldReply>)>>>;

/// Forwards connections to a database, on the runtime that started it, until it is dropped.
#[derive(Debug)]
pub struct SqlProxy {
    address: SocketAddr,
    armed: Armed,
    _listener: JoinSet<()>,
}

/// The reply to a statement that the server has run. Dropping it cuts the connection.
#[derive(Debug)]
pub struct HeldReply(oneshot::Sender<()>);

impl HeldReply {
    /// Passes the reply on.
    pub fn deliver(self) {
        let _ = self.0.send(());
    }
}

impl SqlProxy {
    /// Starts a proxy to the server at `upstream`.
    pub async fn start(upstream: SocketAddr) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await;
        let listener = listener.expect("cannot listen on loopback");
        let address = listener.local_addr().expect("it is bound");
        let (armed, mut task) = (Armed::default(), JoinSet::new());
        let shared = armed.clone();
        task.spawn(async move {
            let mut links = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                links.spawn(forward(client, upstream, shared.clone()));
            }
        });
        Self {
            address,
            armed,
            _listener: task,
        }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// From now on, watches for a statement that contains `text`. The future gives its reply.
    pub fn hold_reply(&self, text: &'static str) -> impl Future<Output = HeldReply> + use<> {
        let (sender, held) = oneshot::channel();
        *self.armed.lock().expect("a link panicked") = Some((text, sender));
        async {
            let held = within("the database answers the statement", held).await;
            held.expect("the connection ended first")
        }
    }
}

async fn forward(mut client: TcpStream, upstream: SocketAddr, armed: Armed) -> Option<()> {
    let mut server = TcpStream::connect(upstream).await.ok()?;
    client
        .set_nodelay(true)
        .and(server.set_nodelay(true))
        .ok()?;
    let (mut request, mut reply) = (Vec::with_capacity(1 << 16), Vec::with_capacity(1 << 16));
    let mut watcher = None;
    loop {
        tokio::select! {
            read = client.read_buf(&mut request) => {
                read.ok().filter(|count| *count > 0)?;
                let sql = String::from_utf8_lossy(&request).into_owned();
                let caught = armed.lock().ok()?.take_if(|(text, _)| sql.contains(*text));
                watcher = watcher.or(caught);
                server.write_all(&request).await.ok()?;
                request.clear();
            }
            read = server.read_buf(&mut reply) => {
                read.ok().filter(|count| *count > 0)?;
                if let Some((_, watcher)) = watcher.take() {
                    let (deliver, delivered) = oneshot::channel();
                    watcher.send(HeldReply(deliver)).ok()?;
                    delivered.await.ok()?;
                }
                client.write_all(&reply).await.ok()?;
                reply.clear();
            }
        }
    }
}
