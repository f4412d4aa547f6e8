//! `--url` and `--header`. No error here repeats them, since they may hold secrets.

use crate::connect::tls::{self, Trust};
use crate::failure::Failure;
use hyper::HeaderMap;
use hyper::header::{HOST, HeaderName, HeaderValue};
use hyper::http::uri::Authority;
use itertools::Itertools;
use rustls::pki_types::ServerName;
use std::{net::SocketAddr, sync::Arc};
use tokio_rustls::TlsConnector;
use url::{Position, Url};

/// Stands for `{key}` while the URL is parsed, which would escape the braces.
const PLACEHOLDER: &str = "herdsim0key0placeholder";

#[derive(Clone)]
pub struct Target {
    /// The host, and the port unless it is the usual one.
    pub authority: String,
    pub addresses: Vec<SocketAddr>,
    pub tls: Option<(TlsConnector, ServerName<'static>)>,
    /// The path and query, cut at each `{key}`.
    path: Vec<String>,
    /// The URL without the query's other values, for reports.
    pub shown: String,
}

impl Target {
    pub fn parse(text: &str, headers: &HeaderMap) -> Result<Self, Failure> {
        let refusal = |cause: &str| Failure::Input(format!("--url: {cause}"));
        let url = Url::parse(&text.replace("{key}", PLACEHOLDER))
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or_else(|| refusal("write it like 'http://127.0.0.1:8080/items/{key}'"))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(refusal("give the credentials with --header 'Authorization: ...', not in the URL"));
        }
        let (authority, path) =
            (&url[Position::BeforeHost..Position::AfterPort], &url[Position::BeforePath..Position::AfterQuery]);
        if !path.contains(PLACEHOLDER) || authority.contains(PLACEHOLDER) {
            return Err(refusal("put {key} in the path or the query, where the key's name goes"));
        }
        path.parse::<hyper::Uri>().map_err(|_| refusal("percent-encode the special characters in the path"))?;
        let tls = (url.scheme() == "https").then(|| secure(&url, headers).map_err(|cause| refusal(&cause)));
        let redact = |pair: &str| {
            if pair.contains(PLACEHOLDER) {
                pair.into()
            } else {
                format!("{}...", pair.find('=').map_or("", |at| &pair[..=at]))
            }
        };
        let query = url.query().map(|query| format!("?{}", query.split('&').map(redact).join("&"))).unwrap_or_default();
        Ok(Self {
            tls: tls.transpose()?,
            addresses: url
                .socket_addrs(|| None)
                .map_err(|cause| Failure::Run(format!("cannot find {authority}: {cause}")))?,
            authority: authority.into(),
            path: path.split(PLACEHOLDER).map(Into::into).collect(),
            shown: format!("{}{query}", &url[..Position::AfterPath]).replace(PLACEHOLDER, "{key}"),
        })
    }

    pub fn path(&self, key: &str) -> String {
        self.path.join(key)
    }
}

/// A server chooses its certificate by the name that it is asked for, so that is the `Host` header's if there is one.
fn secure(url: &Url, headers: &HeaderMap) -> Result<(TlsConnector, ServerName<'static>), String> {
    let name = |host: &str| ServerName::try_from(host.trim_matches(['[', ']']).to_string()).ok();
    let in_url = url.host_str().and_then(name).ok_or("the host is not a name that a certificate can have")?;
    let in_header = headers.get(HOST).and_then(|host| name(Authority::try_from(host.as_bytes()).ok()?.host()));
    let config = tls::config(Some(Trust::read(None)?.with_other_name(in_url.clone())));
    Ok((Arc::new(config).into(), in_header.unwrap_or(in_url)))
}

pub fn parse_headers(lines: &[String]) -> Result<HeaderMap, Failure> {
    let parse = |line: &String| {
        let (name, value) = line.split_once(':')?;
        Some((name.trim().parse::<HeaderName>().ok()?, HeaderValue::from_str(value.trim()).ok()?))
    };
    let refusal =
        |index: usize| Failure::Input(format!("--header number {}: write it as 'Name: value', on one line", index + 1));
    lines.iter().enumerate().map(|(index, line)| parse(line).ok_or_else(|| refusal(index))).collect()
}
