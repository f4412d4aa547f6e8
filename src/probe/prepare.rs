//! What comes before time 0: waiting until the system answers, opening connections, and warming its cache.

use super::client::Client;
use crate::connect::PATIENCE;
use crate::failure::Failure;
use crate::scenario::{Event, KeyGroup, Rush};
use crate::units::Time;
use crate::units::words::quoted;
use futures_util::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use std::io;
use std::time::{Duration, Instant};
use tokio::time::timeout;

const ASK_EVERY: Duration = Duration::from_millis(100);
const SAY_SO_AFTER: Duration = Duration::from_secs(2);
const WARMING_AT_ONCE: usize = 32;
/// Warming may age an entry by this much, which is no more than HTTP caches round its expiry by.
const WARMING_LEEWAY: Time = Time::secs(1);
const LARGE_BURST: u64 = 1_000;
const CONNECT_ALL_WITHIN: Duration = Duration::from_secs(20);

#[derive(Clone, Copy)]
pub struct Waiting {
    pub limit: Time,
    /// If not, a URL where nothing listens is a mistake.
    pub may_be_starting: bool,
}

/// A cache that checks its origin's health thinks it down until it has checked again, and a service takes time to start.
pub async fn wait_until_up(client: &Client, waiting: Waiting, progress: &dyn Fn(&str)) -> Result<(), Failure> {
    let (began, mut has_said_so) = (Instant::now(), false);
    for instance in 0..client.instances() {
        let authority = &client.target(instance).authority;
        for attempt in 0.. {
            let Some(trouble) = trouble(client, instance, attempt, waiting).await? else { break };
            if began.elapsed() >= waiting.limit.into() {
                return Err(Failure::Run(format!(
                    "{authority} was not ready within {}: {trouble}. Check that it is up and can reach the origin, or \
                     raise --wait",
                    waiting.limit
                )));
            }
            if began.elapsed() >= SAY_SO_AFTER && !std::mem::replace(&mut has_said_so, true) {
                progress(&format!("Waiting up to {} for {authority}: {trouble}.", waiting.limit));
            }
            tokio::time::sleep(ASK_EVERY).await;
        }
    }
    Ok(())
}

/// Why an instance is not ready, if waiting may cure it.
async fn trouble(client: &Client, instance: usize, attempt: u32, waiting: Waiting) -> Result<Option<String>, Failure> {
    let target = client.target(instance);
    match timeout(PATIENCE, client.ensure_connection(instance)).await.map_err(io::Error::from).flatten() {
        // Trouble with TLS is invalid data, and no wait cures that.
        Err(cause) if !waiting.may_be_starting || cause.kind() == io::ErrorKind::InvalidData => {
            return Err(Failure::Run(format!("cannot connect to {}: {cause}", target.authority)));
        }
        Err(cause) => return Ok(Some(format!("cannot connect ({})", cause.kind()))),
        Ok(()) => {}
    }
    // A real id would warm its entry, and a false one may upset the service. Its root may well be an error.
    let (path, what, down) = match client.names.are_real() {
        true => ("/".into(), "GET /", 502..=504),
        false => (target.path(&client.names.decoy(attempt)), "a request", 500..=599),
    };
    let got = match timeout(PATIENCE, client.get(instance, path)).await {
        Ok(Ok((status, _))) if !down.contains(&status.as_u16()) => return Ok(None),
        Ok(Ok((status, _))) => format!("status {}", status.as_u16()),
        Ok(Err(got)) => got,
        Err(_) => "no answer".into(),
    };
    Ok(Some(format!("{what} got {got}")))
}

/// Opens the connections for a large burst beforehand, because connecting takes ten times as long as sending,
/// and would spread the burst out. Any that cannot be opened now are tried again when they are needed.
pub async fn connect_for_bursts(client: &Client) {
    let sudden = |event: &Event| match event.rush() {
        Some(Rush::Burst { requests, over }) if requests > LARGE_BURST && over < Time::secs(1) => requests,
        _ => 0,
    };
    let largest = client.setup.events.iter().map(sudden).max().unwrap_or(0);
    // Half of the files are left for the origin.
    let count = largest.min(rlimit::increase_nofile_limit(u64::MAX).unwrap_or(0) / 2);
    let instances = stream::iter((0..client.instances()).cycle().take(count as usize));
    let _ =
        timeout(CONNECT_ALL_WITHIN, instances.map(Ok).try_for_each(|instance| client.add_connection(instance))).await;
}

/// Fetches the warm keys through every instance, those that expire soonest last. The error is what one of them got.
pub async fn warm_up(client: &Client) -> Result<Vec<(&KeyGroup, Instant)>, String> {
    let (fields, mut began) = (&client.setup.fields, Vec::new());
    let warm = fields.keys.iter().enumerate().filter(|(_, group)| group.starts_cached());
    for (index, group) in warm.sorted_by_key(|(_, group)| std::cmp::Reverse(group.first_expiry())) {
        began.push((group, Instant::now()));
        let fetch = async |(key, instance)| {
            let late = |_| format!("no answer within `clients.timeout` from {}", client.target(instance).shown);
            timeout(fields.clients.timeout.into(), client.fetch(instance, key, Instant::now()))
                .await
                .map_err(late)?
                .map(drop)
        };
        let requests = stream::iter(client.names.keys.of_group(index).cartesian_product(0..client.instances()));
        requests.map(fetch).buffer_unordered(WARMING_AT_ONCE).try_collect::<()>().await?;
    }
    Ok(began)
}

/// Takes each group with when its warming began. Entries that aged meanwhile would expire early, and not together.
pub fn unless_aged(warmed: &[(&KeyGroup, Instant)], duration: Time) -> Result<(), Failure> {
    for (group, began) in warmed {
        let aged = Time::from(began.elapsed());
        if aged > WARMING_LEEWAY && group.first_expiry() - aged < duration {
            return Err(Failure::Run(format!(
                "warming took {}, which came out of the {} that the entries of {} should have left at time 0, so the \
                 result could not be trusted. Warm fewer keys, or give the group `start = \"cold\"`",
                aged.rounded(),
                group.first_expiry(),
                quoted(&group.name)
            )));
        }
    }
    Ok(())
}
