//! The charts of a run over time, and its events.

use super::strips::{Bar, Chart, Scale, Strip, highest};
use crate::experiment::{Contender, Peak, Point, Results};
use crate::metrics::Metric;
use crate::scenario::{CacheFault, Effect, Event};
use crate::units::Time;
use crate::units::words::{counted, listed, percent};
use itertools::Itertools;
use maud::{Markup, html};

const MOST_EVENTS: usize = 30;
/// As shares of the run: events closer than the first share a label, and labels closer than the second would overprint on a phone.
const SAME_PLACE: f64 = 0.01;
const CLOSE: f64 = 0.14;

type Series = (&'static str, Metric, fn(&Point) -> Option<Peak>);

const SERIES: [Series; 4] = [
    ("Database load: queries waiting or running", Metric::DbPeakLoad, |point| point.db_load),
    ("Queries sent each second", Metric::DbQueries, |point| point.db_queries),
    ("Latency: p99 of the requests begun each second", Metric::P99, |point| point.p99),
    ("Errors: share of the requests begun each second", Metric::ErrorRate, |point| point.error_rate),
];

/// For the advice: the strategies' names with their runs.
pub fn load(named: &[(&str, &Contender)]) -> Markup {
    chart(SERIES[0], named, &[], None)
}

pub fn losses(named: &[(&str, &Contender)]) -> Markup {
    chart(
        ("Requests that failed or were slow", Metric::ErrorRate, |point| point.bad_rate),
        named,
        &[],
        Some(Scale::Share),
    )
}

fn chart(
    (title, metric, peak): Series,
    named: &[(&str, &Contender)],
    flags: &[Vec<(f64, String)>],
    scale: Option<Scale>,
) -> Markup {
    let Some(span) = named.first().map(|(_, contender)| span(contender)) else { return html! {} };
    let strips =
        named.iter().map(|&(name, contender)| Strip { name, ..strip(contender, metric, peak, span) }).collect_vec();
    let (show, scale) = (&|value| metric.show(Some(value)), scale.unwrap_or_else(|| Scale::fitting(&strips)));
    Chart { title, scale, show, ticks: &ticks(span), flags, is_labelled: false, strips }.render()
}

fn step(contender: &Contender) -> u32 {
    Point::seconds_in_each(contender.setup.fields.duration.seconds_begun())
}

fn span(contender: &Contender) -> Time {
    Time::start_of(contender.setup.fields.duration.seconds_begun().next_multiple_of(step(contender)))
}

fn of_all(series: Series, results: &Results) -> Markup {
    let (named, usual) =
        (results.contenders.iter().map(|contender| (contender.label.as_str(), contender)), usual_contender(results));
    chart(series, &named.collect_vec(), &flags(usual, span(usual)), None)
}

pub fn load_and_events(results: &Results) -> Markup {
    let (fields, usual) = (&results.scenario.fields, usual_contender(results));
    let (step, all_events) = (step(usual), usual.setup.events.len());
    html! {
        (of_all(SERIES[0], results))
        p.faint {
            "Each strategy has its own strip, and all the strips of a chart have the same scale."
            @if step > 1 { " Each step is " (Time::start_of(step).on_clock()) " wide, and shows its worst second." }
            @if fields.runs.0 > 1 { " This is the run with seed " (fields.seed.0) "." }
            @if all_events > 0 { " Dashed lines and shading mark these events:" }
        }
        @if all_events > 0 { ol.events { @for (event, start) in events(usual) { li { (describe(event, start, usual)) } } } }
        @if all_events > MOST_EVENTS { p.faint { "And " (counted((all_events - MOST_EVENTS) as f64, "more, which is", "more, which are")) " not marked." } }
        @for other in results.contenders.iter().filter(|other| !events(other).eq(events(usual))) {
            p.faint { "With " (other.label) ": " (listed(events(other).map(|(event, start)| describe(event, start, other)).chain(other.setup.events.is_empty().then(|| "no event".into())))) "." }
        }
    }
}

pub fn the_rest(results: &Results) -> Markup {
    html! { h2 { "Over time" } @for &series in &SERIES[1..] { (of_all(series, results)) } }
}

fn strip<'a>(contender: &'a Contender, metric: Metric, peak: fn(&Point) -> Option<Peak>, span: Time) -> Strip<'a> {
    let at = |peak: Peak| format!("at {}", Time::start_of(peak.second).on_clock());
    let shade = |(event, start): (&Event, Time)| {
        let end = start + event.span(contender.setup.fields.servers.count.get()).unwrap_or(span);
        (start.as_nanos() / span.as_nanos(), end.min(span).as_nanos() / span.as_nanos())
    };
    let bar = |point| peak(point).map(|peak| Bar { value: peak.value, place: at(peak) });
    let bars = contender.points.iter().map(bar).collect_vec();
    let remark = highest(&bars, |value| metric.show(Some(value)));
    Strip { name: &contender.label, remark, bars, shaded: events(contender).map(shade).collect() }
}

/// Those of its first run, each with its start, the earliest first.
fn events(contender: &Contender) -> impl Iterator<Item = (&Event, Time)> {
    let starts = contender.runs[0].1.event_times.iter().copied();
    contender.setup.events.iter().zip(starts).sorted_by_key(|&(_, start)| start).take(MOST_EVENTS)
}

/// The first whose events start when most strategies' do.
fn usual_contender(results: &Results) -> &Contender {
    let counts = results.contenders.iter().map(|contender| &contender.runs[0].1.event_times).counts();
    results.contenders.iter().rev().max_by_key(|each| counts[&each.runs[0].1.event_times]).expect("a strategy ran")
}

fn describe(event: &Event, start: Time, contender: &Contender) -> String {
    let lasts = match event.span(contender.setup.fields.servers.count.get()) {
        Some(Time::ZERO) => String::new(),
        Some(span) => format!(", for {}", span.on_clock()),
        None => ", to the end".into(),
    };
    let share = match event.effect {
        Effect::Cache(CacheFault::Flush { share, .. } | CacheFault::Outage { share, .. }) if share < 1.0 => {
            format!(" of {}", percent(share))
        }
        _ => String::new(),
    };
    format!("{}{share} at {}{lasts}", event.kind, start.on_clock())
}

/// The events' numbers in the list.
fn flags(contender: &Contender, span: Time) -> Vec<Vec<(f64, String)>> {
    let mut groups: Vec<(f64, usize, usize)> = Vec::new();
    for (number, (_, start)) in (1..).zip(events(contender)) {
        let at = start.as_nanos() / span.as_nanos();
        match groups.last_mut() {
            Some((first_at, _, last)) if at - *first_at < SAME_PLACE => *last = number,
            _ => groups.push((at, number, number)),
        }
    }
    let mut rows: Vec<Vec<(f64, String)>> = Vec::new();
    for (at, first, last) in groups {
        let label = (at, if first == last { format!("{first}") } else { format!("{first}–{last}") });
        match rows.iter_mut().find(|row| row.last().is_some_and(|(before, _)| at - before >= CLOSE)) {
            Some(row) => row.push(label),
            None => rows.push(vec![label]),
        }
    }
    rows
}

fn ticks(span: Time) -> Vec<(f64, String)> {
    const ROUND: [u32; 19] =
        [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1_800, 3_600, 7_200, 14_400, 21_600, 43_200, 86_400, 172_800];
    let step = ROUND.into_iter().find(|step| span.second() / step <= 5).unwrap_or(604_800);
    let seconds = (0..=span.second()).step_by(step as usize).map(Time::start_of);
    seconds.map(|at| (at.as_nanos() / span.as_nanos(), at.on_clock())).collect()
}
