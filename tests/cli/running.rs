//! `run`, `init`, `validate` and the files.

use crate::support::{Folder, number, rows};

const FILES: [&str; 6] = ["summary.csv", "groups.csv", "timeline.csv", "latency.csv", "latency.hlog", "report.html"];

#[test]
fn results_are_byte_identical_across_reruns_and_jobs() {
    let folder = Folder::with(&["starter"]);
    let files = |options: &str, out: &str| {
        folder.run(&format!("run starter.toml --runs 3 {options} --out {out}")).exits(0);
        FILES.map(|name| folder.read(&format!("{out}/starter/{name}")))
    };
    let first = files("--jobs 1", "a");
    assert!(first == files("--jobs 1", "a") && first == files("--jobs 5", "b"));
    assert!(first[0] != files("--seed 2", "c")[0]);
}

#[test]
fn a_strategys_results_do_not_depend_on_the_others_or_on_its_spelling() {
    let folder = Folder::with(&["starter"]);
    let all = folder.run("run starter.toml --format csv").exits(0).rows();
    let alone = folder.run("run starter.toml --format csv --strategy distributed-lock+swr,xfetch").exits(0).rows();
    assert_eq!(alone[0], all[3]);
    assert_eq!(alone[1]["strategy"], "xfetch");
}

#[test]
fn the_files_and_formats_agree() {
    let folder = Folder::with(&["write-heavy"]);
    let printed = folder.run("run write-heavy.toml --format csv").exits(0);
    assert_eq!(printed.out, folder.read("results/write-heavy/summary.csv"));
    assert_eq!(
        printed.out.lines().next().unwrap(),
        "scenario,strategy,seed,requests,failed,error_rate,retries,hits,stale,misses,outdated,db_queries,db_duplicates,db_failed,\
         db_peak_qps,db_peak_load,db_saturated_ms,cache_ops,mean_ms,p50_ms,p90_ms,p99_ms,p999_ms,max_ms,worst_p99_ms,\
         max_staleness_ms,bad_seconds,recovered,bad_requests,fallbacks,rejected,local_hits,evictions,tested,worst_group_error_rate"
    );
    let json: serde_json::Value =
        serde_json::from_str(&folder.run("run write-heavy.toml --format json").exits(0).out).unwrap();
    for (index, summary) in printed.rows().iter().enumerate() {
        assert_eq!(json[index]["p99_ms"].as_f64(), Some(number(summary, "p99_ms")));
        assert_eq!(json[index]["recovered"], true);
        let column = |file: &str, column: &str| -> Vec<f64> {
            let own = rows(&folder.read(&format!("results/write-heavy/{file}")))
                .into_iter()
                .filter(|row| row["strategy"] == summary["strategy"]);
            own.filter(|row| !row[column].is_empty()).map(|row| number(&row, column)).collect()
        };
        for name in ["requests", "hits", "misses", "db_queries", "cache_ops"] {
            assert_eq!(column("timeline.csv", name).iter().sum::<f64>(), number(summary, name), "{name}");
        }
        assert_eq!(column("timeline.csv", "p99_ms").into_iter().fold(0.0, f64::max), number(summary, "worst_p99_ms"));
        assert_eq!(column("latency.csv", "count").iter().sum::<f64>(), number(summary, "requests"));
    }
}

#[test]
fn the_report_fits_100_columns_and_is_coloured_only_for_a_terminal() {
    let folder = Folder::with(&["concert"]);
    let options = "run concert.toml --set clients.count=5000 --runs 3 --set gate={} --strategy none,xfetch,swr+distributed-lock+coalescing+jitter+xfetch+prewarm";
    let report =
        folder.run(options).exits(0).says("median of seeds 1 to 3").says("Defaults: no thread limit").omits("\x1b");
    // A command stays on one line, so that it can be copied.
    assert!(
        report.out.lines().all(|line| line.chars().count() <= 100 || line.contains("herdsim advise")),
        "{}",
        report.out
    );
    let coloured = |no_color: &str| {
        folder
            .command(options)
            .env("CLICOLOR_FORCE", "1")
            .env("NO_COLOR", no_color)
            .output()
            .unwrap()
            .stdout
            .contains(&0x1b)
    };
    assert!(coloured("") && !coloured("1"));
    assert_eq!(folder.run(&format!("{options} --quiet")).exits(0).out, "");
}

#[test]
fn set_reaches_any_field_without_quoting() {
    let folder = Folder::with(&["concert"]);
    let changes = "--set clients.count=1e2 --set clients.think.mean=1s --set keys.seats.ttl=30s --set events.0.requests=100 \
                   --set strategy.swr.stale=5m --set database.cores=unlimited --set description=2024 --set strategies=swr,none --set gate={}";
    folder.run(&format!("run concert.toml {changes}")).exits(0).says("100 clients");
    let page = folder.read("results/concert/report.html").replace("&quot;", "'");
    for line in [
        "count = 100\n",
        "mean = '1s'",
        "ttl = '30s'",
        "requests = 100\n",
        "stale = '5m'",
        "cores = 'unlimited'",
        "description = '2024'",
    ] {
        assert!(page.contains(line), "{line}");
    }
}

