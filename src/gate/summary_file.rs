//! Reads a `summary.csv`, also after a spreadsheet or an editor has saved it.

use super::regression::required_metrics;
use crate::metrics::{Gap, Metric, Row, Summary, Unit};
use crate::strategy::identity;
use crate::units::text::{from_cell, read_text};
use crate::units::words::{listed, printable, quoted};
use csv::{ReaderBuilder, StringRecord};
use itertools::Itertools;
use std::{collections::HashMap, path::Path};

const MOST_BYTES: u64 = 512 << 20;
/// Spreadsheets may put a title or a `sep=` line above the header.
const HEADER_WITHIN: usize = 20;

pub fn read_summary(path: &Path) -> Result<Vec<Row>, String> {
    let text = read_text(path, MOST_BYTES)?;
    parse(&text).map_err(|(line, cause)| {
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        printable(&format!("{}{line}: {cause}", path.display()))
    })
}

type Problem = (Option<u64>, String);

fn line_of(record: &StringRecord) -> Option<u64> {
    record.position().map(csv::Position::line)
}

/// Flexible records of valid UTF-8 in memory cannot fail to be read.
fn records(text: &str, delimiter: u8) -> impl Iterator<Item = StringRecord> {
    let reader =
        ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    reader.into_records().flatten()
}

fn parse(text: &str) -> Result<Vec<Row>, Problem> {
    for delimiter in [b',', b';', b'\t', b'|'] {
        let is_header = |record: &StringRecord| record.iter().any(|cell| cell.trim().eq_ignore_ascii_case("strategy"));
        let Some((place, header)) = records(text, delimiter).take(HEADER_WITHIN).find_position(is_header) else {
            continue;
        };
        let columns = Columns::find(&header).map_err(|cause| (line_of(&header), cause))?;
        // Files that were joined repeat their header.
        let is_row =
            |record: &StringRecord| record.iter().any(|cell| !cell.trim().is_empty()) && !record.iter().eq(&header);
        let rows = || records(text, delimiter).skip(place + 1).filter(is_row);
        let shown =
            rows().find_map(|row| columns.metrics.iter().find_map(|&(_, at)| DecimalMark::shown_by(row.get(at)?)));
        return columns.rows(rows(), DecimalMark(shown.or((delimiter == b',').then_some('.'))));
    }
    Err((None, "this is not a summary.csv: it has no header with a `strategy` column".into()))
}

struct Columns {
    scenario: usize,
    strategy: usize,
    seed: usize,
    metrics: Vec<(Metric, usize)>,
    width: usize,
}

impl Columns {
    fn find(header: &StringRecord) -> Result<Self, String> {
        let find = |name: &str| {
            let places =
                header.iter().positions(|cell| cell.trim().replace([' ', '-'], "_").eq_ignore_ascii_case(name));
            places.at_most_one().map_err(|_| format!("there are two `{name}` columns: remove one"))
        };
        let needed = ["scenario", "strategy", "seed"]
            .map(String::from)
            .into_iter()
            .chain(required_metrics().map(Metric::column));
        let missing = needed.filter(|name| find(name) == Ok(None)).collect_vec();
        if !missing.is_empty() {
            return Err(format!(
                "this is not a whole summary.csv: it lacks {}",
                listed(missing.iter().map(|name| format!("`{name}`")))
            ));
        }
        let place = |name| find(name).map(Option::unwrap_or_default);
        let metrics =
            Metric::ALL.iter().filter_map(|&metric| find(&metric.column()).map(|at| Some((metric, at?))).transpose());
        Ok(Self {
            scenario: place("scenario")?,
            strategy: place("strategy")?,
            seed: place("seed")?,
            metrics: metrics.try_collect()?,
            width: header.len(),
        })
    }

    fn rows(&self, records: impl Iterator<Item = StringRecord>, mark: DecimalMark) -> Result<Vec<Row>, Problem> {
        let (mut rows, mut lines) = (Vec::new(), Vec::new());
        for record in records {
            rows.push(self.row(&record, mark).map_err(|cause| (line_of(&record), cause))?);
            lines.push(line_of(&record));
        }
        let spellings = rows.iter().map(|row| &row.strategy).unique();
        let identities: HashMap<_, _> = spellings.map(|label| (label, identity(label))).collect();
        let mut twins =
            rows.iter().zip(lines).duplicates_by(|(row, _)| (&row.scenario, &identities[&row.strategy], row.seed));
        if let Some((row, line)) = twins.next() {
            return Err((
                line,
                format!("{} with seed {} is here twice: remove one row", quoted(&row.strategy), row.seed),
            ));
        }
        if rows.is_empty() { Err((None, "there are no rows under the header".into())) } else { Ok(rows) }
    }

