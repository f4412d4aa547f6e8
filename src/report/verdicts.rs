//! What the gate found: checks, and the comparison with a baseline.

use super::results::signed_percent;
use super::{Block, Cell, Table, Tone};
use crate::gate::{Change, Compared, Comparison, Direction, Judgement, Standing};
use crate::metrics::Unit;
use crate::units::Share;
use crate::units::words::counted;
use itertools::Itertools;

/// The measured value, the limit, and the seed of the worst run.
pub fn figures(Judgement { rule, standing, measured, limit, seed }: &Judgement) -> [String; 3] {
    let [measured, limit] = rule.check.metric.show_both(*measured, *limit);
    if *standing == Standing::Skipped {
        Default::default()
    } else {
        [measured, limit, seed.map(|seed| seed.to_string()).unwrap_or_default()]
    }
}

pub fn checks(judgements: &[Judgement]) -> Vec<Block> {
    if judgements.is_empty() {
        return Vec::new();
    }
    let mut table = Table::new(["result", "strategy", "check"], ["measured", "limit", "seed"]);
    for judgement in judgements {
        let result = match judgement.standing {
            Standing::Passed => Cell::new("pass", Tone::Good),
            Standing::Failed => Cell::new("FAIL", Tone::Bad),
            Standing::Skipped => Cell::new("skipped", Tone::Faint),
        };
        let words = [judgement.rule.subject.clone(), judgement.rule.check.to_string()];
        table
            .rows
            .push([result].into_iter().chain(words.into_iter().chain(figures(judgement)).map(Cell::from)).collect());
    }
    let tally = [(Standing::Failed, "failed"), (Standing::Passed, "passed"), (Standing::Skipped, "skipped")];
    let tally = tally
        .map(|(standing, word)| (judgements.iter().filter(|judgement| judgement.standing == standing).count(), word));
    let tally =
        tally.into_iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!("{count} {word}")).join(", ");
    vec![Block::Heading(format!("Checks: {tally}")), Block::Table(table)]
}

/// One line of a comparison: its result, and the change if it is about one metric.
pub type Line<'a> = (&'static str, Tone, Option<&'a Change>);

pub fn lines(comparison: &Comparison) -> Vec<Line<'_>> {
    let changes = match &comparison.outcome {
        Compared::Missing => return vec![("MISSING", Tone::Bad, None)],
        Compared::LeftOut => return vec![("skipped", Tone::Faint, None)],
        Compared::New => return vec![("new", Tone::Faint, None)],
        Compared::Both(changes) if changes.is_empty() => return vec![("same", Tone::Plain, None)],
        Compared::Both(changes) => changes,
    };
    let word = |change: &Change| match change.direction {
        Direction::Worse => ("REGRESSED", Tone::Bad),
        Direction::Better => ("improved", Tone::Good),
        Direction::WithinNoise => ("noise", Tone::Faint),
        Direction::Unmeasured => ("unmeasured", Tone::Faint),
    };
    changes.iter().map(|change| (word(change).0, word(change).1, Some(change))).collect()
}

/// The metric, its two means, and how far it moved.
pub fn movement(Change { metric, before, after, .. }: &Change) -> [String; 4] {
    let relative = after
        .filter(|_| *before > 0.0 && metric.unit() != Unit::Flag)
        .map(|after| signed_percent(after / before - 1.0));
    let [before, after] = metric.show_both(Some(*before), *after);
    [metric.name().into(), before, after, relative.unwrap_or_default()]
}

pub fn baseline(comparisons: &[Comparison], tolerance: Share) -> Vec<Block> {
    let several = !comparisons.iter().map(|comparison| &comparison.scenario).all_equal();
    let words = ["result"].into_iter().chain(several.then_some("scenario")).chain(["strategy", "metric"]);
    let mut table = Table::new(words, ["baseline", "current", "change"]);
    for comparison in comparisons {
        for (word, tone, change) in lines(comparison) {
            let names = several.then(|| comparison.scenario.clone()).into_iter().chain([comparison.strategy.clone()]);
            let rest = names.chain(change.map(movement).unwrap_or_default()).map(Cell::from);
            table.rows.push([Cell::new(word, tone)].into_iter().chain(rest).collect());
        }
    }
    let regressions = match table.rows.iter().filter(|row| row[0].tone == Tone::Bad).count() {
        0 => "no regression".into(),
        count => counted(count as f64, "regression", "regressions"),
    };
    vec![
        Block::Heading(format!("Baseline: {regressions} (tolerance {})", String::from(tolerance))),
        Block::Table(table),
    ]
}
