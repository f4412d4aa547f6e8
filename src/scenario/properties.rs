//! Whatever is typed, the parsers give a clear error or something that runs. The cases are seeded.

use super::templates::TEMPLATES;
use super::{Scenario, Selection, Source};
use crate::experiment::Trial;
use crate::gate::Standing;
use crate::units::Time;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};
use std::cell::Cell;

pub fn seeded() -> ProptestConfig {
    ProptestConfig { cases: 1_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// For a property of the inputs that are accepted, which says whether this one was. It also fails if fewer than `least`
/// were, since then it proves little.
pub fn holds_where_accepted<S: Strategy>(inputs: S, least: usize, property: impl Fn(S::Value) -> bool) {
    let accepted = Cell::new(0);
    let result = TestRunner::new(seeded()).run(&inputs, |input| {
        accepted.set(accepted.get() + usize::from(property(input)));
        Ok(())
    });
    result.unwrap();
    assert!(accepted.get() >= least, "only {} inputs were accepted", accepted.get());
}

/// Values at and past every edge, and some noise.
pub fn awkward_value() -> impl Strategy<Value = String> {
    let edges = "0|1|-1|0.5|-0.0|nan|inf|1e308|1e-320|9223372036854775807|99999999999999999999|0s|1ns|-1s|10y|11y|1e400s|0.1ns|0%|100%|1e308%|\
                 nan%|unlimited|expiry|true||[]|{}|{mean='0s'}|{mean='10y'}|{min='0s',max='10y'}|{p50='1ns',p99='10y'}|1979-05-27|\"|é\u{0}";
    prop_oneof![9 => select(edges.split('|').collect::<Vec<_>>()).prop_map(String::from), 1 => "\\PC{0,12}"]
}

fn leaf_paths(value: &toml::Value, path: &str) -> Vec<String> {
    let children: Vec<(String, &toml::Value)> = match value {
        toml::Value::Table(table) => table.iter().map(|(name, child)| (name.clone(), child)).collect(),
        toml::Value::Array(list) => list.iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect(),
        _ => Vec::new(),
    };
    children
        .iter()
        .flat_map(|(name, child)| {
            [format!("{path}{name}")].into_iter().chain(leaf_paths(child, &format!("{path}{name}.")))
        })
        .collect()
}

proptest! {
#![proptest_config(seeded())]

#[test]
fn a_damaged_file_is_read_or_refused_by_name(template in select(TEMPLATES), at: Index, cut in 0..12usize, with in awkward_value()) {
    let mut text: Vec<char> = template.1.chars().collect();
    let at = at.index(text.len());
    text.splice(at..(at + cut).min(text.len()), with.chars());
    match Source::new("s", "s.toml", &String::from_iter(text)).scenario(&Selection::default()) {
        Ok(scenario) => prop_assert!(Scenario::parse("again", &scenario.to_toml()).is_ok()),
        Err(error) => prop_assert!(error.to_string().starts_with("s.toml:")),
    }
}

#[test]
fn any_field_takes_any_value_or_says_why_not(field: Index, value in awkward_value()) {
    let scenario = Scenario::parse("s", SMALL).unwrap();
    let paths = leaf_paths(&toml::Value::try_from(&*scenario.fields).unwrap(), "");
    match scenario.with(&format!("{}={value}", field.get(&paths))) {
        Ok(changed) => {
            let outcome = crate::simulate(&changed, changed.strategies().next().unwrap(), 1).unwrap();
            prop_assert!(crate::Metric::ALL.iter().filter_map(|&metric| outcome.get(metric)).all(|value| value.is_finite() && value >= 0.0));
        }
        Err(error) => prop_assert!(error.to_string().starts_with("s:")),
    }
}

#[test]
fn a_duration_reads_back_as_it_is_written(nanos in 0..=Time::LONGEST.0, zeros in 0..12u32) {
    let time = Time(nanos / 10i64.pow(zeros) * 10i64.pow(zeros));
    prop_assert_eq!(time.to_string().parse(), Ok(time));
}

}

#[test]
fn any_path_is_followed_or_refused() {
    let paths = "(keys|events|clients|gate|strategy|variants|a|0|7|ttl|\"|)(\\.(a|0|7|ttl|think|mean|\"|)){0,3}|keys\\.[a0]\\.(ttl|query|mean)(\\.mean)?";
    holds_where_accepted(paths, 100, |path| {
        let changed = Scenario::parse("s", SMALL).unwrap().with(&format!("{path}=7s"));
        changed.inspect(|changed| assert!(changed.to_toml().contains("\"7s\""))).is_ok()
    });
}

#[test]
fn of_a_check_and_its_opposite_exactly_one_holds() {
    let inputs = ("p99|error_rate|hits|a.misses|\\PC{0,5}", awkward_value(), "( of none| of|)", any::<bool>());
    holds_where_accepted(inputs, 20, |(name, limit, of, strict)| {
        let scenario = Scenario::parse("s", SMALL).unwrap();
        let [below, above] = if strict { ["<", ">="] } else { ["<=", ">"] };
        let checks = [below, above].map(|operator| format!("{name} {operator} {limit}{of}"));
        let Ok(gated) = scenario.source.scenario(&Selection { checks: checks.into(), ..Selection::default() }) else {
            return false;
        };
        let rows: Vec<_> = Trial::all(&gated).map(|trial| trial.summarise(&|_| ()).unwrap()).collect();
        let mut standings: Vec<_> = gated.rules.iter().map(|rule| rule.judge(&rows).standing).collect();
        standings.sort();
        assert_eq!(standings, [Standing::Passed, Standing::Failed]);
        true
    });
}

const SMALL: &str = "duration = '2s'\nstrategies = ['mutex+distributed-lock+swr+xfetch+jitter+prewarm']\nclients = { rate = 20, retries = 1 }
    keys = [{ name = 'a', ttl = '500ms', query = '50ms', count = 3, invalidations = 1 }]
    events = [{ at = 'expiry', kind = 'burst', requests = 5, over = '1ms' }, { at = '1s', kind = 'surge', rate = 5, for = '1s', ramp = '1s' },
              { at = '1s', kind = 'db-slowdown', factor = 2, for = '1s' }, { at = '1s', kind = 'flush', share = '50%' },
              { at = '1s', kind = 'cache-outage', for = '1ms', latency = '1ms' }, { at = '1s', kind = 'server-crash', count = 1 }]";
