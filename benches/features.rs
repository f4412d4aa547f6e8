//! Times each feature through the command line and the library, at a usual size and at ten times it.
//!
//! `cargo bench --bench features [-- WORD]` prints a table, of which `docs/performance.md` has a part.

use herdsim::{Metric, Scenario, simulate};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;
use wait4::Wait4;

/// Nearly all hits. Each case changes it as `--set` would.
const BASE: &str = "duration = '50s'\nstrategies = ['none']\nclients.rate = 40_000\nservers.count = 12
    keys = [{ name = 'k', count = 3_000, zipf = 0.8, ttl = '40s', query = { p50 = '4ms', p99 = '30ms' }, start = 'staggered' }]";
/// Most reads then find no fresh entry, and the cores are shared now and then.
const BRIEF: &str = "keys.k={name='k', count=3_000, zipf=0.8, ttl='3ms', query={mean='400us'}, start='cold'}";
/// Most reads then wait behind another's load.
const CONTENDED: &str = "keys.k={name='k', count=4, ttl='50ms', query='200ms', start='cold'}";
const MANY: &str = "keys.k={name='k', count=100_000, ttl='1h', query='4ms'}";
const GROUPS: &str = "keys=[{name='a', ttl='30s', query='4ms'}, {name='b', count=300, ttl='1m', query='4ms'}, {name='c', count=3_000, ttl='5m', query='4ms'}]";
const FLUSH: &str = "events=[{at='1s', kind='flush'}]";
const LONGER: [&str; 2] = ["duration=50s", "duration=500s"];
const CROWD: [&str; 2] = ["clients.count=200_000", "clients.count=2_000_000"];
const REPEATS: usize = 2;

/// A name, its changes, and the change that makes it the usual size or ten times that.
type Case = (&'static str, &'static [&'static str], [&'static str; 2]);

