//! How a gate ends: its exit status, its reasons in the job's log, and no earlier pass left behind.

use super::Status;
use super::console::note;
use crate::failure::Failure;
use crate::gate::{Standing, Verdict};
use crate::report::files::{Draft, Kind};
use crate::report::{Block, html, junit, terminal, verdicts};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Writes the JUnit file, and says on standard error why the gate did not pass. Standard output may be on its way
/// to a file, and then the log would show only a failed step.
pub fn conclude(verdicts: &[(String, Verdict)], junit_file: Option<&PathBuf>) -> Result<Status, Failure> {
    if let Some(path) = junit_file {
        Draft::save(path.clone(), Kind::Junit, &junit::render(verdicts))?;
    }
    let mut status = Status::Done;
    for (scenario, verdict) in verdicts {
        let Some(standing) = verdict.standing().filter(|&standing| standing != Standing::Passed) else { continue };
        let heading = Block::Heading(format!("{} for {scenario}:", verdicts::headline(standing)));
        note(&terminal::render(&[heading, Block::Bullets(verdicts::reasons(verdict))]));
        status = status.max(match standing {
            Standing::Failed => Status::GateFailed,
            Standing::NotTested => Status::NotTested,
            _ => Status::NothingJudged,
        });
    }
    Ok(status)
}

/// The file that `--junit` names. It is looked for by hand, since the other arguments may not parse.
pub fn junit_path(arguments: &[OsString]) -> Option<PathBuf> {
    let mut options = arguments.iter().take_while(|argument| *argument != "--");
    while let Some(option) = options.next() {
        if option == "--junit" {
            return options.next().map(Into::into);
        }
        if let Some(path) = option.to_str().and_then(|option| option.strip_prefix("--junit=")) {
            return Some(path.into());
        }
    }
    None
}

/// Puts an error in the place of an earlier JUnit file. Any other file is left, and reported by the command itself.
pub fn withdraw_junit(path: Option<&PathBuf>, cause: &str) {
    if let Some(path) = path.filter(|path| path.is_file()) {
        let _ = Draft::save(path.clone(), Kind::Junit, &junit::unfinished(cause));
    }
}

/// Takes back the pass on an earlier page. The command is failing already, so its own error is the one to report.
pub fn withdraw_page(path: &Path, cause: &str) {
    let page = path.is_file().then(|| std::fs::read_to_string(path).ok()).flatten();
    if let Some(page) = page.and_then(|page| html::withdraw_pass(&page, cause)) {
        let _ = Draft::save(path.into(), Kind::Page, &page);
    }
}
