//! `probe --postgres`, between real clients and a real PostgreSQL.

use crate::one_request::{self, ONE_REQUEST, outage};
use crate::servers::{ENCODED_PASSWORD, Server, example, free_ports};
use crate::support::{Folder, Ran, rows};
use futures_util::future::join_all;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;
use tokio_postgres::error::SqlState;

struct Shop {
    postgres: Server,
    origin: u16,
}

impl Shop {
    fn new() -> Self {
        let (postgres, [origin]) = (Server::postgres(), free_ports());
        postgres.psql("CREATE TABLE items AS SELECT id, 'item ' || id AS name FROM generate_series(1, 1000) AS id");
        postgres.psql("CREATE EXTENSION pg_stat_statements; CREATE USER open SUPERUSER");
        Self { postgres, origin }
    }

    /// The service's own URL, with only another port.
    fn through_origin(&self) -> String {
        format!("postgres://herd:{ENCODED_PASSWORD}@127.0.0.1:{}/postgres", self.origin)
    }

    fn options(&self) -> String {
        format!("--origin 127.0.0.1:{} --postgres {} --match 'from  ITEMS'", self.origin, self.postgres.postgres_url())
    }

    fn probe(&self, port: u16) -> String {
        format!("probe s.toml --url 'http://127.0.0.1:{port}/items/{{key}}' {} --keys 1..1000", self.options())
    }

    /// PostgreSQL's own count since this was last called.
    fn executions(&self) -> f64 {
        let count =
            self.postgres.psql("SELECT sum(calls) FROM pg_stat_statements WHERE query ~ ('FROM .?' || 'items')");
        self.postgres.psql("SELECT pg_stat_statements_reset()");
        count.parse().unwrap_or(0.0)
    }

