//! A drill in plain words.

use crate::drill::{Difference, Figure, Plan, Reading, Trial, Tried, Unseen};
use crate::units::Time;
use crate::units::words::{counted, grouped};

fn queries(count: f64) -> String {
    counted(count, "query", "queries")
}

fn time(millis: f64) -> String {
    Time::from_millis(millis).rounded()
}

fn share(count: f64, of: f64) -> String {
    match count {
        0.0 => "none".into(),
        _ if count == of => format!("all {}", grouped(of)),
        _ => format!("{} of {}", grouped(count), grouped(of)),
    }
}

/// What the service did.
pub fn of_trial(plan: &Plan, tried: &Tried) -> String {
    let Tried { trial, reading, .. } = tried;
    let (all, at_once, slowest) = (reading.requests, reading[Figure::AtOnce], time(reading[Figure::Slowest]));
    let failed = match (reading[Figure::Failed], reading.unanswered) {
        (failed, 0.0) => format!("{} failed", share(failed, all)),
        (failed, unanswered) => {
            let others = (failed > unanswered).then(|| format!(", and {} more failed", grouped(failed - unanswered)));
            format!(
                "{} got no answer within {}{}",
                share(unanswered, all),
                plan.patience(*trial),
                others.unwrap_or_default()
            )
        }
    };
    let and_failed = if reading[Figure::Failed] > 0.0 { format!("; {failed}") } else { String::new() };
    let made = format!("{} requests made {}", grouped(all), load(plan, reading));
    let sentence = match trial {
        Trial::ManyKeys if reading[Figure::Refused] > 0.0 => {
            format!(
                "It ran {} at once, and turned {} requests away.",
                counted(at_once, "load", "loads"),
                share(reading[Figure::Refused], all)
            )
        }
        Trial::ManyKeys if at_once >= all => format!("It ran all {} loads at once{and_failed}.", grouped(all)),
        Trial::ManyKeys => {
            format!(
                "It ran {} of {} loads at once, and the rest queued for up to {slowest}{and_failed}.",
                grouped(at_once),
                grouped(all)
            )
        }
        Trial::Cold => format!("{made}{and_failed}."),
        Trial::Expired => match reading[Figure::Waited] - reading[Figure::Failed] {
            0.0 => format!("{made}, and nobody waited{and_failed}."),
            waited => format!("{made}, and {} waited{and_failed}.", share(waited, all)),
        },
        Trial::FailedLoad => {
            let afterwards = match reading[Figure::FailedLater] {
                0.0 => "the key was served again".into(),
                failed => format!("{} still failed", counted(failed, "request", "requests")),
            };
            format!("While queries failed, {failed}. Afterwards {afterwards}. In all it took {}.", load(plan, reading))
        }
        Trial::LeaderLeaves => format!("Of the clients that stayed, {failed}. It took {}.", load(plan, reading)),
        Trial::DatabaseDown if reading[Figure::Failed] == 0.0 => {
            format!("All {} got an answer without the database.", grouped(all))
        }
        Trial::DatabaseDown => format!("Without the database, {failed}."),
        Trial::CacheDown => format!("{made}; {failed}."),
        Trial::CacheHung if reading.unanswered > 0.0 => format!("{made}; {failed}."),
        Trial::CacheHung => format!("{made}; {failed}, and the slowest took {slowest}."),
    };
    let stuck = tried.stayed_broken.as_ref().map(|got| format!(" {}", stayed_broken(got)));
    let at_first = tried.at_first.map(|loss| format!(" That was its second try: the first had {}.", measured(&loss)));
    [Some(sentence), stuck, at_first].into_iter().flatten().collect()
}

fn load(plan: &Plan, reading: &Reading) -> String {
    let (all, at_once) = (reading[Figure::Queries], reading[Figure::AtOnce]);
    let how = match at_once {
        _ if all <= 1.0 => return if all == 0.0 { "no query".into() } else { queries(all) },
        1.0 => "one after another".into(),
        _ if all == at_once && at_once == plan.processes as f64 => "as many as there are processes".into(),
        _ if all == at_once => "all at once".into(),
        _ => format!("{} at once", grouped(at_once)),
    };
    format!("{}, {how}", queries(all))
}

pub fn stayed_broken(got: &str) -> String {
    format!("It did not recover: a request for a new key still got {got}.")
}

