//! The clients, the network and the store of one run.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use tokio::sync::oneshot;

use super::steps::{CLIENTS, Faults, NAMES, Plan, Step, Wish};
use crate::clock::Moment;
use crate::engine::context::Verdict;
use crate::engine::gates::Gates;
use crate::engine::{Change, Kind, Terms, Ticket};
use crate::store::memory::ledger::Ledger;
use crate::store::{Access, Event, Failure, Name, Op, Owner, Reply, Request};

pub(super) const RESPONSE_TIMEOUT: Duration = Duration::from_secs(1);

/// Enough for every abandoned hold in a queue to expire in turn.
const TIME_TO_HEAL: Duration = Duration::from_secs(900);

pub(super) type Checked<T = ()> = Result<T, TestCaseError>;

#[derive(Clone)]
enum Packet {
    ToStore(usize, Request),
    ToClient(usize, Event),
}

pub(super) struct Caller {
    pub(super) wish: Wish,
    pub(super) ticket: Arc<Ticket>,
    /// By the store's clock, and by its own.
    pub(super) arrived: (Moment, Moment),
    pub(super) waiting: Option<oneshot::Receiver<Verdict>>,
    pub(super) keeping: Option<(oneshot::Receiver<Verdict>, Moment)>,
}

#[derive(Default)]
pub(super) struct History {
    pub(super) last_token: u64,
    /// When the store last had the name taken.
    pub(super) taken_at: Option<Moment>,
    pub(super) kept_until: Moment,
    pub(super) forced: BTreeSet<(usize, Owner)>,
}

pub(super) struct World {
    /// The store's clock.
    pub(super) now: Moment,
    pub(super) ledger: Ledger,
    pub(super) callers: Vec<Caller>,
    pub(super) histories: [History; NAMES.len()],
    pub(super) entries: usize,
    clock_rates: [u64; CLIENTS],
    clients: Vec<Gates>,
    packets: Vec<Packet>,
    leaving: Vec<(usize, Arc<Ticket>, oneshot::Receiver<Verdict>)>,
}

impl World {
    /// Returns how many callers entered.
    pub(super) fn run(plan: &Plan, faults: Faults) -> Checked<usize> {
        let mut world = Self {
            now: Moment(0) + Duration::from_secs(1),
            ledger: Ledger::default(),
            callers: Vec::new(),
            histories: Default::default(),
            entries: 0,
            clock_rates: plan.clock_rates,
            clients: (0..CLIENTS).map(|_| Gates::new(RESPONSE_TIMEOUT)).collect(),
            packets: Vec::new(),
            leaving: Vec::new(),
        };
        plan.steps.iter().try_for_each(|step| world.take(*step))?;
        world.heal(faults)?;
        Ok(world.entries)
    }

    pub(super) fn clock(&self, client: usize) -> Moment {
        Moment(self.now.0 / 1000 * self.clock_rates[client] + client as u64 * 3_600_000_000_000)
    }

    pub(super) fn act<T>(&mut self, client: usize, event: impl FnOnce(&mut Gates) -> T) -> T {
        let now = self.clock(client);
        let gates = &mut self.clients[client];
        gates.advance(now);
        let result = event(gates);
        let actions = gates.take_actions();
        for (caller, verdict) in actions.verdicts {
            let _ = caller.send(verdict);
        }
        self.packets.extend(
            actions
                .requests
                .into_iter()
                .map(|request| Packet::ToStore(client, request)),
        );
        result
    }

    /// Who has the name in the store.
    pub(super) fn holders(&mut self, name: usize) -> BTreeSet<(usize, Owner)> {
        self.ledger.holders(NAMES[name], self.now).collect()
    }

