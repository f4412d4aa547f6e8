//! Bad input exits 2, says where and what to do, and writes nothing.

use crate::support::Folder;

const GOOD: &str =
    "duration = \"10s\"\n\n[clients]\nrate = 10\n\n[[keys]]\nname = \"a\"\nttl = \"5s\"\nquery = \"1ms\"\n";

#[track_caller]
fn refuses(text: &str, options: &str, message: &str) {
    let folder = Folder::with(&[]);
    folder.write("s.toml", text);
    folder.run(&format!("run s.toml {options}")).exits(2).says(message);
    assert!(!folder.path("results").exists());
}

#[test]
fn a_mistake_in_the_file_names_its_line_its_field_and_the_fix() {
    for (from, to, message) in [
        ("\"5s\"", "60", "s.toml:8: keys.a.ttl: a duration needs a unit: write \"60s\""),
        ("\"5s\"", "5s", "s.toml:8:"),
        ("\"5s\"", "5s", "put the value in quotes, as in \"5s\""),
        ("\"5s\"", "“5s”", "straight quotes"),
        ("\"5s\"", "\"5M\"", "minutes or months"),
        ("ttl = \"5s\"\n", "", "s.toml:6: keys.a.ttl: missing"),
        ("= 10", "= 50,000", "like 50_000"),
        ("= 10", "= nan", "s.toml:4: clients.rate: expected a finite number"),
        ("= 10", "= 10\ncount = 5", "not both"),
        ("= 10", "= 10\nseed = 5", "belongs at the top"),
        ("[[keys]]", "[keys]", "double brackets"),
        ("[clients]", "[[clients]]", "write [clients], in single brackets"),
        ("= 10", "=\u{a0}10", "non-breaking space"),
        ("duration", "```toml\nduration", "Markdown fence"),
        ("]\n", "]\r", "LF or CRLF"),
        ("\"1ms\"", "{ p50 = \"1ms\" }", "s.toml:9: keys.a.query: a delay is"),
        (
            "\n\n[clients]",
            "\nstrategies = [\"coalesing\"]\n[clients]",
            "s.toml:2: strategies.0: unknown strategy \"coalesing\": did you mean `coalescing`?",
        ),
    ] {
        refuses(&GOOD.replacen(from, to, 1), "", message);
    }
    for (more, message) in [
        ("[servers]\nworkers = 4", "s.toml:11: servers.workers: unknown field \"workers\": did you mean `threads`?"),
        ("[strategy.lock]\nttl = '1s'", "did you mean `distributed-lock`?"),
        ("[cache]\nscope = 'per_server'", "did you mean `per-server`?"),
        ("[[events]]\nat = '1s'\nkind = 'flush'\nfor = '1s'", "s.toml:13: events.0.for: a flush has no `for`"),
        ("[[events]]\nat = '10s'\nkind = 'flush'", "not before `duration`"),
        ("[[events]]\nat = '1s'\nkind = 'burst'", "a burst needs `requests`"),
        ("[[events]]\nat = '1s'\nkind = 'flush'\nkeys = 'b'", "unknown key group"),
        ("expires_in = '6s'", "more than the whole TTL"),
        ("[strategy.jitter]\nspread = '100%'", "could leave nothing"),
        ("[gate]\nnone = ['p98 < 1s']", "s.toml:11: gate.none.0: unknown metric"),
        ("[gate]\nmutx = ['p99 < 1s']", "did you mean `mutex`?"),
        ("[gate]\n'mutex+swr' = ['p99 < 1s']", "not among `strategies`"),
    ] {
        refuses(&format!("{GOOD}{more}\n"), "", message);
    }
}

#[test]
fn a_mistake_in_an_option_names_the_option() {
    for (options, message) in [
        ("--strategy request-coalescing", "did you mean `coalescing`?"),
        ("--strategy lock", "did you mean `distributed-lock`?"),
        ("--strategy mutex+coalescing", "exclude each other"),
        ("--set keys.a.ttl=60", "--set keys.a.ttl=60: keys.a.ttl: a duration needs a unit"),
        ("--set keys.b.ttl=60s", "unknown key group \"b\""),
        ("--set events.0.at=1s", "the list has 0"),
        ("--set databse.cores=4", "did you mean `database`?"),
        ("--set servers.count=0", "must be at least 1"),
        ("--set servers.count=-1", "zero or more"),
        ("--runs 0", "--runs 0: runs: must be at least 1"),
        ("--jobs 0", "--jobs"),
        ("--check 'p99 < 300'", "write \"300s\" for seconds or \"300ms\""),
        ("--check 'db_queries < 5s'", "is a count"),
        ("--check 'error_rate < 5'", "such as \"0.1%\""),
        ("--check 'swrr: recovered'", "did you mean `swr`?"),
        ("--check 'p99 = 1s'", "not an operator"),
        ("--set keys.a.ttl=1h --check recovered", "no key could ever miss"),
        ("--set keys.a.start=cold --set \"events=[{at='expiry', kind='flush'}]\"", "has no expiry"),
        ("--set keys.a.ttl=9500ms --set \"events=[{at='expiry', kind='flush'}]\"", "with jitter"),
        ("s.toml", "would share a folder"),
    ] {
        refuses(GOOD, options, message);
    }
}

#[test]
fn input_past_a_limit_is_refused_and_input_at_the_promised_size_is_not() {
    for (change, field) in [
        ("duration=32d", "duration"),
        ("servers.count=100001", "servers.count"),
        ("keys.a.count=1e9", "keys.a.count"),
        ("keys.a.count=1e8 --set cache.scope=per-server", "keys.a.count"),
        ("clients.retries=101", "clients.retries"),
        ("clients.rate=1e300", "clients.rate"),
        ("\"clients={count=9223372036854775807, think='1s'}\"", "clients.count"),
        ("clients.rate=1e8 --set duration=1d", "duration"),
    ] {
        refuses(GOOD, &format!("--set {change}"), &format!("{field}: past the limit"));
    }
    let folder = Folder::with(&[]);
    let large = GOOD.replace("10s", "7d").replace("rate = 10", "count = 10_000_000\nthink = '10s'");
    folder.write("s.toml", format!("{large}count = 5_000\n[servers]\ncount = 10_000\n[cache]\nscope = 'per-server'"));
    folder.run("validate s.toml").exits(0);
}
