//! The gate's results as JUnit XML: one test case for each check, and for each strategy of a baseline.

use super::Tone;
use super::verdicts::{figures, lines, movement};
use crate::gate::{Compared, Comparison, Judgement, Standing};
use crate::units::words::printable;
use itertools::Itertools;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

/// `checks` has each scenario's name and judgements.
pub fn render(checks: &[(String, Vec<Judgement>)], comparisons: &[Comparison]) -> String {
    let mut report = Report::new("herdsim");
    for (scenario, judgements) in checks {
        let mut suite = TestSuite::new(printable(scenario));
        suite.add_test_cases(judgements.iter().map(|judgement| {
            let ([measured, limit, seed], rule) = (figures(judgement), &judgement.rule);
            let detail = format!("measured {measured}, limit {limit}, seed {seed}");
            case(scenario, &format!("{}: {}", rule.subject, rule.check), judgement.standing, detail)
        }));
        report.add_test_suite(suite);
    }
    if !comparisons.is_empty() {
        let mut suite = TestSuite::new("baseline");
        suite.add_test_cases(comparisons.iter().map(baseline_case));
        report.add_test_suite(suite);
    }
    report.to_string().expect("writing XML to a string cannot fail")
}

fn baseline_case(comparison: &Comparison) -> TestCase {
    let standing = match comparison.outcome {
        _ if comparison.failed() => Standing::Failed,
        Compared::Both(_) => Standing::Passed,
        _ => Standing::Skipped,
    };
    let shown = lines(comparison).into_iter().filter(|(_, tone, _)| standing != Standing::Failed || *tone == Tone::Bad);
    let mut detail = shown.map(|(word, _, change)| match change.map(movement) {
        Some([metric, before, after, _]) => format!("{word}: {metric} from {before} to {after}"),
        None => word.into(),
    });
    case(&comparison.scenario, &format!("{}: baseline", comparison.strategy), standing, detail.join("; "))
}

fn case(scenario: &str, name: &str, standing: Standing, detail: String) -> TestCase {
    let mut status = match standing {
        Standing::Passed => TestCaseStatus::success(),
        Standing::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Standing::Skipped => TestCaseStatus::skipped(),
    };
    status.set_message(if standing == Standing::Skipped { "not compared in this run" } else { &detail });
    let mut case = TestCase::new(printable(name), status);
    case.set_classname(printable(scenario));
    if standing != Standing::Skipped {
        case.set_system_out(detail);
    }
    case
}
