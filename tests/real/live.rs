use crate::servers::{ENCODED_PASSWORD, PASSWORD, Server, VERSION_1_CERTIFICATE, free_ports};
use crate::support::{Folder, Ran, number, signal};

const SHORT: &str = "duration = '1s'\nstrategies = ['distributed-lock']\nclients.rate = 0\ndatabase.connections = 4
    keys = [{ name = 'k', ttl = '1h', query = '300ms', start = 'cold' }]\nevents = [{ at = '0s', kind = 'burst', requests = 20 }]";

fn redis_says<T: redis::FromRedisValue>(server: &Server, command: &str) -> T {
    let mut connection = redis::Client::open(server.redis_url()).unwrap().get_connection().unwrap();
    redis::Cmd::new().arg(command.split(' ').collect::<Vec<_>>()).query(&mut connection).unwrap()
}

#[test]
fn with_no_url_it_needs_no_set_up_and_shows_the_prediction() {
    let folder = Folder::holding(SHORT);
    folder
        .run("live s.toml --check 'db_queries == 1'")
        .exits(0)
        .says("This will take about 1s")
        .says("predicted 1 1 0% 0%");
    assert!(folder.read("results/s-live/report.html").contains("herdsim live s.toml"));
}

#[test]
fn a_generator_that_falls_behind_says_so() {
    Folder::holding(SHORT)
        .run("live s.toml --set clients.rate=3e7 --set keys.k.start=warm --strategy none")
        .exits(3)
        .says("fell behind");
}

#[test]
fn what_a_real_server_cannot_do_is_refused_and_an_absent_one_is_named() {
    let ([port], folder) = (free_ports(), Folder::holding(SHORT));
    let [redis, postgres] =
        ["redis", "postgres"].map(|scheme| format!("--{scheme} {scheme}://u:{ENCODED_PASSWORD}@127.0.0.1:{port}"));
    for (options, status, message) in [
        (
            format!("{redis} --set \"events=[{{at='0s', kind='cache-outage'}}]\""),
            2,
            "cannot apply a cache-outage".into(),
        ),
        (format!("{postgres} --set \"events=[{{at='0s', kind='db-outage'}}]\""), 2, "cannot apply a db-outage".into()),
        (format!("{redis} --set cache.scope=per-server"), 2, "cache.scope".into()),
        (format!("{redis} --set cache.capacity=5"), 2, "decides for itself what to evict".into()),
        (format!("{postgres} --check 'db_saturated < 1s'"), 2, "cannot measure `db_saturated`".into()),
        (postgres.replace(ENCODED_PASSWORD, PASSWORD), 2, "percent-encode".into()),
        (format!("{postgres}/d?connectTimeout=1"), 2, "option \"connectTimeout\" is not supported".into()),
        (format!("{postgres}/d?schema=public"), 2, "`schema`".into()),
        (format!("{postgres}/d?password=a&hunter2"), 2, "has no value".into()),
        (format!("{redis}?ssl=true"), 2, "option \"ssl\" is not supported".into()),
        (redis, 3, format!("Redis at 127.0.0.1:{port}")),
        (postgres, 3, format!("PostgreSQL at 127.0.0.1:{port}")),
    ] {
        folder.run(&format!("live s.toml {options}")).exits(status).says(&message).omits("hunter2");
    }
}

