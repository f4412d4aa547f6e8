//! `report.html`.

use super::chart::{Chart, Mark, axis};
use super::{draw, legend, page, reproduction};
use crate::experiment::{Contender, Point, Results};
use crate::gate::{Standing, Verdict};
use crate::metrics::{Metric, percentile};
use crate::report::log_axis::{LogAxis, log_height};
use crate::report::{Block, results, verdicts};
use crate::scenario::{Event, When};
use crate::units::words::{counted, percent};
use crate::units::{Share, Time};
use itertools::Itertools;
use maud::{Markup, html};

const MOST_MARKS: usize = 60;

/// How the verdict of a gate that passed starts, and how any verdict ends.
const PASSED: &str = "<section class=\"verdict good\">";
const VERDICT_ENDS: &str = "</section>";

/// An earlier page with its pass taken back; `None` if it claims none.
pub fn withdraw_pass(page: &str, cause: &str) -> Option<String> {
    let (before, rest) = page.split_once(PASSED)?;
    let after = rest.split_once(VERDICT_ENDS)?.1.replace("class=\"good\"", "class=\"faint\"");
    let reasons = [format!("Error: {cause}"), "All below is from an earlier run.".into()];
    Some([before, &banner("The gate's latest run did not finish", false, &reasons).into_string(), &after].concat())
}

fn banner(headline: &str, passed: bool, reasons: &[String]) -> Markup {
    html! { section.verdict.good[passed].bad[!passed] { h2 { (headline) } (draw(&[Block::Bullets(reasons.into())], &[])) } }
}

/// `command` reproduces the run and its verdict.
pub fn run_report(results: &Results, verdict: &Verdict, tolerance: Share, command: &str) -> String {
    let names = results.contenders.iter().map(|contender| contender.label.as_str()).collect_vec();
    let body = html! {
        (draw(&results::introduction(results), &names))
        @if let Some(standing) = verdict.standing() {
            (banner(verdicts::headline(standing), standing == Standing::Passed, &verdicts::reasons(verdict)))
        }
        (draw(&results::explanation(results), &names))
        h2 { "Results" }
        (draw(&results::comparison(results), &names))
        (draw(&verdicts::blocks(verdict, tolerance), &names))
        section.plots {
            (legend(&names))
            (over_time(results))
            @if let Some(scale) = LogAxis::fitting(results, 60) {
                h2 { "Latency" }
                (histograms(results, &scale))
                (percentiles(results))
            }
        }
        (reproduction(command, &results.scenario.to_toml()))
    };
    page(results.scenario.name(), names.len(), body)
}

/// An instant of the run, such as `1h 30m`.
fn clock(second: u32) -> String {
    if second < 120 {
        format!("{second}s")
    } else {
        humantime::format_duration(Time::start_of(second).into()).to_string()
    }
}

fn over_time(results: &Results) -> Markup {
    let (fields, step) = (&results.scenario.fields, results.seconds_per_point());
    let columns = (0..fields.duration.seconds_begun()).step_by(step as usize).map(clock).collect_vec();
    let span = columns.len() as u32 * step;
    let round_steps =
        [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1_800, 3_600, 7_200, 14_400, 21_600, 43_200, 86_400, 172_800];
    let tick = round_steps.into_iter().find(|tick| span / tick <= 6).unwrap_or(604_800);
    let ticks = (0..=span)
        .step_by(tick as usize)
        .map(|second| (f64::from(second) / f64::from(span), clock(second)))
        .collect_vec();
    let (events, times) = usual_events(results);
    let marks = marks(events, times, fields.servers.count.get(), Time::start_of(span));
    let chart = |title, metric, value: fn(&Point) -> Option<f64>| {
        let lines = results
            .contenders
            .iter()
            .map(|contender| (contender.label.as_str(), contender.points.iter().map(value).collect()));
        Chart { title, metric, columns: &columns, ticks: &ticks, marks: &marks, lines: lines.collect(), stepped: true }
            .render()
    };
    html! {
        h2 { "Over time" }
        p.faint {
            "Scales are logarithmic, and lines are set a few pixels apart so that none hides another. Hover for values, and over a name to pick out its line."
            @if step > 1 { " Each step shows the worst second of " (clock(step)) "." }
            @if fields.runs.0 > 1 { " This is the run with seed " (fields.seed.0) "." }
            @if events.iter().any(|event| event.at == When::Expiry) { " Jitter moves an expiry, and an event at it too." }
            @if results.contenders.iter().any(|contender| *contender.setup.events != *events) { " Some strategies meet other events than those marked." }
            @if events.len() > MOST_MARKS { " Only the first " (MOST_MARKS) " events are marked." }
        }
        (chart("Database load: queries waiting or running", Metric::DbPeakLoad, |point| Some(point.db_load)))
        (chart("Queries sent each second", Metric::DbQueries, |point| Some(point.db_queries)))
        (chart("Latency: p99 of the requests begun each second", Metric::P99, |point| point.p99))
        (chart("Errors: share of the requests begun each second", Metric::ErrorRate, |point| point.error_rate))
    }
}

