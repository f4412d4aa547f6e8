//! What `advise` found. Every figure is from the confirming runs.

pub mod files;
pub mod price;
pub mod recipe;
pub mod steps;

use super::records::{summary_columns, summary_values};
use super::{Block, Cell, Table, Tone};
use crate::advice::{ADVISED, Advice, Brief, Candidate, Entrant, Fault, Reason, score};
use crate::findings::{harm_done, main_cause};
use crate::metrics::{Metric, Row};
use crate::units::words::{counted, grouped, listed, percent};
use itertools::Itertools;
use serde_json::Value;
use std::cmp::Reverse;

pub struct Report<'a> {
    pub brief: &'a Brief<'a>,
    pub advice: &'a Advice,
    /// Where `advised.toml` is.
    pub scenario_path: String,
}

pub fn show(lost: f64) -> String {
    if lost.is_finite() { grouped(lost.round()) } else { "piled up".into() }
}

fn section(heading: &str, block: fn(Vec<String>) -> Block, lines: Vec<String>) -> Vec<Block> {
    if lines.is_empty() { Vec::new() } else { vec![Block::Heading(heading.into()), block(lines)] }
}

fn drawing(lines: impl IntoIterator<Item = String>) -> Block {
    Block::Drawing(lines.into_iter().map(|line| (line, Tone::Plain)).collect())
}

fn to_paste(brief: &Brief, candidate: &Candidate) -> Block {
    drawing([format!("[variants.{ADVISED}]")].into_iter().chain(brief.today.variant(candidate)))
}

/// For a search that was cut short.
pub fn unconfirmed(brief: &Brief, best: &Candidate) -> Vec<Block> {
    let caveat =
        "It has not been confirmed on other seeds, nor its harm ruled out, so do not deploy it. No file was written.";
    vec![
        Block::Title("The best so far, unconfirmed".into()),
        Block::Text(caveat.into(), Tone::Bad),
        to_paste(brief, best),
    ]
}

