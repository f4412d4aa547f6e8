use crate::servers::{PASSWORD, Server, free_ports};
use crate::service;
use crate::support::{Folder, Ran, rows, signal};

/// One second, with only the cold burst.
const SHORT: &str = "--set duration=1s --set \"events=[{at='0s', kind='burst', requests=50}]\" --set gate={}";

fn probe(nginx: &Server, port: usize) -> String {
    format!(
        "probe http-cache.toml --url 'http://127.0.0.1:{}/{{key}}' --origin 127.0.0.1:{}",
        nginx.ports[port], nginx.ports[6]
    )
}

/// With no cache at all: the origin is its own target.
fn direct() -> String {
    let [port] = free_ports();
    format!(
        "probe http-cache.toml --url 'http://127.0.0.1:{port}/a?id={{key}}&token=hunter2' --origin 127.0.0.1:{port} {SHORT}"
    )
}

#[test]
fn every_query_that_gets_through_is_counted_and_judged() {
    let folder = Folder::with(&["http-cache"]);
    let ran =
        folder.run(&format!("{} --label edge --check 'edge: db_queries < 50' -H 'X-Key: hunter2'", direct())).exits(1);
    ran.says("FAIL edge db_queries < 50 50").says("a herd got through").omits("hunter2");
    let row = &rows(&folder.read("results/http-cache-probe/summary.csv"))[0];
    assert_eq!(
        [&row["strategy"], &row["db_peak_load"], &row["failed"], &row["hits"], &row["cache_ops"]],
        ["edge", "50", "0", "", ""]
    );
    assert!(!folder.read("results/http-cache-probe/report.html").contains("hunter2"));
}

#[test]
fn timeouts_retries_and_database_faults_apply() {
    let folder = Folder::with(&["http-cache"]);
    let cancelling =
        "--set clients.timeout=200ms --set clients.on_timeout=cancel --set clients.retries=1 --set keys.page.query=1m";
    let ran = folder.run(&format!("{} {cancelling} --format csv", direct())).exits(0);
    assert_eq!(["failed", "retries", "db_queries"].map(|metric| ran.get("target", metric)), [50.0, 50.0, 100.0]);
    let full = folder.run(&format!("{} --set database.connections=5 --set database.queue=0", direct()));
    full.exits(0).says("45 attempts got status 503").omits("a herd got through");
}

#[test]
fn what_a_probe_cannot_do_or_measure_is_refused() {
    let folder = Folder::with(&["http-cache"]);
    for (options, message) in [
        ("--check 'cache_ops < 5'", "cannot measure `cache_ops`"),
        ("--check 'swr: recovered'", "the probe's row is \"target\""),
        ("--check 'db_queries < 5% of none'", "one row"),
        ("--set \"events=[{at='0s', kind='flush'}]\"", "cannot apply a flush"),
        ("--set \"events=[{at='0s', kind='deploy', every='1s'}]\"", "cannot apply a deploy"),
        ("--set keys.page.invalidations=1", "invalidations"),
        ("--set keys.page.ttl=1500ms", "whole seconds"),
        ("--url http://127.0.0.1/", "put {key}"),
        ("--header hunter2", "Name: value"),
    ] {
        folder.run(&format!("{} {options}", direct())).exits(2).says(message).omits("hunter2");
    }
    folder.write("a.csv", "time,key\n1,a");
    let logged =
        "--set \"clients={log={files=['a.csv'], format='csv'}}\" --set \"keys=[{name='a', ttl='1s', query='1ms'}]\"";
    folder.run(&format!("{} {logged}", direct())).exits(2).says("probe cannot replay a log");
    let [nobody, origin] = free_ports();
    let absent = folder
        .run(&format!("probe http-cache.toml --url 'http://127.0.0.1:{nobody}/{{key}}' --origin 127.0.0.1:{origin}"));
    absent.exits(3).says(&format!("cannot connect to 127.0.0.1:{nobody}"));
}

#[test]
fn running_out_of_sockets_is_not_blamed_on_the_target() {
    let folder = Folder::with(&["http-cache"]);
    let script = format!("ulimit -n 40; exec '{}' {}", env!("CARGO_BIN_EXE_herdsim"), direct());
    let output = std::process::Command::new("sh").args(["-c", &script]).current_dir(folder.path("")).output().unwrap();
    Ran::from(output).exits(3).says("ran out of sockets");
}

