//! Locks follow their slots through migration and failover.

use futures_util::future::join_all;
use lock_core::{LockError, Mode};
use lock_harness::{Cluster, RedisServer, eventually, within};
use lock_tests::{
    as_app, assert_enters, assert_fails, assert_granted, assert_taken, documented_user, ms,
    patient_client, queue_up, secs,
};

use crate::support::{
    Contest, KEY, NAME, assert_locks_work, assert_misconfigured, assert_renewed, calls, connect,
    prompt_client,
};

/// For tests in which no node fails: a loaded machine must not cause a failover.
fn steady_cluster() -> Cluster {
    let cluster = Cluster::start_with(RedisServer::builder().config(documented_user()));
    for node in cluster.nodes() {
        node.run(&["CONFIG", "SET", "cluster-node-timeout", "60000"]);
    }
    cluster
}

/// The time to live of a key in a migrating slot, on whichever primary has it.
fn time_to_live(cluster: &Cluster, key: &str) -> i64 {
    let on = |node: &RedisServer| {
        let mut question = redis::pipe();
        question.cmd("ASKING").ignore().cmd("PTTL").arg(key);
        let answer = question.query(&mut node.connect().unwrap());
        answer.map_or(-2, |(left,)| left)
    };
    cluster.nodes()[..3].iter().map(on).max().unwrap()
}

#[tokio::test]
async fn a_held_and_awaited_lock_survives_a_killed_primary() {
    let mut cluster = Cluster::start();
    // The URL names only the node that is about to go.
    let contest = Contest::start(prompt_client(cluster.primary_of(KEY).url())).await;
    cluster.kill_primary_of(KEY);
    contest
        .finish_on(cluster.node(cluster.wait_for_failover(KEY)))
        .await;
}

#[tokio::test]
async fn a_held_and_awaited_lock_survives_a_frozen_primary() {
    let cluster = Cluster::start();
    let contest = Contest::start(prompt_client(cluster.primary_of(KEY).url())).await;
    let onlooker = contest.onlooker.clone();
    let frozen = cluster.freeze_primary_of(KEY);
    let primary = cluster.node(cluster.wait_for_failover(KEY));
    contest.finish_on(primary).await;

    let url = format!("{},{}", cluster.node(frozen).url(), primary.address());
    assert_granted(connect(prompt_client(url)).await.lock(NAME)).await;
    cluster.node(frozen).thaw();
    assert_granted(onlooker.lock(NAME)).await;
}

#[tokio::test]
async fn a_held_and_awaited_lock_survives_a_planned_failover() {
    let cluster = steady_cluster();
    let contest = Contest::start(prompt_client(cluster.url())).await;
    let replica = cluster.node(cluster.primary_index(KEY) + 3);
    replica.run(&["CLUSTER", "FAILOVER"]);
    eventually("the replica takes over", async || replica.is_primary()).await;
    contest.finish_on(cluster.primary_of(KEY)).await;
}

#[tokio::test]
async fn a_primary_does_without_its_replica_only_once_another_node_confirms_it() {
    let mut cluster = steady_cluster();
    let primary = cluster.primary_index(KEY);
    let settings = prompt_client(cluster.node(primary).url());
    let running = connect(settings.clone()).await;
    // For all that the clients can tell, the other nodes have promoted the replica.
    // It goes last, or another node could still confirm the primary.
    let others = (0..6).filter(|index| index % 3 != primary);
    for index in others.clone().chain([primary + 3]) {
        cluster.node_mut(index).kill();
    }
    eventually("the replica has left", async || {
        cluster.node(primary).info("connected_slaves").unwrap() == "0"
    })
    .await;
    let newcomer = connect(settings).await;
    for client in [&running, &newcomer] {
        let attempt = client.lock(NAME).wait(secs(2)).acquire().await;
        assert_fails!(attempt, LockError::Unavailable { .. });
    }

    others.for_each(|index| cluster.node_mut(index).restart());
    for client in [&running, &newcomer] {
        assert_granted(client.lock(NAME)).await;
    }
}

#[tokio::test]
async fn a_cluster_without_replicas_serves_every_slot_at_once() {
    let mut cluster = steady_cluster();
    (3..6).for_each(|index| cluster.node_mut(index).kill());
    eventually("the replicas have left", async || {
        let has_none = |node: &RedisServer| node.info("connected_slaves").unwrap() == "0";
        cluster.nodes()[..3].iter().all(has_none)
    })
    .await;
    let client = connect(patient_client().url(cluster.url())).await;
    let _guard = client.lock_all(0..100).acquire().await.unwrap();
    for node in &cluster.nodes()[..3] {
        assert!(calls(node, "hset") > 0 && calls(node, "wait") == 0);
    }
}

