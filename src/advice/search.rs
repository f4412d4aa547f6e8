//! A descent: take a step while one earns its place, and drop each that no longer does.
//!
//! A step is first tried only where something is left to save. Only the best of them meet every fault.

use super::candidate::{Candidate, Step};
use super::judge::{Entrant, Judge};
use super::menu::may_help;
use super::{Fault, score};
use crate::failure::Failure;
use itertools::Itertools;
use std::cmp::Reverse;

const MOST_ROUNDS: usize = 4;
/// What most scenarios need. Starting there saves rounds, and finds steps that help only together.
const USUAL: [&str; 3] = ["coalescing", "swr", "cache-timeout"];
/// The first of each helps only with the second: a breaker notices slowness by a timeout, and a soft purge needs a stale window.
const PAIRS: [[&str; 2]; 2] = [["breaker", "db-timeout"], ["soft-invalidation", "swr"]];
/// Of the changes that save this share of what the best does, the simplest is taken, so that noise does not choose.
const AS_GOOD: f64 = 0.8;

/// One step, or two that need each other.
type Change = Vec<Step>;

/// What a change saved in the faults that it was tried in.
#[derive(Clone)]
pub struct Prospect {
    pub change: Change,
    saved: f64,
    earns_its_place: bool,
}

pub struct Search<'a, 'b> {
    pub judge: Judge<'a, 'b>,
    /// Steps that other seeds did not bear out.
    pub vetoed: &'b [Step],
    /// Is told of each candidate that is the best so far.
    pub on_better: &'b dyn Fn(&Candidate),
}

impl Search<'_, '_> {
    /// Also gives the change that came nearest to being taken.
    pub fn find(&mut self) -> Result<(Candidate, Option<Prospect>), Failure> {
        let (mut best, mut left_out) = (self.start()?, None);
        for round in 1..=MOST_ROUNDS {
            best = self.prune(best)?;
            (self.on_better)(&best);
            let (before, changes) = (best.clone(), self.changes(&best));
            (self.judge.brief.progress)(&format!("Round {round}: trying {} changes.", changes.len()));
            let mut prospects = self.try_out(&best, changes)?;
            left_out = prospects.iter().rev().max_by_key(|each| each.saved as u64).cloned();
            while let Some(better) = self.take_best(&best, &mut prospects)? {
                (best, left_out) = (better, None);
                (self.on_better)(&best);
                prospects = self.try_out(&best, prospects.into_iter().map(|each| each.change).collect())?;
            }
            if best == before {
                break;
            }
        }
        Ok((self.prune(best)?, left_out))
    }

    fn choices(&self, name: &'static str) -> impl Iterator<Item = &Step> + Clone {
        self.judge
            .brief
            .menu
            .iter()
            .filter(move |step| step.name == name && !step.removes && !self.vetoed.contains(step))
    }

    /// The best that does no harm of the usual defences, the scenario's own rows and today's.
    fn start(&mut self) -> Result<Candidate, Failure> {
        let brief = self.judge.brief;
        let mut usual = brief.required.clone();
        for name in USUAL.into_iter().filter(|name| !brief.today.has(name)) {
            let is_taken =
                |step: &&Step| brief.today.setup.strategy.techniques.each().any(|(own, _)| step.is_rival_of(own));
            let grown = self.choices(name).filter(|step| !is_taken(step)).map(|step| usual.with(step)).collect_vec();
            usual = grown.into_iter().find(|grown| self.judge.is_within_bounds(grown)).unwrap_or(usual);
        }
        (self.on_better)(&usual);
        self.judge.prepare(&[(&usual, &brief.faults), (&Candidate::default(), &Fault::EVERYDAY)])?;
        let mut best = if self.judge.objections(&usual)?.is_harmless() { usual } else { brief.required.clone() };
        let mut known = self.judge.in_every_fault(&best)?;
        for other in &brief.listed {
            let is_open = other
                .steps()
                .iter()
                .all(|step| !self.vetoed.contains(step) && (step.removes || brief.bounds.allows(step.name)));
            if is_open
                && self.judge.is_within_bounds(other)
                && let Some(better) = self.better(other, &known)?
            {
                (best, known) = (other.clone(), better);
            }
        }
        Ok(best)
    }

