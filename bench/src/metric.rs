//! What is measured, and how rounds are summarised.

use std::collections::BTreeMap;

use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    OpsPerSecond,
    WaitP50Ms,
    WaitP99Ms,
    LongestWaitMs,
    RequestsPerOp,
    RequestsPerSecond,
    /// Clients and Redis together.
    CpuUsPerOp,
    RedisCpuPercent,
    ClientCpuPercent,
    MibPerProcess,
    BytesPerLock,
    Lost,
}

impl Metric {
    pub fn heading(self) -> &'static str {
        match self {
            Self::OpsPerSecond => "Ops/s",
            Self::WaitP50Ms => "Wait p50, ms",
            Self::WaitP99Ms => "Wait p99, ms",
            Self::LongestWaitMs => "Longest wait, ms",
            Self::RequestsPerOp => "Requests/op",
            Self::RequestsPerSecond => "Requests/s",
            Self::CpuUsPerOp => "CPU µs/op",
            Self::RedisCpuPercent => "Redis CPU, %",
            Self::ClientCpuPercent => "Client CPU, %",
            Self::MibPerProcess => "MiB/process",
            Self::BytesPerLock => "Bytes/lock",
            Self::Lost => "Locks lost",
        }
    }

    /// `value`, signed so that more is better.
    pub fn merit(self, value: f64) -> f64 {
        if self == Self::OpsPerSecond {
            value
        } else {
            -value
        }
    }
}

/// The figures of one run.
pub type Figures = BTreeMap<Metric, f64>;

/// One metric over several rounds.
#[derive(Clone, Copy, Serialize)]
pub struct Summary {
    pub median: f64,
    pub min: f64,
    pub max: f64,
}

impl Summary {
    pub fn of(rounds: &[Figures], metric: Metric) -> Option<Self> {
        let mut values: Vec<f64> = rounds
            .iter()
            .filter_map(|round| round.get(&metric))
            .copied()
            .collect();
        // One lost lock is a failure that a median must not hide.
        let middle = if metric == Metric::Lost { 1.0 } else { 0.5 };
        Some(Self {
            median: quantile(&mut values, middle)?,
            min: quantile(&mut values, 0.0)?,
            max: quantile(&mut values, 1.0)?,
        })
    }
}

impl std::fmt::Display for Summary {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}", number(self.median))?;
        let spread = 50.0 * (self.max - self.min) / self.median;
        if spread.is_finite() && spread >= 0.5 {
            write!(f, " ±{spread:.0}%")?;
        }
        Ok(())
    }
}

/// The quantile `q` of `values`, interpolated between neighbours. Sorts them.
pub fn quantile(values: &mut [f64], q: f64) -> Option<f64> {
    values.sort_unstable_by(f64::total_cmp);
    let rank = q * values.len().checked_sub(1)? as f64;
    let (below, above) = (values[rank.floor() as usize], values[rank.ceil() as usize]);
    Some(below + (above - below) * rank.fract())
}

/// `value` to three significant digits, or whole with separators from 100 up.
pub fn number(value: f64) -> String {
    if value != 0.0 && value.abs() < 100.0 {
        let decimals = (2.0 - value.abs().log10().floor()).min(5.0) as usize;
        let text = format!("{value:.decimals$}");
        return text.trim_end_matches('0').trim_end_matches('.').to_owned();
    }
    let mut text = format!("{value:.0}");
    for position in (1..text.len().saturating_sub(2)).rev().step_by(3) {
        text.insert(position, ',');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits() {
        let shown = [0.0, 0.01234, 10.0, 99.99, 455.4, 7900.0, 1_219_000.0].map(number);
        assert_eq!(
            shown,
            ["0", "0.0123", "10", "100", "455", "7,900", "1,219,000"]
        );
    }

    #[test]
    fn a_summary_is_the_median_and_half_the_range() {
        let rounds =
            [130.0, 90.0, 100.0].map(|value| Figures::from([(Metric::OpsPerSecond, value)]));
        assert_eq!(
            Summary::of(&rounds, Metric::OpsPerSecond)
                .unwrap()
                .to_string(),
            "100 ±20%"
        );
        assert!(Summary::of(&rounds, Metric::Lost).is_none());
    }
}
