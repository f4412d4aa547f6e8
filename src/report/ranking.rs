//! The strategies of one summary, best first.

use super::document::heading;
use super::{Block, Cell, Table, Tone};
use crate::findings::best_first;
use crate::metrics::{Metric, Row, Summary};
use itertools::Itertools;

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
            (Some(value), Metric::Requests | Metric::Hits | Metric::Recovered | Metric::Tested) => -value,
            (Some(value), _) => value,
        };
        let typical =
            |runs: Vec<&'a Row>| (&runs[0].scenario, (Summary::typical(runs.iter().map(|row| &row.summary)), runs));
        let mut by_scenario = Row::by_strategy(rows).into_iter().map(typical).into_group_map();
        let ranked = |strategies: Vec<(Summary, Vec<&'a Row>)>| {
            let runs = strategies.iter().map(|(_, runs)| runs.iter().map(|row| &row.summary).collect()).collect_vec();
            let rank = |(typical, _): &&(Summary, _)| {
                (!typical.is_tested(), first_by.map_or(0.0, |metric| score(typical, metric)))
            };
            let by_merit = best_first(&runs).into_iter().map(|place| &strategies[place]);
            let in_order = by_merit.sorted_by(|a, b| rank(a).0.cmp(&rank(b).0).then(rank(a).1.total_cmp(&rank(b).1)));
            in_order.map(|(typical, runs)| (runs.clone(), typical.clone())).collect()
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
        let order = self.first_by.map_or("failed requests, slow or outdated answers, latency and load", Metric::name);
        let scenario = |strategies: &Vec<(Vec<&Row>, Summary)>| {
            let mut table = Table::new(["#", "strategy"], columns.iter().map(|&metric| heading(metric)));
            for (place, (runs, typical)) in strategies.iter().enumerate() {
                let place = if typical.is_tested() {
                    (place + 1).to_string().into()
                } else {
                    Cell::new("not tested", Tone::Bad)
                };
                let names = [place, runs[0].strategy.as_str().into()];
                table.rows.push(
                    names.into_iter().chain(columns.iter().map(|&metric| Cell::metric(typical, metric))).collect(),
                );
            }
            let medians = if strategies.iter().any(|(runs, _)| runs.len() > 1) { " (medians shown)" } else { "" };
            [
                Block::Title(format!("{}: best first by {order}{medians}", strategies[0].0[0].scenario)),
                Block::Table(table),
            ]
        };
        self.scenarios.iter().flat_map(scenario).collect()
    }
}
