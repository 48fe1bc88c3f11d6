//! Looking at, and forcing, the other language's locks.

use futures_util::TryStreamExt;
use lock_core::{LockError, Mode};
use lock_tests::{Body, assert_fails, secs};

use crate::site::{LASTING, Site, await_waiters, names, request};

on_every_topology!(
    rust_inspects_and_forces_javas_locks,
    javas_force_unlock_ends_a_rust_hold,
);

async fn rust_inspects_and_forces_javas_locks(site: &Site) {
    let rust = site.rust(LASTING).await;
    let (holder, waiter) = (site.java(LASTING), site.java(LASTING));
    for (held, wanted, mode) in [
        ("plain", "plain", Mode::Write),
        ("fenced", "fenced", Mode::Write),
        ("fair", "fair", Mode::Write),
        ("write", "read", Mode::Write),
        ("read", "write", Mode::Read),
    ] {
        for name in names() {
            holder.lock(held, &name);
            waiter.begin(&format!("lock {wanted} {name}"));
            await_waiters(&rust, &name, 1).await;
            let info = rust.inspect(&name).await.unwrap();
            let [java] = &info.holders[..] else {
                panic!("{info:?}")
            };
            assert_eq!((info.mode, java.pid), (Some(mode), None));
            assert!((secs(500)..=LASTING).contains(&java.remaining), "{info:?}");
            let listed: Vec<_> = rust.list(&name).try_collect().await.unwrap();
            assert_eq!(
                Vec::from_iter(listed.iter().map(|lock| &lock.name)),
                [&name]
            );

            assert!(rust.force_unlock(&name).await.unwrap());
            assert!(waiter.answer());
            waiter.unlock(wanted, &name);
            assert!(!rust.force_unlock(&name).await.unwrap());
        }
    }
}

async fn javas_force_unlock_ends_a_rust_hold(site: &Site) {
    let (rust, java) = (site.rust(LASTING).await, site.java(LASTING));
    let mut bodies = Vec::new();
    for kind in ["plain", "write", "read"] {
        for name in names() {
            bodies.push(Body::enter(request(&rust, kind, &name)).await);
            assert!(java.ask(&format!("locked {kind} {name}")));
            assert!(java.ask(&format!("force {kind} {name}")));
        }
    }
    for body in bodies {
        assert_fails!(body.stopped().await, LockError::Lost { .. });
    }
}
