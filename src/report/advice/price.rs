//! What the advice costs: older answers, and any key group that does worse than today.

use super::steps::harm;
use crate::advice::score::{self, Suffering};
use crate::advice::{Advice, Brief, Fault, most_hiding, most_staleness};
use crate::experiment::Contender;
use crate::metrics::Metric;
use crate::scenario::{KeyGroup, OnInvalidate, Setup};
use crate::units::Time;
use crate::units::words::{listed, percent, quoted};
use itertools::Itertools;
use std::cmp::Reverse;

const MOST_NAMED: usize = 4;

pub fn sentences(brief: &Brief, advice: &Advice) -> Vec<String> {
    let everyday =
        Fault::EVERYDAY.map(|fault| advice.advised.runs[fault].as_ref().expect("advice has run in every fault"));
    let setup = &everyday[1].setup;
    let parts = [
        staleness(everyday[0]),
        stale_window(setup),
        stretch(setup),
        changed_rows(brief, advice, everyday[1]),
        worse_than_today(advice),
    ];
    let lines = parts.into_iter().flatten().collect_vec();
    if lines.is_empty() {
        vec!["None that the runs show: no answer is stale, and no key group does worse than today.".into()]
    } else {
        lines
    }
}

/// The groups with the most of something, each with its amount.
fn by_group(setup: &Setup, amount: impl Fn(&KeyGroup) -> Time) -> Option<String> {
    let amounts =
        setup.fields.keys.iter().map(|group| (amount(group), group)).filter(|(amount, _)| *amount > Time::ZERO);
    let amounts = amounts.sorted_by_key(|(amount, _)| Reverse(*amount)).collect_vec();
    let span = |amount: Time| {
        if amount >= Time::LONGEST {
            "any time".into()
        } else if amount.second() == amount.seconds_begun() {
            amount.to_string()
        } else {
            amount.rounded()
        }
    };
    let named =
        amounts.iter().take(MOST_NAMED).map(|(amount, group)| format!("{} for {}", span(*amount), quoted(&group.name)));
    (!amounts.is_empty())
        .then(|| listed(named.chain((amounts.len() > MOST_NAMED).then(|| "no more for the rest".into()))))
}

fn staleness(calm: &Contender) -> Option<String> {
    let seen = calm.runs.iter().flat_map(|(_, evidence)| evidence.stalest.iter().copied().zip(&calm.setup.fields.keys));
    let (stalest, group) = seen.max_by_key(|(stalest, _)| *stalest).filter(|(stalest, _)| *stalest > Time::ZERO)?;
    let total = |metric| calm.summaries().map(|run| run.or_zero(metric)).sum::<f64>();
    let share = total(Metric::Stale) / (total(Metric::Hits) + total(Metric::Stale) + total(Metric::Misses)).max(1.0);
    let found =
        if share > 0.0 { format!("{} of reads find an expired value, and ", percent(share)) } else { String::new() };
    Some(format!(
        "In calm, with no fault, {found}the stalest answer was {} past the {} TTL of {}.",
        stalest.rounded(),
        group.ttl,
        quoted(&group.name)
    ))
}

fn stale_window(setup: &Setup) -> Option<String> {
    let techniques = &setup.strategy.techniques;
    let window = |group: &KeyGroup| {
        let windows = [techniques.swr.map(|swr| swr.stale), techniques.stale_if_error.map(|fallback| fallback.stale)];
        setup
            .stored_ttl(group)
            .iter()
            .cartesian_product(windows.into_iter().flatten())
            .map(|(&ttl, window)| window.of(ttl))
            .max()
            .unwrap_or_default()
    };
    let most = by_group(setup, |group| most_staleness(setup, group))?;
    let covered = by_group(setup, window).map(|covered| match covered == most {
        true => " A database outage is covered for that long after a key expires, and no longer.".into(),
        false => format!(" After a key expires, a database outage is covered for {covered}."),
    });
    Some(format!("An answer can be past its TTL by up to {most}.{}", covered.unwrap_or_default()))
}

fn stretch(setup: &Setup) -> Option<String> {
    let longer = by_group(setup, |group| setup.strategy.techniques.ttl_bounds(group.ttl).1 - group.ttl)?;
    Some(format!("Jitter lengthens a TTL by up to {longer}, which the runs do not count as stale."))
}

fn changed_rows(brief: &Brief, advice: &Advice, as_written: &Contender) -> Option<String> {
    let setup = &as_written.setup;
    if !setup.has_invalidations() {
        let hidden =
            setup.fields.keys.iter().map(|group| most_hiding(setup, group)).max().filter(|&most| most > Time::ZERO)?;
        return Some(format!(
            "No row changes in this scenario. If yours do, the local tier hides that for up to {hidden}."
        ));
    }
    let share = |runs: &Contender| {
        let total = |metric| runs.summaries().map(|run| run.or_zero(metric)).sum::<f64>();
        percent(total(Metric::Outdated) / (total(Metric::Requests) - total(Metric::Failed)).max(1.0))
    };
    let today = advice.today.runs[Fault::AsWritten].as_ref().filter(|_| !advice.steps.is_empty());
    let today = today.map(|runs| format!(", against {} today", share(runs))).unwrap_or_default();
    let hidden = by_group(setup, |group| match group.on_invalidate {
        _ if group.invalidations.0 == 0.0 => Time::ZERO,
        OnInvalidate::Expire => most_hiding(setup, group).max(most_staleness(setup, group)),
        OnInvalidate::Delete | OnInvalidate::Update => most_hiding(setup, group),
    });
    let remedy = if brief.bounds.max_stale.is_none() { " --max-stale bounds that." } else { "" };
    let hidden =
        hidden.map(|hidden| format!(" A change can stay hidden for up to {hidden}.{remedy}")).unwrap_or_default();
    Some(format!(
        "As written, {} of answers have a value from before their row changed{today}.{hidden}",
        share(as_written)
    ))
}

fn worse_than_today(advice: &Advice) -> Option<String> {
    let in_fault = |&fault: &Fault| {
        let pair = advice.today.runs[fault].iter().zip(&advice.advised.runs[fault]);
        let harms = pair.flat_map(|(today, advised)| score::harms(today, advised));
        // In a fault, a query that fails where a request is spared is no harm.
        let felt =
            harms.filter(move |each| each.suffering != Suffering::FailedQueries || Fault::EVERYDAY.contains(&fault));
        felt.map(move |each| harm(fault, &each))
    };
    let harms = listed(advice.today.faults.iter().flat_map(in_fault));
    (!harms.is_empty()).then(|| format!("These do worse than today: {harms}."))
}
