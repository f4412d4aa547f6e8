//! How often a baseline rings for a change that is harmless, and for one that is not.
//!
//! `cargo bench --bench false_alarms [-- WORD]` prints the tables of `docs/ci.md`.

use herdsim::Scenario;
use itertools::Itertools;
use std::path::Path;
use std::process::{Command, Stdio};

/// Each trial has seeds of its own.
const TRIALS: usize = 20;
const FEW: usize = 5;

/// With little traffic before the burst, XFetch refreshes in time only if `beta` is high enough.
const TIPPING: &str = "duration = '90s'\nstrategies = ['xfetch']\nclients = { rate = 25, timeout = '5s' }
    keys = [{ name = 'page', ttl = '60s', query = '200ms' }]\nevents = [{ at = 'expiry', kind = 'burst', requests = 5_000 }]
    strategy.xfetch.beta = 3";

fn status(folder: &Path, arguments: &str) -> i32 {
    let mut command = Command::new(env!("CARGO_BIN_EXE_herdsim"));
    command.args(arguments.split_whitespace()).current_dir(folder).stdout(Stdio::null()).stderr(Stdio::null());
    let status = command.status().unwrap().code().unwrap();
    assert!(status <= 1, "{arguments}");
    status
}

/// Makes each trial's baselines, of 1 and of 10 runs.
fn make_baselines(folder: &Path, scenario: &toml::Table) {
    std::fs::write(folder.join("s.toml"), scenario.to_string()).unwrap();
    for (trial, runs) in (0..TRIALS).cartesian_product([1, 10]) {
        status(folder, &format!("run s.toml --seed {} --runs {runs} --out base-{trial}-{runs}", 100 * trial));
    }
}

/// Runs each trial against its baseline, `shift` seeds further on, and says whether it rang.
fn trials(folder: &Path, scenario: &toml::Table, runs: usize, shift: usize) -> impl Iterator<Item = bool> {
    std::fs::write(folder.join("s.toml"), scenario.to_string()).unwrap();
    (0..TRIALS).map(move |trial| {
        let baseline = format!("base-{trial}-{runs}/s/summary.csv");
        status(folder, &format!("run s.toml --seed {} --runs {runs} --baseline {baseline}", 100 * trial + shift)) == 1
    })
}

/// With every default written out, and no checks, so that only the baseline can ring.
fn table(scenario: &Scenario) -> toml::Table {
    scenario.with("gate={}").unwrap().to_toml().parse().unwrap()
}

fn with_more_traffic(mut scenario: toml::Table) -> toml::Table {
    let raise = |rate: &mut toml::Value| *rate = (rate.as_float().unwrap() * 1.001).into();
    let clients = &mut scenario["clients"];
    match clients.get_mut("rate") {
        Some(toml::Value::Table(curve)) => curve.iter_mut().for_each(|(_, rate)| raise(rate)),
        Some(rate) => raise(rate),
        None => clients["count"] = (clients["count"].as_integer().unwrap() * 1_001 / 1_000).into(),
    }
    scenario
}

fn with_groups_swapped(mut scenario: toml::Table) -> Option<toml::Table> {
    scenario["keys"].as_array_mut().filter(|groups| groups.len() > 1)?.reverse();
    Some(scenario)
}

fn with_queries_doubled(mut scenario: toml::Table) -> toml::Table {
    fn double(delay: &mut toml::Value) {
        if let Some(shape) = delay.as_table_mut() {
            return shape.iter_mut().for_each(|(_, span)| double(span));
        }
        let span = humantime::parse_duration(delay.as_str().unwrap()).unwrap();
        *delay = format!("{}ns", 2 * span.as_nanos()).into();
    }
    for group in scenario["keys"].as_array_mut().unwrap() {
        double(&mut group["query"]);
    }
    scenario
}

fn main() {
    let word = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let rings = |scenario: &toml::Table, runs, shift, count| {
        trials(folder, scenario, runs, shift).take(count).filter(|&rang| rang).count()
    };

    println!("Alarms in {TRIALS} trials, with 1 run on each side / with 10.\n");
    println!(
        "| Scenario | Other seeds | 0.1% more traffic | Groups swapped | 1 run, then 10 | Queries doubled, of {FEW} |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    let files = std::fs::read_dir("scenarios").unwrap().map(|file| file.unwrap().path()).sorted();
    for scenario in files.map(|file| Scenario::load(file).unwrap()).filter(|scenario| scenario.name().contains(&word)) {
        let same = table(&scenario);
        make_baselines(folder, &same);
        let both = |changed, count| [1, 10].map(|runs| rings(&changed, runs, 0, count)).iter().join(" / ");
        // Where `run` would add no seeds, comparing the baselines with one another is the same and far quicker.
        let compared = |runs, step| {
            let files =
                |trial| format!("base-{trial}-{runs}/s/summary.csv base-{}-10/s/summary.csv", (trial + step) % TRIALS);
            (0..TRIALS).filter(|&trial| status(folder, &format!("compare {}", files(trial))) == 1).count()
        };
        let cells = [
            format!("{} / {}", rings(&same, 1, 50, TRIALS), compared(10, 1)),
            both(with_more_traffic(same.clone()), TRIALS),
            with_groups_swapped(same.clone()).map(|swapped| both(swapped, TRIALS)).unwrap_or_default(),
            compared(1, 0).to_string(),
            both(with_queries_doubled(same.clone()), FEW),
        ];
        println!("| `{}` | {} |", scenario.name(), cells.join(" | "));
    }

    if "collapses".contains(&word) {
        println!(
            "\n| XFetch's `beta`, from 3 | Runs that collapse | Trials with a collapse | Of those, rang |\n|--:|--:|--:|--:|"
        );
        let tipping = Scenario::parse("s", TIPPING).unwrap();
        make_baselines(folder, &table(&tipping));
        for beta in [1.0, 0.7, 0.4] {
            let changed = tipping.with(&format!("strategy.xfetch.beta={beta}")).unwrap();
            let collapses = |seed| {
                herdsim::simulate(&changed, "xfetch", seed as u64).unwrap().get(herdsim::Metric::Failed) > Some(0.0)
            };
            let counts = (0..TRIALS)
                .map(|trial| (100 * trial..100 * trial + 10).filter(|&seed| collapses(seed)).count())
                .collect_vec();
            let caught = trials(folder, &table(&changed), 10, 0)
                .zip(&counts)
                .filter(|&(rang, &count)| rang && count > 0)
                .count();
            let (runs, affected) = (counts.iter().sum::<usize>(), counts.iter().filter(|&&count| count > 0).count());
            println!("| {beta} | {runs} of {} | {affected} | {caught} |", 10 * TRIALS);
        }
    }
}
