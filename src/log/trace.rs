//! A log's reads and invalidations, in order of time, with their keys ranked.

use super::Input;
use super::format::{Access, Parser};
use super::lines::{each_line, name};
use crate::units::words::{counted, grouped};
use crate::units::{Key, Time};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::path::Path;

const MOST_LINES: usize = 250_000_000;
const MOST_KEYS: usize = 100_000_000;
/// Keys are looked up this many at a time, so that the processor waits for their memory all at once.
const BATCH: usize = 512;
/// A file whose first lines are all unreadable is refused without reading on.
const PATIENCE: u64 = 10_000;
const SECOND: i64 = Time::secs(1).0;

/// A read or an invalidation.
#[derive(Clone, Copy)]
pub struct Line {
    /// Since the trace's start.
    pub at: Time,
    id: u32,
    group: u16,
    pub is_change: bool,
}

impl Line {
    #[inline]
    pub fn key(&self) -> Key {
        Key { id: self.id, group: self.group.into() }
    }
}

#[derive(Clone, Default)]
pub struct Group {
    /// Of each key, hottest first. A group has at least one key, even if it is never read.
    pub reads: Vec<u32>,
    pub changes: u64,
}

#[derive(Default)]
pub struct Trace {
    pub lines: Vec<Line>,
    pub groups: Vec<Group>,
    /// Each second that has reads, with how many.
    pub seconds: Vec<(u32, u32)>,
    pub keys: usize,
    /// Accesses whose key is in no group.
    unmatched: u64,
    /// Lines that were understood, and held neither a read nor an invalidation.
    others: u64,
    skipped: u64,
    first_skipped: Option<String>,
}

impl std::fmt::Debug for Trace {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.summary())
    }
}

/// Whether `key` is made of these parts, with any text between them.
#[inline]
fn fits(key: &[u8], parts: &[&[u8]]) -> bool {
    let [first, middle @ .., last] = parts else { return key == parts[0] };
    let between = key.strip_prefix(*first).and_then(|rest| rest.strip_suffix(*last));
    let after = |rest: &'_ [u8], part: &&[u8]| memchr::memmem::find(rest, part).map(|at| at + part.len());
    between
        .and_then(|between| middle.iter().try_fold(between, |rest, part| Some(&rest[after(rest, part)?..])))
        .is_some()
}

struct Builder<'a> {
    trace: Trace,
    /// Each group's `match`, split at its stars.
    patterns: Vec<Vec<&'a [u8]>>,
    /// Keys are known by a 64-bit hash. Among 100 million, the chance that any two are taken for one is 1 in 3,700.
    ids: FxHashMap<u64, u32>,
    /// For the latest lines, which have no id yet.
    hashes: Vec<u64>,
    reads: u64,
}

impl Builder<'_> {
    #[inline]
    fn add(&mut self, Access { at, space, key, is_change }: Access) {
        self.reads += u64::from(!is_change);
        let Some(group) = self.patterns.iter().position(|parts| fits(key, parts)) else {
            return self.trace.unmatched += 1;
        };
        self.trace.lines.push(Line { at: Time(at), id: 0, group: group as u16, is_change });
        self.hashes.push(xxhash_rust::xxh3::xxh3_64_with_seed(key, space));
    }

    fn number_keys(&mut self) -> Result<(), String> {
        for (line, hash) in self.trace.lines.iter_mut().rev().zip(self.hashes.drain(..).rev()) {
            let next = self.ids.len() as u32;
            line.id = *self.ids.entry(hash).or_insert(next);
        }
        if self.trace.lines.len() > MOST_LINES || self.ids.len() > MOST_KEYS {
            let [lines, keys] = [MOST_LINES, MOST_KEYS].map(|most| grouped(most as f64));
            return Err(format!("past the limit of {lines} requests or {keys} keys: replay a part of the log"));
        }
        Ok(())
    }

    fn read_file(&mut self, path: &Path, input: &Input, see: &mut impl FnMut(Access)) -> Result<(), String> {
        let (mut parser, reads_before) = (Parser::new(input.format, &input.names), self.reads);
        let (mut understood, mut skipped, mut first_skipped) = (0u64, 0u64, 0);
        each_line(path, |number, line| {
            let mut is_other = true;
            let parsed = parser.parse(line, &mut |access| {
                is_other = false;
                see(access);
                self.add(access);
            });
            if parsed.map_err(|cause| format!("{}: {cause}", name(path)))? {
                understood += 1;
                self.trace.others += u64::from(is_other);
            } else {
                (first_skipped, skipped) = (if skipped == 0 { number } else { first_skipped }, skipped + 1);
            }
            if self.hashes.len() >= BATCH {
                self.number_keys()?;
            }
            Ok(skipped < PATIENCE || understood > 1)
        })?;
        if skipped > understood || (skipped > 0 && self.reads == reads_before) {
            let names = if input.format.has_names() { " and `fields`" } else { "" };
            return Err(format!(
                "{}:{first_skipped}: {} of {} cannot be read as {}: check `format`{names}, or let `herdsim init --from` tell it",
                name(path),
                grouped(skipped as f64),
                counted((skipped + understood) as f64, "line", "lines"),
                input.format.spelt()
            ));
        }
        if self.reads == reads_before {
            return Err(format!("{} has no read in it, such as a GET: leave it out, or check `format`", name(path)));
        }
        self.trace.skipped += skipped;
        self.trace.first_skipped =
            self.trace.first_skipped.take().or((skipped > 0).then(|| format!("{}:{first_skipped}", name(path))));
        self.number_keys()
    }
}

