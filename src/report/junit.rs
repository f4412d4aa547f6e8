//! The gate's results as JUnit XML: one test case for each check, and for each strategy of a baseline.

use super::verdicts::{JUDGED_NOTHING, detail, lines, movement, regression};
use crate::drill::{Drill, Judgement, Trial, Unseen};
use crate::gate::{Compared, Comparison, Standing, Verdict};
use crate::units::words::printable;
use itertools::Itertools;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

const NOT_COMPARED: &str = "not compared in this run";

/// `verdicts` has each scenario's name and verdict.
pub fn render(verdicts: &[(String, Verdict)]) -> String {
    let (mut report, mut baseline) = (Report::new("herdsim"), TestSuite::new("baseline"));
    for (scenario, verdict) in verdicts {
        let mut suite = TestSuite::new(printable(scenario));
        for judgement in &verdict.checks {
            let detail = match &judgement.gap {
                Some((strategy, gap)) => format!("{strategy} was not tested: {}", gap.explain()),
                None if judgement.standing == Standing::Skipped => NOT_COMPARED.into(),
                None => detail(judgement),
            };
            let name = format!("{}: {}", judgement.rule.subject, judgement.rule.check);
            suite.add_test_case(case(scenario, &name, judgement.standing, &detail));
        }
        if verdict.standing() == Some(Standing::Skipped) {
            suite.add_test_case(case(scenario, "the gate judges something", Standing::NotTested, JUDGED_NOTHING));
        }
        if !suite.test_cases.is_empty() {
            report.add_test_suite(suite);
        }
        baseline.add_test_cases(verdict.comparisons.iter().map(baseline_case));
    }
    if !baseline.test_cases.is_empty() {
        report.add_test_suite(baseline);
    }
    report.to_string().expect("writing XML to a string cannot fail")
}

/// One test case for each trial, and for each technique that none could see.
pub fn of_drill(drill: &Drill, judgement: &Judgement) -> String {
    let (mut report, mut suite) = (Report::new("herdsim"), TestSuite::new("drill"));
    for trial in Trial::ALL {
        let standing = if drill.of(trial).is_some() { Standing::Passed } else { Standing::Skipped };
        let failure = super::drill::failure(drill, judgement, trial).map(|failure| (Standing::Failed, failure));
        let (standing, detail) = failure.unwrap_or_else(|| (standing, super::drill::what_happened(drill, trial)));
        suite.add_test_case(case("drill", trial.name(), standing, &detail));
    }
    for &(technique, why) in &judgement.unseen {
        let standing =
            if why == (Unseen::AtThisSize { is_guard: true }) { Standing::NotTested } else { Standing::Skipped };
        let detail = super::drill::sentences::of_unseen(technique, why, &drill.tried[0].reading);
        suite.add_test_case(case("drill", &format!("{technique} is tried"), standing, &detail));
    }
    report.add_test_suite(suite).to_string().expect("writing XML to a string cannot fail")
}

/// What stands in for the results of a gate that did not finish.
pub fn unfinished(cause: &str) -> String {
    let (mut report, mut suite) = (Report::new("herdsim"), TestSuite::new("herdsim"));
    suite.add_test_case(case("herdsim", "the gate finishes", Standing::NotTested, cause));
    report.add_test_suite(suite).to_string().expect("writing XML to a string cannot fail")
}

fn baseline_case(comparison: &Comparison) -> TestCase {
    let detail = match (&comparison.outcome, comparison.standing()) {
        (Compared::Both { changes, .. }, Standing::Failed) => changes
            .iter()
            .filter(|change| change.is_regression())
            .map(|change| format!("REGRESSED: {}", regression(change)))
            .join("; "),
        (_, Standing::Skipped) => NOT_COMPARED.into(),
        (Compared::Both { gap: Some(gap), .. }, _) => format!("not tested: {}", gap.explain()),
        _ => {
            let mut parts = lines(comparison).into_iter().map(|(word, _, change)| match change.map(movement) {
                Some([metric, before, after, _]) => format!("{word}: {metric} from {before} to {after}"),
                None => word.into(),
            });
            parts.join("; ")
        }
    };
    case(&comparison.scenario, &format!("{}: baseline", comparison.strategy), comparison.standing(), &detail)
}

fn case(scenario: &str, name: &str, standing: Standing, detail: &str) -> TestCase {
    let mut status = match standing {
        Standing::Passed => TestCaseStatus::success(),
        Standing::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Standing::NotTested => TestCaseStatus::non_success(NonSuccessKind::Error),
        Standing::Skipped => TestCaseStatus::skipped(),
    };
    let detail = printable(detail);
    // Some readers show only the message, and others only the body.
    status.set_message(detail.as_str()).set_description(detail.as_str());
    let mut case = TestCase::new(printable(name), status);
    case.set_classname(printable(scenario));
    if standing == Standing::Passed {
        case.set_system_out(detail);
    }
    case
}
