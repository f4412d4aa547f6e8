//! What users stored with an earlier release still opens, whole.

use crate::support::{Folder, rows};

/// Each release's scenario, the summary that it wrote for it, and a strategy in both.
const RELEASES: [(&str, &str, &str); 2] = [
    (
        include_str!("../fixtures/0.1.0/everything.toml"),
        include_str!("../fixtures/0.1.0/summary.csv"),
        "swr+distributed-lock",
    ),
    (include_str!("../fixtures/0.2.0/everything.toml"), include_str!("../fixtures/0.2.0/summary.csv"), "ours"),
];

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
    for (scenario, ..) in RELEASES {
        let effective = herdsim::Scenario::parse("s", scenario).unwrap().to_toml();
        assert!(holds(&toml::from_str(&effective).unwrap(), &toml::from_str(scenario).unwrap()), "{effective}");
        Folder::holding(scenario).run("run s.toml").exits(0).says("3 passed");
    }
}

#[test]
fn a_summary_keeps_every_cell_and_serves_as_a_baseline() {
    for (scenario, summary, strategy) in RELEASES {
        let folder = Folder::holding(scenario);
        folder.write("old.csv", summary);
        let read = folder.run("compare old.csv --format csv").exits(0).rows();
        assert_eq!(read.len(), 8);
        for old in rows(summary) {
            assert!(read.iter().any(|row| old.iter().all(|(column, cell)| row[column] == *cell)), "{old:?}");
        }
        folder.run("compare old.csv old.csv").exits(0).says(&format!("same {strategy}"));
        let against = &format!("run s.toml --baseline old.csv --strategy {strategy} --tolerance 300%");
        folder.run(against).exits(0);
        folder.run(&format!("{against} --set keys.items.query=2s")).exits(1).says("REGRESSED");
    }
}
