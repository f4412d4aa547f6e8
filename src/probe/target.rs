//! `--url` and `--header`. No error here repeats them, since they may hold secrets.

use crate::connect::tls::{self, Trust};
use crate::failure::Failure;
use crate::scenario::without_query_values;
use crate::units::text::escaped;
use hyper::HeaderMap;
use hyper::header::{HOST, HeaderName, HeaderValue};
use hyper::http::uri::Authority;
use rustls::pki_types::ServerName;
use std::{net::SocketAddr, sync::Arc};
use tokio_rustls::TlsConnector;
use url::{Position, Url};

pub const KEY: &str = "{key}";
/// Stands for that while a URL is parsed, which would escape the braces.
const PLACEHOLDER: &str = "herdsim0key0placeholder";

#[derive(Clone)]
pub struct Target {
    scheme: String,
    /// The host, and the port unless it is the usual one.
    pub authority: String,
    pub addresses: Vec<SocketAddr>,
    pub tls: Option<(TlsConnector, ServerName<'static>)>,
    pub path: Path,
}

/// A path and query, cut at each `{key}`.
#[derive(Clone)]
pub struct Path(Vec<String>);

impl Path {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let url = Url::parse(&format!("http://host{}", text.replace(KEY, PLACEHOLDER))).ok();
        Self::of(&url.filter(|_| text.starts_with('/')).ok_or("start it with /, as in \"/items/{key}\"")?)
    }

    fn of(url: &Url) -> Result<Self, &'static str> {
        let path = &url[Position::BeforePath..Position::AfterQuery];
        path.parse::<hyper::Uri>().map_err(|_| "percent-encode the special characters in the path")?;
        Ok(Self(path.split(PLACEHOLDER).map(Into::into).collect()))
    }

    pub fn has_key(&self) -> bool {
        self.0.len() > 1
    }

    pub fn with(&self, id: &str) -> String {
        self.0.join(&escaped(id))
    }
}

impl Target {
    /// `flag` is the option that gave it.
    pub fn parse(flag: &str, text: &str, headers: &HeaderMap) -> Result<Self, Failure> {
        let refusal = |cause: &str| Failure::Input(format!("{flag}: {cause}"));
        let url =
            Url::parse(&text.replace(KEY, PLACEHOLDER)).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or_else(|| refusal("write it like 'http://127.0.0.1:8080/items/{key}'"))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(refusal("give the credentials with --header 'Authorization: ...', not in the URL"));
        }
        let authority = &url[Position::BeforeHost..Position::AfterPort];
        if authority.contains(PLACEHOLDER) {
            return Err(refusal("put {key} in the path or the query, and not in the host"));
        }
        let tls = (url.scheme() == "https").then(|| secure(&url, headers).map_err(|cause| refusal(&cause)));
        Ok(Self {
            scheme: url.scheme().into(),
            path: Path::of(&url).map_err(refusal)?,
            tls: tls.transpose()?,
            addresses: url
                .socket_addrs(|| None)
                .map_err(|cause| Failure::Run(format!("cannot find {authority}: {cause}")))?,
            authority: authority.into(),
        })
    }

    /// For reports: the URL with this path or else its own, without the query's other values.
    pub fn shown(&self, path: Option<&Path>) -> String {
        let path = path.unwrap_or(&self.path).0.join(KEY);
        format!("{}://{}{}", self.scheme, self.authority, without_query_values(&path))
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
