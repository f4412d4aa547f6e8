//! Naming a server without giving away its password.

use crate::failure::Failure;
use crate::units::words::{printable, quoted};
use itertools::Itertools;
use std::error::Error;
use std::time::Duration;

/// A server that takes longer than this to connect or to answer is taken to be gone.
pub const PATIENCE: Duration = Duration::from_secs(5);

/// A server's own words are cut off after this many characters.
const LONGEST_CAUSE: usize = 300;
/// After these words, Redis quotes the command that it did not know, which may be `AUTH`.
const QUOTED_ARGUMENTS: &str = ", with args beginning with";

#[derive(Clone)]
pub struct Address {
    /// Such as `Redis at 127.0.0.1:6379`.
    pub name: String,
}

impl Address {
    /// Says what could not be done, and why. It never blanks out the password: a gap in a known word would show it.
    pub fn complaint(&self, doing: &str, cause: &dyn Error) -> String {
        let causes =
            std::iter::successors(Some(cause), |&cause| cause.source()).map(ToString::to_string).dedup().join(": ");
        let causes = causes.split(QUOTED_ARGUMENTS).next().unwrap_or_default();
        let shown: String = causes.chars().take(LONGEST_CAUSE).collect();
        let cut = if shown.len() < causes.len() { "..." } else { "" };
        printable(&format!("{doing} {}: {shown}{cut}", self.name))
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

/// The name and the value in a URL's `name=value`. Text with no `=` is not repeated: it may be the rest of a password.
pub fn option_in<'a>(flag: &str, pair: &'a str) -> Result<(&'a str, &'a str), Failure> {
    let refusal = || format!("{flag}: an option in the URL has no value: write NAME=VALUE, and & in a value as %26");
    pair.split_once('=').ok_or_else(|| Failure::Input(refusal()))
}

pub fn unknown_option(flag: &str, name: &str) -> Failure {
    Failure::Input(format!("{flag}: the URL's option {} is not supported: remove it", quoted(name)))
}
