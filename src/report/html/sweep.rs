//! `sweep.html`: line charts for one varied field, and heat maps for more.

use super::chart::Chart;
use super::{draw, legend, page, reproduction};
use crate::experiment::Grid;
use crate::metrics::Metric;
use crate::report::document::heading;
use crate::report::log_axis::log_height;
use crate::report::sweep::{Digest, METRICS, introduction};
use crate::scenario::Scenario;
use itertools::Itertools;
use maud::{Markup, html};

/// A larger page would be too heavy for a browser, and too dense to read.
const MOST_SAMPLES: usize = 10_000;

/// `scenario` is the grid's first point.
pub fn sweep_report(scenario: &Scenario, grid: &Grid, digest: &Digest, command: &str) -> String {
    let names = digest.strategies.iter().map(String::as_str).collect_vec();
    let body = html! {
        (draw(&introduction(scenario, grid), &names))
        p { (scenario.fields.description) }
        @if let Some(warning) = digest.warning() {
            (draw(&[warning], &names))
            p.faint { "The charts leave those rows out, and the table marks them." }
        }
        @if grid.size * names.len() > MOST_SAMPLES {
            p { "Charts stop at " (MOST_SAMPLES) " points times strategies. All the figures are in sweep.csv." }
        } @else {
            section.plots {
                (legend(&names))
                @for (place, metric) in METRICS.into_iter().enumerate() {
                    @let lines = lines(grid, digest, place);
                    @if grid.axes.len() == 1 { (line_chart(grid, metric, lines)) } @else { (heat_maps(grid, metric, &lines)) }
                }
            }
            details { summary { "The table" } (draw(&digest.blocks(grid)[..1], &names)) }
        }
        (reproduction(command, &scenario.to_toml()))
    };
    page(scenario.name(), names.len(), body)
}

type Lines<'a> = Vec<(&'a str, Vec<Option<f64>>)>;

/// Each strategy's value of one metric at every point. Another shard's points have none, nor have untested ones.
fn lines<'a>(grid: &Grid, digest: &'a Digest, metric: usize) -> Lines<'a> {
    let mut lines: Lines = digest.strategies.iter().map(|name| (name.as_str(), vec![None; grid.size])).collect();
    for sample in digest.samples.iter().filter(|sample| sample.is_tested) {
        lines[sample.strategy].1[sample.point] = sample.values[metric];
    }
    lines
}

fn line_chart(grid: &Grid, metric: Metric, lines: Lines) -> Markup {
    let axis = &grid.axes[0];
    let columns = axis.values.iter().map(|value| format!("{} = {value}", axis.field)).collect_vec();
    let labelled = axis.values.iter().enumerate().step_by(grid.size.div_ceil(6));
    let ticks = labelled.map(|(column, value)| ((column as f64 + 0.5) / grid.size as f64, value.clone())).collect_vec();
    let title = format!("{} by {} (log scale)", heading(metric), axis.field);
    Chart { title: &title, metric, columns: &columns, ticks: &ticks, marks: &[], lines, stepped: false }.render()
}

/// The last field runs across, and each combination of the others is a row. One scale serves all strategies.
fn heat_maps(grid: &Grid, metric: Metric, lines: &Lines) -> Markup {
    let (across, down) = grid.axes.split_last().expect("a grid has an axis");
    let values = lines.iter().flat_map(|(_, values)| values.iter().flatten().copied());
    let (low, high) = values.filter(|&value| value > 0.0).minmax().into_option().unwrap_or((1.0, 1.0));
    html! {
        h2 { (heading(metric)) }
        p.faint { "Down: " (down.iter().map(|axis| &axis.field).join(", ")) ". Across: " (across.field) ". Stronger is higher, on a log scale." }
        div.maps { @for (index, (name, values)) in lines.iter().enumerate() {
            div class={ "scroll s" (index) } { table.heat {
                caption { span.key { (name) } }
                tr { th {} @for value in &across.values { th { (value) } } }
                @for (row, cells) in values.chunks(across.values.len()).enumerate() { tr {
                    th { (grid.values(row * across.values.len())[..down.len()].join(", ")) }
                    @for value in cells {
                        @let heat = log_height(value.unwrap_or(0.0) / low, high / low);
                        td style=(format!("--heat:{:.0}%", 60.0 * heat)) { (metric.show(*value)) }
                    }
                } }
            } }
        } }
    }
}
