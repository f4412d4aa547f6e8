//! The table that compares a scenario's strategies.

use super::{Block, Cell, Table, Tone, terminal};
use crate::experiment::{Contender, Results};
use crate::findings::Pick;
use crate::metrics::Figure::{self, Of};
use crate::metrics::Metric;
use crate::units::words::{listed, signed_percent};
use itertools::Itertools;

pub const CUT: &str = "vs none";

enum Shown {
    Always,
    /// If it is above zero in any run.
    IfAny,
    IfAnyFalse,
    /// If it decided the pick.
    IfDecisive,
}

const COLUMNS: [(Figure, Shown); 15] = [
    (Of(Metric::DbQueries), Shown::Always),
    (Of(Metric::DbPeakLoad), Shown::Always),
    (Of(Metric::DbSaturated), Shown::IfDecisive),
    (Figure::HitRatio, Shown::Always),
    (Of(Metric::ErrorRate), Shown::Always),
    (Figure::Slow, Shown::IfAny),
    (Of(Metric::BadSeconds), Shown::IfAny),
    (Of(Metric::Recovered), Shown::IfAnyFalse),
    (Of(Metric::Mean), Shown::IfDecisive),
    (Of(Metric::P99), Shown::Always),
    (Of(Metric::WorstP99), Shown::Always),
    (Of(Metric::Stale), Shown::IfAny),
    (Of(Metric::Fallbacks), Shown::IfAny),
    (Of(Metric::MaxStaleness), Shown::IfDecisive),
    (Of(Metric::Outdated), Shown::IfAny),
];

/// The table's columns but for [`CUT`].
pub fn figures(results: &Results) -> Vec<Figure> {
    let decisive = Pick::among(&results.contenders).map(|pick| pick.decided_by).unwrap_or_default();
    let is_shown = |(figure, shown): &(Figure, Shown)| {
        figure.over(results.rows().map(|row| &row.summary)).is_some_and(|spread| match shown {
            Shown::Always => true,
            Shown::IfAny => spread.highest > 0.0,
            Shown::IfAnyFalse => spread.lowest == 0.0,
            Shown::IfDecisive => decisive.contains(figure),
        })
    };
    COLUMNS.iter().filter(|column| is_shown(column)).map(|(figure, _)| *figure).collect()
}

/// The table, and what its mark means.
pub fn blocks(results: &Results) -> Vec<Block> {
    let (figures, pick) = (figures(results), Pick::among(&results.contenders).filter(Pick::had_rivals));
    let table = |stacked| table(results, &figures, pick.as_ref().map_or(&[], |pick| &pick.leaders), stacked);
    let note = pick.as_ref().map(|pick| {
        let decisive = pick.decided_by.iter().filter(|figure| figures.contains(figure)).map(|figure| figure.heading());
        let what = if pick.copes { "The pick" } else { "The least bad" };
        let decisive = listed(decisive.unique());
        let why = if decisive.is_empty() { decisive } else { format!(", decided by {decisive}") };
        Block::Text(format!("* {what}{why}."), Tone::Faint)
    });
    [Block::Table(Some(table(false)).filter(terminal::fits).unwrap_or_else(|| table(true)))]
        .into_iter()
        .chain(note)
        .collect()
}

fn table(results: &Results, figures: &[Figure], picked: &[&Contender], stacked: bool) -> Table {
    let mut table = Table::new(["strategy"], [CUT].into_iter().chain(figures.iter().map(|figure| figure.heading())));
    let slo = results.scenario.fields.slo.as_millis();
    for contender in &results.contenders {
        let spreads = figures.iter().map(|&figure| (figure, figure.over(contender.summaries()))).collect_vec();
        let cells = spreads.iter().map(|&(figure, spread)| match spread {
            Some(worst) if figure == Of(Metric::WorstP99) && worst.typical > slo => {
                Cell { tone: Tone::Bad, ..Cell::figure(figure, spread) }
            }
            _ => Cell::figure(figure, spread),
        });
        table.picked.extend(picked.iter().any(|leader| leader.label == contender.label).then_some(table.rows.len()));
        table.rows.push([contender.label.as_str().into(), cut(contender, results)].into_iter().chain(cells).collect());
        table.add_range(&spreads, stacked);
        if !contender.predicted.is_empty() {
            let predicted = |&figure: &Figure| Cell::figure(figure, figure.over(&contender.predicted)).text;
            table.add_aside("predicted", figures.iter().map(predicted));
        }
    }
    // The cut is in the queries, so it follows them.
    table.header.swap(1, 2);
    for row in &mut table.rows {
        row.swap(1, 2);
    }
    table.without_empty_columns()
}

/// Fewer queries than `none` mean nothing if the stampede never came.
fn cut(contender: &Contender, results: &Results) -> Cell {
    if contender.gap().is_some() {
        return Cell::new("not tested", Tone::Bad);
    }
    let queries = |contender: &Contender| Some(Of(Metric::DbQueries).over(contender.summaries())?.typical);
    let none = results.contenders.iter().find(|none| none.label == "none" && none.gap().is_none());
    let base = none.filter(|_| contender.label != "none").and_then(queries).filter(|&base| base > 0.0);
    base.zip(queries(contender)).map_or("-".into(), |(base, own)| signed_percent(own / base - 1.0)).into()
}
