//! A log's reads and invalidations, in order of time, with their keys ranked.

use super::Input;
use super::clock::Precision;
use super::format::{Access, option};
use super::lines::{each_line, name};
use super::parser::Parser;
use super::timing::{self, Timing};
use crate::units::words::{counted, grouped, listed};
use crate::units::{Key, Time};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHasher};
use std::cmp::Reverse;
use std::hash::Hasher;
use std::path::Path;

const MOST_LINES: usize = 250_000_000;
const MOST_KEYS: usize = 100_000_000;
/// Keys are looked up this many at a time, so that the processor waits for their memory all at once.
const BATCH: usize = 512;
/// A file whose first lines are all unreadable is refused without reading on.
const PATIENCE: u64 = 10_000;
/// So many requests within a second, at a time that is no date, have some other number for their time.
const TOO_DENSE: usize = 100;
const NO_GROUP: u16 = u16::MAX;

/// A read or an invalidation.
#[derive(Clone, Copy)]
pub struct Line {
    /// Since the trace's start.
    pub at: Time,
    id: u32,
    group: u16,
    pub is_change: bool,
    pub(super) precision: Precision,
}

impl Line {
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
    /// The files that have no read.
    idle: Vec<String>,
    lacks_durations: bool,
    pub timing: Timing,
}

impl std::fmt::Debug for Trace {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.summary(true))
    }
}

/// Whether `key` is made of these parts, with any text between them.
fn fits(key: &[u8], parts: &[&[u8]]) -> bool {
    let [first, middle @ .., last] = parts else { return key == parts[0] };
    let between = key.strip_prefix(*first).and_then(|rest| rest.strip_suffix(*last));
    let after = |rest: &'_ [u8], part: &&[u8]| memchr::memmem::find(rest, part).map(|at| at + part.len());
    between
        .and_then(|between| middle.iter().try_fold(between, |rest, part| Some(&rest[after(rest, part)?..])))
        .is_some()
}

#[derive(Default)]
struct Builder<'a> {
    trace: Trace,
    /// Each group's `match`, split at its stars.
    patterns: Vec<Vec<&'a [u8]>>,
    /// Keys are known by a 64-bit hash. Among 100 million, the chance that any two are taken for one is 1 in 3,700.
    ids: FxHashMap<u64, u32>,
    /// For the latest lines, which have no id yet.
    hashes: Vec<u64>,
    reads: u64,
    /// Of each line up to the latest that has a duration.
    took: Vec<Time>,
    first_host: Option<u64>,
}

