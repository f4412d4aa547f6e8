//! How long requests took: the share that was slower than each time, and histograms.

use super::Pen;
use super::strips::{Bar, Chart, Scale, Strip};
use crate::experiment::{Contender, Results};
use crate::metrics::Metric;
use crate::report::Table;
use crate::report::log_axis::LogAxis;
use crate::units::Time;
use crate::units::words::percent;
use itertools::Itertools;
use maud::{Markup, html};

const MOST_BINS: usize = 60;
const MOST_LIMITS: usize = 9;

/// For each latency that a strategy's requests had, fastest first: how many took that long or longer.
struct Tail(Vec<(Time, u64)>);

impl Tail {
    fn of(contender: &Contender) -> Self {
        let mut left = contender.latencies.count();
        let take = |(latency, count)| {
            left -= count;
            (latency, left + count)
        };
        Self(contender.latencies.buckets().map(take).collect())
    }

    /// `None` if there was no request.
    fn share_over(&self, limit: Time) -> Option<f64> {
        let slower =
            self.0.get(self.0.partition_point(|&(latency, _)| latency <= limit)).map_or(0, |&(_, count)| count);
        self.0.first().map(|&(_, all)| slower as f64 / all as f64)
    }
}

pub fn draw(results: &Results) -> Markup {
    let Some(axis) = LogAxis::fitting(results, MOST_BINS) else { return html! {} };
    let (fields, all) = (&results.scenario.fields, &results.contenders);
    let decades = (0..=axis.bins()).step_by(axis.bins_per_decade * axis.decades.div_ceil(5));
    let ticks = decades.map(|bin| (bin as f64 / axis.bins() as f64, axis.edge(bin).rounded())).collect_vec();
    let chart = |title, scale, strips| {
        Chart { title, scale, show: &percent, ticks: &ticks, flags: &[], is_labelled: false, strips }.render()
    };
    let tails = all.iter().map(Tail::of).collect_vec();
    let strips =
        all.iter().zip(&tails).map(|(contender, tail)| tail_strip(contender, tail, &axis, fields.slo)).collect_vec();
    let names = all.iter().map(|contender| contender.label.as_str()).collect_vec();
    html! {
        h2 { "Latency" }
        p.faint {
            "A request that failed counts with the time that it took to fail. A bar that would be too low to see is drawn as a thin line."
            @if fields.runs.0 > 1 { " The requests of all " (fields.runs.0) " runs are counted together." }
        }
        h3 { "Share of requests slower than" }
        (Pen { strategies: &names, terms: &[] }.table(&slower_than(results, &tails, &axis)))
        (chart("Share of requests slower than each time", Scale::fitting(&strips), strips))
        (chart("Histograms: share of requests by how long they took", Scale::Share, all.iter().map(|each| histogram(each, &axis)).collect()))
    }
}

/// At round times, and at the SLO.
fn slower_than(results: &Results, tails: &[Tail], axis: &LogAxis) -> Table {
    let slo = results.scenario.fields.slo;
    let slowest = results.contenders.iter().filter_map(|contender| contender.latencies.max()).max();
    let steps: &[f64] = if 2 * axis.decades < MOST_LIMITS { &[1.0, 3.0] } else { &[1.0] };
    let round = (0..axis.decades)
        .cartesian_product(steps)
        .map(|(decade, &step)| axis.edge(decade * axis.bins_per_decade).times(step));
    let limits = round.filter(|limit| Some(*limit) < slowest).chain([slo]).sorted().dedup().collect_vec();
    let headings = limits
        .iter()
        .map(|&limit| format!("{}{}", limit.rounded(), if limit == slo { " (SLO)" } else { "" }))
        .collect_vec();
    let mut table = Table::new(["strategy"], headings.iter().map(String::as_str));
    for (contender, tail) in results.contenders.iter().zip(tails) {
        let shares = limits.iter().map(|&limit| Metric::ErrorRate.show(tail.share_over(limit)).into());
        table.rows.push([contender.label.as_str().into()].into_iter().chain(shares).collect());
    }
    table
}

fn tail_strip<'a>(contender: &'a Contender, tail: &Tail, axis: &LogAxis, slo: Time) -> Strip<'a> {
    let bar = |bin| {
        let edge = axis.edge(bin);
        tail.share_over(edge).map(|value| Bar { value, place: format!("took over {}", edge.rounded()) })
    };
    let remark = tail.share_over(slo).map(|share| format!("{} over {slo}", percent(share)));
    Strip {
        name: &contender.label,
        remark: remark.unwrap_or_default(),
        bars: (0..axis.bins()).map(bar).collect(),
        shaded: Vec::new(),
    }
}

fn histogram<'a>(contender: &'a Contender, axis: &LogAxis) -> Strip<'a> {
    let counts = axis.counts(contender);
    let total = counts.iter().sum::<u64>().max(1) as f64;
    let bar = |(bin, count): (usize, u64)| {
        let place = format!("took {} to {}", axis.edge(bin).rounded(), axis.edge(bin + 1).rounded());
        Some(Bar { value: count as f64 / total, place })
    };
    let ends = contender.latencies.percentile(500_000).zip(contender.latencies.max());
    let remark = ends.map(|(median, slowest)| format!("median {}, slowest {}", median.rounded(), slowest.rounded()));
    let bars = counts.into_iter().enumerate().map(bar).collect();
    Strip { name: &contender.label, remark: remark.unwrap_or_default(), bars, shaded: Vec::new() }
}
