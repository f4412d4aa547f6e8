//! Rows for programs: CSV, or a JSON array of objects with the same names.

use super::verdicts::lines;
use crate::gate::Comparison;
use crate::metrics::{Metric, Row, Summary, Unit};
use crate::units::text::to_cell;
use serde_json::Value;
use std::io::{self, Write};

pub struct Records<W: Write> {
    sink: Sink<W>,
}

enum Sink<W: Write> {
    Csv(Box<csv::Writer<W>>),
    Json { out: W, columns: Vec<String>, separator: &'static str },
}

impl<W: Write> Records<W> {
    pub fn csv(out: W, columns: &[String]) -> io::Result<Self> {
        let mut writer = csv::Writer::from_writer(out);
        writer.write_record(columns.iter().map(|name| to_cell(name)))?;
        Ok(Self { sink: Sink::Csv(writer.into()) })
    }

    pub fn json(mut out: W, columns: &[String]) -> io::Result<Self> {
        out.write_all(b"[")?;
        Ok(Self { sink: Sink::Json { out, columns: columns.into(), separator: "\n" } })
    }

    pub fn write(&mut self, values: &[Value]) -> io::Result<()> {
        match &mut self.sink {
            Sink::Csv(writer) => Ok(writer.write_record(values.iter().map(csv_cell))?),
            Sink::Json { out, columns, separator } => {
                let object: Value = columns.iter().cloned().zip(values.iter().cloned()).collect();
                write!(out, "{}  {object}", std::mem::replace(separator, ",\n"))
            }
        }
    }

    pub fn write_all(mut self, mut rows: impl Iterator<Item = Vec<Value>>) -> io::Result<()> {
        rows.try_for_each(|row| self.write(&row))?;
        self.finish()
    }

    pub fn finish(self) -> io::Result<()> {
        match self.sink {
            Sink::Csv(mut writer) => writer.flush(),
            Sink::Json { mut out, .. } => out.write_all(b"\n]\n").and_then(|()| out.flush()),
        }
    }
}

fn csv_cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => to_cell(text),
        // JSON would write 1e-7 and 2.0, and these should be plain numbers.
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        other => other.to_string(),
    }
}

fn columns(names: &[&str], metrics: &[Metric]) -> Vec<String> {
    names.iter().map(|name| name.to_string()).chain(metrics.iter().map(|metric| metric.column())).collect()
}

fn values(row: &Row, group: Option<&str>, summary: &Summary, metrics: &[Metric]) -> Vec<Value> {
    let value = |&metric: &Metric| match (summary[metric], metric.unit()) {
        (None, _) => Value::Null,
        (Some(flag), Unit::Flag) => (flag == 1.0).into(),
        (Some(count), Unit::Count) => (count as u64).into(),
        (Some(number), _) => number.into(),
    };
    let names = [row.scenario.as_str().into(), row.strategy.as_str().into(), row.seed.into()];
    names.into_iter().chain(group.map(Value::from)).chain(metrics.iter().map(value)).collect()
}

pub fn summary_columns() -> Vec<String> {
    columns(&["scenario", "strategy", "seed"], Metric::ALL)
}

pub fn summary_values(row: &Row) -> Vec<Value> {
    values(row, None, &row.summary, Metric::ALL)
}

pub fn group_columns() -> Vec<String> {
    columns(&["scenario", "strategy", "seed", "group"], &Metric::OF_GROUP)
}

pub fn group_values(row: &Row) -> impl Iterator<Item = Vec<Value>> {
    row.groups.iter().map(|(name, figures)| values(row, Some(name), figures, &Metric::OF_GROUP))
}

pub fn comparison_columns() -> Vec<String> {
    ["scenario", "strategy", "result", "metric", "baseline", "current"].map(String::from).into()
}

pub fn comparison_values(comparison: &Comparison) -> impl Iterator<Item = Vec<Value>> {
    lines(comparison).into_iter().map(|(word, _, change)| {
        vec![
            comparison.scenario.as_str().into(),
            comparison.strategy.as_str().into(),
            word.to_lowercase().into(),
            change.map(|change| change.metric.column()).into(),
            change.map(|change| change.before).into(),
            change.and_then(|change| change.after).into(),
        ]
    })
}
