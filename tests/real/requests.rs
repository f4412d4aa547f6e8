//! What `probe` sends, and how it counts what comes back, against small services of the tests' own.

use crate::servers::free_ports;
use crate::service::{self, READY, Request};
use crate::support::{Folder, rows};
use std::collections::HashSet;
use std::io::{BufReader, Write};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// Fifty requests, one after another.
const IN_TURN: &str =
    "duration = '1s'\nclients.rate = 0\nevents = [{ at = '0s', kind = 'burst', requests = 50, over = '1s' }]
    keys = [{ name = 'k', ttl = '1h', query = '1ms', cacheable = false }]";
const OK: &[u8] = b"HTTP/1.1 200 \r\nContent-Length: 0\r\n\r\n";

fn probe(port: u16, origin: u16) -> String {
    format!("probe s.toml --url 'http://127.0.0.1:{port}/items/{{key}}' --origin 127.0.0.1:{origin} --keys 1..1000")
}

#[test]
fn a_request_that_is_read_and_dropped_has_failed_and_is_not_sent_again() {
    let ([origin], read) = (free_ports(), Arc::new(AtomicUsize::new(0)));
    let count = read.clone();
    let port = service::accept(move |stream| {
        let mut from = BufReader::new(&stream);
        while let Some(request) = Request::read(&mut from) {
            if request.path != READY && count.fetch_add(1, SeqCst) % 2 == 1 {
                return;
            }
            service::load(origin, &request.path);
            (&stream).write_all(OK).unwrap();
        }
    });
    let ran = Folder::holding(IN_TURN).run(&format!("{} --check 'failed == 0' --format csv", probe(port, origin)));
    assert_eq!((ran.exits(1).get("target", "failed"), read.load(SeqCst)), (25.0, 50));
}

#[test]
fn a_request_that_crosses_the_close_of_an_idle_connection_is_sent_again_and_reported() {
    let [origin] = free_ports();
    let port = service::accept(move |stream| {
        let request = Request::read(&mut BufReader::new(&stream))?;
        service::load(origin, &request.path);
        (&stream).write_all(OK).ok()?;
        // It closes with the next request unread, as if its timer had just run out.
        stream.peek(&mut [0]).ok()
    });
    let slowly = "--set duration=4s --set events.0.at=1100ms --set events.0.requests=2 --set events.0.over=2400ms";
    let ran = Folder::holding(IN_TURN).run(&format!("{} {slowly} --check 'failed == 0'", probe(port, origin)));
    ran.exits(0).says("2 requests were sent again");
}

#[test]
fn warming_slows_down_for_a_service_that_sheds() {
    let ([origin], busy) = (free_ports(), AtomicUsize::new(0));
    let port = service::serve(move |path| {
        let is_shed = busy.fetch_add(1, SeqCst) >= 2;
        std::thread::sleep(Duration::from_millis(2));
        let answer =
            if is_shed { Some((503, String::new())) } else { service::load(origin, path).map(|body| (200, body)) };
        busy.fetch_sub(1, SeqCst);
        answer
    });
    let warm = "--set keys.k.cacheable=true --set keys.k.count=200";
    Folder::holding(IN_TURN).run(&format!("{} {warm}", probe(port, origin))).exits(0);
}

#[test]
fn one_run_covers_a_home_page_and_a_post_and_reports_none_of_their_secrets() {
    let scenario = r#"duration = '1s'
        clients.rate = 100
        [[keys]]
        name = 'home'
        ttl = '1h'
        query = '50ms'
        start = 'cold'
        route = { path = '/', method = 'GET', match = '/front' }
        [[keys]]
        name = 'product'
        count = 2
        ttl = '1h'
        query = '50ms'
        start = 'cold'
        route = { path = '/graphql?token=hunter2', keys = 'ids.txt' }"#;
    let (folder, [origin]) = (Folder::holding(scenario), free_ports());
    folder.write("ids.txt", "a\"hunter2\"b\nplain");
    let (cached, seen) = (Mutex::new(HashSet::new()), Arc::new(Mutex::new(HashSet::new())));
    let requests = seen.clone();
    let port = service::serve_requests(move |Request { method, path, head, body }| {
        let id =
            serde_json::from_str::<serde_json::Value>(&body).ok().map(|body| body["id"].as_str().unwrap().to_string());
        requests.lock().unwrap().insert(format!("{method} {path} {} {id:?}", head.contains("application/json")));
        let (mut cached, upstream) =
            (cached.lock().unwrap(), id.map_or("/front".into(), |id| format!("/{}", id.replace('"', "%22"))));
        if path != "/up" && cached.insert(upstream.clone()) {
            service::load(origin, &upstream);
        }
        Some((200, String::new()))
    });
    let body = r#"--body '{"id": "{key}", "secret": "hunter2"}' --set keys.home.route.match=/front --ready-url /up"#;
    let ran =
        folder.run(&format!("probe s.toml --url http://127.0.0.1:{port} --origin 127.0.0.1:{origin} {body}")).exits(0);
    let queries = rows(&folder.read("results/s-probe/groups.csv")).into_iter().map(|row| row["db_queries"].clone());
    assert_eq!(queries.collect::<Vec<_>>(), ["1", "2"]);
    let post = |id: &str| format!("POST /graphql?token=hunter2 true {:?}", Some(id));
    let expected = ["GET /up false None".into(), "GET / false None".into(), post("a\"hunter2\"b"), post("plain")];
    assert_eq!(*seen.lock().unwrap(), expected.into());
    let page = folder.read("results/s-probe/report.html");
    assert!(["hunter2", "/front", "ids.txt"].iter().all(|secret| !page.contains(secret) && !ran.out.contains(secret)));

    let probe = format!("probe s.toml --url http://127.0.0.1:{port} --origin 127.0.0.1:{origin}");
    folder.run(&probe).exits(2).says("keys.product.route: put {key}").omits("hunter2");
    folder
        .run(&format!("{probe} -d {{key}} --set keys.product.count=3"))
        .exits(2)
        .says("gives 2 ids, and the group has 3");
    folder.run(&format!("{probe} -d {{key}} --set keys.home.route.path=x")).exits(2).says("start it with /");
}

#[test]
fn waiting_for_a_service_does_not_load_its_home_page() {
    let ([origin], is_cached) = (free_ports(), Mutex::new(false));
    let port = service::serve(move |path| {
        let mut is_cached = is_cached.lock().unwrap();
        if path == "/" && !std::mem::replace(&mut is_cached, true) {
            service::load(origin, "/");
        }
        Some((if path == "/" { 200 } else { 404 }, String::new()))
    });
    let home =
        "--set keys.k.cacheable=true --set keys.k.start=cold --set keys.k.route.path=/ --set keys.k.route.keys=1..1";
    Folder::holding(IN_TURN).run(&format!("{} {home} --check 'db_queries == 1'", probe(port, origin))).exits(0);
}
