//! `-- COMMAND`: the service under test, as a child process. No error here repeats it, since it may hold a password.

use crate::failure::Failure;
use crate::units::words::{printable, quoted};
use itertools::Itertools;
use std::ffi::OsString;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::process::{Child, Command, Stdio};
use std::{fs::File, time::Duration};

const LOOK_EVERY: Duration = Duration::from_millis(20);
const LAST_LINES: usize = 40;
const LAST_BYTES: u64 = 8_192;

pub struct Process {
    service: Child,
    /// Runs `stop.sh`.
    watchdog: Child,
    output: File,
}

/// In a group of its own it does not get the terminal's Ctrl-C, and can be stopped with its children.
fn spawn_apart(command: &mut Command) -> io::Result<Child> {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    command.spawn()
}

impl Process {
    pub fn start(program: &OsString, arguments: &[OsString]) -> Result<Self, Failure> {
        let unready = |cause| Failure::Run(format!("cannot prepare to start the service: {cause}"));
        let output = tempfile::tempfile().map_err(unready)?;
        let [out, err] = [(); 2].map(|()| output.try_clone().map_err(unready));
        let mut watchdog = Command::new("sh");
        watchdog.args(["-c", include_str!("stop.sh")]);
        let watchdog = spawn_apart(watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()));
        let watchdog = watchdog.map_err(unready)?;
        let service = spawn_apart(Command::new(program).args(arguments).stdin(Stdio::null()).stdout(out?).stderr(err?));
        let service = service.map_err(|cause| {
            Failure::Input(match program.to_string_lossy() {
                name if name.contains(['=', ' ']) => format!(
                    "cannot start the command after --: {cause}. No shell reads it: write `env NAME=VALUE PROGRAM`, or \
                     `sh -c '...'`"
                ),
                name => format!("cannot start {}: {cause}", quoted(&name)),
            })
        })?;
        writeln!(watchdog.stdin.as_ref().expect("it is a pipe"), "{}", service.id()).map_err(unready)?;
        Ok(Self { service, watchdog, output })
    }

    pub fn unless_ended(&mut self) -> Result<(), Failure> {
        let Some(status) = self.service.try_wait()? else { return Ok(()) };
        let remedy = if status.success() { ". Its command must stay in the foreground" } else { "" };
        Err(Failure::Run(format!("the service ended before the run did ({status}){remedy}")))
    }

    /// Ends only when the service does.
    pub async fn watch(&mut self) -> Failure {
        loop {
            if let Err(failure) = self.unless_ended() {
                return failure;
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// It does not block, so that the origin can serve the service while that shuts down.
    pub async fn stop(&mut self) {
        drop(self.watchdog.stdin.take());
        while matches!(self.watchdog.try_wait(), Ok(None)) {
            // Until it is reaped, the watchdog would take it for alive.
            let _ = self.service.try_wait();
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// The last lines of the first `length` bytes that it wrote. Call it once the service has stopped writing.
    pub fn last_output(&mut self, length: u64) -> io::Result<String> {
        let (start, mut bytes) = (length.saturating_sub(LAST_BYTES), Vec::new());
        self.output.seek(SeekFrom::Start(start))?;
        (&self.output).take(length - start).read_to_end(&mut bytes)?;
        let text = anstream::adapter::strip_str(&String::from_utf8_lossy(&bytes)).to_string();
        Ok(text.trim_end().lines().tail(LAST_LINES).map(|line| format!("  {}\n", printable(line))).join(""))
    }

    pub fn output_length(&self) -> u64 {
        self.output.metadata().map_or(0, |metadata| metadata.len())
    }
}
