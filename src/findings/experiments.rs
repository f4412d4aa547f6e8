//! Tries the findings by experiment: where one names a thing, a run without that thing has clearly fewer bad requests.

use super::observed::Observed;
use super::onset::{self, Trigger, triggers};
use super::waits::waits;
use crate::metrics::{Guard, Outcome, Row};
use crate::scenario::Scenario;
use crate::sim::random_scenario::{Dice, seeds};
use itertools::Itertools;
use rayon::prelude::*;

/// With fewer bad requests put down to a thing, chance would decide.
const ENOUGH: u64 = 100;
/// Without the thing, at least this share of those put down to it must be gone.
const CLEARLY: f64 = 1.0 / 3.0;

/// A system of ordinary proportions, with a hot key, a tail and up to three events.
#[derive(Clone)]
struct Case {
    fields: String,
    techniques: Vec<&'static str>,
    events: Vec<String>,
    seed: u64,
}

impl Case {
    fn draw(seed: u64) -> Self {
        let mut dice = Dice::new(seed);
        let mut fields = String::from("duration = '30s'\n");
        fields += &dice.lines(&[
            ("clients.rate", "100|300|600"),
            ("clients.timeout", "'2s'|'5s'"),
            ("clients.retries", "||2"),
            ("servers.count", "2|4"),
            ("servers.threads", "|8|32"),
            ("servers.pool", "|||5"),
            ("cache.throughput", "|||2000"),
            ("cache.scope", "||||'per-server'"),
            ("database.cores", "4|16"),
            ("database.connections", "20|100"),
            ("database.timeout", "||'3s'"),
        ]);
        fields += &format!(
            "[[keys]]\nname = 'hot'\n{}\n",
            dice.one("|||start = 'cold'|cacheable = false|invalidations = 0.1")
        );
        fields += &dice.lines(&[
            ("ttl", "'12s'|'20s'|'1h'"),
            ("query", "'20ms'|'100ms'|'400ms'|'3s'|{ p50 = '100ms', p99 = '800ms' }"),
        ]);
        fields += "[[keys]]\nname = 'tail'\nstart = 'staggered'\n";
        fields +=
            &dice.lines(&[("count", "100|3000"), ("ttl", "'1m'|'1h'"), ("query", "'5ms'|'30ms'"), ("weight", "1|5")]);
        let techniques = ["|||mutex|coalescing|distributed-lock", "||swr", "||||shed"].map(|choices| dice.one(choices));
        // They overlap at times, but no two things start in the same second.
        let event = |times| {
            let what = dice.one(
                "||kind = 'burst', requests = 1000|kind = 'surge', rate = 1500, for = '4s'|kind = 'flush'|kind = 'flush', keys = 'tail'\
                 |kind = 'cache-outage', for = '4s'|kind = 'cache-outage', for = '4s', latency = '300ms'\
                 |kind = 'db-slowdown', factor = 20, for = '4s'|kind = 'db-slowdown', factor = 1.2|kind = 'db-outage', for = '4s'\
                 |kind = 'query-hang', for = '4s'|kind = 'server-crash', for = '2s'|kind = 'deploy', every = '1s', down = '500ms'",
            );
            (!what.is_empty()).then(|| format!("{{ at = '{}s', {what} }}", dice.one(times)))
        };
        let techniques = techniques.into_iter().filter(|name| !name.is_empty()).collect();
        Self { fields, techniques, events: ["3|6", "9|11|14", "17|22"].into_iter().filter_map(event).collect(), seed }
    }

    fn text(&self) -> String {
        let strategy = self.techniques.iter().copied().pad_using(1, |_| "none").join("+");
        format!(
            "seed = {}\nstrategies = ['{strategy}']\nevents = [{}]\n{}",
            self.seed,
            self.events.join(",\n  "),
            self.fields
        )
    }

