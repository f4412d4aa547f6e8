//! The comparison of strategies that `run`, `live` and `probe` report.

use super::{Block, Tone, sparklines, strategy_table};
use crate::experiment::Results;
use crate::findings::findings;
use crate::scenario::{Fields, Kind, Scope, Setup, Traffic, Variation};
use crate::units::words::{counted, listed, percent, quoted, significant};
use crate::units::{Number, Time};
use itertools::Itertools;

/// The whole report, as the terminal and Markdown show it.
pub fn blocks(results: &Results) -> Vec<Block> {
    let mut blocks = introduction(results);
    blocks.extend(comparison(results));
    blocks.extend(sparklines::blocks(results));
    blocks.extend(explanation(results));
    blocks
}

pub fn introduction(results: &Results) -> Vec<Block> {
    let (scenario, fields) = (&results.scenario, &results.scenario.fields);
    let traffic = match scenario.plain.traffic {
        Traffic::Open { ref rate } => match rate.range(Time::ZERO, fields.duration) {
            (_, 0.0) => "no steady traffic".into(),
            (low, high) if low == high => format!("{} requests a second", significant(high)),
            (low, high) => format!("{} to {} requests a second", significant(low), significant(high)),
        },
        Traffic::Log(ref replay) if replay.speed == 1.0 => "a log".into(),
        Traffic::Log(ref replay) => format!("a log at {} times its speed", significant(replay.speed)),
        Traffic::Closed { clients, .. } => counted(clients as f64, "client", "clients"),
    };
    let seeds = match scenario.seeds() {
        seeds if fields.runs.0 == 1 => format!("seed {}", seeds.start),
        seeds => format!("median of seeds {} to {}", seeds.start, seeds.end - 1),
    };
    let mode = results.mode.name.map(|name| format!(" ({name})")).unwrap_or_default();
    let keys = counted(scenario.plain.key_count() as f64, "key", "keys");
    let title = format!("{}{mode}: {traffic}, {keys}, {}, {seeds}", scenario.name(), fields.duration.in_words());
    let description =
        (!fields.description.trim().is_empty()).then(|| Block::Text(fields.description.trim().into(), Tone::Plain));
    // A probe's cache is not the scenario's.
    let steady = calibration(&scenario.plain).filter(|_| !results.mode.replaced.contains(&"cache"));
    [Block::Title(title)]
        .into_iter()
        .chain(description)
        .chain(steady.map(|text| Block::Text(text, Tone::Plain)))
        .collect()
}

/// Figures that users can hold against their own dashboards before they trust anything else.
fn calibration(setup: &Setup) -> Option<String> {
    if let Some(replay) = setup.replay() {
        return Some(replay.summary(setup.fields.duration));
    }
    let (steady, Fields { cache, keys, .. }) = (setup.steady()?, &*setup.fields);
    let (room, what) = setup.fields.database_room();
    let of_cache = cache.throughput.0.filter(|_| cache.scope == Scope::Shared).map(|Number(throughput)| {
        let (at_most, share) =
            (if cache.local.is_some() { "at most " } else { "" }, percent(steady.cache_ops_a_second / throughput));
        format!(", and {at_most}{share} of the cache's {} operations a second", significant(throughput))
    });
    let is_flat = setup.fields.clients.rate.as_ref().is_none_or(|rate| rate.points().len() == 1);
    let fitted = keys.iter().filter(|group| group.hit_ratio.is_some());
    let fitted = listed(fitted.map(|group| format!("zipf = {} for {}", group.zipf(), quoted(&group.name))));
    Some(format!(
        "Steady state with no defence{}: {} hits, {} queries a second, {} of {what}{}.{}",
        if is_flat { "" } else { ", at the starting rate" },
        percent(steady.hit_ratio),
        significant(steady.queries_a_second),
        percent(steady.running / room as f64),
        of_cache.unwrap_or_default(),
        if fitted.is_empty() { fitted } else { format!(" The hit ratio implies {fitted}.") }
    ))
}

pub fn explanation(results: &Results) -> [Block; 2] {
    [Block::Heading("Findings".into()), Block::Bullets(findings(results))]
}

/// The table, and what it rests on.
pub fn comparison(results: &Results) -> Vec<Block> {
    let replaced = &results.mode.replaced;
    let lag =
        results.contenders.iter().flat_map(|contender| &contender.runs).map(|(_, evidence)| evidence.worst_lag).max();
    let added =
        results.scenario.strategies().skip(results.scenario.asked).map(|name| format!("`{name}`")).collect_vec();
    let notes = [
        (!added.is_empty()).then(|| format!("The gate's checks need {}, which ran too.", listed(&added))),
        defaults(results),
        (!replaced.is_empty()).then(|| format!("Replaced by the real system: {}.", listed(replaced))),
        lag.filter(|lag| *lag > Time::millis(10)).map(|lag| {
            format!("herdsim sent some requests up to {} late; their latency includes that.", lag.rounded())
        }),
    ];
    strategy_table::blocks(results)
        .into_iter()
        .chain(notes.into_iter().flatten().map(|note| Block::Text(note, Tone::Faint)))
        .chain(variants(results.contenders.iter().map(|contender| &*contender.setup), &[]))
        .collect()
}

/// What each variant uses and changes. A field in `varied` has no one value.
pub fn variants<'a>(setups: impl Iterator<Item = &'a Setup>, varied: &[&str]) -> Vec<Block> {
    let describe = |setup: &Setup| {
        let Variation { uses, preset, changes, .. } = setup.variation.as_ref()?;
        let change = |(field, value): &(String, String)| match varied
            .contains(&format!("variants.{}.{field}", setup.name()).as_str())
        {
            true => format!("`{field}` varied"),
            false => format!("`{field} = {value}`"),
        };
        let with = if changes.is_empty() { "" } else { ", with " };
        let library = preset.map(|preset| format!(", as in {}", preset.description())).unwrap_or_default();
        let has_outage = setup.events.iter().any(|event| event.kind == Kind::CacheOutage);
        let caveat = if preset.is_some() && setup.fields.cache.scope == Scope::PerServer && has_outage {
            ". Its cache is in each server, and the scenario's cache outage hits that too"
        } else {
            ""
        };
        Some(format!("{}: {uses}{library}{with}{}{caveat}", setup.name(), listed(changes.iter().map(change))))
    };
    let lines = setups.filter_map(describe).collect_vec();
    if lines.is_empty() { Vec::new() } else { vec![Block::Heading("Variants".into()), Block::Bullets(lines)] }
}

fn defaults(results: &Results) -> Option<String> {
    let scenario = &results.scenario;
    let Fields { database, servers, clients, slo, .. } = &*scenario.fields;
    let candidates = [
        ("database.cores", format!("{} cores", database.cores.get())),
        ("database.connections", format!("{} connections", database.connections.0)),
        ("servers.count", format!("{} servers", servers.count.0)),
        ("servers.threads", "no thread limit".into()),
        ("cache.latency", format!("{} cache", scenario.fields.cache.latency())),
        ("clients.timeout", format!("{} timeout", clients.timeout)),
        ("slo", format!("{slo} SLO")),
    ];
    let applies = |path: &str| {
        scenario.is_default(path) && !results.mode.replaced.iter().any(|replaced| path.starts_with(replaced))
    };
    let used = candidates.into_iter().filter(|(path, _)| applies(path)).map(|(_, text)| text).join(", ");
    (!used.is_empty()).then(|| format!("Defaults: {used}."))
}
