//! Waiters get in although wake-ups are lost, keep their order, and tell an outage from a held lock.

use std::time::Instant;

use lock_core::{LockError, LossReason, Mode, distributed_lock};
use lock_harness::{Proxy, RedisServer, Request, eventually};
use lock_tests::{
    assert_enters, assert_fails, assert_free, assert_took, ms, patient_client, queue_up, secs,
};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::scene::{NAME, Scene};

/// Releases to a waiting `a`, which must get in within about a second, with or without a wake-up.
async fn assert_a_is_woken(scene: &Scene) {
    let holder = scene.b.lock(NAME).acquire().await.unwrap();
    let waiter = scene.queue(&scene.a).await;
    holder.release().await.unwrap();
    let released = Instant::now();
    let guard = waiter.await.unwrap().unwrap();
    assert_took(released, secs(0)..=secs(1));
    guard.release().await.unwrap();
}

#[tokio::test]
async fn a_release_before_the_subscription_is_ready_is_not_missed() {
    let scene = Scene::start().await;
    let subscription = scene.proxy.hold_every_request(Request::is_subscribe);
    scene.proxy.cut();
    assert_a_is_woken(&scene).await;
    subscription.caught().await;
    assert_eq!(scene.proxy.messages(), 0);
}

#[tokio::test]
async fn a_silent_subscription_costs_a_second_and_is_rebuilt() {
    let scene = Scene::start().await;
    assert_a_is_woken(&scene).await;
    eventually("A has subscribed", async || scene.proxy.subscribers() == 1).await;
    scene.proxy.silence_subscribers();
    assert_a_is_woken(&scene).await;
    eventually("A has subscribed again", async || {
        scene.proxy.subscribers() == 1
    })
    .await;
    assert_a_is_woken(&scene).await;
}

#[tokio::test]
async fn locks_work_where_pub_sub_is_denied() {
    let server = RedisServer::start();
    server.run(&["ACL", "SETUSER", "default", "resetchannels", "-@pubsub"]);
    let scene = Scene::on(server, |client| client).await;
    assert_a_is_woken(&scene).await;
    assert_eq!(scene.proxy.messages(), 0);
}

#[tokio::test]
async fn a_grant_is_pushed_to_a_waiter_that_cannot_ask() {
    let scene = Scene::start().await;
    let holder = scene.b.lock(NAME).acquire().await.unwrap();
    let waiter = scene.queue(&scene.a).await;
    let _unheard = scene.proxy.hold_every_request(Request::is_script);
    holder.release().await.unwrap();
    assert_enters(waiter).await;
}

#[tokio::test]
async fn five_thousand_names_with_a_waiter_each_need_few_connections_and_leave_nothing() {
    const NAMES: usize = 5_000;
    // On a loaded machine a round of 5,000 refreshes can take many seconds.
    let scene = Scene::with(|client| client.response_timeout(secs(30))).await;
    let holder = scene.b.lock_all(0..NAMES).acquire().await.unwrap();
    let mut random = fastrand::Rng::with_seed(15);
    let (mut patient, mut impatient) = (JoinSet::new(), JoinSet::new());
    for name in 0..NAMES {
        let (waiters, wait) = if random.bool() {
            (&mut patient, secs(60))
        } else {
            (&mut impatient, ms(random.u64(1_000..3_000)))
        };
        waiters.spawn(scene.a.lock(name).wait(wait).run(async |_| ()));
    }
    for result in impatient.join_all().await {
        assert_fails!(result, LockError::Busy { .. });
    }
    assert!(
        scene.proxy.open_connections() <= 5,
        "{} connections",
        scene.proxy.open_connections()
    );
    holder.release().await.unwrap();
    for result in patient.join_all().await {
        // Each gets its grant, but a pushed one is short, and on a loaded machine can run out behind the others.
        if result.is_err() {
            assert_fails!(
                result,
                LockError::Lost {
                    reason: LossReason::NotRenewed,
                    ..
                }
            );
        }
    }
    scene.assert_nothing_is_left().await;
}

#[tokio::test]
async fn waiters_keep_their_places_for_many_queue_lifetimes() {
    let scene = Scene::start().await;
    let latecomer = patient_client()
        .url(scene.server.url())
        .connect()
        .await
        .unwrap();
    let mut holder = scene.c.lock(NAME).acquire().await.unwrap();
    let mut waiters = vec![scene.queue(&scene.a).await, scene.queue(&scene.b).await];
    // Three times as long as an entry lives unrefreshed.
    sleep(secs(9)).await;
    waiters.push(scene.queue(&latecomer).await);
    for waiter in waiters {
        holder.release().await.unwrap();
        holder = waiter.await.unwrap().unwrap();
    }
}

#[tokio::test]
async fn endless_readers_starve_no_writer_and_flow_again_when_it_leaves() {
    let scene = Scene::start().await;
    let reads = watch::Sender::new(0);
    let mut readers = JoinSet::new();
    for (client, span) in [
        (&scene.a, 7),
        (&scene.a, 11),
        (&scene.b, 13),
        (&scene.b, 17),
    ] {
        let (read, reads) = (client.lock(NAME).mode(Mode::Read), reads.clone());
        readers.spawn(async move {
            loop {
                let guard = read.clone().acquire().await.unwrap();
                sleep(ms(span)).await;
                guard.scope(assert_free(read.clone())).await;
                reads.send_modify(|count| *count += 1);
            }
        });
    }
    let readers_flow = async || {
        let before = *reads.borrow();
        eventually("readers flow", async || *reads.borrow() > before + 20).await;
    };
    readers_flow().await;
    let writing = scene.c.lock(NAME).mode(Mode::Write).run(async |_| {
        let before = *reads.borrow();
        sleep(ms(50)).await;
        assert_eq!(*reads.borrow(), before, "a reader ran beside the writer");
    });
    writing.await.unwrap();

    let _lasting = scene.b.lock(NAME).mode(Mode::Read).acquire().await.unwrap();
    let writer = tokio::spawn(scene.c.lock(NAME).mode(Mode::Write).acquire());
    eventually("all four readers wait behind the writer", async || {
        scene.c.inspect(NAME).await.unwrap().waiters == 5
    })
    .await;
    writer.abort();
    readers_flow().await;
    assert!(readers.try_join_next().is_none(), "a reader failed");
}