/// With `--nocapture` it prints the figures of `docs/model.md`.
#[test]
#[ignore = "needs redis-server and PostgreSQL"]
fn real_servers_agree_with_the_simulator() {
    let (redis, postgres) = (Server::redis(), Server::postgres());
    let strategies =
        "none,mutex,coalescing,jitter,swr,distributed-lock,prewarm,swr+distributed-lock,coalescing+distributed-lock";
    let expiry =
        "duration = '2s'\nclients.rate = 300\nservers.count = 20\ndatabase = { connections = 90, cores = 'unlimited' }
        keys = [{ name = 'k', ttl = '5s', expires_in = '1s', query = '200ms' }]";
    let burst = "duration = '1s'\nclients.rate = 0\ndatabase = { connections = 50, cores = 'unlimited' }
        keys = [{ name = 'k', ttl = '1h', query = '100ms', start = 'cold' }]\nevents = [{ at = '0s', kind = 'burst', requests = 1000 }]";
    for scenario in [expiry, burst] {
        let (folder, options) = (Folder::holding(scenario), format!("s.toml --strategy {strategies} --format csv"));
        let measured = folder
            .run(&format!("live {options} --redis {} --postgres {}", redis.redis_url(), postgres.postgres_url()))
            .exits(0);
        let predicted = folder.run(&format!("run {options}")).exits(0);
        assert_eq!(measured.rows().len(), 9);
        for (measured, predicted) in measured.rows().iter().zip(predicted.rows()) {
            let [queries, expected] = [measured, &predicted].map(|row| number(row, "db_queries"));
            println!(
                "| {} | {expected} | {queries} | {} | {} |",
                measured["strategy"], predicted["p99_ms"], measured["p99_ms"]
            );
            assert_eq!(measured["requests"], predicted["requests"]);
            assert!((queries - expected).abs() <= (0.15 * expected).max(2.0), "{measured:?}");
        }
    }
}

#[test]
#[ignore = "needs redis-server"]
fn invalidations_and_the_local_tier_work_on_real_redis() {
    let scenario =
        "duration = '1s'\nstrategies = ['swr', 'expire', 'update', 'local']\nclients.rate = 0\nservers.count = 1
        keys = [{ name = 'k', ttl = '1h', query = '100ms', invalidations = 100 }]
        events = [{ at = '500ms', kind = 'burst', requests = 5 }, { at = '900ms', kind = 'burst', requests = 5 }]
        variants.expire = { use = 'swr', keys.k.on_invalidate = 'expire' }
        variants.update = { use = 'swr', keys.k.on_invalidate = 'update' }
        variants.local = { use = 'swr', cache.local.ttl = '1s' }";
    let redis = Server::redis();
    let ran =
        Folder::holding(scenario).run(&format!("live s.toml --redis {} --format csv", redis.redis_url())).exits(0);
    let counts = [("swr", "misses"), ("expire", "stale"), ("update", "hits"), ("local", "local_hits")];
    assert_eq!(counts.map(|(row, metric)| ran.get(row, metric)), [10.0, 10.0, 10.0, 5.0]);
}

#[test]
#[ignore = "needs redis-server"]
fn the_defences_that_need_the_cache_do_on_real_redis_what_the_simulator_predicts() {
    let scenario = "duration = '1s'\nclients.rate = 0\nservers.count = 1
        strategies = ['stale-if-error', 'rails', 'memcached', 'renewed', 'negative', 'refused', 'accepted', 'deleted', 'shed+breaker']
        keys = [{ name = 'k', ttl = '1h', query = '200ms', expires_in = '0s' }]
        events = [{ at = '0s', kind = 'db-outage', for = '300ms' }, { at = '100ms', kind = 'burst', requests = 3 },
                  { at = '400ms', kind = 'burst', requests = 3 }, { at = '900ms', kind = 'burst', requests = 3 }]
        [variants]
        renewed = { use = 'distributed-lock', strategy.distributed-lock = { ttl = '90ms', renew = true } }
        negative = { use = 'negative-cache', keys.k.missing = true }
        refused = { use = 'swr+versioned', keys.k.invalidations = 100, keys.k.on_invalidate = 'expire' }
        accepted = { use = 'versioned' }
        deleted = { use = 'swr', strategy.swr.on_error = 'delete' }";
    let (redis, folder) = (Server::redis(), Folder::holding(scenario));
    let measured = folder.run(&format!("live s.toml --redis {} --format csv", redis.redis_url())).exits(0).rows();
    let predicted = folder.run("run s.toml --format csv").exits(0).rows();
    assert_eq!(measured.len(), 9);
    for (measured, predicted) in measured.iter().zip(predicted) {
        for metric in ["hits", "stale", "misses", "failed", "fallbacks", "db_peak_load"] {
            assert_eq!(measured[metric], predicted[metric], "{metric} of {}", measured["strategy"]);
        }
    }
    let commands: String = redis_says(&redis, "INFO commandstats");
    assert!(commands.contains("cmdstat_pexpire") && redis_says::<u32>(&redis, "DBSIZE") == 0, "{commands}");
}

