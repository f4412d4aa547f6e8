//! Races `probe` against wrk on nginx, and `pgbench -S` through its origin against `pgbench -S` direct.
//! It also races its relay of Redis against HAProxy.
//!
//! `cargo bench --bench probe` prints the table of `docs/performance.md`. It needs those programs.
#![allow(dead_code, reason = "the servers and the helpers are shared with the tests")]

#[path = "../tests/real/servers.rs"]
mod servers;
#[path = "../tests/real/service.rs"]
mod service;
#[path = "../tests/cli/support.rs"]
mod support;

use servers::{PASSWORD, Server, free_ports};
use std::sync::mpsc;
use support::{Folder, Ran};

const ROUNDS: usize = 3;
const SECONDS: u32 = 4;

fn number_after(ran: Ran, label: &str) -> f64 {
    ran.exits(0).out.split_once(label).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

/// `round` gives herdsim's rate and the other's. The round with the median ratio is shown.
fn row(name: &str, round: impl Fn() -> (f64, f64)) {
    let mut rounds = [(); ROUNDS].map(|()| round());
    rounds.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
    let (ours, theirs) = rounds[ROUNDS / 2];
    println!("| {name} | {ours:.0} | {theirs:.0} | {:.2} |", ours / theirs);
}

fn main() {
    println!("| Load | With herdsim, a second | Without | Ratio |\n|---|--:|--:|--:|");
    let nginx = Server::nginx();
    let (url, origin) = (format!("http://127.0.0.1:{}", nginx.ports[0]), nginx.ports[6]);
    let folder = Folder::holding(&format!(
        "duration = '{SECONDS}s'\nclients = {{ count = 64, think = '1us' }}\nkeys = [{{ name = 'k', ttl = '1h', query = '0s' }}]"
    ));
    let id = std::cell::Cell::new(0);
    row("`probe` against wrk: one cached key on nginx, 64 connections", || {
        let id = id.replace(id.get() + 1);
        let probe =
            format!("probe s.toml --url {url}/{{key}} --origin 127.0.0.1:{origin} --keys {id}..{id} --format csv");
        let ours = folder.run(&probe).exits(0).get("target", "requests") / f64::from(SECONDS);
        (ours, number_after(folder.program("wrk", &format!("-t1 -c64 -d{SECONDS}s {url}/{id}")), "Requests/sec:"))
    });

    race_haproxy(&folder);
    race_postgres(&folder);
}

/// Gives what `measure` does, which runs while a probe waits for its one request.
fn during_probe(folder: &Folder, options: &str, measure: impl Fn() -> f64 + Send + Sync + 'static) -> f64 {
    let (rate, rates) = mpsc::channel();
    let port = service::serve(move |path| {
        (path == service::READY || rate.send(measure()).is_ok()).then(|| (200, String::new()))
    });
    let once = "--keys 1..1 --set duration=1s --set clients.count=1 --set keys.k.start=cold";
    folder.run(&format!("probe s.toml --url http://127.0.0.1:{port}/{{key}} {once} {options}")).exits(0);
    rates.recv().unwrap()
}

fn race_haproxy(folder: &Folder) {
    let (redis, [origin, relay, proxy]) = (Server::redis(), free_ports());
    let _haproxy = Server::haproxy_with(
        &[proxy],
        &format!("mode tcp\nbind 127.0.0.1:{proxy}\nserver a 127.0.0.1:{}", redis.ports[0]),
    );
    let options = format!("--origin 127.0.0.1:{origin} --cache-origin 127.0.0.1:{relay} --redis {}", redis.redis_url());
    for (load, requests) in [("-c 1", 50_000), ("-c 50", 200_000), ("-c 50 -P 16", 2_000_000)] {
        let benchmark = move |port: u16| {
            let command = format!("-p {port} -a {PASSWORD} -t get -n {requests} {load}");
            number_after(Folder::with(&[]).program("redis-benchmark", &command), "throughput summary:")
        };
        row(&format!("`redis-benchmark -t get {load}`, through the relay against HAProxy"), || {
            let ours = during_probe(folder, &options, move || {
                service::load(origin, "/1");
                benchmark(relay)
            });
            (ours, benchmark(proxy))
        });
    }
}

fn race_postgres(folder: &Folder) {
    let (postgres, [origin]) = (Server::postgres_with(&[], ""), free_ports());
    let direct = postgres.postgres_url();
    folder.program("pgbench", &format!("-i -s 5 {direct}")).exits(0);
    for options in ["-c 1", "-c 16", "-c 16 -M prepared"] {
        let pgbench = move |url: &str| {
            number_after(Folder::with(&[]).program("pgbench", &format!("-n -S -T {SECONDS} {options} {url}")), "tps =")
        };
        let probe = format!("--origin 127.0.0.1:{origin} --postgres {direct} --match 'FROM pgbench_accounts'");
        row(&format!("`pgbench -S {options}`, through the origin against direct"), || {
            let through = direct.replace(&postgres.ports[0].to_string(), &origin.to_string());
            (during_probe(folder, &probe, move || pgbench(&through)), pgbench(&direct))
        });
    }
}
