//! Checks, baselines and `compare`: above all, that the alarm rings.

use crate::support::Folder;

const CONCERT: &str = "run concert.toml --strategy coalescing,distributed-lock --set clients.count=10000";

#[test]
fn halving_the_concerts_ttl_or_doubling_its_query_regresses() {
    let folder = Folder::with(&["concert"]);
    folder.run(&format!("{CONCERT} --runs 10 --out base")).exits(0);
    let against = |options| folder.run(&format!("{CONCERT} --runs 10 --baseline base/concert/summary.csv {options}"));
    against("--seed 100").exits(0).says("no regression");
    against("--set keys.seats.ttl=30s").exits(1).says("REGRESSED coalescing db_queries 40 100 +150%");
    against("--seed 100 --set keys.seats.query=400ms").exits(1).says("REGRESSED distributed-lock worst_p99");
    against("--set keys.seats.query=100ms").exits(0).says("improved coalescing worst_p99");
}

#[test]
fn a_lock_shorter_than_its_query_regresses() {
    let folder = Folder::with(&["concert"]);
    folder.run(&format!("{CONCERT} --out base")).exits(0);
    let shortened =
        folder.run(&format!("{CONCERT} --baseline base/concert/summary.csv --set strategy.distributed-lock.ttl=50ms"));
    shortened.exits(1).says("REGRESSED distributed-lock db_queries").says("the lock expired before its query ended");
}

/// With little traffic before the burst, XFetch sometimes fails to refresh in time.
const TIPPING: &str = "duration = '30s'\nstrategies = ['xfetch']\nclients = { rate = 25, timeout = '5s' }
    keys = [{ name = 'page', ttl = '20s', query = '200ms' }]\nevents = [{ at = 'expiry', kind = 'burst', requests = 2_000 }]";

#[test]
fn a_collapse_in_some_runs_regresses_and_the_report_says_in_how_many() {
    let folder = Folder::holding(TIPPING);
    let changed = "run s.toml --runs 10 --set strategy.xfetch.beta=1";
    let rows = folder.run(&format!("{changed} --format csv")).exits(0).rows();
    let collapsed = rows.iter().filter(|row| row["failed"] != "0").count();
    assert!((1..5).contains(&collapsed), "{collapsed}");
    for runs in [1, 10] {
        folder.run(&format!("run s.toml --runs {runs} --set strategy.xfetch.beta=3 --out base")).exits(0);
        for command in
            [&format!("{changed} --baseline base/s/summary.csv"), "compare base/s/summary.csv results/s/summary.csv"]
        {
            folder.run(command).exits(1).says(&format!("xfetch collapsed in {collapsed} of 10 runs"));
        }
    }
}

#[test]
fn one_run_on_each_side_tells_noise_from_a_doubled_query() {
    let folder = Folder::with(&["write-heavy"]);
    let mut excused = 0;
    for seed in 1..=4 {
        let run =
            format!("run write-heavy.toml --set duration=20s --set gate={{}} --strategy coalescing --seed {seed}");
        folder.run(&format!("{run} --out base")).exits(0);
        let against = |options| folder.run(&format!("{run} --baseline base/write-heavy/summary.csv {options}"));
        excused += usize::from(against("--set clients.rate=1001").exits(0).out.contains("unclear"));
        against("--runs 10").exits(0);
        against("--set keys.score.query=80ms").exits(1);
    }
    assert!(excused > 0);
}

#[test]
fn what_a_baseline_of_one_run_cannot_tell_is_unclear_and_not_noise() {
    let folder = Folder::with(&["write-heavy"]);
    let run = "run write-heavy.toml --set duration=3s --set gate={} --strategy none";
    folder.run(&format!("{run} --seed 7 --out base")).exits(0);
    folder.run(&format!("{run} --runs 10 --out many")).exits(0);
    let against =
        |base, more| folder.run(&format!("{run} --baseline {base}/write-heavy/summary.csv --seed 12 {more}")).exits(0);
    against("base", "-q")
        .says("unclear none db_queries")
        .says("make the baseline again with --runs 10")
        .omits("noise none");
    assert!(folder.read("results/write-heavy/report.html").contains("too few runs to tell"));
    against("many", "").omits("unclear");
}

