//! Key groups that fare far worse than the run's figures suggest.

use super::Finding;
use crate::experiment::Contender;
use crate::metrics::{Metric, Row, Summary};
use crate::scenario::Scenario;
use crate::units::words::{counted, listed, percent, quoted};
use itertools::Itertools;

/// As for a bad second.
const BAD_SHARE: f64 = 0.01;

pub struct Troubled<'a> {
    pub name: &'a str,
    pub bad_share: f64,
    row: &'a Row,
    figures: &'a Summary,
}

fn bad_share(figures: &Summary) -> f64 {
    figures.or_zero(Metric::BadRequests) / figures.or_zero(Metric::Requests).max(1.0)
}

/// The groups with too many bad requests in one run, the worst first.
fn troubled(row: &Row) -> Vec<Troubled<'_>> {
    let groups =
        row.groups.iter().map(|(name, figures)| Troubled { name, bad_share: bad_share(figures), row, figures });
    groups.filter(|group| group.bad_share > BAD_SHARE).sorted_by(|a, b| b.bad_share.total_cmp(&a.bad_share)).collect()
}

/// The most troubled group in any of a strategy's runs.
pub fn worst(contender: &Contender) -> Option<Troubled<'_>> {
    contender.runs.iter().flat_map(|(row, _)| troubled(row)).min_by(|a, b| b.bad_share.total_cmp(&a.bad_share))
}

/// Names the groups whose trouble the whole run's figures hide, in the run where that is worst.
pub(super) fn hidden_trouble(contender: &Contender, scenario: &Scenario) -> Option<Finding> {
    let is_hidden = |group: &Troubled| {
        let has_only_failures =
            group.figures[Metric::ErrorRate] == Some(1.0) && group.row.summary[Metric::ErrorRate] != Some(1.0);
        has_only_failures || group.bad_share > 5.0 * bad_share(&group.row.summary)
    };
    let runs = contender.runs.iter().map(|(row, _)| troubled(row).into_iter().filter(is_hidden).collect_vec());
    let groups = runs.filter(|groups| !groups.is_empty()).min_by(|a, b| b[0].bad_share.total_cmp(&a[0].bad_share))?;
    let describe = |Troubled { name, figures, bad_share, .. }: &Troubled| {
        let (requests, name) = (counted(figures.or_zero(Metric::Requests), "request", "requests"), quoted(name));
        let how = if figures[Metric::Failed] == figures[Metric::BadRequests] {
            "failed"
        } else {
            "failed or exceeded the SLO"
        };
        format!("{} of the {requests} for {name} {how}", percent(*bad_share))
    };
    let more = groups.len().checked_sub(5).filter(|&more| more > 0);
    let more = more.map(|more| {
        format!("{} badly too (see groups.csv)", counted(more as f64, "more group did", "more groups did"))
    });
    let (name, overall) = (super::run_name(groups[0].row, scenario), percent(bad_share(&groups[0].row.summary)));
    let sentence = format!(
        "{name}: {}, against {overall} of all requests.",
        listed(groups.iter().take(5).map(describe).chain(more))
    );
    Some(Finding { name, gists: groups.iter().map(|group| group.name.into()).sorted().collect(), sentence })
}
