//! How far the real server has got with one connection's messages.
//!
//! A batch is what one `ReadyForQuery` answers: a simple query, or the extended protocol's messages up to a `Sync`.

use super::wire::{self, Message};

#[derive(Default)]
pub struct Progress {
    /// Those that were sent whole and are not yet answered. The login is one.
    open_batches: u32,
    /// Messages of the batch that is being sent, and of the one that is being answered.
    pub asked: u32,
    pub answered: u32,
    has_failed: bool,
    has_executed: bool,
    /// From the latest `ReadyForQuery`.
    status: u8,
    /// During a `COPY` from the client, the server ignores these.
    syncs_since_execute: Option<u32>,
    /// `statement_timeout` runs from a statement's first message until it has been executed.
    pub is_timed: bool,
}

impl Progress {
    pub fn logging_in() -> Self {
        Self { open_batches: 1, ..Self::default() }
    }

    pub fn note_sent(&mut self, kind: u8) {
        match kind {
            wire::PARSE | wire::BIND | wire::DESCRIBE | wire::CLOSE => {
                self.asked += 1;
                self.is_timed |= kind != wire::CLOSE;
            }
            wire::EXECUTE => {
                self.asked += 1;
                (self.is_timed, self.has_executed, self.syncs_since_execute) = (false, true, Some(0));
            }
            wire::SYNC | wire::QUERY | wire::FUNCTION_CALL => {
                self.open_batches += 1;
                (self.asked, self.is_timed, self.has_executed) = (0, false, false);
                self.syncs_since_execute =
                    self.syncs_since_execute.filter(|_| kind == wire::SYNC).map(|syncs| syncs + 1);
            }
            wire::COPY_DONE | wire::COPY_FAIL => {
                self.open_batches = self.open_batches.saturating_sub(self.syncs_since_execute.take().unwrap_or(0));
            }
            _ => {}
        }
    }

    pub fn note_answer(&mut self, message: Message) {
        match message.kind() {
            wire::READY => {
                self.open_batches = self.open_batches.saturating_sub(1);
                (self.answered, self.has_failed) = (0, false);
                self.status = message.body().first().copied().unwrap_or_default();
            }
            wire::ERROR => self.has_failed = true,
            kind => self.answered += u32::from(wire::COMPLETIONS.contains(&kind)),
        }
    }

    /// Whether it owes no answer.
    pub fn is_settled(&self) -> bool {
        self.open_batches == 0 && (self.has_failed || self.answered >= self.asked)
    }

    /// Once it is settled: whether it skips everything up to the next `Sync`.
    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    /// Once it is settled: whether it runs only what ends the transaction.
    pub fn is_aborted(&self) -> bool {
        self.status == b'E' && !self.has_executed
    }

    pub fn is_idle_in_transaction(&self) -> bool {
        self.status != b'I' && self.asked == 0
    }
}
