//! A sweep's table and rows.

use super::records::{summary_columns, summary_values};
use super::{Block, Cell, Table, Tone, sweep_answer, terminal};
use crate::experiment::{Axis, Grid, Scale, read_amount};
use crate::metrics::Figure::{self, Of};
use crate::metrics::{Gap, Metric, Row, Spread, Summary};
use crate::scenario::Scenario;
use crate::units::words::counted;
use itertools::Itertools;
use serde_json::Value;

pub const FIGURES: [Figure; 6] = [
    Of(Metric::DbQueries),
    Of(Metric::DbPeakLoad),
    Of(Metric::ErrorRate),
    Of(Metric::P99),
    Of(Metric::WorstP99),
    Of(Metric::BadSeconds),
];

/// One strategy's [`FIGURES`] at one point: all that is kept of its runs.
pub struct Sample {
    pub point: usize,
    /// Its place in [`Digest::strategies`].
    pub strategy: usize,
    spreads: [Option<Spread>; FIGURES.len()],
    /// Whether every run was.
    pub is_tested: bool,
    pub has_recovered: bool,
}

impl Sample {
    pub fn get(&self, figure: Figure) -> Option<Spread> {
        self.spreads[FIGURES.iter().position(|&kept| kept == figure)?]
    }

    /// Whether any run had a bad second.
    pub fn is_troubled(&self) -> bool {
        self.get(Of(Metric::BadSeconds)).is_some_and(|spread| spread.highest > 0.0)
    }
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
            let runs = std::mem::take(&mut self.runs);
            let (spreads, is_tested) = (FIGURES.map(|figure| figure.over(&runs)), runs.iter().all(Summary::is_tested));
            let has_recovered = runs.iter().all(|run| run[Metric::Recovered] != Some(0.0));
            self.samples.push(Sample { point, strategy, spreads, is_tested, has_recovered });
        }
    }

    /// The table, and then what it comes to.
    pub fn blocks(&self, grid: &Grid) -> Vec<Block> {
        if self.samples.is_empty() {
            return vec![Block::Text("This shard has no points.".into(), Tone::Plain)];
        }
        [self.table(grid)].into_iter().chain(self.answer(grid)).collect()
    }

    pub fn answer(&self, grid: &Grid) -> [Block; 2] {
        let sentences = sweep_answer::sentences(self, grid).into_iter().chain(self.warning());
        [Block::Heading("Findings".into()), Block::Bullets(sentences.collect())]
    }

    pub fn table(&self, grid: &Grid) -> Block {
        let table = |stacked| {
            let names = grid.axes.iter().map(|axis| axis.field.as_str()).chain(["strategy"]);
            let mut table = Table::new(names, [""].into_iter().chain(FIGURES.map(Figure::heading)));
            for sample in &self.samples {
                let names = grid.values(sample.point).into_iter().chain([self.strategies[sample.strategy].as_str()]);
                let mark = Cell::new(if sample.is_tested { "" } else { "not tested" }, Tone::Bad);
                let spreads = FIGURES.into_iter().zip(sample.spreads).collect_vec();
                let figures = spreads.iter().map(|&(figure, spread)| Cell::figure(figure, spread));
                table.rows.push(names.map(Cell::from).chain([mark]).chain(figures).collect());
                table.add_range(&spreads, stacked);
            }
            table.without_empty_columns()
        };
        let wide = table(false);
        Block::Table(if wide.rows.len() == self.samples.len() || terminal::fits(&wide) { wide } else { table(true) })
    }

    fn warning(&self) -> Option<String> {
        let count = self.samples.iter().filter(|sample| !sample.is_tested).count();
        let (rows, gap) = (counted(count as f64, "row was", "rows were"), self.first_gap.as_ref()?.explain());
        Some(format!("{rows} not tested, and so can prove nothing. In the first, {gap}."))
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

/// An axis whose values are not all plain numbers gets a last column that is, so that it can be sorted and plotted.
/// This gives that column's ending, and how much of an amount is 1 there.
fn numeric(axis: &Axis) -> Option<(&'static str, f64)> {
    match axis.scale? {
        Scale::Duration => Some(("ms", 1e6)),
        Scale::Percent => Some(("percent", 1.0)),
        _ => axis.values.last().filter(|last| !field_value(last).is_number()).map(|_| ("number", 1.0)),
    }
}

pub fn columns(grid: &Grid) -> Vec<String> {
    let numbers = grid.axes.iter().filter_map(|axis| Some(format!("{}_{}", axis.field, numeric(axis)?.0)));
    grid.axes.iter().map(|axis| axis.field.clone()).chain(summary_columns()).chain(numbers).collect()
}

pub fn values(grid: &Grid, point: usize, row: &Row) -> Vec<Value> {
    let typed = grid.values(point);
    let numbers = grid.axes.iter().zip(&typed).filter_map(|(axis, value)| {
        numeric(axis).map(|(_, unit)| read_amount(value).ok().map(|(_, size)| size / unit).into())
    });
    typed.iter().copied().map(field_value).chain(summary_values(row)).chain(numbers).collect()
}

/// A number as a number, and anything else as it was typed.
pub fn field_value(text: &str) -> Value {
    match text.parse() {
        Ok(toml::Value::Integer(whole)) => whole.into(),
        Ok(toml::Value::Float(number)) => number.into(),
        _ => text.into(),
    }
}
