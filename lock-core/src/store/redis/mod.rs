//! The Redis store. The rules are in `lua/`; the rest gets batches there and answers back.

mod dial;
mod failure;
mod keys;
mod lane;
mod node;
mod script;
mod subscriber;
mod url;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;

use self::dial::Dialer;
use self::keys::Keyspace;
use self::node::Node;
use self::script::Batch;
use super::{Event, Failure, Listener, Request, Route, Store};
use crate::error::LockError;
use crate::settings::Settings;

pub(super) struct RedisStore {
    node: Node,
    shared: Arc<Shared>,
}

/// What every task of the store needs.
struct Shared {
    keys: Keyspace,
    listener: Listener,
    keeper: Handle,
}

impl RedisStore {
    pub(super) fn new(
        url: &str,
        settings: &Settings,
        listener: Listener,
        keeper: &Handle,
    ) -> Result<Self, LockError> {
        let dialer = Dialer {
            target: url::parse(url)?,
            timeout: settings.response_timeout,
        };
        let keys = Keyspace::new(&settings.prefix)?;
        let shared = Arc::new(Shared {
            keys,
            listener,
            keeper: keeper.clone(),
        });
        Ok(Self {
            node: Node::new(dialer, shared.clone()),
            shared,
        })
    }
}

impl Store for RedisStore {
    fn connect(&self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async {
            let mut connection = self.node.dialer.connect().await?;
            // An empty batch shows that this user may run the script, and loads it.
            let probe = Batch {
                keys: &self.shared.keys,
                slot: None,
                requests: &[],
            };
            probe
                .run(&mut connection.commands)
                .await
                .map_err(|error| failure::from_error(&error))?;
            subscriber::start(self.node.dialer.clone(), self.shared.clone()).await;
            Ok(())
        })
    }

    fn submit(&self, requests: Vec<Request>, route: Route) -> Vec<Event> {
        self.node.submit(requests, route);
        Vec::new()
    }

    fn close(&self) {
        self.node.close();
    }
}
