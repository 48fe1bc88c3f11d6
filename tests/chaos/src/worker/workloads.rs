//! Every kind of lock, through the attributes. Most kinds share the same few names.

use std::time::Duration;

use fastrand::Rng;
use futures_util::future::try_join;
use lock_core::{LockGuard, distributed_lock, transactional_locked};
use sqlx::PgPool;
use tokio::task::yield_now;

use super::Shop;
use super::witness::{Result, Witness};
use crate::bank;
use crate::history::{Access, Terms, Workload};
use crate::protocol::WATCHDOG;
use crate::time::{Time, millis};

/// Items below this number are held briefly and often, in every way.
const ITEMS: u64 = 6;
const CROWDED_ITEM: u64 = ITEMS;
const OVERRUN_ITEM: u64 = ITEMS + 1;
const LONG_ITEM: u64 = ITEMS + 2;

const PERMITS: usize = 2;
const STRIPES: u32 = 3;
const LEASE: Duration = millis(400);
const AT_LEAST: Duration = millis(150);

const EXCLUSIVE: Terms = shared(Access::Exclusive);

const fn shared(access: Access) -> Terms {
    Terms {
        access,
        lease: None,
        hold_at_least: None,
    }
}

/// One worker's callers.
pub fn callers(on_redlock: bool) -> Vec<Workload> {
    use Workload::*;
    let mut callers = vec![OverrunLease, HoldAtLeast, Long, Transfer, Transfer];
    callers.extend([FixedLease, Write, Keys, Reentry, Retained]);
    callers.extend([Exclusive, Exclusive, Read, Stripes, NewNames].repeat(2));
    callers.extend([Crowd; 3]);
    callers.extend([Spread; 48]);
    if !on_redlock {
        callers.extend([Fair, Fair, Permits, Permits, Permits, LongPermits]);
    }
    callers
}

/// The names that are wanted all the time and never held for long.
pub fn busy_names() -> impl Iterator<Item = String> {
    (0..=CROWDED_ITEM).map(item).chain((0..STRIPES).map(stripe))
}

pub fn beat(workload: Workload) -> Duration {
    match workload {
        Workload::Transfer | Workload::Spread => millis(200),
        _ => millis(50),
    }
}

pub fn calls_per_beat(workload: Workload) -> usize {
    if workload == Workload::Crowd { 5 } else { 1 }
}

/// How long a body takes.
pub fn work(workload: Workload, rng: &mut Rng) -> Duration {
    match workload {
        Workload::Long | Workload::LongPermits => WATCHDOG.mul_f64(2.5 * rng.f64().powi(2)),
        Workload::OverrunLease => LEASE.mul_f64(1.5 * rng.f64()),
        Workload::Crowd => Duration::ZERO,
        Workload::Transfer | Workload::Spread => millis(rng.u64(..4)),
        _ => millis([0, 0, 0, 0, 0, 1, 1, 1, 2, 8][rng.usize(..10)]),
    }
}

pub async fn call(shop: &Shop, workload: Workload, witness: &Witness, rng: &mut Rng) -> Result {
    let id = rng.u64(..ITEMS);
    // Some callers give up at once, and some while they are queued.
    let wait = millis([0, 5, 100, 1500, 1500, 4000][rng.usize(..6)]);
    match workload {
        Workload::Exclusive => exclusive(witness, id, wait).await,
        Workload::Crowd => exclusive(witness, CROWDED_ITEM, wait).await,
        Workload::Spread => shelf(witness, id % 3, rng.u64(..100), wait).await,
        Workload::FixedLease => fixed_lease(witness, id, wait).await,
        Workload::OverrunLease => fixed_lease(witness, OVERRUN_ITEM, wait).await,
        Workload::Read => read(witness, id, wait).await,
        Workload::Write => write(witness, id).await,
        Workload::Fair => fair(witness, id).await,
        Workload::Keys => keys(witness, &[id, rng.u64(..ITEMS), rng.u64(..ITEMS)], wait).await,
        Workload::Permits => permit(witness, "brief", wait).await,
        Workload::LongPermits => permit(witness, "long", wait).await,
        Workload::Stripes if id == 0 => all_stripes(witness).await,
        Workload::Stripes => one_stripe(witness, rng.u32(..)).await,
        Workload::HoldAtLeast => job(witness).await,
        Workload::Reentry => outer(witness, id).await,
        Workload::Retained => {
            let guard = retain(id).await?;
            (witness
                .enter(&guard, EXCLUSIVE, &[item(id)])
                .work_regardless())
            .await?;
            Ok(guard.release().await?)
        }
        Workload::Long if id < 2 => read(witness, LONG_ITEM, wait).await,
        Workload::Long => exclusive(witness, LONG_ITEM, wait).await,
        Workload::NewNames => {
            let beats = Time::now().0 / beat(workload).as_nanos() as u64;
            exclusive(witness, LONG_ITEM + 1 + beats * 2 + id % 2, wait).await
        }
        Workload::Transfer => {
            let accounts = rng.choose_multiple(bank::accounts(shop.branch), 2);
            let cents = rng.i64(1..1_000_000);
            transfer(witness, &shop.pool, accounts[0], accounts[1], cents).await
        }
        Workload::Parting => parting(witness, id % 2, wait).await,
    }
}

fn item(id: u64) -> String {
    format!("item:{id}")
}

fn stripe(index: u32) -> String {
    format!("stock#{index}")
}

#[distributed_lock(key = "item:<id>", wait = wait, hold = hold)]
async fn exclusive(witness: &Witness, id: u64, wait: Duration) -> Result {
    witness.enter(hold, EXCLUSIVE, &[item(id)]).work().await
}

