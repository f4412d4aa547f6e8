//! Reads `--postgres` as libpq would: what the URL leaves out comes from the `PG` variables.

use super::address::refuse_unescaped;
use crate::failure::Failure;
use crate::tls;
use crate::units::words::quoted;
use itertools::Itertools;
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use std::collections::BTreeMap;
use tokio_postgres::Config;

const VARIABLES: [(&str, &str); 11] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("dbname", "PGDATABASE"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
];

type Options = BTreeMap<String, String>;

pub fn read(url: &str) -> Result<(Config, ClientConfig), Failure> {
    refuse_unescaped("--postgres", url)?;
    let refusal = |cause: String| Failure::Input(format!("--postgres: {cause}"));
    let malformed =
        || refusal("write the URL as postgres://USER[:PASSWORD]@HOST[:PORT]/DATABASE[?sslmode=MODE]".into());
    let mut options = options_in(url).ok_or_else(malformed)?;
    for (option, variable) in VARIABLES {
        if let Some(value) = std::env::var(variable).ok().filter(|value| !value.is_empty()) {
            options.entry(option.into()).or_insert(value);
        }
    }
    options.entry("application_name".into()).or_insert("herdsim".into());
    let tls = take_tls(&mut options).map_err(refusal)?;
    let hosts = options.remove("host").ok_or_else(malformed)?;

    let spell = |(name, value): (&str, &str)| format!("{name}='{}'", value.replace('\\', r"\\").replace('\'', r"\'"));
    let pairs =
        hosts.split(',').map(|host| ("host", host)).chain(options.iter().map(|(name, value)| (&**name, &**value)));
    // tokio-postgres names the option that is wrong, and never its value.
    let config = pairs.map(spell).join(" ").parse().map_err(|cause: tokio_postgres::Error| {
        let cause = std::error::Error::source(&cause).map_or(cause.to_string(), ToString::to_string);
        refusal(format!("{cause}, in the URL or in a PG variable"))
    })?;
    Ok((config, tls))
}

/// The options that a URL gives. tokio-postgres would fill in defaults, and so hide which those are.
fn options_in(url: &str) -> Option<Options> {
    let rest = url.strip_prefix("postgres://").or(url.strip_prefix("postgresql://"))?;
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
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
    let mut pairs =
        vec![("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", dbname)];
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        pairs.push(pair.split_once('=').filter(|(name, _)| name.chars().all(|c| c.is_ascii_lowercase() || c == '_'))?);
    }
    let decoded =
        |(name, value): (&str, &str)| Some((name.into(), percent_decode_str(value).decode_utf8().ok()?.into()));
    pairs.into_iter().filter(|(_, value)| !value.is_empty()).map(decoded).collect()
}

/// tokio-postgres knows neither `sslrootcert` nor the modes that verify, so it is left only whether to encrypt.
fn take_tls(options: &mut Options) -> Result<ClientConfig, String> {
    let authorities = options.remove("sslrootcert");
    let is_system = authorities.as_deref() == Some("system");
    let default = if is_system { "verify-full" } else { "prefer" };
    let (encryption, verifies) = match options.get("sslmode").map_or(default, String::as_str) {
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
    if verifies { tls::verifying(authorities.as_deref().filter(|_| !is_system)) } else { Ok(tls::encrypting_only()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_only_the_options_that_it_has() {
        for (url, expected) in [
            ("postgres://db", "host=db"),
            (
                "postgresql://u:p%40@[::1]:6/d?sslmode=require",
                "dbname=d host=::1 password=p@ port=6 sslmode=require user=u",
            ),
            ("postgres://[::1]/?port=7", "host=::1 port=7"),
            ("postgres://a:1,b/d", "dbname=d host=a,b port=1,"),
            ("postgres:///d?host=%2Frun", "dbname=d host=/run"),
        ] {
            assert_eq!(
                options_in(url).unwrap().iter().map(|(name, value)| format!("{name}={value}")).join(" "),
                expected
            );
        }
    }
}
