//! `live` and `probe` in real time. The tests that need Redis, PostgreSQL or nginx start their own, on loopback,
//! and are ignored unless asked for: `cargo test --test real -- --ignored --test-threads 1`.
#![cfg(unix)]

mod live;
mod presets;
mod probe;
mod process;
mod relay;
mod servers;
mod service;
#[allow(dead_code, reason = "it is shared with the other command-line tests")]
#[path = "../cli/support.rs"]
mod support;
#[path = "../cli/trials.rs"]
mod trials;
