//! Small scenarios that use every field and event, from a seed. Times are coarse, so that things often coincide.

use crate::scenario::{PRESETS, Scenario};
use crate::units::{Random, Stream};
use itertools::Itertools;
use std::{path::PathBuf, sync::LazyLock};

pub struct Dice(Random);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(Random::new(seed, Stream::Event))
    }

    /// One of `a|b|c`.
    pub fn one<'a>(&mut self, choices: &'a str) -> &'a str {
        let choices = choices.split('|').collect_vec();
        choices[self.0.below(choices.len())]
    }

    /// A line for each `field = a|b|c`. An empty choice leaves the field to its default.
    pub fn lines(&mut self, fields: &[(&str, &str)]) -> String {
        let mut line = |&(field, choices): &(&str, &str)| {
            Some(self.one(choices)).filter(|value| !value.is_empty()).map(|value| format!("{field} = {value}\n"))
        };
        fields.iter().filter_map(&mut line).collect()
    }

    fn strategy(&mut self) -> String {
        if self.0.below(8) == 0 {
            return PRESETS[self.0.below(PRESETS.len())].name.into();
        }
        let parts = [
            "||mutex|coalescing",
            "|distributed-lock",
            "|swr",
            "||jitter",
            "||xfetch",
            "||prewarm",
            "||stale-if-error",
            "|negative-cache",
            "||versioned",
            "|||shed",
            "|||breaker",
        ]
        .map(|choices| self.one(choices));
        Some(parts.iter().filter(|part| !part.is_empty()).join("+"))
            .filter(|name| !name.is_empty())
            .unwrap_or("none".into())
    }

    fn event(&mut self, has_expiry: bool) -> String {
        let (lasts, keys, share) = (("for", "|'50ms'|'500ms'|'1s'"), ("keys", "|'a'|'b'"), ("share", "|'0%'|'50%'"));
        let kind =
            self.one("burst|surge|hang-up|flush|cache-outage|db-slowdown|db-outage|query-hang|server-crash|deploy");
        let own = match kind {
            "burst" => {
                self.lines(&[("requests", "0|1|80"), ("over", "|'80ms'|'9s'"), ("keys", "|'a'|'b'|'a'\nscan = true")])
            }
            "hang-up" => self.lines(&[("count", "|5|1000")]),
            "surge" => self.lines(&[("rate", "0|150"), ("ramp", "|'1s'"), lasts, keys]),
            "flush" => self.lines(&[share, keys, ("soft", "||true")]),
            "query-hang" => self.lines(&[lasts, keys]),
            "cache-outage" => self.lines(&[lasts, share, ("latency", "|'100ms'|{ mean = '20ms' }|'unlimited'")]),
            "db-slowdown" => self.lines(&[("factor", "1|2.5|1000"), lasts]),
            "db-outage" => self.lines(&[lasts, ("latency", "|'100ms'|{ mean = '300ms' }")]),
            "deploy" => self.lines(&[("every", "'0s'|'50ms'|'500ms'"), ("batch", "|2|100"), ("down", "|'50ms'|'1s'")]),
            _ => self.lines(&[("count", "|2|10"), lasts]),
        };
        let times = if has_expiry {
            "'0s'|'500ms'|'550ms'|'1s'|'2s'|'expiry'|'expiry'"
        } else {
            "'0s'|'500ms'|'550ms'|'1s'|'2s'"
        };
        let at = self.lines(&[("at", times)]);
        let before = self.lines(&[("before", if at.contains("expiry") { "||'50ms'|'1h'" } else { "" })]);
        format!("[[events]]\nkind = '{kind}'\n{at}{before}{own}")
    }
}

/// Four seconds of reads and a few writes, of the keys under `/a/` and `/b/`, with a rush in the middle.
static LOG: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut dice = Dice::new(0);
    let line = |millis| {
        format!(
            "{},{},/{}/{}\n",
            1e9 + f64::from(millis) / 1e3,
            dice.one("GET|GET|GET|GET|GET|GET|GET|PUT"),
            dice.one("a|a|b"),
            dice.one("1|1|1|2|3|4|5")
        )
    };
    let lines: String = (0..400).map(|step| 10 * step).chain([2_000; 60]).sorted().map(line).collect();
    // Beside the test program, since a static is never dropped and would leave a temporary file behind.
    let path = std::env::current_exe().unwrap().with_extension("csv");
    let draft = tempfile::NamedTempFile::new_in(path.parent().unwrap()).unwrap();
    std::fs::write(&draft, format!("time,method,key\n{lines}")).unwrap();
    draft.persist(&path).unwrap();
    path
});

