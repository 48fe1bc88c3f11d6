//! A connection for questions about a server, which is opened when it is needed.

use redis::{Cmd, FromRedisValue, RedisResult, Value, cmd};

use super::dial::{Connection, Dialer};
use super::failure::from_error;
use crate::store::{Effect, Failure, Fault};

pub(super) struct Probe {
    pub(super) dialer: Dialer,
    connection: Option<Connection>,
}

/// A section of `INFO`.
#[derive(Default)]
pub(super) struct Info(pub(super) String);

impl Info {
    pub(super) fn get(&self, field: &str) -> Option<&str> {
        (self.0.lines()).find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))
    }
}

impl Probe {
    pub(super) fn new(dialer: Dialer) -> Self {
        Self {
            dialer,
            connection: None,
        }
    }

    pub(super) async fn ask<T: FromRedisValue>(&mut self, question: Cmd) -> Result<T, Failure> {
        let answer = self.exchange(question).await?;
        answer.map_err(|error| self.blame(from_error(&error)))
    }

    /// `None` if the server does not know the question, or this user may not ask it.
    pub(super) async fn try_ask<T: FromRedisValue>(
        &mut self,
        question: Cmd,
    ) -> Result<Option<T>, Failure> {
        match self.exchange(question).await? {
            Err(error) if !matches!(error.code(), None | Some("ERR" | "NOPERM" | "NOPROTO")) => {
                Err(self.blame(from_error(&error)))
            }
            answer => Ok(answer.ok()),
        }
    }

    pub(super) async fn info(&mut self, section: &str) -> Result<Option<Info>, Failure> {
        let text = self.try_ask(cmd("INFO").arg(section).take()).await?;
        Ok(text.map(Info))
    }

    /// The outer error is for no reply; the inner one for a refusal, or a reply of another type.
    pub(super) async fn exchange<T: FromRedisValue>(
        &mut self,
        question: Cmd,
    ) -> Result<RedisResult<T>, Failure> {
        // Out of its place while in use, so that a dropped exchange leaves no reply outstanding.
        let mut connection = match self.connection.take() {
            Some(connection) if !connection.is_closed() => connection,
            _ => self.dialer.connect().await?,
        };
        let reply = connection.commands.send_packed_command(&question).await;
        let reply: Value = reply.map_err(|error| self.blame(from_error(&error)))?;
        self.connection = Some(connection);
        Ok((reply.extract_error()).and_then(|reply| Ok(T::from_redis_value(reply)?)))
    }

    pub(super) fn refuse(&self, fault: Fault, why: &str) -> Failure {
        self.blame(Failure::new(fault, Effect::None, why))
    }

    fn blame(&self, failure: Failure) -> Failure {
        let message = format_args!("{}: {}", self.dialer.address, failure.cause);
        Failure::new(failure.fault, failure.effect, message)
    }
}
