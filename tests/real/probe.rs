use crate::servers::{PASSWORD, Server, free_ports};
use crate::service;
use crate::support::{Folder, Ran, rows, signal, wait_until};

/// One second, with only the cold burst.
const SHORT: &str = "--set duration=1s --set \"events=[{at='0s', kind='burst', requests=50}]\" --set gate={}";

fn probe(nginx: &Server, port: usize) -> String {
    format!(
        "probe http-cache.toml --url 'http://127.0.0.1:{}/{{key}}' --origin 127.0.0.1:{}",
        nginx.ports[port], nginx.ports[6]
    )
}

/// For a server with one port, and its origin's.
fn probe_one(server: &Server, scheme: &str) -> String {
    let [port, origin] = server.ports[..] else { panic!("it has more ports") };
    format!("probe http-cache.toml --url '{scheme}://127.0.0.1:{port}/{{key}}' --origin 127.0.0.1:{origin}")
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
    let row = &rows(&folder.read("results/http-cache-probe-edge/summary.csv"))[0];
    assert_eq!(
        [&row["strategy"], &row["db_peak_load"], &row["failed"], &row["hits"], &row["cache_ops"]],
        ["edge", "50", "0", "", ""]
    );
    assert!(!folder.read("results/http-cache-probe-edge/report.html").contains("hunter2"));

    folder.run(&format!("{} --label ../core", direct())).exits(0).says("http-cache-probe-..%2Fcore/report.html");
    assert_eq!(&rows(&folder.read("results/http-cache-probe-edge/summary.csv"))[0], row);
}

