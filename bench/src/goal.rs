//! Goals, and whether a run's results meet them.

use serde::Serialize;

use crate::contender::Contender;
use crate::metric::Metric;
use crate::results::Row;

/// A bound on this library's figure, as a multiple of another figure.
#[derive(Clone)]
pub struct Goal {
    metric: Metric,
    bound: Option<Bound>,
    pub against: Against,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

#[derive(Clone, PartialEq)]
pub enum Against {
    /// The peer with the best median of this metric.
    BestPeer,
    Contender(Contender),
    /// This library on another workload.
    Workload(String),
    /// The throughput of the work alone, one holder at a time.
    WorkLimit,
    /// The bound is on the figure itself.
    Nothing,
}

#[derive(Serialize)]
pub struct Verdict {
    pub workload: String,
    pub metric: Metric,
    /// `None` if this library failed, or finished nothing.
    pub ours: Option<f64>,
    /// A name and its figure.
    pub against: Option<(String, f64)>,
    pub ratio: Option<f64>,
    pub goal: Option<Bound>,
    pub met: Option<bool>,
}

impl Goal {
    pub fn at_least(metric: Metric, times: f64, against: Against) -> Self {
        Self {
            metric,
            bound: Some(Bound::AtLeast(times)),
            against,
        }
    }

    pub fn at_most(metric: Metric, times: f64, against: Against) -> Self {
        Self {
            metric,
            bound: Some(Bound::AtMost(times)),
            against,
        }
    }

    /// A ratio that is reported, with no bound.
    pub fn shown(metric: Metric, against: Against) -> Self {
        Self {
            metric,
            bound: None,
            against,
        }
    }

    /// `None` if this library did not run `row`. A goal with nothing to compare against is neither met nor missed.
    pub fn judge(&self, row: &Row, rows: &[Row]) -> Option<Verdict> {
        let metric = self.metric;
        let ours = row
            .entry(Contender::LockCore)?
            .summary(metric)
            .map(|summary| summary.median);
        let named =
            |contender: Contender| Some((contender.to_string(), row.median(contender, metric)?));
        let against = match &self.against {
            Against::BestPeer => row
                .entries
                .iter()
                .filter(|entry| entry.contender.is_peer())
                .filter_map(|entry| named(entry.contender))
                .max_by(|a, b| metric.merit(a.1).total_cmp(&metric.merit(b.1))),
            Against::Contender(contender) => named(*contender),
            Against::Workload(name) => rows
                .iter()
                .find(|other| other.workload.name == *name)
                .and_then(|other| Some((name.clone(), other.median(Contender::LockCore, metric)?))),
            Against::WorkLimit => Some((
                "the limit".to_owned(),
                1e6 / f64::from(row.workload.load.work_us),
            )),
            Against::Nothing => None,
        };
        let against = against.filter(|(_, theirs)| theirs.is_normal());
        let ratio = ours
            .zip(against.as_ref())
            .map(|(ours, (_, theirs))| ours / theirs);
        let judged = if self.against == Against::Nothing {
            ours
        } else {
            ratio
        };
        if judged.is_none() && self.bound.is_none() {
            return None;
        }
        let met = self.bound.zip(judged).map(|(bound, judged)| match bound {
            Bound::AtLeast(least) => judged >= least,
            Bound::AtMost(most) => judged <= most,
        });
        let met = if ours.is_some() { met } else { Some(false) };
        Some(Verdict {
            workload: row.workload.name.clone(),
            metric,
            ours,
            against,
            ratio,
            goal: self.bound,
            met,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::Entry;

    fn row(metric: Metric, figures: &[(Contender, f64)]) -> Row {
        let entry = |&(contender, value): &(Contender, f64)| Entry {
            contender,
            settings: Default::default(),
            rounds: vec![[(metric, value)].into()],
            failure: None,
        };
        Row {
            workload: crate::workload::distinct("row", 1),
            entries: figures.iter().map(entry).collect(),
        }
    }

    #[test]
    fn the_best_peer_depends_on_the_metric() {
        let figures = [
            (Contender::LockCore, 20.0),
            (Contender::Rslock, 5.0),
            (Contender::SetNx, 10.0),
        ];
        let judge = |goal: Goal| {
            let verdict = goal.judge(&row(goal.metric, &figures), &[]).unwrap();
            (verdict.ratio, verdict.met)
        };
        assert_eq!(
            judge(Goal::at_least(Metric::OpsPerSecond, 2.0, Against::BestPeer)),
            (Some(2.0), Some(true))
        );
        assert_eq!(
            judge(Goal::at_most(Metric::LongestWaitMs, 2.0, Against::BestPeer)),
            (Some(4.0), Some(false))
        );
    }

    #[test]
    fn a_failed_run_misses_its_goal() {
        let mut failed = row(Metric::Lost, &[(Contender::LockCore, 0.0)]);
        failed.entries[0].failure = Some("exclusion violated".to_owned());
        let goal = Goal::at_most(Metric::Lost, 0.0, Against::Nothing);
        assert_eq!(goal.judge(&failed, &[]).unwrap().met, Some(false));
    }

    #[test]
    fn a_goal_is_not_met_by_leaving_the_peers_out() {
        let alone = row(Metric::OpsPerSecond, &[(Contender::LockCore, 20.0)]);
        let goal = Goal::at_least(Metric::OpsPerSecond, 2.0, Against::BestPeer);
        assert_eq!(goal.judge(&alone, &[]).unwrap().met, None);
    }
}
