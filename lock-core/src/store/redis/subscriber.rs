//! Listens on this client's channel for pushed grants and forced unlocks.
//!
//! Notices only make things faster: without them the heartbeat finds out within a second.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use redis::aio::PubSub;
use tokio::time::{sleep, timeout};

use super::Shared;
use super::node::Server;
use super::routes::no_primary;
use super::wire::read_notice;
use crate::store::{Event, Failure, Fault, Notice};

/// A half-dead socket gives neither messages nor an error, so it has to be asked.
const PING_EVERY: Duration = Duration::from_secs(1);
const RETRY_AFTER_FAILURE: Duration = Duration::from_millis(100);
const RETRY_AFTER_DENIAL: Duration = Duration::from_secs(30);

/// Returns after the first attempt to subscribe, and keeps a subscription up from then on.
pub(super) async fn start(shared: Arc<Shared>) {
    let mut attempt = subscribe(&shared).await;
    if let Err(Failure {
        fault: Fault::Denied,
        cause,
        ..
    }) = &attempt
    {
        tracing::warn!(
            %cause,
            "cannot subscribe, so a waiter takes up to a second to notice a release; \
             allow the channels under the lock prefix"
        );
    }
    tokio::spawn(async move {
        loop {
            let pause = match attempt {
                Ok((subscription, server)) => {
                    listen(subscription, &server, &shared).await;
                    RETRY_AFTER_FAILURE / 10
                }
                Err(failure) if failure.fault == Fault::Denied => RETRY_AFTER_DENIAL,
                Err(_) => RETRY_AFTER_FAILURE,
            };
            sleep(pause).await;
            attempt = subscribe(&shared).await;
            if attempt.is_ok() {
                (shared.listener)(vec![Event::Reconnected]);
            }
        }
    });
}

/// Any primary will do: a cluster sends every message to all its nodes.
async fn subscribe(shared: &Shared) -> Result<(PubSub, Arc<Server>), Failure> {
    let server = fastrand::choice(shared.routes.primaries()).ok_or_else(no_primary)?;
    Ok((server.dialer.subscribe(&shared.keys.channel).await?, server))
}

/// Returns when the subscription is dead, or its server is no longer a primary.
async fn listen(subscription: PubSub, server: &Server, shared: &Shared) {
    let dialer = &server.dialer;
    let (mut sink, messages) = subscription.split();
    let deliver = messages.ready_chunks(1000).for_each(|messages| {
        let notices = messages
            .iter()
            .filter_map(|message| read_notice(&shared.keys, message.get_payload_bytes()));
        let notices = notices.map(|notice| match notice {
            // No replica is known to have this grant. The grantee's own claim will see to that.
            // The server itself may have left the routes since it sent the notice.
            Event::Notice(name, Notice::Granted { owner, .. })
                if server.replicas.required() > 0 || shared.routes.needs_receipts() =>
            {
                Event::Notice(name, Notice::Freed { owner: Some(owner) })
            }
            other => other,
        });
        (shared.listener)(notices.collect());
        std::future::ready(())
    });
    let probe = async {
        loop {
            sleep(PING_EVERY).await;
            match timeout(dialer.timeout, sink.ping::<redis::Value>()).await {
                Ok(Ok(_)) => {}
                // A refusal shows life as well.
                Ok(Err(error)) if error.code().is_some() => {}
                _ => break,
            }
        }
    };
    tokio::select! {
        () = deliver => {}
        () = probe => {}
        () = server.retired() => {}
    }
}
