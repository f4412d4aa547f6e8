//! Presets as users name them, and against what the real libraries did.

use crate::support::{Folder, HOT_KEY, number, rows};
use crate::trials::{METRICS, agrees, predict};

#[test]
fn predictions_agree_with_the_measurements_and_the_page_shows_both() {
    let measured = rows(include_str!("../../presets/trials/measured.csv"));
    let (mut lines, mut disagreements) = ([String::new(), String::new()], Vec::new());
    for preset in measured.chunk_by(|a, b| a["preset"] == b["preset"]) {
        let name = &preset[0]["preset"];
        let mut cells = std::collections::HashMap::new();
        for trial in preset.chunks(METRICS.len()) {
            for (row, predicted) in trial.iter().zip(predict(name, &trial[0]["servers"], &trial[0]["case"])) {
                let (metric, median) = (row["metric"].as_str(), number(row, "median"));
                if !agrees(metric, predicted, median)
                    && !(number(row, "least")..=number(row, "most")).contains(&predicted)
                {
                    disagreements.push(format!("{name} {}", row["case"]));
                }
                cells.insert((row["case"].as_str(), metric), format!("{median} ({predicted:.0})"));
            }
        }
        let columns = [
            [("cold", "db_queries"), ("cold", "p99_ms"), ("expired", "db_queries"), ("expired", "p99_ms")],
            [
                ("dies-mid-query", "db_queries"),
                ("dies-mid-query", "p99_ms"),
                ("down-while-warm", "db_queries"),
                ("down-while-warm", "failed"),
            ],
        ];
        for (table, columns) in lines.iter_mut().zip(columns) {
            *table += &format!("| `{name}` | {} |\n", columns.map(|column| cells[&column].as_str()).join(" | "));
        }
    }
    assert_eq!((measured.len(), disagreements), (12 * 7 * 3, vec!["varnish uncacheable".to_string()]));
    let page = include_str!("../../docs/libraries.md");
    assert!(lines.iter().all(|table| page.contains(table)), "the page should have:\n{}", lines.join("\n"));
}

#[test]
fn a_preset_comes_after_the_file_and_set_and_before_a_variants_lines() {
    let variant = "\nvariants.rails = { use = 'rails', strategy.swr.stale = '0s' }
        variants.shared = { use = 'caffeine+distributed-lock', cache.scope = 'shared' }";
    let run = |text: &str, options| Folder::holding(text).run(&format!("run s.toml --format csv {options}")).exits(0);
    let plain = run(HOT_KEY, "--strategy rails,Caffeine --set strategy.swr.stale=0s --set cache.local.ttl=1s");
    assert!(plain.get("rails", "stale") > 0.0 && plain.get("caffeine", "local_hits") == 0.0);
    let varied = run(&format!("{HOT_KEY}{variant}"), "--strategy rails,shared,caffeine");
    assert_eq!([varied.get("rails", "stale"), varied.get("shared", "db_queries")], [0.0, 1.0]);
    assert_eq!([varied.get("caffeine", "db_queries"), varied.get("caffeine", "p50_ms")], [10.0, 0.0]);
}

#[test]
fn a_preset_stands_wherever_a_strategy_can() {
    let folder =
        Folder::holding(&format!("{HOT_KEY}\nstrategies = ['nginx']\ngate.nginx = ['db_queries < 50% of varnish']"));
    folder.run("run s.toml").exits(1).says("nginx: distributed-lock, as in nginx 1.22.1");
    folder.run("sweep s.toml --vary servers.count=1,2 --strategy moka+jitter").exits(0).says("moka+jitter");
    let scenario = herdsim::Scenario::parse("s", HOT_KEY).unwrap();
    assert_eq!(herdsim::simulate(&scenario, "dogpile", 1).unwrap().get(herdsim::Metric::DbQueries), Some(1.0));
}

#[test]
fn a_mistake_with_a_preset_is_explained() {
    let folder = Folder::holding(HOT_KEY);
    for (options, message) in [
        ("--strategy django", "`django` is `none`"),
        ("--strategy cafeine", "did you mean `caffeine`"),
        ("--strategy rails+varnish", "two presets"),
        ("--strategy caffeine+coalescing", "exclude each other"),
        ("--strategy moka --set keys.home.count=2e7", "with `moka`: past the limit"),
    ] {
        folder.run(&format!("run s.toml {options}")).exits(2).says(message);
    }
}

#[test]
fn strategies_shows_settings_and_presets() {
    let folder = Folder::with(&[]);
    folder.run("strategies breaker").exits(0).says("`failures = 5`: This many failed queries");
    folder.run("strategies Rails").exits(0).says("race_condition_ttl");
    folder.run("strategies laravel").exits(0).says("`laravel` is `none`");
    folder.run("strategies circuit-breaker").exits(2).says("did you mean `breaker`");
}
