//! Checks such as `p99 < 300ms`, `checkout.error_rate < 1%` and `db_queries <= 1% of none`.

use super::Standing;
use crate::metrics::{Gap, Metric, Row, Summary, Unit, Untested};
use crate::units::words::{listed, name_at_start, printable, quoted, unknown};
use crate::units::{Share, Time};
use std::{cmp::Ordering, collections::HashMap, fmt};

#[derive(Clone, Debug)]
pub struct Check {
    pub metric: Metric,
    /// The key group that it is about, if not the whole run.
    group: Option<String>,
    /// How the value may stand to the limit.
    allowed: &'static [Ordering],
    limit: f64,
    /// If there is one, `limit` is a percentage of this strategy's value.
    pub relative_to: Option<String>,
    text: String,
}

const OPERATORS: [(&str, &[Ordering]); 5] = [
    ("<", &[Ordering::Less]),
    ("<=", &[Ordering::Less, Ordering::Equal]),
    ("==", &[Ordering::Equal]),
    (">=", &[Ordering::Greater, Ordering::Equal]),
    (">", &[Ordering::Greater]),
];

impl Check {
    fn holds(&self, value: f64, limit: f64) -> bool {
        // 7% of 100 must equal 7, which in binary it does not quite.
        let equal = (value - limit).abs() <= 1e-13 * limit.abs();
        self.allowed.contains(&if equal { Ordering::Equal } else { value.total_cmp(&limit) })
    }

    /// How far a value is toward failing, or beyond it.
    fn badness(&self, value: f64, limit: f64) -> f64 {
        match self.allowed[0] {
            Ordering::Less => value - limit,
            Ordering::Equal => (value - limit).abs(),
            Ordering::Greater => limit - value,
        }
    }

    fn value_in(&self, row: &Row) -> Option<f64> {
        self.figures_in(row)?[self.metric]
    }

    fn figures_in<'a>(&self, row: &'a Row) -> Option<&'a Summary> {
        self.group.as_ref().map_or(Some(&row.summary), |name| row.group(name))
    }

    /// What keeps a run from saying anything about this check.
    fn gap_in(&self, row: &Row) -> Option<Gap> {
        let is_idle = self.figures_in(row).is_none_or(|figures| figures[Metric::Requests] == Some(0.0));
        row.gap.clone().or(is_idle.then_some(Gap::NoRequestForGroup))
    }

    /// What keeps a run from proving this check, though it could still refute it.
    fn doubt_in(&self, row: &Row) -> Option<Gap> {
        let figures = self.figures_in(row)?;
        if figures[Metric::Tested] == Some(0.0) {
            return Some(Gap::of_groups(Untested::NeverLoaded, self.group.clone()));
        }
        (self.metric.is_latency() && figures.or_zero(Metric::ErrorRate) > 0.5).then_some(Gap::MostRequestsFailed)
    }

    /// `groups` has the names of the scenario's key groups.
    pub fn parse(text: &str, groups: &[&str]) -> Result<Self, String> {
        let text = text.trim();
        let group = name_at_start(text, groups).map(|group| groups[group]).filter(|&group| group != text);
        let own = group.map_or(text, |group| &text[group.len() + 1..]);
        let is_sign = |c: char| "<>=!≤≥".contains(c);
        let (name, rest) = own.split_at(own.find(is_sign).unwrap_or(own.len()));
        let (operator, limit) = rest.split_at(rest.find(|c| !is_sign(c)).unwrap_or(rest.len()));
        let is_alone = operator.is_empty();
        let metric = read_metric(if is_alone { name.split(' ').next().unwrap_or(name) } else { name.trim() }, groups)?;
        if group.is_some() && !Metric::OF_GROUP.contains(&metric) {
            return Err(format!(
                "a key group has no `{}`, only {}",
                metric.name(),
                listed(Metric::OF_GROUP.map(Metric::name))
            ));
        }
        let (operator, limit) = match is_alone {
            true if metric.unit() == Unit::Flag && name.len() == metric.name().len() => ("==", "true"),
            true => return Err(format!("{} needs an operator and a limit, as in \"p99 < 300ms\"", quoted(text))),
            false => (operator, limit.trim()),
        };
        let Some(&(_, allowed)) = OPERATORS.iter().find(|(known, _)| *known == operator) else {
            return Err(format!("{} is not an operator: use <, <=, ==, >= or >", quoted(operator)));
        };
        if metric.unit() == Unit::Flag && operator != "==" {
            return Err(format!("`{0}` is true or false: write \"{0}\" or \"{0} == false\"", metric.name()));
        }
        let (limit, relative_to) = match limit.split_once(" of ").filter(|_| metric.unit() != Unit::Flag) {
            Some((share, other)) => (share.parse::<Share>()?.percent, Some(other.trim().into())),
            None => (read_limit(metric, limit)?, None),
        };
        Ok(Self { metric, group: group.map(Into::into), allowed, limit, relative_to, text: printable(text) })
    }
}