    fn run(&self) -> (Scenario, Outcome) {
        let scenario = Scenario::parse("case", &self.text()).unwrap();
        let outcome = crate::sim::simulate(&scenario.setups[0], self.seed, &|_| ()).unwrap();
        (scenario, outcome)
    }

    /// One load for all on a server who want it: no herd, and no turns.
    fn coalesced(&self) -> Self {
        let others =
            self.techniques.iter().copied().filter(|name| !["mutex", "coalescing", "distributed-lock"].contains(name));
        Self { techniques: others.chain(["coalescing"]).collect(), ..self.clone() }
    }

    fn with_threads_to_spare(&self) -> Self {
        Self { fields: self.fields.lines().filter(|line| !line.contains("threads")).join("\n"), ..self.clone() }
    }

    /// An event that does nothing takes its place, so that the others keep their random numbers.
    fn without_event(&self, index: usize) -> Self {
        let mut case = self.clone();
        case.events[index] = "{ at = '0s', kind = 'burst', requests = 0 }".into();
        case
    }
}

/// Each thing that the findings name in a case, and whether taking it away bore them out.
fn experiments(case: &Case) -> Vec<(&'static str, bool)> {
    let (scenario, outcome) = case.run();
    let row = Row { summary: outcome.summary.clone(), groups: outcome.groups.clone(), ..Row::default() };
    let run = Observed { setup: &scenario.setups[0], row: &row, evidence: &outcome.evidence };
    let mut named = Vec::new();
    for wait in waits(&run) {
        let things = [
            (wait.herd(&run).is_some(), "a herd", case.coalesced()),
            (wait.lacked_threads, "held threads", case.with_threads_to_spare()),
            (wait.blame.guard == Guard::Turns && wait.threads_needed(&run).is_none(), "turns", case.coalesced()),
        ];
        named.extend(
            things
                .into_iter()
                .filter(|(is_named, ..)| *is_named)
                .map(|(_, thing, without)| (thing, without, wait.count, 0..=u32::MAX)),
        );
    }
    for spell in &run.evidence.spells {
        for trigger in triggers(&run, spell) {
            let Trigger::Event(index) = trigger else { continue };
            // What began a spell answers for its first seconds. Later, something else may have taken over.
            let seconds = spell.first..=spell.last.min(spell.first + 2);
            named.push(("a fault", case.without_event(index), bad_in(&outcome, &seconds), seconds));
        }
    }
    let worth_trying = named.into_iter().filter(|&(_, _, count, _)| count >= ENOUGH);
    let results = worth_trying.map(|(thing, without, count, seconds)| {
        let (before, after) = (bad_in(&outcome, &seconds), bad_in(&without.run().1, &seconds));
        let holds = after as f64 <= before as f64 - CLEARLY * count as f64;
        if !holds {
            let said = waits(&run).iter().map(|wait| wait.sentence(&run)).join(" ");
            println!(
                "{thing}, for {count} in {seconds:?}: {before} became {after}\n{} {said}\n{}",
                onset::describe(&run),
                case.text()
            );
        }
        (thing, holds)
    });
    results.collect()
}

fn bad_in(outcome: &Outcome, seconds: &std::ops::RangeInclusive<u32>) -> u64 {
    outcome.timeline.begun.iter().filter(|begun| seconds.contains(&begun.second)).map(|begun| begun.bad).sum()
}

/// Two things can each be enough to make a request bad, and then taking one away does not help. So a few may miss.
#[test]
fn taking_away_what_a_finding_names_clearly_helps() {
    let results: Vec<_> = seeds(1_000).into_par_iter().flat_map_iter(|seed| experiments(&Case::draw(seed))).collect();
    let tallies = ["a herd", "held threads", "turns", "a fault"].map(|thing| {
        let count = |holds: bool| results.iter().filter(|&&result| result == (thing, holds)).count();
        (thing, count(true), count(false))
    });
    println!("Borne out, and not: {tallies:?}");
    assert!(tallies.iter().all(|&(_, held, missed)| held >= 30 && 10 * missed <= held + missed), "{tallies:?}");
}
