//! What the gate found: checks, and the comparison with a baseline.

use super::{Block, Cell, Table, Tone};
use crate::gate::{Change, Compared, Comparison, Direction, ENOUGH_RUNS, Judgement, Standing, Verdict};
use crate::metrics::Unit;
use crate::units::Share;
use crate::units::words::{counted, names_by_fact, signed_percent};
use itertools::Itertools;

const NOT_TESTED: &str = "NOT TESTED";
const UNCLEAR: &str = "unclear";
pub const JUDGED_NOTHING: &str = "every check is for a strategy that did not run, and no baseline covers the rest. \
    Add a --check, or leave the gate out with --set gate={}";

/// The gate's result in a few words.
pub fn headline(standing: Standing) -> &'static str {
    match standing {
        Standing::Passed => "The gate passed",
        Standing::Failed => "The gate failed",
        Standing::NotTested => "The gate cannot pass",
        Standing::Skipped => "The gate judged nothing",
    }
}

/// One sentence for each thing that kept the gate from passing.
pub fn reasons(verdict: &Verdict) -> Vec<String> {
    let mut reasons = Vec::new();
    for judgement in verdict.checks.iter().filter(|judgement| judgement.standing == Standing::Failed) {
        reasons.push(format!("{}: {}: {}.", judgement.rule.subject, judgement.rule.check, detail(judgement)));
    }
    for comparison in verdict.comparisons.iter().filter(|comparison| comparison.standing() == Standing::Failed) {
        let what = match &comparison.outcome {
            Compared::Both { changes, .. } => {
                changes.iter().filter(|change| change.is_regression()).map(regression).join("; ")
            }
            _ => "it is in the baseline, but not in these results".into(),
        };
        reasons.push(format!("{}/{}: {what}.", comparison.scenario, comparison.strategy));
    }
    reasons.extend(untested(verdict));
    reasons.extend((verdict.standing() == Some(Standing::Skipped)).then(|| format!("{JUDGED_NOTHING}.")));
    reasons
}

fn untested(verdict: &Verdict) -> Vec<String> {
    let gaps = verdict.gaps().map(|(name, gap)| (gap, name)).collect_vec();
    names_by_fact(&gaps).map(|(gap, names)| format!("{names}: not tested: {}.", gap.explain())).collect()
}

pub fn regression(change: &Change) -> String {
    let [metric, before, after, _] = movement(change);
    match change.direction {
        Direction::Collapsed { runs, of } if of > 1 => {
            format!("{metric} from {before} to {after}, with a collapse in {runs} of {of} runs")
        }
        _ => format!("{metric} from {before} to {after}"),
    }
}

pub fn detail(judgement: &Judgement) -> String {
    let [measured, limit, seed] = figures(judgement);
    format!("measured {measured}, limit {limit}, seed {seed}")
}

/// The measured value, the limit, and the seed of the worst run.
fn figures(Judgement { rule, standing, measured, limit, seed, .. }: &Judgement) -> [String; 3] {
    let [measured, limit] = rule.check.metric.show_both(*measured, *limit);
    if *standing == Standing::Skipped {
        Default::default()
    } else {
        [measured, limit, seed.map(|seed| seed.to_string()).unwrap_or_default()]
    }
}

/// The tables of checks and of the baseline.
pub fn blocks(verdict: &Verdict, tolerance: Share) -> Vec<Block> {
    let mut blocks = checks(&verdict.checks);
    if !verdict.comparisons.is_empty() {
        blocks.extend(baseline(&verdict.comparisons, tolerance));
    }
    blocks
}

fn checks(judgements: &[Judgement]) -> Vec<Block> {
    if judgements.is_empty() {
        return Vec::new();
    }
    let mut table = Table::new(["result", "strategy", "check"], ["measured", "limit", "seed"]);
    for judgement in judgements {
        let result = match judgement.standing {
            Standing::Passed => Cell::new("pass", Tone::Good),
            Standing::Failed => Cell::new("FAIL", Tone::Bad),
            Standing::NotTested => Cell::new(NOT_TESTED, Tone::Bad),
            Standing::Skipped => Cell::new("skipped", Tone::Faint),
        };
        let words = [judgement.rule.subject.clone(), judgement.rule.check.to_string()];
        table
            .rows
            .push([result].into_iter().chain(words.into_iter().chain(figures(judgement)).map(Cell::from)).collect());
    }
    let tally = [
        (Standing::Failed, "failed"),
        (Standing::NotTested, "not tested"),
        (Standing::Passed, "passed"),
        (Standing::Skipped, "skipped"),
    ];
    let tally = tally
        .map(|(standing, word)| (judgements.iter().filter(|judgement| judgement.standing == standing).count(), word));
    let tally =
        tally.into_iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!("{count} {word}")).join(", ");
    vec![Block::Heading(format!("Checks: {tally}")), Block::Table(table)]
}

