//! Runs jobs on all cores and hands back their results in order, so that no output depends on the threads.

use crate::failure::{Failure, unless_interrupted};
use crate::sim::Progress;
use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressState, ProgressStyle};
use std::cell::Cell;
use std::collections::VecDeque;
use std::fmt::Write;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Duration;

/// How far each thread may run ahead of the result that is awaited. It bounds the memory that results hold.
const AHEAD: usize = 6;
const TICKS_PER_JOB: u64 = 1_000;
/// The rest stand for the requests that are still open at a run's end.
const MOST_TICKS_WHILE_RUNNING: f64 = 900.0;

pub struct Workers {
    threads: rayon::ThreadPool,
    quiet: bool,
}

impl Workers {
    /// With no `jobs`, one thread for each core.
    pub fn new(jobs: Option<usize>, quiet: bool) -> Result<Self, Failure> {
        let threads = rayon::ThreadPoolBuilder::new().num_threads(jobs.unwrap_or(0)).build();
        Ok(Self { threads: threads.map_err(|cause| Failure::Run(format!("cannot start threads: {cause}")))?, quiet })
    }

    pub fn threads(&self) -> usize {
        self.threads.current_num_threads()
    }

    /// Does `work` on each of `count` jobs. On a failure or Ctrl-C it returns at once, and leaves the jobs
    /// under way to end with the process.
    pub fn map_in_order<J: Send + 'static, R: Send + 'static>(
        &self,
        count: u64,
        mut jobs: impl Iterator<Item = Result<J, Failure>>,
        work: fn(J, Progress) -> Result<R, Failure>,
        mut accept: impl FnMut(R) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let bar = ClearOnDrop(progress_bar(count * TICKS_PER_JOB, self.quiet));
        let mut pending = VecDeque::new();
        loop {
            for job in jobs.by_ref().take(AHEAD * self.threads() - pending.len()) {
                let ((sender, receiver), bar, job) = (sync_channel(1), bar.0.clone(), job?);
                pending.push_back(receiver);
                self.threads.spawn_fifo(move || {
                    let shown = Cell::new(0);
                    let reach = |ticks: u64| {
                        let ticks = ticks.max(shown.get());
                        bar.inc(ticks - shown.replace(ticks));
                    };
                    let progress = |done: f64| {
                        if !bar.is_hidden() {
                            bar.set_message(status(done, bar.eta()));
                        }
                        reach((done.min(1.0) * MOST_TICKS_WHILE_RUNNING) as u64);
                    };
                    let result = work(job, &progress);
                    reach(TICKS_PER_JOB);
                    // Nobody listens any more after a failure.
                    let _ = sender.send(result);
                });
            }
            let Some(next) = pending.pop_front() else { return Ok(()) };
            accept(wait_for(&next)?)?;
        }
    }
}

fn wait_for<R>(receiver: &Receiver<Result<R, Failure>>) -> Result<R, Failure> {
    loop {
        unless_interrupted()?;
        match receiver.recv_timeout(Duration::from_millis(50)) {
            Ok(result) => return result,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Err(Failure::Run("a run ended without a result".into())),
        }
    }
}

/// Past its `duration` a run waits for its last requests, and nothing says how long those will take.
fn status(done: f64, left: Duration) -> String {
    if done >= 1.0 {
        "waiting for a run's last requests".into()
    } else {
        format!("about {:#} left", HumanDuration(left.max(Duration::from_secs(1))))
    }
}

/// indicatif draws it only when standard error is a terminal.
fn progress_bar(length: u64, quiet: bool) -> ProgressBar {
    let style = ProgressStyle::with_template("simulating {bar:50} {done:>4}  {msg}").expect("the template is valid");
    // indicatif would round up to 100%.
    let style = style.with_key("done", |state: &ProgressState, out: &mut dyn Write| {
        _ = write!(out, "{}%", (state.fraction() * 100.0) as u32)
    });
    if quiet {
        ProgressBar::hidden()
    } else {
        ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear)
    }
}

/// Jobs under way hold clones of the bar, which would keep it on screen.
struct ClearOnDrop(ProgressBar);

impl Drop for ClearOnDrop {
    fn drop(&mut self) {
        self.0.finish_and_clear();
        self.0.set_draw_target(indicatif::ProgressDrawTarget::hidden());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_time_is_promised_while_a_run_drains() {
        assert_eq!(status(0.5, Duration::ZERO), "about 1s left");
        assert!(!status(1.0, Duration::ZERO).contains("left"));
    }
}
