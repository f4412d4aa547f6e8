//! A descent: change one ingredient at a time while that helps, and then take away all that is not needed.
//!
//! A batch of candidates is judged against a bar that is set beforehand, so no result depends on the threads.

use super::candidate::{Candidate, Ingredient};
use super::{Adviser, Fault, menu};
use crate::failure::Failure;
use crate::metrics::{Metric, Outcome, Untested};
use crate::scenario::most_requests;
use crate::sim::{Progress, Standing, simulate_until};
use itertools::Itertools;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

/// A small scenario gets more seeds, up to about this many requests for each fault.
const REQUESTS_TO_SPEND: f64 = 600_000.0;
const MOST_SEEDS: f64 = 10.0;
const MOST_ROUNDS: usize = 8;
/// A round that gains less than this share is the last.
const WORTH_A_ROUND: f64 = 0.02;
/// What a simpler candidate may add to the bad requests: of all the faults, and of any one.
const AS_GOOD: [f64; 2] = [0.05, 0.25];
/// So few bad requests in a run are worth no ingredient: a count, or a share of its requests.
const FEW: (f64, f64) = (2.0, 0.000_1);
/// What most scenarios need. Starting there saves rounds, and finds ingredients that help only together.
const USUAL: [&str; 3] = ["coalescing", "swr", "local-tier"];
/// A breaker notices a slow database only through a timeout.
const PAIR: [&str; 2] = ["breaker", "db-timeout"];

#[derive(Clone)]
struct Scored {
    candidate: Candidate,
    /// Bad requests in each fault, over all seeds.
    bad: Vec<f64>,
}

impl Scored {
    fn total(&self) -> f64 {
        self.bad.iter().sum()
    }
}

#[derive(Clone)]
enum Known {
    Score(Vec<f64>),
    /// It was stopped on passing this total. One that cannot run is above any.
    Above(f64),
}

struct Attempt {
    candidate: Candidate,
    faults: Arc<[Fault]>,
    /// The faults, with those that are likeliest to stop it first.
    order: Vec<usize>,
    seeds: Range<u64>,
    bar: f64,
}

impl Attempt {
    /// Whether it only moved a hot key's load out of the run.
    fn has_dodged(&self, run: &Outcome, fault: usize) -> bool {
        let is_unloaded = |why: &Untested| matches!(why, Untested::HotKeyNeverLoaded | Untested::OnlyPrewarmed);
        (self.candidate.has("jitter") || self.candidate.has("prewarm"))
            && run
                .gap
                .as_ref()
                .is_some_and(|gap| gap.groups().iter().any(|(why, _)| is_unloaded(why)) || gap.groups().is_empty())
            && self.faults[fault].scenario.plain.hot_groups_never_missed().is_empty()
    }

    fn run(self, progress: Progress) -> Result<(Candidate, Known), Failure> {
        let (mut bad, mut total) = (vec![0.0; self.faults.len()], 0.0);
        for (&fault, done) in self.order.iter().zip(1..) {
            let setup = self.candidate.setup(&self.faults[fault].scenario);
            for seed in self.seeds.clone() {
                let has_lost = |now: Standing| total + now.bad_requests as f64 > self.bar;
                let count = match setup.as_ref().map(|setup| simulate_until(setup, seed, &has_lost)) {
                    Some(Ok(Some(run))) if self.has_dodged(&run, fault) => {
                        return Ok((self.candidate, Known::Above(f64::INFINITY)));
                    }
                    Some(Ok(outcome)) => outcome.map_or(f64::INFINITY, |run| run.summary.or_zero(Metric::BadRequests)),
                    // It is not valid there, or its work piled up.
                    _ => return Ok((self.candidate, Known::Above(f64::INFINITY))),
                };
                (bad[fault], total) = (bad[fault] + count, total + count);
                if total > self.bar {
                    return Ok((self.candidate, Known::Above(self.bar)));
                }
            }
            progress(f64::from(done) / self.order.len() as f64);
        }
        Ok((self.candidate, Known::Score(bad)))
    }
}

