//! `target_session_attrs`: which of a URL's hosts will do.

use super::PostgresUrl;
use crate::failure::Failure;
use crate::units::words::quoted;
use tokio_postgres::Error;
use tokio_postgres_rustls::MakeRustlsConnect;

const STATE: &str = "SELECT pg_is_in_recovery(), current_setting('transaction_read_only') = 'on'";

#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Any,
    ReadOnly(bool),
    Standby(bool),
    PreferStandby,
}

impl Wanted {
    pub fn parse(text: Option<&str>) -> Result<Self, String> {
        Ok(match text.unwrap_or("any") {
            "any" => Self::Any,
            "read-write" => Self::ReadOnly(false),
            "read-only" => Self::ReadOnly(true),
            "primary" => Self::Standby(false),
            "standby" => Self::Standby(true),
            "prefer-standby" => Self::PreferStandby,
            other => {
                let kinds = "any, read-write, read-only, primary, standby or prefer-standby";
                return Err(format!("`target_session_attrs` is {}: choose from {kinds}", quoted(other)));
            }
        })
    }
}

impl PostgresUrl {
    /// The URL with only the first host that is of the kind wanted. It logs in to find out.
    pub async fn choose_host(&self) -> Result<Self, Failure> {
        if self.wanted == Wanted::Any {
            return Ok(self.clone());
        }
        let (mut second_best, mut reasons) = (None, Vec::new());
        for (host, port) in self.hosts() {
            let url = self.at(host, port)?;
            let (is_standby, is_read_only) = match url.address.reach(url.state()).await {
                Ok(state) => state,
                Err(failure) => {
                    reasons.push(failure.to_string());
                    continue;
                }
            };
            let state = match self.wanted {
                Wanted::ReadOnly(true) if !is_read_only => "not read-only",
                Wanted::ReadOnly(false) if is_read_only => "read-only",
                Wanted::Standby(true) | Wanted::PreferStandby if !is_standby => "no standby",
                Wanted::Standby(false) if is_standby => "a standby",
                _ => return Ok(url),
            };
            reasons.push(format!("{} is {state}", url.address.name));
            second_best.get_or_insert(url);
        }
        second_best.filter(|_| self.wanted == Wanted::PreferStandby).ok_or_else(|| {
            Failure::Run(format!(
                "no host fits `target_session_attrs`, for which herdsim logs in as --postgres says: {}",
                reasons.join("; ")
            ))
        })
    }

    async fn state(&self) -> Result<(bool, bool), Error> {
        let (client, socket) = self.config.connect(MakeRustlsConnect::new(self.tls.clone())).await?;
        tokio::spawn(socket);
        client.query_typed_one(STATE, &[]).await.map(|row| (row.get(0), row.get(1)))
    }
}
