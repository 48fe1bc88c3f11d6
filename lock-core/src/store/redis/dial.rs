//! Opens connections to one server. They belong to the runtime that opens them.

use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, io};

use redis::aio::{MultiplexedConnection, PubSub};
use redis::{AsyncConnectionConfig, ProtocolVersion, PushInfo, RedisConnectionInfo, RedisResult};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::AbortHandle;

use super::failure::from_error;
#[cfg(feature = "tls")]
pub(super) use super::tls::Tls;
use crate::store::{Effect, Failure, Fault};

/// Keeps an idle connection known to firewalls and NATs.
const KEEPALIVE: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::store) enum Address {
    Tcp(String, u16),
    Unix(PathBuf),
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(host, port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp(host, port) => write!(f, "{host}:{port}"),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}

pub(super) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

#[cfg(not(feature = "tls"))]
#[derive(Clone)]
pub(super) enum Tls {}

#[cfg(not(feature = "tls"))]
impl Tls {
    pub(super) fn new(_: &crate::TlsSettings) -> Result<Self, crate::LockError> {
        Err(crate::LockError::config(
            "the URL asks for TLS; turn on the feature \"tls\" of lock-core in Cargo.toml",
        ))
    }

    async fn wrap(&self, _: &str, _: TcpStream) -> io::Result<Box<dyn Socket>> {
        match *self {}
    }
}

#[derive(Clone)]
pub(super) struct Dialer {
    pub(super) address: Address,
    pub(super) login: RedisConnectionInfo,
    pub(super) tls: Option<Tls>,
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
    /// Dials another server in the same way.
    pub(super) fn at(&self, address: &Address) -> Self {
        Self {
            address: address.clone(),
            ..self.clone()
        }
    }

    pub(super) async fn connect(&self) -> Result<Connection, Failure> {
        self.open(&self.login, AsyncConnectionConfig::new()).await
    }

    /// A connection that can subscribe to sharded channels, which `PubSub` cannot.
    pub(super) async fn connect_for_pushes(
        &self,
        pushes: UnboundedSender<PushInfo>,
    ) -> Result<Connection, Failure> {
        let login = self.login.clone().set_protocol(ProtocolVersion::RESP3);
        self.open(&login, AsyncConnectionConfig::new().set_push_sender(pushes))
            .await
    }

    async fn open(
        &self,
        login: &RedisConnectionInfo,
        config: AsyncConnectionConfig,
    ) -> Result<Connection, Failure> {
        self.in_time(async {
            let config = config.set_response_timeout(Some(self.timeout));
            let (commands, driver) =
                MultiplexedConnection::new_with_config(login, self.socket().await?, config).await?;
            Ok(Connection {
                commands,
                driver: tokio::spawn(driver).abort_handle(),
            })
        })
        .await
    }

    pub(super) async fn subscribe(&self, channel: &str) -> Result<PubSub, Failure> {
        self.in_time(async {
            let mut subscriber = PubSub::new(&self.login, self.socket().await?).await?;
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
        // A server that lacks `AUTH` or `HELLO` quotes their arguments, the password among them.
        let cause = cause
            .split(", with args beginning")
            .next()
            .unwrap_or_default();
        let how = self.tls.as_ref().map_or("", |_| " over TLS");
        Err(Failure::new(
            fault,
            Effect::None,
            format_args!("cannot connect to {}{how}: {cause}", self.address),
        ))
    }

    async fn socket(&self) -> io::Result<Box<dyn Socket>> {
        match &self.address {
            Address::Tcp(host, port) => {
                let socket = TcpStream::connect((host.as_str(), *port)).await?;
                socket.set_nodelay(true)?;
                SockRef::from(&socket)
                    .set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
                match &self.tls {
                    Some(tls) => tls.wrap(host, socket).await,
                    None => Ok(Box::new(socket)),
                }
            }
            #[cfg(unix)]
            Address::Unix(path) => Ok(Box::new(tokio::net::UnixStream::connect(path).await?)),
            #[cfg(not(unix))]
            Address::Unix(_) => Err(io::ErrorKind::Unsupported.into()),
        }
    }
}
