//! The advice's steps in words: what each saves, what was left out, and why `run` picks otherwise.

use super::show;
use crate::advice::score::{Harm, Suffering};
use crate::advice::{Advice, Brief, Confirmed, Entrant, Fault, LeftOut, Reason, Step, field_of, spell_line};
use crate::report::phrases::of_defence;
use crate::units::words::{grouped, listed, quoted, significant};
use itertools::Itertools;

/// Such as "add swr and a cache timeout, and remove jitter".
pub fn summary(brief: &Brief, all: &[Confirmed]) -> String {
    let verb = |step: &Step| match step.removes {
        true => "remove",
        false if brief.today.has(step.name) => "change",
        false => "add",
    };
    let clause = |wanted| {
        let names =
            listed(all.iter().filter(|each| verb(&each.step) == wanted).map(|each| of_defence(each.step.name).0));
        (!names.is_empty()).then(|| format!("{wanted} {names}"))
    };
    ["add", "change", "remove"].into_iter().filter_map(clause).join(", and ")
}

/// What to do, in plain words.
pub fn action(step: &Step) -> String {
    if step.removes { format!("Do without {}", of_defence(step.name).0) } else { of_defence(step.name).1.into() }
}

/// The same as the scenario spells it.
pub fn settings(step: &Step) -> String {
    let is_field = step.name == "soft-invalidation" || field_of(step.name).is_some();
    let own = format!("strategy.{}.", step.name);
    let lines = step.lines.iter().map(|line| spell_line(line).replacen(&own, "", 1));
    (!is_field)
        .then(|| step.name.to_string())
        .into_iter()
        .chain(lines)
        .map(|part| format!("`{part}`"))
        .enumerate()
        .map(|(place, part)| match place {
            0 => part,
            1 if !is_field => format!(" with {part}"),
            _ => format!(", {part}"),
        })
        .collect()
}

/// What is lost after each step.
pub fn totals(advice: &Advice) -> impl Iterator<Item = f64> {
    advice.steps.iter().dropping_back(1).map(|step| step.after.total()).chain([advice.advised.total()])
}

pub fn sentences(advice: &Advice) -> Vec<String> {
    let sentence = |(Confirmed { step, reason, .. }, left): (&Confirmed, f64)| {
        let why = match reason {
            Reason::Saves(fault, rest) => {
                let (without, with) = (show(rest.lost(*fault)), show(advice.advised.lost(*fault)));
                format!("Without this step, the advice would lose {without} in {} and not {with}", fault.name())
            }
            Reason::Bounds => "--max-stale or --without needs it".into(),
            Reason::Checks => "A --check needs it".into(),
            Reason::PreventsHarm => "Without this step, the others would do harm".into(),
        };
        let settings = if step.removes { String::new() } else { format!(" ({})", settings(step)) };
        format!("{}{settings}. That leaves {} lost. {why}.", action(step), show(left))
    };
    advice.steps.iter().zip(totals(advice)).map(sentence).collect()
}

pub fn remarks(advice: &Advice) -> Vec<String> {
    advice
        .left_out
        .iter()
        .map(left_out)
        .chain(advice.pick.iter().map(|pick| against_pick(pick, &advice.advised)))
        .collect()
}

pub fn harm(fault: Fault, Harm { group, suffering, before, after }: &Harm) -> String {
    let what = match suffering {
        Suffering::FailedRequests => "failed requests",
        Suffering::BadRequests => "failed or slow requests",
        Suffering::FailedQueries => "failed queries",
    };
    let [before, after] =
        [*before, *after].map(|mean| if mean < 10.0 { significant(mean) } else { grouped(mean.round()) });
    format!("{} in {} ({after} {what} against {before})", quoted(group), fault.name())
}

fn left_out(LeftOut { change, fault, with, without, objections }: &LeftOut) -> String {
    let (before, after) = (without.lost(*fault), with.lost(*fault));
    let but = match (objections.harms.first(), objections.failed_checks.first()) {
        (Some((fault, first)), _) => format!("it would harm {}", harm(*fault, first)),
        (_, Some((_, check))) => format!("it would fail `{}`", check.rule.check),
        _ if objections.is_unsound => "it only puts a load off until after the run".into(),
        _ if with.total() >= without.total() => {
            format!("in all it would lose {} and not {}", show(with.total()), show(without.total()))
        }
        _ => "it did not save enough on every seed".into(),
    };
    let what = change
        .iter()
        .map(|step| format!("{}{}", if step.removes { "doing without " } else { "" }, settings(step)))
        .join(" and ");
    format!(
        "The best step left out is {what}. It would save {} of {} in {}, but {but}.",
        show(before - after),
        show(before),
        fault.name()
    )
}

fn against_pick(pick: &Entrant, advised: &Entrant) -> String {
    let gap = |&fault: &Fault| pick.lost(fault) - advised.lost(fault);
    let worst = pick.faults.iter().copied().max_by(|a, b| gap(a).total_cmp(&gap(b))).unwrap_or(Fault::AsWritten);
    let opening = format!("`herdsim run` picks {}, from the scenario as written.", pick.label);
    match pick.total() > advised.total() {
        true => format!(
            "{opening} In {} that loses {}, and the advice {}.",
            worst.name(),
            show(pick.lost(worst)),
            show(advised.lost(worst))
        ),
        false => format!(
            "{opening} That loses {} in all, but no steps that earn their place lead there within the bounds, on today's system and without harm.",
            show(pick.total())
        ),
    }
}
