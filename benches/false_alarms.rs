//! How often a baseline rings when only the seeds have changed, and when the concert's query takes twice as long.
//!
//! `cargo bench --bench false_alarms` prints the table of `docs/ci.md`.

use itertools::Itertools;
use std::path::Path;
use std::process::{Command, Stdio};

/// Sets of ten runs, with no seed in common. Each is compared with each other, both ways.
const SETS: usize = 10;

/// Whether a check failed or a baseline regressed.
fn rings(folder: &Path, arguments: &str) -> bool {
    let mut command = Command::new(env!("CARGO_BIN_EXE_herdsim"));
    let status = command.args(arguments.split(' ')).current_dir(folder).stdout(Stdio::null()).status().unwrap();
    assert!(matches!(status.code(), Some(0 | 1)), "{arguments}");
    !status.success()
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let run_sets = |name: &str, out: &str, change: &str| {
        (0..SETS)
            .filter(|set| {
                rings(folder, &format!("run {name}.toml --runs 10 --seed {} --out {out}{set}{change}", 1 + 10 * set))
            })
            .count()
    };
    let pairs = (0..SETS).permutations(2).collect_vec();
    let alarms = |name: &str, out: &str| {
        pairs
            .iter()
            .filter(|pair| {
                rings(
                    folder,
                    &format!("compare same{}/{name}/summary.csv {out}{}/{name}/summary.csv", pair[0], pair[1]),
                )
            })
            .count()
    };
    println!(
        "| Scenario | Alarms in {} comparisons | Sets of {SETS} that fail the [gate] |\n|---|--:|--:|",
        pairs.len()
    );
    for file in std::fs::read_dir("scenarios").unwrap().map(|file| file.unwrap().path()).sorted() {
        let name = file.file_stem().unwrap().to_str().unwrap();
        rings(folder, &format!("init {name}"));
        let failed_gates = run_sets(name, "same", "");
        println!("| {name} | {} | {failed_gates} |", alarms(name, "same"));
    }
    let failed_gates = run_sets("concert", "slower", " --set keys.seats.query=400ms");
    println!("| concert, with its query doubled | {} | {failed_gates} |", alarms("concert", "slower"));
}
