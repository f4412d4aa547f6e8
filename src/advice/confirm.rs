//! Runs the winner on seeds that the search did not use. They can veto a step, and they give every printed figure.

use super::candidate::{ADVISED, Candidate, Step};
use super::judge::{Entrant, Judge, Objections};
use super::menu::may_help;
use super::runs::Subject;
use super::{Fault, score};
use crate::failure::Failure;
use itertools::Itertools;

/// Why a step is in the advice.
pub enum Reason {
    /// The advice without it, in a fault where that is clearly worse.
    Saves(Fault, Box<Entrant>),
    Bounds,
    Checks,
    /// Without it, the other steps would do harm.
    PreventsHarm,
}

pub struct Confirmed {
    pub step: Step,
    pub reason: Reason,
    /// Today's strategy with this step and those before it.
    pub after: Entrant,
}

impl Judge<'_, '_> {
    /// Why each step stays, or else the step that must go.
    pub(super) fn reasons(&mut self, winner: &Candidate) -> Result<Result<Vec<(Step, Reason)>, Step>, Failure> {
        self.prepare(&[(winner, &self.brief.faults), (&Candidate::default(), &self.brief.faults)])?;
        let (objections, mut reasons) = (self.objections(winner)?, Vec::new());
        let optional =
            winner.steps().iter().filter(|step| self.is_within_bounds(&winner.without(step.name))).collect_vec();
        let most_complex = optional.iter().max_by_key(|step| step.complexity());
        if !objections.is_harmless()
            && let Some(&last) = most_complex
        {
            for &step in &optional {
                if self.objections(&winner.without(step.name))?.is_harmless() {
                    return Ok(Err(step.clone()));
                }
            }
            return Ok(Err(last.clone()));
        }
        let with = self.in_every_fault(winner)?;
        let is_no_better = with.total() > self.in_every_fault(&self.brief.required)?.total();
        if is_no_better
            && self.brief.bounds.checks.is_empty()
            && let Some(&last) = most_complex
        {
            return Ok(Err(last.clone()));
        }
        for step in winner.steps() {
            let reason = if optional.contains(&step) {
                self.reason(winner, &with, &objections, step)?
            } else {
                Some(Reason::Bounds)
            };
            let Some(reason) = reason else { return Ok(Err(step.clone())) };
            reasons.push((step.clone(), reason));
        }
        Ok(Ok(reasons))
    }

    fn reason(
        &mut self,
        winner: &Candidate,
        with: &Entrant,
        objections: &Objections,
        step: &Step,
    ) -> Result<Option<Reason>, Failure> {
        let rest = winner.without(step.name);
        if let Some(fault) = self.witness(with, &rest, step)? {
            let label = format!("{ADVISED} without {}", step.name);
            return Ok(Some(Reason::Saves(fault, self.run(&label, Subject::Candidate(rest), &[fault])?.into())));
        }
        let without = self.objections(&rest)?;
        Ok(match without.failed_checks.len() > objections.failed_checks.len() {
            true => Some(Reason::Checks),
            false => (!without.is_harmless()).then_some(Reason::PreventsHarm),
        })
    }

    /// What the bounds need comes first, and then always the step that saves most.
    pub(super) fn put_in_order(&mut self, mut left: Vec<(Step, Reason)>) -> Result<Vec<Confirmed>, Failure> {
        let (mut taken, mut order) = (Candidate::default(), Vec::new());
        let mut before = self.in_every_fault(&taken)?;
        while !left.is_empty() {
            let is_required = |(_, reason): &(Step, Reason)| matches!(reason, Reason::Bounds);
            let place = match left.iter().position(is_required) {
                None if left.len() > 1 => self.most_useful(&taken, &before, &left)?,
                required => required.unwrap_or(0),
            };
            let (step, reason) = left.remove(place);
            taken = taken.with(&step);
            let label = format!("after step {}", order.len() + 1);
            before = self.run(&label, Subject::Candidate(taken.clone()), &self.brief.faults)?;
            order.push(Confirmed { step, reason, after: before.clone() });
        }
        Ok(order)
    }

    fn most_useful(&mut self, taken: &Candidate, before: &Entrant, left: &[(Step, Reason)]) -> Result<usize, Failure> {
        let is_worth_a_run = |&(place, &fault): &(usize, &Fault)| {
            // Twice the traffic is by far the longest run, and seldom changes the order.
            fault != Fault::DoubleTraffic
                && before.lost(fault) > 0.0
                && before.runs[fault].as_ref().is_none_or(|runs| may_help(&left[place].0, fault, runs))
        };
        let pairs = (0..left.len()).cartesian_product(&before.faults).filter(is_worth_a_run).collect_vec();
        let wanted = pairs.iter().map(|&(place, &fault)| self.want(&taken.with(&left[place].0), fault)).collect_vec();
        let mut saved = vec![0.0; left.len()];
        for (&(place, &fault), runs) in pairs.iter().zip(self.runs.get(wanted)?) {
            saved[place] += before.lost(fault).min(1e15) - score::lost(runs.as_ref()).min(1e15);
        }
        Ok(saved.into_iter().position_min_by(|a, b| b.total_cmp(a)).unwrap_or(0))
    }
}
