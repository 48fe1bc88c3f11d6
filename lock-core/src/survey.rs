//! The view of the whole store: every held lock, and every server.

use std::collections::HashSet;

use futures_util::stream::{self, BoxStream, Stream, StreamExt};

use crate::client::LockClient;
use crate::error::LockError;
use crate::info::LockInfo;
use crate::store::report::ServerReport;
use crate::store::{Failure, Name, Op};

/// Names inspected in one batch, during which Redis serves nobody else.
const BATCH: usize = 250;

impl LockClient {
    /// The held locks whose names start with `prefix`, each once and in no order. `prefix` is plain
    /// text, not a pattern, and `""` lists them all. Keys that are not locks are passed over.
    ///
    /// It reads a page at a time as it is polled, so it does not block Redis and is no snapshot: a
    /// lock that is held throughout is listed, and one taken or released meanwhile may be.
    /// An error means that some locks may be missing; the stream goes on with what it can reach.
    ///
    /// # Cancel safety
    ///
    /// The stream can be dropped at any point, and a dropped `next()` loses no item.
    pub fn list(
        &self,
        prefix: &str,
    ) -> impl Stream<Item = Result<LockInfo, LockError>> + Send + Unpin + use<> {
        let listing = Listing {
            client: self.clone(),
            pages: Some(self.keeper.engine.store().scan(prefix)),
            found: Vec::new(),
            seen: HashSet::new(),
        };
        let batches = stream::unfold(listing, |mut listing| async {
            Some((stream::iter(listing.next_batch().await?), listing))
        });
        batches.flatten().boxed()
    }

    /// Asks every server that holds locks how it is set up: each primary of a cluster, each member
    /// of a quorum, and none for `memory://`. One that cannot be asked gives an error in its place.
    ///
    /// # Cancel safety
    ///
    /// It changes nothing on any server.
    pub async fn server_reports(&self) -> Vec<Result<ServerReport, LockError>> {
        let engine = &self.keeper.engine;
        match engine.on_keeper(engine.store().report()).await {
            Ok(reports) => (reports.into_iter())
                .map(|report| report.map_err(|failure| failure.to_error("*")))
                .collect(),
            Err(error) => vec![Err(error)],
        }
    }
}

struct Listing {
    client: LockClient,
    pages: Option<BoxStream<'static, Result<Vec<Name>, Failure>>>,
    /// Scanned, and not yet inspected.
    found: Vec<Name>,
    /// A scan can repeat a name, and every member of a quorum has it.
    seen: HashSet<Name>,
}

impl Listing {
    async fn next_batch(&mut self) -> Option<Vec<Result<LockInfo, LockError>>> {
        while self.found.is_empty() {
            match self.next_page().await? {
                Ok(page) => (self.found).extend(
                    page.into_iter()
                        .filter(|name| self.seen.insert(name.clone())),
                ),
                Err(error) => return Some(vec![Err(error)]),
            }
        }
        let names = self.found.split_off(self.found.len().saturating_sub(BATCH));
        let engine = &self.client.keeper.engine;
        let replies = engine.call_each(&names, Op::Inspect).await;
        let (mut batch, mut failure) = (Vec::new(), None);
        for (name, reply) in names.iter().zip(replies) {
            match reply.and_then(|reply| self.client.read_info(name, reply)) {
                Ok(info) if info.is_locked() => batch.push(Ok(info)),
                Ok(_) | Err(LockError::NotALock { .. }) => {}
                Err(error) => failure = Some(Err(error)),
            }
        }
        batch.extend(failure);
        Some(batch)
    }

    async fn next_page(&mut self) -> Option<Result<Vec<Name>, LockError>> {
        let next = self.pages.take()?.into_future();
        match self.client.keeper.engine.on_keeper(next).await {
            Ok((page, rest)) => {
                self.pages = Some(rest);
                Some(page?.map_err(|failure| failure.to_error("*")))
            }
            Err(shut_down) => Some(Err(shut_down)),
        }
    }
}
