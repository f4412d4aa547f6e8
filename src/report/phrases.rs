//! What each defence does, in words that need no glossary.

/// For a technique, or another step of advice: what it is called in a list, and what to do.
pub fn of_defence(name: &'static str) -> (&'static str, &'static str) {
    match name {
        "mutex" => (name, "Take turns to load a key in each process"),
        "coalescing" => (name, "Share one load of a key in each process"),
        "distributed-lock" => (name, "Load a key under one lock for all processes"),
        "swr" => (name, "Serve the old value while it is loaded again"),
        "stale-if-error" => (name, "Serve the old value if a load fails or is slow"),
        "xfetch" => (name, "Load a busy key again just before it expires"),
        "jitter" => (name, "Vary how long each value is kept"),
        "prewarm" => (name, "Load the hottest keys in advance"),
        "negative-cache" => (name, "Remember that a row does not exist"),
        "versioned" => (name, "Do not store a value whose row has changed"),
        "shed" => (name, "Turn loads away once too many are under way"),
        "breaker" => (name, "Stop querying for a while after several failures"),
        "cache-timeout" => ("a cache timeout", "Give up on a cache that does not answer"),
        "local-tier" => ("a local tier", "Keep values for a short time in each process"),
        "soft-invalidation" => ("soft invalidation", "When a row changes, expire its entry and keep it"),
        "retry-budget" => ("a retry budget", "Limit the clients' retries"),
        "db-timeout" => ("a query timeout", "Give up on a query that takes too long"),
        "db-queue" => ("a limit on waiting queries", "Limit the queries that wait for a connection"),
        _ => (name, name),
    }
}
