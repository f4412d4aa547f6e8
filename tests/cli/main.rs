//! The command, as a user runs it.

mod bad_input;
mod docs;
mod exploring;
mod findings;
mod gate;
mod lessons;
mod running;
mod support;
