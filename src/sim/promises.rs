//! What the techniques promise at every moment, watched from outside them while a run goes on.

use crate::executor::TimeQueue;
use crate::metrics::Outcome;
use crate::model::{
    Change, Command, Cores, FakeCache, Job, JobId, Layers, Outage, Reply, Servers, Service, Step, Store, Ticket, World,
    step,
};
use crate::scenario::{Kind, Scenario, Setup};
use crate::strategy::{GiveUp, Purpose, Strategy, Techniques, Value};
use crate::units::{Count, Key, Limit, Time};
use itertools::Itertools;
use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

const CONNECTIONS: &str = "no more queries run than there are connections";
const POOL: &str = "a server has no more connections than its `pool`";
const SLOTS: &str = "under a mutex, a server has no more queries for misses than `slots`";
const GUARD: &str = "under a guard, a server has one query at a time for a key's misses";
const REFRESH: &str = "a server that dedupes has one refresh at a time for a key";
const LOCK_ASKED: &str = "under a lock, no query is sent without asking for it";
const LOCK_HELD: &str = "a lock that has not expired has one query";
const LOCK_RENEWED: &str = "a lock that is renewed in a sound cache outlasts its query";
const WAITERS: &str = "no more wait behind a guard than its `waiters`";
const SHED: &str = "under shed, a server waits for at most `limit` queries";
const VERSIONED: &str = "under versioned, no outdated entry is stored";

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
    owners: HashMap<u32, JobId>,
    /// What loads have stored in this step.
    stored: Vec<(Key, Value)>,
}

impl Store for Spy {
    fn send(&mut self, now: Time, key: Key, command: Command, ticket: Ticket) -> Option<(Reply, Time)> {
        let (mut reply, takes) = self.cache.send(now, key, command, ticket)?;
        if self.kind == Cache::Generous && matches!(command, Command::TryLock { .. }) {
            reply = Reply::Done;
        }
        match (command, reply) {
            (Command::TryLock { ttl, token, .. }, Reply::Done) => {
                self.owners.insert(token.0, ticket.job());
                self.let_through.push((ticket.job(), now + ttl));
            }
            (Command::TryLock { .. }, Reply::Failed { .. }) => self.let_through.push((ticket.job(), now)),
            (Command::Renew { owner, ttl, .. }, Reply::Done) => {
                self.let_through.push((self.owners[&owner.0], now + ttl))
            }
            (Command::Write { entry, .. }, Reply::Done) => self.stored.push((key, entry.value)),
            _ => {}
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

    fn has_fresh(&self, now: Time, key: Key, copy: usize) -> bool {
        self.cache.has_fresh(now, key, copy)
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
        owners: HashMap::new(),
        stored: Vec::new(),
    };
    let servers = RefCell::new(Servers::new(World::new(setup, seed, Cores::new(setup)).unwrap(), spy).unwrap());
    let (mut layers, mut locks, mut broken) = (Layers::new(&servers), HashMap::new(), BTreeSet::new());
    let mut queries_seen = (0, 0);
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
        if store.stored.drain(..).any(|(key, value)| value < world.row(key)) && promised.versioned.is_some() {
            broken.insert(VERSIONED);
        }
        // Only a query that comes or goes can break a promise, and looking at every job is slow.
        let queries = (world.recorder.queries_sent(), world.database_load());
        if std::mem::replace(&mut queries_seen, queries) != queries {
            broken.extend(broken_promises(world, (promised, setup.fields.servers.pool.get()), &locks, kind));
        }
    }
}

/// `locks` has, under each job's serial, when the lock that it got expires.
fn broken_promises(
    world: &World<Cores>,
    (promised, pool): (&Techniques, usize),
    locks: &HashMap<u64, Time>,
    cache: Cache,
) -> Vec<&'static str> {
    let querying = world.jobs.iter().map(|(_, job)| job).filter(|job| job.awaits_query()).collect_vec();
    let with_purpose = |purpose| querying.iter().copied().filter(move |job| job.load.purpose == purpose);
    let most_for_a_key = |jobs: Vec<&Job>| jobs.iter().counts_by(|job| (job.server, job.key)).into_values().max();
    let guard = (promised.mutex.map(|mutex| (mutex.wait, mutex.waiters, mutex.on_timeout)))
        .or(promised.coalescing.map(|flights| (flights.wait, flights.waiters, flights.on_timeout)));
    let may_have_given_up = |job: &Job, (wait, waiters, then): (Limit<Time>, Limit<Count>, GiveUp)| {
        then != GiveUp::Fail && (waiters.0.is_some() || job.load.query_sent - job.started >= wait.get())
    };

    let has_queued_and_left = |job: &Job| {
        promised.mutex.is_some_and(|mutex| mutex.covers_refreshes)
            && guard.is_some_and(|guard| may_have_given_up(job, guard))
    };

