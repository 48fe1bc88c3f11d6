//! The cluster and the sentinels really move data and fail over.

use lock_harness::{Cluster, RedisServer, Sentinel, slot_of};

#[test]
fn a_cluster_moves_a_slot_and_replaces_a_frozen_primary() {
    let cluster = Cluster::start_with(RedisServer::builder().password("secret"));
    for key in ["stock", "a{b}c", "{}x", "}{a", "{{a}}", "库存"] {
        assert_eq!(
            cluster.node(0).query::<u16>(&["CLUSTER", "KEYSLOT", key]),
            slot_of(key),
            "{key}"
        );
    }
    let first = cluster.primary_of("stock");
    first.run(&["SET", "stock", "5"]);

    let migration = cluster.begin_migration("stock");
    assert_eq!(migration.move_keys(10), 1);
    assert_eq!(
        first.try_query::<()>(&["GET", "stock"]).unwrap_err().code(),
        Some("ASK")
    );
    migration.finish();
    assert_eq!(
        first.try_query::<()>(&["GET", "stock"]).unwrap_err().code(),
        Some("MOVED")
    );

    let frozen = cluster.freeze_primary_of("stock");
    assert_ne!(cluster.wait_for_failover("stock"), frozen);
    assert_eq!(
        cluster.primary_of("stock").query::<u32>(&["INCR", "stock"]),
        6
    );
    assert_eq!(cluster.keys("*"), ["stock"]);
    cluster.node(frozen).thaw();
    cluster.wait_until_healthy();
}

#[test]
fn sentinels_promote_a_replica_on_request() {
    let deployment = Sentinel::start();
    assert_ne!(deployment.failover(), 0);
    deployment.primary().run(&["SET", "stock", "5"]);
}

#[test]
fn sentinels_with_their_own_password_replace_a_killed_primary() {
    let mut deployment = Sentinel::start_with(
        RedisServer::builder().password("data"),
        RedisServer::builder().password("watch"),
    );
    let killed = deployment.kill_primary();
    assert_ne!(deployment.wait_for_failover(killed), killed);
    deployment.primary().run(&["SET", "stock", "5"]);
}

#[test]
fn a_failover_that_the_sentinel_gives_up_is_begun_again() {
    let deployment = Sentinel::start();
    let set_rights = |rules: &[&str]| {
        for node in deployment.nodes() {
            node.run(&[&["ACL", "SETUSER", "default"], rules].concat());
        }
    };
    set_rights(&["-slaveof", "-replicaof"]);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            lock_harness::eventually_blocking("the sentinel gives up", || {
                deployment.sentinels()[0].log().contains("-failover-abort")
            });
            set_rights(&["+@all"]);
        });
        assert_ne!(deployment.failover(), 0);
    });
}
