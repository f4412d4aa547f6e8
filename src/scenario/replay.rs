//! `clients.log`: traffic that is replayed, and the key groups that follow from it.

use super::error::{FieldError, in_range};
use super::{Band, Fields, Start, limits};
use crate::log::{Format, Input, Line, Names, Trace};
use crate::units::words::{counted, grouped};
use crate::units::{Count, Number, Time, not_zero};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::sync::Arc;
use toml::{Table, Value};

/// What the log decides for each key group.
pub const FROM_LOG: [&str; 8] =
    ["count", "zipf", "hit_ratio", "weight", "start", "expires_in", "invalidations", "changed_rows"];
const SPEEDS: (f64, f64) = (0.001, 1e6);

/// A log to replay.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Log {
    /// Plain, .gz or .zst, in any order.
    pub files: Vec<String>,
    /// Where they are, relative to the scenario. By default, beside it.
    pub folder: Option<String>,
    pub format: Format,
    pub fields: Option<Names>,
    /// This much of the log only fills the cache, and time 0 is its end.
    #[serde(default)]
    pub warmup: Time,
    /// Plays the log this many times faster. TTLs stay as they are.
    #[serde(default = "super::fields::unity")]
    #[schemars(transform = not_zero)]
    pub speed: Number,
}

/// A log's lines on a run's clock.
#[derive(Clone, Debug)]
pub struct Replay {
    pub trace: Arc<Trace>,
    pub warmup: Time,
    pub speed: f64,
}

impl Replay {
    /// Negative during the warm-up.
    pub fn time_of(&self, line: &Line) -> Time {
        self.played(line.at)
    }

    fn played(&self, at: Time) -> Time {
        let since = at - self.warmup;
        // Past 104 days a float would lose nanoseconds, and with them the order of lines.
        if self.speed == 1.0 { since } else { Time((since.as_nanos() / self.speed).clamp(-1e18, 1e18) as i64) }
    }

    /// The place of the first line after the warm-up.
    pub fn first_played(&self) -> usize {
        self.trace.lines.partition_point(|line| line.at < self.warmup)
    }

    /// What the log holds, and what of it a run of this length plays.
    pub fn summary(&self, duration: Time) -> String {
        let (lines, (second, most)) = (&self.trace.lines, self.trace.busiest_second());
        let played = &lines
            [self.first_played()..lines.partition_point(|line| self.time_of(line) < duration).max(self.first_played())];
        if played.len() == lines.len() && self.speed == 1.0 {
            return self.trace.summary(true);
        }
        let reads = || played.iter().filter(|line| !line.is_change).map(|line| line.at.second());
        let peak = reads().dedup_with_count().map(|(count, _)| count).max().unwrap_or(0);
        let warmup = if self.warmup > Time::ZERO {
            format!(" Its first {} only fills the cache.", self.warmup)
        } else {
            String::new()
        };
        let speed = if self.speed == 1.0 { String::new() } else { format!(", at {} times its speed", self.speed) };
        let missed = match peak < most as usize {
            true => format!(
                " Its busiest second, with {} at {}, is not among them.",
                counted(most.into(), "read", "reads"),
                Time::start_of(second).on_clock()
            ),
            false => String::new(),
        };
        let (reads, peak) = (counted(reads().count() as f64, "read", "reads"), grouped(peak as f64));
        format!(
            "{}{warmup} The run replays {reads}, at most {peak} in one of its seconds{speed}.{missed}",
            self.trace.summary(false)
        )
    }

    /// The log's busiest second between two instants of the run: when it starts, and its reads a second.
    pub fn busiest(&self, from: Time, to: Time) -> (Time, f64) {
        let seconds = &self.trace.seconds;
        let first = seconds.partition_point(|&(second, _)| self.played(Time::start_of(second + 1)) <= from);
        let within = seconds[first..].iter().map(|&(second, reads)| (self.played(Time::start_of(second)), reads));
        let most = within.take_while(|&(at, _)| at <= to).max_by_key(|&(at, reads)| (reads, std::cmp::Reverse(at)));
        most.map_or((from, 0.0), |(at, reads)| (at.max(from), f64::from(reads) * self.speed))
    }
}

/// Makes a log's files relative to the working directory, in place of the scenario's `home`.
pub fn resolve_folder(given: &mut Table, home: &Path) {
    let log = given.get_mut("clients").and_then(|clients| clients.get_mut("log")).and_then(Value::as_table_mut);
    if let Some(log) = log.filter(|_| !home.as_os_str().is_empty())
        && let Value::String(folder) = log.entry("folder").or_insert("".into())
    {
        *folder = home.join(&folder).components().as_path().to_string_lossy().into();
    }
}

/// Reads the log, and fills in what it decides: each group's keys, and `duration` unless that is `given`.
pub fn prepare(log: &Log, fields: &mut Fields, given: &Table) -> Result<Replay, FieldError> {
    let refuse = |field: &str, cause: String| FieldError::new(&format!("clients.log.{field}"), cause);
    for index in 0..fields.keys.len() {
        if let Some(field) = FROM_LOG.iter().find(|field| given["keys"][index].get(field).is_some()) {
            return Err(FieldError::new(field, "with `clients.log`, the log decides this: remove the line")
                .within("keys", index));
        }
    }
    in_range("clients.log.speed", log.speed.0, SPEEDS.0, SPEEDS.1)?;
    if log.files.is_empty() {
        return Err(refuse("files", "name at least one".into()));
    }
    if log.fields.as_ref().is_some_and(Names::has_any_name) && !log.format.has_names() {
        return Err(refuse(
            "fields",
            format!("{} has no named fields, so only `time_format` applies", log.format.spelt()),
        ));
    }
    let files = log.files.iter().map(|file| Path::new(log.folder.as_deref().unwrap_or_default()).join(file)).collect();
    let input = Input { files, format: log.format, names: log.fields.clone().unwrap_or_default() };
    let patterns: Vec<_> = fields.keys.iter().map(|group| group.pattern.clone().unwrap_or("*".into())).collect();
    let trace = input.read(&patterns).map_err(|cause| refuse("files", cause))?;
    let replay = Replay { trace: trace.clone(), warmup: log.warmup, speed: log.speed.0 };
    if trace.lines[replay.first_played()..].iter().all(|line| line.is_change) {
        return Err(refuse("warmup", format!("leaves no read to replay: the log spans {}", trace.span().rounded())));
    }
    let rest = replay.played(trace.span()) + Time::TICK;
    if !given.contains_key("duration") {
        if rest > limits::DURATION {
            return Err(FieldError::new(
                "duration",
                "the log is past the limit of 31 days: give a `duration`, or a higher `speed`",
            ));
        }
        fields.duration = Time::start_of(rest.seconds_begun());
    }
    let whole = (trace.span().as_secs() / replay.speed).max(1.0);
    for (group, logged) in fields.keys.iter_mut().zip(&trace.groups) {
        (group.count, group.start) = (Count(logged.reads.len() as u64), Start::Cold);
        let (bands, reads) = Band::of_reads(&logged.reads);
        (group.logged, group.weight) = (Some(bands.into()), Number(reads));
        group.invalidations = Number(logged.changes as f64 / whole);
    }
    Ok(replay)
}
