//! What the techniques promise at every moment, watched from outside them while a run goes on.

use crate::executor::TimeQueue;
use crate::metrics::Outcome;
use crate::model::{
    Change, Command, Cores, FakeCache, Job, JobId, Layers, Outage, Reply, Servers, Service, Step, Store, Ticket, World,
    step,
};
use crate::scenario::{Scenario, Setup};
use crate::strategy::{Purpose, Strategy, Techniques};
use crate::units::{Key, Time};
use itertools::Itertools;
use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

const CONNECTIONS: &str = "no more queries run than there are connections";
const GUARD: &str = "under a guard, a server has one query at a time for a key's misses";
const REFRESH: &str = "a server that dedupes has one refresh at a time for a key";
const LOCK_ASKED: &str = "under a lock, no query is sent without asking for it";
const LOCK_HELD: &str = "a lock that has not expired has one query";

#[derive(Clone, Copy, PartialEq)]
pub enum Cache {
    Prompt,
    /// It gives no reply when a command is sent, and brings it later.
    Late,
    /// It is broken: everyone gets the lock.
    Generous,
}

struct Spy {
    cache: FakeCache,
    kind: Cache,
    late: TimeQueue<(Ticket, Reply)>,
    /// The jobs whose lock attempts were not refused in this step, and when any lock that they got expires.
    let_through: Vec<(JobId, Time)>,
}

impl Store for Spy {
    fn send(&mut self, now: Time, key: Key, command: Command, ticket: Ticket) -> Option<(Reply, Time)> {
        let (mut reply, takes) = self.cache.send(now, key, command, ticket)?;
        if let Command::TryLock { ttl, .. } = command {
            reply = if self.kind == Cache::Generous { Reply::Done } else { reply };
            match reply {
                Reply::Done => self.let_through.push((ticket.job(), now + ttl)),
                Reply::Failed => self.let_through.push((ticket.job(), now)),
                _ => {}
            }
        }
        if self.kind != Cache::Late {
            return Some((reply, takes));
        }
        self.late.push(now + takes, (ticket, reply));
        None
    }

    fn remove(&mut self, entries: &mut dyn Iterator<Item = (Key, usize)>) {
        self.cache.remove(entries);
    }

    fn change(&mut self, now: Time, key: Key, copy: usize, change: Change) {
        self.cache.change(now, key, copy, change);
    }

    fn evictions(&self) -> u64 {
        self.cache.evictions()
    }

    fn set_outage(&mut self, event: usize, outage: Option<Outage>) {
        self.cache.set_outage(event, outage);
    }
}

/// The outcome, and those of the promises of `promised` that the run broke.
pub fn watched_run(
    setup: &Arc<Setup>,
    promised: &Techniques,
    seed: u64,
    kind: Cache,
) -> (Outcome, BTreeSet<&'static str>) {
    let spy = |entries, world: &_| Spy {
        cache: FakeCache::new(entries, world),
        kind,
        late: TimeQueue::default(),
        let_through: Vec::new(),
    };
    let servers = RefCell::new(Servers::new(World::new(setup, seed, Cores::new(setup)), spy));
    let (mut layers, mut locks, mut broken) = (Layers::new(&servers), HashMap::new(), BTreeSet::new());
    let mut queries_seen = 0;
    loop {
        {
            let state = &mut *servers.borrow_mut();
            let (due, reply_due) = (state.world.next_due(), state.store.late.first_time());
            if state.world.is_over(due.min(reply_due)) {
                return (state.outcome().unwrap(), broken);
            }
            assert!(due.min(reply_due) < Time::NEVER, "an open request always has a timer");
            state.world.advance_to(due.min(reply_due));
            match (reply_due <= due).then(|| state.store.late.pop()).flatten() {
                Some((_, (ticket, reply))) => state.receive_reply(ticket, reply),
                None => step(state),
            }
        }
        layers.run();
        let Servers { world, store, .. } = &mut *servers.borrow_mut();
        locks.extend(store.let_through.drain(..).map(|(job, expires)| (world.jobs[job].serial, expires)));
        // Only a new query can break a promise, and looking at every job is slow.
        if std::mem::replace(&mut queries_seen, world.recorder.queries_sent()) != queries_seen {
            broken.extend(broken_promises(world, promised, &locks));
        }
    }
}

