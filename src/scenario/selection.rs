//! Which strategies run, and which checks apply to them.

use super::Fields;
use super::error::Fault;
use crate::gate::{Check, Rule, group_named_by};
use crate::strategy::{Strategy, identity};
use crate::units::words::quoted;
use itertools::Itertools;

/// The name of a probe's row unless `--label` gives another.
pub const DEFAULT_LABEL: &str = "target";

/// The command line's say in what runs and what is checked.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// In place of the file's `strategies`.
    pub strategies: Option<Vec<Strategy>>,
    /// `STRATEGY: CHECK`, or `CHECK` for every strategy.
    pub checks: Vec<String>,
    /// For a probe: the one row, in place of any strategy.
    pub label: Option<String>,
    /// Leave out the file's `[gate]`.
    pub without_gate: bool,
}

impl Selection {
    /// Settles `fields.strategies` and gives the rules. `narrowed` says that an override replaced the file's list.
    pub(super) fn apply(&self, fields: &mut Fields, narrowed: bool) -> Result<Vec<Rule>, Fault> {
        let listed = std::mem::take(&mut fields.strategies);
        if let Some((index, twin)) = listed.iter().enumerate().duplicates_by(|(_, one)| identity(one.name())).next() {
            return Err(Fault::new("", format!("`{twin}` is listed twice, in some order")).within("strategies", index));
        }
        let as_listed = |strategy: &Strategy| listed.iter().find(|one| *one == strategy).unwrap_or(strategy).clone();
        let named = self.strategies.as_ref().unwrap_or(&listed).iter().map(as_listed);
        let mut running = named.unique_by(|one| identity(one.name())).collect_vec();
        if running.is_empty() {
            return Err(Fault::new("strategies", "name at least one, or remove the line to compare all"));
        }
        let rows = match &self.label {
            Some(label) => vec![label.clone()],
            None => running.iter().map(Strategy::to_string).collect(),
        };
        let reader = RuleReader {
            rows,
            listed: &listed,
            groups: fields.keys.iter().map(|group| group.name.as_str()).collect(),
            is_probe: self.label.is_some(),
            may_skip: narrowed || self.strategies.is_some(),
        };

        let mut rules = Vec::new();
        for (subject, checks) in &fields.gate {
            let fault =
                |rest: &[String], message| Fault { path: [&["gate".into(), subject.clone()], rest].concat(), message };
            let (subject, skipped) = reader.subject(subject, true).map_err(|message| fault(&[], message))?;
            for (index, check) in checks.iter().enumerate() {
                let check = reader.check(check, skipped).map_err(|message| fault(&[index.to_string()], message))?;
                rules.push(Rule { subject: subject.clone(), check, skipped });
            }
        }
        if self.without_gate {
            rules.clear();
        }
        // What is left of `fields` is shown as the effective scenario, and must be valid by itself.
        fields.gate.retain(|subject, _| !self.without_gate && matches!(reader.subject(subject, true), Ok((_, false))));
        for text in &self.checks {
            rules.extend(
                reader
                    .option(text)
                    .map_err(|message| Fault::new("", format!("--check {}: {message}", quoted(text))))?,
            );
        }
        for other in rules.iter().filter(|rule| !rule.skipped).filter_map(|rule| rule.check.relative_to.as_ref()) {
            let other: Strategy = other.parse().expect("it was checked");
            if !running.contains(&other) {
                running.push(other);
            }
        }
        fields.strategies = running;
        Ok(rules)
    }
}

struct RuleReader<'a> {
    rows: Vec<String>,
    listed: &'a [Strategy],
    groups: Vec<&'a str>,
    is_probe: bool,
    /// Whether the command line left strategies out, so that checks of absent ones are no mistake.
    may_skip: bool,
}

impl RuleReader<'_> {
    /// The row that `name` means, and whether its checks are skipped.
    fn subject(&self, name: &str, in_file: bool) -> Result<(String, bool), String> {
        let name = name.trim();
        if let Some(row) = self.rows.iter().find(|row| identity(row) == identity(name)) {
            return Ok((row.clone(), false));
        }
        // One file may hold the checks of `run` and those of `probe`.
        match (name.parse::<Strategy>(), self.is_probe) {
            (Ok(strategy), true) if in_file => Ok((strategy.to_string(), true)),
            (_, true) => {
                Err(format!("the probe's row is {}, not {}: see --label", quoted(&self.rows[0]), quoted(name)))
            }
            (Ok(strategy), false) if self.may_skip && in_file => Ok((strategy.to_string(), true)),
            (Ok(strategy), false) if self.may_skip => {
                Err(format!("`{strategy}` does not run, so this check would judge nothing: add it to --strategy"))
            }
            (Ok(strategy), false) => {
                Err(format!("`{strategy}` is not among `strategies`, so its checks would never run: add it"))
            }
            (Err(_), false) if in_file && name == DEFAULT_LABEL => Ok((name.into(), true)),
            (Err(message), false) => Err(message),
        }
    }

    fn check(&self, text: &str, skipped: bool) -> Result<Check, String> {
        let mut check = Check::parse(text, &self.groups)?;
        if let Some(other) = &mut check.relative_to {
            if self.is_probe && !skipped {
                return Err(format!("a probe has one row, so it cannot compare with `{other}`"));
            }
            let strategy: Strategy = other.parse()?;
            *other = self.listed.iter().find(|one| **one == strategy).unwrap_or(&strategy).to_string();
        }
        Ok(check)
    }

    fn option(&self, text: &str) -> Result<Vec<Rule>, String> {
        // A label and a key group's name may both hold a colon.
        let mut splits = text.match_indices(':').map(|(at, _)| (&text[..at], &text[at + 1..]));
        let known = splits.find(|(subject, _)| self.subject(subject, false).is_ok());
        let split =
            known.or_else(|| text.split_once(':').filter(|_| group_named_by(text.trim(), &self.groups).is_none()));
        let (subjects, check) = match split {
            Some((subject, check)) => (vec![self.subject(subject, false)?.0], check),
            None => (self.rows.clone(), text),
        };
        let rule = |subject| Ok(Rule { subject, check: self.check(check, false)?, skipped: false });
        subjects.into_iter().map(rule).collect()
    }
}
