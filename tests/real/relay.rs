//! `probe --postgres`, between real clients and a real PostgreSQL.

use crate::servers::{ENCODED_PASSWORD, Server, free_ports};
use crate::service;
use crate::support::{Folder, Ran, rows};
use futures_util::future::join_all;
use std::process::Command;
use std::sync::{Arc, Mutex};
use tokio_postgres::error::SqlState;

const ONE_REQUEST: &str = "duration = '10ms'\nclients.rate = 0\nevents = [{ at = '0s', kind = 'burst', requests = 1 }]
    keys = [{ name = 'k', ttl = '1h', query = '1ms', start = 'cold' }]";

struct Shop {
    postgres: Server,
    origin: u16,
}

impl Shop {
    fn new() -> Self {
        let (postgres, [origin]) = (Server::postgres(), free_ports());
        postgres.psql("CREATE TABLE items AS SELECT id, 'item ' || id AS name FROM generate_series(1, 1000) AS id");
        postgres.psql("CREATE EXTENSION pg_stat_statements");
        Self { postgres, origin }
    }

    /// The service's own URL, with only another port.
    fn through_origin(&self) -> String {
        format!("postgres://herd:{ENCODED_PASSWORD}@127.0.0.1:{}/postgres", self.origin)
    }

    fn probe(&self, port: u16) -> String {
        format!(
            "probe s.toml --url 'http://127.0.0.1:{port}/items/{{key}}' --origin 127.0.0.1:{} --postgres {} \
             --match 'FROM items' --keys 1..1000",
            self.origin,
            self.postgres.postgres_url()
        )
    }

    /// PostgreSQL's own count since this was last called.
    fn executions(&self) -> f64 {
        let count =
            self.postgres.psql("SELECT sum(calls) FROM pg_stat_statements WHERE query LIKE '%FROM ' || 'items%'");
        self.postgres.psql("SELECT pg_stat_statements_reset()");
        count.parse().unwrap_or(0.0)
    }

    /// Probes a service whose one request does `work`, and gives what that gave.
    fn during<T: Send + 'static>(&self, options: &str, work: impl Fn(&str) -> T + Send + Sync + 'static) -> (Ran, T) {
        let (url, result) = (self.through_origin(), Arc::new(Mutex::new(None)));
        let place = result.clone();
        let port = service::serve(move |path| {
            if path != "/" {
                place.lock().unwrap().replace(work(&url));
            }
            Some((200, String::new()))
        });
        let ran = Folder::holding(ONE_REQUEST).run(&format!("{} --format csv {options}", self.probe(port)));
        let result = result.lock().unwrap().take();
        (ran, result.expect("the work was done"))
    }
}

fn psql(url: &str, script: &str) -> Ran {
    let folder = Folder::with(&[]);
    folder.write("a.sql", script);
    folder.program("psql", &format!("-XAt -v VERBOSITY=verbose {url} -f a.sql"))
}

