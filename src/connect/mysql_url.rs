//! `--mysql`: where the server is, and whether to encrypt. The service logs in itself, so no user is needed.

use super::address::{option_in, refuse_unescaped, unknown_option};
use super::stream::unix;
use super::tls::{self, Trust};
use super::{Address, Stream, tcp};
use crate::failure::Failure;
use crate::units::words::quoted;
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use std::{io, net::IpAddr, path::PathBuf};
use url::Url;

#[derive(Clone, Copy, PartialEq)]
pub enum Encryption {
    Disabled,
    Preferred,
    Required,
}

#[derive(Clone)]
pub struct MysqlUrl {
    host: String,
    port: u16,
    socket: Option<PathBuf>,
    tls: ClientConfig,
    pub encryption: Encryption,
    pub address: Address,
}

impl MysqlUrl {
    pub fn parse(text: &str) -> Result<Self, Failure> {
        refuse_unescaped("--mysql", text)?;
        let refusal = |cause: String| Failure::Input(format!("--mysql: {cause}"));
        let url = Url::parse(text).ok().filter(|url| ["mysql", "mariadb"].contains(&url.scheme()) && url.has_host());
        let url = url.ok_or_else(|| refusal("write the URL as mysql://HOST[:PORT][?ssl-mode=MODE]".into()))?;
        let (mut mode, mut authorities, mut socket) = (None, None, None);
        for pair in url.query().unwrap_or("").split_terminator('&') {
            let (name, value) = option_in("--mysql", pair)?;
            *match name {
                "ssl-mode" => &mut mode,
                "ssl-ca" => &mut authorities,
                "socket" => &mut socket,
                _ => return Err(unknown_option("--mysql", name)),
            } = Some(percent_decode_str(value).decode_utf8_lossy().into_owned());
        }
        let (host, port) = (url.host_str().unwrap_or("").trim_matches(['[', ']']), url.port().unwrap_or(3306));
        let is_local = socket.is_some() || host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let usual = match (&authorities, is_local) {
            (Some(_), _) => "verify_ca",
            (None, true) => "disabled",
            (None, false) => "preferred",
        };
        let trust = || Trust::read(authorities.as_deref()).map_err(refusal);
        let (encryption, trust) = match mode.as_deref().unwrap_or(usual).to_lowercase().as_str() {
            "disabled" => (Encryption::Disabled, None),
            "preferred" => (Encryption::Preferred, None),
            "required" => (Encryption::Required, None),
            "verify_ca" => (Encryption::Required, Some(trust()?.with_own_under_any_name())),
            "verify_identity" => (Encryption::Required, Some(trust()?)),
            other => {
                let modes = "DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY";
                return Err(refusal(format!("`ssl-mode` is {}: choose from {modes}", quoted(other))));
            }
        };
        let address = Address { name: format!("MySQL at {}", socket.clone().unwrap_or(format!("{host}:{port}"))) };
        Ok(Self {
            host: host.into(),
            port,
            socket: socket.map(Into::into),
            tls: tls::config(trust),
            encryption,
            address,
        })
    }

    /// Not yet encrypted, since the server speaks first.
    pub async fn stream(&self) -> io::Result<Box<dyn Stream>> {
        match &self.socket {
            Some(path) => unix(path).await,
            None => Ok(Box::new(tcp((self.host.as_str(), self.port)).await?)),
        }
    }

    pub async fn encrypt(&self, stream: Box<dyn Stream>) -> io::Result<Box<dyn Stream>> {
        tls::encrypt(&self.tls, &self.host, stream).await
    }
}
