//! `sweep.html`: bar charts for one varied field, and heat maps for more.

use super::strips::{Bar, Chart, Scale, Strip, highest};
use super::{Pen, glossary, page, pen, reproduction};
use crate::experiment::{Axis, Grid};
use crate::metrics::{Figure, Metric};
use crate::report::log_axis::log_height;
use crate::report::sweep::{Digest, FIGURES, Sample, introduction};
use crate::scenario::Scenario;
use itertools::Itertools;
use maud::{Markup, html};

/// A larger page would be too heavy for a browser, and too dense to read.
const MOST_SAMPLES: usize = 10_000;
/// As many labels as fit across a phone.
const MOST_LABELS: usize = 6;

/// What answers the question comes first.
const CHARTS: [(Metric, &str); 6] = [
    (Metric::BadSeconds, "Bad seconds in the run"),
    (Metric::ErrorRate, "Share of requests that failed"),
    (Metric::WorstP99, "Latency: p99 of the worst second"),
    (Metric::DbPeakLoad, "Peak load, in queries at once"),
    (Metric::DbQueries, "Queries in the run"),
    (Metric::P99, "Latency: p99 of the run"),
];

/// Each strategy's sample at every point. Another shard's points have none, nor have untested ones.
type Rows<'a> = [(&'a str, Vec<Option<&'a Sample>>)];

/// `scenario` is the grid's first point.
pub fn sweep_report(scenario: &Scenario, grid: &Grid, digest: &Digest, command: &str) -> String {
    let names = digest.strategies.iter().map(String::as_str).collect_vec();
    let (opening, rest) = (introduction(scenario, grid), digest.answer(grid));
    let terms = glossary::terms(scenario, FIGURES.map(glossary::figure), scenario.setups.iter().map(|setup| &**setup));
    let pen = Pen { strategies: &names, terms: &terms };
    let body = html! {
        (pen.draw(&opening[..1]))
        p { (scenario.fields.description) }
        (pen.draw(&opening[1..]))
        (pen.draw(&rest))
        @if grid.size * names.len() > MOST_SAMPLES {
            p { "Charts stop at " (MOST_SAMPLES) " points times strategies. All the figures are in sweep.csv." }
        } @else {
            (charts(grid, digest))
            details { summary { "The table" } (pen.draw(&[digest.table(grid)])) }
        }
        (glossary::list(&terms))
        (reproduction(command, scenario))
    };
    page(scenario.name(), body)
}

fn charts(grid: &Grid, digest: &Digest) -> Markup {
    let mut rows = digest.strategies.iter().map(|name| (name.as_str(), vec![None; grid.size])).collect_vec();
    for sample in digest.samples.iter().filter(|sample| sample.is_tested) {
        rows[sample.strategy].1[sample.point] = Some(sample);
    }
    html! {
        h2 { "Charts" }
        p.faint {
            @if grid.axes.len() == 1 { "The values that were tried are evenly spaced, whatever their size. Shading marks those with a bad second." }
            @else { "Only points with a bad second have a colour. A stronger one is a higher figure, on a log scale that all strategies share." }
            @if digest.samples.iter().any(|sample| !sample.is_tested) { " What was not tested is left out." }
        }
        @for (metric, title) in CHARTS {
            @let figure = Figure::Of(metric);
            @if let [axis] = &grid.axes[..] { (bar_chart(title, axis, figure, &rows)) } @else { (heat_maps(title, grid, figure, &rows)) }
        }
    }
}

fn typical(sample: Option<&Sample>, figure: Figure) -> Option<f64> {
    Some(sample?.get(figure)?.typical)
}

fn bar_chart(title: &str, axis: &Axis, figure: Figure, rows: &Rows) -> Markup {
    let (count, title) = (axis.values.len(), format!("{title}, at each value of {}", axis.field));
    let strips = rows.iter().map(|(name, samples)| strip(name, samples, axis, figure)).collect_vec();
    let ticks =
        labelled_columns(count, rows).map(|column| ((column as f64 + 0.5) / count as f64, axis.values[column].clone()));
    let (ticks, show) = (ticks.collect_vec(), &|value| figure.show(Some(value)));
    Chart {
        title: &title,
        scale: Scale::fitting(&strips),
        show,
        ticks: &ticks,
        flags: &[],
        is_labelled: count <= MOST_LABELS,
        strips,
    }
    .render()
}

fn strip<'a>(name: &'a str, samples: &[Option<&Sample>], axis: &Axis, figure: Figure) -> Strip<'a> {
    let bar =
        |(&sample, value)| typical(sample, figure).map(|typical| Bar { value: typical, place: format!("at {value}") });
    let bars = samples.iter().zip(&axis.values).map(bar).collect_vec();
    let remark = highest(&bars, |value| figure.show(Some(value)));
    let troubled = samples.iter().positions(|sample| sample.is_some_and(Sample::is_troubled));
    let edge = |column: usize| column as f64 / samples.len() as f64;
    let shaded = troubled.map(|column| (edge(column), edge(column + 1))).collect();
    Strip { name, remark, bars, shaded }
}

/// Where a strategy's trouble starts or ends comes first, then the ends, then whatever else has room.
fn labelled_columns(count: usize, rows: &Rows) -> impl Iterator<Item = usize> {
    let turns = rows.iter().flat_map(|(_, samples)| samples.iter().flatten().tuple_windows());
    let turns = turns
        .filter(|(a, b)| a.is_troubled() != b.is_troubled())
        .map(|(a, b)| if a.is_troubled() { a.point } else { b.point });
    let mut columns: Vec<usize> = Vec::new();
    for column in turns.chain([count - 1]).chain(0..count) {
        if columns.iter().all(|other| other.abs_diff(column) >= count.div_ceil(MOST_LABELS)) {
            columns.push(column);
        }
    }
    columns.into_iter().sorted()
}

/// The last field runs across, and each combination of the others is a row. One scale serves all strategies.
fn heat_maps(title: &str, grid: &Grid, figure: Figure, rows: &Rows) -> Markup {
    let (across, down) = grid.axes.split_last().expect("a grid has an axis");
    let values = rows.iter().flat_map(|(_, samples)| samples.iter().filter_map(|&sample| typical(sample, figure)));
    let (low, high) = values.filter(|&value| value > 0.0).minmax().into_option().unwrap_or((1.0, 1.0));
    html! {
        h3 { (title) }
        p.faint { "Down: " (down.iter().map(|axis| &axis.field).join(", ")) ". Across: " (across.field) "." }
        div.maps { @for (name, samples) in rows {
            div.scroll { table.heat {
                caption { (pen::strategy(name)) }
                tr { th {} @for value in &across.values { th { (value) } } }
                @for (row, cells) in samples.chunks(across.values.len()).enumerate() { tr {
                    th { (grid.values(row * across.values.len())[..down.len()].join(", ")) }
                    @for &sample in cells {
                        @let value = typical(sample, figure);
                        @let heat = if sample.is_some_and(Sample::is_troubled) { log_height(value.unwrap_or(0.0) / low, high / low) } else { 0.0 };
                        td style=(format!("--heat:{:.0}%", 60.0 * heat)) { (figure.show(value)) }
                    }
                } }
            } }
        } }
    }
}