    /// `work` gets the service's URL.
    fn during<T: Send + 'static>(&self, options: &str, work: impl Fn(&str) -> T + Send + Sync + 'static) -> (Ran, T) {
        let (url, keys) = (self.through_origin(), if options.contains("--keys") { "" } else { "--keys 1..1000" });
        one_request::during(&format!("{} {keys} {options}", self.options()), move || work(&url))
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
    let service = example("items");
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
            "SELECT name FROM \"items\" WHERE id = 1; SELECT 'other';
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
    let soft_outage = outage("at='0s', for='1s', soft=true");
    let (_, answers) = shop.during(&soft_outage, |url| psql(url, "BEGIN \\; SELECT name FROM items; SELECT 1"));
    answers.says("57P03").says("transaction is aborted");
    let (ran, answers) = shop.during(&soft_outage, |url| {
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
    ran.exits(3).says("no statement that contains --match").omits("ITEMS");
    let other =
        "SELECT 'hunter2' FROM \"pg_class\" LIMIT 1; /* hunter2 */ SELECT 'b' FROM \"pg_class\" LIMIT 2; SELECT 4242";
    let (ran, _) = shop.during("", |url| psql(url, other));
    ran.exits(3).says("2 × SELECT ? FROM \"pg_class\" LIMIT ? 1 × SELECT ?").omits("hunter2").omits("4242");
    shop.during("", |_| ()).0.exits(3).says("no connection reached the origin").says("the cache was not cold");

    let url = shop.through_origin();
    let insisting = format!("{} -- psql {url}?sslmode=require", shop.probe(free_ports::<1>()[0]));
    Folder::holding(ONE_REQUEST).run(&insisting).exits(3).says("insists on TLS").omits("hunter2");

    let several = "--set keys.k.count=2 --set events.0.requests=1";
    let (ran, _) = shop.during(several, |url| psql(url, "SELECT count(*) FROM items"));
    assert_eq!(ran.exits(0).rows()[0]["db_duplicates"], "");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_key_is_found_however_a_client_spells_it() {
    let (shop, folder) = (Shop::new(), Folder::with(&[]));
    let uuid = "0e0a7f4c-9c1d-4b5e-8a3f-2d6c1b7e9f00";
    folder.write("ids", format!("{uuid}\n12340000\nshoe.red.9"));
    let three = format!("--keys {} --set keys.k.count=3", folder.path("ids").display());
    let (ran, ()) = shop.during(&three, move |url| {
        psql(url, &format!("SELECT '{}'::uuid FROM items LIMIT 1", uuid.replace('-', "").to_uppercase())).exits(0);
        psql(url, "SELECT '{boot.3,shoe.red.9}'::text[] FROM items LIMIT 1").exits(0);
        let mut client = Raw::log_in(url);
        // 1234 × 10,000¹.
        let numeric = [&[0, 1, 0, 1, 0, 0, 0, 0][..], &1234u16.to_be_bytes()].concat();
        client.send(b'P', b"\0SELECT $1::numeric FROM items LIMIT 1\0\0\0");
        client.send(b'B', &[&b"\0\0\0\x01\0\x01\0\x01\0\0\0\x0a"[..], &numeric, b"\0\0"].concat());
        assert!(client.execute_and_sync().contains("12340000"));
    });
    // Duplicates are known only if every query named its key.
    assert_eq!(["db_queries", "db_duplicates"].map(|metric| ran.get("target", metric)), [3.0, 0.0]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_cancelled_query_leaves_the_load_and_frees_its_connection() {
    let (ran, ()) =
        Shop::new().during("--set keys.k.query=1m --set database.connections=1 --set database.queue=0", |url| {
            with_client(url, async |client| {
                for _ in 0..5 {
                    let cancel = async {
                        tokio::time::sleep(Duration::from_millis(100)).await;
                        client.cancel_token().cancel_query(tokio_postgres::NoTls).await.unwrap();
                    };
                    let (result, ()) = tokio::join!(client.query("SELECT name FROM items", &[]), cancel);
                    assert_eq!(result.unwrap_err().code(), Some(&SqlState::QUERY_CANCELED));
                }
            })
        });
    assert_eq!(["db_queries", "db_peak_load"].map(|metric| ran.get("target", metric)), [5.0, 1.0]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_servers_timeouts_do_not_see_the_hold() {
    const TIMEOUTS: &str = "SET statement_timeout = 150; SET idle_in_transaction_session_timeout = 150; BEGIN";
    let shop = Shop::new();
    let (ran, ()) = shop.during("--set keys.k.query=300ms", |url| {
        with_client(url, async |client| {
            client.batch_execute(TIMEOUTS).await.unwrap();
            assert_eq!(client.query("SELECT name FROM items WHERE id = $1", &[&1]).await.unwrap().len(), 1);
            client.batch_execute("SELECT name FROM items; COMMIT").await.unwrap();
        });
        // As asyncpg does, it asks what the statement is like before it runs it.
        let mut client = Raw::log_in(url);
        client.send(b'Q', format!("{TIMEOUTS}\0").as_bytes());
        client.read_until(b'Z');
        client.send(b'P', b"\0SELECT name FROM items WHERE id = 7\0\0\0");
        client.send(b'H', b"");
        client.read_until(b'1');
        client.send(b'B', &[0; 8]);
        assert_eq!(client.execute_and_sync(), "2 Ditem 7 CSELECT 1 ZT");
        client.send(b'Q', b"COMMIT\0");
        client.read_until(b'Z');
    });
    assert_eq!([ran.exits(0).get("target", "db_queries"), shop.executions()], [3.0; 2]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_statement_that_the_server_skips_is_not_counted() {
    let shop = Shop::new();
    let (ran, answers) = shop.during("", |url| {
        let mut client = Raw::log_in(url);
        for sql in ["SELECT name FROM items LIMIT 1", "SELECT 1 / (random() * 0)::int", "SELECT name FROM items"] {
            client.send(b'P', format!("\0{sql}\0\0\0").as_bytes());
            client.send(b'B', &[0; 8]);
            client.send(b'E', &[0; 5]);
        }
        assert!(client.execute_and_sync().contains("division by zero"));
        // A copy that the extended protocol starts has a Sync that gets no answer.
        with_client(url, async |client| {
            let copy = client.copy_in::<_, &[u8]>("COPY items FROM STDIN").await.unwrap();
            std::pin::pin!(copy).finish().await.unwrap();
            client.query("SELECT name FROM items", &[]).await.unwrap();
        });
        psql(url, "BEGIN; SELECT 1 / 0; SELECT name FROM items; ROLLBACK \\; SELECT name FROM items WHERE id = 9")
    });
    answers.says("transaction is aborted").says("item 9");
    assert_eq!([ran.get("target", "db_queries"), shop.executions(), ran.get("target", "db_failed")], [3.0, 3.0, 0.0]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_outage_closes_connections_and_refuses_logins() {
    let (ran, [kept, refused, later]) = Shop::new().during(&outage("at='300ms', for='600ms'"), |url| {
        let kept = psql(url, "SELECT pg_sleep(0.5); SELECT 1");
        let refused = psql(url, "SELECT 1");
        std::thread::sleep(Duration::from_millis(700));
        [kept, refused, psql(url, "SELECT name FROM items WHERE id = 1")]
    });
    kept.says("FATAL: 57P01");
    refused.exits(2).says("FATAL: herdsim: the database is down");
    later.says("item 1");
    assert_eq!(["db_queries", "db_failed"].map(|metric| ran.get("target", metric)), [2.0, 1.0]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_client_may_hang_up_on_hearing_that_there_is_no_tls_and_dial_again() {
    let shop = Shop::new();
    let origin = shop.origin;
    let (ran, answer) = shop.during("", move |url| {
        let mut first = TcpStream::connect(("127.0.0.1", origin)).unwrap();
        first.write_all(&[0, 0, 0, 8, 4, 210, 22, 47]).unwrap();
        first.read_exact(&mut [0]).unwrap();
        drop(first);
        psql(url, "SELECT name FROM items WHERE id = 1")
    });
    answer.says("item 1");
    ran.exits(0);
}

#[test]
#[ignore = "needs PostgreSQL and HAProxy"]
fn a_url_may_ask_for_direct_tls_and_for_a_kind_of_host() {
    let (shop, [port]) = (Shop::new(), free_ports());
    let (real, read_only) = (shop.postgres.ports[0], Server::postgres_with(&[], "-c default_transaction_read_only=on"));
    // Like PostgreSQL 17, it takes TLS at once, and only with that protocol's name.
    let direct = format!(
        "bind 127.0.0.1:{port} ssl crt cert.pem alpn postgresql\ntcp-request content reject unless {{ ssl_fc_alpn postgresql }}
         server a 127.0.0.1:{real}"
    );
    let _proxy = Server::haproxy_with(&[port], &direct);
    let url =
        |servers: &str, options: &str| format!("'postgres://herd:{ENCODED_PASSWORD}@{servers}/postgres?{options}'");
    let both = format!("127.0.0.1:{},127.0.0.1:{real}", read_only.ports[0]);
    let live = |url: &str| {
        Folder::holding(ONE_REQUEST)
            .run(&format!("live s.toml --strategy none --set database.connections=1 --postgres {url}"))
    };
    for (url, has_items) in [
        (url(&format!("127.0.0.1:{port}"), "sslmode=require&sslnegotiation=direct"), true),
        (url(&both, "target_session_attrs=read-write"), true),
        (url(&both, "target_session_attrs=prefer-standby"), false),
    ] {
        let (options, service) =
            (format!("--origin 127.0.0.1:{} --postgres {url}", shop.origin), shop.through_origin());
        let (ran, answer) =
            one_request::during(&format!("{options} --match items --keys 1..2"), move || psql(&service, "TABLE items"));
        assert_eq!((ran.status, answer.out.contains("item 1")), (0, has_items), "{url}");
        live(&url).exits(0);
    }
    live(&url(&both, "target_session_attrs=standby")).exits(3).says("is no standby").omits("hunter2");
}

/// A client that sends just the messages that a test wants.
struct Raw(TcpStream);

impl Raw {
    fn log_in(url: &str) -> Self {
        let address = url.split_once('@').unwrap().1.split_once('/').unwrap().0;
        let (mut client, startup) =
            (Self(TcpStream::connect(address).unwrap()), b"\0\x03\0\0user\0open\0database\0postgres\0\0");
        client.0.write_all(&[&(startup.len() as u32 + 4).to_be_bytes(), &startup[..]].concat()).unwrap();
        client.read_until(b'Z');
        client
    }

    fn send(&mut self, kind: u8, body: &[u8]) {
        self.0.write_all(&[&[kind][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()).unwrap();
    }

    fn execute_and_sync(&mut self) -> String {
        self.send(b'E', &[0; 5]);
        self.send(b'S', b"");
        self.read_until(b'Z')
    }

    /// Each message's kind and printable bytes, up to one of this kind.
    fn read_until(&mut self, last: u8) -> String {
        let (mut head, mut messages) = ([0; 5], Vec::new());
        while head[0] != last {
            self.0.read_exact(&mut head).unwrap();
            let mut body = vec![0; u32::from_be_bytes(head[1..].try_into().unwrap()) as usize - 4];
            self.0.read_exact(&mut body).unwrap();
            messages.push(
                head[..1]
                    .iter()
                    .chain(&body)
                    .filter(|&&byte| byte >= b' ')
                    .map(|&byte| byte as char)
                    .collect::<String>(),
            );
        }
        messages.join(" ")
    }
}
