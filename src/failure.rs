//! The ways in which a command ends without a result.

use crate::model::RunError;
use crate::scenario::ScenarioError;
use std::sync::atomic::{AtomicBool, Ordering};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// Bad usage or input.
    #[error("{0}")]
    Input(String),
    /// The run could not be completed, or cannot be trusted.
    #[error("{0}")]
    Run(String),
    #[error("interrupted")]
    Interrupted,
}

impl Failure {
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Input(_) => 2,
            Self::Run(_) => 3,
            Self::Interrupted => 130,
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

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Asks long work to stop, and says whether that had been asked already.
pub fn interrupt() -> bool {
    INTERRUPTED.swap(true, Ordering::Relaxed)
}

pub fn unless_interrupted() -> Result<(), Failure> {
    if INTERRUPTED.load(Ordering::Relaxed) { Err(Failure::Interrupted) } else { Ok(()) }
}