#[distributed_lock(key = "stock", wait = "200ms", client = client, fallback = Ok("stale"))]
async fn read_stock(client: &lock_core::LockClient) -> Result<&'static str, LockError> {
    Ok("fresh")
}

#[tokio::test]
async fn a_silent_server_is_unavailable_and_no_reason_to_fall_back() {
    let scene = Scene::with(|client| client.response_timeout(secs(3))).await;
    let holder = scene.b.lock(NAME).acquire().await.unwrap();
    assert_eq!(read_stock(&scene.a).await.unwrap(), "stale");
    holder.release().await.unwrap();

    scene.server.freeze();
    let started = Instant::now();
    assert_fails!(read_stock(&scene.a).await, LockError::Unavailable { .. });
    assert_took(started, ms(200)..=secs(3));
    scene.server.thaw();
    eventually("the client has recovered", async || {
        read_stock(&scene.a).await.is_ok_and(|read| read == "fresh")
    })
    .await;
}

#[tokio::test]
async fn an_outage_is_not_busy_for_callers_queued_behind_another() {
    let outages: [fn(&Proxy); 2] = [Proxy::silence, |proxy| {
        proxy.refuse();
        proxy.cut();
    }];
    for outage in outages {
        let scene = Scene::start().await;
        outage(&scene.proxy);
        let callers =
            [1_500, 0, 200, 1_200].map(|wait| scene.a.lock(NAME).wait(ms(wait)).acquire());
        for result in futures_util::future::join_all(callers).await {
            assert_fails!(result, LockError::Unavailable { .. });
        }
    }
}

#[tokio::test]
async fn a_wait_that_ends_while_a_slow_refresh_is_in_flight_is_busy() {
    let scene = Scene::with(|client| client.response_timeout(secs(4))).await;
    let _holder = scene.b.lock(NAME).acquire().await.unwrap();
    scene.proxy.delay_replies(ms(700));
    let callers = (4_000..6_000)
        .step_by(50)
        .map(|wait| scene.a.lock(NAME).wait(ms(wait)).acquire());
    for result in futures_util::future::join_all(callers).await {
        assert_fails!(result, LockError::Busy { .. });
    }
}

#[tokio::test]
async fn a_wait_that_fits_between_two_refreshes_is_busy() {
    let scene = Scene::start().await;
    let _holder = scene.b.lock(NAME).acquire().await.unwrap();
    let _first = scene.queue(&scene.a).await;
    scene.proxy.delay_replies(ms(50));
    let callers = (0..1_100).step_by(10).map(async |arrival| {
        sleep(ms(1_000 + arrival)).await;
        let arrived = Instant::now();
        let result = scene.a.lock(NAME).wait(secs(1)).acquire().await;
        (arrived, Instant::now(), result)
    });
    // The case needs a timeout no longer than a refresh. If the machine stalls for much of that, the store really is
    // silent, which another request of the same client then shows.
    let (mut stalls, probe_until) = (Vec::new(), Instant::now() + ms(3_200));
    let probing = async {
        loop {
            let sent = Instant::now();
            let _ = scene.a.inspect("probe").await;
            if sent.elapsed() > ms(200) {
                stalls.push(sent..Instant::now());
            }
            if sent > probe_until {
                break;
            }
        }
    };
    let (results, ()) = tokio::join!(futures_util::future::join_all(callers), probing);
    for (arrived, ended, result) in results {
        if stalls
            .iter()
            .any(|stall| stall.start < ended && arrived < stall.end)
        {
            assert_fails!(
                result,
                LockError::Busy { .. } | LockError::Unavailable { .. }
            );
        } else {
            assert_fails!(result, LockError::Busy { .. });
        }
    }
}

#[tokio::test]
async fn an_outage_that_begins_during_the_wait_is_not_busy() {
    let mut scene = Scene::start().await;
    let _holder = scene.b.lock(NAME).acquire().await.unwrap();
    let waiter = queue_up(&scene.c, NAME, scene.a.lock(NAME).wait(secs(3))).await;
    scene.server.kill();
    assert_fails!(waiter.await.unwrap(), LockError::Unavailable { .. });
}

#[tokio::test]
async fn a_wait_or_retries_ride_out_an_outage() {
    let mut scene = Scene::start().await;
    scene.server.kill();
    let waiting = tokio::spawn(scene.a.lock("waited").acquire());
    let retrying = tokio::spawn(
        scene
            .a
            .lock("retried")
            .wait(ms(0))
            .retries(100)
            .backoff(ms(50)..ms(200))
            .acquire(),
    );
    assert_fails!(
        scene.a.lock(NAME).wait(ms(300)).acquire().await,
        LockError::Unavailable { .. }
    );
    scene.server.restart();
    assert_enters(waiting).await;
    assert_enters(retrying).await;
}
