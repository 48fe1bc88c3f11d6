//! What can happen in a run.

use proptest::prelude::*;
use proptest::sample::select;

use crate::store::Access;

pub(super) const CLIENTS: usize = 3;
pub(super) const NAMES: [&str; 2] = ["x", "y"];

/// Each level adds to the one before.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Faults {
    Delays,
    Losses,
    Force,
}

#[derive(Clone, Debug)]
pub(super) struct Plan {
    /// How fast each client's clock runs against the store's, in thousandths.
    pub(super) clock_rates: [u64; CLIENTS],
    pub(super) steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Wish {
    pub(super) client: usize,
    pub(super) name: usize,
    pub(super) access: Access,
    pub(super) ttl_ms: u64,
    pub(super) fixed: bool,
    pub(super) fair: bool,
    pub(super) wait_ms: u64,
}

/// A number picks among the callers or packets that there are at the time.
#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Arrive(Wish),
    Leave {
        caller: usize,
        holders_only: bool,
        awaited: bool,
    },
    Keep {
        caller: usize,
        millis: u64,
    },
    Downgrade {
        caller: usize,
    },
    Deliver {
        packet: usize,
    },
    /// Delivers the packets that are on their way now, but not those that they cause.
    DeliverAll,
    /// As `DeliverAll`, until nothing is left but the notices, which stay delayed.
    ExchangeRequests,
    Drop {
        packet: usize,
        reported: bool,
    },
    Duplicate {
        packet: usize,
    },
    /// Time passes, and a frozen client's timers do not fire.
    Pass {
        millis: u64,
        frozen: Option<usize>,
    },
    Force {
        name: usize,
    },
}

impl Plan {
    pub(super) fn strategy(faults: Faults) -> impl Strategy<Value = Self> {
        let rates = proptest::array::uniform(select(&[1000, 992, 1008][..]));
        // A run that keeps to one kind of lock reaches its hand-overs more often.
        let styles = select(vec![
            (vec![Access::Exclusive], vec![30_000]),
            (vec![Access::Exclusive], vec![2000]),
            (vec![Access::Exclusive], vec![100]),
            (
                vec![Access::Exclusive, Access::Read, Access::Read],
                vec![2000],
            ),
            (vec![Access::Permit(2)], vec![2000]),
            (
                vec![
                    Access::Exclusive,
                    Access::Read,
                    Access::Permit(2),
                    Access::Permit(3),
                ],
                vec![100, 2000, 30_000],
            ),
        ]);
        (
            rates,
            styles.prop_flat_map(move |(accesses, ttls)| {
                prop::collection::vec(step(faults, accesses, ttls), 1..150)
            }),
        )
            .prop_map(|(clock_rates, steps)| Self { clock_rates, steps })
    }
}

fn step(faults: Faults, accesses: Vec<Access>, ttls: Vec<u64>) -> impl Strategy<Value = Step> {
    let pick = || 0..16_usize;
    let name = || select(&[0, 0, 0, 0, 0, 1][..]);
    let waits = select(&[u64::MAX, u64::MAX, 0, 50, 3000][..]);
    let wish = (
        0..CLIENTS,
        name(),
        select(accesses),
        select(ttls),
        prop::bool::weighted(0.2),
        prop::bool::weighted(0.15),
        waits,
    )
        .prop_map(
            |(client, name, access, ttl_ms, fixed, fair, wait_ms)| Wish {
                client,
                name,
                access,
                ttl_ms,
                fixed,
                fair,
                wait_ms,
            },
        );
    let spans = select(&[1, 1, 2, 6, 40, 90, 400, 1100, 1990, 3100][..]);
    let at_least = |level: Faults, weight: u32| if faults >= level { weight } else { 0 };
    let choices = [
        (20, wish.prop_map(Step::Arrive).boxed()),
        (
            16,
            (pick(), prop::bool::weighted(0.7), any::<bool>())
                .prop_map(|(caller, holders_only, awaited)| Step::Leave {
                    caller,
                    holders_only,
                    awaited,
                })
                .boxed(),
        ),
        (
            1,
            (pick(), select(&[50, 4000][..]))
                .prop_map(|(caller, millis)| Step::Keep { caller, millis })
                .boxed(),
        ),
        (
            2,
            pick().prop_map(|caller| Step::Downgrade { caller }).boxed(),
        ),
        (
            20,
            pick().prop_map(|packet| Step::Deliver { packet }).boxed(),
        ),
        (10, Just(Step::DeliverAll).boxed()),
        (12, Just(Step::ExchangeRequests).boxed()),
        (
            14,
            (spans, prop::option::weighted(0.3, 0..CLIENTS))
                .prop_map(|(millis, frozen)| Step::Pass { millis, frozen })
                .boxed(),
        ),
        (
            at_least(Faults::Losses, 5),
            (pick(), any::<bool>())
                .prop_map(|(packet, reported)| Step::Drop { packet, reported })
                .boxed(),
        ),
        (
            at_least(Faults::Losses, 4),
            pick().prop_map(|packet| Step::Duplicate { packet }).boxed(),
        ),
        (
            at_least(Faults::Force, 2),
            name().prop_map(|name| Step::Force { name }).boxed(),
        ),
    ];
    prop::strategy::Union::new_weighted(
        choices
            .into_iter()
            .filter(|(weight, _)| *weight > 0)
            .collect(),
    )
}
