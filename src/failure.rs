//! The ways in which a command ends without a result.

use crate::model::RunError;
use crate::scenario::ScenarioError;
use signal_hook::consts::{SIGABRT, SIGHUP, SIGINT, SIGTERM};
use signal_hook::flag;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// Bad usage or input.
    #[error("{0}")]
    Input(String),
    /// The run could not be completed, or cannot be trusted.
    #[error("{0}")]
    Run(String),
    #[error("interrupted")]
    Interrupted { signal: u8 },
}

impl Failure {
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Input(_) => 2,
            Self::Run(_) => 3,
            Self::Interrupted { signal } => 128 + signal,
        }
    }
}

impl From<ScenarioError> for Failure {
    fn from(error: ScenarioError) -> Self {
        Self::Input(error.to_string())
    }
}

impl From<RunError> for Failure {
    fn from(error: RunError) -> Self {
        Self::Run(error.to_string())
    }
}

/// Writing a result failed.
impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::Run(error.to_string())
    }
}

/// The signal that asked long work to stop, or 0.
static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// From now on Ctrl-C, SIGTERM and a hang-up ask the work to stop, so that it can remove a server's keys. With
/// `exit_at_once`, or on a second Ctrl-C, they end the process. A second SIGTERM does not: `timeout` sends two.
pub fn watch_signals(exit_at_once: bool) -> std::io::Result<()> {
    // Rust aborts when an allocation fails, once it has said so. That is a run that could not be completed.
    flag::register_conditional_shutdown(SIGABRT, 3, Arc::new(true.into()))?;
    for signal in [SIGINT, SIGTERM].into_iter().chain((!is_ignored(SIGHUP)).then_some(SIGHUP)) {
        let must_exit = Arc::new(AtomicBool::new(exit_at_once));
        flag::register_conditional_shutdown(signal, 128 + signal, must_exit.clone())?;
        flag::register_usize(signal, SIGNAL.clone(), signal as usize)?;
        if signal == SIGINT {
            flag::register(signal, must_exit)?;
        }
    }
    Ok(())
}

/// As `nohup` leaves SIGHUP. Without unsafe code only Linux tells, so elsewhere the signal is left as it is.
fn is_ignored(signal: i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_none_or(|mask| mask & 1 << (signal - 1) != 0)
}

pub fn unless_interrupted() -> Result<(), Failure> {
    match SIGNAL.load(Ordering::Relaxed) {
        0 => Ok(()),
        signal => Err(Failure::Interrupted { signal: signal as u8 }),
    }
}
