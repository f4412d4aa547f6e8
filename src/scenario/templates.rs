//! The scenarios of `scenarios/`, built into the binary.

use crate::units::words::unknown;

macro_rules! templates {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../scenarios/", $name, ".toml")))),*]
    };
}

/// Each one's name and text.
pub const TEMPLATES: &[(&str, &str)] = templates![
    "starter",
    "concert",
    "shop",
    "breaking-news",
    "midnight-expiry",
    "cache-restart",
    "retry-storm",
    "short-lock",
    "lock-holder-dies",
    "cancelled-leader",
    "dead-shard",
    "missing-row",
    "thread-starvation",
    "polling-storm",
    "hung-refresh",
    "write-heavy",
    "cold-deploy",
    "prewarm-herd",
    "http-cache",
];

pub fn find(name: &str) -> Result<(&'static str, &'static str), String> {
    let found = TEMPLATES.iter().find(|(known, _)| *known == name.trim_end_matches(".toml")).copied();
    found.ok_or_else(|| unknown("template", name, &TEMPLATES.iter().map(|(name, _)| *name).collect::<Vec<_>>(), &[]))
}