    fn take(&mut self, step: Step) -> Checked {
        let pick = |choice: usize, among: usize| choice.checked_rem(among);
        let holders =
            Vec::from_iter((0..self.callers.len()).filter(|i| self.callers[*i].waiting.is_none()));
        let holder = |choice| pick(choice, holders.len()).map(|index| holders[index]);
        match step {
            Step::Arrive(wish) => self.arrive(wish),
            Step::Leave {
                caller,
                holders_only,
                awaited,
            } => {
                if let Some(index) = if holders_only {
                    holder(caller)
                } else {
                    pick(caller, self.callers.len())
                } {
                    self.leave(index, awaited);
                }
                if !holders_only && let Some((client, ticket, verdict)) = self.leaving.pop() {
                    drop(verdict);
                    self.act(client, |gates| {
                        gates.with(&ticket.name, |gate, cx| gate.abandon_release(&ticket, cx))
                    });
                }
            }
            Step::Keep { caller, millis } => {
                if let Some(index) = holder(caller) {
                    let span = Duration::from_millis(millis);
                    let verdict = self.change(index, Change::KeepFor(span));
                    // By the slowest and the fastest clock.
                    self.callers[index].keeping = Some((verdict, self.now + span * 98 / 100));
                }
            }
            Step::Downgrade { caller } => {
                if let Some(index) =
                    holder(caller).filter(|index| self.callers[*index].wish.access.is_exclusive())
                {
                    self.callers[index].wish.access = Access::Read;
                    drop(self.change(index, Change::Downgrade));
                }
            }
            Step::Deliver { packet } => {
                if let Some(index) = pick(packet, self.packets.len()) {
                    let packet = self.packets.remove(index);
                    self.deliver(packet)?;
                }
            }
            Step::DeliverAll => self.deliver_all()?,
            Step::ExchangeRequests => {
                let is_notice =
                    |packet: &Packet| matches!(packet, Packet::ToClient(_, Event::Notice(..)));
                self.deliver_until_quiet(|packet| !is_notice(packet))?;
            }
            Step::Drop { packet, reported } => {
                match pick(packet, self.packets.len()).map(|i| self.packets.remove(i)) {
                    Some(
                        Packet::ToStore(client, request)
                        | Packet::ToClient(client, Event::Answer(request, _)),
                    ) if reported => {
                        let failure = Event::Answer(request, Err(Failure::silence(Duration::ZERO)));
                        self.packets.push(Packet::ToClient(client, failure));
                    }
                    _ => {}
                }
            }
            Step::Duplicate { packet } => {
                let copy =
                    pick(packet, self.packets.len()).map(|index| self.packets[index].clone());
                self.packets.extend(copy);
            }
            Step::Pass { millis, frozen } => self.pass(Duration::from_millis(millis), frozen)?,
            Step::Force { name } => {
                let holders = self.holders(name);
                self.histories[name].forced.extend(holders);
                self.histories[name].kept_until = Moment::default();
                self.callers
                    .iter_mut()
                    .for_each(|caller| caller.keeping = None);
                let request = Request {
                    name: NAMES[name].into(),
                    owner: 0,
                    attempt: 0,
                    sent: self.now,
                    op: Op::ForceUnlock,
                };
                self.execute(CLIENTS, &request);
            }
        }
        self.check()
    }

    fn arrive(&mut self, wish: Wish) {
        let arrived = (self.now, self.clock(wish.client));
        let terms = Terms {
            kind: Kind {
                access: wish.access,
                ttl: Duration::from_millis(wish.ttl_ms),
            },
            fair: wish.fair,
            deadline: arrived.1 + Duration::from_millis(wish.wait_ms),
            max_waiters: usize::MAX,
        };
        let (caller, verdict) = oneshot::channel();
        let (ticket, _) = self.act(wish.client, |gates| {
            gates.arrive(&Name::from(NAMES[wish.name]), terms, caller)
        });
        self.callers.push(Caller {
            wish,
            ticket,
            arrived,
            waiting: Some(verdict),
            keeping: None,
        });
    }

