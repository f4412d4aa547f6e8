//! Access logs and cache traces: from files to a [`Trace`] of numbered keys. No key's text is kept or shown.
//!
//! `lines` reads the files, and the `parser` finds the requests in a line. Where fields have names, a `sample` and the
//! `dialects` give their `layout`. `timing` puts the requests in order, and `trace` ranks their keys.

mod clock;
mod delimited;
mod dialects;
mod format;
mod json;
mod layout;
mod lines;
mod parser;
mod quoted;
mod sample;
mod survey;
mod time_formats;
mod timing;
mod trace;

pub use format::{Format, Names};
pub use lines::watch;
pub use survey::Survey;
pub use trace::{Line, Trace};

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

/// Which files to read, and how.
#[derive(Clone, Debug, PartialEq)]
pub struct Input {
    pub files: Vec<PathBuf>,
    pub format: Format,
    pub names: Names,
}

/// All that decides a trace: the input, each group's `match`, and each file's size and time.
type Identity = (Input, Vec<String>, Vec<Option<(u64, SystemTime)>>);

/// A sweep or a search checks its scenario thousands of times, and must not read the log for each.
static READ: Mutex<Vec<(Identity, Arc<Trace>)>> = Mutex::new(Vec::new());

impl Input {
    /// A key belongs to the first of `patterns` that it fits.
    pub fn read(&self, patterns: &[String]) -> Result<Arc<Trace>, String> {
        let stamp = |file: &PathBuf| file.metadata().and_then(|about| Ok((about.len(), about.modified()?))).ok();
        let identity = (self.clone(), patterns.to_vec(), self.files.iter().map(stamp).collect());
        let mut known = READ.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, trace)) = known.iter().find(|(other, _)| *other == identity) {
            return Ok(trace.clone());
        }
        known.retain(|(_, trace)| Arc::strong_count(trace) > 1);
        let trace = Arc::new(Trace::read(self, patterns, |_| ())?);
        known.push((identity, trace.clone()));
        Ok(trace)
    }
}

#[cfg(test)]
mod properties;