#[test]
#[ignore = "needs redis-server"]
fn a_shared_redis_is_left_as_it_was_even_after_ctrl_c() {
    let (redis, folder) = (Server::redis(), Folder::holding(SHORT));
    redis_says::<()>(&redis, "SET theirs 1");
    let flush = "--set \"events=[{at='100ms', kind='flush'}, {at='100ms', kind='burst', requests=20}]\" --set keys.k.start=warm";
    let live = format!("live s.toml --redis {} {flush}", redis.redis_url());
    assert_eq!(folder.run(&format!("{live} --format csv")).exits(0).get("distributed-lock", "misses"), 20.0);

    let all_ours_expire = || redis_says::<String>(&redis, "INFO keyspace").contains("keys=3001,expires=3000");
    for (name, status) in [("INT", 130), ("TERM", 143)] {
        let long = folder.command(&format!("{live} --set duration=1h --set events=[] --set keys.k.count=3000"));
        signal(long, name, all_ours_expire).exits(status);
        assert_eq!(redis_says::<u32>(&redis, "DBSIZE"), 1);
    }
    let commands: String = redis_says(&redis, "INFO commandstats");
    assert!(
        commands.contains("cmdstat_eval") && ["flush", "keys", "scan"].iter().all(|name| !commands.contains(name)),
        "{commands}"
    );
}

