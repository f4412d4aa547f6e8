//! Reads `--postgres` as libpq would: what the URL leaves out comes from the `PG` variables.

use super::Address;
use super::address::{option_in, refuse_unescaped, unknown_option};
use super::postgres_hosts::Wanted;
use super::tls::{self, Trust};
use crate::failure::Failure;
use crate::units::words::quoted;
use itertools::Itertools;
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use std::collections::BTreeMap;
use tokio_postgres::Config;
use tokio_postgres::config::Host;

const VARIABLES: [(&str, &str); 12] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("dbname", "PGDATABASE"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
];

type Options = BTreeMap<String, String>;

#[derive(Clone)]
pub struct PostgresUrl {
    pub config: Config,
    pub tls: ClientConfig,
    pub address: Address,
    pub(super) wanted: Wanted,
    /// What `config` was made from.
    options: Options,
}

impl PostgresUrl {
    pub fn parse(url: &str) -> Result<Self, Failure> {
        let mut options = read(url)?;
        let mut tls = take_tls(&mut options).map_err(refusal)?;
        // A server refuses `sslnegotiation=direct` without it.
        tls.alpn_protocols = vec![b"postgresql".into()];
        let wanted = Wanted::parse(options.remove("target_session_attrs").as_deref()).map_err(refusal)?;
        Self::new(options, tls, wanted)
    }

    fn new(options: Options, tls: ClientConfig, wanted: Wanted) -> Result<Self, Failure> {
        let config = config_of(&options)?;
        let address =
            Address { name: format!("PostgreSQL at {}:{}", name_of(&config.get_hosts()[0]), port_of(&config, 0)) };
        Ok(Self { config, tls, address, wanted, options })
    }

    /// The same URL with only this host.
    pub(super) fn at(&self, host: &Host, port: u16) -> Result<Self, Failure> {
        let mut options = self.options.clone();
        options.extend([("host".into(), name_of(host)), ("port".into(), port.to_string())]);
        Self::new(options, self.tls.clone(), Wanted::Any)
    }

    /// Each with its port, in the order in which they are tried.
    pub fn hosts(&self) -> impl Iterator<Item = (&Host, u16)> {
        self.config.get_hosts().iter().enumerate().map(|(index, host)| (host, port_of(&self.config, index)))
    }
}

fn port_of(config: &Config, host: usize) -> u16 {
    config.get_ports().get(host).or(config.get_ports().first()).copied().unwrap_or(5432)
}

fn name_of(host: &Host) -> String {
    match host {
        Host::Tcp(name) => name.clone(),
        #[cfg(unix)]
        Host::Unix(folder) => folder.display().to_string(),
    }
}

fn refusal(cause: String) -> Failure {
    Failure::Input(format!("--postgres: {cause}"))
}

fn malformed() -> Failure {
    refusal("write the URL as postgres://USER[:PASSWORD]@HOST[:PORT]/DATABASE[?sslmode=MODE]".into())
}

fn read(url: &str) -> Result<Options, Failure> {
    refuse_unescaped("--postgres", url)?;
    let (server, query) = url.split_once('?').unwrap_or((url, ""));
    let mut pairs = Vec::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = option_in("--postgres", pair)?;
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_lowercase() || c == '_') {
            return Err(unknown_option("--postgres", name));
        }
        pairs.push((name, value));
    }
    let mut options = options_in(server, &pairs).ok_or_else(malformed)?;
    for (option, variable) in VARIABLES {
        if let Some(value) = std::env::var(variable).ok().filter(|value| !value.is_empty()) {
            options.entry(option.into()).or_insert(value);
        }
    }
    options.entry("application_name".into()).or_insert("herdsim".into());
    Ok(options)
}

fn config_of(options: &Options) -> Result<Config, Failure> {
    let mut options = options.clone();
    let hosts = options.remove("host").ok_or_else(malformed)?;
    let spell = |(name, value): (&str, &str)| format!("{name}='{}'", value.replace('\\', r"\\").replace('\'', r"\'"));
    let pairs =
        hosts.split(',').map(|host| ("host", host)).chain(options.iter().map(|(name, value)| (&**name, &**value)));
    // tokio-postgres names the option that is wrong, and never its value.
    pairs.map(spell).join(" ").parse().map_err(|cause: tokio_postgres::Error| {
        let cause = std::error::Error::source(&cause).map_or(cause.to_string(), ToString::to_string);
        refusal(format!("{cause}, in the URL or in a PG variable"))
    })
}

/// The options that a URL gives. tokio-postgres would fill in defaults, and so hide which those are.
fn options_in(server: &str, query: &[(&str, &str)]) -> Option<Options> {
    let rest = server.strip_prefix("postgres://").or(server.strip_prefix("postgresql://"))?;
    let (rest, dbname) = rest.split_once('/').unwrap_or((rest, ""));
    let (credentials, servers) = rest.split_once('@').unwrap_or(("", rest));
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (mut hosts, mut ports) = (Vec::new(), Vec::new());
    for server in servers.split(',') {
        let (host, port) = server.rsplit_once(':').filter(|_| !server.ends_with(']')).unwrap_or((server, ""));
        hosts.push(host.trim_matches(['[', ']']));
        ports.push(port);
    }
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let pairs = [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", dbname)];
    let decoded =
        |(name, value): (&str, &str)| Some((name.into(), percent_decode_str(value).decode_utf8().ok()?.into()));
    pairs.iter().chain(query).copied().filter(|(_, value)| !value.is_empty()).map(decoded).collect()
}

/// tokio-postgres knows neither `sslrootcert` nor the modes that verify, so it is left only whether to encrypt.
fn take_tls(options: &mut Options) -> Result<ClientConfig, String> {
    let authorities = options.remove("sslrootcert");
    let is_system = authorities.as_deref() == Some("system");
    let default = if is_system { "verify-full" } else { "prefer" };
    let mode = options.remove("sslmode").unwrap_or(default.into());
    let (encryption, verifies) = match mode.as_str() {
        "disable" => ("disable", false),
        "allow" | "prefer" => ("prefer", authorities.is_some()),
        "require" => ("require", authorities.is_some()),
        "verify-ca" | "verify-full" => ("require", true),
        other => {
            let modes = "disable, allow, prefer, require, verify-ca or verify-full";
            return Err(format!("`sslmode` or PGSSLMODE is {}: choose from {modes}", quoted(other)));
        }
    };
    options.insert("sslmode".into(), encryption.into());
    let trust = || Trust::read(authorities.as_deref().filter(|_| !is_system));
    Ok(tls::config(verifies.then(trust).transpose()?.map(|trust| match mode.as_str() {
        "verify-full" => trust,
        _ => trust.with_own_under_any_name(),
    })))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_only_the_options_that_it_has() {
        for (server, query, expected) in [
            ("postgres://db", None, "host=db"),
            (
                "postgresql://u:p%40@[::1]:6/d",
                Some(("sslmode", "require")),
                "dbname=d host=::1 password=p@ port=6 sslmode=require user=u",
            ),
            ("postgres://[::1]/", Some(("port", "7")), "host=::1 port=7"),
            ("postgres://a:1,b/d", None, "dbname=d host=a,b port=1,"),
            ("postgres:///d", Some(("host", "%2Frun")), "dbname=d host=/run"),
        ] {
            let options = options_in(server, query.as_slice()).unwrap();
            assert_eq!(options.iter().map(|(name, value)| format!("{name}={value}")).join(" "), expected);
        }
    }
}
