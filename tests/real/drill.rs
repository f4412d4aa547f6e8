//! `drill`, on services whose defences and mistakes are known.

use crate::redis_service;
use crate::servers::{Server, example, free_ports};
use crate::support::{Folder, Ran, rows};

const ALL: &str = "coalescing+distributed-lock+swr+shed";
const SETTINGS: &str = "--set strategy.shed.limit=4 --set cache.timeout=100ms";

/// Of two processes on one Redis.
fn drill(folder: &Folder, traits: &str, options: &str) -> Ran {
    let (redis, [origin, relay]) = (Server::redis(), free_ports());
    let through_relay = redis.redis_url().replace(&redis.ports[0].to_string(), &relay.to_string());
    let ports = [(); 2].map(|()| redis_service::start(traits, origin, &through_relay));
    let urls = ports.map(|port| format!("--url 'http://127.0.0.1:{port}/{{key}}'")).join(" ");
    let cache = format!("--redis {} --cache-origin 127.0.0.1:{relay}", redis.redis_url());
    let ran = folder.run(&format!("drill {urls} --origin 127.0.0.1:{origin} {cache} --ttl 2s {options}"));
    assert_eq!(redis.redis_cli("dbsize"), "0");
    ran
}

/// A drill mostly waits, so a few run at once.
fn side_by_side<T: Sync>(cases: &[T], check: impl Fn(&T) + Sync) {
    for some in cases.chunks(4) {
        std::thread::scope(|threads| some.iter().for_each(|case| drop(threads.spawn(|| check(case)))));
    }
}

fn found(folder: &Folder) -> String {
    let service: toml::Table = folder.read("results/drill/service.toml").parse().unwrap();
    service["variants"]["service"]["use"].as_str().unwrap().into()
}

#[test]
#[ignore = "needs redis-server"]
fn a_sound_service_passes_as_what_it_is() {
    let services = ["none", "mutex", "coalescing+stale-if-error", ALL, "coalescing+swr threads=6 pool=3"];
    side_by_side(&[&services[..], &["distributed-lock threads=1"]].concat(), |traits| {
        let (folder, strategy) = (Folder::with(&["concert"]), traits.split(' ').next().unwrap());
        drill(&folder, traits, &format!("--expect {strategy} {SETTINGS}")).exits(0).says("The gate passed");
        assert_eq!(found(&folder), strategy);
        assert_eq!(rows(&folder.read("results/drill/summary.csv")).len(), 8);

        folder.write("mine.toml", folder.read("concert.toml") + &folder.read("results/drill/service.toml"));
        folder.run("validate mine.toml results/drill/trials/cache-hung.toml").exits(0);
    });
}

#[test]
#[ignore = "needs redis-server"]
fn each_mistake_fails_the_trial_that_shows_it() {
    let with = |mistake| format!("{ALL} {mistake}");
    let cases = [
        ("none threads=6 pool=3".into(), "coalescing", "cold: 6 queries for one key at once, where coalescing sends 2"),
        ("coalescing+swr+shed".into(), ALL, "cold: 2 queries for one key at once"),
        ("coalescing+distributed-lock+shed".into(), ALL, "expired: 40 requests that waited"),
        ("coalescing+distributed-lock+swr".into(), ALL, "many-keys: 40 queries at once"),
        ("coalescing".into(), "coalescing+stale-if-error", "database-down: 40 requests that failed"),
        (with("forgets-to-reread"), ALL, "cold: 2 queries, where"),
        (with("fails-open"), ALL, "cache-down: 8 queries for one key at once"),
        (with("fails-closed"), ALL, "Without its cache, it does not ask the database"),
        ("distributed-lock threads=1 fails-closed".into(), "distributed-lock", "it does not ask the database"),
        (with("waits-for-ever"), ALL, "No timeout ends the wait for the cache"),
        (with("keeps-errors"), ALL, "A failed load leaves its error or its lock behind"),
        (with("keeps-lock"), ALL, "A failed load leaves its error or its lock behind"),
    ];
    side_by_side(&cases, |(traits, expected, reason)| {
        let folder = Folder::with(&[]);
        let ran = drill(&folder, traits, &format!("--expect {expected} {SETTINGS} --junit gate.xml --format csv"));
        ran.exits(1).says("The gate failed").says(reason);
        let junit = folder.read("gate.xml");
        assert!(junit.matches("<testcase").count() >= 8 && junit.contains("<failure"), "{junit}");
    });
}

