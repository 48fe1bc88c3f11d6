//! Loopback ports that stay ours while the server on them is down.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;

use tokio::net::TcpSocket;

/// Below the ephemeral range, so that no outgoing connection takes the port, and so is the cluster bus port.
const CANDIDATES: Range<u16> = 12_000..22_000;
const CLUSTER_BUS_OFFSET: u16 = 10_000;

/// A free TCP port, reserved against every other process that uses this harness, with its cluster bus port.
///
/// The reservation is a UDP socket on the same number, which the system frees however this process ends.
#[derive(Debug)]
pub struct Port {
    number: u16,
    _reservation: UdpSocket,
}

impl Port {
    /// Reserves a port on which nothing listens.
    pub fn reserve() -> Self {
        std::iter::repeat_with(|| fastrand::u16(CANDIDATES))
            .take(1_000)
            .find_map(Self::try_reserve)
            .expect("no free port on loopback")
    }

    fn try_reserve(number: u16) -> Option<Self> {
        let _reservation = UdpSocket::bind(loopback(number)).ok()?;
        (can_bind(number) && can_bind(number + CLUSTER_BUS_OFFSET)).then_some(Self {
            number,
            _reservation,
        })
    }

    /// The port's number.
    pub fn number(&self) -> u16 {
        self.number
    }

    /// `127.0.0.1` with this port.
    pub fn address(&self) -> SocketAddr {
        loopback(self.number)
    }
}

fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

/// Binds without listening: a child forked at this moment shares the socket, and a listening one would block the server.
fn can_bind(port: u16) -> bool {
    TcpSocket::new_v4()
        .and_then(|socket| {
            socket.set_reuseaddr(true)?;
            socket.bind(loopback(port))
        })
        .is_ok()
}
