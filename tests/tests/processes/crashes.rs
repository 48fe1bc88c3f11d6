//! Holders and waiters that are killed, frozen or blocked.

use std::time::Instant;

use lock_harness::eventually_blocking;
use lock_tests::{assert_took, ms, secs};

use crate::site::{Site, entered, finish, go};

#[test]
fn a_killed_holders_lock_frees_within_the_watchdog_timeout() {
    let pairs = [
        ("exclusive", "exclusive"),
        ("fair", "fair"),
        ("read", "write"),
        ("write", "read"),
        ("keys", "keys"),
    ];
    std::thread::scope(|scope| {
        for (held, awaited) in pairs {
            scope.spawn(move || {
                let site = Site::start();
                let (mut holder, _) = site.holder(&format!("--watchdog-ms 3000 --kind {held}"));
                let waiter = site.queue(site.ready(&format!("--kind {awaited} hold")));
                holder.kill();
                let killed = Instant::now();
                entered(&waiter);
                assert_took(killed, ms(500)..=secs(3));
                finish(&waiter);
            });
        }
    });
}

#[test]
fn a_killed_reader_expires_while_another_is_renewed() {
    let site = Site::start();
    let (mut killed, _) = site.holder("--watchdog-ms 3000 --kind read");
    let (living, _) = site.holder("--watchdog-ms 3000 --kind read");
    let writer = site.queue(site.ready("--kind write hold"));
    killed.kill();
    eventually_blocking("the killed reader has expired", || {
        site.inspect().holders.len() == 1
    });
    assert_eq!(site.inspect().holders[0].pid, Some(living.id()));
    finish(&living);
    entered(&writer);
}

#[test]
fn a_killed_holders_permit_comes_back_while_the_others_are_renewed() {
    let site = Site::start();
    let [mut killed, second, third] =
        [(); 3].map(|()| site.holder("--watchdog-ms 3000 --kind permits").0);
    let waiter = site.queue(site.ready("--kind permits hold"));
    killed.kill();
    entered(&waiter);
    [second, third, waiter].iter().for_each(finish);
}

#[test]
fn a_holder_frozen_past_its_lease_takes_no_further_step() {
    let site = Site::start();
    let (frozen, stale_token) = site.holder("--watchdog-ms 3000");
    frozen.send("step");
    frozen.expect("did step");
    let successor = site.queue(site.ready("hold"));
    frozen.freeze();
    assert!(entered(&successor) > stale_token);

    frozen.send("step");
    frozen.thaw();
    let said = frozen.line();
    assert!(
        said.starts_with("failed") && said.contains("lost") && said.contains("did not finish"),
        "{said}"
    );
    finish(&successor);
}

#[test]
fn a_holder_frozen_for_less_than_its_lease_carries_on() {
    let site = Site::start();
    let (holder, _) = site.holder("--watchdog-ms 30000");
    let waiter = site.queue(site.ready("hold"));
    holder.freeze();
    assert_eq!(waiter.line_within(ms(1_500)), None);
    holder.thaw();
    finish(&holder);
    entered(&waiter);
}

#[test]
fn a_body_that_blocks_its_only_thread_for_three_timeouts_keeps_its_lock() {
    let site = Site::start();
    let (holder, _) = site.holder("--watchdog-ms 2500");
    let waiter = site.queue(site.ready("hold"));
    holder.send("block 7500");
    holder.expect("did block");
    assert_eq!(waiter.line_within(ms(0)), None);
    finish(&holder);
    entered(&waiter);
}

#[test]
fn dead_waiters_however_many_cost_three_seconds_in_all() {
    let site = Site::start();
    let (holder, _) = site.holder("--kind fair");
    let dead = [(); 4].map(|()| site.queue(site.ready("--kind fair --tasks 25 hold")));
    eventually_blocking("all are queued", || site.inspect().waiters == 100);
    let living = site.queue(site.ready("--kind fair hold"));
    drop(dead);
    let killed = Instant::now();
    finish(&holder);
    entered(&living);
    assert_took(killed, secs(0)..=secs(3));
}

#[test]
fn a_waiter_frozen_through_its_grant_waits_again() {
    let site = Site::start();
    let (holder, _) = site.holder("--kind exclusive");
    let frozen = site.queue(site.ready("hold"));
    let next = site.queue(site.ready("hold"));
    frozen.freeze();
    finish(&holder);
    let token = entered(&next);
    frozen.thaw();
    eventually_blocking("the thawed waiter has rejoined", || {
        assert_eq!(frozen.line_within(ms(0)), None);
        site.inspect().waiters == 1
    });
    finish(&next);
    assert!(entered(&frozen) > token);
}

#[test]
fn a_job_killed_just_after_entry_does_not_run_again_within_its_minimum() {
    let site = Site::start();
    let (mut job, _) = site.holder("--watchdog-ms 2500 --kind job");
    job.kill();
    // By now an ordinary hold would have expired.
    std::thread::sleep(ms(2_700));
    let late = site.ready("--kind job hold");
    go(&late);
    let said = late.line();
    assert!(
        said.starts_with("failed") && said.contains("busy"),
        "{said}"
    );
    let remaining = site.inspect().holders[0].remaining;
    assert!(
        (secs(3_540)..secs(3_700)).contains(&remaining),
        "{remaining:?}"
    );
}
