//! Replaying logs, as people really have them.

use crate::support::{Folder, Ran};
use std::io::Write;

const SCENARIO: &str = "strategies = ['none']\nclients.log = { files = ['a.log'], format = 'combined' }\ncache.latency = '0s'
    keys = [{ name = 'items', match = '/items/*', ttl = '1h', query = '0s' }, { name = 'rest', ttl = '1h', query = '0s' }]";

/// Each request has its second, and its method and target.
fn combined(requests: &[(u32, &str)]) -> String {
    let line = |(second, request): &(u32, &str)| {
        format!(
            "192.0.2.7 - - [01/Mar/2026:09:{:02}:{:02} +0000] \"{request} HTTP/1.1\" 200 5 \"-\" \"agent\"\n",
            second / 60,
            second % 60
        )
    };
    requests.iter().map(line).collect()
}

/// Five reads of which three miss, and one invalidation.
fn usual() -> String {
    let secret = "GET /items/hunter2?token=hunter2";
    combined(&[
        (0, secret),
        (1, secret),
        (1, "GET /"),
        (2, "OPTIONS /"),
        (3, "PUT /"),
        (4, "HEAD http://shop.example/"),
        (9, secret),
    ])
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

fn with_files(files: &[(&str, &[u8])]) -> Folder {
    let names: Vec<_> = files.iter().map(|(name, _)| *name).collect();
    let folder = Folder::holding(&SCENARIO.replace("['a.log']", &format!("{names:?}")));
    files.iter().for_each(|(name, bytes)| folder.write(name, bytes));
    folder
}

fn replay(log: impl AsRef<[u8]>, options: &str) -> Ran {
    with_files(&[("a.log", log.as_ref())]).run(&format!("run s.toml {options}"))
}

fn counts(ran: Ran) -> [f64; 2] {
    let ran = ran.exits(0);
    ["requests", "misses"].map(|metric| ran.get("none", metric))
}

#[test]
fn every_way_of_saving_a_log_gives_the_same_result() {
    let log = usual();
    let (early, late) = log.split_at(log.match_indices('\n').nth(2).unwrap().0 + 1);
    let reversed: String = log.lines().rev().map(|line| format!("{line}\r\n")).collect();
    let utf16: Vec<u8> = format!("\u{feff}{log}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin = log
        .replace("agent", "\0")
        .into_bytes()
        .into_iter()
        .map(|byte| if byte == 0 { 0xe9 } else { byte })
        .collect::<Vec<_>>();
    let zstd = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    let ways: [&[(&str, &[u8])]; 9] = [
        &[("a.log", log.trim_end().as_bytes())],
        &[("a.log", format!("\u{feff}{reversed}").leak().as_bytes())],
        &[("a.log", log.replace('\n', "\r").leak().as_bytes())],
        &[("a.log", &utf16)],
        &[("a.log", &latin)],
        &[("a.log", format!("{log}{}", &log[..60]).leak().as_bytes())],
        &[("a.log", late.as_bytes()), ("a.log.1.gz", &gzip(early.as_bytes()))],
        &[("a.gz", &[gzip(early.as_bytes()), gzip(late.as_bytes())].concat())],
        &[("a.zst", &[zstd(early), zstd(late)].concat())],
    ];
    for (way, files) in ways.into_iter().enumerate() {
        assert_eq!(counts(with_files(files).run("run s.toml --format csv")), [5.0, 3.0], "way {way}");
    }
}

#[test]
fn each_format_is_recognised_and_replayed() {
    let caddy = |ts, took, logger| {
        format!(
            r#"{{"ts":{ts},"msg":"m","logger":"{logger}","duration":{took},"request":{{"method":"GET","uri":"/a"}}}}"#
        )
    };
    let alb = |at| {
        format!(
            "h2 {}\"GET https://a:443/a HTTP/2.0\" \"a b\" {}2026-03-01T09:00:0{at}.5Z \"x\"",
            "- ".repeat(11),
            "- ".repeat(7)
        )
    };
    let cloudflare =
        |at| format!(r#"{{"EdgeStartTimestamp":{at},"ClientRequestURI":"/a","ClientRequestMethod":"GET"}}"#);
    let traefik = |at| format!(r#"{{"StartUTC":"2026-03-01T09:00:0{at}Z","RequestPath":"/a","RequestMethod":"GET"}}"#);
    for (format, log, expected) in [
        ("json", [caddy(9.5, 0.0, "http.log.access"), caddy(9.5, 0.0, "http.log.error"), caddy(9.7, 2.0, "http.log.access.a")].join("\n"), [2.0, 1.0]),
        ("json", [cloudflare("1772355600000000001"), cloudflare("\"2026-03-01T09:00:02Z\"")].join("\n"), [2.0, 1.0]),
        ("json", [traefik(0), traefik(1)].join("\n"), [2.0, 1.0]),
        ("json", r#"{"ts":5,"path":"/a","method":"GET"}|{"ts":6,"path":"/a","method":"PUT"}|{"ts":7,"path":"/a","method":"GET"}"#.replace('|', "\n"), [2.0, 2.0]),
        ("alb", [alb(0), alb(1)].join("\n"), [2.0, 1.0]),
        ("redis-monitor", r#"OK|5.1 [0 a:1] "MGET" "a" "b"|5.2 [1 a:1] "get" "a"|5.3 [0 lua] "GETDEL" "a"|5.4 [0 a:1] "SET" "a" "1"|5.5 [0 a:1] "HGET" "a" "f""#.replace('|', "\n"), [5.0, 4.0]),
        ("twitter", "0,a,1,1,1,get,0\n0,a,1,1,1,set,9\n0,a,1,1,1,gets,0\n1,a,1,1,1,delete,0\n2,a,1,1,1,get,0".into(), [3.0, 2.0]),
        ("tsv", "method\turl\ttime\nGET\t/a\t1\nPOST\t/a\t2\nGET\t/a\t3".into(), [2.0, 2.0]),
        ("csv", "\u{feff}sep=;\r\nKey;Time\r\n\"a;b\";2026-03-01 09:00:00\r\n;\r\n\"a;b\";1772355601,5\r\n".into(), [2.0, 1.0]),
    ] {
        let folder = with_files(&[("a.log", log.as_bytes())]);
        folder.run("init --from a.log").exits(0).says(&format!("Its format is \"{format}\"")).omits("Skipped");
        let instant = "--set keys.other.query=0s --set keys.other.ttl=1h --set cache.latency=0s";
        assert_eq!(counts(folder.run(&format!("run replay.toml {instant} --format csv"))), expected, "{log}");
    }
}

/// Forty lines a second for ten seconds, on two hosts. One in ten is a write, and half of those are refused.
fn spelt(head: &str, write: impl Fn(&str, &str, &str, &str, u32) -> String) -> String {
    let line = |n: u32| {
        let (method, status) = match n % 20 {
            7 => ("POST", 204),
            16 => ("POST", 405),
            _ => ("GET", 200),
        };
        write(
            &format!("09:00:{:02}", n / 40),
            method,
            ["a.test", "B.test:443"][n as usize % 2],
            &format!("v={}", n % 3),
            status,
        ) + "\n"
    };
    head.to_string() + &(0..400).map(line).collect::<String>()
}

/// Its reads, its misses, and the most queries at once.
fn figures(files: &[(&str, &[u8])], fields: &str) -> [f64; 3] {
    let (folder, names) = (with_files(files), files.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(" "));
    folder.run(&format!("init --from {names} {fields}")).exits(0).omits("Skipped");
    let run = |ttl: &str, query: &str| {
        let keys = format!("keys=[{{name='all', match='/p*', ttl='{ttl}', query='{query}'}}]");
        folder.run(&format!(
            "run replay.toml --set \"{keys}\" --set clients.log.warmup=0s --set cache.latency=0s --format csv"
        ))
    };
    let [requests, misses] = counts(run("1h", "0s"));
    [requests, misses, run("1ms", "20ms").get("none", "db_peak_load")]
}

#[test]
fn the_same_traffic_replays_the_same_from_any_program() {
    let combined = |time: &str, method: &str, query: &str, status| {
        format!("::1 - - [25/Mar/2027:{time} +0100] \"{method} /p?{query} HTTP/1.1\" {status} 5 \"-\" \"a\"")
    };
    let table = |head: &str, date: &'static str, zone: &'static str| {
        spelt(head, move |t, m, _, q, s| format!("\"{date}{t}{zone}\",{m},/p?{q},{s}"))
    };
    let header = "Timestamp,HTTP Method,Request URL,Status Code\n";
    let one_host = [
        spelt("", |t, m, _, q, s| combined(t, m, q, s)),
        spelt("", |t, m, _, q, s| {
            format!("web-1  | {}\n::1 - - [25/Mar/2027:{t} +0100] \"-\" 408 0", combined(t, m, q, s))
        }),
        spelt("", |t, m, _, q, s| {
            serde_json::json!({ "log": combined(t, m, q, s) + "\n", "stream": "stdout" }).to_string()
        }),
        spelt(&(combined("09:00:00", "GET", "v=9", 200).replace("25/", "26/") + "\n"), |t, m, _, q, s| {
            combined(t, m, q, s)
        }),
        spelt("", |t, m, _, q, s| {
            format!(
                "lb haproxy[9]: ::1:5 [25/Mar/2027:{t}.000] a b/c 0/0/0/1/1 {s} 5 - - ---- 1/1/1/1/0 0/0 \"{m} /p?{q} HTTP/1.1\""
            )
        }),
        spelt("", |t, m, _, q, s| {
            format!(
                r#"{{"time_local":"25/Mar/2027:{t} +0000","request":"{m} /p?{q} HTTP/2.0","uri":"/i.php","status":"{s}"}}"#
            )
        }),
        table(&format!("Requests, by time\n\n{header}"), "2027-03-25T", "Z").replacen("05Z", "05.5Z", 1),
        table(header, "25/03/2027 ", ""),
        table(header, "3/25/27 ", " AM"),
        table(header, "04.03.2027 ", " CET"),
        table(header, "Mar 25, 2027 @ ", ".000"),
        table(header, "Thu, 25 Mar 2027 ", " GMT"),
        spelt("date;time;method;path;status;host;logname\n", |t, m, h, q, s| {
            format!("2027/03/25;{t};{m};/p?{q};{s};{h};-")
        }),
        spelt("timestamp,time,method,url,status\n", |t, m, _, q, s| format!("2027-03-25 {t},0.0{s},{m},/p?{q},{s}")),
        spelt("time,method,url,status\n", |t, m, _, q, s| {
            format!("{},{m},/p?{q},{s}", 46_471.375 + t[6..].parse::<f64>().unwrap() / 86_400.0)
        }),
    ];
    let two_hosts = [
        spelt("", |t, m, h, q, s| format!("{h} {}", combined(t, m, q, s))),
        spelt("", |t, m, h, q, s| combined(t, m, q, s).replace(" /p", &format!(" https://{h}/p"))),
        spelt("", |t, m, h, q, s| {
            format!(r#"[2027-03-25T{t}.000Z] "{m} /p?{q} HTTP/2" {s} - 0 5 1 1 "-" "a" "id" "{h}" "10.0.0.1:80""#)
        }),
        spelt("#Fields: date time cs-method cs-uri-stem cs-uri-query sc-status x-host-header\n", |t, m, h, q, s| {
            format!("2027-03-25\t{t}\t{m}\t/p\t{q}\t{s}\t{h}")
        }),
        spelt("", |t, m, h, q, s| {
            format!(
                r#"{{"time":"2027-03-25T{t}Z","vhost":"{h}","path":"/p","request_query":"{q}","method":"{m}","status":{s}}}"#
            )
        }),
        spelt("", |t, m, h, q, s| {
            format!(
                r#"{{"start_time":"2027-03-25T{t}Z","authority":"{h}","path":"/p?{q}","method":"{m}","response_code":{s}}}"#
            )
        }),
        spelt("", |t, m, h, q, s| {
            format!(
                r#"{{"timestamp":"2027-03-25T{t}Z","httpRequest":{{"requestMethod":"{m}","requestUrl":"https://{h}/p?{q}","status":{s}}}}}"#
            )
        }),
    ];
    // Six keys or three start cold, and each of the 20 writes costs a miss.
    for (logs, misses) in [(&one_host[..], 23.0), (&two_hosts[..], 26.0)] {
        for log in logs {
            let [reads, missed, at_once] = figures(&[("empty.log", b""), ("a.log", log.as_bytes())], "");
            assert!(
                [reads, missed] == [360.0, misses] && at_once <= 2.0,
                "{reads}, {missed}, {at_once}: {}",
                &log[..300]
            );
        }
    }
}

#[test]
fn a_stall_is_no_burst_where_the_lines_have_durations() {
    // One request each 100 ms, all answered at once after 20 s.
    let stalled = |write: &dyn Fn(u32) -> String| (1..=200).map(|tenths| write(tenths) + "\n").collect::<String>();
    let caddy = |took: String| {
        format!(
            r#"{{"ts":1805965220.000001,"logger":"http.log.access","duration":{took},"request":{{"method":"GET","uri":"/p"}}}}"#
        )
    };
    let nginx = |tail: String| {
        format!("::1 - - [25/Mar/2027:09:00:20 +0000] \"GET /p HTTP/1.1\" 200 5 \"-\" \"a 1.000\"{tail}")
    };
    for log in [
        stalled(&|tenths| caddy(format!("{:.6}", f64::from(tenths) / 10.0))),
        stalled(&|tenths| caddy(format!("{}", 40 * tenths))),
        stalled(&|tenths| caddy(format!("{tenths}00000000"))),
        stalled(&|tenths| caddy(format!("\"{}s\"", f64::from(tenths) / 10.0))),
        stalled(&|tenths| nginx(format!(" 512 {:.3} [shop] 10.0.0.1:80", f64::from(tenths) / 10.0))),
        stalled(&|tenths| nginx(format!(" rt={:.3} uct=\"0.000\"", f64::from(tenths) / 10.0))),
    ] {
        assert_eq!(figures(&[("a.log", log.as_bytes())], ""), [200.0, 1.0, 1.0], "{}", &log[..300]);
    }
    replay(stalled(&|_| nginx(String::new())), "").exits(0).says("a past stall replays as a burst");
}

#[test]
fn whole_minutes_make_no_herd() {
    for seconds in ["", ":00"] {
        let log = (0..1_200)
            .fold("time,url\n".to_string(), |log, n| log + &format!("2027-03-25 09:0{}{seconds},/p\n", n / 600));
        assert_eq!(figures(&[("a.csv", log.as_bytes())], ""), [1_200.0, 1.0, 1.0]);
    }
}

#[test]
fn what_cannot_be_told_is_refused_with_the_option_that_settles_it() {
    let table =
        |header: &str, row: &dyn Fn(u32) -> String| (0..300).fold(format!("{header}\n"), |log, n| log + &row(n) + "\n");
    for (log, cause, remedy) in [
        (
            table("time,url", &|n| format!("04/03/2027 09:0{}:00,/p/hunter2", n / 60)),
            "the day or the month",
            "time_format=%d/%m/%Y %H:%M:%S%.f",
        ),
        (
            table("time,ts,url", &|n| format!("{},{},/p/hunter2", 1_800_000_000 + n, 1_700_000_000 + n)),
            "either \"time\" or \"ts\"",
            "time=ts",
        ),
        (table("time,key,url", &|n| format!("{n},hunter2,/p")), "either \"key\" or \"url\"", "key=url"),
        (table("time,url", &|n| format!("46471.{n:04},/p/hunter2")), "serial dates", "time_format=days"),
        (table("time,url", &|n| format!("0.{n:03},/p/hunter2")), "span only", "time_format=seconds"),
        (table("time,seite", &|n| format!("{n},/p/hunter2")), "no column \"key\"", "key=NAME"),
    ] {
        let files = [("a.csv", log.as_bytes())];
        with_files(&files)
            .run("init --from a.csv")
            .exits(2)
            .says(cause)
            .says(&format!("--field '{remedy}'"))
            .omits("hunter2");
        assert_eq!(figures(&files, &format!("--field '{}'", remedy.replace("NAME", "seite")))[0], 300.0);
    }
    let late = "time,url\n".to_string() + &"12/03/2027 23:59:59,/p\n".repeat(1_200);
    let folder = with_files(&[("a.csv", (late + "13/03/2027 00:00:00,/p\n").as_bytes())]);
    folder.run("init --from a.csv").exits(0).says("from 12 March 2027 23:59:59 to 13 March 2027");
}

#[test]
fn a_warmup_hides_no_rush_unsaid() {
    let requests = (0..600).map(|second| (second, "GET /")).chain([(20, "GET /"); 99]).collect::<Vec<_>>();
    let folder = with_files(&[("a.log", combined(&requests).as_bytes())]);
    folder.run("init --from a.log").exits(0);
    folder.run("run replay.toml").exits(0).says("replays 680 reads, at most 100 in one of its seconds");
    let hidden = folder.run("run replay.toml --set clients.log.warmup=1m").exits(0);
    hidden.says("at most 1 in one of its seconds. Its busiest second, with 100 reads at 20s, is not among them");
}

#[test]
fn a_log_that_cannot_be_read_whole_is_never_a_short_replay() {
    let log = usual().repeat(300);
    let (gz, zst) = (gzip(log.as_bytes()), zstd::encode_all(log.as_bytes(), 1).unwrap());
    let noisy = format!("{}{}", usual(), "hunter2\n".repeat(8));
    let undated = log.replace("01/Mar/2026:", "1.3.26 ");
    let long = format!("{log}{}", "x".repeat(17 << 20));
    for (name, bytes, options, message) in [
        ("a.gz", &gz[..gz.len() - 4], "", "a.gz is cut short"),
        ("a.zst", &zst[..zst.len() - 1], "", "a.zst is cut short"),
        ("a.log", &gz, "", "cannot be read as \"combined\""),
        ("a.log", log.as_bytes(), "--set clients.log.format=json", "a.log:1: 2,100 of 2,100 lines cannot be read"),
        ("a.log", noisy.as_bytes(), "", "a.log:8: 8 of 15 lines"),
        ("a.log", b"", "", "has no read in it"),
        ("a.log", long.as_bytes(), "", "a.log:2101: this line is past the limit of 16 MiB"),
        ("a.log", b"time,hunter2\n1,a", "--set clients.log.format=csv", "no column \"key\""),
        ("a.log", undated.as_bytes(), "", "its time is in no known form"),
        ("a.log", log.as_bytes(), "--set clients.log.files=a.log,./a.log", "listed twice"),
        ("a.log", log.as_bytes(), "--set clients.log.files=b.log", "cannot read b.log"),
        ("a.log", log.as_bytes(), "--set clients.log.warmup=1m", "leaves no read to replay"),
        ("a.log", log.as_bytes(), "--set keys.items.zipf=1", "the log decides this"),
        ("a.log", log.as_bytes(), "--set clients.rate=5", "takes the place of `rate`"),
        ("a.log", log.as_bytes(), "--set keys.items.match=x --set keys.rest.match=y", "fits a group's `match`"),
    ] {
        with_files(&[(name, bytes)]).run(&format!("run s.toml {options}")).exits(2).says(message).omits("hunter2");
    }
    with_files(&[("a.log", log.as_bytes())]).run("live s.toml").exits(2).says("live cannot replay a log");
}

#[test]
fn what_is_left_out_is_reported_and_no_key_or_address_is() {
    let folder = with_files(&[("a.log", format!("{}oops hunter2\n", usual()).replace('\n', "\r\n").as_bytes())]);
    let ran =
        folder.run("run s.toml --set 'keys.rest.match=*x*y'").exits(0).says("3 reads and 0 invalidations of 1 key");
    ran.says("Something else is in 1 line")
        .says("1 line, the first at a.log:8")
        .says("`match`: 3 requests")
        .omits("hunter2");
    folder.run("init --from a.log").exits(0).omits("hunter2");
    let files = ["report.html", "summary.csv", "groups.csv", "timeline.csv"].map(|name| format!("results/s/{name}"));
    for text in files.iter().map(String::as_str).chain(["replay.toml"]).map(|name| folder.read(name)) {
        assert!(!text.contains("hunter2") && !text.contains("192.0.2"));
    }
}

#[test]
fn a_whole_seconds_requests_are_spread_over_it_and_speed_packs_them() {
    let herd = |options| {
        replay(
            combined(&[(0, "GET /"); 100]),
            &format!("--set keys.rest.query=95ms --set database.cores=unlimited --format csv {options}"),
        )
    };
    assert_eq!([counts(herd("")), counts(herd("--set clients.log.speed=3"))], [[100.0, 10.0], [100.0, 29.0]]);
}

#[test]
fn a_warmup_only_fills_the_cache() {
    let warmed = |options| counts(replay(usual(), &format!("--set clients.log.warmup=4s --format csv {options}")));
    // The invalidation came in the warm-up, and the item's entry is four seconds old at time 0.
    assert_eq!(
        [warmed(""), warmed("--set keys.items.ttl=9s"), warmed("--set duration=5s")],
        [[2.0, 1.0], [2.0, 2.0], [1.0, 1.0]]
    );
}

#[test]
fn events_sweeps_searches_and_advice_work_on_a_log_from_any_folder() {
    let folder = Folder::with(&[]);
    folder.write("access.log.gz", include_bytes!("../../docs/access.log.gz"));
    folder.run("init --from access.log.gz --path load/s.toml").exits(0);
    let burst = "--set \"events=[{at='5s', kind='burst', requests=500, keys='products'}]\" --format csv";
    let requests = |options| folder.run(&format!("run load/s.toml {options}")).exits(0).get("none", "requests");
    assert_eq!(requests(burst), requests("--format csv") + 500.0);
    folder.run("sweep load/s.toml --vary clients.log.speed=1,2").exits(0);
    folder.run("advise load/s.toml --set database.connections=2").exits(0).says("double-traffic");
    folder
        .run("run results/s-advice/advised.toml results/s-advice/faults/dead-database.toml")
        .exits(0)
        .says("The log has");
    let scenario = herdsim::Scenario::load(folder.path("load/s.toml")).unwrap();
    let again = herdsim::Scenario::parse("again", &scenario.to_toml()).unwrap();
    assert!(herdsim::simulate(&scenario, "swr", 1).unwrap() == herdsim::simulate(&again, "swr", 1).unwrap());
}

#[test]
fn the_guide_is_true() {
    let folder = Folder::with(&[]);
    std::fs::create_dir(folder.path("docs")).unwrap();
    folder.write("docs/access.log.gz", include_bytes!("../../docs/access.log.gz"));
    let steps = include_str!("../../docs/logs.md").split("```text\n$ herdsim ").skip(1);
    let steps: Vec<_> = steps.map(|step| step.split("```").next().unwrap().split_once('\n').unwrap()).collect();
    assert_eq!(steps.len(), 2);
    for (command, shown) in steps {
        let printed = folder.run(command).exits(0).out;
        assert!(shown.split("...\n").all(|part| printed.contains(part)), "{command} printed:\n{printed}");
    }
}