fn random_scenario(seed: u64) -> Scenario {
    const DELAY: &str =
        "'0s'|'50ms'|'500ms'|{ mean = '50ms' }|{ min = '0s', max = '100ms' }|{ p50 = '20ms', p99 = '400ms' }";
    const WAITING: [(&str, &str); 3] =
        [("wait", "|'0s'|'100ms'|'unlimited'"), ("on_timeout", "||'query'|'bypass'"), ("waiters", "|||0|3")];
    const TTL: &str = "'100ms'|'500ms'|'1s'";
    const KINDS_OF_KEY: [(&str, &str); 4] = [
        ("cacheable", "||||false"),
        ("missing", "|||||true"),
        ("background", "|||true"),
        ("on_invalidate", "|'expire'|'update'"),
    ];
    const ON_ERROR: (&str, &str) = ("on_error", "|'fail'|'delete'");
    let mut dice = Dice::new(seed);
    let strategies = (0..2).map(|_| dice.strategy()).unique().chain(["variant".into()]).collect_vec();
    let mut text = format!(
        "strategies = {strategies:?}\n{}[clients]\n",
        dice.lines(&[("duration", "'3s'|'2500ms'"), ("slo", "|'100ms'")])
    );
    let traffic = dice.one("open|open|closed|closed|log");
    text += &match traffic {
        "log" => {
            let pace = dice.lines(&[("log.warmup", "|'1s'"), ("log.speed", "|0.5|2")]);
            format!("log.files = [{:?}]\nlog.format = 'csv'\n{pace}", *LOG)
        }
        "open" => dice.lines(&[("rate", "0|20|200|{ '0s' = 0, '1s' = 200, '2s' = 0 }|{ '500ms' = 100, '1h' = 0 }")]),
        _ => dice.lines(&[
            ("count", "1|30"),
            ("think", "'100ms'|{ mean = '100ms' }|{ min = '0s', max = '1s' }|{ p50 = '100ms', p99 = '1s' }"),
        ]),
    };
    text += &dice.lines(&[
        ("timeout", "'1ms'|'50ms'|'500ms'|'2s'"),
        ("on_timeout", "|'cancel'"),
        ("retries", "|1|3"),
        ("retry_budget", "||'0%'|'20%'"),
        ("backoff", DELAY),
        ("backoff_factor", "|1"),
    ]);
    for (name, weights) in [("a", "||3"), ("b", "||0|3")] {
        if traffic == "log" {
            text += &format!("[[keys]]\nname = '{name}'\nmatch = '/{name}/*'\n");
            text += &dice.lines(&[("ttl", TTL), ("query", DELAY)]);
            text += &dice.lines(&KINDS_OF_KEY);
            continue;
        }
        text += &format!(
            "[[keys]]\nname = '{name}'\n{}\n",
            dice.one("||start = 'cold'|start = 'staggered'|expires_in = '0s'|expires_in = '50ms'|start = 'staggered'\nexpires_in = '50ms'")
        );
        text +=
            &dice.lines(&[("ttl", TTL), ("query", DELAY), ("count", "|5|300"), ("zipf", "|0|2"), ("weight", weights)]);
        text += &dice.lines(&[("invalidations", "||10"), ("changed_rows", "|'any'")]);
        text += &dice.lines(&KINDS_OF_KEY);
    }
    let tables: [(&str, &[(&str, &str)]); 14] = [
        (
            "servers",
            &[
                ("count", "|1|3"),
                ("threads", "||1|4"),
                ("pool", "||1|3"),
                ("on_cancel", "||'finish'|'discard'"),
                ("routing", "||'round-robin'"),
            ],
        ),
        (
            "cache",
            &[
                ("capacity", "||1|4|100"),
                ("latency", "||'0s'|'50ms'|{ mean = '2ms' }"),
                ("throughput", "|||150|1000"),
                ("timeout", "|||'1ms'|'50ms'"),
            ],
        ),
        (
            "database",
            &[
                ("connections", "|1|4"),
                ("cores", "|1|'unlimited'"),
                ("queue", "||0|5"),
                ("wait", "||'0s'|'50ms'"),
                ("timeout", "||'50ms'|'500ms'"),
            ],
        ),
        ("strategy.mutex", &[WAITING[0], WAITING[1], WAITING[2], ("covers_refreshes", "||true"), ("slots", "|1|2")]),
        ("strategy.coalescing", &[WAITING[0], WAITING[1], WAITING[2], ("pass_for", "||'500ms'")]),
        (
            "strategy.distributed-lock",
            &[
                WAITING[0],
                WAITING[1],
                WAITING[2],
                ("ttl", "|'50ms'|'50ms'|'unlimited'"),
                ("renew", "|true"),
                ("poll", "|{ mean = '20ms' }"),
                ("owner_check", "||false"),
                ("poll_value", "||false"),
                ("shared", "|||false"),
                ("covers_expired", "|||false"),
            ],
        ),
        ("strategy.jitter", &[("spread", "|'90%'|'50ms'"), ("side", "|'earlier'|'later'")]),
        (
            "strategy.swr",
            &[
                ("stale", "|'0s'|'10s'|'unlimited'"),
                ("background", "|false"),
                ("dedupe", "|false"),
                ON_ERROR,
                ("claim", "|||'100ms'|'unlimited'"),
            ],
        ),
        ("strategy.xfetch", &[("beta", "|0|5"), ON_ERROR]),
        ("strategy.stale-if-error", &[("stale", "|'0s'|'unlimited'"), ("timeout", "|'0s'|'50ms'")]),
        ("strategy.negative-cache", &[("ttl", "|'100ms'")]),
        ("strategy.shed", &[("limit", "|1|2")]),
        ("strategy.breaker", &[("failures", "|1"), ("open", "|'0s'|'100ms'")]),
        ("strategy.prewarm", &[("keys", "|0|3"), ("concurrency", "|1")]),
    ];
    for (table, fields) in tables {
        text += &format!("[{table}]\n{}", dice.lines(fields));
    }
    let tiers = "||scope = 'per-server'|local.ttl = '50ms'|local = { ttl = '1s', capacity = 2 }|local = { ttl = '1s', invalidated_after = '50ms' }";
    text = text.replace("[cache]\n", &format!("[cache]\n{}\n", dice.one(tiers)));
    text += &format!("[variants.variant]\nuse = '{}'\n", dice.strategy());
    text +=
        &dice.lines(&[("clients.retries", "||2"), ("keys.a.query", "||{ mean = '20ms' }"), ("servers.count", "||2")]);
    let has_expiry =
        traffic != "log" && !text.contains("cold") && !text.contains("cacheable") && !text.contains("missing");
    for _ in 0..dice.0.below(6) {
        text += &dice.event(has_expiry);
    }
    let scenario = Scenario::parse("random", &text).unwrap_or_else(|error| panic!("seed {seed}: {error}\n{text}"));
    // Few hit ratios can be reached, so it asks for the one that it has.
    match scenario
        .plain
        .steady()
        .filter(|_| scenario.fields.keys[1].weight.0 == 0.0 && scenario.fields.cache.capacity.0.is_none())
    {
        Some(steady) => scenario
            .with(&format!("keys.a.hit_ratio={}%", 100.0 * steady.hit_ratio))
            .unwrap_or_else(|error| panic!("seed {seed}: {error}\n{text}")),
        None => scenario,
    }
}

/// So many seeds from 0, or as many as `HERDSIM_SCENARIOS` says, from `HERDSIM_SEED`.
pub fn seeds(count: u64) -> std::ops::Range<u64> {
    let given = |name, usual| std::env::var(name).map_or(usual, |number| number.parse().unwrap());
    let first = given("HERDSIM_SEED", 0);
    first..first + given("HERDSIM_SCENARIOS", count)
}

pub fn random_scenarios() -> impl Iterator<Item = (u64, Scenario)> {
    seeds(1_500).map(|seed| (seed, random_scenario(seed)))
}
