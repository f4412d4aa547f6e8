//! The steps that the search tries, with round settings that are sized from the scenario.

use super::bounds::{Bounds, TIER_NOTICES};
use super::candidate::{SOFT_INVALIDATION, Step, Today, field_of, line, removable};
use super::{Fault, round};
use crate::experiment::Contender;
use crate::metrics::{Cause, Metric};
use crate::scenario::{CacheFault, Effect, FailsAfter, OnInvalidate, Scope, Setup, Start};
use crate::units::{Delay, Time};
use itertools::Itertools;
use toml::Table;

/// Of a local tier that the scenario does not have: only the hot keys need to fit.
const LOCAL_CAPACITY: u64 = 1_000;
/// How often the hottest key may change, on average, while a local tier that hears nothing keeps it.
const MOST_CHANGES_HIDDEN: f64 = 0.2;
const NOTICE: Time = Time::millis(100);
/// A timeout must spare all but this share of healthy queries, which no short run could show.
const RARELY: f64 = 1e-6;

/// For each step, its settings as the inside of a table, or its field's values. The plainest come first.
type Choices = Vec<(&'static str, Vec<String>)>;

pub fn steps(today: &Today, bounds: &Bounds) -> Vec<Step> {
    let setup = &*today.setup;
    let choices = [waiting(setup), refreshing(setup, bounds), storing(setup), tiers(setup, bounds), refusing(setup)];
    let choices =
        choices.concat().into_iter().flat_map(|(name, texts)| texts.into_iter().map(move |text| (name, text)));
    let additions = choices.filter_map(|(name, text)| step(today, name, &text)).chain(soft_invalidation(setup));
    let removals = removable().filter(|name| today.has(name)).map(Step::removing);
    additions.chain(removals).filter(|step| bounds.allows(step.name)).unique_by(|step| format!("{step:?}")).collect()
}

/// Whether a step could help in such a fault at all.
pub fn may_help_in(step: &Step, fault: Fault, setup: &Setup) -> bool {
    match step.name {
        _ if step.removes => true,
        "cache-timeout" => is_cache_ever_late(setup),
        "swr" | "xfetch" | "stale-if-error" | SOFT_INVALIDATION => !fault.takes_entries(),
        // In a settled window, these two could gain only by how it lines up with time 0.
        "jitter" => fault.is_whole(),
        "prewarm" => fault.is_whole() || matches!(fault, Fault::CacheLost | Fault::CacheThirdDead | Fault::Deploy),
        name => name != "versioned",
    }
}

/// Whether it is worth a run there, given what happened without it.
pub fn may_help(step: &Step, fault: Fault, without: &Contender) -> bool {
    let saw = |metric| without.highest(metric) > 0.0;
    let is_contended = saw(Metric::DbSaturated) || without.setup.fields.servers.threads.0.is_some();
    // Where requests were lost only for want of a database, nothing but a value to serve can save them.
    let blames = || without.runs.iter().flat_map(|(_, evidence)| evidence.blames.iter());
    let count = |is_down: bool| {
        blames()
            .filter(|(blame, _)| (blame.cause == Cause::DatabaseDown) == is_down)
            .map(|(_, count)| count)
            .sum::<u64>()
    };
    let is_only_down = count(true) > 10 * count(false) && !saw(Metric::Retries);
    may_help_in(step, fault, &without.setup)
        && match step.name {
            _ if step.removes => true,
            "swr" | "xfetch" | "stale-if-error" | SOFT_INVALIDATION | "local-tier" | "negative-cache" | "jitter"
            | "prewarm" => true,
            _ if is_only_down => false,
            "retry-budget" => saw(Metric::Retries),
            "breaker" => saw(Metric::DbFailed),
            "shed" | "db-queue" => is_contended,
            _ => true,
        }
}

/// If not, a timeout that is above the cache's latency changes nothing.
pub fn is_cache_ever_late(setup: &Setup) -> bool {
    let is_slow = |effect| matches!(effect, Effect::Cache(CacheFault::Outage { fails_after, .. }) if fails_after != FailsAfter::Usual);
    let cache = &setup.fields.cache;
    !matches!(cache.latency(), Delay::Fixed(_))
        || cache.throughput.0.is_some()
        || setup.events.iter().any(|event| is_slow(event.effect))
}

/// Without the lines that today has already; `None` if that leaves nothing.
fn step(today: &Today, name: &'static str, text: &str) -> Option<Step> {
    let parse = |text: String| text.parse::<Table>().expect("the menu is valid TOML");
    let lines = match field_of(name) {
        Some(field) => vec![(field.to_string(), parse(format!("value = {text}")).remove("value")?)],
        None => parse(text.replace("; ", "\n"))
            .into_iter()
            .map(|(own, value)| (format!("strategy.{name}.{own}"), value))
            .collect(),
    };
    let changes = lines.into_iter().filter(|(field, value)| today.setup.value_of(field).as_ref() != Some(value));
    let step = Step::new(name, changes.map(|(field, value)| line(&field, value)).collect());
    Some(step).filter(|step| !step.lines.is_empty() || !today.has(name))
}

fn only_if(applies: bool, choices: impl IntoIterator<Item = String>) -> Vec<String> {
    choices.into_iter().filter(|_| applies).collect()
}

/// How long a request can take and still be good.
fn patience(setup: &Setup) -> Time {
    setup.fields.slo.min(setup.fields.clients.timeout)
}

/// Whether every group's query takes at most this long on a healthy database, with room to spare.
fn spares_queries(setup: &Setup, limit: Time) -> bool {
    setup.fields.keys.iter().all(|group| group.query.share_within(limit.times(2.0 / 3.0)) >= 1.0 - RARELY)
}

fn waiting(setup: &Setup) -> Choices {
    let (patience, fields) = (patience(setup), &setup.fields);
    // Waiters hold threads, so with few of them a cap may save the rest of the site.
    let threads = fields.servers.threads.0.into_iter();
    let caps = threads
        .flat_map(|threads| [0.1, 0.5].map(|share| format!("waiters = {}", round::down(share * threads.0 as f64))));
    let wait = round::span(patience.times(0.5));
    let impatient = only_if(spares_queries(setup, wait), [format!("wait = '{wait}'; on_timeout = 'query'")]);
    let guard = [String::new()].into_iter().chain(impatient).chain(caps).collect_vec();
    let renewed = format!("ttl = '{}'; renew = true", round::span(patience.times(0.25)));
    vec![
        ("coalescing", guard.clone()),
        ("mutex", vec![String::new()]),
        // With a cache in each process there is nowhere to keep a lock.
        ("distributed-lock", only_if(fields.cache.scope == Scope::Shared, guard.into_iter().chain([renewed]))),
    ]
}

fn refreshing(setup: &Setup, bounds: &Bounds) -> Choices {
    let timeout = round::span(patience(setup).times(0.5));
    // A fallback ages while its miss waits, and jitter may have stretched the TTL.
    let windows = match bounds.max_stale {
        Some(Time::ZERO) => Vec::new(),
        Some(most) => {
            [most, round::span(most.times(0.9)), round::span(most.times(0.4))].map(|span| span.to_string()).into()
        }
        None => ["100%", "90%", "50%"].map(String::from).into(),
    };
    let swr = windows.iter().take(2).map(|window| format!("stale = '{window}'; background = true; claim = '0s'"));
    let fallback = windows.iter().skip(1).map(|window| format!("stale = '{window}'; timeout = '{timeout}'"));
    vec![
        ("swr", swr.collect()),
        ("stale-if-error", fallback.collect()),
        ("xfetch", vec![String::new(), "on_error = 'fail'".into()]),
    ]
}

fn storing(setup: &Setup) -> Choices {
    let fields = &setup.fields;
    let longest_ttl = fields.keys.iter().map(|group| group.ttl).max().unwrap_or_default();
    // One that outlasted the run would never meet a fault.
    let negative_ttls =
        [5, 1].map(|secs| format!("ttl = '{}'", Time::secs(secs).min(round::span(fields.duration.times(0.2)))));
    // With `expires_in`, an earlier expiry may fall before time 0, where no run sees it.
    let sides =
        ["later"].into_iter().chain(fields.keys.iter().all(|group| group.expires_in.is_none()).then_some("earlier"));
    let spreads = sides.map(|side| format!("spread = '10%'; side = '{side}'"));
    let within_run =
        format!("spread = '{}'; side = 'later'", round::span(fields.duration.times(0.5).min(longest_ttl.times(0.5))));
    // Keys expire together only if they were written together.
    let is_in_step = setup.key_count() * setup.copies() > 1
        && (fields.keys.iter().any(|group| group.start != Start::Staggered) || !setup.events.is_empty());
    vec![
        ("jitter", only_if(is_in_step, spreads.chain([within_run]))),
        ("negative-cache", only_if(fields.keys.iter().any(|group| group.missing), negative_ttls)),
        ("versioned", only_if(setup.has_invalidations(), [String::new()])),
        // To warm a key that starts cold, one would have to know it in advance.
        ("prewarm", only_if(fields.keys.iter().all(|group| group.start != Start::Cold), ["keys = 1000".into()])),
    ]
}

/// None is longer than a fault, which it might then happen to cover.
fn tiers(setup: &Setup, bounds: &Bounds) -> Choices {
    let (fields, own) = (&setup.fields, setup.fields.cache.local);
    let capacity = own.map_or(Some(LOCAL_CAPACITY), |local| local.capacity.0.map(|count| count.0));
    let capacity = capacity.map(|entries| format!(", capacity = {entries}")).unwrap_or_default();
    let (most, longest_ttl) =
        (bounds.max_stale.unwrap_or(Time::NEVER), fields.keys.iter().map(|group| group.ttl).max());
    let ttls = [1, 5].map(|secs| Time::secs(secs).min(longest_ttl.unwrap_or_default()));
    let changes = fields.keys.iter().map(|group| group.changes_of(group.bands()[0].share)).fold(0.0, f64::max);
    // Unless the user has said how stale is fine, a tier must not hide most of a key's changes.
    let may_be_deaf = |ttl: Time| ttl <= most && (most < Time::NEVER || ttl.as_secs() * changes <= MOST_CHANGES_HIDDEN);
    let notice = Some(NOTICE.min(most)).filter(|&notice| notice > Time::ZERO && bounds.allows(TIER_NOTICES));
    let tier = |ttl: Time| match may_be_deaf(ttl) {
        true => Some(format!("{{ ttl = '{ttl}'{capacity} }}")),
        false => notice.map(|notice| format!("{{ ttl = '{ttl}'{capacity}, invalidated_after = '{notice}' }}")),
    };
    let too_long = own.map(|local| local.ttl).filter(|&ttl| ttl > most);
    let ttls = too_long.into_iter().chain(ttls).chain(Some(most).filter(|&most| Time::ZERO < most && most < ttls[0]));
    vec![("local-tier", only_if(fields.cache.scope == Scope::Shared, ttls.filter_map(tier)))]
}

fn soft_invalidation(setup: &Setup) -> Option<Step> {
    let deleted = setup
        .fields
        .keys
        .iter()
        .filter(|group| group.invalidations.0 > 0.0 && group.on_invalidate == OnInvalidate::Delete);
    let lines = deleted.map(|group| (["keys", &group.name, "on_invalidate"].map(String::from).into(), "expire".into()));
    Some(Step::new(SOFT_INVALIDATION, lines.collect())).filter(|step| !step.lines.is_empty())
}

/// No limit is so low that chance alone would reach it on a quiet day.
fn refusing(setup: &Setup) -> Choices {
    let (fields, patience) = (&setup.fields, patience(setup));
    let (room, servers) = (fields.database_room().0 as f64, fields.servers.count.0 as f64);
    let (peak, connections) = (setup.highest_rate(Time::ZERO, fields.duration), fields.database.connections.0 as f64);
    let running: f64 = setup.steady_groups(peak).iter().map(|group| group.running).sum();
    let by_chance = |mean: f64| mean + 5.0 * mean.sqrt() + 3.0;
    let least = round::up(by_chance(running / servers)) as f64;
    let limits = [2.5, 10.0, 25.0, 60.0].map(|times| round::down(times * room / servers).max(least));
    let least = round::up((by_chance(running) - connections).max(0.0)) as f64;
    let queues = [0.0, round::down(2.0 * connections), round::down(10.0 * connections)].map(|queue| queue.max(least));
    let timeouts = [0.2, 0.5, 1.0, 2.0, 5.0, 10.0].map(|times| round::span(patience.times(times)));
    let timeouts = timeouts.into_iter().filter(|&timeout| spares_queries(setup, timeout)).take(2);
    let is_late = |timeout: &Time| fields.cache.latency().share_within(timeout.times(0.5)) >= 1.0 - RARELY;
    let cache_timeouts = [0.1, 0.02].map(|share| round::span(patience.times(share))).into_iter().filter(is_late);
    let in_quotes = |time: Time| format!("'{time}'");
    vec![
        ("cache-timeout", only_if(fields.cache.scope == Scope::Shared, cache_timeouts.map(in_quotes))),
        ("shed", limits.map(|limit| format!("limit = {limit}")).into()),
        ("breaker", vec![String::new(), "open = '1s'".into(), "failures = 20; open = '200ms'".into()]),
        ("retry-budget", only_if(fields.clients.retries.0 > 0, ["'10%'", "'0%'"].map(String::from))),
        ("db-timeout", timeouts.map(in_quotes).collect()),
        ("db-queue", queues.map(|queue| queue.to_string()).into()),
    ]
}
