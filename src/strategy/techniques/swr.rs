//! Stale-while-revalidate: an expired entry is still served for a while, and starts a refresh.
//!
//! Nobody waits, at the price of stale answers. It does nothing for a key that is absent.

use crate::strategy::host::{Answer, Caching, Entry, Layer, Purpose, Technique};
use crate::strategy::refreshing::OnError;
use crate::units::{Extent, Limit, Share, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Stale-while-revalidate: an expired value is still served while it is loaded again.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Swr {
    /// How long past its TTL an entry is still served.
    pub stale: Limit<Extent>,
    /// If false, the request that refreshes waits for it.
    pub background: bool,
    /// A server runs one refresh for each key at a time.
    pub dedupe: bool,
    /// What follows when a refresh fails.
    pub on_error: OnError,
    /// A refresh marks the entry in the cache, and for this long no other starts, even if it fails.
    pub claim: Limit<Time>,
}

impl Default for Swr {
    fn default() -> Self {
        Self {
            stale: Limit(Some(Extent::Share(Share::ALL))),
            background: true,
            dedupe: true,
            on_error: OnError::Keep,
            claim: Limit(Some(Time::ZERO)),
        }
    }
}

impl Technique for Swr {
    fn synonyms(&self) -> &'static [&'static str] {
        &["stale-while-revalidate", "stale"]
    }
}

impl Swr {
    /// How long past its TTL an entry is served, and starts a refresh.
    pub fn window(&self, ttl: Time) -> Time {
        self.stale.of(ttl)
    }

    /// When an entry's window starts: at its expiry, and anew when a claim runs out.
    #[inline]
    pub fn window_starts(entry: &Entry) -> Time {
        let runs_out = Time::ZERO < entry.claimed_until && entry.claimed_until < Time::NEVER;
        if runs_out { entry.expires.max(entry.claimed_until) } else { entry.expires }
    }

    /// `None` if refreshes make no claim.
    pub fn claims(&self) -> Option<Claims> {
        Some(Claims { lasts: self.claim.get() }).filter(|claims| claims.lasts > Time::ZERO)
    }
}

pub struct Claims {
    pub lasts: Time,
}

impl<H: Caching> Layer<H> for Claims {
    fn purposes(&self) -> &[Purpose] {
        &[Purpose::Refresh]
    }

    async fn run(&self, host: &H) -> Answer {
        host.claim((host.now() + self.lasts).min(Time::NEVER)).await;
        host.load().await
    }
}
