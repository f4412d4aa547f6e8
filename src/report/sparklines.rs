//! Database load and latency histograms, one line of text for each strategy.

use super::log_axis::{LogAxis, log_height};
use super::{Block, Tone};
use crate::experiment::{Contender, Point, Results};
use crate::metrics::Metric;
use crate::units::Time;
use crate::units::words::grouped;
use itertools::Itertools;

const COLUMNS: usize = 60;
const LONGEST_LABEL: usize = 27;

pub fn blocks(results: &Results) -> Vec<Block> {
    let width = results
        .contenders
        .iter()
        .map(|contender| contender.label.chars().count())
        .max()
        .unwrap_or(0)
        .min(LONGEST_LABEL);
    let line = |label: &str, rest: String| {
        // A long label takes a line of its own rather than be cut, since two may differ only at their ends.
        let overlong = (label.chars().count() > width).then(|| (label.to_string(), Tone::Plain));
        let own = format!("{:width$}  {rest}", if overlong.is_some() { "" } else { label });
        overlong.into_iter().chain([(own.trim_end().into(), if label.is_empty() { Tone::Faint } else { Tone::Plain })])
    };
    let drawing = |row: &dyn Fn(&Contender) -> String, axis| {
        let rows = results.contenders.iter().flat_map(|contender| line(&contender.label, row(contender)));
        Block::Drawing(rows.chain(line("", axis)).collect())
    };

    let fields = &results.scenario.fields;
    let which = if fields.runs.0 > 1 { format!(", seed {}", fields.seed.0) } else { String::new() };
    let top = results
        .contenders
        .iter()
        .flat_map(|contender| &contender.points)
        .filter_map(|point| Some(point.db_load?.value))
        .fold(0.0, f64::max);
    let load = |contender: &Contender| {
        let peaks = (0..COLUMNS).map(|column| peak_load(results, contender, column)).collect_vec();
        let peak = peaks.iter().copied().fold(0.0, f64::max);
        format!("{}  {}", peaks.into_iter().map(|load| bar(load, top)).collect::<String>(), grouped(peak))
    };
    let ticks = (0..=4).map(|quarter| {
        (quarter * COLUMNS / 4, Time::start_of(fields.duration.seconds_begun()).times(quarter as f64 / 4.0))
    });
    let mut blocks = vec![
        Block::Heading(format!("Database load over time (queries at once, log scale{which})")),
        drawing(&load, axis(ticks)),
    ];

    if let Some(scale) = LogAxis::fitting(results, COLUMNS) {
        let histogram = |contender: &Contender| {
            let counts = scale.counts(contender);
            let total = counts.iter().sum::<u64>() as f64;
            let slowest = contender.summaries().filter_map(|run| run[Metric::Max]).reduce(f64::max);
            format!(
                "{}  {}",
                counts.into_iter().map(|count| bar(count as f64, total)).collect::<String>(),
                Metric::Max.show(slowest)
            )
        };
        let pooled = if fields.runs.0 > 1 { " of all runs" } else { "" };
        let ticks = (0..=scale.bins()).step_by(scale.bins_per_decade).map(|bin| (bin, scale.edge(bin)));
        blocks.extend([
            Block::Heading(format!("Latency (requests{pooled}, log scale; then the slowest)")),
            drawing(&histogram, axis(ticks)),
        ]);
    }
    blocks
}

/// The highest load in the seconds that a column covers.
fn peak_load(results: &Results, contender: &Contender, column: usize) -> f64 {
    let seconds = results.scenario.fields.duration.seconds_begun();
    let (seconds, per_point) = (seconds as usize, Point::seconds_in_each(seconds) as usize);
    let [first, end] = [column, column + 1].map(|edge| edge * seconds / COLUMNS / per_point);
    let end = if column + 1 == COLUMNS { contender.points.len() } else { end.max(first + 1) };
    contender.points[first..end].iter().filter_map(|point| Some(point.db_load?.value)).fold(0.0, f64::max)
}

fn bar(value: f64, top: f64) -> char {
    // A full block would run into the line above.
    const BARS: [char; 8] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇'];
    BARS[((log_height(value, top) * 7.0).ceil() as usize).min(7)]
}

fn axis(ticks: impl Iterator<Item = (usize, Time)>) -> String {
    ticks.fold(String::new(), |line, (column, at)| {
        if line.len() < column || column == 0 { format!("{line:column$}{}", at.rounded()) } else { line }
    })
}
