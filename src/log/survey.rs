//! What a log that nobody has described looks like: its format, and the prefixes of its keys.

use super::delimited::Cells;
use super::format::{Access, Format, Names, Parser};
use super::json::Object;
use super::lines::{each_line, name};
use super::{Input, Trace};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::path::PathBuf;

const SAMPLE: usize = 1_000;
/// What the time, the key and the operation are often called.
const ALIASES: [&[&str]; 3] = [
    &["time", "timestamp", "ts", "@timestamp", "date"],
    &["key", "url", "uri", "path", "request_uri"],
    &["op", "method", "operation", "command"],
];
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
    pub fn of(files: Vec<PathBuf>) -> Result<Self, String> {
        let input = recognise(files)?;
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

/// The format that finds the most requests in the first lines.
fn recognise(files: Vec<PathBuf>) -> Result<Input, String> {
    let mut sample = Vec::new();
    each_line(&files[0], |_, line| {
        sample.push(line.to_vec());
        Ok(sample.len() < SAMPLE)
    })?;
    let first = sample.iter().find(|line| !line.starts_with(b"sep=")).cloned().unwrap_or_default();
    let guesses =
        Format::ALL.into_iter().flat_map(|format| [(format, Names::default()), (format, guess_names(format, &first))]);
    let requests = |(format, names): &(Format, Names)| {
        let (mut parser, mut count) = (Parser::new(*format, names), 0);
        let is_sound = sample.iter().all(|line| parser.parse(line, &mut |_| count += 1).is_ok());
        if is_sound { count } else { 0 }
    };
    let scored = guesses.map(|guess| (requests(&guess), guess)).filter(|(count, _)| *count > 0);
    // Without a column's name, every line would count as a read.
    match scored.min_by_key(|(count, (_, names))| (names.op.is_none(), Reverse(*count))) {
        Some((_, (format, names))) => Ok(Input { files, format, names }),
        None => Err(format!(
            "{} has no request in a format that herdsim knows: {}. A table needs columns such as `time` and `key`",
            name(&files[0]),
            Format::ALL.map(Format::spelt).join(", ")
        )),
    }
}

fn guess_names(format: Format, first_line: &[u8]) -> Names {
    let text = String::from_utf8_lossy(first_line);
    let has = |alias: &&&str| match format {
        Format::Json => Object::parse(&text).is_some_and(|object| object.get(alias).is_some()),
        _ => format.has_names() && Cells::of_header(first_line, format).find(alias).is_some(),
    };
    let [time, key, op] = ALIASES.map(|aliases| aliases.iter().find(has).map(|alias| alias.to_string()));
    Names { time, key, op }
}
