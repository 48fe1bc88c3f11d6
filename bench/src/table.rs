//! Results as Markdown that also reads well in a terminal.

use std::collections::BTreeSet;

use crate::goal::{Bound, Verdict};
use crate::metric::{Metric, number};
use crate::results::{Results, Row};

pub fn markdown(results: &Results) -> String {
    let mut sections: Vec<String> = results.rows.iter().map(workload).collect();
    if !results.verdicts.is_empty() {
        sections.push(format!("## Goals\n\n{}", goals(&results.verdicts)));
    }
    sections.push(
        results
            .conditions
            .iter()
            .map(|condition| format!("- {condition}\n"))
            .collect(),
    );
    sections.join("\n")
}

fn workload(row: &Row) -> String {
    let rounds = row.entries.iter().flat_map(|entry| &entry.rounds);
    let metrics: BTreeSet<Metric> = rounds.flat_map(|figures| figures.keys().copied()).collect();
    let mut headings = vec!["Lock"];
    headings.extend(metrics.iter().map(|metric| metric.heading()));
    headings.push("Settings");
    let (mut lines, mut failures) = (Vec::new(), String::new());
    for entry in &row.entries {
        if let Some(failure) = &entry.failure {
            failures += &format!("\n**{} failed:** {failure}\n", entry.contender);
            continue;
        }
        let figures = metrics.iter().map(|&metric| shown(entry.summary(metric)));
        let settings: Vec<String> = entry
            .settings
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        lines.push(
            [entry.contender.to_string()]
                .into_iter()
                .chain(figures)
                .chain([settings.join(" ")])
                .collect(),
        );
    }
    format!(
        "## {}\n\n{}\n\n{}{failures}",
        row.workload.name,
        row.workload.description(),
        table(&headings, lines)
    )
}

fn goals(verdicts: &[Verdict]) -> String {
    let line = |verdict: &Verdict| {
        vec![
            verdict.workload.clone(),
            verdict.metric.heading().to_owned(),
            shown(verdict.ours.map(number)),
            shown(
                verdict
                    .against
                    .as_ref()
                    .map(|(name, theirs)| format!("{} ({name})", number(*theirs))),
            ),
            shown(verdict.ratio.map(|ratio| number(ratio) + "×")),
            shown(verdict.goal.map(|goal| match goal {
                Bound::AtLeast(least) => format!("≥ {}", number(least)),
                Bound::AtMost(most) => format!("≤ {}", number(most)),
            })),
            shown(verdict.met.map(|met| if met { "yes" } else { "NO" })),
        ]
    };
    let headings = [
        "Workload",
        "Measure",
        "lock-core",
        "Against",
        "Ratio",
        "Goal",
        "Met",
    ];
    table(&headings, verdicts.iter().map(line).collect())
}

fn shown(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn table(headings: &[&str], mut lines: Vec<Vec<String>>) -> String {
    if lines.is_empty() {
        return String::new();
    }
    lines.insert(0, headings.iter().map(ToString::to_string).collect());
    let width = |column: usize| {
        lines
            .iter()
            .map(|line| line[column].chars().count())
            .fold(0, usize::max)
    };
    let widths: Vec<usize> = (0..headings.len()).map(width).collect();
    lines.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
    let render = |line: &Vec<String>| {
        let cells: String = line
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("| {cell:width$} "))
            .collect();
        cells + "|\n"
    };
    lines.iter().map(render).collect()
}