/// `locks` has, under each job's serial, when the lock that it got expires.
fn broken_promises(world: &World<Cores>, promised: &Techniques, locks: &HashMap<u64, Time>) -> Vec<&'static str> {
    let querying = world.jobs.iter().map(|(_, job)| job).filter(|job| job.awaits_query()).collect_vec();
    let with_purpose = |purpose| querying.iter().copied().filter(move |job| job.purpose == purpose);
    let each_server_has_one = |jobs: Vec<&Job>| jobs.iter().map(|job| (job.server, job.key)).all_unique();
    let guard_wait = promised.mutex.map(|mutex| mutex.wait).or(promised.coalescing.map(|coalescing| coalescing.wait));
    let could_have_given_up =
        |job: &Job, wait: Option<Time>| wait.is_some_and(|wait| job.query_sent - job.started >= wait);

    let running = querying.iter().filter(|job| job.step == Step::Query).count();
    let mut promises = vec![(CONNECTIONS, running <= world.setup.fields.database.connections.get())];
    if guard_wait.is_some() {
        let guarded = with_purpose(Purpose::Miss).filter(|job| !could_have_given_up(job, guard_wait));
        promises.push((GUARD, each_server_has_one(guarded.collect())));
    }
    if guard_wait.is_some() || promised.swr.is_some_and(|swr| swr.dedupe) {
        promises.push((REFRESH, each_server_has_one(with_purpose(Purpose::Refresh).collect())));
    }
    if let Some(lock) = promised.distributed_lock {
        let is_excused = |job: &Job| could_have_given_up(job, guard_wait) || could_have_given_up(job, Some(lock.wait));
        let mut loads =
            with_purpose(Purpose::Miss).filter(|job| !is_excused(job)).chain(with_purpose(Purpose::Refresh));
        promises.push((LOCK_ASKED, loads.all(|job| locks.contains_key(&job.serial))));
        let holders =
            querying.iter().filter(|job| locks.get(&job.serial).is_some_and(|&expires| world.now() < expires));
        // Without an owner check, a late release frees another's lock.
        promises.push((LOCK_HELD, !lock.owner_check || holders.map(|job| job.key).all_unique()));
    }
    promises.into_iter().filter(|(_, is_kept)| !is_kept).map(|(promise, _)| promise).collect()
}

#[test]
fn each_promise_is_seen_to_break() {
    let text = "duration = '3s'\nclients.rate = 200\nkeys = [{ name = 'k', ttl = '2s', query = '100ms' }]\nstrategy.swr.dedupe = false";
    let scenario = Scenario::parse("canary", text).unwrap();
    for (running, promised, cache, expected) in [
        ("none", "mutex", Cache::Prompt, GUARD),
        ("none", "coalescing", Cache::Late, GUARD),
        ("swr", "swr+coalescing", Cache::Prompt, REFRESH),
        ("coalescing", "distributed-lock", Cache::Prompt, LOCK_ASKED),
        ("distributed-lock", "distributed-lock", Cache::Generous, LOCK_HELD),
    ] {
        let promised = Strategy::parse(promised, &scenario.fields.strategy, &[]).unwrap().techniques;
        assert_eq!(watched_run(&scenario.setup(running).unwrap(), &promised, 1, cache).1, [expected].into());
    }
    let mut world = World::new(&scenario.plain, 1, Cores::new(&scenario.plain));
    for _ in 0..101 {
        world.jobs.start(Key::default(), 0, Step::Query, Time::ZERO, None);
    }
    assert_eq!(broken_promises(&world, &Techniques::default(), &HashMap::new()), [CONNECTIONS]);
}