impl Trace {
    /// `see` is shown every access, whether or not it is in a group.
    pub(super) fn read(input: &Input, patterns: &[String], mut see: impl FnMut(Access)) -> Result<Self, String> {
        if let Some(twin) =
            input.files.iter().duplicates_by(|file| file.canonicalize().unwrap_or_else(|_| (*file).clone())).next()
        {
            return Err(format!("{} is listed twice, which would double its traffic", name(twin)));
        }
        let patterns = patterns.iter().map(|pattern| pattern.split('*').map(str::as_bytes).collect()).collect_vec();
        let mut builder =
            Builder { trace: Self::default(), patterns, ids: FxHashMap::default(), hashes: Vec::new(), reads: 0 };
        for path in &input.files {
            builder.read_file(path, input, &mut see)?;
        }
        let (mut trace, groups) = (builder.trace, builder.patterns.len());
        trace.keys = builder.ids.len();
        drop(builder.ids);
        if trace.lines.iter().all(|line| line.is_change) {
            return Err(format!("none of the log's {} reads fits a group's `match`", grouped(builder.reads as f64)));
        }
        trace.order_in_time()?;
        trace.rank_keys(groups);
        Ok(trace)
    }

    fn order_in_time(&mut self) -> Result<(), String> {
        if !self.lines.is_sorted_by_key(|line| line.at) {
            self.lines.sort_by_key(|line| line.at);
        }
        let start = self.lines[0].at;
        if self.span() - start > Time::LONGEST {
            return Err("the log's times span over 10 years: look for a line with a wrong time".into());
        }
        let has_only_seconds = self.lines.iter().all(|line| line.at.0 % SECOND == 0);
        for lines in self.lines.chunk_by_mut(|a, b| a.at == b.at) {
            // A second's requests all at one instant would be a herd that never happened.
            let gap = if has_only_seconds { SECOND / lines.len() as i64 } else { 0 };
            lines.iter_mut().zip(0..).for_each(|(line, place)| line.at = line.at - start + Time(gap * place));
        }
        let reads = self.lines.iter().filter(|line| !line.is_change).map(|line| line.at.second());
        self.seconds = reads.dedup_with_count().map(|(count, second)| (second, count as u32)).collect();
        Ok(())
    }

    /// Numbers the keys by group, and within it by their reads.
    fn rank_keys(&mut self, groups: usize) {
        let mut keys = (0..self.keys as u32).map(|id| (0u16, Reverse(0u32), id)).collect_vec();
        self.groups = vec![Group::default(); groups];
        for line in &self.lines {
            let (group, Reverse(reads), _) = &mut keys[line.id as usize];
            (*group, *reads) = (line.group, *reads + u32::from(!line.is_change));
            self.groups[usize::from(line.group)].changes += u64::from(line.is_change);
        }
        keys.sort_unstable();
        let (mut ids, mut ranked, mut next) = (vec![0; keys.len()], keys.into_iter().peekable(), 0);
        for (group, number) in self.groups.iter_mut().zip(0..) {
            while let Some((_, Reverse(reads), id)) = ranked.next_if(|(own, ..)| *own == number) {
                ids[id as usize] = next + group.reads.len() as u32;
                group.reads.push(reads);
            }
            group.reads.resize(group.reads.len().max(1), 0);
            next += group.reads.len() as u32;
        }
        self.lines.iter_mut().for_each(|line| line.id = ids[line.id as usize]);
    }

    /// When the last line is.
    pub fn span(&self) -> Time {
        self.lines.last().map_or(Time::ZERO, |line| line.at)
    }

    /// What was read, and what was not.
    pub fn summary(&self) -> String {
        let reads = self.seconds.iter().map(|&(_, count)| f64::from(count)).sum::<f64>();
        let peak = self.seconds.iter().map(|&(_, count)| count).max().unwrap_or(0);
        let mut text = format!(
            "The log has {} and {} of {} over {}, with at most {} in a second.",
            counted(reads, "read", "reads"),
            counted(self.lines.len() as f64 - reads, "invalidation", "invalidations"),
            counted(self.keys as f64, "key", "keys"),
            self.span().rounded(),
            counted(peak.into(), "read", "reads")
        );
        if self.others > 0 {
            text += &format!(" Something else is in {}.", counted(self.others as f64, "line", "lines"));
        }
        if let Some(first) = &self.first_skipped {
            text += &format!(
                " Skipped as unreadable: {}, the first at {first}.",
                counted(self.skipped as f64, "line", "lines")
            );
        }
        if self.unmatched > 0 {
            text += &format!(
                " Left out, fitting no group's `match`: {}.",
                counted(self.unmatched as f64, "request", "requests")
            );
        }
        text
    }
}
