//! Finds out which defences a real service has, in a few short trials, and whether they are those that it claims.
//!
//! Each trial is an ordinary scenario. `probe`'s rig plays it to the service, and the simulator to each strategy, so
//! nothing here knows what a technique should show.

mod expectation;
mod fit;
mod predict;
mod reading;
mod sitting;
mod trial;

pub use expectation::{Expectation, Judgement, Unseen};
pub use fit::Fit;
pub use reading::{Difference, Figure, Reading};
pub use sitting::Tried;
pub use trial::{Plan, Trial};

use crate::failure::Failure;
use crate::probe::Probe;
use predict::Predictor;
use sitting::Sitting;

pub struct Drill {
    pub plan: Plan,
    /// In the order of [`Trial::ALL`].
    pub tried: Vec<Tried>,
    pub fit: Fit,
    pub judgement: Option<Judgement>,
}

impl Drill {
    /// `on_trial` is told of each one as it starts.
    pub fn run(
        probe: &Probe,
        plan: Plan,
        expectation: Option<&Expectation>,
        on_trial: &dyn Fn(Trial),
    ) -> Result<Self, Failure> {
        let predictor = Predictor::new(&plan)?;
        if let Some(expectation) = expectation {
            expectation.unless_trials_missing(&predictor)?;
        }
        let (mut tried, scope) = Sitting::hold(probe, &predictor, expectation, on_trial)?;
        tried.sort_by_key(|tried| tried.trial);
        let fit = Fit::find(&predictor, &tried, scope);
        let judgement = expectation.map(|expectation| expectation.judge(&predictor, &tried, &fit.sizes));
        Ok(Self { plan, tried, fit, judgement })
    }

    pub fn of(&self, trial: Trial) -> Option<&Tried> {
        self.tried.iter().find(|tried| tried.trial == trial)
    }
}
