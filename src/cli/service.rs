//! The options that say where a real service is, and how to stand behind it. `probe` and `drill` share them.

use super::console::note;
use crate::connect::{MysqlUrl, PostgresUrl, RedisServer};
use crate::failure::Failure;
use crate::probe::{Body, CacheServer, Database, Ids, Probe, Readiness, Target, Waiting, parse_headers, parse_method};
use crate::units::Time;
use crate::units::text::read_text;
use clap::{ArgGroup, Args};
use hyper::Method;
use itertools::Itertools;
use std::ffi::OsString;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::rc::Rc;

const USUAL_WAIT: Time = Time::secs(60);
const BODY_BYTES: u64 = 16 << 20;

#[derive(Args)]
#[command(next_help_heading = "The service")]
#[command(group(ArgGroup::new("database").args(["postgres", "mysql"])))]
#[command(group(ArgGroup::new("cache").args(["redis", "memcached"]).requires("cache_origin")))]
pub struct Service {
    /// Starts the service once the origin is listening; herdsim stops it afterwards
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    /// Where requests go, with {key} in the path or query; repeat it for several instances
    #[arg(long, value_name = "URL", required = true)]
    url: Vec<String>,
    /// The requests' method [default: GET, or POST with a body]
    #[arg(long, short = 'X', value_name = "METHOD", value_parser = parse_method)]
    method: Option<Method>,
    /// The requests' body, or @FILE; {key} may be in it. It is never printed
    #[arg(long, short = 'd', value_name = "TEXT", allow_hyphen_values = true)]
    body: Option<String>,
    /// A header for every request; its value is never printed
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// Real ids, hottest first: a range such as 1..1000, or a file with one on each line
    #[arg(long, value_name = "KEYS")]
    keys: Option<String>,
    /// Where herdsim listens as the database, such as 127.0.0.1:9000
    #[arg(long, value_name = "ADDR", value_parser = address)]
    origin: SocketAddr,
    /// The real PostgreSQL that the origin passes everything on to; with no database, the origin speaks HTTP
    #[arg(long, value_name = "REAL_URL")]
    postgres: Option<String>,
    /// The same, for MySQL or MariaDB
    #[arg(long, value_name = "REAL_URL")]
    mysql: Option<String>,
    /// Each execution of a statement that contains this text is a query
    #[arg(long = "match", value_name = "TEXT", requires = "database")]
    matching: Option<String>,
    /// Where herdsim listens as the service's cache, so that it can empty it and cut it off
    #[arg(long, value_name = "ADDR", value_parser = address, requires = "cache")]
    cache_origin: Option<SocketAddr>,
    /// The real Redis behind --cache-origin. It must hold no key
    #[arg(long, value_name = "REAL_URL")]
    redis: Option<String>,
    /// The same, for memcached
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    memcached: Option<SocketAddr>,
    /// What to ask until the service is ready: a URL, or a path of each --url
    #[arg(long, value_name = "URL")]
    ready_url: Option<String>,
    /// How long the service may take to be ready [default: 60s]
    #[arg(long, value_name = "TIME")]
    wait: Option<Time>,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let address = text.to_socket_addrs().ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    address.filter(|address| address.port() != 0).ok_or("write HOST:PORT, such as 127.0.0.1:9000")
}

impl Service {
    /// `progress` takes a line about a long wait.
    pub fn probe<'a>(&'a self, progress: impl Fn(&str) + 'a) -> Result<Probe<'a>, Failure> {
        let headers = parse_headers(&self.header)?;
        let refusal = |flag| move |cause| Failure::Input(format!("{flag}: {cause}"));
        let read = |text: &String| {
            text.strip_prefix('@').map_or(Ok(text.clone()), |file| read_text(Path::new(file), BODY_BYTES))
        };
        let body = self.body.as_ref().map(read).transpose().map_err(refusal("--body"))?;
        let ids =
            self.keys.as_ref().map(|text| Ids::read(text, Path::new(""))).transpose().map_err(refusal("--keys"))?;
        let redis = self.redis.as_deref().map(RedisServer::parse).transpose()?;
        let cache =
            redis.map(|server| CacheServer::Redis(server.into())).or(self.memcached.map(CacheServer::Memcached));
        Ok(Probe {
            targets: self.url.iter().map(|url| Target::parse("--url", url, &headers)).try_collect()?,
            method: self.method.clone(),
            body: body.map(|text| Body::new(&text, &headers)),
            origin: self.origin,
            database: match (&self.postgres, &self.mysql) {
                (Some(url), _) => Database::Postgres(PostgresUrl::parse(url)?.into()),
                (None, Some(url)) => Database::Mysql(MysqlUrl::parse(url)?.into()),
                (None, None) => Database::Http,
            },
            matching: self.matching.clone(),
            ids: ids.map(Rc::new),
            cache: cache.zip(self.cache_origin),
            command: &self.command,
            waiting: Waiting {
                limit: self.wait.unwrap_or(USUAL_WAIT),
                may_be_starting: self.wait.is_some() || !self.command.is_empty(),
                readiness: self.ready_url.as_ref().map(|text| Readiness::parse(text, &headers)).transpose()?,
            },
            headers,
            progress: Box::new(progress),
            show_output: note,
        })
    }

    /// For a report. SQL, ids and what may hold a password are only named.
    pub fn options(&self, probe: &Probe) -> Vec<(&'static str, String)> {
        let mut options = probe.targets.iter().map(|target| ("url", target.shown(None))).collect_vec();
        options.extend(self.method.as_ref().map(|method| ("method", method.to_string())));
        options.extend(probe.headers.keys().map(|name| ("header", format!("{name}: ..."))));
        let addresses =
            [("origin", Some(self.origin)), ("cache-origin", self.cache_origin), ("memcached", self.memcached)];
        options.extend(addresses.into_iter().filter_map(|(flag, address)| Some((flag, address?.to_string()))));
        let hidden = [
            ("postgres", "REAL_URL", self.postgres.is_some()),
            ("mysql", "REAL_URL", self.mysql.is_some()),
            ("redis", "REAL_URL", self.redis.is_some()),
            ("match", "TEXT", self.matching.is_some()),
            ("keys", "KEYS", self.keys.is_some()),
            ("body", "TEXT", self.body.is_some()),
            ("ready-url", "URL", self.ready_url.is_some()),
            ("", "COMMAND", !self.command.is_empty()),
        ];
        options
            .extend(hidden.into_iter().filter(|(.., is_given)| *is_given).map(|(flag, name, _)| (flag, name.into())));
        options
    }
}