const CASES: &[Case] = &[
    ("hits", &[], LONGER),
    ("none", &[BRIEF], LONGER),
    ("mutex", &["strategies=mutex", BRIEF], LONGER),
    ("mutex, long lines", &["strategies=mutex", CONTENDED, "cache.latency=50us"], LONGER),
    ("coalescing", &["strategies=coalescing", BRIEF], LONGER),
    ("coalescing, many followers", &["strategies=coalescing", CONTENDED], LONGER),
    ("distributed-lock", &["strategies=distributed-lock", BRIEF], LONGER),
    ("distributed-lock, many pollers", &["strategies=distributed-lock", CONTENDED], LONGER),
    (
        "renewed lock",
        &["strategies=distributed-lock", BRIEF, "strategy.distributed-lock={ttl='1ms', renew=true}"],
        LONGER,
    ),
    (
        "stale-if-error",
        &["strategies=stale-if-error", BRIEF, "strategy.stale-if-error={stale='1m', timeout='500us'}"],
        LONGER,
    ),
    (
        "negative-cache",
        &["strategies=negative-cache", BRIEF, "keys.k.missing=true", "strategy.negative-cache.ttl=3ms"],
        LONGER,
    ),
    ("versioned", &["strategies=versioned", BRIEF, "keys.k.invalidations=2_000"], LONGER),
    ("shed", &["strategies=shed", BRIEF, "strategy.shed.limit=2"], LONGER),
    ("breaker", &["strategies=breaker", BRIEF], LONGER),
    ("jitter", &["strategies=jitter", BRIEF], LONGER),
    ("swr", &["strategies=swr", BRIEF, "strategy.swr.stale=1m"], LONGER),
    ("xfetch", &["strategies=xfetch", BRIEF, "keys.k.count=300", "strategy.xfetch.beta=20"], LONGER),
    (
        "prewarm",
        &["strategies=prewarm", "keys.k.query=100us", "keys.k.zipf=0", "strategy.prewarm.concurrency=60", FLUSH],
        ["keys.k.count=2e5", "keys.k.count=2e6"],
    ),
    ("cache throughput", &["cache.throughput=200_000"], LONGER),
    ("pools", &[BRIEF, "servers.pool=1"], LONGER),
    ("mutex with slots", &["strategies=mutex", BRIEF, "strategy.mutex.slots=24"], LONGER),
    ("think: fixed", &["clients={count=1, think='5s'}"], CROWD),
    ("think: exponential", &["clients={count=1, think={mean='5s'}}"], CROWD),
    ("think: uniform", &["clients={count=1, think={min='1s', max='9s'}}"], CROWD),
    ("think: log-normal", &["clients={count=1, think={p50='4s', p99='20s'}}"], CROWD),
    ("cache latency: exponential", &["cache.latency={mean='700us'}"], LONGER),
    ("cache latency: uniform", &["cache.latency={min='200us', max='2ms'}"], LONGER),
    ("cache latency: log-normal", &["cache.latency={p50='500us', p99='4ms'}"], LONGER),
    ("finite threads", &["servers.threads=32"], LONGER),
    ("finite threads, log-normal latency", &["servers.threads=32", "cache.latency={p50='500us', p99='4ms'}"], LONGER),
    ("per-server caches", &["cache.scope=per-server"], LONGER),
    (
        "per-server caches that hold little of 800,000 and 8 million keys",
        &["cache={scope='per-server', capacity=100_000}", "keys.k.zipf=1.3", "keys.k.ttl=1h", "keys.k.query=1ms"],
        ["keys.k.count=8e5", "keys.k.count=8e6"],
    ),
    ("100,000 keys", &[MANY], LONGER),
    ("100,000 keys, evicting", &[MANY, "cache.capacity=99_000"], LONGER),
    ("100,000 keys, a local tier", &[MANY, "cache.local.ttl=5s"], LONGER),
    ("100,000 keys, a local tier that evicts", &[MANY, "cache.local={ttl='5s', capacity=1_000}"], LONGER),
    ("a rate curve", &["clients.rate={'0s'=30_000, '25s'=50_000, '50s'=40_000}"], LONGER),
    ("invalidations", &["keys.k.invalidations=5"], LONGER),
    ("surge", &["clients.rate=0", "events=[{at='0s', kind='surge', rate=40_000}]"], LONGER),
    ("cache outage", &["events=[{at='0s', kind='cache-outage', share='0.2%'}]"], LONGER),
    ("1 and 10 million keys", &["keys.k.ttl=1d"], ["keys.k.count=1e6", "keys.k.count=1e7"]),
    (
        "all misses on shared cores",
        &["clients.rate=10_000", "keys.k.cacheable=false", "keys.k.query={mean='1500us'}"],
        LONGER,
    ),
    (
        "retries under overload",
        &["clients={rate=4_000, timeout='1s', retries=2, on_timeout='cancel'}", "keys.k.cacheable=false"],
        LONGER,
    ),
    (
        "a retry budget under overload",
        &[
            "clients={rate=4_000, timeout='1s', retries=2, retry_budget='10%', on_timeout='cancel'}",
            "keys.k.cacheable=false",
        ],
        LONGER,
    ),
    (
        "invalidations that update 12 copies",
        &["cache.scope=per-server", "keys.k.invalidations=4_000", "keys.k.on_invalidate=update"],
        LONGER,
    ),
    (
        "a deploy over per-server caches",
        &["cache.scope=per-server", "keys.k.query=100us", "events=[{at='1s', kind='deploy', every='3s', down='1s'}]"],
        LONGER,
    ),
    (
        "a database that fails slowly",
        &["strategies=stale-if-error", "events=[{at='1s', kind='db-outage', latency='20ms'}]"],
        LONGER,
    ),
    ("three key groups", &[GROUPS], LONGER),
    (
        "hit_ratio over 1 and 10 million keys",
        &["keys.k.hit_ratio=99.9%", "cache.capacity=500_000"],
        ["keys.k.count=1e6", "keys.k.count=1e7"],
    ),
    (
        "a variant with four techniques",
        &["variants.v.use=stale-if-error+coalescing+distributed-lock+shed", "strategies=v", BRIEF],
        LONGER,
    ),
    ("preset: caffeine-refresh", &["strategies=caffeine-refresh", BRIEF], LONGER),
    ("preset: rails", &["strategies=rails", BRIEF], LONGER),
    ("preset: dogpile", &["strategies=dogpile", BRIEF], LONGER),
    ("preset: symfony", &["strategies=symfony", BRIEF], LONGER),
    ("preset: nginx", &["strategies=nginx", BRIEF], LONGER),
    ("preset: varnish", &["strategies=varnish", BRIEF], LONGER),
    ("17 hours and 7 days, with files", &["clients.rate=20", "keys.k.ttl=1h"], ["duration=1008m", "duration=7d"]),
];

