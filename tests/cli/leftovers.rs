//! What a failed command leaves behind: its reasons, no earlier pass, and every file that is not its own.

use crate::support::{Folder, HOT_KEY};

const PASSING: &str = "run s.toml --strategy coalescing --check 'requests > 0' --junit gate.xml";

#[test]
fn a_failed_gate_says_why_on_standard_error_in_every_format() {
    let folder = Folder::holding(HOT_KEY);
    folder.run("run s.toml --strategy coalescing --out base").exits(0);
    folder.run("run s.toml --strategy coalescing --set keys.home.ttl=2s").exits(0);
    for format in ["table", "markdown", "csv", "json"] {
        let checked = folder.run(&format!("run s.toml --strategy mutex --out o --check 'p50 > 1s' --format {format}"));
        assert!(checked.exits(1).err.contains("mutex: p50 > 1s: measured 1ms"), "{format}");
        let compared = folder.run(&format!("compare base/s/summary.csv results/s/summary.csv --format {format}"));
        assert!(compared.exits(1).err.contains("s/coalescing: db_queries from 10 to"), "{format}");
    }
}

#[test]
fn no_pass_outlives_a_run_that_could_not_start() {
    let folder = Folder::holding(HOT_KEY);
    for (from, to) in [
        ("--check", "--set duration=oops --check"),
        ("s.toml", "gone/s.toml"),
        ("--check", "--baseline gone.csv --check"),
    ] {
        folder.run(PASSING).exits(0);
        let summary = folder.read("results/s/summary.csv");
        assert!(
            folder.read("results/s/report.html").contains("The gate passed")
                && !folder.read("gate.xml").contains("<error")
        );
        folder.run(&PASSING.replace(from, to)).exits(2);
        let page = folder.read("results/s/report.html");
        assert!(
            page.contains("did not finish") && !page.contains("The gate passed") && !page.contains("class=\"good\"")
        );
        assert!(folder.read("gate.xml").contains("<error") && folder.read("results/s/summary.csv") == summary);
    }
    folder.run(PASSING).exits(0);
    folder.run(&format!("{PASSING} --no-such-option")).exits(2);
    assert!(folder.read("gate.xml").contains("<error"));
}

#[test]
fn a_page_fails_for_a_missing_scenario_and_its_command_repeats_the_verdict() {
    let folder = Folder::holding(HOT_KEY);
    folder.write("b.toml", HOT_KEY);
    folder.write("c.toml", HOT_KEY);
    folder.run("run s.toml b.toml c.toml --strategy mutex").exits(0);
    let baselines = ["s", "b", "c"].map(|name| format!("--baseline results/{name}/summary.csv")).join(" ");
    for (scenarios, options, status) in [
        ("s.toml b.toml", "--tolerance 50%", 1),
        ("s.toml b.toml c.toml", "--set keys.home.query=600ms --tolerance 5%", 1),
        ("s.toml b.toml c.toml", "--set keys.home.query=600ms --tolerance 100000%", 0),
    ] {
        let run =
            format!("run {scenarios} --strategy coalescing --pair mutex=coalescing {baselines} {options} --out new");
        folder.run(&run).exits(status);
        let page = folder.read("new/s/report.html");
        assert_eq!(page.contains("The gate failed"), status == 1);
        let command = page.split("<pre class=\"command\">herdsim ").nth(1).unwrap().split('<').next().unwrap();
        folder.run(command).exits(status);
    }
}

#[test]
fn a_file_of_another_kind_is_never_replaced() {
    let folder = Folder::holding(HOT_KEY);
    folder.run("run s.toml --strategy none --out base").exits(0);
    std::fs::create_dir_all(folder.path("results/s")).unwrap();
    for (file, command) in [
        ("a.toml", "run --junit a.toml s.toml"),
        ("a.toml", "compare base/s/summary.csv base/s/summary.csv --junit a.toml"),
        ("a.toml", "run --junit a.toml"),
        ("results/s/summary.csv", "run s.toml"),
        ("results/s/report.html", "run s.toml"),
        ("results/s/sweep.csv", "sweep s.toml --vary servers.count=1"),
        ("results/s/capacity.csv", "capacity s.toml --vary servers.count=1..2"),
    ] {
        folder.write(file, HOT_KEY);
        folder.run(command).exits(2);
        assert_eq!(folder.read(file), HOT_KEY, "{command}");
        std::fs::remove_file(folder.path(file)).unwrap();
    }
    folder.run("run s.toml --check recovered --junit results/s/groups.csv").exits(2).says("also uses");
}

#[test]
#[cfg(unix)]
fn signals_leave_earlier_results_whole_and_no_draft() {
    let folder = Folder::holding(HOT_KEY);
    let files = || std::fs::read_dir(folder.path("results/s")).unwrap().map(|file| file.unwrap().path());
    let contents = || files().map(|path| std::fs::read(path).unwrap()).collect::<std::collections::BTreeSet<_>>();
    // `timeout` sends its signal twice.
    for (signals, status) in [("INT", 130), ("TERM TERM", 143), ("HUP", 129), ("KILL", -1)] {
        folder.run(PASSING).exits(0);
        let before = contents();
        let is_running = || {
            folder.read("gate.xml").contains("<error") && {
                std::thread::sleep(std::time::Duration::from_millis(100));
                true
            }
        };
        let long = folder.command(&format!("{PASSING} --set duration=7d --set clients.rate=1e5"));
        crate::support::signal(long, signals, is_running).exits(status);
        assert!(contents() == before && folder.read("gate.xml").contains("<error"));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn under_nohup_a_hang_up_changes_nothing() {
    let folder = Folder::holding(HOT_KEY);
    folder.run(PASSING).exits(0);
    let mut long = std::process::Command::new("nohup");
    long.arg(env!("CARGO_BIN_EXE_herdsim"))
        .args(shlex::split(PASSING).unwrap())
        .args(["--set", "duration=1h"])
        .current_dir(folder.path(""));
    crate::support::signal(long, "HUP HUP", || folder.read("gate.xml").contains("<error")).exits(0);
}

#[test]
#[cfg(target_os = "linux")]
fn too_little_memory_is_a_clear_error_and_leaves_nothing() {
    let folder = Folder::holding(HOT_KEY);
    let run = |options: &str| {
        let script = format!(
            "ulimit -v 600000; exec '{}' run s.toml --strategy none --jobs 1 {options}",
            env!("CARGO_BIN_EXE_herdsim")
        );
        crate::support::Ran::from(
            std::process::Command::new("sh").args(["-c", &script]).current_dir(folder.path("")).output().unwrap(),
        )
    };
    run("--set keys.home.count=1e8").exits(3).says("too little memory for the cache");
    run("--set \"events=[{at='expiry', kind='burst', requests=1_900_000}]\"").exits(3).says("memory allocation");
    assert_eq!(std::fs::read_dir(folder.path("results/s")).unwrap().count(), 0);
}
