//! Holds candidates against today's strategy and the user's bounds, on one set of seeds.

use super::candidate::{ADVISED, Candidate, Step};
use super::menu::may_help_in;
use super::runs::{Runs, Subject, Wanted};
use super::score::{self, Harm};
use super::{Brief, Fault};
use crate::experiment::Contender;
use crate::failure::Failure;
use crate::gate::{Judgement, Rule, Standing};
use crate::metrics::{Gap, Row, Untested};
use enum_map::EnumMap;
use itertools::Itertools;
use std::ops::Range;

/// One strategy's runs. A fault has `None` if it was not run, or if its work piled up.
#[derive(Clone)]
pub struct Entrant {
    pub label: String,
    pub faults: Vec<Fault>,
    pub runs: EnumMap<Fault, Option<Contender>>,
}

impl Entrant {
    pub fn lost(&self, fault: Fault) -> f64 {
        score::lost(self.runs[fault].as_ref())
    }

    pub fn total(&self) -> f64 {
        self.faults.iter().map(|&fault| self.lost(fault)).sum()
    }
}

/// What speaks against a candidate in the everyday faults.
#[derive(Default)]
pub struct Objections {
    pub harms: Vec<(Fault, Harm)>,
    pub failed_checks: Vec<(Fault, Judgement)>,
    /// It cannot run there, or looks good only because it moved a load out of the run.
    pub is_unsound: bool,
}

impl Objections {
    pub fn is_harmless(&self) -> bool {
        self.harms.is_empty() && !self.is_unsound
    }

    /// How far it is from holding the checks. Each one that fails counts for more than its margin.
    pub fn shortfall(&self) -> f64 {
        let margin = |check: &Judgement| check.measured.zip(check.limit).map_or(0.0, |(a, b)| (a - b).abs().ln_1p());
        self.failed_checks.iter().map(|(_, check)| 10.0 + margin(check)).sum()
    }
}

pub struct Judge<'a, 'b> {
    pub brief: &'a Brief<'a>,
    pub runs: &'b mut Runs<'a>,
    pub seeds: EnumMap<Fault, Range<u64>>,
}

impl Judge<'_, '_> {
    pub fn want(&self, candidate: &Candidate, fault: Fault) -> Wanted {
        Wanted::new(candidate, fault, self.seeds[fault].clone())
    }

    pub fn is_within_bounds(&mut self, candidate: &Candidate) -> bool {
        self.runs.row(candidate).is_some_and(|row| self.brief.bounds.admit(&row, &self.brief.today.setup))
    }

    pub fn run(&mut self, label: &str, subject: Subject, faults: &[Fault]) -> Result<Entrant, Failure> {
        let wanted = faults.iter().map(|&fault| Wanted {
            subject: subject.clone(),
            fault,
            seeds: self.seeds[fault].clone(),
            bar: f64::INFINITY,
        });
        let mut entrant = Entrant { label: label.into(), faults: faults.into(), runs: EnumMap::default() };
        for (&fault, runs) in faults.iter().zip(self.runs.get(wanted.collect_vec())?) {
            entrant.runs[fault] = runs.map(|runs| Contender { label: label.into(), ..runs });
        }
        Ok(entrant)
    }

    pub fn in_every_fault(&mut self, candidate: &Candidate) -> Result<Entrant, Failure> {
        self.run(ADVISED, Subject::Candidate(candidate.clone()), &self.brief.faults)
    }

    /// Runs together what will be wanted piece by piece, which keeps all cores busy.
    pub fn prepare(&mut self, each: &[(&Candidate, &[Fault])]) -> Result<(), Failure> {
        let wanted =
            each.iter().flat_map(|(candidate, faults)| faults.iter().map(|&fault| self.want(candidate, fault)));
        self.runs.get(wanted.collect_vec()).map(drop)
    }

    fn on_any_day(&mut self, subject: Subject) -> Result<Entrant, Failure> {
        self.run(ADVISED, subject, &Fault::EVERYDAY)
    }