#[test]
fn a_rare_group_that_fails_outright_regresses_though_an_outage_hides_it() {
    let folder = Folder::holding(
        "duration = '20s'\nruns = 5\nstrategies = ['coalescing']\nclients.rate = 500
         keys = [{ name = 'items', count = 1_000, ttl = '1m', query = '5ms', cacheable = false, weight = 200 },
                 { name = 'checkout', ttl = '1m', query = '300ms', cacheable = false }]
         events = [{ at = '5s', kind = 'db-outage', for = '4s' }]",
    );
    folder.run("run s.toml --out base").exits(0);
    let against = |options| folder.run(&format!("run s.toml --baseline base/s/summary.csv {options}"));
    against("--set database.timeout=250ms")
        .exits(1)
        .omits("coalescing error_rate")
        .says("REGRESSED coalescing worst_group_error_rate");
    against("--seed 50").exits(0);
}

#[test]
fn each_kind_of_check_passes_and_fails() {
    let folder = Folder::with(&["http-cache"]);
    for (holds, fails, figures) in [
        ("db_queries <= 20", "db_queries < 20", "20 20 1"),
        ("db_queries >= 20", "db_queries > 20", "20 20 1"),
        ("db_queries == 20", "db_queries == 21", "20 21 1"),
        ("max <= 302ms", "max < 301.9ms", "302ms 301.9ms 1"),
        ("error_rate < 0.1%", "error_rate > 0.1%", "0% 0.1% 1"),
        ("recovered", "recovered == false", "true false 1"),
        ("db_queries <= 4% of none", "db_queries <= 3% of none", "20 18 1"),
    ] {
        let run = |check| folder.run(&format!("run http-cache.toml --check 'coalescing: {check}'"));
        run(holds).exits(0).says(&format!("pass coalescing {holds}"));
        run(fails).exits(1).says(&format!("FAIL coalescing {fails} {figures}"));
    }
}

#[test]
fn a_check_must_hold_in_every_run_and_names_the_worst() {
    let folder = Folder::with(&["write-heavy"]);
    let run = "run write-heavy.toml --set gate={} --strategy none --runs 5 --format csv";
    let mut rows = folder.run(run).exits(0).rows();
    rows.sort_by_key(|row| row["requests"].parse::<u32>().unwrap());
    let checked = folder.run(&format!("{run} --quiet --check 'requests < {}'", rows[4]["requests"])).exits(1);
    assert!(
        checked.err.lines().any(|line| line.starts_with("FAIL") && line.ends_with(&format!(" {}", rows[4]["seed"]))),
        "{}",
        checked.err
    );
    assert_eq!(checked.rows().len(), 5);
}