fn with_client<T>(url: &str, work: impl AsyncFnOnce(tokio_postgres::Client) -> T) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let (client, socket) = tokio_postgres::connect(url, tokio_postgres::NoTls).await.unwrap();
        tokio::spawn(socket);
        work(client).await
    })
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_guides_gate_fails_on_a_stampede_and_passes_on_its_fix() {
    let mut build = Command::new(env!("CARGO"));
    // Cargo sets these for a test, and would build ring again on finding them changed.
    for (name, _) in
        std::env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG") || name.starts_with("CARGO_MANIFEST"))
    {
        build.env_remove(name);
    }
    assert!(build.args(["build", "--quiet", "--example", "items"]).status().unwrap().success());
    let service = std::path::Path::new(env!("CARGO_BIN_EXE_herdsim")).with_file_name("examples/items");
    let (shop, [port]) = (Shop::new(), free_ports());
    let folder = Folder::holding(include_str!("../../examples/items.toml"));
    let probe = |options: &str, flag: &str| {
        let command = format!("{} {port} {} {flag}", service.display(), shop.through_origin());
        let ran = folder.run(&format!("{} {options} --junit gate.xml -- {command}", shop.probe(port)));
        let row = rows(&folder.read("results/s-probe/summary.csv")).remove(0);
        assert_eq!(row["db_queries"], shop.executions().to_string());
        for text in [&ran.out, &ran.err, &folder.read("results/s-probe/report.html"), &folder.read("gate.xml")] {
            assert!(!text.contains("hunter2") && !text.contains("FROM items"));
        }
        (ran, ["db_queries", "db_peak_load", "db_duplicates"].map(|metric| row[metric].parse::<u32>().unwrap()))
    };
    let (ran, figures) = probe("", "");
    ran.exits(1).says("FAIL target db_queries <= 2 200").says("a herd got through");
    // The service's own pool lets 20 through at once.
    assert_eq!(figures[..2], [200, 20]);
    let (ran, figures) = probe("", "--fixed");
    assert_eq!((ran.status, figures), (0, [2, 1, 0]));
    let (ran, figures) = probe("--set keys.item.count=8 --set keys.item.zipf=0", "--fixed");
    assert_eq!((ran.status, figures), (1, [16, 8, 0]));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_count_is_postgresqls_own_however_a_client_sends_its_statements() {
    let shop = Shop::new();
    let agrees = |ran: Ran, expected: f64| {
        assert_eq!([ran.exits(0).get("target", "db_queries"), shop.executions()], [expected; 2]);
    };
    let (ran, answers) = shop.during("", |url| {
        psql(
            url,
            "SELECT name FROM items WHERE id = 1; SELECT 'other';
             SELECT ';' FROM items WHERE id = 2 \\; SELECT 3 \\; SELECT $$;$$ FROM items WHERE id = 3;
             PREPARE Item(int) AS SELECT name FROM items WHERE id = $1; EXECUTE item(4); EXECUTE ITEM (5);
             DEALLOCATE item; PREPARE item AS SELECT 6; EXECUTE item;
             SELECT length(repeat(name, 100000)) + length('%s') FROM items WHERE id = 1;"
                .replace("%s", &"x".repeat(1 << 20))
                .as_str(),
        )
    });
    answers.says("item 1 other ; 3 ; PREPARE item 4 item 5 DEALLOCATE PREPARE 6 1648576");
    agrees(ran, 6.0);

    let select = "SELECT name FROM items WHERE id = :id;\n";
    let pipeline = format!("\\startpipeline\n{select}SELECT 1;\n{select}\\endpipeline\n");
    for (mode, script, expected) in [
        ("simple", select, 200.0),
        ("extended", select, 200.0),
        ("prepared", select, 200.0),
        ("extended", &pipeline, 400.0),
        ("prepared", &pipeline, 400.0),
    ] {
        let script = format!("\\set id random(1, 1000)\n{script}");
        let (ran, _) = shop.during("", move |url| {
            let folder = Folder::with(&[]);
            folder.write("a.sql", &script);
            folder.program("pgbench", &format!("-n -M {mode} -c 4 -t 50 -f a.sql {url}")).exits(0)
        });
        agrees(ran, expected);
    }

    let (ran, ()) = shop.during("", |url| {
        with_client(url, async |mut client| {
            let statement = client.prepare("SELECT name FROM items WHERE id = ANY($1)").await.unwrap();
            client.prepare("SELECT 'never run' FROM items").await.unwrap();
            let pipelined = join_all((1..=10).map(async |id| client.query(&statement, &[&vec![id, id + 1]]).await));
            assert!(pipelined.await.into_iter().all(|rows| rows.unwrap().len() == 2));
            let transaction = client.transaction().await.unwrap();
            let portal = transaction.bind(&statement, &[&vec![1, 2, 3]]).await.unwrap();
            while !transaction.query_portal(&portal, 1).await.unwrap().is_empty() {}
            transaction.commit().await.unwrap();
        })
    });
    agrees(ran, 11.0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_scenarios_faults_reach_the_client_as_postgresqls_own_errors_would() {
    let shop = Shop::new();
    let outage = "--set \"events=[{at='0s', kind='db-outage', for='1s'}, {at='0s', kind='burst', requests=1}]\"";
    let (ran, answers) = shop.during(outage, |url| {
        psql(
            url,
            "BEGIN; SELECT name FROM items; SELECT 1; ROLLBACK; SELECT pg_sleep(1); SELECT name FROM items LIMIT 1",
        )
    });
    answers.says("57P03: herdsim: the database is down").says("transaction is aborted").says("item 1");
    assert_eq!([ran.get("target", "db_queries"), ran.get("target", "db_failed"), shop.executions()], [2.0, 1.0, 1.0]);

    for options in ["--set database.timeout=50ms", ""] {
        let (ran, code) = shop.during(&format!("--set keys.k.query=1m {options}"), move |url| {
            with_client(url, async |client| {
                let cancel = async {
                    tokio::time::sleep(std::time::Duration::from_millis(300)).await;
                    client.cancel_token().cancel_query(tokio_postgres::NoTls).await.unwrap();
                };
                let (result, ()) = tokio::join!(client.query("SELECT name FROM items", &[]), cancel);
                assert_eq!(client.query_one("SELECT 7", &[]).await.unwrap().get::<_, i32>(0), 7);
                result.unwrap_err().code().cloned()
            })
        });
        assert_eq!((code, ran.get("target", "db_failed")), (Some(SqlState::QUERY_CANCELED), 1.0));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_query_stays_in_the_load_until_the_real_server_has_answered() {
    let (ran, ()) = Shop::new().during("", |url| {
        std::thread::scope(|threads| {
            for _ in 0..3 {
                threads.spawn(|| psql(url, "SELECT pg_sleep(1) FROM items LIMIT 1").exits(0));
                std::thread::sleep(std::time::Duration::from_millis(100));
            }
        });
    });
    assert_eq!(ran.get("target", "db_peak_load"), 3.0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn what_keeps_a_statement_from_being_counted_is_named() {
    let shop = Shop::new();
    let (ran, answer) = shop.during("", |url| psql(&url.replace("%2F", ""), "SELECT name FROM items"));
    answer.says("password authentication failed");
    ran.exits(3).says("no statement that contains --match").omits("FROM items");
    shop.during("", |_| ()).0.exits(3).says("no connection reached the origin").says("the cache was not cold");

    let url = shop.through_origin();
    let insisting = format!("{} -- psql {url}?sslmode=require", shop.probe(free_ports::<1>()[0]));
    Folder::holding(ONE_REQUEST).run(&insisting).exits(3).says("insists on TLS").omits("hunter2");

    let several = "--set keys.k.count=2 --set events.0.requests=1";
    let (ran, _) = shop.during(several, |url| psql(url, "SELECT count(*) FROM items"));
    assert_eq!(ran.exits(0).rows()[0]["db_duplicates"], "");
}
