//! `probe --mysql`, between real clients and a real MariaDB.

use crate::one_request::{self, outage};
use crate::servers::{ENCODED_PASSWORD, PASSWORD, Server, free_ports};
use crate::support::{Folder, Ran};
use mysql::prelude::Queryable;
use mysql::{Conn, Error, Opts};
use std::time::Duration;

const ITEM: &str = "SELECT name FROM `items` WHERE id = ?";

struct Shop {
    mariadb: Server,
    origin: u16,
}

impl Shop {
    fn new() -> Self {
        let shop = Self { mariadb: Server::mariadb(), origin: free_ports::<1>()[0] };
        shop.mariadb.sql("SET GLOBAL log_output = 'TABLE', GLOBAL general_log = 1");
        shop
    }

    /// `work` gets the origin's port. `query` ends herdsim's URL.
    fn during<T: Send + 'static>(
        &self,
        query: &str,
        options: &str,
        work: impl Fn(u16) -> T + Send + Sync + 'static,
    ) -> (Ran, T) {
        let (origin, real) = (self.origin, self.mariadb.ports[0]);
        let options = format!(
            "--origin 127.0.0.1:{origin} --mysql 'mysql://127.0.0.1:{real}{query}' --match 'from items' --keys 1..1000 {options}"
        );
        one_request::during(&options, move || work(origin))
    }

    /// MariaDB's own count since this was last called.
    fn executions(&self) -> f64 {
        let condition = "command_type IN ('Query', 'Execute') AND argument RLIKE CONCAT('^SELECT .*FROM .?', 'items')";
        let count = format!("SELECT count(*) FROM mysql.general_log WHERE {condition}; TRUNCATE mysql.general_log");
        self.mariadb.sql(&count).parse().unwrap()
    }
}

fn connect(port: u16) -> mysql::Result<Conn> {
    Conn::new(Opts::from_url(&format!("mysql://herd:{ENCODED_PASSWORD}@127.0.0.1:{port}/shop?prefer_socket=false"))?)
}

fn text_client(port: u16, script: &str) -> Ran {
    let folder = Folder::with(&[]);
    folder.write("a.sql", script);
    folder.write("rows.tsv", "1\n2\n");
    let login = format!("--no-defaults --local-infile --force -h 127.0.0.1 -P {port} -u herd -p{PASSWORD} shop");
    folder.program("sh", &format!("-c 'mariadb {login} -N < a.sql'"))
}

fn code<T>(result: mysql::Result<T>) -> Option<u16> {
    if let Err(Error::MySqlError(error)) = result { Some(error.code) } else { None }
}

#[test]
#[ignore = "needs MariaDB"]
fn the_count_is_mariadbs_own_for_text_and_for_prepared_statements() {
    let shop = Shop::new();
    for (query, cipher) in [("", "Ssl_cipher item"), ("?ssl-mode=required", "Ssl_cipher TLS")] {
        let (ran, answers) = shop.during(query, "", |port| {
            let script = "SHOW STATUS LIKE 'Ssl_cipher'; SELECT name FROM items WHERE id = 1; SELECT 'other';
                PREPARE item FROM 'SELECT name FROM items WHERE id = ?'; EXECUTE item USING 2; EXECUTE ITEM USING 3;
                CREATE TEMPORARY TABLE t (a int); LOAD DATA LOCAL INFILE 'rows.tsv' INTO TABLE t; SELECT sum(a) FROM t;
                SELECT count(*) FROM items a, seq_1_to_10; SELECT absent FROM items;";
            text_client(port, script)
        });
        answers.says(cipher).says("item 1 other item 2 item 3 3 10000").says("Unknown column");
        assert_eq!(
            [ran.get("target", "db_queries"), shop.executions(), ran.get("target", "db_failed")],
            [5.0, 5.0, 1.0]
        );
    }

    let (ran, ()) = shop.during("", "--set keys.k.count=1000", |port| {
        let mut client = connect(port).unwrap();
        client.prep("SELECT 'never run' FROM items").unwrap();
        for id in 1..=300 {
            let id_as = [mysql::Value::from(id), f64::from(id).into(), id.to_string().into()][id as usize % 3].clone();
            assert_eq!(client.exec_first(ITEM, (id_as,)).unwrap(), Some(format!("item {id}")));
        }
        // More packets than their numbers can count.
        assert_eq!(client.exec::<u32, _, _>("SELECT id FROM items WHERE id > ?", (1,)).unwrap().len(), 999);
        client.ping().unwrap();
        client.reset().unwrap();
        assert_eq!(client.query_first("SELECT length(repeat('a', 7))").unwrap(), Some(7));
    });
    // Duplicates are known only if every query named its key.
    assert_eq!(
        [ran.get("target", "db_queries"), shop.executions(), ran.get("target", "db_duplicates")],
        [301.0, 301.0, 0.0]
    );
}

#[test]
#[ignore = "needs MariaDB"]
fn the_scenarios_faults_reach_each_client_as_ordinary_errors() {
    let shop = Shop::new();
    let (ran, answers) = shop.during("", &outage("at='0s', for='700ms', soft=true"), |port| {
        let answers = text_client(port, "SELECT name FROM items; SELECT 'still connected';");
        let mut client = connect(port).unwrap();
        assert_eq!(code(client.exec_drop(ITEM, (1,))), Some(1105));
        let results = client.query_iter("SET @ran = 1; SELECT name FROM items").unwrap();
        assert_eq!(code(results.collect::<Result<Vec<_>, _>>().and(client.ping())), None);
        std::thread::sleep(Duration::from_millis(800));
        assert_eq!(client.query_first("SELECT @ran").unwrap(), Some(1));
        assert_eq!(client.exec_first(ITEM, (1,)).unwrap(), Some("item 1".to_string()));
        answers
    });
    answers.says("ERROR 1105 (HY000)").says("herdsim: the database is down").says("still connected");
    assert_eq!([ran.get("target", "db_queries"), ran.get("target", "db_failed"), shop.executions()], [4.0, 3.0, 1.0]);

    let (ran, ()) = shop.during("", "--set keys.k.query=1m", |port| {
        let (mut client, mut other) = (connect(port).unwrap(), connect(port).unwrap());
        let kill = format!("KILL QUERY {}", client.connection_id());
        for _ in 0..3 {
            std::thread::scope(|threads| {
                threads.spawn(|| assert_eq!(code(client.exec_drop(ITEM, (1,))), Some(1317)));
                std::thread::sleep(Duration::from_millis(150));
                other.query_drop(&kill).unwrap();
            });
        }
    });
    assert_eq!(["db_queries", "db_peak_load"].map(|metric| ran.get("target", metric)), [3.0, 1.0]);

    let (ran, ()) = shop.during("", &outage("at='300ms', for='500ms'"), |port| {
        let mut client = connect(port).unwrap();
        assert!(client.query_drop("DO SLEEP(0.5)").is_err());
        text_client(port, "SELECT 1").says("herdsim: the database is down");
        std::thread::sleep(Duration::from_millis(600));
        connect(port).unwrap().exec_drop(ITEM, (1,)).unwrap();
    });
    assert_eq!(["db_queries", "db_failed"].map(|metric| ran.get("target", metric)), [2.0, 1.0]);
}