#[tokio::test]
async fn holds_are_renewed_at_every_stage_of_a_migration() {
    let cluster = steady_cluster();
    let settings = patient_client()
        .url(as_app(&cluster.url()))
        .watchdog_timeout(secs(5));
    let contest = Contest::start(settings).await;
    // In the same slot, and renewed in one batch.
    let names = ["moved", "unmoved", "released"].map(|name| format!("{{{KEY}}}{name}"));
    let keys = names.each_ref().map(|name| format!("lock:{name}"));
    let lock = |index: usize| contest.onlooker.lock(&names[index]);
    let neighbours = [
        lock(0).mode(Mode::Read).acquire().await.unwrap(),
        lock(1).acquire().await.unwrap(),
    ];
    let finishing = lock(2).acquire().await.unwrap();
    let assert_all_renewed = async || {
        join_all([KEY, &keys[0], &keys[1]].map(|key| {
            let cluster = &cluster;
            assert_renewed(move || time_to_live(cluster, key))
        }))
        .await;
    };

    let migration = cluster.begin_migration(KEY);
    assert_all_renewed().await;
    migration.move_key(&keys[0]);
    migration.move_key(KEY);
    finishing.release().await.unwrap();
    // Longer than a lease: the renewals must also count, and not only run.
    let outsider = contest.onlooker.lock(NAME).wait(ms(5_500));
    assert_fails!(
        outsider.acquire().await,
        LockError::Unavailable { .. } | LockError::Busy { .. }
    );
    assert!(contest.holder.is_held());
    migration.finish();

    assert_all_renewed().await;
    assert_granted(lock(2)).await;
    for guard in neighbours {
        guard.release().await.unwrap();
    }
    contest.finish_on(cluster.primary_of(KEY)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn contenders_take_turns_while_their_slot_moves_back_and_forth() {
    let cluster = steady_cluster();
    let (turns, mut seen) = tokio::sync::mpsc::unbounded_channel();
    let mut contenders = tokio::task::JoinSet::new();
    for _ in 0..3 {
        let client = connect(patient_client().url(cluster.url())).await;
        let turns = turns.clone();
        contenders.spawn(async move {
            while !turns.is_closed() {
                let guard = client.lock(NAME).acquire().await.unwrap();
                let _ = turns.send(guard.token());
                tokio::time::sleep(ms(2)).await;
                let _ = turns.send(guard.token());
                guard.release().await.unwrap();
            }
        });
    }
    let mut last = 0;
    for _ in 0..6 {
        cluster.migrate(KEY);
        for _ in 0..seen.len() / 2 + 10 {
            let mut next = async || {
                within("a contender has its turn", seen.recv())
                    .await
                    .unwrap()
            };
            let (entered, left) = (next().await, next().await);
            assert!(last < entered && entered == left, "{last} {entered} {left}");
            last = entered;
        }
    }
    drop(seen);
    contenders.join_all().await;
}

#[tokio::test]
async fn a_hundred_thousand_uncontended_cycles_broadcast_nothing() {
    let cluster = steady_cluster();
    let client = connect(patient_client().url(cluster.url())).await;
    join_all((0..1_000).map(|caller| {
        let request = client.lock(format!("{{{}}}:{caller}", caller % 8));
        tokio::spawn(async move {
            for _ in 0..100 {
                assert_granted(request.clone()).await;
            }
        })
    }))
    .await
    .into_iter()
    .for_each(Result::unwrap);
    let published = || {
        cluster.nodes()[..3]
            .iter()
            .map(|node| calls(node, "publish"))
            .sum::<u64>()
    };
    assert!(
        cluster.nodes()[..3]
            .iter()
            .all(|node| calls(node, "hdel") > 0)
    );
    assert_eq!(published(), 0);

    assert_locks_work(patient_client().url(cluster.url())).await;
    assert_eq!(published(), 1, "a release with a waiter wakes it");
}

#[tokio::test]
async fn any_node_leads_to_every_slot_whatever_the_braces() {
    let cluster = steady_cluster();
    let names = [
        "a", "b", "c", "{a}", "x{a}y", "{}", "{}{a}", "}{", "{{a}}", "{", "a{b",
    ];
    for (prefix, node) in [("lock:", 0), ("", 4), ("{app}:", 5), ("a}", 2)] {
        let settings = patient_client()
            .url(cluster.node(node).url())
            .prefix(prefix);
        let (a, b) = tokio::join!(connect(settings.clone()), connect(settings));
        let guard = a.lock_all(names).acquire().await.unwrap();
        let keys = cluster.keys("*");
        let mut waiters = Vec::new();
        for name in names {
            assert!(
                keys.contains(&format!("{prefix}{name}")),
                "{name}: {keys:?}"
            );
            assert_taken(b.lock(name)).await;
            waiters.push(queue_up(&a, name, b.lock(name)).await);
        }
        guard.release().await.unwrap();
        join_all(waiters.into_iter().map(assert_enters)).await;
    }
    assert_misconfigured(patient_client().url(cluster.url()).prefix("{"), "hash tag").await;
}