#[test]
fn timeouts_retries_and_database_faults_apply() {
    let folder = Folder::with(&["http-cache"]);
    let cancelling =
        "--set clients.timeout=200ms --set clients.on_timeout=cancel --set clients.retries=1 --set keys.page.query=1m";
    let ran = folder.run(&format!("{} {cancelling} --format csv", direct())).exits(0);
    assert_eq!(["failed", "retries", "db_queries"].map(|metric| ran.get("target", metric)), [50.0, 50.0, 100.0]);
    let full = folder.run(&format!("{} --set database.connections=5 --set database.queue=0", direct()));
    full.exits(0)
        .says("45 attempts got status 503 from http://127.0.0.1:")
        .omits("a herd got through")
        .omits("hunter2");
    folder.run(&format!("{} {cancelling}", direct())).says("100 attempts timed out after 200ms");
    folder.run(&format!("{} --set database.timeout=50ms", direct())).says("50 queries timed out at the database");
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
        ("--set keys.page.cache_control=max-age=5", "leave out max-age"),
        ("--set 'keys.page.cache_control=\"a\\r\\nB: c\"'", "write directives"),
        ("--keys 1..2 --set keys.page.count=3", "gives 2 ids, and the scenario has 3 keys"),
        ("--keys 1..2 --check 'stale == 0'", "cannot measure `stale`"),
        ("--keys absent.txt", "a file that exists"),
        ("--match a --keys 1..2", "--postgres"),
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
    folder.run(&format!("{} {warm}", probe(&nginx, 4))).says("status 200 without their key's value");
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
    trusting(&format!("-H 'X-Token: {PASSWORD}' -H 'Host: shop.test'")).exits(0);
    trusting(&format!("--url https://localhost:{}/{{key}}", nginx.ports[3])).exits(3).says("not valid for name");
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
fn a_gate_passes_a_sound_service_and_no_other() {
    let scenario = include_str!("../../examples/items.toml");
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

#[test]
#[ignore = "needs Varnish and HAProxy"]
fn the_load_waits_for_a_cache_that_thinks_its_origin_down() {
    let check = ".probe = { .url = \"/healthz\"; .interval = 300ms; .window = 3; .threshold = 3; }";
    let (varnish, haproxy, folder) = (Server::varnish_with(check), Server::haproxy(), Folder::with(&["http-cache"]));
    for (server, queries) in [(&varnish, 1.0), (&haproxy, 50.0)] {
        wait_until(|| service::load(server.ports[0], "/").is_some_and(|answer| answer.contains(" 503 ")));
        let ran = folder.run(&format!("{} {SHORT} --format csv", probe_one(server, "http"))).exits(0);
        assert_eq!([ran.get("target", "failed"), ran.get("target", "db_queries")], [0.0, queries]);
    }
}

#[test]
fn a_system_that_never_becomes_ready_is_named() {
    let ([origin], port) = (free_ports(), service::serve(|_| Some((503, String::new()))));
    let probe = format!("probe http-cache.toml --url 'http://127.0.0.1:{port}/{{key}}' --origin 127.0.0.1:{origin}");
    Folder::with(&["http-cache"])
        .run(&format!("{probe} --wait 300ms"))
        .exits(3)
        .says("300ms: a request got status 503");
}

#[test]
#[ignore = "needs nginx"]
fn a_warm_up_that_fails_or_ages_its_entries_is_not_trusted() {
    let folder = Folder::with(&["http-cache"]);
    let warm = format!("{SHORT} --set keys.page.start=warm --set keys.page.count=10 --set keys.page.ttl=1h");
    let refusing = Server::nginx_with("; limit_req zone=all burst=3 nodelay");
    let warmed_slowly = format!("{} {warm} --set events.0.requests=1", probe_one(&refusing, "http"));
    folder.run(&warmed_slowly).exits(0);
    let broken = Server::nginx_with("; if ($uri ~ -7$) { return 500; } server_name a");
    folder.run(&format!("{} {warm}", probe_one(&broken, "http"))).exits(3).says("warm the cache got status 500");
    let slow = Server::nginx_with("; limit_req zone=all burst=100");
    let probe = format!("{} {warm} --set events.0.requests=1", probe_one(&slow, "http"));
    folder.run(&format!("{probe} --set keys.page.expires_in=2s")).exits(3).says("came out of the 2s");
    folder.run(&probe).exits(0);
}

#[test]
#[ignore = "needs nginx"]
fn the_origin_can_allow_stale_answers_and_they_are_measured() {
    let nginx = Server::nginx_with("; proxy_cache_lock on; proxy_cache_background_update on");
    let probe = format!("{} --format csv --set gate={{}}", probe_one(&nginx, "http"));
    let figures = |options: &str| {
        let ran = Folder::with(&["http-cache"]).run(&format!("{probe} {options}")).exits(0);
        ["db_queries", "stale", "max_staleness_ms"].map(|metric| ran.get("target", metric))
    };
    assert_eq!(figures(""), [301.0, 0.0, 0.0]);
    // The value was loaded at 0.3s and was fresh for 2s, and the second burst is at 5s.
    let [queries, stale, staleness] = figures("--set keys.page.cache_control=stale-while-revalidate=60");
    assert!(
        [queries, stale] == [2.0, 300.0] && (2_500.0..2_900.0).contains(&staleness),
        "{queries} {stale} {staleness}"
    );
}

#[test]
#[ignore = "needs nginx"]
fn a_missing_row_is_a_404_that_succeeds_and_may_be_cached() {
    let two_bursts =
        "--set duration=1s --set events.1.at=700ms --set keys.page.missing=true --set gate={} --format csv";
    for (directives, queries) in [("", 600.0), ("; proxy_cache_valid 404 1m", 300.0)] {
        let nginx = Server::nginx_with(directives);
        let ran = Folder::with(&["http-cache"]).run(&format!("{} {two_bursts}", probe_one(&nginx, "http"))).exits(0);
        assert_eq!([ran.get("target", "failed"), ran.get("target", "db_queries")], [0.0, queries]);
    }
}

#[test]
#[ignore = "needs nginx"]
fn https_asks_for_the_host_headers_certificate() {
    let nginx = Server::nginx_with(
        "ssl default_server; ssl_reject_handshake on; } server { listen 127.0.0.1:PORT; server_name shop.test other.test",
    );
    let folder = Folder::with(&["http-cache"]);
    for (host, status) in [("shop.test:8443", 0), ("other.test", 3)] {
        let mut probe = folder.command(&format!("{} {SHORT} -H 'Host: {host}'", probe_one(&nginx, "https")));
        Ran::from(probe.env("SSL_CERT_FILE", nginx.certificate()).output().unwrap()).exits(status);
    }
}

#[test]
#[ignore = "needs nginx"]
fn real_ids_stay_text_and_must_be_cold() {
    let (nginx, folder) = (Server::nginx_with("; proxy_cache_lock on"), Folder::with(&["http-cache"]));
    folder.write("ids.txt", "\u{feff}a b&c=d#e\r\nzwölf\r\n7\r\n");
    let three = "--keys ids.txt --set keys.page.count=3 --set keys.page.zipf=0 --set keys.page.ttl=1h --format csv";
    let probe = format!("{} {SHORT} {three}", probe_one(&nginx, "http"));
    let ran = folder.run(&probe).exits(0);
    assert_eq!(["failed", "db_queries", "db_duplicates"].map(|metric| ran.get("target", metric)), [0.0, 3.0, 0.0]);
    folder.run(&probe).exits(3).says("the cache was not cold");
    folder.write("ids.txt", "8\n7\n9");
    folder.run(&probe).exits(3).says("the cache was not cold: 1 cold key").says("rank 2 of \"page\"");
}
