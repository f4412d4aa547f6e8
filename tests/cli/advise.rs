//! `advise`: its search, its bounds and its files.

use crate::support::{Folder, HOT_KEY, Ran, Row, number, rows, signal};
use herdsim::{Metric, Scenario, simulate};
use itertools::{Itertools, iproduct};

const SMALL: &str = "# The shop.
duration = '24s'
strategies = ['none', 'distributed-lock', 'patient'] # Ours.
servers.count = 4
variants = { patient = { use = 'swr', strategy.swr.stale = '1h', events.1.requests = 5 } }

[clients]
rate = 150 # At noon.
timeout = '1s'
retries = 1

[[keys]]
name = 'home'
ttl = '8s'
query = '200ms'

[[keys]]
name = 'tail'
count = 400
ttl = '30s'
query = '40ms'
start = 'staggered'

[database]
connections = 4

[[events]]
at = '3s'
kind = 'db-slowdown'
factor = 2
for = '1s'

[[events]]
at = '12s'
kind = 'burst'
requests = 50
";

fn advise(options: &str) -> (Folder, Vec<Row>) {
    let folder = Folder::holding(SMALL);
    folder.run(&format!("advise s.toml {options}")).exits(0).says("What still breaks");
    let table = rows(&folder.read("results/s-advice/advice.csv"));
    (folder, table)
}

/// The sum over the faults of the mean of the bad requests.
fn total(table: &[Row], strategy: &str) -> f64 {
    let own = table.iter().filter(|row| row["strategy"] == strategy).into_group_map_by(|row| &row["fault"]);
    own.values().map(|runs| runs.iter().map(|row| number(row, "bad_requests")).sum::<f64>() / runs.len() as f64).sum()
}

fn of<'a>(table: &'a [Row], strategy: &'a str, fault: &'a str) -> impl Iterator<Item = &'a Row> {
    table.iter().filter(move |row| row["strategy"] == strategy && row["fault"] == fault)
}

/// The lines of the advised variant, and every confirming run.
fn advice_for(scenario: &str, options: &str) -> (String, Vec<Row>, Ran) {
    let folder = Folder::holding(scenario);
    let ran = folder.run(&format!("advise s.toml {options}")).exits(0);
    let table = rows(&folder.read("results/s-advice/advice.csv"));
    folder.run(&format!("run {} --quiet", faults(&table).join(" "))).exits(0);
    folder.run("run results/s-advice/advised.toml --strategy advised --set gate={}").exits(0);
    let advised = folder.read("results/s-advice/advised.toml");
    (advised.split("[variants.advised]").nth(1).unwrap().into(), table, ran)
}

fn faults(table: &[Row]) -> Vec<String> {
    table.iter().map(|row| format!("results/s-advice/faults/{}.toml", row["fault"])).unique().collect()
}

#[test]
fn the_advice_is_within_a_tenth_of_the_best_of_a_grid() {
    let (folder, table) = advise("");
    let faults = faults(&table).iter().map(|path| Scenario::load(folder.path(path)).unwrap()).collect_vec();
    let grid = iproduct!(
        ["", "+coalescing", "+distributed-lock", "+coalescing+distributed-lock"],
        ["versioned", "swr", "stale-if-error"],
        ["", ", cache.local.ttl='1s'", ", cache.local.ttl='5s'"],
        [
            ("", ""),
            ("+shed", ", strategy.shed.limit=2"),
            ("+shed", ""),
            ("", ", database.queue=10"),
            ("+breaker", ", database.timeout='500ms'")
        ]
    );
    let mut best = total(&table, "advised") / 1.1;
    for (guard, base, tier, (refusal, setting)) in grid {
        let variant = format!("variants.v={{use='{base}{guard}{refusal}', cache.timeout='100ms'{tier}{setting}}}");
        let mean = |fault: &Scenario| {
            let fault = fault.with(&variant).unwrap();
            (1_001..1_004)
                .map(|seed| simulate(&fault, "v", seed).unwrap().get(Metric::BadRequests).unwrap())
                .sum::<f64>()
                / 3.0
        };
        let bad = faults.iter().map(mean).try_fold(0.0, |sum, bad| Some(sum + bad).filter(|&sum| sum < best));
        best = bad.unwrap_or(best);
        assert!(bad.is_none(), "{variant} has {best}, and the advice {}", total(&table, "advised"));
    }
    assert!(total(&table, "advised") < 0.2 * total(&table, "none"));
}

