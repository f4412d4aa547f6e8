//! What `advise` found. Every figure is from the confirming runs.

use super::records::{summary_columns, summary_values};
use super::{Block, Cell, Table, Tone};
use crate::advice::{ADVISED, Advice, Bounds, Entrant};
use crate::findings::{harm_done, main_cause};
use crate::metrics::Metric;
use crate::scenario::{Scenario, Start};
use crate::units::Time;
use crate::units::words::{counted, grouped, listed, percent, quoted};
use itertools::Itertools;
use serde_json::Value;
use std::cmp::Reverse;

pub fn blocks(scenario: &Scenario, bounds: &Bounds, advice: &Advice) -> Vec<Block> {
    let section = |heading: &str, lines: Vec<String>| {
        if lines.is_empty() { Vec::new() } else { vec![Block::Heading(heading.into()), Block::Bullets(lines)] }
    };
    let paste = [format!("[variants.{ADVISED}]")].into_iter().chain(advice.winner.lines());
    let faults = advice.faults.iter().map(|fault| format!("{}: {}", fault.name, fault.scenario.fields.description));
    let sections = [
        introduction(scenario, bounds, advice),
        comparison(advice),
        section("The faults", faults.collect()),
        section(
            "What each ingredient buys",
            advice.parts.iter().map(|(part, rest)| worth(advice, &part.label(), rest)).collect(),
        ),
        section("Its price", price(advice)),
        section("What still breaks", still_breaks(advice)),
        vec![
            Block::Heading("To paste into the scenario".into()),
            Block::Drawing(paste.map(|line| (line, Tone::Plain)).collect()),
        ],
    ];
    sections.into_iter().flatten().collect()
}

fn show(bad_requests: f64) -> String {
    if bad_requests.is_finite() { grouped(bad_requests) } else { "piled up".into() }
}

fn best_listed(advice: &Advice) -> Option<&(Entrant, Option<&'static str>)> {
    let finished = advice.listed.iter().filter(|(entrant, _)| entrant.total().is_finite());
    finished.min_by(|(a, _), (b, _)| a.total().total_cmp(&b.total()))
}

/// Whether one count of bad requests is above another by more than chance.
fn is_clearly_above(count: f64, other: f64) -> bool {
    count > 10.0 + 1.1 * other
}

fn introduction(scenario: &Scenario, bounds: &Bounds, advice: &Advice) -> Vec<Block> {
    let title = match listed(advice.parts.iter().map(|(part, _)| part.subject())) {
        parts if parts.is_empty() => {
            format!("{}: no defence that was tried saves enough bad requests to be worth adding", scenario.name())
        }
        parts => format!("{}: use {parts}", scenario.name()),
    };
    let against = best_listed(advice).map(|(best, outside)| {
        let but = outside.map(|why| format!(", which {why}")).unwrap_or_default();
        format!(", against {} for {}, the best of the scenario's own strategies{but}", show(best.total()), best.label)
    });
    let verdict = format!(
        "Over {} faults it has {}{}. A bad request fails, or takes over {}.",
        advice.faults.len(),
        counted(advice.advised.total(), "bad request", "bad requests"),
        against.unwrap_or_default(),
        scenario.fields.slo
    );
    let stalest = bounds.max_stale.map_or("its key's TTL".into(), |most| most.to_string());
    let without =
        if bounds.without.is_empty() { String::new() } else { format!(", and without {}", listed(&bounds.without)) };
    let method = format!(
        "The search tried {} candidates, with no answer staler than {stalest}{without}. Each figure below is the worst of \
         seeds {} to {}, which the search did not use.",
        advice.tried,
        advice.seeds.start,
        advice.seeds.end - 1
    );
    vec![Block::Title(title), Block::Text(verdict, Tone::Plain), Block::Text(method, Tone::Faint)]
}

