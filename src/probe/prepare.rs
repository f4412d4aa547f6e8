//! What comes before time 0: waiting until the system answers, opening connections, and warming its cache.

use super::client::Instance;
use super::target::Path;
use super::{Rig, Stage, Target};
use crate::connect::PATIENCE;
use crate::failure::Failure;
use crate::scenario::{Event, KeyGroup, Rush, Setup};
use crate::units::words::quoted;
use crate::units::{Key, Time};
use futures_util::{StreamExt, TryStreamExt, stream};
use hyper::{HeaderMap, Method};
use itertools::Itertools;
use std::time::{Duration, Instant};
use std::{io, rc::Rc};
use tokio::time::{sleep, timeout};

const ASK_EVERY: Duration = Duration::from_millis(100);
const SAY_SO_AFTER: Duration = Duration::from_secs(2);
/// No service has this page, so asking for it loads no key.
const NO_SUCH_PAGE: &str = "/herdsim-ready";
const WARMING_AT_ONCE: usize = 32;
/// Before each further try of one request to warm the cache.
const WARMING_PAUSES_MS: [u64; 6] = [0, 50, 100, 250, 500, 1_000];
/// Warming may age an entry by this much, which is no more than HTTP caches round its expiry by.
const WARMING_LEEWAY: Time = Time::secs(1);
const LARGE_BURST: u64 = 1_000;
const CONNECT_ALL_WITHIN: Duration = Duration::from_secs(20);

pub struct Waiting {
    pub limit: Time,
    /// If not, a URL where nothing listens is a mistake.
    pub may_be_starting: bool,
    pub readiness: Option<Readiness>,
}

/// `--ready-url`.
pub enum Readiness {
    /// Of each URL.
    Path(Path),
    Url(Target),
}

impl Readiness {
    pub fn parse(text: &str, headers: &HeaderMap) -> Result<Self, Failure> {
        let refusal = |cause| Failure::Input(format!("--ready-url: {cause}"));
        match text {
            _ if text.contains("{key}") => Err(refusal("leave out {key}: waiting must not load a key")),
            _ if text.starts_with('/') => Path::parse(text).map(Self::Path).map_err(refusal),
            _ => Target::parse("--ready-url", text, headers).map(Self::Url),
        }
    }
}

/// What is asked of an instance until it is ready.
enum Question<'a> {
    Connection,
    Page(&'a Path),
    /// Whatever loads none of this stage's keys.
    Harmless(&'a Stage),
}

impl Rig<'_> {
    /// A cache that checks its origin's health thinks it down until it has checked again, and a service takes time to start.
    pub(super) async fn wait_until_up(&self, stage: &Stage) -> Result<(), Failure> {
        let (waiting, instances) = (&self.probe.waiting, &self.client.instances);
        let (began, mut has_said_so, own) = (Instant::now(), false, std::cell::OnceCell::new());
        let questions = match &waiting.readiness {
            None => instances.iter().map(|instance| (instance, Question::Harmless(stage))).collect_vec(),
            Some(Readiness::Path(path)) => instances.iter().map(|instance| (instance, Question::Page(path))).collect(),
            Some(Readiness::Url(target)) => {
                // Headers may hold secrets that are meant for the service alone.
                let is_service = instances.iter().any(|instance| instance.target.authority == target.authority);
                let headers = if is_service { &self.probe.headers } else { &HeaderMap::new() };
                let own = own.get_or_init(|| Instance::new(target, headers, &instances[0].alarm));
                let others = instances.iter().map(|instance| (instance, Question::Connection));
                [(own, Question::Page(&target.path))].into_iter().chain(others).collect()
            }
        };
        for (instance, question) in questions {
            let authority = &instance.target.authority;
            for attempt in 0.. {
                let Some(trouble) = trouble(instance, &question, attempt, waiting).await? else { break };
                if began.elapsed() >= waiting.limit.into() {
                    return Err(Failure::Run(format!(
                        "{authority} was not ready within {}: {trouble}. Check that it is up and can reach the origin, \
                         or raise --wait",
                        waiting.limit
                    )));
                }
                if began.elapsed() >= SAY_SO_AFTER && !std::mem::replace(&mut has_said_so, true) {
                    (self.probe.progress)(&format!("Waiting up to {} for {authority}: {trouble}.", waiting.limit));
                }
                sleep(ASK_EVERY).await;
            }
        }
        Ok(())
    }

    /// Opens the connections for a large burst beforehand, because connecting takes ten times as long as sending,
    /// and would spread the burst out. Any that cannot be opened now are tried again when they are needed.
    pub(super) async fn connect_for_bursts(&self, setup: &Setup) {
        let sudden = |event: &Event| match event.rush() {
            Some(Rush::Burst { requests, over, .. }) if requests > LARGE_BURST && over < Time::secs(1) => requests,
            _ => 0,
        };
        let largest = setup.events.iter().map(sudden).max().unwrap_or(0);
        // Half of the files are left for the origin.
        let count = largest.min(rlimit::increase_nofile_limit(u64::MAX).unwrap_or(0) / 2);
        let instances = stream::iter(self.client.instances.iter().cycle().take(count as usize));
        let _ = timeout(CONNECT_ALL_WITHIN, instances.map(Ok).try_for_each(Instance::add_connection)).await;
    }

    /// Fetches the warm keys so many `times` through every instance, those that expire soonest last.
    pub async fn warm_up(&self, stage: &Rc<Stage>, times: usize) -> Result<(), Failure> {
        self.origin.set_stage(stage.clone(), None);
        let (fields, mut began) = (&stage.setup.fields, Vec::new());
        let warm = fields.keys.iter().enumerate().filter(|(_, group)| group.starts_cached());
        for (index, group) in warm.sorted_by_key(|(_, group)| std::cmp::Reverse(group.first_expiry())) {
            began.push((group, Instant::now()));
            let instances = self.client.instances.iter().cycle().take(times * self.client.instances.len());
            warm_group(stage, stage.keys.of_group(index).cartesian_product(instances)).await.map_err(|got| {
                match self.origin.queries() {
                    0 => self.unreached(stage, Some(&got)),
                    _ => Failure::Run(format!(
                        "a request to warm the cache got {got}, also when it was sent alone, so the warm keys are not all \
                         cached and the result could not be trusted. Let these requests through, or give the group \
                         `start = \"cold\"`"
                    )),
                }
            })?;
        }
        unless_aged(&began, fields.duration)
    }
}

