//! Naming a server without giving away its password.

use crate::failure::Failure;
use itertools::Itertools;
use std::error::Error;
use std::time::Duration;

/// A server that takes longer than this to connect or to answer is taken to be gone.
pub const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Address {
    /// Such as `Redis at 127.0.0.1:6379`.
    pub name: String,
    pub password: Option<String>,
}

impl Address {
    /// Says what could not be done, and why. A server may quote what it was sent, so the password is blanked out.
    pub fn complaint(&self, doing: &str, cause: &dyn Error) -> String {
        let causes =
            std::iter::successors(Some(cause), |&cause| cause.source()).map(ToString::to_string).dedup().join(": ");
        let causes = self
            .password
            .iter()
            .filter(|password| !password.is_empty())
            .fold(causes, |text, password| text.replace(password, "***"));
        crate::units::words::printable(&format!("{doing} {}: {causes}", self.name))
    }

    pub async fn reach<T, E: Error>(&self, connecting: impl Future<Output = Result<T, E>>) -> Result<T, Failure> {
        match tokio::time::timeout(PATIENCE, connecting).await {
            Ok(result) => result.map_err(|cause| Failure::Run(self.complaint("cannot connect to", &cause))),
            Err(_) => {
                Err(Failure::Run(format!("cannot connect to {}: no answer within {} s", self.name, PATIENCE.as_secs())))
            }
        }
    }
}

/// Refuses a URL in which a parser could take part of the password for the host, and so print it.
pub fn refuse_unescaped(flag: &str, url: &str) -> Result<(), Failure> {
    let after_scheme = url.split_once("://").map_or(url, |(_, rest)| rest);
    match after_scheme.rsplit_once('@') {
        Some((credentials, _)) if credentials.contains(['@', '/', '?', '#']) => Err(Failure::Input(format!(
            "{flag}: percent-encode the special characters in the URL's user and password: @ as %40, / as %2F, ? as %3F, # as %23"
        ))),
        _ => Ok(()),
    }
}