#[test]
fn strategy_skips_the_checks_left_out_and_runs_what_the_rest_refer_to() {
    let folder = Folder::with(&["breaking-news"]);
    let ran = folder
        .run("run breaking-news.toml --strategy coalescing --format csv --junit gate.xml")
        .exits(0)
        .says("skipped distributed-lock");
    assert_eq!(ran.rows().iter().map(|row| row["strategy"].as_str()).collect::<Vec<_>>(), ["coalescing", "none"]);
    assert!(
        folder.read("gate.xml").contains(r#"tests="3" skipped="1""#)
            || folder.read("gate.xml").contains(r#"tests="3" disabled="1""#)
    );
}

#[test]
fn junit_and_markdown_carry_the_failure() {
    let folder = Folder::with(&["http-cache"]);
    let ran =
        folder.run("run http-cache.toml --check 'none: p99 < 1ms' --junit out/gate.xml --format markdown").exits(1);
    ran.says("| **FAIL** | none | p99 < 1ms | 302ms | 1ms | 1 |");
    let xml = folder.read("out/gate.xml");
    assert!(
        xml.contains("none: p99 &lt; 1ms") && xml.contains(r#"<failure message="measured 302ms, limit 1ms, seed 1""#),
        "{xml}"
    );
}

#[test]
fn rows_are_matched_by_scenario_and_strategy() {
    let folder = Folder::with(&["http-cache", "short-lock"]);
    folder.write("proposed.toml", folder.read("http-cache.toml"));
    folder.run("run http-cache.toml short-lock.toml --out base").exits(0);
    let against = |arguments| folder.run(&format!("run {arguments} --baseline base/http-cache/summary.csv"));
    against("proposed.toml").exits(0).says("same coalescing");
    against("proposed.toml --strategy none").exits(0).says("skipped coalescing");
    against("proposed.toml --set strategies=none").exits(1).says("MISSING coalescing");
    against("proposed.toml --strategy mutex").exits(2).says("nothing in common");
    against("proposed.toml --strategy none --pair coalescing=none")
        .exits(1)
        .says("REGRESSED coalescing -> none db_queries 20 600");
    against("proposed.toml --pair swr=none").exits(2).says("no \"swr\" in the baseline");
    against("http-cache.toml short-lock.toml --baseline base/short-lock/summary.csv")
        .exits(0)
        .says("same distributed-lock");
    against("http-cache.toml --baseline base/short-lock/summary.csv")
        .exits(1)
        .says("short-lock/distributed-lock: it is in the baseline, but not");
}

#[test]
fn a_run_never_overwrites_its_baseline() {
    let folder = Folder::with(&["http-cache"]);
    folder.run("run http-cache.toml").exits(0);
    let before = folder.read("results/http-cache/summary.csv");
    for options in ["", "--out new/../results", "--out elsewhere --junit results/http-cache/summary.csv"] {
        folder
            .run(&format!("run http-cache.toml --seed 2 --baseline ./results/http-cache/summary.csv {options}"))
            .exits(2)
            .says("would overwrite");
    }
    assert_eq!(folder.read("results/http-cache/summary.csv"), before);
}

const HEADER: &str = "scenario,strategy,seed,db_queries,db_peak_load,error_rate,p99_ms,worst_p99_ms,bad_seconds,recovered,max_staleness_ms,outdated,cache_ops";

fn summary(queries: &[u32]) -> String {
    queries.iter().enumerate().fold(format!("{HEADER}\n"), |text, (seed, queries)| {
        text + &format!("s,none,{seed},{queries},5,0.25,1250.5,1500,0,true,0,0,9\n")
    })
}

#[test]
fn a_regression_exceeds_the_tolerance_the_floor_and_the_noise() {
    let folder = Folder::with(&[]);
    for (before, after, options, status) in [
        (&[100][..], &[110][..], "", 0),
        (&[100], &[111], "", 1),
        (&[100], &[111], "--tolerance 20%", 0),
        (&[1], &[3], "", 0),
        (&[1], &[4], "", 1),
        (&[60, 100, 140], &[80, 120, 160], "", 0),
        (&[60, 100, 140], &[120], "", 0),
        (&[60, 100, 140], &[200], "", 1),
        (&[100], &[80, 90, 120, 130, 140, 150], "", 0),
        // A change cannot buy room by spreading its own runs.
        (&[10, 10, 10], &[20, 60, 100], "", 1),
        (&[98, 99, 100, 101, 102, 98, 99, 100, 101, 102], &[100, 100, 100, 100, 100, 100, 100, 160, 170, 180], "", 1),
        (&[9; 10], &[9, 9, 9, 9, 9, 9, 9, 9, 9, 900], "", 1),
        (&[9; 10], &[9, 9, 9, 9, 9, 9, 9, 9, 9, 40], "", 0),
        (&[9; 10], &[9, 9, 9, 9, 9, 9, 900, 900, 900, 900], "", 1),
        (&[10, 10, 10], &[100, 300, 900], "", 1),
    ] {
        folder.write("a.csv", summary(before));
        folder.write("b.csv", summary(after));
        folder.run(&format!("compare a.csv b.csv {options}")).exits(status);
    }
    folder.write("a.csv", summary(&[1]));
    for (from, to, metric) in
        [("true", "false", "recovered"), ("1250.5", "", "p99"), ("1500,0", "1500,1", "bad_seconds")]
    {
        folder.write("b.csv", summary(&[1]).replace(from, to));
        folder.run("compare a.csv b.csv").exits(1).says(&format!("REGRESSED none {metric}"));
    }
}

#[test]
fn one_race_among_many_zeros_is_no_regression_of_outdated_answers() {
    let folder = Folder::with(&[]);
    let outdated = |counts: [u32; 10]| {
        let row = |(seed, count)| format!("s,none,{seed},9,5,0,1,1,0,true,0,{count},9\n");
        format!("{HEADER}\n{}", counts.into_iter().enumerate().map(row).collect::<String>())
    };
    let usual = [0, 0, 0, 0, 29, 208, 214, 219, 226, 232];
    for (before, after, status) in [
        (usual, [0, 0, 0, 0, 0, 200, 216, 424, 424, 33_311], 0),
        (usual, [0, 0, 0, 0, 0, 900, 916, 924, 924, 933], 1),
        ([0, 0, 0, 0, 0, 0, 0, 0, 0, 1_000], [800; 10], 1),
    ] {
        folder.write("a.csv", outdated(before));
        folder.write("b.csv", outdated(after));
        folder.run("compare a.csv b.csv").exits(status);
    }
}

#[test]
fn a_summary_survives_a_spreadsheet_or_is_refused_with_the_cause() {
    let (folder, clean) = (Folder::with(&[]), summary(&[1200, 1300]));
    let read = |text: String| {
        folder.write("a.csv", text);
        folder.run("compare a.csv --format csv")
    };
    let expected = read(clean.clone()).exits(0).out;
    let reversed =
        clean.lines().map(|line| format!("note,{}\n", line.rsplit(',').collect::<Vec<_>>().join(","))).collect();
    for variant in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        format!("Results,,\n\n{clean},,,,\n\n").replace("true", "TRUE"),
        clean.replace(',', ";").replace('.', ",").replace("1200", "1.200"),
        clean.replace(',', "\t"),
        clean.replace("0.25", "25%").replace("1250.5", "\"1,250.50\""),
        reversed,
    ] {
        assert_eq!(read(variant).exits(0).out, expected);
    }
    for (variant, cause) in [
        (
            clean.replace(',', ";").replace("0.25", "0").replace("1250.5", "1,250"),
            "a.csv:2: `p99_ms`: \"1,250\" could have decimals or thousands",
        ),
        (clean.replace("1250.5", "1250,5"), "more cells than the header"),
        (clean.replace("1300", "n/a"), "a.csv:3: `db_queries`"),
        (clean.replace("1300", ""), "`db_queries` is empty"),
        (clean.replace("worst_p99_ms", "other"), "lacks `worst_p99_ms`"),
        (clean.replace("none,1", "none,0"), "twice"),
        (clean[..clean.len() - 8].into(), "cut short"),
        (format!("{HEADER}\n"), "no rows"),
    ] {
        read(variant).exits(2).says(cause);
    }
}

#[test]
fn one_summary_is_ranked() {
    let folder = Folder::with(&["missing-row"]);
    folder.run("run missing-row.toml").exits(0);
    folder.run("compare results/missing-row/summary.csv").exits(0).says("1 mutex-and-negative").says("2 coalescing");
    folder
        .run("compare results/missing-row/summary.csv --sort db_queries")
        .exits(0)
        .says("2 distributed-lock")
        .says("5 none");
}
