//! Results as a picture: a panel of throughput bars for each workload that has a peer in it.

use crate::contender::Contender;
use crate::metric::{Metric, Summary, number};
use crate::results::{Results, Row};

const COLUMNS: usize = 2;
const MARGIN: f64 = 20.0;
const PANEL_WIDTH: f64 = 440.0;
const PANEL_HEADING: f64 = 42.0;
const LABEL_WIDTH: f64 = 80.0;
const BAR_WIDTH: f64 = 270.0;
const LINE: f64 = 19.0;

const STYLE: &str = "text{font:12px sans-serif;fill:#24292f} .title{font-size:17px;font-weight:bold} \
    .name{font-size:13px;font-weight:bold} .note{font-size:11px;fill:#57606a} .label{text-anchor:end} \
    .ours{fill:#0969da} .peer{fill:#afb8c1} line{stroke:#24292f}";

pub fn svg(results: &Results) -> String {
    let panels: Vec<(&Row, Vec<(Contender, Summary)>)> = results
        .rows
        .iter()
        .map(|row| (row, bars(row)))
        .filter(|(_, bars)| bars.iter().any(|(contender, _)| contender.is_peer()))
        .collect();
    let mut body = text(
        MARGIN,
        32.0,
        "title",
        "Operations a second (longer is better)",
    );
    let mut y = 48.0;
    for line in panels.chunks(COLUMNS) {
        for (column, (row, bars)) in line.iter().enumerate() {
            let x = MARGIN + column as f64 * PANEL_WIDTH;
            body += &format!(
                "<g transform=\"translate({x} {y})\">\n{}</g>\n",
                panel(row, bars)
            );
        }
        y += PANEL_HEADING
            + LINE
                * line
                    .iter()
                    .map(|(_, bars)| bars.len() as f64 + 0.6)
                    .fold(0.0, f64::max);
    }
    let legend =
        "Each panel has its own scale. A thin line spans the slowest and the fastest round.";
    for note in [legend].into_iter().chain(
        results
            .conditions
            .iter()
            .filter_map(|note| note.lines().next()),
    ) {
        y += 15.0;
        body += &text(MARGIN, y, "note", note);
    }
    let (width, height) = (
        2.0 * MARGIN + COLUMNS as f64 * PANEL_WIDTH,
        (y + MARGIN).ceil(),
    );
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\">\n\
         <style>{STYLE}</style>\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{body}</svg>\n"
    )
}

/// Fastest first.
fn bars(row: &Row) -> Vec<(Contender, Summary)> {
    let entries = row.entries.iter();
    let mut bars: Vec<_> = entries
        .filter_map(|entry| Some((entry.contender, entry.summary(Metric::OpsPerSecond)?)))
        .collect();
    bars.sort_by(|a, b| b.1.median.total_cmp(&a.1.median));
    bars
}

fn panel(row: &Row, bars: &[(Contender, Summary)]) -> String {
    let mut panel = text(0.0, 17.0, "name", &row.workload.name)
        + &text(0.0, 33.0, "note", &row.workload.description());
    let scale = BAR_WIDTH / bars.iter().map(|(_, speed)| speed.max).fold(1.0, f64::max);
    for (position, (contender, speed)) in bars.iter().enumerate() {
        let y = PANEL_HEADING + position as f64 * LINE;
        let class = if contender.is_peer() { "peer" } else { "ours" };
        let (width, min, max) = (
            speed.median * scale,
            LABEL_WIDTH + speed.min * scale,
            LABEL_WIDTH + speed.max * scale,
        );
        panel += &text(LABEL_WIDTH - 8.0, y + 11.0, "label", &contender.to_string());
        panel += &format!(
            "<rect class=\"{class}\" x=\"{LABEL_WIDTH}\" y=\"{y}\" width=\"{width:.1}\" height=\"14\"/>\n\
             <line x1=\"{min:.1}\" x2=\"{max:.1}\" y1=\"{0}\" y2=\"{0}\"/>\n",
            y + 7.0,
        );
        panel += &text(max + 6.0, y + 11.0, "value", &number(speed.median));
    }
    panel
}

fn text(x: f64, y: f64, class: &str, content: &str) -> String {
    let content = content.replace('&', "&amp;").replace('<', "&lt;");
    format!("<text class=\"{class}\" x=\"{x:.1}\" y=\"{y:.1}\">{content}</text>\n")
}
