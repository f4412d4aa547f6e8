//! "What to build": the path of one read under a strategy, for a programmer who has read no other page.

use crate::scenario::{KeyGroup, OnCancel, OnInvalidate, Scope, Setup};
use crate::strategy::{GiveUp, OnError};
use crate::units::words::{counted, grouped, listed, percent, quoted};
use crate::units::{Count, Extent, Limit, Time};
use itertools::Itertools;

pub const PROOF: &str = "To prove it, start two processes with a TTL of 2s, and give them these addresses in place of \
                         the real ones. Put in your own URLs, ids, statement and command:";

pub fn steps(setup: &Setup) -> Vec<String> {
    let path = [tier, read, stale_window, fallback, guard, lock, admission, query, store, changes, retries, warming];
    path.into_iter().filter_map(|step| step(setup)).map(|sentences| sentences.into_iter().flatten().join(" ")).collect()
}

/// The sentences of a step, if the strategy has it.
type Sentences = Option<Vec<Option<String>>>;

fn say(text: impl Into<String>) -> Option<String> {
    Some(text.into())
}

fn say_if(applies: bool, text: impl Into<String>) -> Option<String> {
    say(text).filter(|_| applies)
}

fn is_shared(setup: &Setup) -> bool {
    setup.fields.cache.scope == Scope::Shared
}

/// One span if all the cached groups have the same, and else each one's.
fn for_each_group(setup: &Setup, span: impl Fn(&KeyGroup) -> String) -> String {
    let spans = setup
        .fields
        .keys
        .iter()
        .filter(|group| group.is_cached())
        .map(|group| (span(group), &group.name))
        .collect_vec();
    match spans.iter().map(|(span, _)| span).all_equal_value() {
        Ok(only) => only.clone(),
        Err(_) => listed(spans.iter().map(|(span, name)| format!("{span} for {}", quoted(name)))),
    }
}

fn within(setup: &Setup, window: Limit<Extent>) -> String {
    match window.0 {
        None => "however long ago".into(),
        Some(Extent::Span(span)) => format!("less than {span} ago"),
        Some(Extent::Share(share)) => {
            let spans = for_each_group(setup, |group| window.of(group.ttl).to_string());
            format!("less than {} of its TTL ago ({spans})", percent(share.ratio()))
        }
    }
}

fn tier(setup: &Setup) -> Sentences {
    let local = setup.fields.cache.local?;
    let room = local
        .capacity
        .0
        .map(|Count(most)| format!("It holds {} values, and drops the least recently used.", grouped(most as f64)));
    Some(vec![
        say("Look in a small cache in the process's own memory, and answer from it if it has the key."),
        say(format!(
            "Put each fresh value there that you read or load, for {} and never past its own expiry.",
            local.ttl
        )),
        room,
    ])
}

fn read(setup: &Setup) -> Sentences {
    let (cache, techniques) = (&setup.fields.cache, &setup.strategy.techniques);
    let whose = if is_shared(setup) { "the cache that all processes share" } else { "the process's own cache" };
    let timeout = cache.timeout.0.map(|timeout| {
        format!("Give every operation on the cache {timeout}, connecting included, and do not retry it.")
    });
    let early = techniques.xfetch.map(|xfetch| {
        let failure = if xfetch.on_error == OnError::Fail { "the request fails" } else { "answer with the value that you have" };
        let who = match techniques.swr.is_some_and(|swr| swr.background) {
            true => "in the background".into(),
            false => format!("before you answer; if that fails, {failure}"),
        };
        format!(
            "But draw u at random between 0 and 1, and if the time left is under -ln(u) × {} × the time that its last query took, load \
             it again {who}.",
            xfetch.beta.0
        )
    });
    Some(vec![
        say(format!("Read the key from {whose}. If its value has not expired, answer with it.")),
        early,
        timeout,
        say_if(
            is_shared(setup),
            "If the cache fails, treat that as a miss and take every step below: do not fail the request, and do not skip to the query.",
        ),
    ])
}

fn stale_window(setup: &Setup) -> Sentences {
    let techniques = &setup.strategy.techniques;
    let swr = techniques.swr?;
    let who = match swr.background {
        true => "answer with it at once, and refresh it in the background",
        false => "one request refreshes it and waits for that, while the others answer with it at once",
    };
    let failure = match swr.on_error {
        OnError::Keep => "keep the old value",
        OnError::Fail => "keep the old value, but give the error to a request that waited",
        OnError::Delete => "delete the entry",
    };
    let is_single = swr.dedupe || techniques.mutex.is_some() || techniques.coalescing.is_some();
    let claim = swr.claims().map(|claims| match claims.lasts < Time::NEVER {
        true => format!("It first marks the entry, and for {} no process starts another.", claims.lasts),
        false => "It first marks the entry, and no process starts another until that is replaced.".into(),
    });
    Some(vec![
        say(format!("If it expired {}, {who}.", within(setup, swr.stale))),
        say("A refresh queries and stores as below."),
        say_if(is_single, "Each process runs one refresh of a key at a time, and skips any other."),
        claim,
        techniques.distributed_lock.map(|_| "It tries for the lock once, and is skipped if that is taken.".into()),
        say(format!("If it fails, {failure}.")),
    ])
}

