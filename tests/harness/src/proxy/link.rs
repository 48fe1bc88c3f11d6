//! One client's connection through the proxy: each direction has a reader that decides what happens to a frame, and a
//! writer that sends frames in order when they are due.

use std::collections::VecDeque;
use std::io;
use std::net::{Shutdown, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::Instant;

use super::resp::Frame;
use super::{Messages, Request, Shared, Side, Trap};

const PING: &[u8] = b"*1\r\n$4\r\nPING\r\n";
const CROSSSLOT: &[u8] = b"-CROSSSLOT Keys in request don't hash to the same slot\r\n";

/// A frame on its way out.
pub(super) struct Parcel {
    bytes: Vec<u8>,
    due: Option<Instant>,
    trap: Option<Trap>,
}

impl Parcel {
    fn new(bytes: Vec<u8>, delay: Duration, trap: Option<Trap>) -> Self {
        Self {
            bytes,
            due: (!delay.is_zero()).then(|| Instant::now() + delay),
            trap,
        }
    }
}

/// A request that the server has yet to answer.
struct Unanswered {
    replies_left: usize,
    trap: Option<(Side, Trap)>,
    spans_slots: bool,
}

pub(super) struct Link {
    number: usize,
    client: std::net::TcpStream,
    unanswered: Mutex<VecDeque<Unanswered>>,
    pub subscriber: AtomicBool,
    /// Nothing passes any more, but the sockets stay open.
    pub dead: AtomicBool,
}

impl Link {
    pub fn cut(&self) {
        let _ = self.client.shutdown(Shutdown::Both);
    }

    pub async fn serve(
        client: TcpStream,
        upstream: SocketAddr,
        shared: Arc<Shared>,
    ) -> io::Result<()> {
        let server = TcpStream::connect(upstream).await?;
        server.set_nodelay(true)?;
        client.set_nodelay(true)?;
        let client = client.into_std()?;
        let link = {
            let mut state = shared.state();
            if state.refusing {
                return Ok(());
            }
            let link = Arc::new(Self {
                number: state.connections,
                client: client.try_clone()?,
                unanswered: Mutex::default(),
                subscriber: AtomicBool::new(false),
                dead: AtomicBool::new(false),
            });
            state.connections += 1;
            state.open.insert(link.number, link.clone());
            link
        };
        let (from_client, to_client) = TcpStream::from_std(client)?.into_split();
        let (from_server, to_server) = server.into_split();
        let (requests, request_queue) = unbounded_channel();
        let (replies, reply_queue) = unbounded_channel();
        tokio::join!(
            link.read_requests(from_client, requests, &shared),
            link.write(request_queue, to_server, &shared),
            link.read_replies(from_server, replies, &shared),
            link.write(reply_queue, to_client, &shared),
        );
        Ok(())
    }

    async fn read_requests(
        &self,
        client: OwnedReadHalf,
        queue: UnboundedSender<Parcel>,
        shared: &Shared,
    ) {
        let mut client = BufReader::new(client);
        let mut client_name = String::new();
        while let Ok(frame) = Frame::read(&mut client).await {
            let request = Request::new(&frame.strings, self.number, client_name.clone());
            if let Some(name) = request.new_client_name() {
                client_name.clone_from(name);
            }
            self.subscriber.fetch_or(request.is_subscribe(), SeqCst);
            let mut state = shared.state();
            let trap = state.observe(&request);
            let spans_slots = state.enforcing_slots && request.spans_slots();
            // A stand-in keeps the refusal in its place among the replies.
            let bytes = if spans_slots {
                PING.to_vec()
            } else {
                frame.bytes
            };
            let _ = queue.send(Parcel::new(
                bytes,
                state.request_delay,
                Side::Request.of(&trap),
            ));
            let per_channel = request.command.ends_with("SUBSCRIBE");
            let replies_left = if per_channel {
                request.arguments.len().max(1)
            } else {
                1
            };
            self.unanswered.lock().unwrap().push_back(Unanswered {
                replies_left,
                trap,
                spans_slots,
            });
        }
        shared.state().open.remove(&self.number);
    }

    async fn read_replies(
        &self,
        server: OwnedReadHalf,
        queue: UnboundedSender<Parcel>,
        shared: &Shared,
    ) {
        let mut server = BufReader::new(server);
        while let Ok(frame) = Frame::read(&mut server).await {
            let mut state = shared.state();
            if self.subscriber.load(SeqCst) && frame.is_event("message") {
                state.messages_seen += 1;
                let parcel = Parcel::new(frame.bytes, state.reply_delay, None);
                match &mut state.messages {
                    Messages::Pass => drop(queue.send(parcel)),
                    Messages::Hold(held) => held.push((queue.downgrade(), parcel)),
                }
            } else {
                let _ = queue.send(self.reply(frame, state.reply_delay));
            }
        }
    }

    fn reply(&self, frame: Frame, delay: Duration) -> Parcel {
        let mut unanswered = self.unanswered.lock().unwrap();
        let unasked = frame.bytes[0] == b'>' && !frame.is_event("subscribe");
        let Some(request) = unanswered.front_mut().filter(|_| !unasked) else {
            return Parcel::new(frame.bytes, delay, None);
        };
        if let Some((_, trap)) = &request.trap {
            trap.answer();
        }
        request.replies_left = if frame.bytes[0] == b'-' {
            0
        } else {
            request.replies_left - 1
        };
        let bytes = if request.spans_slots {
            CROSSSLOT.to_vec()
        } else {
            frame.bytes
        };
        let parcel = Parcel::new(bytes, delay, Side::Reply.of(&request.trap));
        if request.replies_left == 0 {
            unanswered.pop_front();
        }
        parcel
    }

    async fn write(
        &self,
        mut queue: UnboundedReceiver<Parcel>,
        mut socket: OwnedWriteHalf,
        shared: &Shared,
    ) {
        while let Some(parcel) = queue.recv().await {
            if let Some(due) = parcel.due {
                tokio::time::sleep_until(due).await;
            }
            if let Some(trap) = parcel.trap {
                trap.delivered().await;
            }
            shared.audible().await;
            if !self.dead.load(SeqCst) && socket.write_all(&parcel.bytes).await.is_err() {
                return;
            }
        }
        // A silent network does not carry the close either.
        shared.audible().await;
    }
}
