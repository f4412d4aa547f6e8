//! Checks such as `p99 < 300ms` and `db_queries <= 1% of none`.

use crate::metrics::{Metric, Row, Unit};
use crate::strategy::Strategy;
use crate::units::words::{printable, quoted};
use crate::units::{Share, Time};
use std::{cmp::Ordering, fmt, str::FromStr};

#[derive(Clone, Debug)]
pub struct Check {
    pub metric: Metric,
    /// How the value may stand to the limit.
    allowed: &'static [Ordering],
    limit: Limit,
    text: String,
}

#[derive(Clone, Debug)]
enum Limit {
    Fixed(f64),
    ShareOf(Share, Strategy),
}

const OPERATORS: [(&str, &[Ordering]); 5] = [
    ("<", &[Ordering::Less]),
    ("<=", &[Ordering::Less, Ordering::Equal]),
    ("==", &[Ordering::Equal]),
    (">=", &[Ordering::Greater, Ordering::Equal]),
    (">", &[Ordering::Greater]),
];

impl Check {
    pub fn refers_to(&self) -> Option<&Strategy> {
        if let Limit::ShareOf(_, other) = &self.limit { Some(other) } else { None }
    }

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
}

impl FromStr for Check {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let is_sign = |c: char| "<>=!≤≥".contains(c);
        let (name, rest) = text.split_at(text.find(is_sign).unwrap_or(text.len()));
        let (operator, limit) = rest.split_at(rest.find(|c| !is_sign(c)).unwrap_or(rest.len()));
        let is_alone = operator.is_empty();
        let metric: Metric = if is_alone { name.split(' ').next().unwrap_or(name) } else { name.trim() }.parse()?;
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
        Ok(Self { metric, allowed, limit: read_limit(metric, limit)?, text: printable(text) })
    }
}

fn read_limit(metric: Metric, text: &str) -> Result<Limit, String> {
    if let Some((share, other)) = text.split_once(" of ").filter(|_| metric.unit() != Unit::Flag) {
        return Ok(Limit::ShareOf(share.parse()?, other.parse()?));
    }
    let number = text.replace('_', "").parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0);
    let (value, wanted) = match metric.unit() {
        Unit::Millis => return text.parse::<Time>().map(|time| Limit::Fixed(time.as_millis())),
        Unit::Count => (number, "a count: give a plain number, or a share of another strategy such as \"5% of none\""),
        Unit::Ratio => {
            let ratio = text.parse().map(Share::ratio).ok().or(number.filter(|number| *number < 1.0));
            (ratio.filter(|ratio| *ratio <= 1.0), "a ratio: give a share up to 100%, such as \"0.1%\"")
        }
        Unit::Flag => (text.to_lowercase().parse::<bool>().ok().map(f64::from), "true or false"),
    };
    value
        .map(Limit::Fixed)
        .ok_or_else(|| format!("{} does not fit `{}`, which is {wanted}", quoted(text), metric.name()))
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

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Passed,
    Failed,
    Skipped,
}

/// A rule's result in its worst run.
#[derive(Clone, Debug)]
pub struct Judgement {
    pub rule: Rule,
    pub standing: Standing,
    pub measured: Option<f64>,
    pub limit: Option<f64>,
    pub seed: Option<u64>,
}

impl Rule {
    /// It passes only if there are runs, and it holds in each.
    pub fn judge(&self, rows: &[Row]) -> Judgement {
        let Self { check, subject, skipped } = self;
        let standing = if *skipped { Standing::Skipped } else { Standing::Failed };
        let unjudged = Judgement { rule: self.clone(), standing, measured: None, limit: None, seed: None };
        let others: Vec<&Row> =
            rows.iter().filter(|row| row.strategy.parse().ok().as_ref() == check.refers_to()).collect();
        let runs = rows.iter().filter(|row| !skipped && row.strategy == *subject).map(|row| {
            let limit = match &check.limit {
                Limit::Fixed(limit) => Some(*limit),
                Limit::ShareOf(share, _) => {
                    let other = others.iter().find(|other| other.seed == row.seed);
                    other.and_then(|other| other.summary[check.metric]).map(|value| value * share.percent / 100.0)
                }
            };
            let measured = row.summary[check.metric];
            let both = measured.zip(limit);
            let failed = !both.is_some_and(|(value, limit)| check.holds(value, limit));
            (
                failed,
                both.map_or(f64::INFINITY, |(value, limit)| check.badness(value, limit)),
                measured,
                limit,
                row.seed,
            )
        });
        match runs.min_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1))) {
            Some((failed, _, measured, limit, seed)) => {
                let standing = if failed { Standing::Failed } else { Standing::Passed };
                Judgement { standing, measured, limit, seed: Some(seed), ..unjudged }
            }
            None => unjudged,
        }
    }
}
