//! All that one invocation measured. The JSON file is this, and the table and the chart are made from it.

use serde::Serialize;

use crate::contender::Contender;
use crate::goal::Verdict;
use crate::metric::{Figures, Metric, Summary};
use crate::protocol::Settings;
use crate::workload::Workload;

#[derive(Serialize)]
pub struct Results {
    /// The machine, the server and the method's parameters, a sentence each.
    pub conditions: Vec<String>,
    pub verdicts: Vec<Verdict>,
    pub rows: Vec<Row>,
}

#[derive(Serialize)]
pub struct Row {
    pub workload: Workload,
    pub entries: Vec<Entry>,
}

/// One contender on one workload.
#[derive(Serialize)]
pub struct Entry {
    pub contender: Contender,
    pub settings: Settings,
    pub rounds: Vec<Figures>,
    pub failure: Option<String>,
}

impl Results {
    pub fn new(conditions: Vec<String>, rows: Vec<Row>) -> Self {
        let verdicts = rows
            .iter()
            .flat_map(|row| {
                row.workload
                    .goals
                    .iter()
                    .filter_map(|goal| goal.judge(row, &rows))
            })
            .collect();
        Self {
            conditions,
            verdicts,
            rows,
        }
    }

    pub fn failures(&self) -> usize {
        self.rows
            .iter()
            .flat_map(|row| &row.entries)
            .filter(|entry| entry.failure.is_some())
            .count()
    }
}

impl Row {
    pub fn entry(&self, contender: Contender) -> Option<&Entry> {
        self.entries
            .iter()
            .find(|entry| entry.contender == contender)
    }

    pub fn median(&self, contender: Contender, metric: Metric) -> Option<f64> {
        Some(self.entry(contender)?.summary(metric)?.median)
    }
}

impl Entry {
    /// A contender that failed in any run has no figures.
    pub fn summary(&self, metric: Metric) -> Option<Summary> {
        Summary::of(&self.rounds, metric).filter(|_| self.failure.is_none())
    }
}