struct Cost {
    seconds: f64,
    mebibytes: f64,
}

fn quickest(mut work: impl FnMut()) -> f64 {
    let time = |_| {
        let began = Instant::now();
        work();
        began.elapsed().as_secs_f64()
    };
    (0..REPEATS).map(time).fold(f64::INFINITY, f64::min)
}

fn command_line(folder: &Path, arguments: &[&str]) -> Cost {
    let mut mebibytes = 0.0;
    let seconds = quickest(|| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_herdsim"));
        let usage = command
            .args(arguments)
            .current_dir(folder)
            .stdout(Stdio::null())
            .spawn()
            .and_then(|child| child.wait4())
            .unwrap();
        assert!(usage.status.success(), "{arguments:?}");
        mebibytes = usage.rusage.maxrss as f64 / f64::from(1 << 20);
    });
    Cost { seconds, mebibytes }
}

fn row(name: &str, [usual, large]: [Cost; 2], library: Option<(f64, f64)>) {
    let library = library.map_or("| ".into(), |(nanos, ratio)| format!("{nanos:.0} | {ratio:.1}"));
    let growth = large.seconds / usual.seconds;
    println!(
        "| {name} | {:.2} | {:.2} | {growth:.1} | {:.0} | {:.0} | {library} |",
        usual.seconds, large.seconds, usual.mebibytes, large.mebibytes
    );
}

/// A child's peak memory starts from its parent's, so the library is timed in a process of its own.
fn time_library(file: &Path) {
    let (scenario, mut attempts) = (Scenario::load(file).unwrap(), 0.0);
    let seconds = quickest(|| {
        let outcome = simulate(&scenario, scenario.strategies().next().unwrap(), 1).unwrap();
        attempts = outcome.get(Metric::Requests).unwrap() + outcome.get(Metric::Retries).unwrap();
    });
    print!("{}", seconds * 1e9 / attempts);
}

/// The nanoseconds of one attempt in `s.toml`, and how many plain hits that is.
fn in_library(folder: &Path, plain_hit: Option<f64>) -> (f64, f64) {
    let timed = Command::new(std::env::current_exe().unwrap()).arg(folder.join("s.toml")).output().unwrap();
    let nanos: f64 = String::from_utf8_lossy(&timed.stdout).parse().unwrap();
    (nanos, nanos / plain_hit.unwrap_or(nanos))
}

fn main() {
    let word = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    if word.ends_with(".toml") {
        return time_library(Path::new(&word));
    }
    let folder = tempfile::tempdir().unwrap();
    let (folder, mut plain_hit) = (folder.path(), None);
    let write = |changes: &[&str]| {
        let scenario =
            changes.iter().fold(Scenario::parse("s", BASE).unwrap(), |scenario, change| scenario.with(change).unwrap());
        std::fs::write(folder.join("s.toml"), scenario.to_toml()).unwrap();
    };
    println!(
        "| Case | Usual, s | Tenfold, s | Growth | Usual, MiB | Tenfold, MiB | Library, ns an attempt | Times a hit |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for (name, changes, sizes) in CASES.iter().filter(|(name, ..)| *name == "hits" || name.contains(&word)) {
        let costs = sizes.map(|size| {
            write(&[changes, &[size][..]].concat());
            command_line(folder, &["run", "s.toml", "--jobs", "1"])
        });
        let library = in_library(folder, plain_hit);
        plain_hit.get_or_insert(library.0);
        row(name, costs, Some(library));
    }

    let wanted = |name: &str| name.contains(&word).then(|| name.to_string());
    if let Some(name) = wanted("HTML and other reports of 6 and 60 strategies") {
        write(&["duration=10m", "clients.rate=20"]);
        let techniques = ["mutex", "jitter", "swr", "distributed-lock", "xfetch", "prewarm"];
        let strategy = |bits: usize| {
            (0..6).filter(|bit| bits >> bit & 1 == 1).map(|bit| techniques[bit]).collect::<Vec<_>>().join("+")
        };
        let strategies = |count| (1..=count).map(strategy).collect::<Vec<_>>().join(",");
        row(
            &name,
            [6, 60]
                .map(|count| command_line(folder, &["run", "s.toml", "--jobs", "1", "--strategy", &strategies(count)])),
            None,
        );
    }
    if let Some(name) = wanted("sweep of 20 and 200 points, on all cores") {
        write(&["duration=10s"]);
        let values = |count| (1..=count).map(|servers: u32| servers.to_string()).collect::<Vec<_>>().join(",");
        row(
            &name,
            [20, 200].map(|count| {
                command_line(folder, &["sweep", "s.toml", "--vary", &format!("servers.count={}", values(count))])
            }),
            None,
        );
    }
    if let Some(name) = wanted("capacity of 2 strategies over 5 and 50 s, on all cores") {
        let search = |duration| {
            write(&[duration, "strategies=none,coalescing", "keys.k.ttl=4s", "clients.timeout=2s"]);
            command_line(folder, &["capacity", "s.toml", "--vary", "clients.rate=1000..100000"])
        };
        row(&name, ["duration=5s", "duration=50s"].map(search), None);
    }
    if let Some(name) = wanted("advise at 500 and 5,000 requests a second, on all cores") {
        let advise = |rate| {
            write(&[rate, "keys.k.query=80ms", "keys.k.zipf=1.2", "clients.timeout=2s"]);
            command_line(folder, &["advise", "s.toml", "--quiet"])
        };
        row(&name, ["clients.rate=500", "clients.rate=5000"].map(advise), None);
    }
    for (format, file) in [("combined", "a.log"), ("combined", "a.log.gz"), ("json", "a.json"), ("csv", "a.csv")] {
        let packed = if file.ends_with(".gz") { "gzipped " } else { "" };
        if let Some(name) = wanted(&format!("{packed}{format} log of 300,000 and 3 million lines")) {
            let costs = [300_000, 3_000_000].map(|lines| replay(folder, format, file, lines));
            row(&name, costs, Some(in_library(folder, plain_hit)));
        }
    }
    if let Some(name) = wanted("compare of 10,000 and 100,000 rows") {
        row(&name, [1_000, 10_000].map(|scenarios| compare(folder, scenarios)), None);
    }
}