impl Report<'_> {
    /// The whole report, as the terminal and Markdown show it.
    pub fn blocks(&self) -> Vec<Block> {
        let sections = [
            vec![Block::Title(self.title())],
            self.verdict(),
            section("The steps", Block::Steps, steps::sentences(self.advice)),
            steps::remarks(self.advice).into_iter().map(|remark| Block::Text(remark, Tone::Plain)).collect(),
            section("Its price", Block::Bullets, price::sentences(self.brief, self.advice)),
            section("What still breaks", Block::Bullets, self.still_breaks()),
            self.comparison(),
            section(
                "The faults",
                Block::Bullets,
                self.brief.faults.iter().map(|&fault| format!("{}: {}", fault.name(), self.describe(fault))).collect(),
            ),
            vec![Block::Text(self.setting(), Tone::Faint)],
            self.instructions(),
        ];
        sections.into_iter().flatten().collect()
    }

    pub fn title(&self) -> String {
        let (name, today) = (self.brief.today.scenario.name(), &self.advice.today.label);
        match &self.advice.steps[..] {
            [] if today == "none" => format!("{name}: no defence that was tried saves enough to be worth adding"),
            [] => format!("{name}: keep {today}"),
            all => format!("{name}: {}", steps::summary(self.brief, all)),
        }
    }

    pub fn verdict(&self) -> Vec<Block> {
        let Advice { today, advised, steps, .. } = self.advice;
        let troubled = today.runs[Fault::Calm]
            .as_ref()
            .map(|runs| runs.highest(Metric::BadSeconds))
            .filter(|&seconds| seconds > 0.0);
        let unwell = troubled.map(|seconds| {
            let (seconds, lost) = (counted(seconds, "bad second", "bad seconds"), show(today.lost(Fault::Calm)));
            format!("Today's strategy is in trouble with no fault at all: in calm it has {seconds}, and loses {lost} requests.")
        });
        let then = if steps.is_empty() { String::new() } else { format!(", and the advice {}", show(advised.total())) };
        let loses = if today.total().is_finite() {
            format!("loses {} requests", show(today.total()))
        } else {
            "lets work pile up".into()
        };
        let unsent = if self.brief.today.setup.fields.clients.count.is_some() {
            ", or is never sent by a client that is kept waiting"
        } else {
            ""
        };
        let sum = format!(
            "Over {} faults, today's strategy ({}) {loses}{then}. A request is lost if it fails or takes over {}{unsent}.",
            today.faults.len(),
            today.label,
            self.brief.today.setup.fields.slo
        );
        unwell.map(|text| Block::Text(text, Tone::Bad)).into_iter().chain([Block::Text(sum, Tone::Plain)]).collect()
    }

    pub fn describe(&self, fault: Fault) -> String {
        fault.description(&self.brief.today.setup, &self.brief.strike)
    }

    /// What all the windows have in common.
    pub fn setting(&self) -> String {
        let Brief { strike, today, .. } = self.brief;
        let rushes = listed(strike.rushes.iter().map(|&place| today.setup.events[place].kind.to_string()).unique());
        let state = match today.setup.replay() {
            Some(_) => {
                format!("the log, from {} on (calm from {})", strike.busiest.on_clock(), strike.usual.on_clock())
            }
            None => "the steady state, at the highest rate".into(),
        };
        let rushes = if rushes.is_empty() {
            rushes
        } else {
            format!(" The scenario's largest {rushes} comes at each fault's worst moment.")
        };
        format!("All but as-written and double-traffic are {} of {state}.{rushes}", strike.duration.on_clock())
    }

    pub fn comparison(&self) -> Vec<Block> {
        let Advice { today, advised, pick, seeds, tried, .. } = self.advice;
        let pick = pick.as_ref().filter(|pick| pick.label != today.label);
        let entrants = [Some(today), Some(advised), pick].into_iter().flatten().collect_vec();
        let names = [Some(format!("today: {}", today.label)), Some(ADVISED.into()), pick.map(|_| "run's pick".into())];
        let mut table = Table::new(["fault"], names.iter().flatten().map(String::as_str));
        for &fault in &today.faults {
            let cell = |entrant: &&Entrant| {
                let is_sound = entrant.runs[fault].as_ref().is_some_and(|runs| runs.highest(Metric::BadSeconds) == 0.0);
                Cell::new(show(entrant.lost(fault)), if is_sound { Tone::Plain } else { Tone::Bad })
            };
            table.rows.push([fault.name().into()].into_iter().chain(entrants.iter().map(cell)).collect());
        }
        table
            .rows
            .push(["all".into()].into_iter().chain(entrants.iter().map(|each| show(each.total()).into())).collect());
        let others = self
            .advice
            .steps
            .iter()
            .map(|step| &step.after)
            .chain(pick)
            .chain(self.advice.left_out.iter().map(|each| &each.with));
        let is_thinned = others.flat_map(|entrant| entrant.runs.values().flatten()).any(|runs| runs.runs.len() == 1);
        let method = format!(
            "Each figure is the mean of seeds {} to {}, which the search did not use.{} It tried {tried} candidates.",
            seeds.start,
            seeds.end - 1,
            if is_thinned {
                " Only today's strategy and the advice ran on them all, and the rest on the first."
            } else {
                ""
            }
        );
        let untested =
            today.faults.iter().filter(|&&fault| !files::has_gate(self.advice, fault)).map(|fault| fault.name());
        let untested = Some(listed(untested)).filter(|names| !names.is_empty());
        let untested = untested.map(|names| {
            Block::Text(format!("Not tested, since a run loaded no key that the fault strikes: {names}."), Tone::Bad)
        });
        [Block::Heading("Requests lost".into()), Block::Table(table), Block::Text(method, Tone::Faint)]
            .into_iter()
            .chain(untested)
            .collect()
    }

    pub fn still_breaks(&self) -> Vec<String> {
        let (advised, mut lines, mut minor) = (&self.advice.advised, Vec::new(), Vec::new());
        for &fault in advised.faults.iter().sorted_by_key(|&&fault| Reverse(advised.lost(fault) as u64)) {
            let Some(runs) = &advised.runs[fault] else { continue };
            let worst = runs.runs.iter().rev().max_by_key(|(row, _)| row.summary.or_zero(Metric::BadRequests) as u64);
            let Some((row, cause)) =
                worst.and_then(|(row, evidence)| Some((row, main_cause(&runs.setup, row, evidence)?)))
            else {
                continue;
            };
            if runs.highest(Metric::BadSeconds) == 0.0 {
                minor.push(format!("{} in {}", show(advised.lost(fault).max(1.0)), fault.name()));
                continue;
            }
            let stuck = if runs.lowest(Metric::Recovered) == 0.0 { " A run had not recovered by its end." } else { "" };
            let (name, share, harm) = (fault.name(), percent(score::share_lost(runs)), harm_done(row));
            lines.push(format!(
                "{name} loses {share} of its requests. In its worst run {harm}. Chiefly, they {cause}.{stuck}"
            ));
        }
        lines.extend(
            (!minor.is_empty())
                .then(|| format!("A few requests are lost, but never over 1% of a second's: {}.", listed(minor))),
        );
        if lines.is_empty() {
            vec!["Nothing: no request failed or was slow in any of these faults.".into()]
        } else {
            lines
        }
    }

    pub fn instructions(&self) -> Vec<Block> {
        let setup = &self.advice.advised.runs[Fault::AsWritten].as_ref().expect("advice has run in every fault").setup;
        vec![
            Block::Heading("To paste into the scenario".into()),
            to_paste(self.brief, &self.advice.winner),
            Block::Heading("What to build".into()),
            Block::Steps(recipe::steps(setup)),
            Block::Text(recipe::PROOF.into(), Tone::Plain),
            drawing(recipe::drill_command(setup, &self.scenario_path)),
        ]
    }

    /// One row for each fault, strategy and run.
    pub fn values(&self) -> impl Iterator<Item = Vec<Value>> {
        let Advice { today, advised, pick, steps, left_out, .. } = self.advice;
        let without = steps
            .iter()
            .filter_map(|step| if let Reason::Saves(_, rest) = &step.reason { Some(&**rest) } else { None });
        let between = steps.iter().dropping_back(1).map(|step| &step.after);
        let entrants = [today, advised].into_iter().chain(pick.iter().filter(|pick| pick.label != today.label));
        let entrants =
            entrants.chain(between).chain(without).chain(left_out.iter().map(|each| &each.with)).collect_vec();
        today.faults.iter().cartesian_product(entrants).flat_map(move |(&fault, entrant)| {
            entrant.runs[fault].iter().flat_map(|runs| &runs.runs).map(move |(row, _)| {
                let (scenario, strategy) = (self.brief.today.scenario.name().into(), entrant.label.clone());
                let mut values = summary_values(&Row { scenario, strategy, ..row.clone() });
                values.insert(1, fault.name().into());
                values
            })
        })
    }
}

pub fn columns() -> Vec<String> {
    let mut columns = summary_columns();
    columns.insert(1, "fault".into());
    columns
}