fn fallback(setup: &Setup) -> Sentences {
    let fallback = setup.strategy.techniques.stale_if_error?;
    let late = fallback
        .timeout
        .0
        .map(|timeout| format!("Do so too once they have taken {timeout}, and let the load go on in the background."));
    Some(vec![
        say(format!(
            "If it expired {}, hold on to it, and answer with it if the steps below fail.",
            within(setup, fallback.stale)
        )),
        late,
    ])
}

fn giving_up(wait: Limit<Time>, waiters: Limit<Count>, then: GiveUp) -> Option<String> {
    let crowded = waiters
        .0
        .map(|Count(most)| format!("at once if {} in its process wait for that key already", grouped(most as f64)));
    let when = wait.0.map(|wait| format!("after {wait}")).into_iter().chain(crowded).join(", or ");
    let then = match then {
        GiveUp::Fail => "fails",
        GiveUp::Query => "queries and stores for itself",
        GiveUp::Bypass => "queries for itself and stores nothing",
    };
    say_if(!when.is_empty(), format!("One who waits gives up {when}, and then {then}."))
}

fn guard(setup: &Setup) -> Sentences {
    let techniques = &setup.strategy.techniques;
    let mutex = techniques.mutex.map(|mutex| {
        let which = mutex.slots.0.map_or("a mutex for that key".into(), |Count(slots)| format!("one of {slots} mutexes, by the key's hash"));
        vec![
            say(format!("On a miss, take {which}, inside the process.")),
            say("Holding it, read the cache again, and go on only if that misses too. Release it however the load ends."),
            giving_up(mutex.wait, mutex.waiters, mutex.on_timeout),
        ]
    });
    mutex.or(techniques.coalescing.map(|coalescing| {
        vec![
            say("On a miss, look for a load of that key that is under way in this process. If there is one, wait for it, and take its value or its error."),
            say("If not, start one, and forget it as soon as it ends, also if it fails."),
            giving_up(coalescing.wait, coalescing.waiters, coalescing.on_timeout),
        ]
    }))
}

fn lock(setup: &Setup) -> Sentences {
    let lock = setup.strategy.techniques.distributed_lock?;
    let whose = if lock.shared { "in the shared cache, as with Redis's SET NX" } else { "inside the process" };
    let expiry = lock.ttl.0.map(|ttl| format!(", which frees itself after {ttl}")).unwrap_or_default();
    let renewal = lock
        .ttl
        .0
        .filter(|_| lock.renew)
        .map(|ttl| format!("Its holder renews it every {}.", ttl.times(1.0 / 3.0).rounded()));
    let release = if lock.owner_check {
        "releases it however the load ends, if it is still its own"
    } else {
        "releases it however the load ends"
    };
    let looks = if lock.poll_value { "reads the cache, and on a miss tries again" } else { "and tries again" };
    Some(vec![
        say(format!("Before a load, try for that key's lock {whose}{expiry}.")),
        say(format!("The winner reads the cache again, loads only if that misses, and {release}.")),
        renewal,
        say(format!("A loser sleeps for {}, {looks}.", lock.poll)),
        giving_up(lock.wait, lock.waiters, lock.on_timeout),
        say_if(!lock.covers_expired, "One who found an expired value loads without the lock."),
        say_if(lock.shared, "If the cache fails, load without the lock."),
    ])
}

fn admission(setup: &Setup) -> Sentences {
    let techniques = &setup.strategy.techniques;
    let shed = techniques.shed.map(|shed| {
        let limit = counted(shed.limit.0 as f64, "query", "queries");
        format!("If this process is already waiting for {limit}, over all keys, fail the load at once.")
    });
    let breaker = techniques.breaker.map(|breaker| {
        let failures = counted(breaker.failures.0 as f64, "failed query", "failed queries in a row");
        format!(
            "After {failures} in this process, fail its loads at once for {}. Then let one through: if it succeeds go back to normal, and \
             if not wait as long again.",
            breaker.open
        )
    });
    (shed.is_some() || breaker.is_some()).then(|| vec![shed, breaker])
}

