//! The variants of `presets/`, built into the binary. Each behaves as a real library does.

use crate::strategy::identity;
use toml::Table;

#[derive(Debug)]
pub struct Preset {
    pub name: &'static str,
    /// A variant's lines, and a `description`.
    pub text: &'static str,
}

macro_rules! presets {
    ($($name:literal),* $(,)?) => {
        &[$(Preset { name: $name, text: include_str!(concat!("../../presets/", $name, ".toml")) }),*]
    };
}

pub const PRESETS: &[Preset] = presets![
    "singleflight",
    "moka",
    "caffeine",
    "caffeine-refresh",
    "lru-cache",
    "rails",
    "dogpile",
    "symfony",
    "memcached",
    "nginx",
    "nginx-stale",
    "varnish",
];

/// Libraries that were measured, and have no defence to describe.
const UNGUARDED: [(&str, &str); 2] = [("django", "Django 5.2's `get_or_set`"), ("laravel", "Laravel 8's `remember`")];

impl Preset {
    pub fn find(name: &str) -> Option<&'static Self> {
        let name = identity(name);
        PRESETS.iter().find(|preset| preset.name == name)
    }

    pub fn names() -> Vec<&'static str> {
        PRESETS.iter().map(|preset| preset.name).collect()
    }

    pub fn description(&self) -> String {
        self.word("description")
    }

    /// Its techniques, joined by `+`.
    pub fn uses(&self) -> String {
        self.word("use")
    }

    /// The fields that it changes.
    pub fn lines(&self) -> Table {
        self.table().into_iter().filter(|(field, _)| field != "description" && field != "use").collect()
    }

    fn table(&self) -> Table {
        self.text.parse().expect("a preset is valid TOML")
    }

    fn word(&self, field: &str) -> String {
        self.table()[field].as_str().unwrap_or_default().into()
    }
}

/// What to tell someone who asks for a library that has no defence.
pub fn unguarded_hint(name: &str) -> Option<String> {
    let (name, what) = UNGUARDED.iter().find(|(known, _)| *known == identity(name))?;
    Some(format!("`{name}` is `none`: {what} has no defence against a stampede, so use `none`"))
}