    fn row(&self, record: &StringRecord, mark: DecimalMark) -> Result<Row, String> {
        if record.iter().skip(self.width).any(|cell| !cell.trim().is_empty()) {
            return Err("this row has more cells than the header: a comma in a number may have split it".into());
        }
        let cell = |at: usize| {
            record.get(at).map(str::trim).ok_or("this row has fewer cells than the header: is the file cut short?")
        };
        let name = |at, column| match from_cell(cell(at)?) {
            "" => Err(format!("`{column}` is empty")),
            name => Ok(name.to_string()),
        };
        let (scenario, strategy) = (name(self.scenario, "scenario")?, name(self.strategy, "strategy")?);
        let seed = cell(self.seed)?;
        let whole = || mark.number(seed).ok().filter(|seed| seed.fract() == 0.0).map(|seed| seed as u64);
        let seed = seed
            .parse()
            .ok()
            .or_else(whole)
            .ok_or_else(|| format!("`seed`: {} is not a whole number", quoted(seed)))?;
        let mut summary = Summary::default();
        for &(metric, at) in &self.metrics {
            let text = cell(at)?;
            summary[metric] =
                value(metric, text, mark).map_err(|why| format!("`{}`: {} {why}", metric.column(), quoted(text)))?;
        }
        // These are measured in every mode, so an empty one is damage, and would switch off part of the gate.
        let always = [Metric::DbQueries, Metric::DbPeakLoad, Metric::BadSeconds, Metric::Recovered];
        match always.into_iter().find(|&metric| summary[metric].is_none()) {
            Some(metric) => Err(format!("`{}` is empty", metric.column())),
            None => {
                let gap = (!summary.is_tested()).then_some(Gap::Unrecorded);
                Ok(Row { scenario, strategy, seed, summary, groups: Vec::new(), gap })
            }
        }
    }
}

fn value(metric: Metric, text: &str, mark: DecimalMark) -> Result<Option<f64>, &'static str> {
    let value = match (metric.unit(), text.strip_suffix('%')) {
        _ if text.is_empty() => return Ok(None),
        (Unit::Flag, _) => match text.to_lowercase().as_str() {
            "true" | "1" | "yes" => 1.0,
            "false" | "0" | "no" => 0.0,
            _ => return Err("is not true or false"),
        },
        (Unit::Ratio, Some(percent)) => mark.number(percent.trim())? / 100.0,
        _ => mark.number(text)?,
    };
    match metric.unit() {
        Unit::Count if value.fract() != 0.0 => Err("is not a whole number: save the file without thousands separators"),
        Unit::Ratio if value > 1.0 => Err("is above 1, and this is a ratio"),
        _ => Ok(Some(value)),
    }
}

/// Which of `.` and `,` the file puts before decimals, if its numbers show that. The other then groups thousands.
#[derive(Clone, Copy)]
struct DecimalMark(Option<char>);

impl DecimalMark {
    /// The one mark with which this cell is a number, if only one fits.
    fn shown_by(cell: &str) -> Option<char> {
        let fits = |&mark: &char| read_number(cell.trim().trim_end_matches(['%', ' ']), mark).is_some();
        cell.contains(['.', ',']).then(|| ['.', ','].into_iter().filter(fits).exactly_one().ok())?
    }

    fn number(self, text: &str) -> Result<f64, &'static str> {
        let number = read_number(text, self.0.unwrap_or('.'));
        match number.ok_or("is not a plain number, zero or more, with the same decimal mark as the rest")? {
            number if self.0.is_some() || read_number(text, ',') == Some(number) => Ok(number),
            _ => Err("could have decimals or thousands: save the file with commas between cells"),
        }
    }
}

fn read_number(text: &str, mark: char) -> Option<f64> {
    let separators = [if mark == '.' { ',' } else { '.' }, ' ', '\u{a0}', '\u{202f}', '\''];
    let (whole, decimals) = text.split_once(mark).unwrap_or((text, ""));
    let number = match whole.split_once(separators) {
        None if mark == '.' => text.parse(),
        Some((first, rest))
            if !(1..=3).contains(&first.len())
                || first == "0"
                || rest.split(separators).any(|group| group.len() != 3) =>
        {
            return None;
        }
        _ => format!("{}.{decimals}", whole.replace(separators, "")).parse().or_else(|_| text.parse()),
    };
    number.ok().filter(|number: &f64| number.is_finite() && *number >= 0.0).map(f64::abs)
}
