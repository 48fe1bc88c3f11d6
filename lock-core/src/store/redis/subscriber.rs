//! Listens on this client's channel for pushed grants and forced unlocks.
//!
//! Notices only make things faster: without them the heartbeat finds out within a second.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use redis::aio::PubSub;
use tokio::time::{sleep, timeout};

use super::Shared;
use super::dial::Dialer;
use super::script::read_notice;
use crate::store::{Event, Failure, Fault};

/// A half-dead socket gives neither messages nor an error, so it has to be asked.
const PING_EVERY: Duration = Duration::from_secs(1);
const RETRY_AFTER_FAILURE: Duration = Duration::from_millis(100);
const RETRY_AFTER_DENIAL: Duration = Duration::from_secs(30);

/// Returns after the first attempt to subscribe, and keeps a subscription up from then on.
pub(super) async fn start(dialer: Dialer, shared: Arc<Shared>) {
    let mut attempt = dialer.subscribe(&shared.keys.channel).await;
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
                Ok(subscription) => {
                    listen(subscription, &dialer, &shared).await;
                    RETRY_AFTER_FAILURE / 10
                }
                Err(failure) if failure.fault == Fault::Denied => RETRY_AFTER_DENIAL,
                Err(_) => RETRY_AFTER_FAILURE,
            };
            sleep(pause).await;
            attempt = dialer.subscribe(&shared.keys.channel).await;
            if attempt.is_ok() {
                (shared.listener)(vec![Event::Reconnected]);
            }
        }
    });
}

/// Returns when the subscription is dead.
async fn listen(subscription: PubSub, dialer: &Dialer, shared: &Shared) {
    let (mut sink, messages) = subscription.split();
    let deliver = messages.ready_chunks(1000).for_each(|messages| {
        let notices = messages
            .iter()
            .filter_map(|message| read_notice(&shared.keys, message.get_payload_bytes()));
        (shared.listener)(notices.collect());
        std::future::ready(())
    });
    let probe = async {
        sleep(PING_EVERY).await;
        while let Ok(Ok(_)) = timeout(dialer.timeout, sink.ping::<redis::Value>()).await {
            sleep(PING_EVERY).await;
        }
    };
    tokio::select! {
        () = deliver => {}
        () = probe => {}
    }
}