    pub fn objections(&mut self, candidate: &Candidate) -> Result<Objections, Failure> {
        let own = self.on_any_day(Subject::Candidate(candidate.clone()))?;
        let today = self.on_any_day(Subject::Candidate(Candidate::default()))?;
        // What the bounds themselves cost is not held against a step.
        let bounded = self.on_any_day(Subject::Candidate(self.brief.required.clone()))?;
        let mut objections = Objections::default();
        for fault in Fault::EVERYDAY {
            let Some(runs) = &own.runs[fault] else { return Ok(Objections { is_unsound: true, ..objections }) };
            let [harms, beyond] = [&today, &bounded]
                .map(|other| other.runs[fault].iter().flat_map(|other| score::harms(other, runs)).collect_vec());
            let harms = harms.into_iter().filter(|harm| beyond.iter().any(|other| other.group == harm.group));
            objections.harms.extend(harms.map(|harm| (fault, harm)));
            objections.is_unsound |= has_dodged(candidate, runs, bounded.runs[fault].as_ref());
            objections.failed_checks.extend(self.failed_checks(runs, fault)?.into_iter().map(|check| (fault, check)));
        }
        Ok(objections)
    }

    fn failed_checks(&mut self, runs: &Contender, fault: Fault) -> Result<Vec<Judgement>, Failure> {
        // A bound is on what was measured, whether or not a gate would call the run a test.
        let rows_of = |runs: &Contender| {
            runs.runs
                .iter()
                .map(|(row, _)| Row { strategy: runs.label.clone(), gap: None, ..row.clone() })
                .collect_vec()
        };
        let mut rows = rows_of(runs);
        for (name, other) in &self.brief.compared_with {
            rows.extend(self.run(name, Subject::Listed(other.clone()), &[fault])?.runs[fault].iter().flat_map(rows_of));
        }
        let rules = self.brief.bounds.checks.iter().map(|check| Rule {
            subject: ADVISED.into(),
            check: check.clone(),
            skipped: false,
        });
        Ok(rules.map(|rule| rule.judge(&rows)).filter(|check| check.standing == Standing::Failed).collect())
    }

    /// A fault in which `with` saves enough over `without`, which lacks this step.
    pub fn witness(&mut self, with: &Entrant, without: &Candidate, step: &Step) -> Result<Option<Fault>, Failure> {
        let may_show =
            |fault: &Fault| with.runs[*fault].as_ref().is_some_and(|runs| may_help_in(step, *fault, &runs.setup));
        let rank = |fault: &Fault| (fault.is_whole(), !fault.takes_entries(), *fault != Fault::DeadDatabase);
        let faults = with.faults.iter().copied().filter(may_show).sorted_by_key(rank).collect_vec();
        let earlier = Vec::from_iter(self.runs.witnesses.get(step.name).copied());
        for some in [&earlier[..]].into_iter().chain(faults.chunks(2)) {
            let known = some.iter().filter_map(|&fault| Some((fault, with.runs[fault].as_ref()?))).collect_vec();
            // One seed that passes the bar says nothing of the others.
            let bar = |runs: &Contender| if runs.runs.len() > 1 { f64::INFINITY } else { score::proof_of_worth(runs) };
            let wanted = known.iter().map(|&(fault, runs)| self.want(without, fault).up_to(bar(runs))).collect_vec();
            let mut pairs = known.into_iter().zip(self.runs.get(wanted)?);
            if let Some(((fault, _), _)) =
                pairs.find(|((_, with), without)| score::earns_its_place(without.as_ref(), with))
            {
                self.runs.witnesses.insert(step.name, fault);
                return Ok(Some(fault));
            }
        }
        Ok(None)
    }
}

/// Whether it only moved a hot key's load out of the run.
fn has_dodged(candidate: &Candidate, runs: &Contender, without: Option<&Contender>) -> bool {
    let is_unloaded = |why: &Untested| {
        matches!(
            why,
            Untested::HotKeyNeverLoaded
                | Untested::OnlyPrewarmed
                | Untested::SteadyMissesNeverCame
                | Untested::RushMetFreshKey
        )
    };
    let has_missed = |gap: &Gap| gap.groups().is_empty() || gap.groups().iter().any(|(why, _)| is_unloaded(why));
    (candidate.adds("jitter") || candidate.adds("prewarm"))
        && runs.gap().is_some_and(has_missed)
        && without.is_some_and(|without| without.gap() != runs.gap())
}
