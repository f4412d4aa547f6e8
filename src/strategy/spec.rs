//! A strategy as data: a name, and techniques with their settings.

use super::{Settings, Techniques};
use crate::units::words::{quoted, unknown};
use itertools::Itertools;

/// The same text for every spelling of a row's name: `SWR + mutex` is `mutex+swr`.
pub fn identity(name: &str) -> String {
    name.split('+').map(|part| part.trim().to_lowercase()).sorted().join("+")
}

#[derive(Clone, Debug)]
pub struct Strategy {
    /// What its row is called: the techniques as they were spelt, or a variant's name.
    pub name: String,
    pub techniques: Techniques,
}

impl Strategy {
    /// What a scenario compares unless it says otherwise.
    pub const DEFAULTS: [&str; 9] = [
        "none",
        "mutex",
        "coalescing",
        "jitter",
        "swr",
        "distributed-lock",
        "xfetch",
        "prewarm",
        "swr+distributed-lock",
    ];

    /// Reads `none`, or techniques joined by `+`. `other_names` are offered too if `text` has a slip in it.
    pub fn parse(text: &str, settings: &Settings, other_names: &[&str]) -> Result<Self, String> {
        let parts = text.split('+').map(|part| part.trim().to_lowercase()).collect_vec();
        let parts = parts.iter().map(String::as_str).collect_vec();
        for part in parts.iter().filter(|_| parts != ["none"]) {
            if *part == "none" || other_names.iter().any(|name| identity(name) == *part) {
                return Err(format!("{}: `{part}` stands alone, and cannot be combined", quoted(text)));
            }
            if !Techniques::NAMES.contains(part) {
                let known = [&["none"], Techniques::NAMES, other_names].concat();
                return Err(unknown("strategy", part, &known, &Techniques::synonyms()));
            }
        }
        if let Some(part) = parts.iter().duplicates().next() {
            return Err(format!("{} names `{part}` twice", quoted(text)));
        }
        let techniques = Techniques::named(&parts, settings);
        if techniques.mutex.is_some() && techniques.coalescing.is_some() {
            return Err(format!("{}: `mutex` and `coalescing` exclude each other, so choose one", quoted(text)));
        }
        Ok(Self { name: parts.join("+"), techniques })
    }

    pub fn none() -> Self {
        Self { name: "none".into(), techniques: Techniques::default() }
    }
}
