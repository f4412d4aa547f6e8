//! Which strategies run, and which checks apply to them.

use super::error::FieldError;
use super::{Setup, variants};
use crate::gate::{Check, Rule};
use crate::strategy::{Strategy, identity};
use crate::units::words::{name_at_start, quoted};
use itertools::Itertools;
use std::collections::BTreeMap;

/// The name of a probe's row unless `--label` gives another.
pub const DEFAULT_LABEL: &str = "target";

/// The command line's say in what runs and what is checked.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// In place of the file's `strategies`.
    pub strategies: Option<Vec<String>>,
    /// `STRATEGY: CHECK`, or `CHECK` for every strategy.
    pub checks: Vec<String>,
    /// For a probe: the one row, in place of any strategy.
    pub label: Option<String>,
    /// Leave out the file's `[gate]`.
    pub without_gate: bool,
    /// A baseline will judge the rows, so the file's gate need not.
    pub has_baseline: bool,
}

pub(super) struct Selected {
    pub setups: Vec<Setup>,
    /// So many of them were asked for. The rest run for the checks.
    pub asked: usize,
    pub rules: Vec<Rule>,
    /// The part of the file's `[gate]` that applies.
    pub gate: BTreeMap<String, Vec<String>>,
}

impl Selection {
    /// `plain` is the scenario with no defence, and `common` its values. `narrowed` says that an override replaced the file's `strategies`.
    pub(super) fn apply(
        &self,
        plain: &Setup,
        common: &toml::Table,
        variants: &[Setup],
        narrowed: bool,
    ) -> Result<Selected, FieldError> {
        let mut names = Names { plain, common, variants, listed: Vec::new() };
        let by_default =
            || Strategy::DEFAULTS.into_iter().chain(variants.iter().map(Setup::name)).map(String::from).collect();
        for (index, name) in plain.fields.strategies.clone().unwrap_or_else(by_default).iter().enumerate() {
            let refuse = |cause| FieldError::new("", cause).within("strategies", index);
            if find(&names.listed, name).is_some() {
                return Err(refuse(format!("`{name}` is listed twice, in some order")));
            }
            names.listed.push(names.resolve(name).map_err(refuse)?);
        }
        let mut setups = match &self.strategies {
            Some(asked) => {
                let asked = asked.iter().unique_by(|name| identity(name)).map(|name| names.resolve(name));
                asked.collect::<Result<_, _>>().map_err(|cause| FieldError::new("", format!("--strategy: {cause}")))?
            }
            None => names.listed.clone(),
        };
        if setups.is_empty() {
            return Err(FieldError::new("strategies", "name at least one, or remove the line to compare all"));
        }
        if let Some(label) = &self.label {
            setups = vec![plain.labelled(label)];
        }
        let (asked, may_skip) = (setups.len(), narrowed || self.strategies.is_some());
        if may_skip && !self.without_gate && !self.has_baseline && self.label.is_none() {
            // A gate must judge something. A name that does not resolve is reported below.
            let gated = plain.fields.gate.iter().filter(|(_, checks)| !checks.is_empty());
            let gated = gated
                .filter_map(|(name, _)| names.resolve(name).ok())
                .unique_by(|setup| identity(setup.name()))
                .collect_vec();
            if gated.iter().all(|setup| find(&setups, setup.name()).is_none()) {
                setups.extend(gated);
            }
        }
        let reader = RuleReader { names, rows: setups.clone(), asked, is_probe: self.label.is_some(), may_skip };

        let (mut rules, mut gate) = (Vec::new(), BTreeMap::new());
        for (name, checks) in &plain.fields.gate {
            let error = |rest: &[String], message| FieldError {
                path: [&["gate".into(), name.clone()], rest].concat(),
                message,
            };
            let (subject, skipped) = reader.subject_in_file(name).map_err(|message| error(&[], message))?;
            for (index, check) in checks.iter().enumerate() {
                rules.push(
                    reader.rule(&subject, check, skipped).map_err(|message| error(&[index.to_string()], message))?,
                );
            }
            gate.extend((!skipped).then(|| (name.clone(), checks.clone())));
        }
        if self.without_gate {
            (rules, gate) = Default::default();
        }
        for text in &self.checks {
            rules.extend(
                reader
                    .option(text)
                    .map_err(|cause| FieldError::new("", format!("--check {}: {cause}", quoted(text))))?,
            );
        }
        for other in rules.iter().filter(|rule| !rule.skipped).filter_map(|rule| rule.check.relative_to.as_ref()) {
            if find(&setups, other).is_none() {
                setups.extend(reader.names.resolve(other));
            }
        }
        Ok(Selected { setups, asked, rules, gate })
    }
}

