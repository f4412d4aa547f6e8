//! The breaking points that `capacity` found.

use super::{Block, Cell, Table, Tone};
use crate::experiment::{Capacity, Range};
use crate::units::words::listed;
use serde_json::Value;

pub fn blocks(scenario: &str, range: &Range, checks: &str, capacities: &[Capacity]) -> Vec<Block> {
    let mut table = Table::new(["strategy", "passes", "fails", "because"], []);
    let mut notes = Vec::new();
    for capacity in capacities {
        let (first, last) = (&capacity.survey[0], &capacity.survey[capacity.survey.len() - 1]);
        let (passes, fails, failing) = match &capacity.edge {
            Some((passing, failing)) => {
                let side = if passing.value < failing.value { "up to" } else { "down to" };
                (format!("{side} {}", passing.text).into(), format!("at {}", failing.text).into(), failing)
            }
            None if first.passed() => (Cell::new("at both ends", Tone::Good), Cell::default(), first),
            None => (Cell::default(), Cell::new("at both ends", Tone::Bad), first),
        };
        table.rows.push(vec![
            capacity.strategy.as_str().into(),
            passes,
            fails,
            failing.failure.clone().unwrap_or_default().into(),
        ]);
        if !capacity.is_monotonic() {
            let values = |passed| {
                listed(capacity.survey.iter().filter(|tried| tried.passed() == passed).map(|tried| &tried.text))
            };
            let ends = match (first.passed(), last.passed()) {
                (true, true) => " Both ends pass.",
                (false, false) => " Both ends fail.",
                _ => "",
            };
            notes.push(format!(
                "{}: the outcome is not monotonic, so the table shows only one of its edges.{ends} It passes at {}, and fails at {}.",
                capacity.strategy,
                values(true),
                values(false)
            ));
        }
    }
    if capacities.iter().any(|capacity| capacity.edge.is_none()) {
        notes.push("Where both ends pass or both fail, so did every value tried between them: widen the range.".into());
    }
    let title = format!("{scenario}: {} from {} to {}", range.field, range.text(range.low), range.text(range.high));
    let blocks =
        [Block::Title(title), Block::Text(format!("Passing means {checks}."), Tone::Plain), Block::Table(table)];
    blocks.into_iter().chain((!notes.is_empty()).then_some(Block::Bullets(notes))).collect()
}

pub fn columns() -> Vec<String> {
    ["scenario", "strategy", "field", "outcome", "passes", "fails", "monotonic", "because"].map(String::from).into()
}

pub fn values(scenario: &str, range: &Range, capacity: &Capacity) -> Vec<Value> {
    let (passing, failing) = capacity.edge.as_ref().map(|(passing, failing)| (passing, failing)).unzip();
    let outcome = match passing.zip(failing) {
        Some((passing, failing)) if passing.value < failing.value => "maximum",
        Some(_) => "minimum",
        None if capacity.survey[0].passed() => "both-ends-pass",
        None => "both-ends-fail",
    };
    let [passes, fails] =
        [passing, failing].map(|tried| tried.map(|tried| super::sweep::field_value(&tried.text)).into());
    let because = failing.unwrap_or(&capacity.survey[0]).failure.clone().into();
    let names = [scenario, &capacity.strategy, &range.field, outcome].map(Value::from);
    names.into_iter().chain([passes, fails, capacity.is_monotonic().into(), because]).collect()
}
