//! A TCP proxy that stands in for a network.
//!
//! Tokio's timer ticks once a millisecond, so this uses threads: one reads each socket and stamps what arrives, and one
//! sleeps until each chunk is due. Reading never waits for a sleep, so pipelined requests overlap as on a real link.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use crate::metric::quantile;

const CALIBRATIONS: usize = 3;
const PINGS: usize = 101;

/// Bytes on their way. No bytes means that the sender has closed.
struct Chunk {
    sent: Instant,
    bytes: Vec<u8>,
    to: Arc<TcpStream>,
}

/// A proxy that runs until the process ends.
pub struct DelayProxy {
    pub address: SocketAddr,
    /// The median time that a `PING` through it took.
    pub round_trip: Duration,
}

impl DelayProxy {
    /// Starts a proxy to the Redis at `server`, and adjusts its delay until a `PING` takes `wanted`.
    pub fn start(server: SocketAddr, wanted: Duration) -> anyhow::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let address = listener.local_addr()?;
        let one_way_ns = Arc::new(AtomicU64::new(wanted.as_nanos() as u64 / 2));
        let (link, chunks) = mpsc::channel();
        let delay = one_way_ns.clone();
        thread::spawn(move || deliver(chunks, &delay));
        thread::spawn(move || {
            for client in listener.incoming() {
                if let Err(error) = client.and_then(|client| join(client, server, &link)) {
                    eprintln!("The delay proxy dropped a connection: {error}");
                }
            }
        });

        for _ in 0..CALIBRATIONS {
            let excess = ping(address)?.as_nanos() as i64 - wanted.as_nanos() as i64;
            one_way_ns.store(
                one_way_ns.load(Relaxed).saturating_add_signed(-excess / 2),
                Relaxed,
            );
        }
        Ok(Self {
            address,
            round_trip: ping(address)?,
        })
    }
}

/// The median round trip to the Redis at `address`.
pub fn ping(address: SocketAddr) -> anyhow::Result<Duration> {
    let mut connection = redis::Client::open(format!("redis://{address}"))?.get_connection()?;
    let mut seconds = Vec::new();
    for _ in 0..PINGS {
        let sent = Instant::now();
        redis::cmd("PING").exec(&mut connection)?;
        seconds.push(sent.elapsed().as_secs_f64());
    }
    Ok(Duration::from_secs_f64(
        quantile(&mut seconds, 0.5).unwrap_or_default(),
    ))
}

fn join(client: TcpStream, server: SocketAddr, link: &Sender<Chunk>) -> io::Result<()> {
    let (client, server) = (Arc::new(client), Arc::new(TcpStream::connect(server)?));
    for (from, to) in [(client.clone(), server.clone()), (server, client)] {
        to.set_nodelay(true)?;
        let link = link.clone();
        thread::spawn(move || forward(&from, &to, &link));
    }
    Ok(())
}

fn forward(mut from: &TcpStream, to: &Arc<TcpStream>, link: &Sender<Chunk>) {
    let mut buffer = vec![0; 64 * 1024];
    loop {
        let length = from.read(&mut buffer).unwrap_or(0);
        let chunk = Chunk {
            sent: Instant::now(),
            bytes: buffer[..length].to_vec(),
            to: to.clone(),
        };
        if link.send(chunk).is_err() || length == 0 {
            return;
        }
    }
}

/// All chunks have the same delay, so they fall due in the order in which they came.
fn deliver(chunks: Receiver<Chunk>, one_way_ns: &AtomicU64) {
    // Linux otherwise lets each sleep run 50 µs late.
    let _ = rustix::thread::set_current_timer_slack(NonZeroU64::new(1));
    for Chunk { sent, bytes, to } in chunks {
        thread::sleep(
            Duration::from_nanos(one_way_ns.load(Relaxed)).saturating_sub(sent.elapsed()),
        );
        if bytes.is_empty() || (&*to).write_all(&bytes).is_err() {
            let _ = to.shutdown(Shutdown::Both);
        }
    }
}
