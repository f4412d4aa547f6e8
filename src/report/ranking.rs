//! The strategies of one summary, best first.

use super::{Block, Cell, Table, Tone};
use crate::findings::best_first;
use crate::metrics::{Figure, Metric, Row, Spread};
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
    /// For each scenario: each strategy's runs.
    scenarios: Vec<Vec<Vec<&'a Row>>>,
}

fn spread(runs: &[&Row], metric: Metric) -> Option<Spread> {
    Figure::Of(metric).over(runs.iter().map(|row| &row.summary))
}

fn is_tested(runs: &[&Row]) -> bool {
    runs.iter().all(|row| row.summary.is_tested())
}

impl<'a> Ranking<'a> {
    pub fn new(rows: &'a [Row], first_by: Option<Metric>) -> Self {
        let score = |runs: &[&Row], metric| match (spread(runs, metric), metric) {
            (None, _) => f64::INFINITY,
            (Some(spread), Metric::Requests | Metric::Hits | Metric::Recovered | Metric::Tested) => -spread.typical,
            (Some(spread), _) => spread.typical,
        };
        let mut by_scenario = Row::by_strategy(rows).into_iter().into_group_map_by(|runs| &runs[0].scenario);
        let ranked = |strategies: Vec<Vec<&'a Row>>| {
            let runs = strategies.iter().map(|runs| runs.iter().map(|row| &row.summary).collect()).collect_vec();
            let rank = |runs: &[&Row]| (!is_tested(runs), first_by.map_or(0.0, |metric| score(runs, metric)));
            let by_merit = best_first(&runs).into_iter().map(|place| (rank(&strategies[place]), place));
            let in_order = by_merit.sorted_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
            in_order.map(|(_, place)| strategies[place].clone()).collect()
        };
        Self {
            first_by,
            scenarios: rows.iter().filter_map(|row| by_scenario.remove(&row.scenario)).map(ranked).collect(),
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.scenarios.iter().flatten().flatten().copied()
    }

    pub fn blocks(&self) -> Vec<Block> {
        let columns = COLUMNS.into_iter().chain(self.first_by.filter(|metric| !COLUMNS.contains(metric))).collect_vec();
        let order = self.first_by.map_or("failed requests, slow or outdated answers, latency and load", Metric::name);
        let scenario = |strategies: &Vec<Vec<&Row>>| {
            let mut table = Table::new(["#", "strategy"], columns.iter().map(|&metric| Figure::Of(metric).heading()));
            for (place, runs) in strategies.iter().enumerate() {
                let place =
                    if is_tested(runs) { (place + 1).to_string().into() } else { Cell::new("not tested", Tone::Bad) };
                let figures = columns.iter().map(|&metric| Cell::figure(Figure::Of(metric), spread(runs, metric)));
                table.rows.push([place, runs[0].strategy.as_str().into()].into_iter().chain(figures).collect());
            }
            let medians = if strategies.iter().any(|runs| runs.len() > 1) { " (medians shown)" } else { "" };
            [
                Block::Title(format!("{}: best first by {order}{medians}", strategies[0][0].scenario)),
                Block::Table(table.without_empty_columns()),
            ]
        };
        self.scenarios.iter().flat_map(scenario).collect()
    }
}
