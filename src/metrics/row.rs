//! A row of `summary.csv`.

use super::{Gap, Summary};
use std::collections::HashMap;

/// One run of one strategy.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    pub scenario: String,
    /// A strategy's name, or a probe's label.
    pub strategy: String,
    pub seed: u64,
    pub summary: Summary,
    /// Each key group's name and figures; none if the row was read from a file.
    pub groups: Vec<(String, Summary)>,
    pub gap: Option<Gap>,
}

impl Row {
    pub fn group(&self, name: &str) -> Option<&Summary> {
        self.groups.iter().find(|(own, _)| own == name).map(|(_, figures)| figures)
    }

    /// The runs of each scenario and strategy, in order of first appearance. No group is empty.
    pub fn by_strategy(rows: &[Self]) -> Vec<Vec<&Self>> {
        let (mut groups, mut places) = (Vec::<Vec<&Self>>::new(), HashMap::new());
        for row in rows {
            let place = *places.entry((&row.scenario, &row.strategy)).or_insert(groups.len());
            groups.resize_with(groups.len().max(place + 1), Vec::new);
            groups[place].push(row);
        }
        groups
    }
}