impl Builder<'_> {
    fn add(&mut self, Access { at, took, host, key, is_change }: Access) {
        self.reads += u64::from(!is_change);
        let Some(group) = self.patterns.iter().position(|parts| fits(key, parts)) else {
            return self.trace.unmatched += 1;
        };
        if let Some(took) = took {
            self.took.resize(self.trace.lines.len(), Time::ZERO);
            self.took.push(took);
        }
        self.trace.lines.push(Line {
            at: Time(at.nanos),
            id: 0,
            group: group as u16,
            is_change,
            precision: at.precision,
        });
        let space = if host.is_empty() { 0 } else { self.space_of(host) };
        self.hashes.push(xxhash_rust::xxh3::xxh3_64_with_seed(key, space));
    }

    /// Some logs name the host in only some lines, so the first that is named counts as none.
    fn space_of(&mut self, host: &[u8]) -> u64 {
        let port = memchr::memrchr(b':', host).filter(|&colon| host[colon + 1..].iter().all(u8::is_ascii_digit));
        let mut hasher = FxHasher::default();
        host[..port.unwrap_or(host.len())].iter().for_each(|byte| hasher.write_u8(byte.to_ascii_lowercase()));
        hasher.finish() ^ *self.first_host.get_or_insert(hasher.finish())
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
        let (mut parser, reads_before) = (Parser::for_file(path, input.format, &input.names, false)?, self.reads);
        let (mut understood, mut skipped, mut first_skipped) = (0u64, 0u64, None);
        each_line(path, |number, line| {
            let mut is_other = true;
            let parsed = parser.parse(line, &mut |access| {
                is_other = false;
                see(access);
                self.add(access);
            });
            if let Err(part) = parsed {
                (first_skipped, skipped) = (first_skipped.or(Some((number, part))), skipped + 1);
            } else {
                understood += 1;
                self.trace.others += u64::from(is_other);
            }
            if self.hashes.len() >= BATCH {
                self.number_keys()?;
            }
            Ok(skipped < PATIENCE || understood > 1)
        })?;
        if let Some((number, part)) = first_skipped.filter(|_| skipped > understood || self.reads == reads_before) {
            let (all, format) = (counted((skipped + understood) as f64, "line", "lines"), input.format.spelt());
            let (file, skipped, cause) = (name(path), grouped(skipped as f64), part.explain());
            return Err(format!(
                "{file}:{number}: {skipped} of {all} cannot be read as {format}. In this one, {cause}"
            ));
        }
        self.trace.idle.extend((self.reads == reads_before).then(|| name(path)));
        self.trace.lacks_durations |= self.reads > reads_before && parser.lacks_durations();
        self.trace.skipped += skipped;
        self.trace.first_skipped =
            self.trace.first_skipped.take().or(first_skipped.map(|(number, _)| format!("{}:{number}", name(path))));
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
        let mut builder = Builder { patterns, ..Builder::default() };
        for path in &input.files {
            builder.read_file(path, input, &mut see)?;
        }
        let (mut trace, groups) = (builder.trace, builder.patterns.len());
        trace.keys = builder.ids.len();
        drop(builder.ids);
        if builder.reads == 0 {
            let hint = if input.format.has_names() {
                format!(". To take another field for that, give {}", option("op", "NAME"))
            } else {
                String::new()
            };
            return Err(format!(
                "{} has no read in it: no line's method or command is one such as GET{hint}",
                name(&input.files[0])
            ));
        }
        if trace.lines.iter().all(|line| line.is_change) {
            return Err(format!("none of the log's {} reads fits a group's `match`", grouped(builder.reads as f64)));
        }
        trace.timing = timing::settle(&mut trace.lines, builder.took);
        trace.unless_times_are_wrong(input)?;
        let reads = trace.lines.iter().filter(|line| !line.is_change).map(|line| line.at.second());
        trace.seconds = reads.dedup_with_count().map(|(count, second)| (second, count as u32)).collect();
        trace.rank_keys(groups);
        Ok(trace)
    }

    fn unless_times_are_wrong(&self, input: &Input) -> Result<(), String> {
        if self.span() > Time::LONGEST {
            return Err("the log's times span over 10 years: look for lines with a wrong time".into());
        }
        let is_undated =
            input.format.has_names() && input.names.time_format.is_none() && self.timing.start < Time::secs(86_400);
        if is_undated
            && self.lines.len() > TOO_DENSE
            && self.span() < Time::secs(1)
            && self.lines[0].precision < Precision::SECOND
        {
            let (span, other, anyway) =
                (self.span().rounded(), option("time", "NAME"), option("time_format", "seconds"));
            return Err(format!(
                "the log's times span only {span}, so they may be no times. Name another column with {other}. If they are right, give {anyway}"
            ));
        }
        Ok(())
    }

    /// Numbers the keys by group, and within it by their reads.
    fn rank_keys(&mut self, groups: usize) {
        let mut keys = (0..self.keys as u32).map(|id| (NO_GROUP, Reverse(0u32), id)).collect_vec();
        self.groups = vec![Group::default(); groups];
        for line in &self.lines {
            let (group, Reverse(reads), _) = &mut keys[line.id as usize];
            (*group, *reads) = (line.group, *reads + u32::from(!line.is_change));
            self.groups[usize::from(line.group)].changes += u64::from(line.is_change);
        }
        keys.sort_unstable();
        self.keys = keys.partition_point(|(group, ..)| *group != NO_GROUP);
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

    /// The second with the most reads, the last of several, and how many it has.
    pub fn busiest_second(&self) -> (u32, u32) {
        self.seconds.iter().copied().max_by_key(|&(_, reads)| reads).unwrap_or_default()
    }

    /// What was read, and what was not.
    pub fn summary(&self, with_peak: bool) -> String {
        let reads = self.seconds.iter().map(|&(_, count)| f64::from(count)).sum::<f64>();
        let peak = format!(", with at most {} in a second", counted(self.busiest_second().1.into(), "read", "reads"));
        let whole = format!(
            "The log has {} and {} of {} over {}{}.",
            counted(reads, "read", "reads"),
            counted(self.lines.len() as f64 - reads, "invalidation", "invalidations"),
            counted(self.keys as f64, "key", "keys"),
            self.span().rounded(),
            if with_peak { &peak } else { "" }
        );
        let some = |count: u64, one, many| (count > 0).then(|| counted(count as f64, one, many));
        let remarks = [
            some(self.others, "line", "lines").map(|lines| format!("Something else is in {lines}.")),
            some(self.skipped, "line", "lines").zip(self.first_skipped.as_ref()).map(|(lines, first)| format!("Skipped as unreadable: {lines}, the first at {first}.")),
            some(self.unmatched, "request", "requests").map(|requests| format!("Left out, fitting no group's `match`: {requests}.")),
            some(self.timing.strays as u64, "request", "requests").map(|requests| format!("Left out, dated far from all the others: {requests}.")),
            (!self.idle.is_empty()).then(|| format!("There is no read in {}.", listed(&self.idle))),
            self.timing.has_only_minutes.then(|| "Its times are whole minutes, so any rush is spread over its minute.".into()),
            self.lacks_durations.then(|| "It has no durations, so if its times are the ends of requests, as nginx's are, a past stall replays as a burst.".into()),
        ];
        [whole].into_iter().chain(remarks.into_iter().flatten()).join(" ")
    }
}
