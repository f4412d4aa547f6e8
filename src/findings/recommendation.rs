//! Which strategy to pick, at what price, and what the pick does not cover.

use super::merit;
use crate::experiment::{Contender, Results};
use crate::metrics::{Figure, Gap, Metric, Summary};
use crate::scenario::{DatabaseFault, Effect, ServerFault, Setup};
use crate::units::Time;
use crate::units::words::{counted, listed, percent, quoted};
use itertools::Itertools;

/// The strategies that did best.
pub struct Pick<'a> {
    /// Those that met the stampede.
    eligible: Vec<&'a Contender>,
    /// The simplest first. If any copes, they all do.
    pub leaders: Vec<&'a Contender>,
    pub copes: bool,
    /// The figures that put the others out, in that order.
    pub decided_by: Vec<Figure>,
}

impl<'a> Pick<'a> {
    /// `None` if no strategy met the stampede.
    pub fn among(all: &'a [Contender]) -> Option<Self> {
        let eligible = all.iter().filter(|each| each.gap().is_none() && !only_acted_early(each, all)).collect_vec();
        let scores = merit::scores(&eligible.iter().map(|contender| contender.summaries().collect()).collect_vec());
        let (places, decided_by) = merit::leaders(&scores, (0..eligible.len()).collect());
        let complexity = |Contender { setup, .. }: &&Contender| {
            setup.strategy.techniques.each().count()
                + setup.variation.as_ref().map_or(0, |variation| variation.changes.len())
        };
        let mut leaders = places.into_iter().map(|place| eligible[place]).sorted_by_key(complexity).collect_vec();
        let copes = leaders.iter().any(|leader| harm(leader).is_none());
        leaders.retain(|leader| harm(leader).is_none() == copes);
        (!eligible.is_empty()).then_some(Self { eligible, leaders, copes, decided_by })
    }

    /// Whether there was a choice to make.
    pub fn had_rivals(&self) -> bool {
        self.leaders.len() < self.eligible.len()
    }
}

/// A defence that acts early is tested even by a run that ends before the expiry, but against no stampede.
fn only_acted_early(contender: &Contender, all: &[Contender]) -> bool {
    contender.gap().is_none() && all.len() > 1 && !contender.setup.hot_groups_never_missed().is_empty()
}

pub fn recommend(results: &Results) -> Vec<String> {
    let all = &results.contenders;
    let mut sentences = Pick::among(all).map(|pick| announce(&pick, all)).unwrap_or_default();
    let early = all.iter().filter(|contender| only_acted_early(contender, all)).collect_vec();
    if let Some(first) = early.first() {
        let never_missed = first.setup.hot_groups_never_missed();
        let names = listed(never_missed.iter().take(5).map(|name| quoted(name)));
        sentences.push(format!(
            "{}: not tested by a stampede, so not recommended. Without a defence that loads early, {names} would not \
             expire during the run.",
            listed(early.iter().map(|contender| &contender.label))
        ));
    }
    for gap in all.iter().filter_map(|contender| contender.gap()).unique() {
        sentences.push(not_tested(all, gap));
    }
    sentences.extend(prewarming_cost(results));
    sentences
}

fn not_tested(all: &[Contender], gap: &Gap) -> String {
    let name = |contender: &Contender| match contender.runs.iter().filter(|(row, _)| row.gap.is_some()).count() {
        count if count < contender.runs.len() => {
            format!("{} (in {count} of {} runs)", contender.label, contender.runs.len())
        }
        _ => contender.label.clone(),
    };
    let names = listed(all.iter().filter(|contender| contender.gap() == Some(gap)).map(name));
    format!("{names}: not tested: {}.", gap.explain())
}

fn announce(Pick { eligible, leaders, copes, .. }: &Pick, all: &[Contender]) -> Vec<String> {
    let among = if eligible.len() < all.len() { " of those tested" } else { "" };
    if !copes {
        let (name, harm) = (&leaders[0].label, harm(leaders[0]).expect("it does not cope"));
        let alike = match &leaders[1..] {
            [] => String::new(),
            others => format!(" About as bad: {}.", listed(others.iter().map(|other| &other.label))),
        };
        let opening = match eligible.iter().all(|contender| self::harm(contender).is_some()) {
            _ if eligible.len() == 1 => return vec![format!("{name} does not cope: it has {harm}.")],
            true => format!("Nothing{among} copes."),
            false => format!("Every strategy{among} fails or misleads some requests, or has bad seconds."),
        };
        return vec![format!("{opening} The least bad is {name}, with {harm}.{alike}")];
    }
    let winner = leaders[0];
    let unprotected = eligible.iter().find(|contender| contender.label == "none" && winner.label != "none");
    let (name, case) = (&winner.label, case_for(winner, unprotected.copied()));
    let verdict = match leaders.len() {
        _ if eligible.len() == 1 => format!("{name} copes: {case}."),
        1 => format!("Pick {name}: {case}."),
        _ => format!("{} tie. With {name}: {case}.", listed(leaders.iter().map(|contender| &contender.label))),
    };
    vec![verdict, scope(&winner.setup)]
}