#[test]
fn ctrl_c_stops_a_probe() {
    let folder = Folder::with(&["http-cache"]);
    signal(folder.command(&format!("{} --set duration=1h", direct())), "INT", || {
        folder.path("results/http-cache-probe").exists()
    })
    .exits(130);
}

#[test]
#[ignore = "needs nginx"]
fn nginxs_lock_guards_a_cold_key_but_not_an_expired_one() {
    let (nginx, folder) = (Server::nginx(), Folder::with(&["http-cache"]));
    for (port, status, cold, expired) in [(0, 1, "300", "300"), (1, 1, "1", "300"), (2, 0, "1", "1")] {
        folder.run(&probe(&nginx, port)).exits(status);
        let seconds = rows(&folder.read("results/http-cache-probe/timeline.csv"));
        assert_eq!([&seconds[0]["db_queries"], &seconds[5]["db_queries"]], [cold, expired]);
    }
}

#[test]
#[ignore = "needs nginx"]
fn warm_keys_are_fetched_beforehand_and_a_wrong_value_fails() {
    let (nginx, folder) = (Server::nginx(), Folder::with(&["http-cache"]));
    let warm = format!(
        "{SHORT} --set keys.page.start=warm --set keys.page.ttl=1h --set keys.page.count=12 --set keys.page.zipf=0"
    );
    let sound = folder.run(&format!("{} {warm} --format csv", probe(&nginx, 0))).exits(0);
    assert_eq!([sound.get("target", "db_queries"), sound.get("target", "failed")], [0.0; 2]);
    folder.run(&format!("{} {warm}", probe(&nginx, 4))).exits(0).says("status 200 without their key's value");
    for start in [&warm, SHORT] {
        folder.run(&format!("{} {start}", probe(&nginx, 5))).exits(3).says("no request reached the origin");
    }
}

#[test]
#[ignore = "needs nginx"]
fn https_is_verified_and_headers_are_sent() {
    let (nginx, folder) = (Server::nginx(), Folder::with(&["http-cache"]));
    let https = format!("{} {SHORT}", probe(&nginx, 3).replace("http:", "https:"));
    let trusting = |options: &str| {
        Ran::from(
            folder.command(&format!("{https} {options}")).env("SSL_CERT_FILE", nginx.certificate()).output().unwrap(),
        )
    };
    trusting(&format!("-H 'X-Token: {PASSWORD}' --check 'db_queries == 1' --check 'failed == 0'")).exits(0);
    trusting("").exits(3).says("status 403");
    folder.run(&https).exits(3).says("certificate");
}

#[test]
#[ignore = "needs nginx, and a limit of 11,000 open files"]
fn ten_thousand_requests_are_open_at_once() {
    let (nginx, folder) = (Server::nginx(), Folder::with(&["http-cache"]));
    let options =
        format!("{} {SHORT} --set events.0.requests=10000 --set keys.page.query=3s --format csv", probe(&nginx, 1));
    let ran = folder.run(&options).exits(0);
    // All began at one instant, and none ended before the query did.
    let fastest: f64 = rows(&folder.read("results/http-cache-probe/latency.csv"))[0]["latency_ms"].parse().unwrap();
    assert!(fastest >= 2_990.0 && ran.get("target", "requests") == 10_000.0 && ran.get("target", "failed") == 0.0);
}

#[test]
fn the_guides_gate_passes_a_sound_service_and_no_other() {
    let guide = include_str!("../../docs/probe.md");
    let scenario = guide.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    let probe = |ttl_seconds, reads_again| {
        let [origin] = free_ports();
        let port = service::start(origin, std::time::Duration::from_secs(ttl_seconds), reads_again);
        Folder::holding(scenario)
            .run(&format!("probe s.toml --url 'http://127.0.0.1:{port}/{{key}}' --origin 127.0.0.1:{origin}"))
    };
    std::thread::scope(|threads| {
        threads.spawn(|| probe(2, true).exits(0));
        threads.spawn(|| probe(60, true).exits(3).says("that expiry never reached the origin"));
        threads.spawn(|| probe(2, false).exits(1).says("FAIL target db_queries"));
    });
}