/// The hash tag lets a cluster take batches too.
#[distributed_lock(key = "shelf:{<aisle>}:<place>", wait = wait, hold = hold)]
async fn shelf(witness: &Witness, aisle: u64, place: u64, wait: Duration) -> Result {
    let name = format!("shelf:{{{aisle}}}:{place}");
    witness.enter(hold, EXCLUSIVE, &[name]).work().await
}

#[distributed_lock(key = "item:<id>", wait = wait, lease = LEASE, on_lost = "finish", hold = hold)]
async fn fixed_lease(witness: &Witness, id: u64, wait: Duration) -> Result {
    let lease = Some(LEASE);
    let inside = witness.enter(hold, Terms { lease, ..EXCLUSIVE }, &[item(id)]);
    inside.work_regardless().await
}

#[distributed_lock(key = "item:<id>", mode = "read", wait = wait, hold = hold)]
async fn read(witness: &Witness, id: u64, wait: Duration) -> Result {
    let inside = witness.enter(hold, shared(Access::Read), &[item(id)]);
    inside.work().await
}

#[distributed_lock(
    key = "item:<id>",
    mode = "write",
    wait = "20ms",
    retries = 3,
    backoff = "5ms..50ms",
    hold = hold
)]
async fn write(witness: &Witness, id: u64) -> Result {
    witness.enter(hold, EXCLUSIVE, &[item(id)]).work().await
}

/// It has no limit, so a stranded waiter shows as a call that never ends.
#[distributed_lock(key = "item:<id>", fair, wait = "forever", hold = hold)]
async fn fair(witness: &Witness, id: u64) -> Result {
    witness.enter(hold, EXCLUSIVE, &[item(id)]).work().await
}

#[distributed_lock(key = "item:<ids[]>", wait = wait, hold = hold)]
async fn keys(witness: &Witness, ids: &[u64], wait: Duration) -> Result {
    let mut names = Vec::from_iter(ids.iter().copied().map(item));
    names.sort();
    names.dedup();
    witness.enter(hold, EXCLUSIVE, &names).work().await
}

#[distributed_lock(key = "pool:<pool>", permits = PERMITS as u32, wait = wait, hold = hold)]
async fn permit(witness: &Witness, pool: &str, wait: Duration) -> Result {
    let terms = shared(Access::Permits(PERMITS));
    let inside = witness.enter(hold, terms, &[format!("pool:{pool}")]);
    inside.work().await
}

#[distributed_lock(key = "stock", stripes = STRIPES, stripe_by = customer, hold = hold)]
async fn one_stripe(witness: &Witness, customer: u32) -> Result {
    let name = stripe(hold.stripe().expect("there is a `stripe_by`"));
    witness.enter(hold, EXCLUSIVE, &[name]).work().await
}

#[distributed_lock(key = "stock", stripes = STRIPES, hold = hold)]
async fn all_stripes(witness: &Witness) -> Result {
    let names = Vec::from_iter((0..STRIPES).map(stripe));
    witness.enter(hold, EXCLUSIVE, &names).work().await
}

#[distributed_lock(key = "job", wait = "0s", hold_at_least = AT_LEAST, hold = hold)]
async fn job(witness: &Witness) -> Result {
    let terms = Terms {
        hold_at_least: Some(AT_LEAST),
        ..EXCLUSIVE
    };
    witness.enter(hold, terms, &["job".into()]).work().await
}

/// It works after the nested calls, so that one which released the lock would show as an overlap.
#[distributed_lock(key = "item:<id>", hold = hold)]
async fn outer(witness: &Witness, id: u64) -> Result {
    let inside = witness.enter(hold, EXCLUSIVE, &[item(id)]);
    let seat = tokio::sync::Mutex::new(());
    let sibling = || inner(witness, id, hold.token(), &seat);
    try_join(sibling(), sibling()).await?;
    inside.work().await
}

#[distributed_lock(key = "item:<id>", hold = hold)]
async fn inner(witness: &Witness, id: u64, token: u64, seat: &tokio::sync::Mutex<()>) -> Result {
    let reentered = (hold.depth(), hold.token()) == (2, token);
    witness.expect(reentered, "a nested call has another depth or token");
    let seat = seat.try_lock();
    witness.expect(seat.is_ok(), "two joined calls re-entered at once");
    yield_now().await;
    Ok(())
}

#[distributed_lock(key = "item:<id>", hold = hold)]
async fn retain(id: u64) -> Result<LockGuard> {
    Ok(hold.retain())
}

#[distributed_lock(key = "parting:<id>", wait = wait, lease = "1h", hold = hold)]
async fn parting(witness: &Witness, id: u64, wait: Duration) -> Result {
    let inside = witness.enter(hold, EXCLUSIVE, &[format!("parting:{id}")]);
    inside.work().await
}

/// Reads, pauses and writes back, so any two that overlap lose an update.
#[transactional_locked(keys = ["account:<from>", "account:<to>"], db = pool, hold = hold)]
async fn transfer(witness: &Witness, pool: &PgPool, from: i64, to: i64, cents: i64) -> Result {
    let names = [from, to].map(|account| format!("account:{account}"));
    let inside = witness.enter(hold, EXCLUSIVE, &names);
    let (payer, payee) = (bank::read(tx, from).await?, bank::read(tx, to).await?);
    let outcome = inside.work().await;
    bank::write(tx, from, (payer.0 - cents, payer.1 + 1)).await?;
    // A failure halfway has to be rolled back.
    outcome?;
    Ok(bank::write(tx, to, (payee.0 + cents, payee.1 + 1)).await?)
}
