//! A grid of scenarios, and slices of it.

use super::range::{Scale, read_amount};
use super::{Trial, Workers};
use crate::failure::{Failure, unless_interrupted};
use crate::metrics::Row;
use crate::scenario::{Override, Scenario, Selection, Source};
use crate::sim::Progress;
use crate::units::words::{grouped, printable, quoted};
use itertools::Itertools;
use std::str::FromStr;

const MOST_POINTS: usize = 100_000;

/// `FIELD=A,B,C`.
#[derive(Clone, Debug)]
pub struct Axis {
    pub field: String,
    /// In rising order, if they have one.
    pub values: Vec<String>,
    /// What kind of amount they are, if all are of one kind or "unlimited".
    pub scale: Option<Scale>,
}

impl Axis {
    fn new(field: String, mut values: Vec<String>) -> Self {
        let limited = values.iter().filter(|value| !value.trim_matches('"').eq_ignore_ascii_case("unlimited"));
        let scale = limited.map(|value| Some(read_amount(value).ok()?.0)).all_equal_value().ok().flatten();
        if scale.is_some() {
            let size = |value: &String| read_amount(value).map_or(f64::INFINITY, |(_, size)| size);
            values.sort_by(|a, b| size(a).total_cmp(&size(b)));
        }
        Self { field, values, scale }
    }
}

impl FromStr for Axis {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Override { field, value, .. } = Override::parse("--vary", text)?;
        // Commas inside `{ min, max }`, a list or quotes belong to the value.
        let (mut depth, mut in_quotes) = (0, false);
        let separates = |c| {
            in_quotes ^= c == '"';
            depth += if in_quotes { 0 } else { i32::from("{[".contains(c)) - i32::from("}]".contains(c)) };
            c == ',' && depth == 0 && !in_quotes
        };
        let values = value.split(separates).map(|value| value.trim().to_string()).collect_vec();
        if ["seed", "runs"].contains(&field.as_str()) {
            Err("to repeat each point with other seeds, use --runs and --seed".into())
        } else if values.iter().any(String::is_empty) {
            Err("a value is empty: write FIELD=A,B,C".into())
        } else if let Some(twice) = values.iter().duplicates().next() {
            Err(format!("{} is there twice (write large numbers like 50_000, with no comma)", quoted(twice)))
        } else if values.len() == 1 && value.contains("..") {
            Err("a sweep takes a list, FIELD=A,B,C; `herdsim capacity` takes a range".into())
        } else {
            Ok(Self::new(field, values))
        }
    }
}

/// `K/N`: every Nth point, starting from the Kth.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    pub number: usize,
    pub of: usize,
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('/').map(|(number, of)| (number.trim().parse(), of.trim().parse())) {
            Some((Ok(number), Ok(of))) if (1..=of).contains(&number) => Ok(Self { number, of }),
            _ => Err("write K/N, with K from 1 to N, such as 2/8".into()),
        }
    }
}

/// Every combination of the axes' values, with the last axis changing fastest.
pub struct Grid {
    source: Source,
    selection: Selection,
    pub axes: Vec<Axis>,
    pub shard: Shard,
    pub size: usize,
    trials: u64,
}

impl Grid {
    /// Checks every point, in every shard, before any runs.
    pub fn new(source: Source, selection: Selection, axes: Vec<Axis>, shard: Shard) -> Result<Self, Failure> {
        if let Some(field) = axes.iter().map(|axis| &axis.field).duplicates().next() {
            return Err(Failure::Input(format!("--vary names {} twice: list all its values in one", quoted(field))));
        }
        let size = axes.iter().fold(1, |size: usize, axis| size.saturating_mul(axis.values.len()));
        if size > MOST_POINTS {
            return Err(Failure::Input(format!(
                "--vary: the grid is past the limit of {} points",
                grouped(MOST_POINTS as f64)
            )));
        }
        let mut grid = Self { source, selection, axes, shard, size, trials: 0 };
        for point in 0..size {
            unless_interrupted()?;
            let trials = Trial::count(&grid.scenario(point)?);
            grid.trials += if point % shard.of == shard.number - 1 { trials } else { 0 };
        }
        Ok(grid)
    }

    /// Each axis's value at a point.
    pub fn values(&self, point: usize) -> Vec<&str> {
        let mut stride = self.size;
        let value = |axis: &'_ Axis| {
            stride /= axis.values.len();
            point / stride % axis.values.len()
        };
        self.axes.iter().map(value).zip(&self.axes).map(|(index, axis)| axis.values[index].as_str()).collect()
    }

    pub fn scenario(&self, point: usize) -> Result<Scenario, Failure> {
        let change = |(axis, value): (&Axis, &str)| Override::new("--vary", &axis.field, value);
        Ok(self.source.with(self.axes.iter().zip(self.values(point)).map(change)).scenario(&self.selection)?)
    }

    /// Hands each of this shard's rows to `accept`, with its point, in order.
    pub fn run(
        &self,
        workers: &Workers,
        mut accept: impl FnMut(usize, Row) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let trials = |point| {
            let at = printable(
                &self
                    .axes
                    .iter()
                    .zip(self.values(point))
                    .map(|(axis, value)| format!("{}={value}", axis.field))
                    .join(" "),
            );
            Ok(Trial::all(&self.scenario(point)?).map(move |trial| (point, at.clone(), trial)))
        };
        let work = |(point, at, trial): (usize, String, Trial), progress: Progress| {
            let row = trial.summarise(progress).map_err(|cause| Failure::Run(format!("at {at}: {cause}")))?;
            Ok((point, row))
        };
        let points = (self.shard.number - 1..self.size).step_by(self.shard.of);
        workers.map_in_order(self.trials, points.map(trials).flatten_ok(), work, |(point, row)| accept(point, row))
    }
}