#[test]
fn every_step_earns_its_place_and_the_written_faults_repeat_the_figures_and_pass() {
    let (folder, table) = advise("");
    let without = table.iter().filter(|row| row["strategy"].contains("without")).collect_vec();
    assert!(without.len() >= 3 * 3);
    for row in without {
        let with = of(&table, "advised", &row["fault"]).find(|with| with["seed"] == row["seed"]).unwrap();
        let saved = number(row, "bad_requests") - number(with, "bad_requests");
        assert!(saved >= 0.1 * number(row, "bad_requests") && saved >= 0.005 * number(row, "requests"), "{row:?}");
    }

    let again =
        folder.run(&format!("run {} --format csv", faults(&table).join(" "))).exits(0).says("bad_requests <=").rows();
    let figures = |row: &Row, fault: &str| {
        [fault, "strategy", "seed", "bad_requests", "db_queries", "p99_ms"].map(|name| row[name].clone())
    };
    let printed =
        table.iter().filter(|row| ["none", "advised"].contains(&&*row["strategy"])).map(|row| figures(row, "fault"));
    assert_eq!(
        (again.len(), again.iter().map(|row| figures(row, "scenario")).collect_vec()),
        (12 * 2 * 3, printed.collect())
    );
    folder.run("run results/s-advice/faults/cache-lost.toml --set \"variants.advised={use='none'}\"").exits(1);
}

#[test]
fn the_result_depends_on_the_seed_and_not_on_the_jobs() {
    let [one, four, other] = ["--jobs 1", "--jobs 4", "--seed 7"].map(|options| advise(options).1);
    assert!(one == four && one != other && other[0]["seed"] == "1007");
}

#[test]
fn it_keeps_within_its_bounds() {
    for (most, allowed) in [("2s", 2_000.0), ("0s", 0.0)] {
        let (folder, table) = advise(&format!("--max-stale {most} --without coalescing,local-tier,db-queue"));
        assert!(
            table
                .iter()
                .filter(|row| row["strategy"] == "advised")
                .all(|row| number(row, "max_staleness_ms") <= allowed)
        );
        let advised = folder.read("results/s-advice/advised.toml");
        let variant = advised.split("[variants.advised]").nth(1).unwrap();
        assert!(["coalescing", "local", "queue", "keys."].iter().all(|word| !variant.contains(word)), "{variant}");
    }
    Folder::holding(SMALL).run("advise s.toml --without locks").exits(2).says("did you mean `distributed-lock`");
}

#[test]
fn it_can_advise_a_listed_strategy_that_its_menu_lacks() {
    let tuned = "{use='swr+coalescing', cache={timeout='30ms', local={ttl='7s'}}}";
    let scenario = format!("{HOT_KEY}\nstrategies = ['none', 'tuned']\nvariants.tuned = {tuned}");
    let (_, table, _) = advice_for(&scenario, "");
    let (_, own, _) = advice_for(&scenario, "--from tuned");
    assert!(total(&table, "advised") <= 1.1 * total(&own, "tuned") + 10.0);
}

#[test]
fn it_starts_from_today_and_may_keep_it() {
    let quiet = "duration = '1m'\nclients.rate = 100\nkeys = [{ name = 'k', ttl = '30s', query = '5ms' }]";
    let (variant, table, ran) = advice_for(quiet, "--from caffeine-refresh");
    ran.says("s: keep caffeine-refresh").omits("--cache-origin");
    assert!(variant.contains("cache.scope = \"per-server\""), "{variant}");
    assert!(table.iter().all(|row| !["cache-hung", "cache-third-dead"].contains(&&*row["fault"])));
    Folder::holding(quiet).run("advise s.toml --from cafeine").exits(2).says("--from").says("`caffeine`");
}

