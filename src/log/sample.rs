//! The names of a file's fields, and their values in its first requests.

use super::delimited::Cells;
use super::dialects::{ANY, KNOWN};
use super::format::{Format, Names};
use super::json;
use super::lines::each_line;
use itertools::Itertools;
use std::collections::HashMap;
use std::path::Path;

const ROWS: usize = 1_000;
/// A header comes within this many lines, after any title.
const BEFORE_HEADER: usize = 50;
/// So many of a server's own messages may come before its first request.
const BEFORE_REQUESTS: usize = 1_000_000;

#[derive(Default)]
pub struct Sample {
    names: Vec<String>,
    rows: Vec<HashMap<String, String>>,
}

/// Names are compared without their case, spaces and punctuation, but a dot leads into an object.
pub fn plain(name: &str) -> String {
    name.chars().filter(|&letter| letter.is_alphanumeric() || letter == '.').flat_map(char::to_lowercase).collect()
}

impl Sample {
    /// `None` if the file has no request. A table without a header has no names.
    pub fn take(path: &Path, format: Format, given: &Names) -> Result<Option<Self>, String> {
        let usual = KNOWN.iter().chain([&ANY]).flat_map(|dialect| dialect.key.split(' '));
        let keys = given.key.as_deref().map_or(usual.map(plain).collect_vec(), |key| vec![plain(key)]);
        let is_key = |name: &str| keys.contains(&plain(name));
        let (mut sample, mut lines, mut others, mut cells) = (Self::default(), 0, 0, None::<Cells>);
        each_line(path, |_, line| {
            lines += 1;
            if format == Format::Json {
                match json::flattened(&json::unwrapped(line)) {
                    Some(row) if row.keys().any(|name| is_key(name)) => sample.add(row),
                    Some(_) => others += 1,
                    None => {}
                }
                return Ok(sample.rows.len() < ROWS && others < BEFORE_REQUESTS && lines - others < 2 * ROWS);
            }
            let Some(cells) = &mut cells else {
                cells = Cells::of_header(line, format)
                    .filter(|header| header.count() > 1 && header.texts().any(|name| is_key(&name)));
                sample.names = cells.iter().flat_map(Cells::texts).collect();
                return Ok(lines < BEFORE_HEADER);
            };
            if cells.split_row(line) {
                sample
                    .rows
                    .push(sample.names.iter().cloned().zip(cells.texts()).collect_vec().into_iter().rev().collect());
            }
            Ok(sample.rows.len() < ROWS)
        })?;
        let lacks_header = format != Format::Json && lines > 0 && cells.is_none();
        Ok(Some(sample).filter(|sample| !sample.rows.is_empty() || lacks_header))
    }

    fn add(&mut self, row: HashMap<String, String>) {
        let new = row.keys().filter(|name| !self.names.contains(name)).cloned().sorted().collect_vec();
        self.names.extend(new);
        self.rows.push(row);
    }

    /// The file's own spelling of a name, or of two with `+` between.
    pub fn find(&self, name: &str) -> Option<String> {
        let one = |name: &str| {
            self.names
                .iter()
                .find(|own| *own == name)
                .or_else(|| self.names.iter().find(|own| plain(own) == plain(name)))
        };
        match self.split(name) {
            (Some(date), time) => Some(format!("{}+{}", one(&date)?, one(&time)?)),
            (None, _) => one(name).cloned(),
        }
    }

    /// Those of these names that it has.
    pub fn all_of(&self, names: &'static str) -> impl Iterator<Item = String> {
        names.split_whitespace().filter_map(|name| self.find(name))
    }

    pub fn first_of(&self, names: &'static str) -> Option<String> {
        self.all_of(names).next()
    }

    /// Into the date's name, if that is apart, and the time's.
    pub fn split(&self, name: &str) -> (Option<String>, String) {
        match name.split_once('+').filter(|_| self.names.iter().all(|own| own != name)) {
            Some((date, time)) => (Some(date.into()), time.into()),
            None => (None, name.into()),
        }
    }

    fn value(&self, row: &HashMap<String, String>, name: &str) -> Option<String> {
        let (date, time) = self.split(name);
        let parts: Option<Vec<_>> = date.iter().chain([&time]).map(|name| row.get(name).map(String::as_str)).collect();
        Some(parts?.join(" ")).filter(|value| !["", "-"].contains(&value.trim()))
    }

    /// Those that are not empty.
    pub fn values(&self, name: &str) -> Vec<String> {
        self.rows.iter().filter_map(|row| self.value(row, name)).collect()
    }

    pub fn pairs(&self, one: &str, other: &str) -> impl Iterator<Item = (String, String)> {
        self.rows.iter().filter_map(move |row| self.value(row, one).zip(self.value(row, other)))
    }

    /// Its first value with the letters and digits hidden, since it may be a key.
    pub fn shape_of(&self, name: &str) -> String {
        let hide = |letter: char| {
            if letter.is_numeric() {
                '9'
            } else if letter.is_alphabetic() {
                'a'
            } else {
                letter
            }
        };
        let shape: String =
            self.values(name).first().map(|value| value.chars().take(40).map(hide).collect()).unwrap_or_default();
        crate::units::words::quoted(&shape)
    }
}
