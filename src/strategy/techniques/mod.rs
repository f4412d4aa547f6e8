//! The list of techniques. Each file has one's idea, how it fails, its settings and its code.

mod breaker;
mod coalescing;
mod distributed_lock;
mod jitter;
mod mutex;
mod negative_cache;
mod prewarm;
mod shed;
mod stale_if_error;
mod swr;
mod versioned;
mod xfetch;

pub use swr::Swr;

use super::host::Technique;
use crate::units::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! techniques {
    ($($name:literal => $file:ident::$settings:ident,)*) => {
        /// Each technique's settings. They hold in every strategy that includes it.
        #[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct Settings {
            $(#[serde(rename = $name)] pub $file: $file::$settings,)*
        }

        /// The techniques that a strategy has, each with its settings.
        #[derive(Clone, Debug, Default)]
        pub struct Techniques {
            $(pub $file: Option<$file::$settings>,)*
        }

        impl Techniques {
            pub const NAMES: &[&str] = &[$($name,)*];

            /// What other tools and articles call them, with their names here.
            pub fn synonyms() -> Vec<(&'static str, &'static str)> {
                let mut synonyms = vec![("naive", "none"), ("baseline", "none")];
                $(synonyms.extend($file::$settings::default().synonyms().iter().map(|synonym| (*synonym, $name)));)*
                synonyms
            }

            pub fn named(names: &[&str], settings: &Settings) -> Self {
                Self { $($file: names.contains(&$name).then_some(settings.$file),)* }
            }

            pub fn without(&self, name: &str) -> Self {
                Self { $($file: self.$file.filter(|_| name != $name),)* }
            }

            pub fn each(&self) -> impl Iterator<Item = (&'static str, &dyn Technique)> {
                [$(self.$file.as_ref().map(|settings| ($name, settings as &dyn Technique)),)*].into_iter().flatten()
            }
        }
    };
}

techniques! {
    "mutex" => mutex::Mutex,
    "coalescing" => coalescing::Coalescing,
    "jitter" => jitter::Jitter,
    "swr" => swr::Swr,
    "distributed-lock" => distributed_lock::DistributedLock,
    "xfetch" => xfetch::Xfetch,
    "prewarm" => prewarm::Prewarm,
    "stale-if-error" => stale_if_error::StaleIfError,
    "negative-cache" => negative_cache::NegativeCache,
    "versioned" => versioned::Versioned,
    "shed" => shed::Shed,
    "breaker" => breaker::Breaker,
}

impl Techniques {
    /// The first setting that is not valid for keys with these TTLs: its path under `strategy`, and why not.
    pub fn check(&self, ttls: &[(&str, Time)]) -> Result<(), (String, String)> {
        self.each().try_for_each(|(name, technique)| {
            technique.check(ttls).map_err(|(field, why)| (format!("{name}.{field}"), why))
        })
    }
}