fn read_metric(name: &str, groups: &[&str]) -> Result<Metric, String> {
    name.parse().map_err(|cause| match name.rsplit_once('.') {
        Some((group, metric)) if metric.parse::<Metric>().is_ok() => unknown("key group", group, groups, &[]),
        _ => cause,
    })
}

fn read_limit(metric: Metric, text: &str) -> Result<f64, String> {
    let number = text.replace('_', "").parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0);
    let (value, wanted) = match metric.unit() {
        Unit::Millis => return text.parse().map(Time::as_millis),
        Unit::Count => (number, "a count: give a plain number, or a share of another strategy such as \"5% of none\""),
        Unit::Ratio => {
            let ratio = text.parse().map(Share::ratio).ok().or(number.filter(|number| *number < 1.0));
            (ratio.filter(|ratio| *ratio <= 1.0), "a ratio: give a share up to 100%, such as \"0.1%\"")
        }
        Unit::Flag => (text.to_lowercase().parse::<bool>().ok().map(f64::from), "true or false"),
    };
    value.ok_or_else(|| format!("{} does not fit `{}`, which is {wanted}", quoted(text), metric.name()))
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// A check of one strategy.
#[derive(Clone, Debug)]
pub struct Rule {
    pub subject: String,
    pub check: Check,
    /// The strategy was left out of this run.
    pub skipped: bool,
}

/// A rule's result in its worst run.
#[derive(Clone, Debug)]
pub struct Judgement {
    pub rule: Rule,
    pub standing: Standing,
    pub measured: Option<f64>,
    pub limit: Option<f64>,
    pub seed: Option<u64>,
    /// The strategy that was not tested, and why.
    pub gap: Option<(String, Gap)>,
}

impl Rule {
    /// It passes only if there are runs, and each was tested and holds it.
    pub fn judge(&self, rows: &[Row]) -> Judgement {
        let Self { check, subject, skipped } = self;
        let others = rows.iter().filter(|row| check.relative_to.as_ref() == Some(&row.strategy));
        let others: HashMap<u64, &Row> = others.map(|row| (row.seed, row)).collect();
        let judge_run = |row: &Row| {
            let other = others.get(&row.seed).copied();
            let limit = match check.relative_to {
                Some(_) => other.and_then(|other| check.value_in(other)).map(|value| value * check.limit / 100.0),
                None => Some(check.limit),
            };
            let measured = check.value_in(row);
            let gap = [row].into_iter().chain(other).find_map(|row| Some((row.strategy.clone(), check.gap_in(row)?)));
            let holds = measured.zip(limit).is_some_and(|(value, limit)| check.holds(value, limit));
            let gap = gap.or_else(|| Some((row.strategy.clone(), check.doubt_in(row).filter(|_| holds)?)));
            let standing = match holds {
                _ if gap.is_some() => Standing::NotTested,
                true => Standing::Passed,
                false => Standing::Failed,
            };
            Judgement { rule: self.clone(), standing, measured, limit, seed: Some(row.seed), gap }
        };
        let badness = |run: &Judgement| run.measured.zip(run.limit).map_or(f64::INFINITY, |(a, b)| check.badness(a, b));
        let runs = rows.iter().filter(|row| !skipped && row.strategy == *subject).map(judge_run);
        let worst = runs.min_by(|a, b| b.standing.cmp(&a.standing).then(badness(b).total_cmp(&badness(a))));
        let standing = if *skipped { Standing::Skipped } else { Standing::Failed };
        worst.unwrap_or_else(|| Judgement {
            rule: self.clone(),
            standing,
            measured: None,
            limit: None,
            seed: None,
            gap: None,
        })
    }
}