    let running = querying.iter().filter(|job| job.step == Step::Query).count();
    let mut promises = vec![(CONNECTIONS, running <= world.setup.fields.database.connections.get())];
    if let Some(guard) = guard.filter(|_| promised.coalescing.is_none_or(|flights| flights.pass_for == Time::ZERO)) {
        let guarded = with_purpose(Purpose::Miss).filter(|job| !may_have_given_up(job, guard));
        promises.push((GUARD, most_for_a_key(guarded.collect()) <= Some(1)));
    }
    if let Some((mutex, guard)) = promised.mutex.zip(guard) {
        let guarded = with_purpose(Purpose::Miss).filter(|job| !may_have_given_up(job, guard));
        promises.push((SLOTS, guarded.counts_by(|job| job.server).into_values().max() <= Some(mutex.slots.get())));
    }
    let connected =
        querying.iter().filter(|job| matches!(job.step, Step::Connection | Step::Query) && !job.owner.is_warmer());
    promises.push((POOL, connected.counts_by(|job| job.server).into_values().max() <= Some(pool)));
    if let Some((_, Limit(Some(waiters)), _)) = guard.filter(|_| promised.distributed_lock.is_none()) {
        let in_guard = world
            .jobs
            .iter()
            .map(|(_, job)| job)
            .filter(|job| job.step == Step::Layer && job.load.purpose == Purpose::Miss);
        // A mutex's holder is there too while it reads.
        promises.push((
            WAITERS,
            most_for_a_key(in_guard.collect()) <= Some(waiters.get() + usize::from(promised.mutex.is_some())),
        ));
    }
    if (guard.is_some() || promised.swr.is_some_and(|swr| swr.dedupe)) && !promised.need_claims() {
        let deduped = with_purpose(Purpose::Refresh).filter(|job| !has_queued_and_left(job));
        promises.push((REFRESH, most_for_a_key(deduped.collect()) <= Some(1)));
    }
    if let Some(shed) = promised.shed {
        let loads = querying.iter().filter(|job| job.load.purpose != Purpose::Warming).counts_by(|job| job.server);
        promises.push((SHED, loads.into_values().max() <= Some(shed.limit.get())));
    }
    if let Some(lock) = promised.distributed_lock {
        let is_excused = |job: &Job| {
            let mut guards = guard.into_iter().chain([(lock.wait, lock.waiters, lock.on_timeout)]);
            (job.first_read.found.is_some() && !lock.covers_expired)
                || has_queued_and_left(job)
                || (job.load.purpose == Purpose::Miss && guards.any(|guard| may_have_given_up(job, guard)))
        };
        let mut loads = querying.iter().filter(|job| job.load.purpose != Purpose::Warming && !is_excused(job));
        promises.push((LOCK_ASKED, loads.all(|job| locks.contains_key(&job.serial))));
        let (holders, lapsed): (Vec<&Job>, Vec<&Job>) = querying
            .iter()
            .filter(|job| locks.contains_key(&job.serial))
            .partition(|job| world.now() < locks[&job.serial]);
        let one_each = holders.iter().map(|job| (job.key, (!lock.shared).then_some(job.server))).all_unique();
        // Without an owner check, a late release frees another's lock.
        promises.push((LOCK_HELD, !lock.owner_check || one_each));
        // A cache that answers later may take longer to grant a lock than the lock lasts.
        let is_sound = cache != Cache::Late
            && world.setup.events.iter().all(|event| event.kind != Kind::CacheOutage)
            && world.setup.fields.cache.timeout.0.is_none();
        promises.push((LOCK_RENEWED, !(lock.renew && lock.owner_check && is_sound) || lapsed.is_empty()));
    }
    promises.into_iter().filter(|(_, is_kept)| !is_kept).map(|(promise, _)| promise).collect()
}

#[test]
fn each_promise_is_seen_to_break() {
    let text = "duration = '3s'\nclients.rate = 200\nkeys = [{ name = 'k', ttl = '2s', query = '100ms' }]\nstrategy.swr.dedupe = false";
    let scenario = Scenario::parse("canary", text).unwrap();
    // The second change is only promised.
    let (short, same) = ("strategy.distributed-lock.ttl=20ms", "seed=1");
    for (running, promised, [change, promised_change], cache, expected) in [
        ("none", "mutex", [same; 2], Cache::Prompt, GUARD),
        ("none", "coalescing", [same; 2], Cache::Late, GUARD),
        ("swr", "swr+coalescing", [same; 2], Cache::Prompt, REFRESH),
        ("coalescing", "distributed-lock", [same; 2], Cache::Prompt, LOCK_ASKED),
        ("distributed-lock", "distributed-lock", [same; 2], Cache::Generous, LOCK_HELD),
        (
            "distributed-lock",
            "distributed-lock",
            [short, "strategy.distributed-lock.renew=true"],
            Cache::Prompt,
            LOCK_RENEWED,
        ),
        ("coalescing", "coalescing", [same, "strategy.coalescing.waiters=0"], Cache::Prompt, WAITERS),
        ("mutex", "mutex", ["keys.k.count=50", "strategy.mutex.slots=1"], Cache::Prompt, SLOTS),
        ("none", "shed", [same, "strategy.shed.limit=1"], Cache::Prompt, SHED),
        ("none", "versioned", ["keys.k.invalidations=20", same], Cache::Prompt, VERSIONED),
    ] {
        let scenario = scenario.with(change).unwrap();
        let promised = Strategy::parse(promised, &scenario.with(promised_change).unwrap().fields.strategy, &[])
            .unwrap()
            .techniques;
        assert_eq!(watched_run(&scenario.setup(running).unwrap(), &promised, 1, cache).1, [expected].into());
    }
    let mut world = World::new(&scenario.plain, 1, Cores::new(&scenario.plain)).unwrap();
    for _ in 0..101 {
        world.jobs.start(crate::model::Owner::Server, Key::default(), 0, Step::Query, Time::ZERO);
    }
    let with_pool = |pool| broken_promises(&world, (&Techniques::default(), pool), &HashMap::new(), Cache::Prompt);
    assert_eq!((with_pool(101), with_pool(100)), (vec![CONNECTIONS], vec![CONNECTIONS, POOL]));
}