fn comparison(advice: &Advice) -> Vec<Block> {
    let own = advice.listed.iter().map(|(entrant, _)| entrant).sorted_by(|a, b| a.total().total_cmp(&b.total()));
    let entrants = [&advice.advised].into_iter().chain(own).collect_vec();
    let mut table = Table::new(["bad requests in"], entrants.iter().map(|entrant| entrant.label.as_str()));
    for (place, fault) in advice.faults.iter().enumerate() {
        let cell = |entrant: &&Entrant| {
            let is_sound = entrant.trials[place].as_ref().is_some_and(|runs| runs.most(Metric::BadSeconds) == 0.0);
            Cell::new(show(entrant.bad_requests(place)), if is_sound { Tone::Plain } else { Tone::Bad })
        };
        table.rows.push([fault.name.into()].into_iter().chain(entrants.iter().map(cell)).collect());
    }
    table.rows.push(["all".into()].into_iter().chain(entrants.iter().map(|each| show(each.total()).into())).collect());
    let mut blocks = vec![Block::Table(table)];
    for (entrant, why) in advice.listed.iter().filter_map(|(entrant, why)| Some((entrant, (*why)?))) {
        blocks.push(Block::Text(format!("{} could not be advised, since it {why}.", entrant.label), Tone::Faint));
    }
    let untested = (0..advice.faults.len()).filter(|&fault| !advice.is_tested(fault)).collect_vec();
    if !untested.is_empty() {
        let names = listed(untested.iter().map(|&fault| advice.faults[fault].name));
        blocks.push(Block::Text(format!("Not tested, since no key was loaded during a run: {names}."), Tone::Bad));
    }
    blocks
}

/// `rest` is the winner without the ingredient.
fn worth(advice: &Advice, ingredient: &str, rest: &Entrant) -> String {
    let saved = |&fault: &usize| rest.bad_requests(fault) - advice.advised.bad_requests(fault);
    let by_gain = (0..advice.faults.len()).sorted_by(|a, b| saved(b).total_cmp(&saved(a))).collect_vec();
    let figures = |&fault: &usize| {
        let (name, with) = (advice.faults[fault].name, show(advice.advised.bad_requests(fault)));
        format!("{name} ({} without it, {with} with)", show(rest.bad_requests(fault)))
    };
    let greatest = saved(&by_gain[0]);
    let gains = listed(by_gain.iter().take(2).filter(|fault| saved(fault) >= 0.2 * greatest).map(figures));
    let is_notable =
        |fault: &&usize| is_clearly_above(advice.advised.bad_requests(**fault), rest.bad_requests(**fault));
    let loss = by_gain.last().filter(is_notable).map(|fault| format!(" It does harm in {}.", figures(fault)));
    let total = match rest.total() - advice.advised.total() {
        more if more.is_finite() => format!("saves {}", counted(more, "bad request", "bad requests")),
        _ => "keeps work from piling up".into(),
    };
    format!("`{ingredient}` {total}, most of all in {gains}.{}", loss.unwrap_or_default())
}