pub struct Search<'a> {
    adviser: &'a Adviser<'a>,
    faults: Arc<[Fault]>,
    menu: Vec<Ingredient>,
    /// Under each candidate's lines.
    known: HashMap<Vec<String>, Known>,
}

impl<'a> Search<'a> {
    pub fn new(adviser: &'a Adviser, faults: Arc<[Fault]>) -> Self {
        Self { menu: menu::ingredients(&faults[0].scenario, adviser.bounds), adviser, faults, known: HashMap::new() }
    }

    pub fn seeds(&self) -> Range<u64> {
        let (scenario, first) = (self.adviser.scenario, self.adviser.scenario.fields.seed.0);
        let work = most_requests(&scenario.plain) + scenario.plain.key_count() as f64;
        first..first + (REQUESTS_TO_SPEND / work).clamp(1.0, MOST_SEEDS) as u64
    }

    /// How many candidates have been run.
    pub fn tried(&self) -> usize {
        self.known.len()
    }

    fn choices(&self, name: &'static str) -> impl Iterator<Item = &Ingredient> + Clone {
        self.menu.iter().filter(move |each| each.name == name)
    }

    pub fn usual_start(&self) -> Candidate {
        let usual = USUAL.into_iter().filter_map(|name| self.choices(name).next());
        usual.fold(Candidate::default(), |start, ingredient| start.with(ingredient))
    }

    /// `listed` has the scenario's own strategies that may be advised.
    pub fn find(&mut self, listed: Vec<Candidate>) -> Result<Candidate, Failure> {
        let usual = self.usual_start();
        let shedding = self.choices("shed").skip(2).take(1).map(|shed| usual.with(shed));
        let starts = shedding.chain([usual.clone()]).collect_vec();
        let others = [listed, vec![Candidate::default()]].concat();
        let mut best = self.score(starts, None, f64::INFINITY)?.into_iter().next();
        let bar = best.as_ref().map_or(f64::INFINITY, Scored::total);
        best = self.score(others.clone(), best.as_ref(), bar)?.into_iter().next().or(best);
        let mut best = best.ok_or_else(|| {
            Failure::Run("work piled up under every strategy that the search began with: lighten the load".into())
        })?;
        for round in 1..=MOST_ROUNDS {
            let before = best.total();
            best = self.improve(best, round)?;
            if best.total() >= (1.0 - WORTH_A_ROUND) * before {
                break;
            }
        }
        (self.adviser.progress)("Looking for something simpler that does as well.");
        self.simplify(&best, others)
    }

    /// Tries every change of one ingredient, and then the best of them together.
    fn improve(&mut self, best: Scored, round: usize) -> Result<Scored, Failure> {
        let now = &best.candidate;
        let pairs = self.choices(PAIR[0]).take(2).cartesian_product(self.choices(PAIR[1]).skip(1).take(2));
        let changed = (self.menu.iter().map(|ingredient| now.with(ingredient)))
            .chain(now.ingredients().iter().map(|ingredient| now.without(ingredient)))
            .chain(pairs.filter(|_| round == 1).map(|(breaker, timeout)| now.with(breaker).with(timeout)))
            .collect_vec();
        let bar = 0.998 * best.total() - self.few();
        if bar < 0.0 {
            return Ok(best);
        }
        (self.adviser.progress)(&format!(
            "Round {round}: trying {} changes on {} faults.",
            changed.len(),
            self.faults.len()
        ));
        let better = self.score(changed, Some(&best), bar)?;
        let Some(first) = better.first() else { return Ok(best) };
        let added = better
            .iter()
            .flat_map(|each| each.candidate.ingredients())
            .filter(|each| !now.ingredients().contains(each));
        let mut mixes = vec![first.candidate.clone()];
        for ingredient in added.unique_by(|each| each.name) {
            let latest = &mixes[mixes.len() - 1];
            let is_open = |own: &Ingredient| !own.is_rival_of(ingredient) || now.ingredients().contains(own);
            if latest.ingredients().iter().all(is_open) {
                mixes.extend([first.candidate.with(ingredient), latest.with(ingredient)]);
            }
        }
        Ok(self.score(mixes, Some(first), first.total())?.swap_remove(0))
    }

