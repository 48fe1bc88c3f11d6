//! Orders of requests that no proxy can bring about, since they arise inside the client.

use std::sync::Arc;
use std::time::Duration;

use lock_harness::RedisServer;
use tokio::runtime::Handle;

use super::QuorumStore;
use crate::clock::Moment;
use crate::settings::Settings;
use crate::store::{Access, Claim, IfTaken, Op, Reply, Request, Store};

#[tokio::test]
async fn a_claim_overtaken_by_its_resend_leaves_the_hold_alone() {
    let servers = [(); 3].map(|()| RedisServer::start());
    let settings = Settings {
        quorum: servers.iter().map(RedisServer::url).collect(),
        response_timeout: Duration::from_secs(20),
        ..Settings::default()
    };
    let store = QuorumStore::new(&settings, Arc::new(drop), &Handle::current()).unwrap();
    store.connect().await.unwrap();
    let (access, ttl) = (Access::Exclusive, Duration::from_secs(60));
    let serve = async |attempt, op| {
        let request = Request {
            name: "x".into(),
            owner: 1,
            attempt,
            sent: Moment::now(),
            op,
        };
        store.0.serve(&request).await.unwrap()
    };
    let claim = Op::Claim(Claim {
        access,
        ttl,
        if_taken: IfTaken::Queue,
        create: true,
        seal: false,
        waiters: 1,
    });
    assert!(matches!(serve(2, claim).await, Reply::Granted { .. }));
    assert_eq!(serve(1, claim).await, Reply::Gone);
    assert_eq!(
        serve(
            3,
            Op::Extend {
                access,
                ttl,
                downgrade: false
            }
        )
        .await,
        Reply::Done
    );
}
