//! Opens connections to one server. They belong to the runtime that opens them.

use std::io;
use std::time::Duration;

use redis::aio::{MultiplexedConnection, PubSub};
use redis::{AsyncConnectionConfig, ConnectionAddr, ConnectionInfo, RedisResult};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::AbortHandle;

use super::failure::from_error;
use crate::store::{Effect, Failure, Fault};

/// Keeps an idle connection known to firewalls and NATs.
const KEEPALIVE: Duration = Duration::from_secs(15);

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

#[derive(Clone)]
pub(super) struct Dialer {
    pub(super) target: ConnectionInfo,
    pub(super) timeout: Duration,
}

/// Closes its socket when dropped, even if that has gone silent with replies outstanding.
pub(super) struct Connection {
    pub(super) commands: MultiplexedConnection,
    driver: AbortHandle,
}

impl Connection {
    pub(super) fn is_closed(&self) -> bool {
        self.driver.is_finished()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

impl Dialer {
    pub(super) async fn connect(&self) -> Result<Connection, Failure> {
        self.in_time(async {
            let config = AsyncConnectionConfig::new().set_response_timeout(Some(self.timeout));
            let settings = self.target.redis_settings();
            let (commands, driver) =
                MultiplexedConnection::new_with_config(settings, self.socket().await?, config)
                    .await?;
            Ok(Connection {
                commands,
                driver: tokio::spawn(driver).abort_handle(),
            })
        })
        .await
    }

    pub(super) async fn subscribe(&self, channel: &str) -> Result<PubSub, Failure> {
        self.in_time(async {
            let mut subscriber =
                PubSub::new(self.target.redis_settings(), self.socket().await?).await?;
            subscriber.subscribe(channel).await?;
            Ok(subscriber)
        })
        .await
    }

    async fn in_time<T>(
        &self,
        opening: impl Future<Output = RedisResult<T>>,
    ) -> Result<T, Failure> {
        let (fault, cause) = match tokio::time::timeout(self.timeout, opening).await {
            Ok(Ok(opened)) => return Ok(opened),
            Ok(Err(error)) => (from_error(&error).fault, error.to_string()),
            Err(_) => (
                Fault::Transient,
                format!("no answer within {:.0?}", self.timeout),
            ),
        };
        Err(Failure::new(
            fault,
            Effect::None,
            format_args!("cannot connect to {}: {cause}", self.target.addr()),
        ))
    }

    async fn socket(&self) -> io::Result<Box<dyn Socket>> {
        match self.target.addr() {
            ConnectionAddr::Tcp(host, port) => {
                let socket = TcpStream::connect((host.as_str(), *port)).await?;
                socket.set_nodelay(true)?;
                SockRef::from(&socket)
                    .set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
                Ok(Box::new(socket))
            }
            #[cfg(unix)]
            ConnectionAddr::Unix(path) => {
                Ok(Box::new(tokio::net::UnixStream::connect(path).await?))
            }
            _ => Err(io::ErrorKind::Unsupported.into()),
        }
    }
}