    /// Its runs, if it loses less in all than `best` and does no harm. The two worst faults often settle that.
    fn better(&mut self, candidate: &Candidate, best: &Entrant) -> Result<Option<Entrant>, Failure> {
        let mut left = best.total();
        let worst_first = worst_first(best).collect_vec();
        let (worst, rest) = worst_first.split_at(2);
        for some in [worst, rest] {
            let wanted = some
                .iter()
                .map(|&fault| self.judge.want(candidate, fault).up_to(left * self.seeds(fault)))
                .collect_vec();
            left -= self.judge.runs.get(wanted)?.iter().map(|runs| score::lost(runs.as_ref())).sum::<f64>();
            if left.is_nan() || left <= 0.0 {
                return Ok(None);
            }
        }
        let runs = self.judge.in_every_fault(candidate)?;
        Ok(self.judge.objections(candidate)?.is_harmless().then_some(runs))
    }

    fn seeds(&self, fault: Fault) -> f64 {
        self.judge.seeds[fault].clone().count() as f64
    }

    /// Drops each step, or its settings, unless it earns its place or the bounds need it. The most complex go first.
    fn prune(&mut self, mut best: Candidate) -> Result<Candidate, Failure> {
        for step in best.clone().steps().iter().sorted_by_key(|step| Reverse(step.complexity())) {
            let plainest = self.choices(step.name).next().filter(|plainest| plainest.complexity() < step.complexity());
            for simpler in
                [Some(best.without(step.name)), plainest.map(|plainest| best.with(plainest))].into_iter().flatten()
            {
                if self.judge.is_within_bounds(&simpler) && self.is_as_good(&simpler, &best, step)? {
                    best = simpler;
                    break;
                }
            }
        }
        Ok(best)
    }

    fn is_as_good(&mut self, simpler: &Candidate, best: &Candidate, step: &Step) -> Result<bool, Failure> {
        let with = self.judge.in_every_fault(best)?;
        if self.judge.witness(&with, simpler, step)?.is_some() {
            return Ok(false);
        }
        let (before, after) = (self.judge.objections(best)?, self.judge.objections(simpler)?);
        Ok((after.is_harmless() || !before.is_harmless()) && after.failed_checks.len() <= before.failed_checks.len())
    }

    fn changes(&mut self, best: &Candidate) -> Vec<Change> {
        let menu = &self.judge.brief.menu;
        // The longest stale window that the bounds allow was taken first.
        let is_taken =
            |step: &Step| best.steps().contains(step) || (step.name == "swr" && !step.removes && best.adds("swr"));
        let single = menu.iter().filter(|step| !is_taken(step)).map(|step| vec![step.clone()]);
        let undone = best.steps().iter().filter(|step| !step.removes).map(|step| vec![Step::removing(step.name)]);
        let lacks = |name| !best.adds(name) && !self.judge.brief.today.has(name);
        let pairs = PAIRS.into_iter().filter(|[_, second]| lacks(second)).flat_map(|[first, second]| {
            self.choices(first)
                .take(2)
                .cartesian_product(self.choices(second).take(1))
                .map(|(a, b)| vec![a.clone(), b.clone()])
        });
        let changes = single.chain(undone).chain(pairs).collect_vec();
        changes.into_iter().filter_map(|change| self.within_bounds(best, change)).collect()
    }

    /// With a shorter stale window, if the change needs one.
    fn within_bounds(&mut self, best: &Candidate, change: Change) -> Option<Change> {
        let may_shorten = change[0].name == "jitter" && (best.adds("swr") || self.judge.brief.today.has("swr"));
        let shortened = self
            .choices("swr")
            .filter(|_| may_shorten)
            .map(|swr| [change.clone(), vec![swr.clone()]].concat())
            .collect_vec();
        [change]
            .into_iter()
            .chain(shortened)
            .find(|change| self.judge.is_within_bounds(&self.judge.brief.today.changed(best, change)))
    }

    /// Those that save anything, or bring a check nearer to holding.
    fn try_out(&mut self, best: &Candidate, changes: Vec<Change>) -> Result<Vec<Prospect>, Failure> {
        let changes = changes
            .into_iter()
            .filter(|change| self.judge.is_within_bounds(&self.judge.brief.today.changed(best, change)))
            .collect_vec();
        let mut prospects =
            changes.into_iter().map(|change| Prospect { change, saved: 0.0, earns_its_place: false }).collect_vec();
        if self.try_for_checks(best, &mut prospects)? {
            return Ok(prospects.into_iter().filter(|each| each.earns_its_place).collect());
        }
        let base = self.judge.in_every_fault(best)?;
        let mut open = worst_first(&base)
            .filter(|&fault| base.runs[fault].as_ref().is_none_or(score::has_room_for_a_step))
            .collect_vec();
        if open.is_empty() {
            // Only to say what the next step would have saved.
            open.extend(worst_first(&base).take(1).filter(|&fault| base.lost(fault) > 0.0));
        }
        let (windows, whole): (Vec<_>, Vec<_>) = open.into_iter().partition(|fault| !fault.is_whole());
        let was_tried = self.try_in(best, &base, &mut prospects.iter_mut().collect_vec(), &windows)?;
        // The whole scenario is long. Of the settings that the windows could compare, only the best goes on to it.
        let name = |each: &Prospect| each.change.iter().map(|step| (step.name, step.removes)).collect_vec();
        let by_gain =
            prospects.iter_mut().zip(was_tried).sorted_by_key(|(each, _)| Reverse(each.saved as u64)).enumerate();
        let finalists = by_gain.unique_by(|(place, (each, was_tried))| (name(each), (!was_tried).then_some(*place)));
        self.try_in(best, &base, &mut finalists.map(|(_, (each, _))| each).collect_vec(), &whole)?;
        Ok(prospects.into_iter().filter(|each| each.saved > 0.0).collect())
    }