#[test]
#[ignore = "needs redis-server and PostgreSQL"]
fn tls_and_passwords_work_and_no_secret_is_shown() {
    let (redis, postgres, folder) = (Server::redis(), Server::postgres(), Folder::holding(SHORT));
    let rediss = format!("rediss://:{ENCODED_PASSWORD}@127.0.0.1:{}", redis.ports[1]);
    let verified = |by: &Server| {
        format!("{}?sslmode=verify-full&sslrootcert={}", postgres.postgres_url(), by.certificate().display())
    };
    let live = |redis_url: &str, postgres_url: &str, trusted: &Server| {
        let mut command = folder.command("live s.toml");
        command.env("HERDSIM_REDIS_URL", redis_url).env("HERDSIM_POSTGRES_URL", postgres_url);
        Ran::from(command.env("SSL_CERT_FILE", trusted.certificate()).output().unwrap()).omits("hunter2")
    };
    live(&rediss, &verified(&postgres), &redis)
        .exits(0)
        .says("Replaced by the real system: cache.latency and database.cores");
    assert!(!folder.read("results/s-live/report.html").contains("hunter2"));
    live(&rediss, &verified(&redis), &redis).exits(3).says("PostgreSQL at").says("certificate");
    live(&rediss, &format!("{}?sslmode=require", postgres.postgres_url()), &postgres)
        .exits(3)
        .says("Redis at")
        .says("certificate");
    live(&rediss.replace("%2F", ""), &postgres.postgres_url(), &redis).exits(3).says("Redis at");
    live(&rediss, &postgres.postgres_url().replace("%2F", ""), &redis).exits(3).says("password authentication failed");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn sql_is_read_only_with_the_key_bound_and_nothing_is_left_running() {
    let (postgres, folder) = (Server::postgres(), Folder::holding(SHORT));
    postgres.psql("CREATE TABLE items AS SELECT 1 AS id");
    let live = |options: &str| folder.command(&format!("live s.toml --postgres {} {options}", postgres.postgres_url()));
    for (options, status, message) in [
        ("--sql 'SELECT 1 / count(*) FROM items WHERE id = $1'", 0, "keys.query"),
        ("--sql 'SELECT 1 / (length($1) = 20)::int' --set \"keys.k.name=';DROP TABLE items\"", 0, "copes"),
        ("--sql 'DELETE FROM items'", 2, "read-only"),
        ("--sql 'COMMIT; DELETE FROM items'", 2, "multiple commands"),
        ("--sql 'SELECT $1::smallint' --set keys.k.count=32767", 0, "keys.query"),
        ("--sql 'SELECT $1::smallint' --set keys.k.count=32768", 2, "too small"),
        ("--sql 'SELECT $1::date'", 2, "cast it"),
        ("--set database.connections=500", 3, "`database.connections` is 500"),
    ] {
        Ran::from(live(options).output().unwrap()).exits(status).says(message);
    }
    assert_eq!(postgres.psql("SELECT count(*) FROM items"), "1");

    let running = || postgres.psql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
    signal(live("--set keys.k.query=1h --strategy none"), "INT", || running() == "4").exits(130);
    crate::support::wait_until(|| running() == "0");
}

#[test]
#[ignore = "needs redis-server"]
fn a_redis_with_a_memory_limit_loses_none_of_its_keys() {
    let (redis, folder) = (Server::redis(), Folder::holding(SHORT));
    let theirs = (0..5_000).map(|number| format!("theirs{number} {number:0100}")).collect::<Vec<_>>().join(" ");
    redis_says::<()>(&redis, &format!("MSET {theirs}"));
    redis_says::<()>(&redis, "CONFIG SET maxmemory 8mb maxmemory-policy allkeys-lru");
    let live = format!("live s.toml --redis {} --set keys.k.start=warm", redis.redis_url());
    folder.run(&format!("{live} --set keys.k.count=100000")).exits(3).says("too little room");
    folder.run(&format!("{live} --set keys.k.count=5000")).exits(0);
    assert_eq!(redis_says::<u32>(&redis, "DBSIZE"), 5_000);

    // The room goes while the run is under way.
    let long =
        folder.command(&format!("{live} --set duration=1h")).stderr(std::process::Stdio::piped()).spawn().unwrap();
    crate::support::wait_until(|| redis_says::<u32>(&redis, "DBSIZE") > 5_000);
    redis_says::<()>(&redis, "CONFIG SET maxmemory 1500kb");
    Ran::from(long.wait_with_output().unwrap()).exits(3).says("evicted");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn libpqs_variables_fill_in_what_the_url_leaves_out() {
    let (postgres, folder) = (Server::postgres(), Folder::holding(SHORT));
    let (port, certificate) = (postgres.ports[0].to_string(), postgres.certificate());
    let live = |url: &str, mode: &str, trusted: bool| {
        let mut command = folder.command(&format!("live s.toml --postgres {url}"));
        command.envs([("PGPORT", &*port), ("PGUSER", "herd"), ("PGPASSWORD", PASSWORD), ("PGDATABASE", "postgres")]);
        command.env("PGSSLMODE", mode).envs(trusted.then_some(("PGSSLROOTCERT", &certificate)));
        Ran::from(command.output().unwrap()).omits("hunter2")
    };
    live("postgres://127.0.0.1", "verify-full", true).exits(0);
    live("postgres://127.0.0.1", "verify-full", false).exits(3).says("certificate");
    live("postgres://localhost", "verify-full", true).exits(3).says("certificate");
    live("postgres://localhost?sslmode=require", "verify-full", false).exits(0);
    live("postgres://127.0.0.1/other", "prefer", false).exits(3).says("\"other\" does not exist");
    live("postgres://127.0.0.1", "requrie", false).exits(2).says("PGSSLMODE");
    live("postgres://127.0.0.1?sslcert=a", "prefer", false).exits(2).says("sslcert");

    let plain = Server::postgres_with(&[], "");
    live(&plain.postgres_url(), "prefer", false).exits(0);
    live(&plain.postgres_url(), "require", false).exits(3).says("does not support TLS");
}

#[test]
fn a_variant_runs_with_its_own_fields_and_is_refused_by_name() {
    let folder = Folder::holding(&format!(
        "{SHORT}\nvariants.own = {{ use = 'coalescing', servers.count = 2, cache.scope = 'per-server' }}"
    ));
    assert_eq!(folder.run("live s.toml --strategy own --format csv").exits(0).get("own", "db_queries"), 2.0);
    let [port] = free_ports();
    folder
        .run(&format!("live s.toml --strategy own --redis redis://127.0.0.1:{port}"))
        .exits(2)
        .says("variants.own.cache.scope");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_version_1_certificate_does_as_it_does_for_psql() {
    let folder = Folder::holding(SHORT);
    for version in ["TLSv1.2", "TLSv1.3"] {
        let postgres = Server::postgres_with(VERSION_1_CERTIFICATE, &format!("-c ssl_max_protocol_version={version}"));
        let (url, root) = (postgres.postgres_url(), postgres.certificate().display().to_string());
        let elsewhere = url.replace("127.0.0.1", "localhost");
        for (url, status) in [
            (format!("{url}?sslmode=require"), 0),
            (format!("{url}?sslmode=verify-full&sslrootcert={root}"), 0),
            (format!("{elsewhere}?sslmode=verify-ca&sslrootcert={root}"), 0),
            (format!("{elsewhere}?sslmode=verify-full&sslrootcert={root}"), 3),
        ] {
            folder
                .run(&format!("live s.toml --set duration=1ms --set keys.k.query=1ms --postgres {url}"))
                .exits(status);
            assert_eq!(folder.program("psql", &format!("{url} -c ''")).status == 0, status == 0);
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_trusted_certificate_must_not_have_expired() {
    let [request, signing] = VERSION_1_CERTIFICATE else { panic!("it takes two commands") };
    let postgres = Server::postgres_with(&[request, &format!("{signing} -days -1")], "");
    let url = format!("{}?sslmode=verify-ca&sslrootcert={}", postgres.postgres_url(), postgres.certificate().display());
    Folder::holding(SHORT).run(&format!("live s.toml --postgres {url}")).exits(3).says("Expired");
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn it_works_through_pgbouncer_or_says_why_not() {
    let (postgres, folder) = (Server::postgres(), Folder::holding(SHORT));
    let live = |pooler: Server, options: &str| {
        folder.run(&format!("live s.toml --strategy none --postgres {} {options}", pooler.postgres_url()))
    };
    let sql = "--set database.connections=150 --sql 'SELECT $1::int, pg_sleep(0.05)'";
    for options in ["--set keys.k.query=50ms", sql] {
        live(Server::pgbouncer(&postgres, "transaction", 3), &format!("{options} --check 'db_failed == 0'")).exits(0);
    }
    live(Server::pgbouncer(&postgres, "session", 3), "").exits(3).says("3 worked, and `database.connections` is 4");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_trial_query_has_a_limit_and_is_never_left_running() {
    let (postgres, folder) = (Server::postgres(), Folder::holding(SHORT));
    let live = |sql: &str| format!("live s.toml --postgres {} --sql '{sql}'", postgres.postgres_url());
    let count =
        |waits: &str| postgres.psql(&format!("SELECT count(*) FROM pg_stat_activity WHERE wait_event = '{waits}'"));
    signal(folder.command(&live("SELECT pg_sleep(600)")), "INT", || count("PgSleep") == "1").exits(130);
    assert_eq!(count("PgSleep"), "0");

    postgres.psql("CREATE TABLE items (id int)");
    std::thread::scope(|threads| {
        threads.spawn(|| postgres.psql("LOCK items; SELECT pg_sleep(7)"));
        crate::support::wait_until(|| count("PgSleep") == "1");
        folder.run(&live("SELECT * FROM items")).exits(3).says("a table may be locked");
        assert_eq!(count("relation"), "0");
    });
}

#[test]
#[ignore = "needs redis-server and PostgreSQL"]
fn a_servers_error_is_short_and_shows_nothing_of_the_password() {
    let (postgres, folder) = (Server::postgres(), Folder::holding(SHORT));
    postgres.psql("ALTER USER herd PASSWORD 'postgres'");
    let url = postgres.postgres_url().replace(ENCODED_PASSWORD, "postgres");
    folder.run(&format!("live s.toml --postgres {url}_test")).exits(3).says("\"postgres_test\" does not exist");

    let quoting = Server::redis_with("--rename-command AUTH ''");
    folder.run(&format!("live s.toml --redis {}", quoting.redis_url())).exits(3).omits("hunter2");

    // Like one that is out of memory, it refuses every write in a pipeline.
    let refusing = Server::redis_with("--min-replicas-to-write 1");
    let warm = "--set keys.k.start=warm --set keys.k.count=1000";
    let ran = folder.run(&format!("live s.toml -q --redis {} {warm}", refusing.redis_url())).exits(3).says("replicas");
    assert!(ran.err.len() < 200, "{}", ran.err);
}
