//! What a log that nobody has described looks like: its format, and the prefixes of its keys.

use super::format::{Access, Format, Names};
use super::json;
use super::lines::{each_line, name};
use super::parser::Parser;
use super::{Input, Trace};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::path::{Path, PathBuf};

/// A format is tried on a file until it has found this many requests, or failed on this many lines.
const SAMPLE: usize = 1_000;
const MOST_GROUPS: usize = 5;
const LEAST_SHARE: f64 = 0.02;
/// A prefix of fewer keys would give them away.
const FEWEST_KEYS: usize = 5;
const MOST_PREFIXES: usize = 100_000;
const LONGEST_PREFIX: usize = 40;

pub struct Survey {
    pub input: Input,
    /// With all keys in one group.
    pub trace: Trace,
    /// The busiest, each with its share of the reads.
    pub prefixes: Vec<(String, f64)>,
}

impl Survey {
    pub fn of(files: Vec<PathBuf>, given: &Names) -> Result<Self, String> {
        // One file may be empty, or leave in doubt what another settles.
        let mut doubts = Vec::new();
        let found = files.iter().find_map(|file| recognise(file, given).map_err(|cause| doubts.push(cause)).ok()?);
        let nothing = || format!("{} has no read in it, such as a GET", name(&files[0]));
        let (format, names) = found.ok_or_else(|| doubts.into_iter().next().unwrap_or_else(nothing))?;
        let input = Input { files, format, names };
        let (mut seen, mut reads) = (FxHashMap::<Vec<u8>, (u64, Vec<Vec<u8>>)>::default(), 0);
        let trace = Trace::read(&input, &["*".into()], |Access { key, is_change, .. }| {
            reads += u64::from(!is_change);
            let Some(prefix) = prefix_of(key).filter(|_| !is_change) else { return };
            if seen.len() < MOST_PREFIXES && !seen.contains_key(prefix) {
                seen.insert(prefix.into(), Default::default());
            }
            let Some((count, keys)) = seen.get_mut(prefix) else { return };
            *count += 1;
            if keys.len() < FEWEST_KEYS && keys.iter().all(|other| other != key) {
                keys.push(key.into());
            }
        })?;
        let common = seen.into_iter().filter(|(_, (_, keys))| keys.len() == FEWEST_KEYS);
        let busiest = common.map(|(prefix, (count, _))| (Reverse(count), prefix)).sorted().take(MOST_GROUPS);
        let shares = busiest
            .map(|(Reverse(count), prefix)| (String::from_utf8_lossy(&prefix).into(), count as f64 / reads as f64));
        Ok(Self { input, trace, prefixes: shares.filter(|(_, share)| *share >= LEAST_SHARE).collect() })
    }
}

/// Such as `/products/` or `user:`. It is a plain word, so it is never part of a query.
fn prefix_of(key: &[u8]) -> Option<&[u8]> {
    let start = usize::from(key.starts_with(b"/"));
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.~".contains(byte);
    let end = start + key[start..].iter().take(LONGEST_PREFIX).take_while(|byte| is_plain(byte)).count();
    (end > start && b"/:".contains(key.get(end)?)).then(|| &key[..=end])
}

/// The format that finds the most requests at the file's start, and its fields. `None` if the file is empty.
fn recognise(file: &Path, given: &Names) -> Result<Option<(Format, Names)>, String> {
    let mut first_lines = Vec::new();
    each_line(file, |_, line| {
        first_lines.push(String::from_utf8_lossy(&json::unwrapped(line)).trim().to_string());
        Ok(first_lines.len() < 20)
    })?;
    let attempts = Format::ALL.map(|format| (format, attempt(file, format, given)));
    let found = attempts.iter().filter_map(|(format, attempt)| Some((*format, attempt.as_ref().ok()?)));
    if let Some((format, (_, names))) = found.min_by_key(|(_, (requests, _))| Reverse(*requests)) {
        return Ok(Some((format, names.clone())));
    }
    let any_line = |fits: fn(&str) -> bool| first_lines.iter().any(|line| fits(line));
    let nearest = match first_lines.first() {
        None => return Ok(None),
        Some(first) if first == "[" || first == "{" || first.starts_with("[{") => {
            let remedy = if first == "{" { "jq -c ." } else { "jq -c '.[]'" };
            return Err(format!("{}: it needs one JSON object in each line, which `{remedy}` writes", name(file)));
        }
        _ if any_line(|line| line.ends_with('}') && line.contains("{\"")) => Format::Json,
        _ if any_line(|line| line.starts_with("#Fields:")) => Format::W3c,
        _ if any_line(|line| line.contains(" HTTP/") && !line.contains(",\"")) => Format::Combined,
        _ if any_line(|line| line.contains([',', ';', '\t'])) => Format::Csv,
        _ => {
            let known = Format::ALL.map(Format::spelt).join(", ");
            return Err(format!(
                "{}: its first lines have no request in quotes, no JSON and no columns. The formats are {known}",
                name(file)
            ));
        }
    };
    attempts
        .into_iter()
        .find(|(format, _)| *format == nearest)
        .and_then(|(_, attempt)| attempt.err())
        .map_or(Ok(None), Err)
}

/// How many requests the format finds, and its fields; or why it finds none.
fn attempt(file: &Path, format: Format, given: &Names) -> Result<(usize, Names), String> {
    let mut parser = Parser::for_file(file, format, given, true)?;
    let (mut requests, mut unread, mut first_unread) = (0, 0, None);
    each_line(file, |number, line| {
        if let Err(part) = parser.parse(line, &mut |_| requests += 1) {
            (unread, first_unread) = (unread + 1, first_unread.or(Some((number, part))));
        }
        Ok(requests.max(unread) < SAMPLE)
    })?;
    // What the user has ruled out must stay so.
    let names = parser.layout.map_or(given.clone(), |layout| layout.names.or(given));
    match first_unread {
        _ if requests > 0 => Ok((requests.min(SAMPLE), names)),
        Some((number, part)) => Err(format!("{}:{number}: as {}, {}", name(file), format.spelt(), part.explain())),
        None => {
            let (field, what) = if names.op.is_some() {
                ("op", "operation that is a read, such as GET")
            } else {
                ("key", "line with a request, or no usual name for the key")
            };
            Err(format!("{}: it has no {what}. Name yours with {}", name(file), super::format::option(field, "NAME")))
        }
    }
}
