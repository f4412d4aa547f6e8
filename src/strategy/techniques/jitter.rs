//! Moves each entry's TTL by a random amount, so that keys written together do not expire together.
//!
//! It does nothing for one hot key, which still expires at one instant for all its readers.

use crate::strategy::host::Technique;
use crate::units::words::quoted;
use crate::units::{Extent, Random, Share, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Each TTL is moved by a random amount, so that keys do not expire together.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Jitter {
    /// The most that a TTL moves.
    pub spread: Extent,
    /// Which way it may move.
    pub side: Side,
}

/// Which way a TTL may move.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Both,
    Earlier,
    Later,
}

impl Default for Jitter {
    fn default() -> Self {
        Self { spread: Extent::Share(Share { percent: 10.0 }), side: Side::Both }
    }
}

impl Technique for Jitter {
    fn check(&self, ttls: &[(&str, Time)]) -> Result<(), (&'static str, String)> {
        match ttls.iter().find(|(_, ttl)| self.bounds(*ttl).0 <= Time::ZERO) {
            Some((name, ttl)) => {
                Err(("spread", format!("could leave nothing of the {ttl} TTL of {}: make it smaller", quoted(name))))
            }
            None => Ok(()),
        }
    }
}

impl Jitter {
    /// The shortest and the longest that `ttl` can become.
    pub fn bounds(&self, ttl: Time) -> (Time, Time) {
        let spread = self.spread.of(ttl);
        let unless = |side| if self.side == side { Time::ZERO } else { spread };
        (ttl - unless(Side::Later), ttl + unless(Side::Earlier))
    }

    pub fn draw(&self, ttl: Time, random: &mut Random) -> Time {
        let (shortest, longest) = self.bounds(ttl);
        shortest + Time(((longest - shortest).as_nanos() * random.unit()) as i64)
    }
}
