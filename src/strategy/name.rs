//! Strategy names: `none`, or techniques joined by `+`.

use crate::units::words::{quoted, unknown};
use itertools::Itertools;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use std::{borrow::Cow, fmt, str::FromStr};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Technique {
    Mutex,
    Coalescing,
    Jitter,
    Swr,
    DistributedLock,
    Xfetch,
    Prewarm,
}

impl Technique {
    /// In the order of the variants.
    pub const NAMES: [&str; 7] = ["mutex", "coalescing", "jitter", "swr", "distributed-lock", "xfetch", "prewarm"];

    /// What other tools and articles call them.
    pub const SYNONYMS: [(&str, &str); 14] = [
        ("singleflight", "coalescing"),
        ("single-flight", "coalescing"),
        ("request-coalescing", "coalescing"),
        ("collapsing", "coalescing"),
        ("lock", "distributed-lock"),
        ("redlock", "distributed-lock"),
        ("lease", "distributed-lock"),
        ("stale-while-revalidate", "swr"),
        ("stale", "swr"),
        ("early-expiration", "xfetch"),
        ("probabilistic", "xfetch"),
        ("warmup", "prewarm"),
        ("naive", "none"),
        ("baseline", "none"),
    ];
}

/// The same text for every spelling of a row's name: `SWR + mutex` is `mutex+swr`.
pub fn identity(name: &str) -> String {
    name.split('+').map(|part| part.trim().to_lowercase()).sorted().join("+")
}

/// A set of techniques. Two spellings of one set are equal.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Strategy {
    spelling: String,
    techniques: u8,
}

impl Strategy {
    /// Each technique alone, and the pair that is most often deployed.
    pub fn defaults() -> Vec<Self> {
        let names = ["none"].into_iter().chain(Technique::NAMES).chain(["swr+distributed-lock"]);
        names.map(|name| name.parse().expect("the default names are valid")).collect()
    }

    pub fn name(&self) -> &str {
        &self.spelling
    }

    pub fn has(&self, technique: Technique) -> bool {
        self.techniques & 1 << technique as u8 != 0
    }

    pub fn technique_count(&self) -> u32 {
        self.techniques.count_ones()
    }
}

/// `none`.
impl Default for Strategy {
    fn default() -> Self {
        Self { spelling: "none".into(), techniques: 0 }
    }
}

impl PartialEq for Strategy {
    fn eq(&self, other: &Self) -> bool {
        self.techniques == other.techniques
    }
}

impl FromStr for Strategy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.split('+').map(|part| part.trim().to_lowercase()).collect_vec();
        let mut strategy = Self { spelling: parts.join("+"), techniques: 0 };
        for part in &parts {
            match Technique::NAMES.iter().position(|name| name == part) {
                Some(bit) if strategy.techniques & 1 << bit == 0 => strategy.techniques |= 1 << bit,
                Some(_) => return Err(format!("{} names `{part}` twice", quoted(text))),
                None if part == "none" && parts.len() == 1 => {}
                None if part == "none" => {
                    return Err(format!("{}: `none` stands alone, so leave it out", quoted(text)));
                }
                None => {
                    let known = ["none"].into_iter().chain(Technique::NAMES).collect_vec();
                    return Err(unknown("strategy", part, &known, &Technique::SYNONYMS));
                }
            }
        }
        if strategy.has(Technique::Mutex) && strategy.has(Technique::Coalescing) {
            return Err(format!("{}: `mutex` and `coalescing` exclude each other, so choose one", quoted(text)));
        }
        Ok(strategy)
    }
}

impl TryFrom<String> for Strategy {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Strategy> for String {
    fn from(strategy: Strategy) -> Self {
        strategy.spelling
    }
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.spelling)
    }
}

impl JsonSchema for Strategy {
    fn schema_name() -> Cow<'static, str> {
        "Strategy".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let technique = Technique::NAMES.join("|");
        let pattern = format!(r"^(none|({technique})( *\+ *({technique}))*)$");
        json_schema!({ "type": "string", "pattern": pattern, "examples": Self::defaults() })
    }
}
