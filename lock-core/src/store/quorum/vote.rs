//! Collects the servers' answers to one question, for no longer than it takes to decide it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::timeout;

use super::member::{Answer, Member};
use crate::store::{Effect, Failure, Fault, Reply};

/// How long a vote that a majority has left open waits for another healthy server.
const STRAGGLER_WAIT: Duration = Duration::from_millis(100);

/// One server's way to answer.
pub(super) struct Ballot(usize, UnboundedSender<(usize, Option<Answer>)>);

impl Ballot {
    pub(super) fn cast(self, answer: Answer) {
        let _ = self.1.send((self.0, Some(answer)));
    }

    /// The server was not asked, and lacks the hold. That counts as `Gone`, but not as a sign that
    /// the server is up.
    pub(super) fn abstain(self) {
        let _ = self.1.send((self.0, None));
    }

    pub(super) fn is_moot(&self) -> bool {
        self.1.is_closed()
    }
}

pub(super) struct Vote {
    members: Arc<[Arc<Member>]>,
    ballots: UnboundedReceiver<(usize, Option<Answer>)>,
    answers: Vec<Option<Answer>>,
    abstentions: usize,
}

impl Vote {
    /// Asks the `voters` at once, each in a task that outlives the vote. The others abstain.
    pub(super) fn open<F>(
        members: &Arc<[Arc<Member>]>,
        voters: impl Fn(usize) -> bool,
        mut ask: impl FnMut(usize, Ballot) -> F,
    ) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (sender, ballots) = unbounded_channel();
        for index in 0..members.len() {
            let ballot = Ballot(index, sender.clone());
            match voters(index) {
                true => drop(tokio::spawn(ask(index, ballot))),
                false => ballot.abstain(),
            }
        }
        Self {
            members: members.clone(),
            ballots,
            answers: vec![None; members.len()],
            abstentions: 0,
        }
    }

    /// Whether a majority is in `favour`. If not, every healthy server has had its say.
    pub(super) async fn carried(&mut self, favour: impl Fn(&Reply) -> bool) -> bool {
        while self.count(&favour) < self.majority() {
            let ballot = if self.blocks(self.failures().count() + self.abstentions) {
                None
            } else if !self.is_quorate() {
                self.ballots.recv().await
            } else if self.silent().all(Member::is_suspect) {
                None
            } else if let Ok(ballot) = timeout(STRAGGLER_WAIT, self.ballots.recv()).await {
                ballot
            } else {
                self.silent().for_each(Member::suspect);
                None
            };
            let Some((index, answer)) = ballot else {
                return false;
            };
            self.abstentions += usize::from(answer.is_none());
            self.answers[index] = answer.or(Some(Ok(Reply::Gone)));
        }
        true
    }

    pub(super) fn majority(&self) -> usize {
        self.members.len() / 2 + 1
    }

    pub(super) fn is_quorate(&self) -> bool {
        self.replies().count() - self.abstentions >= self.majority()
    }

    /// Whether this many servers leave the others short of a majority.
    pub(super) fn blocks(&self, servers: usize) -> bool {
        self.members.len() - servers < self.majority()
    }

    pub(super) fn replies(&self) -> impl Iterator<Item = &Reply> {
        self.answers.iter().flatten().flatten()
    }

    pub(super) fn count(&self, which: impl Fn(&Reply) -> bool) -> usize {
        self.replies().filter(|reply| which(reply)).count()
    }

    /// Why there was no majority. It is permanent only if permanent failures alone rule one out.
    pub(super) fn failure(&self, effect: Effect) -> Failure {
        let permanent = Vec::from_iter(
            self.failures()
                .filter(|failure| failure.fault != Fault::Transient),
        );
        if let Some(failure) = permanent.first().filter(|_| self.blocks(permanent.len())) {
            return (*failure).clone();
        }
        let outages = self.members.iter().filter_map(|member| member.outage());
        let cause = self.failures().cloned().chain(outages).next();
        let cause = cause.map_or("too slow".into(), |failure| failure.cause.to_string());
        let message = format_args!(
            "no majority of the {} servers agreed: {cause}",
            self.members.len()
        );
        Failure::new(Fault::Transient, effect, message)
    }

    fn silent(&self) -> impl Iterator<Item = &Member> {
        let members = self.members.iter().zip(&self.answers);
        members.filter_map(|(member, answer)| answer.is_none().then_some(&**member))
    }

    fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.answers
            .iter()
            .flatten()
            .filter_map(|answer| answer.as_ref().err())
    }
}