fn compare(folder: &Path, scenarios: usize) -> Cost {
    std::fs::write(folder.join("s.toml"), BASE).unwrap();
    command_line(folder, &["run", "s.toml", "--set", "duration=1s", "--runs", "10"]);
    let summary = std::fs::read_to_string(folder.join("results/s/summary.csv")).unwrap();
    let (header, rows) = summary.split_once('\n').unwrap();
    let mut file = std::fs::File::create(folder.join("many.csv")).unwrap();
    writeln!(file, "{header}").unwrap();
    for number in 0..scenarios {
        write!(file, "{}", rows.replace("s,none", &format!("s{number},none"))).unwrap();
    }
    command_line(folder, &["compare", "many.csv", "many.csv"])
}

/// Reads a log that is slightly out of order, with a key for every tenth line, and replays it once.
fn replay(folder: &Path, format: &str, file: &str, lines: u64) -> Cost {
    const AGENT: &str =
        "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/124.0 Safari/537.36";
    let plain = std::fs::File::create(folder.join(file)).unwrap();
    let mut log = std::io::BufWriter::<Box<dyn Write>>::new(match file.ends_with(".gz") {
        true => Box::new(flate2::write::GzEncoder::new(plain, flate2::Compression::default())),
        false => Box::new(plain),
    });
    writeln!(log, "time,key,agent").unwrap();
    for line in 0..lines {
        let noise = line.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        let (second, key) = (line / 1_000 + noise % 3, noise % (1 + noise / 7 % (lines / 10)));
        let (minute, within) = (second / 60, second % 60);
        match format {
            "combined" => writeln!(log, "192.0.2.1 - - [01/Mar/2026:09:{minute:02}:{within:02} +0000] \"GET /items/{key} HTTP/1.1\" 200 512 \"-\" \"{AGENT}\""),
            "json" => writeln!(log, r#"{{"time":{second},"key":"/items/{key}","status":200,"agent":"{AGENT}"}}"#),
            _ => writeln!(log, "{second},/items/{key},\"{AGENT}\""),
        }
        .unwrap();
    }
    drop(log);
    let scenario = format!(
        "strategies = ['none']\nclients.log = {{ files = ['{file}'], format = '{format}' }}\nkeys = [{{ name = 'k', ttl = '10m', query = '4ms' }}]"
    );
    std::fs::write(folder.join("s.toml"), scenario).unwrap();
    command_line(folder, &["run", "s.toml", "--jobs", "1"])
}