    fn leave(&mut self, index: usize, awaited: bool) {
        let Caller { wish, ticket, .. } = self.callers.remove(index);
        let (caller, verdict) = oneshot::channel();
        self.act(wish.client, |gates| {
            gates.with(&ticket.name, |gate, cx| {
                gate.leave(&ticket, awaited.then_some(caller), cx)
            })
        });
        if awaited {
            self.leaving.push((wish.client, ticket, verdict));
        }
    }

    fn change(&mut self, index: usize, change: Change) -> oneshot::Receiver<Verdict> {
        let (client, ticket) = (
            self.callers[index].wish.client,
            self.callers[index].ticket.clone(),
        );
        let (caller, verdict) = oneshot::channel();
        self.act(client, |gates| {
            gates.with(&ticket.name, |gate, cx| {
                gate.change(&ticket, change, caller, cx)
            })
        });
        verdict
    }

    fn execute(&mut self, client: usize, request: &Request) -> Reply {
        let reply = self.ledger.apply(client, request, self.now);
        let notices = self.ledger.notices.drain(..);
        self.packets.extend(
            notices.map(|(to, name, notice)| Packet::ToClient(to, Event::Notice(name, notice))),
        );
        reply
    }

    fn deliver(&mut self, packet: Packet) -> Checked {
        match packet {
            Packet::ToStore(client, request) => {
                let reply = self.execute(client, &request);
                self.packets
                    .push(Packet::ToClient(client, Event::Answer(request, Ok(reply))));
            }
            Packet::ToClient(client, event) => self.act(client, |gates| gates.handle(event)),
        }
        self.check()
    }

    fn deliver_all(&mut self) -> Checked {
        std::mem::take(&mut self.packets)
            .into_iter()
            .try_for_each(|packet| self.deliver(packet))
    }

    fn deliver_until_quiet(&mut self, which: impl Fn(&Packet) -> bool) -> Checked {
        for _ in 0..2000 {
            let Some(index) = self.packets.iter().position(&which) else {
                return Ok(());
            };
            let packet = self.packets.remove(index);
            self.deliver(packet)?;
        }
        Err(TestCaseError::fail(
            "requests go on for ever with no time passing",
        ))
    }

    fn pass(&mut self, span: Duration, frozen: Option<usize>) -> Checked {
        self.check()?;
        self.now = self.now + span;
        for client in (0..CLIENTS).filter(|client| Some(*client) != frozen) {
            self.act(client, |gates| gates.fire_timers(|_| false));
            self.check()?;
            self.check_waits(client)?;
        }
        Ok(())
    }

    /// With a good network and holders that leave, everyone is served and nothing remains.
    fn heal(&mut self, faults: Faults) -> Checked {
        let give_up = self.now + TIME_TO_HEAL;
        loop {
            self.deliver_until_quiet(|_| true)?;
            if let Some(index) = self
                .callers
                .iter()
                .position(|caller| caller.waiting.is_none())
            {
                self.leave(index, index % 2 == 0);
                self.check()?;
            } else if self.clients.iter().all(Gates::is_idle) {
                break;
            } else {
                prop_assert!(
                    self.now < give_up,
                    "{} callers are stranded",
                    self.callers.len()
                );
                self.pass(Duration::from_millis(250), None)?;
            }
        }
        prop_assert!(self.callers.is_empty(), "a waiter was forgotten");
        prop_assert!(
            self.clients
                .iter()
                .all(|gates| gates.next_timer() == Moment::NEVER),
            "a timer is left"
        );
        for (.., verdict) in &mut self.leaving {
            prop_assert!(verdict.try_recv().is_ok(), "a release was never answered");
        }
        // Unless packets were lost, nothing is left to expire but seals and minimum holds.
        let expiry = Duration::from_secs(if faults == Faults::Delays { 5 } else { 31 });
        self.ledger.sweep(self.now + expiry);
        prop_assert!(self.ledger.is_empty(), "something is left in the store");
        Ok(())
    }
}
