//! `probe --cache-origin`, between a service and a real Redis or memcached.

use crate::one_request::{self, ONE_REQUEST};
use crate::redis_service;
use crate::servers::{Server, free_ports};
use crate::service;
use crate::support::{Folder, Ran, signal, wait_until};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::Duration;

/// With entries that are still fresh when the run ends.
const STEADY: &str = "duration = '1800ms'\nclients.rate = 300\nservers.count = 2\ncache.timeout = '100ms'
    keys = [{ name = 'k', count = 5, ttl = '2s', query = '200ms' }]
    database = { connections = 30, queue = 0, cores = 'unlimited' }";

struct Relay {
    redis: Server,
    origin: u16,
    port: u16,
}

impl Relay {
    fn new() -> Self {
        let [origin, port] = free_ports();
        Self { redis: Server::redis(), origin, port }
    }

    fn service_url(&self) -> String {
        self.redis.redis_url().replace(&self.redis.ports[0].to_string(), &self.port.to_string())
    }

    fn probe(&self, traits: &str, redis_url: &str) -> String {
        let urls = [(); 2].map(|()| {
            format!("--url 'http://127.0.0.1:{}/{{key}}'", redis_service::start(traits, self.origin, redis_url))
        });
        format!(
            "probe s.toml {} --origin 127.0.0.1:{} --redis {} --cache-origin 127.0.0.1:{}",
            urls.join(" "),
            self.origin,
            self.redis.redis_url(),
            self.port
        )
    }

    fn keys(&self) -> u32 {
        self.redis.redis_cli("dbsize").parse().unwrap()
    }
}

/// With `--nocapture` it prints the table of `docs/probe.md`.
#[test]
#[ignore = "needs redis-server"]
fn a_real_cache_that_is_emptied_or_cut_off_does_what_the_simulator_predicts() {
    let (relay, folder) = (Relay::new(), Folder::holding(STEADY));
    for (fault, fields) in [
        ("Flush", "kind='flush'"),
        ("Outage, refusing", "kind='cache-outage', for='1s'"),
        ("Outage, hung", "kind='cache-outage', for='1s', latency='unlimited'"),
    ] {
        for strategy in ["none", "coalescing"] {
            let options = format!("--set \"events=[{{at='300ms', {fields}}}]\" --format csv");
            let real = folder.run(&format!("{} {options}", relay.probe(strategy, &relay.service_url()))).exits(0);
            let model = folder.run(&format!("run s.toml --strategy {strategy} {options}")).exits(0);
            let pairs =
                ["db_queries", "failed"].map(|metric| (real.get("target", metric), model.get(strategy, metric)));
            println!("| {fault} | `{strategy}` | {} | {} | {} | {} |", pairs[0].0, pairs[0].1, pairs[1].0, pairs[1].1);
            assert!(pairs[0].1 >= 9.0 && pairs.iter().all(|(real, model)| (real - model).abs() <= 0.2 * model + 4.0));
            assert_eq!(relay.keys(), 0);
        }
    }
}

#[test]
#[ignore = "needs redis-server"]
fn only_an_empty_cache_is_taken_and_it_is_left_empty() {
    let (relay, folder) = (Relay::new(), Folder::holding(STEADY));
    let probe = relay.probe("coalescing", &relay.service_url());
    relay.redis.redis_cli("-n 3 set theirs 1");
    folder.run(&format!("{probe} -- touch started")).exits(3).says("is not empty").omits("hunter2");
    assert!(relay.redis.redis_cli("-n 3 getdel theirs") == "1" && !folder.path("started").exists());

    for (name, status) in [("INT", 130), ("TERM", 143)] {
        let long = folder.command(&format!("{probe} --set duration=1h"));
        // Asking a cache about its size is no use of it.
        signal(long, name, || relay.keys() > 0).exits(status);
        assert_eq!(relay.keys(), 0);
    }
    folder.run(&probe).exits(0);
    assert!(!folder.read("results/s-probe/report.html").contains("hunter2"));
}

#[test]
#[ignore = "needs redis-server"]
fn another_client_stops_the_run_unless_it_is_a_health_check() {
    let (relay, folder) = (Relay::new(), Folder::holding(STEADY));
    let flushing = "--set \"events=[{at='1500ms', kind='flush'}]\"";
    let beside = |traits, command: &str| {
        let mut probe =
            folder.command(&format!("{} {flushing} --set keys.k.ttl=1s", relay.probe(traits, &relay.service_url())));
        std::thread::scope(|threads| {
            let probe = threads.spawn(move || Ran::from(probe.output().unwrap()));
            wait_until(|| relay.keys() > 0);
            relay.redis.redis_cli(command);
            probe.join().unwrap()
        })
    };
    // The lock is released by a script, whose commands Redis counts as well.
    for traits in ["coalescing", "distributed-lock"] {
        beside(traits, "-r 20 -i 0.05 ping").exits(0);
        beside(traits, "set theirs 1").exits(3).says("another client has begun to use Redis");
        assert!(relay.redis.redis_cli("get theirs") == "1" && relay.keys() > 1);
        relay.redis.redis_cli("flushall");
    }
    folder.run(&relay.probe("none", &relay.redis.redis_url())).exits(3).says("give it the --cache-origin address");
}

