//! The breaking points that `capacity` found.

use super::{Block, Cell, Table, Tone};
use crate::experiment::{Capacity, Range, Tried};
use crate::units::words::listed;
use itertools::Itertools;
use serde_json::Value;

pub fn blocks(scenario: &str, range: &Range, checks: &str, capacities: &[Capacity]) -> Vec<Block> {
    let mut table = Table::new(["strategy", "passes", "fails", "because"], []);
    let mut notes = Vec::new();
    for capacity in capacities {
        let wherever = if are_both_ends_tested(capacity) { "at both ends" } else { "wherever tested" };
        let (passes, fails) = match (&capacity.edge, capacity.tested().next()) {
            (Some((passing, failing)), _) => {
                let side = if passing.value < failing.value { "up to" } else { "down to" };
                (format!("{side} {}", passing.text).into(), format!("at {}", failing.text).into())
            }
            (None, Some(first)) if first.passed() => (Cell::new(wherever, Tone::Good), Cell::default()),
            (None, Some(_)) => (Cell::default(), Cell::new(wherever, Tone::Bad)),
            (None, None) => (Cell::new("not tested", Tone::Bad), Cell::default()),
        };
        table.rows.push(vec![
            capacity.setup.name().into(),
            passes,
            fails,
            because(capacity).unwrap_or_default().into(),
        ]);
        if !capacity.is_monotonic() {
            notes.push(not_monotonic(capacity));
        }
    }
    let untested = capacities.iter().filter_map(|capacity| {
        let because = untested(capacity).next()?.because.clone()?;
        Some((capacity.setup.name(), (listed(untested(capacity).map(|tried| &tried.text)), because)))
    });
    let untested = untested.collect_vec();
    for same @ (values, because) in untested.iter().map(|(_, what)| what).unique() {
        let names = listed(untested.iter().filter(|(_, what)| what == same).map(|(name, _)| name));
        notes.push(format!("{names}: not tested at {values}, where {because}. Such a value neither passes nor fails."));
    }
    if capacities.iter().any(|capacity| capacity.edge.is_none() && capacity.survey.iter().all(Tried::is_tested)) {
        notes.push("Where both ends pass or both fail, so did every value tried between them: widen the range.".into());
    }
    let title = format!("{scenario}: {} from {} to {}", range.field, range.text(range.low), range.text(range.high));
    let blocks =
        [Block::Title(title), Block::Text(format!("Passing means {checks}."), Tone::Plain), Block::Table(table)];
    let variants = super::results::variants(capacities.iter().map(|capacity| &*capacity.setup), &[&range.field]);
    blocks.into_iter().chain(variants).chain((!notes.is_empty()).then_some(Block::Bullets(notes))).collect()
}

fn are_both_ends_tested(capacity: &Capacity) -> bool {
    [capacity.survey.first(), capacity.survey.last()].into_iter().flatten().all(Tried::is_tested)
}

fn untested(capacity: &Capacity) -> impl Iterator<Item = &Tried> {
    capacity.survey.iter().filter(|tried| !tried.is_tested())
}

fn because(capacity: &Capacity) -> Option<String> {
    capacity.edge.as_ref().map(|(_, failing)| failing).or(capacity.tested().next())?.because.clone()
}

fn not_monotonic(capacity: &Capacity) -> String {
    let values = |passed| listed(capacity.tested().filter(|tried| tried.passed() == passed).map(|tried| &tried.text));
    let ends = match [capacity.survey.first(), capacity.survey.last()].map(|end| end.is_some_and(Tried::passed)) {
        [true, true] => " Both ends pass.",
        [false, false] if are_both_ends_tested(capacity) => " Both ends fail.",
        _ => "",
    };
    format!(
        "{}: the outcome is not monotonic, so the table shows only one of its edges.{ends} It passes at {}, and fails at {}.",
        capacity.setup.name(),
        values(true),
        values(false)
    )
}

pub fn columns() -> Vec<String> {
    ["scenario", "strategy", "field", "outcome", "passes", "fails", "monotonic", "because", "not_tested"]
        .map(String::from)
        .into()
}

pub fn values(scenario: &str, range: &Range, capacity: &Capacity) -> Vec<Value> {
    let (passing, failing) = capacity.edge.as_ref().map(|(passing, failing)| (passing, failing)).unzip();
    let outcome =
        match (passing.zip(failing), capacity.tested().next().map(Tried::passed), are_both_ends_tested(capacity)) {
            (Some((passing, failing)), ..) if passing.value < failing.value => "maximum",
            (Some(_), ..) => "minimum",
            (None, Some(true), true) => "both-ends-pass",
            (None, Some(false), true) => "both-ends-fail",
            (None, Some(true), false) => "passes-where-tested",
            (None, Some(false), false) => "fails-where-tested",
            (None, None, _) => "not-tested",
        };
    let [passes, fails] =
        [passing, failing].map(|tried| tried.map(|tried| super::sweep::field_value(&tried.text)).into());
    let untested = Some(untested(capacity).map(|tried| &tried.text).join(" ")).filter(|values| !values.is_empty());
    let names = [scenario, capacity.setup.name(), &range.field, outcome].map(Value::from);
    let rest = [passes, fails, capacity.is_monotonic().into(), because(capacity).into(), untested.into()];
    names.into_iter().chain(rest).collect()
}