/// Why a strategy does not cope; `None` if it does.
fn harm(contender: &Contender) -> Option<String> {
    let troubled = contender.summaries().filter(|run| run.or_zero(Metric::BadSeconds) > 0.0).count();
    if troubled == 0 {
        let group = super::groups::worst(contender)?;
        return Some(format!(
            "no bad second, but up to {} bad requests for {}",
            percent(group.bad_share),
            quoted(group.name)
        ));
    }
    let figures = format!(
        "{}, {} errors and a worst-second p99 of {}",
        counted(contender.highest(Metric::BadSeconds), "bad second", "bad seconds"),
        Metric::ErrorRate.show(Some(contender.highest(Metric::ErrorRate))),
        Metric::WorstP99.show(Some(contender.highest(Metric::WorstP99)))
    );
    Some(match contender.runs.len() {
        1 => figures,
        runs => format!("bad seconds in {troubled} of {runs} runs: at worst {figures}"),
    })
}

/// Over several runs, each figure is the winner's worst against the best of `none`, so that it is true of all.
fn case_for(winner: &Contender, unprotected: Option<&Contender>) -> String {
    let (at_most, at_least) = if winner.runs.len() > 1 { ("at most ", "at least ") } else { ("", "") };
    let worst = |metric| winner.highest(metric);
    let show = |metric: Metric| metric.show(Some(worst(metric)));
    let against = |metric: Metric| match unprotected.map(|none| none.lowest(metric)) {
        Some(none) if none > worst(metric) * 1.1 => format!(" instead of {at_least}{}", metric.show(Some(none))),
        _ => String::new(),
    };
    let positive = |metric| worst(metric) > 0.0;
    let is_probe = winner.summaries().all(Summary::is_probe);
    let waited = is_probe || worst(Metric::Max) > 2.0 * winner.setup.fields.cache.latency().mean().as_millis();
    let gains = [
        Some(match worst(Metric::DbQueries) {
            0.0 => format!("no query{}", against(Metric::DbQueries)),
            most => format!("{at_most}{}{}", counted(most, "query", "queries"), against(Metric::DbQueries)),
        }),
        positive(Metric::DbPeakLoad)
            .then(|| format!("at most {} at once{}", show(Metric::DbPeakLoad), against(Metric::DbPeakLoad))),
    ];
    let up_to = if winner.runs.len() > 1 { "up to " } else { "" };
    let prices = [
        positive(Metric::Failed).then(|| format!("{up_to}{} of requests failed", show(Metric::ErrorRate))),
        positive(Metric::DbFailed)
            .then(|| format!("{up_to}{} failed", counted(worst(Metric::DbFailed), "query", "queries"))),
        positive(Metric::Rejected)
            .then(|| format!("{up_to}{} refused", counted(worst(Metric::Rejected), "load was", "loads were"))),
        waited.then(|| format!("the slowest request took {}", show(Metric::Max))),
        positive(Metric::MaxStaleness).then(|| format!("answers were up to {} stale", show(Metric::MaxStaleness))),
        positive(Metric::Outdated)
            .then(|| format!("{up_to}{} outdated", counted(worst(Metric::Outdated), "answer was", "answers were"))),
    ];
    let nobody = if waited { "" } else { ", and nobody waits" };
    let (gains, prices) = (gains.into_iter().flatten().join(", "), listed(prices.into_iter().flatten()));
    let runs = if winner.runs.len() > 1 { format!("over {} runs, ", winner.runs.len()) } else { String::new() };
    format!("{runs}{gains}{nobody}{}{prices}", if prices.is_empty() { "" } else { ", but " })
}

fn scope(setup: &Setup) -> String {
    let has = |is_kind: fn(&Effect) -> bool| setup.events.iter().any(|event| is_kind(&event.effect));
    let faults = [
        ("lost cache", has(|effect| matches!(effect, Effect::Cache(_)))),
        (
            "slow database",
            has(|effect| {
                matches!(effect, Effect::Database(DatabaseFault::Slowdown { .. } | DatabaseFault::Outage { .. }))
            }),
        ),
        ("server crash", has(|effect| matches!(effect, Effect::Servers(ServerFault::Crash { .. })))),
    ];
    let absent = faults.iter().filter(|(_, has)| !has).map(|(fault, _)| format!("no {fault}")).collect_vec();
    let examples = if absent.is_empty() { String::new() } else { format!(": it has {}", listed(absent)) };
    format!("That holds for this scenario's faults only{examples}.")
}

/// Pre-warming happens before the clock starts, so no metric shows its time.
fn prewarming_cost(results: &Results) -> Option<String> {
    let total = |counts: &[u64]| counts.iter().sum::<u64>();
    let runs =
        results.contenders.iter().flat_map(|contender| contender.runs.iter().map(|run| (&contender.setup.fields, run)));
    let (fields, (row, evidence)) = runs.rev().max_by_key(|(_, (_, evidence))| total(&evidence.prewarmed))?;
    let queries = Some(total(&evidence.prewarmed)).filter(|&queries| queries > 0)?;
    let groups = fields.keys.iter().zip(&evidence.prewarmed);
    let work: f64 = groups.map(|(group, &count)| group.query.mean().as_nanos() * count as f64).sum();
    let at_once = fields.strategy.prewarm.concurrency.0.min(fields.database.connections.0).min(queries);
    let takes = Time::from_nanos(work / at_once.min(fields.database.cores.get() as u64) as f64);
    Some(format!(
        "{}: pre-warming made {} before time 0. With {at_once} at a time, that delays the start by about {}.",
        super::run_name(row, &results.scenario),
        counted(queries as f64, "query", "queries"),
        takes.rounded()
    ))
}