fn find<'a>(setups: &'a [Setup], name: &str) -> Option<&'a Setup> {
    let name = identity(name);
    setups.iter().find(|setup| identity(setup.name()) == name)
}

/// What the names in one scenario stand for.
struct Names<'a> {
    plain: &'a Setup,
    common: &'a toml::Table,
    variants: &'a [Setup],
    listed: Vec<Setup>,
}

impl Names<'_> {
    /// A strategy that the file lists keeps the file's spelling.
    fn resolve(&self, name: &str) -> Result<Setup, String> {
        if let Some(known) = find(&self.listed, name).or_else(|| find(self.variants, name)) {
            return Ok(known.clone());
        }
        let names = self.variants.iter().map(Setup::name).collect_vec();
        variants::resolve_undeclared(name, self.plain, self.common, &names)
    }
}

struct RuleReader<'a> {
    names: Names<'a>,
    rows: Vec<Setup>,
    /// So many of the rows were asked for. The rest run only for the file's gate.
    asked: usize,
    is_probe: bool,
    /// Whether the command line left strategies out, so that the file's checks of absent ones are no mistake.
    may_skip: bool,
}

impl RuleReader<'_> {
    fn row(&self, name: &str) -> Result<&Setup, String> {
        find(&self.rows, name).ok_or_else(|| match self.names.resolve(name) {
            _ if self.is_probe => {
                format!("the probe's row is {}, not {}: see --label", quoted(self.rows[0].name()), quoted(name.trim()))
            }
            Ok(setup) if self.may_skip => {
                format!("`{}` does not run, so this check would judge nothing: add it to --strategy", setup.name())
            }
            Ok(setup) => format!("`{}` is not among `strategies`, so its checks would never run: add it", setup.name()),
            Err(cause) => cause,
        })
    }

    /// What a name under `[gate]` means, and whether its checks are skipped. One file may hold the checks of `run` and
    /// those of `probe`.
    fn subject_in_file(&self, name: &str) -> Result<(Setup, bool), String> {
        self.row(name).map(|row| (row.clone(), false)).or_else(|cause| match self.names.resolve(name) {
            Ok(setup) if self.is_probe || self.may_skip => Ok((setup, true)),
            Err(_) if !self.is_probe && name.trim() == DEFAULT_LABEL => {
                Ok((self.names.plain.labelled(DEFAULT_LABEL), true))
            }
            _ => Err(cause),
        })
    }

    fn rule(&self, subject: &Setup, text: &str, skipped: bool) -> Result<Rule, String> {
        let mut check = Check::parse(text, &subject.group_names())?;
        if let Some(other) = &mut check.relative_to {
            if self.is_probe && !skipped {
                return Err(format!("a probe has one row, so it cannot compare with `{other}`"));
            }
            *other = find(&self.rows, other).cloned().map_or_else(|| self.names.resolve(other), Ok)?.strategy.name;
        }
        Ok(Rule { subject: subject.name().into(), check, skipped })
    }

    fn option(&self, text: &str) -> Result<Vec<Rule>, String> {
        // A label and a key group's name may both hold a colon.
        let mut splits = text.match_indices(':').map(|(at, _)| (&text[..at], &text[at + 1..]));
        let is_about_group = name_at_start(text.trim(), &self.rows[0].group_names()).is_some();
        match splits.find(|(subject, _)| self.row(subject).is_ok()).or(text.split_once(':').filter(|_| !is_about_group))
        {
            Some((subject, check)) => Ok(vec![self.rule(self.row(subject)?, check, false)?]),
            None => self.rows[..self.asked].iter().map(|row| self.rule(row, text, false)).collect(),
        }
    }
}