fn query(setup: &Setup) -> Sentences {
    let (database, servers) = (&setup.fields.database, &setup.fields.servers);
    let queue = database.queue.0.map(|Count(most)| {
        let (connections, waiting) = (database.connections.0, grouped(most as f64));
        format!("Over all processes, as in a shared pooler, let {connections} queries run and {waiting} wait, and fail any more at once.")
    });
    Some(vec![
        say("Query the database."),
        database.timeout.0.map(|timeout| format!("Give up after {timeout}, waiting for a connection included.")),
        queue,
        say("If that fails, store nothing and do not retry: the load has failed."),
        say_if(servers.on_cancel == OnCancel::Finish, "Go on even if the client has left."),
    ])
}

fn store(setup: &Setup) -> Sentences {
    let techniques = &setup.strategy.techniques;
    let ttl = |group: &KeyGroup| match techniques.ttl_bounds(group.ttl) {
        (shortest, longest) if shortest == longest => shortest.to_string(),
        (shortest, longest) => format!("{shortest} to {longest} at random"),
    };
    let outlives = techniques.swr.is_some() || techniques.stale_if_error.is_some();
    Some(vec![
        say_if(
            setup.fields.keys.iter().any(KeyGroup::is_cached),
            format!("Store the value with a TTL of {}.", for_each_group(setup, ttl)),
        ),
        say_if(
            outlives,
            "Put the time of its expiry in the entry, and have the cache keep it for as much longer as an expired value is of use.",
        ),
        techniques.xfetch.map(|_| "Keep with it how long the query took.".into()),
        techniques
            .negative_cache
            .map(|negative| format!("If the row does not exist, store that for {}.", negative.ttl)),
        techniques
            .versioned
            .map(|_| "But store nothing, anywhere, if the row's version has changed since the query was sent.".into()),
        say(if is_shared(setup) { "Answer, also if the cache fails." } else { "Answer." }),
    ])
}

fn changes(setup: &Setup) -> Sentences {
    let changing = setup.fields.keys.iter().filter(|group| group.invalidations.0 > 0.0).map(|group| {
        let what = match group.on_invalidate {
            OnInvalidate::Delete => "delete its entry",
            OnInvalidate::Expire => "mark its entry as expired now, and do not delete it",
            OnInvalidate::Update => "store the new value with a whole TTL",
        };
        say(format!("When a row of {} changes, {what}.", quoted(&group.name)))
    });
    let notice = setup.fields.cache.local.and_then(|local| local.invalidated_after.0);
    let notice = notice.map(|delay| format!("Tell every process of a changed row, as by publish and subscribe, so that within {delay} it drops its own copy."));
    Some(changing.chain([notice]).collect_vec()).filter(|sentences| sentences.iter().any(Option::is_some))
}

fn retries(setup: &Setup) -> Sentences {
    let budget = percent(setup.fields.clients.retry_budget.0?.ratio());
    Some(vec![say(format!(
        "Over all clients, allow 10 retries plus {budget} of the requests in any ten seconds, and fail the rest."
    ))])
}

fn warming(setup: &Setup) -> Sentences {
    let prewarm = setup.strategy.techniques.prewarm?;
    let which =
        prewarm.keys.0.map_or("all keys".into(), |Count(keys)| format!("the {} hottest keys", grouped(keys as f64)));
    Some(vec![
        say(format!(
            "Before traffic starts, and after the cache is emptied, load those of {which} that are absent, {} at a time.",
            prewarm.concurrency.0
        )),
        say_if(setup.own_capacity() > 0, "A restarted process fills its own cache so before it takes requests."),
    ])
}

pub fn drill_command(setup: &Setup, scenario_path: &str) -> Vec<String> {
    // A drill's query must end before the service gives up on it.
    let is_impatient = setup.fields.database.timeout.get() < Time::millis(600);
    let path = shlex::try_quote(scenario_path).unwrap_or_default();
    let lines = [
        say(format!(
            "herdsim drill {path} --expect advised --ttl 2s{}",
            if is_impatient { " --query 100ms" } else { "" }
        )),
        say("--url 'http://127.0.0.1:3000/items/{key}' --url 'http://127.0.0.1:3001/items/{key}'"),
        say("--origin 127.0.0.1:6543 --postgres postgres://127.0.0.1:5432"),
        say("--keys 1..5000 --match 'FROM items'"),
        say_if(is_shared(setup), "--cache-origin 127.0.0.1:6380 --redis redis://127.0.0.1:6379"),
        say("-- YOUR-COMMAND"),
    ];
    lines.into_iter().flatten().join(" \\\n    ").lines().map(String::from).collect()
}