#[test]
fn a_guard_is_mended_and_not_dropped_where_either_would_do() {
    let scenario = "duration = '20s'\nstrategies = ['coalescing']\nclients.rate = 100\nservers.count = 1
        keys = [{ name = 'k', ttl = '1h', query = '100ms', start = 'cold' }]\nevents = [{ at = '0s', kind = 'query-hang', for = '10s' }]";
    let (variant, table, _) = advice_for(scenario, "");
    assert!(variant.contains("use = \"coalescing"), "{variant}");
    assert!(of(&table, "advised", "as-written").all(|row| number(row, "bad_requests") < 100.0), "{variant}");
}

#[test]
fn a_rare_slow_group_is_not_sacrificed() {
    let scenario = "duration = '30s'\nstrategies = ['swr+coalescing']\nclients.rate = 100\nservers = { count = 2, threads = 4 }
        keys = [{ name = 'home', ttl = '20s', query = '50ms', weight = 900 }, { name = 'report', ttl = '1h', query = '1400ms' },
            { name = 'search', count = 500, cacheable = false, ttl = '1s', query = '200ms', weight = 99 }]";
    let folder = Folder::holding(scenario);
    folder.run("advise s.toml").exits(0);
    let checks = "--check 'report.failed == 0' --check 'db_failed == 0' --set duration=3h";
    folder.run(&format!("run results/s-advice/advised.toml --strategy advised {checks}")).exits(0);
}

#[test]
fn clients_that_are_kept_waiting_lose_the_requests_that_they_never_send() {
    let scenario = "duration = '30s'\nclients = { count = 20, think = '100ms' }\nkeys = [{ name = 'k', ttl = '20s', query = '20ms' }]";
    let (variant, table, ran) = advice_for(scenario, "");
    // Twenty requests hang, while 20 clients for 20 s could have sent about 4,000.
    assert!(of(&table, "none", "cache-hung").all(|row| number(row, "bad_requests") == 20.0));
    assert!(
        variant.contains("cache.timeout")
            && ran.out.lines().any(|line| line.starts_with("cache-hung") && line.contains(" 3,9")),
        "{ran:?}"
    );
}

#[test]
fn the_bounds_hold_for_what_today_has_too() {
    let scenario = "duration = '40s'\nstrategies = ['swr+coalescing']\nclients.rate = 100\nservers.count = 3\ncache.local.ttl = '1m'
        keys = [{ name = 'price', count = 10, ttl = '5m', query = '300ms', invalidations = 0.5 }]";
    let (variant, table, ran) = advice_for(scenario, "--max-stale 1s");
    assert!(variant.contains("versioned") && variant.contains("stale = \"1s\""), "{variant}");
    let outdated = |row: &Row| number(row, "outdated") / number(row, "requests");
    assert!(of(&table, "advised", "as-written").all(|row| outdated(row) < 0.2));
    assert!(of(&table, "swr+coalescing", "as-written").all(|row| outdated(row) > 0.4));
    ran.says("--max-stale or --without needs it");
    Folder::holding(scenario).run("advise s.toml --max-stale 1s --without versioned").exits(2).says("overtakes");
}

#[test]
fn a_check_is_held_or_nothing_is_advised() {
    let (variant, ..) =
        advice_for(HOT_KEY, "--max-stale 0s --check 'db_queries <= 1% of none' --check 'db_duplicates == 0'");
    assert!(variant.contains("distributed-lock"), "{variant}");
    let folder = Folder::holding(HOT_KEY);
    folder.run("advise s.toml --check 'db_queries == 0'").exits(1).says("`db_queries == 0`: the nearest had");
    assert!(!folder.path("results/s-advice/advised.toml").exists());
    folder.run("advise s.toml --check 'p98 < 1s'").exits(2).says("--check");
}

