//! herdsim with real programs: `live`, `probe` and `drill` in real time, and the pages in a browser. The tests that need a
//! server start their own, on loopback. They are ignored unless asked for: `cargo test --test real -- --ignored`.
#![cfg(unix)]

mod cache_relay;
mod drill;
mod histogram_log;
mod live;
mod mysql_relay;
mod one_request;
mod pages;
mod postgres_relay;
mod presets;
mod probe;
mod process;
mod redis_service;
mod requests;
mod servers;
mod service;
#[allow(dead_code, reason = "it is shared with the other command-line tests")]
#[path = "../cli/support.rs"]
mod support;
#[path = "../cli/trials.rs"]
mod trials;
