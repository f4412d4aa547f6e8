//! One connection's two directions. The server must not notice that a query is held, nor count the time.

use super::progress::Progress;
use super::refusals;
use super::session::Session;
use super::wire::{self, Message};
use crate::probe::news::Ending;
use crate::probe::origin::frames::Frames;
use crate::probe::origin::{Open, Origin};
use std::cell::{Cell, RefCell};
use std::{io, rc::Rc};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;

/// Running it is the one way to stop `statement_timeout` that leaves the transaction and the client's portals alone.
const EMPTY_STATEMENT: [(u8, &[u8]); 5] = [
    (wire::PARSE, b"herdsim\0SELECT\0\0\0"),
    (wire::BIND, b"herdsim\0herdsim\0\0\0\0\0\0\0"),
    (wire::EXECUTE, b"herdsim\0\0\0\0\0"),
    (wire::CLOSE, b"Pherdsim\0"),
    (wire::CLOSE, b"Sherdsim\0"),
];

pub struct Link<'a> {
    origin: &'a Origin,
    cancel: Rc<Notify>,
    progress: RefCell<Progress>,
    settled: Notify,
    /// Answers to herdsim's own messages, which the service must not get.
    hidden: Cell<usize>,
    /// The query that the real server has now. In the extended protocol, with the number of the answer that ends it.
    passed_on: RefCell<Option<(Open, Option<u32>)>>,
}

impl<'a> Link<'a> {
    pub fn new(origin: &'a Origin) -> Self {
        let (cancel, settled, hidden, passed_on) = Default::default();
        Self { origin, cancel, progress: Progress::logging_in().into(), settled, hidden, passed_on }
    }

    /// From the service to the server.
    pub async fn send(
        &self,
        mut from: Frames<impl AsyncRead + Unpin>,
        mut to: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        // These would start `statement_timeout`, and need no answer yet, so they wait for their `Execute`.
        let (mut session, mut withheld) = (Session::new(self.origin), Vec::new());
        while let Ok(message) = from.next().await.map(Message) {
            let (queries, ends_transaction) = session.queries_in(message);
            if [wire::PARSE, wire::BIND, wire::DESCRIBE, wire::CLOSE].contains(&message.kind()) {
                withheld.extend(message.bytes());
            } else {
                let is_held = !queries.is_empty() && self.prepare_to_hold(&mut to, ends_transaction).await?;
                let held = if is_held { self.origin.hold_each(queries, &self.cancel).await } else { Ok(None) };
                let refused =
                    held.as_ref().err().map(|&(start, refusal)| refusals::in_place_of(message, start, refusal));
                let bytes = refused.as_deref().unwrap_or(message.bytes());
                self.note_sent(&withheld);
                self.note_sent(bytes);
                if let Ok(Some(open)) = held {
                    let ends_at = (message.kind() == wire::EXECUTE).then(|| self.progress.borrow().asked);
                    self.passed_on.replace(Some((open, ends_at)));
                }
                to.write_all(&withheld).await?;
                to.write_all(bytes).await?;
                withheld.clear();
            }
            if !from.has_more() {
                to.flush().await?;
            }
        }
        to.shutdown().await
    }

    fn note_sent(&self, mut messages: &[u8]) {
        while let Some(message) = wire::length(messages).and_then(|length| messages.split_off(..length)) {
            self.progress.borrow_mut().note_sent(Message(message).kind());
        }
    }

    async fn send_own(&self, to: &mut (impl AsyncWrite + Unpin), messages: &[(u8, &[u8])]) -> io::Result<()> {
        for &(kind, body) in messages {
            self.progress.borrow_mut().note_sent(kind);
            to.write_all(&wire::message(kind, body)).await?;
        }
        to.flush().await
    }

    /// Waits for the earlier statements, and says whether the server will run the next. If so, it stops its timers.
    async fn prepare_to_hold(&self, to: &mut (impl AsyncWrite + Unpin), ends_transaction: bool) -> io::Result<bool> {
        const FLUSH: &[(u8, &[u8])] = &[(wire::FLUSH, b"")];
        if !self.progress.borrow().is_settled() {
            let is_in_batch = self.progress.borrow().asked > 0;
            self.send_own(to, if is_in_batch { FLUSH } else { &[] }).await?;
        }
        while !self.progress.borrow().is_settled() {
            self.settled.notified().await;
        }
        let own = match &*self.progress.borrow() {
            progress if progress.has_failed() || (progress.is_aborted() && !ends_transaction) => return Ok(false),
            progress if progress.is_timed => {
                self.hidden.set(EMPTY_STATEMENT.len());
                &EMPTY_STATEMENT
            }
            // Any message stops `idle_in_transaction_session_timeout`.
            progress if progress.is_idle_in_transaction() => FLUSH,
            _ => &[],
        };
        self.send_own(to, own).await.map(|()| true)
    }

    /// From the server to the service.
    pub async fn answer(
        &self,
        mut from: Frames<impl AsyncRead + Unpin>,
        mut to: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let mut _cancellable = None;
        loop {
            let message = Message(from.next().await?);
            self.note_answer(message);
            let changed = match message.kind() {
                wire::ERROR => {
                    self.hidden.set(0);
                    refusals::behind(message)
                }
                wire::AUTHENTICATION => wire::without_channel_binding(message),
                wire::CANCEL_SECRET => {
                    _cancellable = Some(self.origin.allow_cancel(message.body(), &self.cancel));
                    None
                }
                wire::ROW if self.hidden.get() > 0 => Some(Vec::new()),
                kind if self.hidden.get() > 0 && wire::COMPLETIONS.contains(&kind) => {
                    self.hidden.set(self.hidden.get() - 1);
                    Some(Vec::new())
                }
                _ => None,
            };
            to.write_all(changed.as_deref().unwrap_or(message.bytes())).await?;
            if !from.has_more() {
                to.flush().await?;
            }
        }
    }

    fn note_answer(&self, message: Message) {
        let progress = &mut *self.progress.borrow_mut();
        progress.note_answer(message);
        let is_over = |(_, ends_at): &mut (Open, Option<u32>)| {
            [wire::READY, wire::ERROR].contains(&message.kind()) || *ends_at == Some(progress.answered)
        };
        if let Some((open, _)) = self.passed_on.borrow_mut().take_if(is_over) {
            open.end(if message.kind() == wire::ERROR { Ending::Failed } else { Ending::Answered });
        }
        if progress.is_settled() {
            self.settled.notify_one();
        }
    }
}