fn measured(&Difference { trial, figure, measured, .. }: &Difference) -> String {
    let requests = counted(measured, "request", "requests");
    match figure {
        Figure::Queries => queries(measured),
        Figure::AtOnce if trial == Trial::ManyKeys => format!("{} at once", queries(measured)),
        Figure::AtOnce => format!("{} for one key at once", queries(measured)),
        Figure::Failed => format!("{requests} that failed"),
        Figure::Refused => format!("{requests} turned away"),
        Figure::Waited => format!("{requests} that waited or failed"),
        Figure::FailedLater => format!("{requests} that failed once the queries worked again"),
        Figure::Slowest => format!("a request that took {}", time(measured)),
    }
}

/// Against the strategy with this name.
pub fn of_difference(difference: &Difference, name: &str) -> String {
    let predicted = match (difference.figure, difference.predicted) {
        (Figure::Queries | Figure::AtOnce, 0.0) => "sends none".into(),
        (Figure::Queries | Figure::AtOnce, count) => format!("sends {}", grouped(count)),
        (Figure::Slowest, millis) => format!("takes {}", time(millis)),
        (_, 0.0) => "has none".into(),
        (_, count) => format!("has {}", grouped(count)),
    };
    let name = if name == "none" { "a service with no defence" } else { name };
    format!("{}, where {name} {predicted}.", measured(difference))
}

/// What a service that does worse in this way has lost.
pub fn of_loss(loss: &Difference, reading: &Reading) -> &'static str {
    match (loss.trial, loss.figure) {
        (Trial::ManyKeys, Figure::AtOnce) => "It does not shed at that limit.",
        (Trial::ManyKeys, Figure::Refused | Figure::Failed) => "It fails requests that the database has room for.",
        (Trial::ManyKeys, _) => "Loads queue for longer than they should.",
        (Trial::CacheDown | Trial::CacheHung, Figure::AtOnce) => "The guard is skipped when the cache fails.",
        (Trial::CacheHung, Figure::Failed) if reading[Figure::Queries] == 0.0 && reading.unanswered > 0.0 => {
            "No timeout ends the wait for the cache."
        }
        (Trial::CacheDown | Trial::CacheHung, Figure::Failed | Figure::Refused) if reading[Figure::Queries] == 0.0 => {
            "Without its cache, it does not ask the database."
        }
        (Trial::CacheDown | Trial::CacheHung, Figure::Failed | Figure::Refused | Figure::Queries) => {
            "Without its cache, requests do not share a load."
        }
        (Trial::CacheDown | Trial::CacheHung, _) => "It is slow to give up on its cache.",
        (Trial::DatabaseDown, _) => "The old value is not served while the database is down.",
        (Trial::FailedLoad, Figure::FailedLater) => "A failed load leaves its error or its lock behind.",
        (Trial::FailedLoad, Figure::AtOnce) => "A failed load lets its waiters through together.",
        (Trial::FailedLoad, Figure::Queries) => "After a failed load, more loads follow than should.",
        (Trial::FailedLoad | Trial::LeaderLeaves, Figure::Slowest) => {
            "The others wait too long for a load that has ended."
        }
        (Trial::FailedLoad, _) => "Requests share an error, and do not try for themselves.",
        (Trial::LeaderLeaves, Figure::Failed) => "The others pay when the first client leaves.",
        (Trial::Expired, Figure::Waited) => "The old value is not served during the refresh.",
        (_, Figure::AtOnce) => "The guard is missing, or does not reach all of them.",
        (_, Figure::Queries) => "Those who waited load again, as if they did not look in the cache once more.",
        (_, Figure::Slowest) => "Those who wait hear too late that the value is there.",
        _ => "Requests fail, and do not wait for the load.",
    }
}

pub fn of_unseen(technique: &str, why: Unseen, many_keys: &Reading) -> String {
    let at_once = counted(many_keys[Figure::AtOnce], "load", "loads");
    match why {
        Unseen::InAnyTrial => format!("`{technique}` was not tried: no trial would show its absence."),
        Unseen::InOneProcess => format!("`{technique}` was not tried: it shows only with two processes or more."),
        Unseen::AtThisSize { .. } => format!(
            "`{technique}` was not tried: in many-keys the service ran only {at_once} at once, too few for its absence to \
             show. Start it with more threads and connections. If it has them, its keys wait for one another."
        ),
    }
}
