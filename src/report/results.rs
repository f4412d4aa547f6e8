//! The comparison of strategies that `run`, `live` and `probe` report.

use super::document::heading;
use super::{Block, Cell, Table, Tone, sparklines, terminal};
use crate::experiment::{Contender, Results};
use crate::findings::findings;
use crate::metrics::{Metric, Summary};
use crate::scenario::{Effect, Fields, Scope, Setup, Traffic, Variation};
use crate::units::Time;
use crate::units::words::{counted, listed, percent, quoted, significant};
use itertools::Itertools;

/// The columns after the queries and their cut.
const COLUMNS: [Metric; 6] =
    [Metric::DbPeakLoad, Metric::ErrorRate, Metric::P50, Metric::P99, Metric::WorstP99, Metric::Stale];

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
    let title = format!("{}{mode}: {traffic}, {keys}, {}, {seeds}", scenario.name(), fields.duration);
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
        let warmup =
            (replay.warmup > Time::ZERO).then(|| format!(" Its first {} only filled the cache.", replay.warmup));
        return Some(replay.trace.summary() + &warmup.unwrap_or_default());
    }
    let (steady, Fields { database, keys, .. }) = (setup.steady()?, &*setup.fields);
    let (room, what) = database.room();
    let is_flat = setup.fields.clients.rate.as_ref().is_none_or(|rate| rate.points().len() == 1);
    let fitted = keys.iter().filter(|group| group.hit_ratio.is_some());
    let fitted = listed(fitted.map(|group| format!("zipf = {} for {}", group.zipf(), quoted(&group.name))));
    Some(format!(
        "Steady state with no defence{}: {} hits, {} queries a second, {} of {what}.{}",
        if is_flat { "" } else { ", at the starting rate" },
        percent(steady.hit_ratio),
        significant(steady.queries_a_second),
        percent(steady.running / room as f64),
        if fitted.is_empty() { fitted } else { format!(" The hit ratio implies {fitted}.") }
    ))
}

pub fn explanation(results: &Results) -> [Block; 2] {
    [Block::Heading("Findings".into()), Block::Bullets(findings(results))]
}

/// The table, and what it rests on.
pub fn comparison(results: &Results) -> Vec<Block> {
    let table = Some(table(results, false)).filter(terminal::fits).unwrap_or_else(|| table(results, true));
    let replaced = &results.mode.replaced;
    let lag =
        results.contenders.iter().flat_map(|contender| &contender.runs).map(|(_, evidence)| evidence.worst_lag).max();
    let notes = [
        defaults(results),
        (!replaced.is_empty()).then(|| format!("Replaced by the real system: {}.", listed(replaced))),
        lag.filter(|lag| *lag > Time::millis(10)).map(|lag| {
            format!("herdsim sent some requests up to {} late; their latency includes that.", lag.rounded())
        }),
    ];
    [Block::Table(table)]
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
        let has_outage = setup.events.iter().any(|event| matches!(event.effect, Effect::CacheOutage { .. }));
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

/// With `stacked`, a range takes two narrow lines and not one wide one.
fn table(results: &Results, stacked: bool) -> Table {
    let mut table =
        Table::new(["strategy"], [heading(Metric::DbQueries), "vs none"].into_iter().chain(COLUMNS.map(heading)));
    let unprotected = results
        .contenders
        .iter()
        .find(|contender| contender.label == "none" && contender.gap().is_none())
        .map(Contender::typical);
    let row = |label: Cell, cut: Cell, cell: &dyn Fn(Metric) -> Cell| {
        [label, cell(Metric::DbQueries), cut].into_iter().chain(COLUMNS.map(cell)).collect_vec()
    };
    let aside = |label: &str, text: &dyn Fn(Metric) -> String| {
        row(Cell::new(format!("  {label}"), Tone::Faint), Cell::default(), &|metric| {
            Cell::new(text(metric), Tone::Faint)
        })
    };
    for contender in &results.contenders {
        let typical = contender.typical();
        let cut = unprotected.as_ref().filter(|_| contender.label != "none").and_then(|none| cut(&typical, none));
        let cell = |metric| match typical[metric] {
            Some(worst) if metric == Metric::WorstP99 && worst > results.scenario.fields.slo.as_millis() => {
                Cell::new(typical.show(metric), Tone::Bad)
            }
            _ => Cell::metric(&typical, metric),
        };
        // Fewer queries than `none` mean nothing if the stampede never came.
        let cut = if contender.gap().is_some() {
            Cell::new("not tested", Tone::Bad)
        } else {
            cut.unwrap_or("-".into()).into()
        };
        table.rows.push(row(contender.label.as_str().into(), cut, &cell));

        let range = |metric: Metric| {
            let (low, high) = contender.summaries().filter_map(|run| run[metric]).minmax().into_option().unzip();
            Some([metric.show(low), metric.show(high)]).filter(|[low, high]| low != high)
        };
        let end = |metric, end: usize| range(metric).map(|ends| ends[end].clone()).unwrap_or_default();
        match (COLUMNS.into_iter().chain([Metric::DbQueries]).any(|metric| range(metric).is_some()), stacked) {
            (true, false) => {
                table.rows.push(aside("range", &|metric| range(metric).map(|ends| ends.join("–")).unwrap_or_default()))
            }
            (true, true) => table
                .rows
                .extend([aside("lowest", &|metric| end(metric, 0)), aside("highest", &|metric| end(metric, 1))]),
            (false, _) => {}
        }
        if !contender.predicted.is_empty() {
            let predicted = Summary::typical(contender.predicted.iter());
            table.rows.push(aside("predicted", &|metric| predicted.show(metric)));
        }
    }
    table
}

fn cut(summary: &Summary, unprotected: &Summary) -> Option<String> {
    let change = summary[Metric::DbQueries]? / unprotected[Metric::DbQueries].filter(|&queries| queries > 0.0)? - 1.0;
    Some(signed_percent(change))
}

pub fn signed_percent(change: f64) -> String {
    match change.abs() {
        size if size < 0.000_5 => "0%".into(),
        size => format!(
            "{}{}",
            if change < 0.0 { '-' } else { '+' },
            percent(if size < 0.1 { (size * 1e3).round() / 1e3 } else { size })
        ),
    }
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
