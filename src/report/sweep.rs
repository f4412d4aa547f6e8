//! A sweep's table and rows.

use super::document::heading;
use super::records::{summary_columns, summary_values};
use super::{Block, Cell, Table, Tone};
use crate::experiment::Grid;
use crate::metrics::{Metric, Row, Summary};
use crate::scenario::Scenario;
use crate::units::words::counted;
use serde_json::Value;

pub const METRICS: [Metric; 6] =
    [Metric::DbQueries, Metric::DbPeakLoad, Metric::ErrorRate, Metric::P99, Metric::WorstP99, Metric::BadSeconds];

/// One strategy's medians of [`METRICS`] at one point: all that is kept of its runs.
pub struct Sample {
    pub point: usize,
    /// Its place in [`Digest::strategies`].
    pub strategy: usize,
    pub values: [Option<f64>; METRICS.len()],
}

#[derive(Default)]
pub struct Digest {
    pub strategies: Vec<String>,
    pub samples: Vec<Sample>,
    /// The runs behind the last sample.
    runs: Vec<Summary>,
}

impl Digest {
    /// The runs of one point and strategy must come together. `is_last` marks the last of them.
    pub fn add(&mut self, point: usize, row: Row, is_last: bool) {
        self.runs.push(row.summary);
        if is_last {
            let strategy =
                self.strategies.iter().position(|known| *known == row.strategy).unwrap_or(self.strategies.len());
            self.strategies.resize(self.strategies.len().max(strategy + 1), row.strategy);
            let typical = Summary::typical(std::mem::take(&mut self.runs).iter());
            self.samples.push(Sample { point, strategy, values: METRICS.map(|metric| typical[metric]) });
        }
    }

    pub fn table(&self, grid: &Grid) -> Table {
        let mut table =
            Table::new(grid.axes.iter().map(|axis| axis.field.as_str()).chain(["strategy"]), METRICS.map(heading));
        for sample in &self.samples {
            let mut summary = Summary::default();
            METRICS.into_iter().zip(sample.values).for_each(|(metric, value)| summary[metric] = value);
            let names = grid.values(sample.point).into_iter().chain([self.strategies[sample.strategy].as_str()]);
            table
                .rows
                .push(names.map(Cell::from).chain(METRICS.map(|metric| Cell::metric(&summary, metric))).collect());
        }
        table
    }
}

pub fn introduction(scenario: &Scenario, grid: &Grid) -> Vec<Block> {
    let shard =
        if grid.shard.of > 1 { format!(", shard {} of {}", grid.shard.number, grid.shard.of) } else { String::new() };
    let title =
        Block::Title(format!("{}: sweep of {}{shard}", scenario.name(), counted(grid.size as f64, "point", "points")));
    let runs = scenario.fields.runs.0;
    [title]
        .into_iter()
        .chain((runs > 1).then(|| Block::Text(format!("Each figure is the median of {runs} runs."), Tone::Faint)))
        .collect()
}

pub fn columns(grid: &Grid) -> Vec<String> {
    grid.axes.iter().map(|axis| axis.field.clone()).chain(summary_columns()).collect()
}

pub fn values(grid: &Grid, point: usize, row: &Row) -> Vec<Value> {
    grid.values(point).into_iter().map(field_value).chain(summary_values(row)).collect()
}

/// A number as a number, and anything else as it was typed.
pub fn field_value(text: &str) -> Value {
    match text.parse() {
        Ok(toml::Value::Integer(whole)) => whole.into(),
        Ok(toml::Value::Float(number)) => number.into(),
        _ => text.into(),
    }
}
