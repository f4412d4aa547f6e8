//! A sweep's table and rows.

use super::document::heading;
use super::records::{summary_columns, summary_values};
use super::{Block, Cell, Table, Tone};
use crate::experiment::Grid;
use crate::metrics::{Gap, Metric, Row, Summary};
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
    /// Whether every run was.
    pub is_tested: bool,
}

#[derive(Default)]
pub struct Digest {
    pub strategies: Vec<String>,
    pub samples: Vec<Sample>,
    /// The runs behind the last sample.
    runs: Vec<Summary>,
    first_gap: Option<Gap>,
}

impl Digest {
    /// The runs of one point and strategy must come together. `is_last` marks the last of them.
    pub fn add(&mut self, point: usize, row: Row, is_last: bool) {
        self.runs.push(row.summary);
        self.first_gap = self.first_gap.take().or(row.gap);
        if is_last {
            let strategy =
                self.strategies.iter().position(|known| *known == row.strategy).unwrap_or(self.strategies.len());
            self.strategies.resize(self.strategies.len().max(strategy + 1), row.strategy);
            let typical = Summary::typical(std::mem::take(&mut self.runs).iter());
            self.samples.push(Sample {
                point,
                strategy,
                values: METRICS.map(|metric| typical[metric]),
                is_tested: typical.is_tested(),
            });
        }
    }

    pub fn blocks(&self, grid: &Grid) -> Vec<Block> {
        let names = grid.axes.iter().map(|axis| axis.field.as_str()).chain(["strategy"]);
        let mut table = Table::new(names, METRICS.map(heading).into_iter().chain(self.first_gap.iter().map(|_| "")));
        for sample in &self.samples {
            let mut summary = Summary::default();
            for (metric, value) in METRICS.into_iter().zip(sample.values) {
                summary[metric] = value;
            }
            let names = grid.values(sample.point).into_iter().chain([self.strategies[sample.strategy].as_str()]);
            let mark =
                self.first_gap.iter().map(|_| Cell::new(if sample.is_tested { "" } else { "not tested" }, Tone::Bad));
            let figures = METRICS.map(|metric| Cell::metric(&summary, metric));
            table.rows.push(names.map(Cell::from).chain(figures).chain(mark).collect());
        }
        [Block::Table(table)].into_iter().chain(self.warning()).collect()
    }

    pub fn warning(&self) -> Option<Block> {
        let count = self.samples.iter().filter(|sample| !sample.is_tested).count();
        let (rows, gap) = (counted(count as f64, "row was", "rows were"), self.first_gap.as_ref()?.explain());
        Some(Block::Bullets(vec![format!("{rows} not tested, and so can prove nothing. In the first, {gap}.")]))
    }
}

pub fn introduction(scenario: &Scenario, grid: &Grid) -> Vec<Block> {
    let shard =
        if grid.shard.of > 1 { format!(", shard {} of {}", grid.shard.number, grid.shard.of) } else { String::new() };
    let title =
        Block::Title(format!("{}: sweep of {}{shard}", scenario.name(), counted(grid.size as f64, "point", "points")));
    let runs = scenario.fields.runs.0;
    let varied: Vec<&str> = grid.axes.iter().map(|axis| axis.field.as_str()).collect();
    [title]
        .into_iter()
        .chain((runs > 1).then(|| Block::Text(format!("Each figure is the median of {runs} runs."), Tone::Faint)))
        .chain(super::results::variants(scenario.setups.iter().map(|setup| &**setup), &varied))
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
