//! The ingredients that the search tries, with round settings that are sized from the scenario.

use super::bounds::{Bounds, WITHOUT};
use super::candidate::{Candidate, Ingredient};
use super::round;
use crate::scenario::{Scenario, Scope, Setup, Start};
use crate::units::Time;
use itertools::Itertools;
use toml::{Table, Value};

/// Of a local tier that the scenario does not have: only the hot keys need to fit.
const LOCAL_CAPACITY: u64 = 1_000;
/// How often the hottest key may change, on average, while a local tier keeps it.
const MOST_CHANGES_HIDDEN: f64 = 0.2;

/// For each ingredient, its settings as the inside of a table, or its field's values. The plainest come first.
type Choices = Vec<(&'static str, Vec<String>)>;

/// Only those that keep within the bounds.
pub fn ingredients(scenario: &Scenario, bounds: &Bounds) -> Vec<Ingredient> {
    let plain = &*scenario.plain;
    let choices = [waiting(plain), refreshing(plain, bounds), storing(scenario, bounds), refusing(plain)].concat();
    let allowed = choices.into_iter().filter(|(name, _)| bounds.allows(name));
    let all =
        allowed.flat_map(|(name, choices)| choices.into_iter().filter_map(move |text| ingredient(plain, name, &text)));
    let is_sound = |ingredient: &Ingredient| {
        Candidate::default().with(ingredient).setup(scenario).is_some_and(|setup| bounds.keeps_fresh(&setup, plain))
    };
    all.unique_by(|each| format!("{each:?}")).filter(is_sound).collect()
}

/// Without the lines that the scenario has already; `None` if that leaves nothing.
fn ingredient(plain: &Setup, name: &'static str, text: &str) -> Option<Ingredient> {
    let is_change = |(field, value): &(String, Value)| plain.value_of(field).as_ref() != Some(value);
    let parse = |text: String| text.parse::<Table>().expect("the menu is valid TOML");
    if let Some((_, field)) = WITHOUT.iter().find(|(known, _)| *known == name) {
        let line = Some((field.to_string(), parse(format!("value = {text}")).remove("value")?)).filter(is_change)?;
        return Some(Ingredient { name, lines: vec![line] });
    }
    let settings = parse(text.replace("; ", "\n")).into_iter();
    let lines = settings.map(|(setting, value)| (format!("strategy.{name}.{setting}"), value));
    Some(Ingredient { name, lines: lines.filter(is_change).collect() })
}

fn longest_query(plain: &Setup) -> Time {
    plain.fields.keys.iter().map(|group| group.query.mean()).max().unwrap_or_default()
}

/// How long a request can take and still be good.
fn patience(plain: &Setup) -> Time {
    plain.fields.slo.min(plain.fields.clients.timeout)
}

fn waiting(plain: &Setup) -> Choices {
    let patience = patience(plain);
    // Waiters hold threads, so with few of them a cap may save the rest of the site.
    let threads = plain.fields.servers.threads.0.into_iter();
    let caps = threads
        .flat_map(|threads| [0.1, 0.5].map(|share| format!("waiters = {}", round::down(share * threads.0 as f64))));
    let guard = [String::new()].into_iter().chain(caps).collect_vec();
    let renewed = format!("ttl = '{}'; renew = true", round::span(patience.times(0.25)));
    let impatient = format!("wait = '{}'; on_timeout = 'query'", round::span(patience.times(0.5)));
    let eager = format!("{renewed}; poll = '{}'", round::span(patience.min(longest_query(plain)).times(0.1)));
    vec![
        ("coalescing", guard.clone()),
        ("mutex", vec![String::new()]),
        ("distributed-lock", [guard, vec![renewed, impatient, eager]].concat()),
    ]
}

fn refreshing(plain: &Setup, bounds: &Bounds) -> Choices {
    let timeout = round::span(patience(plain).times(0.5));
    // A fallback ages while its miss waits, and jitter may have stretched the TTL.
    let windows = match bounds.max_stale {
        Some(Time::ZERO) => Vec::new(),
        Some(most) => {
            [most, round::span(most.times(0.9)), round::span(most.times(0.4))].map(|span| span.to_string()).into()
        }
        None => ["100%", "90%", "50%"].map(String::from).into(),
    };
    let swr = windows.iter().take(2).map(|window| format!("stale = '{window}'; background = true"));
    let fallback = windows.iter().skip(1).map(|window| format!("stale = '{window}'; timeout = '{timeout}'"));
    vec![
        ("swr", swr.collect()),
        ("stale-if-error", fallback.collect()),
        ("xfetch", vec![String::new(), "beta = 5.0".into(), "on_error = 'fail'".into()]),
    ]
}

fn storing(scenario: &Scenario, bounds: &Bounds) -> Choices {
    let (plain, fields) = (&scenario.plain, &scenario.fields);
    let only_if = |applies: bool, choices: Vec<String>| if applies { choices } else { Vec::new() };
    let capacity = fields.cache.local.map_or(Some(LOCAL_CAPACITY), |local| local.capacity.0.map(|count| count.0));
    let capacity = capacity.map(|entries| format!(", capacity = {entries}")).unwrap_or_default();
    let longest_ttl = fields.keys.iter().map(|group| group.ttl).max().unwrap_or_default();
    let tiers = [1, 5, 30].map(Time::secs).into_iter().map(|ttl| ttl.min(longest_ttl));
    let tiers = tiers.chain(bounds.max_stale.filter(|&most| most > Time::ZERO && most < Time::secs(30)));
    // Unless the user has said how stale is fine, a tier must not hide most of a key's changes.
    let changes = fields.keys.iter().map(|group| group.changes_of(group.bands()[0].share)).fold(0.0, f64::max);
    let tiers = tiers.filter(|ttl| bounds.max_stale.is_some() || ttl.as_secs() * changes <= MOST_CHANGES_HIDDEN);
    // One that outlasted the run would never meet a fault.
    let negative_ttls =
        [Time::secs(30), Time::secs(1)].map(|ttl| ttl.min(round::span(fields.duration.times(1.0 / 6.0))));
    let is_missing = fields.keys.iter().any(|group| group.missing);
    // To warm a key that starts cold, one would have to know it in advance.
    let may_warm = fields.keys.iter().all(|group| group.start != Start::Cold);
    // With `expires_in`, an earlier expiry may fall before time 0, where no run sees it.
    let sides =
        ["later"].into_iter().chain(fields.keys.iter().all(|group| group.expires_in.is_none()).then_some("earlier"));
    let spreads = sides.map(|side| format!("spread = '10%'; side = '{side}'")).collect_vec();
    let within_run =
        format!("spread = '{}'; side = 'later'", round::span(fields.duration.times(0.5).min(longest_ttl.times(0.5))));
    vec![
        ("jitter", only_if(plain.key_count() > 1, [&spreads[..], &[within_run]].concat())),
        ("negative-cache", only_if(is_missing, negative_ttls.map(|ttl| format!("ttl = '{ttl}'")).into())),
        ("versioned", only_if(plain.has_invalidations(), vec![String::new()])),
        ("prewarm", only_if(may_warm, vec!["keys = 1000".into()])),
        (
            "local-tier",
            only_if(
                fields.cache.scope == Scope::Shared,
                tiers.map(|ttl| format!("{{ ttl = '{ttl}'{capacity} }}")).collect(),
            ),
        ),
    ]
}

fn refusing(plain: &Setup) -> Choices {
    let (fields, patience) = (&plain.fields, patience(plain));
    let (room, connections) = (fields.database_room().0 as f64, fields.database.connections.0 as f64);
    let each_server = room / fields.servers.count.0 as f64;
    let limits = [1.0, 2.5, 5.0, 10.0, 25.0, 60.0].map(|times| format!("limit = {}", round::down(times * each_server)));
    let queues = [0.5, 2.0, 5.0, 20.0].map(|times| round::down(times * connections).to_string());
    let timeouts = [0.2, 0.5, 1.0, 5.0].map(|times| format!("'{}'", round::span(patience.times(times))));
    let unlimited = || ["'unlimited'".to_string()];
    let budgets = ["'10%'", "'50%'", "'0%'"].map(String::from).into_iter().filter(|_| fields.clients.retries.0 > 0);
    vec![
        ("shed", limits.into()),
        ("breaker", vec![String::new(), "open = '1s'".into(), "failures = 20; open = '200ms'".into()]),
        ("retry-budget", budgets.collect()),
        ("db-timeout", timeouts.into_iter().chain(unlimited()).collect()),
        ("db-queue", ["0".to_string()].into_iter().chain(queues).chain(unlimited()).collect()),
    ]
}