#[test]
#[ignore = "needs redis-server"]
fn a_redis_that_herdsim_cannot_use_is_named_at_the_start() {
    let (folder, [origin, relay]) = (Folder::holding(ONE_REQUEST), free_ports());
    let probe = format!(
        "probe s.toml --url http://127.0.0.1:{origin}/{{key}} --origin 127.0.0.1:{origin} --cache-origin 127.0.0.1:{relay}"
    );
    let (cluster, strict, plain) = (
        Server::redis_with("--cluster-enabled yes --cluster-port 0"),
        Server::redis_with("--tls-auth-clients yes --tls-ca-cert-file cert.pem"),
        Server::redis(),
    );
    let tls = strict
        .redis_url()
        .replace("redis:", "rediss:")
        .replace(&strict.ports[0].to_string(), &strict.ports[1].to_string());
    for command in [&probe, "live s.toml"] {
        folder
            .run(&format!("{command} --redis {}", cluster.redis_url()))
            .exits(3)
            .says("Redis Cluster")
            .says("cluster-enabled no");
        let ran =
            folder.command(&format!("{command} --redis {tls}")).env("SSL_CERT_FILE", strict.certificate()).output();
        Ran::from(ran.unwrap()).exits(3).says("client certificate").says("tls-auth-clients no");
    }
    folder.run(&format!("{probe} --redis {}", plain.redis_url())).exits(3).says("sent nothing to the cache's relay");
    for event in ["kind='flush', share='50%'", "kind='flush', soft=true", "kind='cache-outage', share='1%'"] {
        folder
            .run(&format!("{probe} --redis {} --set \"events=[{{at='0s', {event}}}]\"", plain.redis_url()))
            .exits(2)
            .says("remove");
    }
}

/// The first line of the answer, or `None` if there is none in time.
fn memcached(port: u16, command: &str) -> Option<String> {
    let (mut server, mut line) = (TcpStream::connect(("127.0.0.1", port)).ok()?, String::new());
    server.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    server.write_all(format!("{command}\r\n").as_bytes()).ok()?;
    BufReader::new(server).read_line(&mut line).ok().map(|_| line.trim().into())
}

#[test]
#[ignore = "needs memcached"]
fn memcached_is_emptied_and_cut_off_and_guarded_in_the_same_way() {
    let (server, [origin, relay]) = (Server::memcached(), free_ports());
    let real = server.ports[0];
    let options = format!(
        "--origin 127.0.0.1:{origin} --memcached 127.0.0.1:{real} --cache-origin 127.0.0.1:{relay} --keys 1..1"
    );
    let events = "--set duration=2s --set \"events=[{at='0s', kind='burst', requests=1}, {at='200ms', kind='flush'}, \
        {at='600ms', kind='cache-outage', for='400ms'}, {at='1s', kind='cache-outage', for='400ms', latency='1s'}]\"";
    let (ran, answers) = one_request::during(&format!("{options} {events}"), move || {
        let began = std::time::Instant::now();
        service::load(origin, "/1");
        [
            (0, "set a 0 0 1\r\nx"),
            (0, "get a"),
            (400, "get a"),
            (400, "set b 0 0 1\r\nx"),
            (800, "get b"),
            (1_200, "get b"),
            (1_600, "get b"),
        ]
        .map(|(at, command)| {
            std::thread::sleep(Duration::from_millis(at).saturating_sub(began.elapsed()));
            assert!(memcached(real, "version").is_some());
            let is_listening = TcpStream::connect(("127.0.0.1", relay)).is_ok();
            memcached(relay, command).unwrap_or(if is_listening { "silent" } else { "refused" }.into())
        })
    });
    assert_eq!(answers, ["STORED", "VALUE a 0 1", "END", "STORED", "refused", "silent", "VALUE b 0 1"]);
    assert_eq!((ran.status, memcached(real, "get b").unwrap()), (0, "END".into()));

    let (ran, ()) = one_request::during(&options, move || {
        memcached(relay, "get a").and(memcached(real, "set theirs 0 0 1\r\nx")).and(service::load(origin, "/1"));
    });
    ran.exits(3).says("another client has begun to use memcached");
    let again = format!("probe s.toml --url http://127.0.0.1:{origin}/{{key}} {options}");
    Folder::holding(ONE_REQUEST).run(&again).exits(3).says("is not empty");
    assert_eq!(memcached(real, "get theirs").unwrap(), "VALUE theirs 0 1");
}