#[test]
#[ignore = "needs redis-server"]
fn a_guard_that_cannot_be_seen_does_not_pass() {
    let ran = drill(&Folder::with(&[]), "coalescing threads=1", "--expect coalescing");
    ran.exits(3).says("`coalescing` was not tried");
}

#[test]
#[ignore = "needs nginx and Varnish"]
fn nginx_and_varnish_pass_their_own_presets_and_fail_stronger_ones() {
    let cases = [
        ("nginx", "nginx", None),
        ("nginx", "nginx-stale", Some("expired:")),
        ("nginx-stale", "nginx-stale", None),
        ("varnish", "varnish", None),
        ("varnish", "coalescing+swr+shed", Some("many-keys:")),
    ];
    side_by_side(&cases, |&(system, expected, lost)| {
        let (server, [port, origin]) = match system {
            "nginx" => (Server::nginx(), [1, 6]),
            "nginx-stale" => (Server::nginx(), [2, 6]),
            _ => (Server::varnish(), [0, 1]),
        };
        let (port, origin) = (server.ports[port], server.ports[origin]);
        let target = format!("--url 'http://127.0.0.1:{port}/{{key}}' --origin 127.0.0.1:{origin} --ttl 2s");
        let ran = Folder::with(&[]).run(&format!("drill {target} --expect {expected}"));
        ran.exits(lost.is_some().into()).says(lost.unwrap_or("cache-down: Not run: it needs --cache-origin"));
    });
}

#[test]
#[ignore = "needs redis-server"]
fn the_example_fails_until_it_is_fixed() {
    let prices = example("prices").display().to_string();
    side_by_side(&["", "--fixed"], |&flag| {
        let (redis, [port, origin, relay]) = (Server::redis(), free_ports());
        let through_relay = redis.redis_url().replace(&redis.ports[0].to_string(), &relay.to_string());
        let ran = Folder::with(&[]).run(&format!(
            "drill --url 'http://127.0.0.1:{port}/prices/{{key}}' --ttl 2s --origin 127.0.0.1:{origin} \
             --cache-origin 127.0.0.1:{relay} --redis {} --expect coalescing --set cache.timeout=100ms \
             -- {prices} {port} 127.0.0.1:{origin} {through_relay} {flag}",
            redis.redis_url()
        ));
        match flag {
            "" => ran.exits(1).says(
                "cache-down: 40 queries for one key at once, where coalescing sends 1. The guard is skipped when the \
                 cache fails.",
            ),
            _ => ran.exits(0).says("The service behaves as coalescing"),
        };
    });
}

#[test]
fn a_drill_that_could_not_answer_is_refused_before_it_starts() {
    let (folder, [port, origin]) = (Folder::with(&[]), free_ports());
    let drill = |options: &str| {
        folder.run(&format!("drill --url 'http://127.0.0.1:{port}/{{key}}' --origin 127.0.0.1:{origin} {options}"))
    };
    drill("--expect swr").exits(2).says("`swr` shows only in expired").says("--ttl");
    drill("--expect coalesing").exits(2).says("coalescing");
    drill("--ttl 5m").exits(2).says("give a time from 1s to 20s");
    drill("--keys 1..10").exits(2).says("--keys gives 10 ids");
    drill("--junit gate.xml").exits(2).says("--expect");
}

#[test]
fn a_service_that_runs_one_load_in_all_shows_nothing() {
    let [origin] = free_ports();
    let turn = std::sync::Mutex::new(());
    let port = crate::service::serve(move |path| {
        let _turn = turn.lock();
        Some((200, crate::service::load(origin, path)?))
    });
    let target = format!("--url 'http://127.0.0.1:{port}/{{key}}' --origin 127.0.0.1:{origin}");
    let ran = Folder::with(&[]).run(&format!("drill {target} --query 100ms --expect coalescing"));
    ran.exits(3).says("one load at a time in all");
}