/// The events and their times, as most strategies have them.
fn usual_events(results: &Results) -> (&[Event], &[Time]) {
    let all = results
        .contenders
        .iter()
        .map(|contender| (&*contender.setup.events, &*contender.runs[0].1.event_times))
        .collect_vec();
    let counts = all.iter().map(|(_, times)| times).counts();
    all.iter().rev().max_by_key(|(_, times)| counts[times]).copied().unwrap_or_default()
}

fn marks(events: &[Event], times: &[Time], servers: usize, span: Time) -> Vec<Mark> {
    let mark = |(event, &start): (&Event, &Time)| {
        let lasts = event.span(servers).unwrap_or(span);
        let [from, to] = [start, (start + lasts).min(span)].map(|at| at.as_nanos() / span.as_nanos());
        Mark { from, to, label: event.effect.name().into() }
    };
    events.iter().zip(times).take(MOST_MARKS).map(mark).collect()
}

fn histograms(results: &Results, scale: &LogAxis) -> Markup {
    let decades = (0..=scale.bins()).step_by(scale.bins_per_decade);
    let ticks = decades.map(|bin| (bin as f64 / scale.bins() as f64, scale.edge(bin).rounded())).collect_vec();
    html! {
        figure.histograms {
            figcaption { "Histograms: requests by latency" }
            @for (index, contender) in results.contenders.iter().enumerate() {
                @let counts = scale.counts(contender);
                @let total = counts.iter().sum::<u64>() as f64;
                div class={ "bars s" (index) } {
                    span.key { (contender.label) }
                    div.columns { @for (bin, count) in counts.into_iter().map(|count| count as f64).enumerate() {
                        div.late[2 * bin >= scale.bins()] { @if count > 0.0 {
                            i style=(format!("height:{:.0}%", 100.0 * log_height(count, total))) {}
                            aside {
                                b { (scale.edge(bin).rounded()) " to " (scale.edge(bin + 1).rounded()) }
                                br; (counted(count, "request", "requests")) ", " (percent(count / total))
                            }
                        } }
                    } }
                }
            }
            (axis(&ticks))
        }
    }
}

fn percentiles(results: &Results) -> Markup {
    // In parts per million, with the same six steps before each further nine.
    let tails = [100_000, 10_000, 1_000, 100, 10]
        .into_iter()
        .flat_map(|tail| [7, 5, 3, 2].map(|times| times * tail).into_iter().chain([tail * 3 / 2, tail]));
    let ranks = tails.map(|tail: u64| 1_000_000 - tail).collect_vec();
    let columns = ranks.iter().map(|&rank| format!("p{}", rank as f64 / 1e4)).collect_vec();
    let ticks =
        [1, 5, 11, 17, 23, 29].map(|column| ((column as f64 + 0.5) / columns.len() as f64, columns[column].clone()));
    let line = |contender: &Contender| {
        let sorted = contender.latencies.iter().map(|(&latency, &count)| (latency, count)).collect_vec();
        ranks.iter().map(|&rank| percentile(&sorted, rank).map(Time::as_millis)).collect()
    };
    let lines = results.contenders.iter().map(|contender| (contender.label.as_str(), line(contender))).collect();
    Chart {
        title: "Percentiles",
        metric: Metric::P99,
        columns: &columns,
        ticks: &ticks,
        marks: &[],
        lines,
        stepped: false,
    }
    .render()
}