fn price(advice: &Advice) -> Vec<String> {
    let (faults, setup) = (0..advice.faults.len(), &advice.advised_in(0).setup);
    let most = |fault: usize, metrics: &[Metric]| {
        let runs = advice.advised_in(fault).runs.iter();
        runs.map(|(row, _)| metrics.iter().map(|&metric| row.summary.or_zero(metric)).sum()).fold(0.0, f64::max)
    };
    let worst =
        |metrics: &[Metric]| faults.clone().rev().max_by_key(|&fault| most(fault, metrics).to_bits()).unwrap_or(0);
    let share = |fault, metrics: &[Metric]| {
        let count = most(fault, metrics);
        format!("{} ({})", grouped(count), percent(count / most(fault, &[Metric::Requests]).max(1.0)))
    };
    let answers = |kind: &str, metrics: &[Metric]| match worst(metrics) {
        fault if most(fault, metrics) == 0.0 => format!("No answer was {kind}."),
        0 => format!("Answers that were {kind}: {} as written, and no more in any fault.", share(0, metrics)),
        fault => format!(
            "Answers that were {kind}: {} as written, and {} in {}.",
            share(0, metrics),
            share(fault, metrics),
            advice.faults[fault].name
        ),
    };
    let stalest = |fault| Metric::MaxStaleness.show(Some(most(fault, &[Metric::MaxStaleness])));
    let mut lines = vec![answers("stale", &[Metric::Stale, Metric::Fallbacks])];
    match worst(&[Metric::MaxStaleness]) {
        fault if most(fault, &[Metric::MaxStaleness]) == 0.0 => {}
        0 => lines[0] += &format!(" The stalest was {} past its TTL.", stalest(0)),
        fault => {
            lines[0] += &format!(" The stalest was {} past its TTL, in {}.", stalest(fault), advice.faults[fault].name)
        }
    }
    lines.extend(best_listed(advice).and_then(|(best, _)| {
        let counts = faults.clone().map(|fault| (fault, advice.advised.bad_requests(fault), best.bad_requests(fault)));
        let worse = counts.filter(|&(_, own, theirs)| is_clearly_above(own, theirs));
        let worse = listed(worse.map(|(fault, own, theirs)| {
            format!("{} ({} against {})", advice.faults[fault].name, show(own), show(theirs))
        }));
        (!worse.is_empty()).then(|| format!("It has more bad requests than {} in {worse}.", best.label))
    }));
    let (fields, techniques) = (&setup.fields, &setup.strategy.techniques);
    if setup.has_invalidations() {
        lines.push(answers("outdated by a change to their row", &[Metric::Outdated]));
    } else if let Some(local) = fields.cache.local.filter(|_| advice.winner.has("local-tier")) {
        let ttl = local.ttl;
        lines.push(format!("No row changes in this scenario. If yours do, the local tier hides that for up to {ttl}."));
    }
    let stretch = fields.keys.iter().map(|group| techniques.ttl_bounds(group.ttl).1 - group.ttl).max();
    lines.extend(stretch.filter(|&stretch| stretch > Time::ZERO).map(|stretch| {
        format!(
            "Jitter keeps an entry for up to {} longer than its TTL, which is not counted as stale.",
            stretch.rounded()
        )
    }));
    let cold = fields.keys.iter().find(|group| group.start == Start::Cold && techniques.prewarm.is_some());
    lines.extend(cold.map(|group| format!("To pre-warm {}, you must know its keys in advance.", quoted(&group.name))));
    lines
}

fn still_breaks(advice: &Advice) -> Vec<String> {
    let (mut lines, mut minor) = (Vec::new(), Vec::new());
    for fault in (0..advice.faults.len()).sorted_by_key(|&fault| Reverse(advice.advised.bad_requests(fault) as u64)) {
        let (name, trials) = (advice.faults[fault].name, advice.advised_in(fault));
        let (row, evidence) = trials.worst(Metric::BadRequests);
        let Some(cause) = main_cause(&trials.setup, row, evidence) else { continue };
        let [bad, requests, seconds] =
            [Metric::BadRequests, Metric::Requests, Metric::BadSeconds].map(|metric| row.summary.or_zero(metric));
        if trials.most(Metric::BadSeconds) == 0.0 {
            minor.push((cause, format!("{} in {name}", grouped(bad))));
            continue;
        }
        let harm = harm_done(row);
        let is_stuck = trials.runs.iter().any(|(row, _)| row.summary[Metric::Recovered] == Some(0.0));
        let stuck = if is_stuck { " A run had not recovered by its end." } else { "" };
        let (share, seconds) = (percent(bad / requests), counted(seconds, "bad second", "bad seconds"));
        lines.push(format!("{name}: {harm}, {share} of all, with {seconds}. Chiefly, they {cause}.{stuck}"));
    }
    for cause in minor.iter().map(|(cause, _)| cause).unique() {
        let counts = listed(minor.iter().filter(|(own, _)| own == cause).map(|(_, count)| count));
        lines.push(format!("Too few bad requests for a bad second: {counts}. Chiefly, they {cause}."));
    }
    if lines.is_empty() { vec!["Nothing: no request failed or was slow in any of these faults.".into()] } else { lines }
}

pub fn columns() -> Vec<String> {
    let mut columns = summary_columns();
    columns.insert(1, "fault".into());
    columns
}

/// One row for each fault, strategy and run.
pub fn values(advice: &Advice) -> impl Iterator<Item = Vec<Value>> {
    let entrants = advice.listed.iter().map(|(entrant, _)| entrant).chain([&advice.advised]);
    let entrants = entrants.chain(advice.parts.iter().map(|(_, rest)| rest));
    advice.faults.iter().enumerate().cartesian_product(entrants).flat_map(|((place, fault), entrant)| {
        entrant.trials[place].iter().flat_map(|trials| &trials.runs).map(|(row, _)| {
            let mut values = summary_values(row);
            values.insert(1, fault.name.into());
            values
        })
    })
}
