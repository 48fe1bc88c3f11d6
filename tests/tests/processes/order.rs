//! Processes enter in the order in which they arrived.

use crate::site::{HOUR, Site, entered, finish};

/// Queues one process for each wall clock error, and lets them through one by one.
fn assert_arrival_order(kind: &str, skews: [i64; 5]) {
    let site = Site::start();
    let (holder, mut token) = site.holder(&format!("--kind {kind}"));
    let waiters =
        skews.map(|skew| site.queue(site.ready_with_clock(skew, &format!("--kind {kind} hold"))));
    finish(&holder);
    // One that entered out of turn would keep the lock, and the one awaited here would never enter.
    for waiter in waiters {
        let next = entered(&waiter);
        assert!(next > token);
        token = next;
        finish(&waiter);
    }
}

#[test]
fn fair_processes_enter_in_order_of_arrival() {
    assert_arrival_order("fair", [0; 5]);
}

#[test]
fn wall_clocks_an_hour_off_do_not_change_the_order() {
    for kind in ["fair", "exclusive"] {
        assert_arrival_order(kind, [HOUR, 0, -HOUR, HOUR, -HOUR]);
    }
}

#[test]
fn a_writer_goes_before_later_readers_who_then_enter_together() {
    let site = Site::start();
    let (reader, _) = site.holder("--kind read");
    let writer = site.queue(site.ready("--kind write hold"));
    let late_readers = [(); 2].map(|()| site.queue(site.ready("--kind read hold")));
    finish(&reader);
    entered(&writer);
    assert_eq!(site.inspect().waiters, 2);
    finish(&writer);
    for reader in &late_readers {
        entered(reader);
    }
    late_readers.iter().for_each(finish);
}