    /// Says of each whether any of the faults was worth a run.
    fn try_in(
        &mut self,
        best: &Candidate,
        base: &Entrant,
        prospects: &mut [&mut Prospect],
        faults: &[Fault],
    ) -> Result<Vec<bool>, Failure> {
        let is_worth_a_run = |&(place, &fault): &(usize, &Fault)| {
            base.runs[fault]
                .as_ref()
                .is_none_or(|without| prospects[place].change.iter().any(|step| may_help(step, fault, without)))
        };
        let pairs = (0..prospects.len()).cartesian_product(faults).filter(is_worth_a_run).collect_vec();
        let want = |&(place, &fault): &(usize, &Fault)| {
            self.judge
                .want(&self.judge.brief.today.changed(best, &prospects[place].change), fault)
                .up_to(base.lost(fault) * self.seeds(fault))
        };
        let results = self.judge.runs.get(pairs.iter().map(want).collect_vec())?;
        for (&(place, &fault), runs) in pairs.iter().zip(results) {
            let (prospect, Some(runs)) = (&mut prospects[place], runs) else { continue };
            let saved = (base.lost(fault) - score::lost(Some(&runs))).max(0.0);
            prospect.saved += saved;
            prospect.earns_its_place |= score::earns_its_place(base.runs[fault].as_ref(), &runs);
        }
        Ok((0..prospects.len()).map(|place| pairs.iter().any(|(own, _)| *own == place)).collect())
    }

    /// While a check fails, that comes before any saving. Says whether one does.
    fn try_for_checks(&mut self, best: &Candidate, prospects: &mut [Prospect]) -> Result<bool, Failure> {
        let shortfall = self.judge.objections(best)?.shortfall();
        if shortfall == 0.0 {
            return Ok(false);
        }
        let candidates = prospects.iter().map(|each| self.judge.brief.today.changed(best, &each.change)).collect_vec();
        self.judge.prepare(&candidates.iter().map(|candidate| (candidate, &Fault::EVERYDAY[..])).collect_vec())?;
        for (prospect, candidate) in prospects.iter_mut().zip(&candidates) {
            let objections = self.judge.objections(candidate)?;
            prospect.saved = shortfall - objections.shortfall();
            prospect.earns_its_place = objections.is_harmless() && prospect.saved > 0.1;
        }
        Ok(true)
    }

    /// Takes prospects out of the list, the best first, until one is better over all the faults.
    fn take_best(&mut self, best: &Candidate, prospects: &mut Vec<Prospect>) -> Result<Option<Candidate>, Failure> {
        prospects.retain(|each| each.earns_its_place && each.change.iter().all(|step| !self.vetoed.contains(step)));
        let (base, is_for_checks) = (self.judge.in_every_fault(best)?, self.judge.objections(best)?.shortfall() > 0.0);
        while let Some(most) = prospects.iter().map(|each| each.saved).reduce(f64::max) {
            let rank = |each: &Prospect| {
                (
                    each.saved < AS_GOOD * most,
                    each.change.iter().map(Step::complexity).sum::<usize>(),
                    Reverse(each.saved as u64),
                )
            };
            let place = prospects.iter().position_min_by_key(|each| rank(each)).expect("there is one");
            let candidate = self.judge.brief.today.changed(best, &prospects.remove(place).change);
            if is_for_checks
                || (self.better(&candidate, &base)?.is_some() && self.judge.objections(&candidate)?.shortfall() == 0.0)
            {
                return Ok(Some(candidate));
            }
        }
        Ok(None)
    }
}

/// By what it lost in them, but with the whole scenarios last, since their runs are long.
fn worst_first(entrant: &Entrant) -> impl Iterator<Item = Fault> {
    entrant.faults.iter().copied().sorted_by_key(|&fault| (fault.is_whole(), Reverse(entrant.lost(fault) as u64)))
}
