//! What users stored with an earlier release still opens, whole.

use crate::support::{Folder, rows};

const SCENARIO: &str = include_str!("../fixtures/0.1.0/everything.toml");
const SUMMARY: &str = include_str!("../fixtures/0.1.0/summary.csv");

/// Whether `whole` has every value of `part`.
fn holds(whole: &toml::Value, part: &toml::Value) -> bool {
    use toml::Value::{Array, Float, Integer, String, Table};
    match (whole, part) {
        (Table(whole), Table(part)) => {
            part.iter().all(|(name, value)| whole.get(name).is_some_and(|own| holds(own, value)))
        }
        (Array(whole), Array(part)) => whole.len() == part.len() && whole.iter().zip(part).all(|(a, b)| holds(a, b)),
        (Float(whole), Integer(part)) => *whole == *part as f64,
        (String(a), String(b)) if a != b => {
            humantime::parse_duration(a).is_ok_and(|a| Ok(a) == humantime::parse_duration(b))
        }
        _ => whole == part,
    }
}

#[test]
fn a_scenario_keeps_every_field_and_passes_its_gate() {
    let effective = herdsim::Scenario::parse("s", SCENARIO).unwrap().to_toml();
    assert!(holds(&toml::from_str(&effective).unwrap(), &toml::from_str(SCENARIO).unwrap()), "{effective}");
    Folder::holding(SCENARIO).run("run s.toml").exits(0).says("3 passed");
}

#[test]
fn a_summary_keeps_every_cell_and_serves_as_a_baseline() {
    let folder = Folder::holding(SCENARIO);
    folder.write("old.csv", SUMMARY);
    let read = folder.run("compare old.csv --format csv").exits(0).rows();
    assert_eq!(read.len(), 8);
    for old in rows(SUMMARY) {
        assert!(read.iter().any(|row| old.iter().all(|(column, cell)| row[column] == *cell)), "{old:?}");
    }
    folder.run("compare old.csv old.csv").exits(0).says("same swr+distributed-lock");
    let against = "run s.toml --baseline old.csv --strategy swr+distributed-lock --tolerance 300%";
    folder.run(against).exits(0);
    folder.run(&format!("{against} --set keys.items.query=2s")).exits(1).says("REGRESSED");
}
