//! Formatting only. A report is a list of [`Block`]s, which the terminal, Markdown and HTML each draw.

pub mod advice;
pub mod capacity;
mod document;
pub mod drill;
pub mod files;
mod histogram_log;
pub mod html;
pub mod junit;
mod log_axis;
pub mod log_scenario;
pub mod markdown;
mod phrases;
pub mod ranking;
pub mod records;
pub mod results;
pub mod run_files;
mod sparklines;
mod strategy_table;
pub mod sweep;
mod sweep_answer;
pub mod terminal;
pub mod verdicts;

pub use document::{Block, Cell, Table, Tone};