/// Why an instance is not ready, if waiting may cure it.
async fn trouble(
    instance: &Instance,
    question: &Question<'_>,
    attempt: u32,
    waiting: &Waiting,
) -> Result<Option<String>, Failure> {
    match timeout(PATIENCE, instance.ensure_connection()).await.map_err(io::Error::from).flatten() {
        // Trouble with TLS is invalid data, and no wait cures that.
        Err(cause) if !waiting.may_be_starting || cause.kind() == io::ErrorKind::InvalidData => {
            return Err(Failure::Run(format!("cannot connect to {}: {cause}", instance.target.authority)));
        }
        Err(cause) => return Ok(Some(format!("cannot connect ({})", cause.kind()))),
        Ok(()) => {}
    }
    let (path, what, down) = match question {
        Question::Connection => return Ok(None),
        Question::Page(path) => (path.with(""), "--ready-url".into(), 400..=599),
        Question::Harmless(stage) if !stage.has_real_values && instance.target.path.has_key() => {
            (instance.target.path.with(&stage.decoy(attempt)), "a request".into(), 500..=599)
        }
        // A real id would warm its entry, and a false one may upset the service.
        Question::Harmless(_) => (NO_SUCH_PAGE.into(), format!("GET {NO_SUCH_PAGE}"), 502..=504),
    };
    let got = match timeout(PATIENCE, instance.ask(&Method::GET, &path, None)).await {
        Ok(Ok((status, _))) if !down.contains(&status.as_u16()) => return Ok(None),
        Ok(Ok((status, _))) => format!("status {}", status.as_u16()),
        Ok(Err(got)) => got,
        Err(_) => "no answer".into(),
    };
    Ok(Some(format!("{what} got {got}")))
}

/// A service may shed what comes too fast, so after each failure fewer are sent at once. The error is what one got.
async fn warm_group(stage: &Stage, mut requests: impl Iterator<Item = (Key, &Instance)>) -> Result<(), String> {
    let limit = Duration::from(stage.setup.fields.clients.timeout);
    let fetch = async |(key, instance): (Key, &Instance)| {
        let late = |_| format!("no answer within `clients.timeout` from {}", instance.target.authority);
        timeout(limit, instance.fetch(stage, key, Instant::now())).await.map_err(late)?.map(drop)
    };
    let (mut at_once, failed) = (WARMING_AT_ONCE, std::cell::RefCell::new(Vec::new()));
    loop {
        let until_failure = std::iter::from_fn(|| failed.borrow().is_empty().then(|| requests.next()).flatten());
        let note_failure = async |request| {
            let result = fetch(request).await;
            failed.borrow_mut().extend(result.err().map(|got| (request, got)));
        };
        stream::iter(until_failure).map(note_failure).buffer_unordered(at_once).count().await;
        if failed.borrow().is_empty() {
            return Ok(());
        }
        for (request, got) in failed.take() {
            let (began, mut result, mut pauses) = (Instant::now(), Err(got), WARMING_PAUSES_MS.iter());
            while let (Err(_), Some(&pause)) = (&result, pauses.next().filter(|_| began.elapsed() < limit)) {
                sleep(Duration::from_millis(pause)).await;
                result = fetch(request).await;
            }
            result?;
        }
        at_once = at_once.div_ceil(2);
    }
}

/// Takes each group with when its warming began. Entries that aged meanwhile would expire early, and not together.
fn unless_aged(warmed: &[(&KeyGroup, Instant)], duration: Time) -> Result<(), Failure> {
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
