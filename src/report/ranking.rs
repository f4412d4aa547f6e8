//! The strategies of one summary, best first.

use super::document::heading;
use super::{Block, Cell, Table};
use crate::metrics::{Metric, Row, Summary};
use crate::units::words::listed;
use itertools::Itertools;

/// Harm to users first, then harm to the database.
const ORDER: [Metric; 5] =
    [Metric::BadSeconds, Metric::ErrorRate, Metric::DbPeakLoad, Metric::WorstP99, Metric::DbQueries];
const COLUMNS: [Metric; 7] = [
    Metric::DbQueries,
    Metric::DbPeakLoad,
    Metric::ErrorRate,
    Metric::P99,
    Metric::WorstP99,
    Metric::BadSeconds,
    Metric::Stale,
];

pub struct Ranking<'a> {
    first_by: Option<Metric>,
    /// For each scenario: each strategy's runs and their median.
    scenarios: Vec<Vec<(Vec<&'a Row>, Summary)>>,
}

impl<'a> Ranking<'a> {
    pub fn new(rows: &'a [Row], first_by: Option<Metric>) -> Self {
        let score = |typical: &Summary, metric| match (typical[metric], metric) {
            (None, _) => f64::INFINITY,
            (Some(value), Metric::Requests | Metric::Hits | Metric::Recovered) => -value,
            (Some(value), _) => value,
        };
        let typical =
            |runs: Vec<&'a Row>| (&runs[0].scenario, (Summary::typical(runs.iter().map(|row| &row.summary)), runs));
        let mut by_scenario = Row::by_strategy(rows).into_iter().map(typical).into_group_map();
        let ranked = |mut strategies: Vec<(Summary, Vec<&'a Row>)>| {
            strategies.sort_by(|(a, _), (b, _)| {
                let mut orders =
                    first_by.into_iter().chain(ORDER).map(|metric| score(a, metric).total_cmp(&score(b, metric)));
                orders.find(|order| order.is_ne()).unwrap_or(std::cmp::Ordering::Equal)
            });
            strategies.into_iter().map(|(typical, runs)| (runs, typical)).collect()
        };
        Self {
            first_by,
            scenarios: rows.iter().filter_map(|row| by_scenario.remove(&row.scenario)).map(ranked).collect(),
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.scenarios.iter().flatten().flat_map(|(runs, _)| runs.iter().copied())
    }

    pub fn blocks(&self) -> Vec<Block> {
        let columns = COLUMNS.into_iter().chain(self.first_by.filter(|metric| !COLUMNS.contains(metric))).collect_vec();
        let order = self.first_by.map_or_else(|| listed(ORDER.map(Metric::name)), |metric| metric.name().into());
        let scenario = |strategies: &Vec<(Vec<&Row>, Summary)>| {
            let mut table = Table::new(["#", "strategy"], columns.iter().map(|&metric| heading(metric)));
            for (place, (runs, typical)) in strategies.iter().enumerate() {
                let names = [(place + 1).to_string().into(), runs[0].strategy.as_str().into()];
                table.rows.push(
                    names.into_iter().chain(columns.iter().map(|&metric| Cell::metric(typical, metric))).collect(),
                );
            }
            let medians = if strategies.iter().any(|(runs, _)| runs.len() > 1) { "medians, " } else { "" };
            [
                Block::Title(format!("{}: {medians}best first by {order}", strategies[0].0[0].scenario)),
                Block::Table(table),
            ]
        };
        self.scenarios.iter().flat_map(scenario).collect()
    }
}