    /// Each step is held to `best` itself, so that small losses do not add up.
    fn simplify(&mut self, best: &Scored, mut others: Vec<Candidate>) -> Result<Candidate, Failure> {
        let (mut simplest, few) = (best.candidate.clone(), self.few());
        let is_as_good = |other: &Scored| {
            let is_close = |(other, best): (&f64, &f64)| *other <= (1.0 + AS_GOOD[1]) * best + few;
            other.total() <= best.total() || other.bad.iter().zip(&best.bad).all(is_close)
        };
        loop {
            let own = simplest.ingredients();
            let plainer = self
                .menu
                .iter()
                .filter(|each| own.iter().any(|own| own.is_rival_of(each)))
                .map(|each| simplest.with(each));
            let simpler = own.iter().map(|each| simplest.without(each)).chain(plainer).chain(others.drain(..));
            let simpler = simpler.filter(|other| other.complexity() < simplest.complexity()).collect_vec();
            let scored = self.score(simpler, Some(best), (1.0 + AS_GOOD[0]) * best.total() + few)?;
            match scored.into_iter().filter(is_as_good).min_by_key(|each| each.candidate.complexity()) {
                Some(next) => simplest = next.candidate,
                None => return Ok(simplest),
            }
        }
    }

    fn few(&self) -> f64 {
        FEW.0.max(FEW.1 * most_requests(&self.adviser.scenario.plain)) * self.seeds().count() as f64
    }

    /// Those of `candidates` that are within the bounds and not above `bar`, the best first.
    fn score(&mut self, candidates: Vec<Candidate>, guide: Option<&Scored>, bar: f64) -> Result<Vec<Scored>, Failure> {
        let (scenario, bounds) = (&self.faults[0].scenario, self.adviser.bounds);
        let is_fresh =
            |each: &Candidate| each.setup(scenario).is_some_and(|setup| bounds.keeps_fresh(&setup, &scenario.plain));
        let candidates = candidates.into_iter().unique_by(Candidate::lines).filter(is_fresh).collect_vec();
        let worst_first = |&fault: &usize| std::cmp::Reverse(guide.map_or(0, |guide| guide.bad[fault] as u64));
        let order = (0..self.faults.len()).sorted_by_key(worst_first).collect_vec();
        let is_open = |candidate: &&Candidate| match self.known.get(&candidate.lines()) {
            Some(Known::Above(passed)) => *passed < bar,
            known => known.is_none(),
        };
        let attempt = |candidate: &Candidate| {
            Ok(Attempt {
                candidate: candidate.clone(),
                faults: self.faults.clone(),
                order: order.clone(),
                seeds: self.seeds(),
                bar,
            })
        };
        let attempts = candidates.iter().filter(is_open).map(attempt).collect_vec();
        self.adviser.workers.map_in_order(
            attempts.len() as u64,
            attempts.into_iter(),
            Attempt::run,
            |(candidate, known)| {
                self.known.insert(candidate.lines(), known);
                Ok(())
            },
        )?;
        let scored = candidates.into_iter().filter_map(|candidate| match self.known[&candidate.lines()].clone() {
            Known::Score(bad) => Some(Scored { candidate, bad }),
            Known::Above(_) => None,
        });
        let within = scored.filter(|each| each.total() <= bar);
        Ok(within.sorted_by_key(|each| (each.total() as u64, each.candidate.complexity())).collect())
    }
}