#[test]
fn a_purge_is_made_soft_where_that_ends_the_trouble() {
    let scenario = "duration = '2m'\nstrategies = ['swr+coalescing']\nclients.rate = 50
        keys = [{ name = 'k.1', ttl = '1h', query = '1500ms', invalidations = 0.1 }]";
    let (variant, table, _) = advice_for(scenario, "");
    assert!(variant.contains("keys.\"k.1\".on_invalidate = \"expire\""), "{variant}");
    assert!(of(&table, "advised", "as-written").all(|row| number(row, "bad_requests") == 0.0));
    assert!(!advice_for(scenario, "--without soft-invalidation").0.contains("on_invalidate"));
}

#[test]
fn a_fault_does_not_depend_on_where_the_scenarios_own_events_and_start_fall() {
    let lost = |burst: &str, start: &str| {
        let scenario = format!(
            "duration = '1m'\nclients.rate = 150\ndatabase.cores = 2\nevents = [{{ at = '{burst}', kind = 'burst', requests = 50 }}]
            keys = [{{ name = 'k', count = 3000, ttl = '5m', query = '40ms', start = '{start}' }}]"
        );
        of(&advice_for(&scenario, "").1, "none", "cache-lost").map(|row| number(row, "bad_requests")).collect_vec()
    };
    let early = lost("1s", "staggered");
    assert!(early == lost("59s", "warm") && early.iter().all(|&bad| bad > 500.0), "{early:?}");
}

#[cfg(unix)]
#[test]
fn an_interrupt_shows_the_best_so_far() {
    let folder = Folder::with(&["shop"]);
    let began = std::time::Instant::now();
    let ran = signal(folder.command("advise shop.toml"), "INT", || began.elapsed().as_secs() >= 2);
    ran.exits(130).says("The best so far, unconfirmed").says("[variants.advised]");
    assert!(!folder.path("results/shop-advice/advised.toml").exists());
}

#[test]
fn the_users_file_comes_back_with_its_comments_and_can_be_advised_again() {
    let (folder, _) = advise("--set clients.rate=100 --set keys.tail.count=300");
    let advised = folder.read("results/s-advice/advised.toml");
    assert!(
        ["# The shop.", "rate = 100 # At noon.", "count = 300", "\"advised\"] # Ours."]
            .iter()
            .all(|kept| advised.contains(kept)),
        "{advised}"
    );
    folder.run("run results/s-advice/advised.toml").exits(0).says("- advised:").says("- patient:");
    folder.write("s.toml", &advised);
    folder.run("advise s.toml --from advised").exits(0).says("keep advised-before");
    folder.run("run results/s-advice/faults/cache-lost.toml").exits(0).says("advised-before");
    assert_eq!(folder.read("results/s-advice/advised.toml").matches("[variants.advised]").count(), 1);
    folder.run("validate results/s-advice/advised.toml").exits(0);

    folder.write("results/s-advice/advised.toml", SMALL);
    folder.run("advise s.toml").exits(2).says("would overwrite");
}

#[test]
fn run_points_to_it_only_after_bad_seconds() {
    let folder = Folder::holding(SMALL);
    folder.run("run s.toml --set clients.rate=900").exits(0).says("herdsim advise s.toml --set 'clients.rate=900'");
    folder.run("run s.toml --set clients.rate=5 --strategy patient").exits(0).omits("advise");
}

#[test]
fn it_does_not_hide_a_busy_rows_changes_or_win_by_moving_a_load_out_of_the_run() {
    let folder = Folder::with(&["write-heavy", "thread-starvation"]);
    let ran = folder.run("advise write-heavy.toml --set duration=20s --set clients.rate=300").exits(0);
    assert!(!ran.out.contains("cache.local") || ran.out.contains("invalidated_after"), "{ran:?}");
    folder.run("advise thread-starvation.toml --set clients.rate=500").exits(0).omits("Not tested").omits("earlier");
}