#[test]
fn a_file_as_windows_saves_it_gives_the_same_result() {
    let folder = Folder::with(&["short-lock"]);
    let clean = folder.run("run short-lock.toml --format csv").exits(0).out;
    let text = format!("\u{feff}{}", folder.read("short-lock.toml").replace('\n', "\r\n"));
    for bytes in [text.encode_utf16().flat_map(u16::to_le_bytes).collect(), text.into_bytes()] {
        folder.write("short-lock.toml", bytes);
        assert_eq!(folder.run("run short-lock.toml --format csv").exits(0).out, clean);
    }
}

#[test]
fn a_users_text_stays_text() {
    let folder = Folder::with(&[]);
    folder.run("init short-lock --path '=1+1.toml'").exits(0);
    let run = "run =1+1.toml --set 'description=<script>alert(1)</script> | [a](b) @someone \x1b[31m'";
    folder
        .run(&format!("{run} --format markdown"))
        .exits(0)
        .says(r"&lt;script>alert(1)&lt;/script> \| \[a\](b) @&#8203;someone")
        .omits("\x1b");
    assert!(!folder.read("results/=1+1/report.html").contains("<script"));
    for name in &FILES[..4] {
        assert!(folder.read(&format!("results/=1+1/{name}")).lines().nth(1).unwrap().starts_with("'=1+1,"));
    }
    folder.run("compare results/=1+1/summary.csv").exits(0).says("=1+1: best first").omits("'=");
}

#[test]
fn a_weeks_page_is_light_and_keeps_its_peak() {
    let folder = Folder::with(&["concert"]);
    folder
        .run("run concert.toml --set duration=7d --set clients.count=1 --set keys.seats.ttl=3d --strategy none --set gate={} -q")
        .exits(0);
    let (page, summary) =
        (folder.read("results/concert/report.html"), rows(&folder.read("results/concert/summary.csv")));
    assert!(
        page.len() < 200_000 && page.contains(&format!("peak 5,{} at 3days 1s<", &summary[0]["db_peak_load"][1..]))
    );
}

#[test]
fn init_never_overwrites_and_every_bundled_scenario_is_listed_and_valid() {
    let folder = Folder::with(&[]);
    folder.write("starter.toml", "mine");
    folder.run("init").exits(2).says("never overwrites");
    assert_eq!(folder.read("starter.toml"), "mine");
    let list = folder.run("init --list").exits(0).out;
    for file in std::fs::read_dir("scenarios").unwrap() {
        let name = file.unwrap().path().file_stem().unwrap().to_str().unwrap().to_string();
        assert!(list.contains(&name), "{name}");
        folder.run(&format!("init {name} --path new/{name}.toml")).exits(0);
        folder.run(&format!("validate new/{name}.toml")).exits(0).says("ok");
    }
}

#[test]
fn completions_print() {
    let folder = Folder::with(&[]);
    folder.run("completions bash").exits(0).says("--baseline");
}

#[test]
fn work_that_piles_up_stops_the_run() {
    let folder = Folder::with(&["http-cache"]);
    folder
        .run("run http-cache.toml --strategy none --set events.0.requests=9e8")
        .exits(3)
        .says("piling up")
        .says("attempts");
    assert_eq!(std::fs::read_dir(folder.path("results/http-cache")).unwrap().count(), 0);
}

#[test]
fn a_closed_pipe_keeps_the_files_and_the_exit_status() {
    let folder = Folder::with(&["short-lock"]);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = folder.command("run short-lock.toml --check 'db_queries == 0'").stdout(writer).output().unwrap();
    crate::support::Ran::from(output).exits(1).omits("error:");
    assert_eq!(rows(&folder.read("results/short-lock/summary.csv")).len(), 2);
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_or_an_unwritable_folder_is_a_clear_error() {
    let folder = Folder::with(&["short-lock"]);
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    crate::support::Ran::from(folder.command("run short-lock.toml").stdout(full).output().unwrap())
        .exits(3)
        .says("No space left");
    // A limit on the size of files stands in for a disk that fills up half-way.
    let before = folder.read("results/short-lock/summary.csv");
    let script =
        format!("trap '' XFSZ; ulimit -f 8; exec '{}' run short-lock.toml --seed 2", env!("CARGO_BIN_EXE_herdsim"));
    let output = std::process::Command::new("sh").args(["-c", &script]).current_dir(folder.path("")).output().unwrap();
    crate::support::Ran::from(output).exits(3).says("cannot write results/short-lock/");
    assert_eq!(folder.read("results/short-lock/summary.csv"), before);
    assert_eq!(std::fs::read_dir(folder.path("results/short-lock")).unwrap().count(), FILES.len());
    folder
        .run("run short-lock.toml --out short-lock.toml/results")
        .exits(2)
        .says("cannot write short-lock.toml/results");
}

#[test]
fn two_runs_into_one_folder_leave_one_whole_set() {
    let folder = Folder::with(&["short-lock"]);
    let runs = (1..=6)
        .map(|seed| folder.command(&format!("run short-lock.toml -q --seed {seed}")).spawn().unwrap())
        .collect::<Vec<_>>();
    runs.into_iter().for_each(|mut run| assert!(run.wait().unwrap().success()));
    let seeds = FILES[..4]
        .iter()
        .flat_map(|name| rows(&folder.read(&format!("results/short-lock/{name}"))))
        .map(|row| row["seed"].clone());
    assert_eq!(seeds.collect::<std::collections::HashSet<_>>().len(), 1);
}