/// One line of a comparison: its result, and the change if it is about one metric.
pub type Line<'a> = (&'static str, Tone, Option<&'a Change>);

pub fn lines(comparison: &Comparison) -> Vec<Line<'_>> {
    let (changes, gap) = match &comparison.outcome {
        Compared::Missing => return vec![("MISSING", Tone::Bad, None)],
        Compared::LeftOut => return vec![("skipped", Tone::Faint, None)],
        Compared::New => return vec![("new", Tone::Faint, None)],
        Compared::Both { changes, gap: None, .. } if changes.is_empty() => return vec![("same", Tone::Plain, None)],
        Compared::Both { changes, gap, .. } => (changes, gap),
    };
    let word = |change: &Change| match change.direction {
        Direction::Worse | Direction::Collapsed { .. } => ("REGRESSED", Tone::Bad),
        Direction::Better => ("improved", Tone::Good),
        Direction::WithinNoise => ("noise", Tone::Faint),
        Direction::Unclear => (UNCLEAR, Tone::Plain),
        Direction::Unmeasured => ("unmeasured", Tone::Faint),
    };
    let changes = changes.iter().map(|change| (word(change).0, word(change).1, Some(change)));
    gap.iter().map(|_| (NOT_TESTED, Tone::Bad, None)).chain(changes).collect()
}

/// The metric, its two means, and how far it moved.
pub fn movement(Change { metric, before, after, .. }: &Change) -> [String; 4] {
    let relative = after
        .filter(|_| *before > 0.0 && metric.unit() != Unit::Flag)
        .map(|after| signed_percent(after / before - 1.0));
    let [before, after] = metric.show_both(Some(*before), *after);
    [metric.name().into(), before, after, relative.unwrap_or_default()]
}

fn baseline(comparisons: &[Comparison], tolerance: Share) -> Vec<Block> {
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
    let untested = table.rows.iter().filter(|row| row[0].text == NOT_TESTED).count();
    let regressions = table.rows.iter().filter(|row| row[0].tone == Tone::Bad).count() - untested;
    let unclear = table.rows.iter().filter(|row| row[0].text == UNCLEAR).count();
    let tally = [
        (regressions > 0).then(|| counted(regressions as f64, "regression", "regressions")),
        (untested > 0).then(|| format!("{untested} not tested")),
        (unclear > 0).then(|| format!("{unclear} unclear")),
    ];
    let tally = tally.into_iter().flatten().pad_using(1, |_| "no regression".into()).join(", ");
    let heading = Block::Heading(format!("Baseline: {tally} (tolerance {})", String::from(tolerance)));
    let notes = comparisons.iter().filter_map(note).unique().map(|(note, tone)| Block::Text(note, tone));
    [heading, Block::Table(table)].into_iter().chain(notes).collect()
}

/// What the table's means do not show.
fn note(Comparison { strategy, outcome, .. }: &Comparison) -> Option<(String, Tone)> {
    let Compared::Both { changes, runs: [before, after, more], .. } = outcome else { return None };
    let collapses = changes.iter().filter_map(|change| match change.direction {
        Direction::Collapsed { runs, of } => Some((runs, of)),
        _ => None,
    });
    if let Some((runs, of)) = collapses.max() {
        let doubt = if *before < ENOUGH_RUNS {
            " So few may have missed one by luck: make baselines with --runs 10."
        } else {
            ""
        };
        let (of, before) = (counted(of as f64, "run", "runs"), counted(*before as f64, "run", "runs"));
        return Some((
            format!("{strategy} collapsed in {runs} of {of}, as it never did in the baseline's {before}.{doubt}"),
            Tone::Bad,
        ));
    }
    if changes.iter().any(|change| change.direction == Direction::Unclear) {
        let before = counted(*before as f64, "run", "runs");
        let remedy = "To settle it, make the baseline again with --runs 10";
        return Some((
            format!("What is unclear got worse, but a baseline of {before} cannot tell that from noise. {remedy}."),
            Tone::Plain,
        ));
    }
    let note = if *more > 0 {
        format!("To tell changes from noise, {} run.", counted(*more as f64, "more seed was", "more seeds were"))
    } else if (*before, *after) == (1, 1) && changes.iter().any(Change::is_regression) {
        "With one run on each side, noise cannot be told from a change: use --runs 10.".into()
    } else {
        return None;
    };
    Some((note, Tone::Faint))
}
