//! Child processes that cannot outlive the sandbox.
//!
//! Each runs under a tether: a copy of this binary whose standard input is a pipe from us. However we
//! end, even by SIGKILL, the pipe closes and the tether kills its child.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep};

pub const TETHER_COMMAND: &str = "sandbox-tether";

const POLL: Duration = Duration::from_millis(50);
const START_DEADLINE: Duration = Duration::from_secs(120);
const LOG_TAIL: usize = 12;

/// Progress goes to standard error, so that standard output belongs to the command that is run.
pub fn say(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

pub struct Children {
    pub dir: PathBuf,
    exe: PathBuf,
    running: Vec<(String, Child)>,
}

impl Children {
    pub fn new(dir: &Path) -> Result<Self> {
        Ok(Self { dir: dir.to_owned(), exe: std::env::current_exe()?, running: Vec::new() })
    }

    /// A command to add arguments to, and to pass to [`Self::spawn`] or [`Self::run`].
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(&self.exe);
        // In its own process group, so that Ctrl-C reaches only us and we stop things in order.
        command.arg(TETHER_COMMAND).stdin(Stdio::piped()).process_group(0);
        if self.running.is_empty() {
            command.arg("--sweep").arg(&self.dir);
        }
        command.arg("--").arg(program);
        command
    }

    /// Starts a server, with its output in `<name>.log`.
    pub fn spawn(&mut self, name: &str, command: &mut Command) -> Result<()> {
        let log = File::create(self.dir.join(format!("{name}.log")))?;
        command.stdout(log.try_clone()?).stderr(log);
        let child = command.spawn().with_context(|| format!("cannot start {name}"))?;
        self.running.push((name.to_owned(), child));
        Ok(())
    }

    /// Runs a command to its end, showing its output as progress.
    pub async fn run(&mut self, command: &mut Command) -> Result<ExitStatus> {
        let mut child = command.stdout(std::io::stderr()).spawn()?;
        // Waiting would close the pipe, which tells the tether to kill.
        let _tether = child.stdin.take();
        let (_, child) = self.running.push_mut((String::new(), child));
        let status = child.wait().await?;
        self.running.pop();
        Ok(status)
    }

    fn check(&mut self) -> Result<()> {
        for (name, child) in &mut self.running {
            if let Ok(Some(_)) = child.try_wait() {
                let log = std::fs::read_to_string(self.dir.join(format!("{name}.log"))).unwrap_or_default();
                let lines: Vec<&str> = log.lines().collect();
                let tail = lines[lines.len().saturating_sub(LOG_TAIL)..].join("\n");
                bail!("{name} stopped. The end of its log:\n{tail}");
            }
        }
        Ok(())
    }

    /// Returns only if one of the processes ends.
    pub async fn failure(&mut self) -> anyhow::Error {
        loop {
            if let Err(error) = self.check() {
                return error;
            }
            sleep(POLL * 5).await;
        }
    }

    /// Retries `probe` until it succeeds, giving up at once if a child has ended.
    pub async fn wait_for<T>(&mut self, what: &str, probe: impl AsyncFn() -> Result<T>) -> Result<T> {
        let deadline = Instant::now() + START_DEADLINE;
        loop {
            self.check()?;
            match probe().await {
                Err(_) if Instant::now() < deadline => sleep(POLL).await,
                outcome => return outcome.with_context(|| format!("gave up waiting for {what}")),
            }
        }
    }

    /// Stops the newest first, and waits until each is gone.
    pub async fn stop(&mut self) {
        while let Some((_, mut child)) = self.running.pop() {
            // This closes the pipe before it waits.
            let _ = child.wait().await;
        }
    }
}

/// Runs `command` until it ends or our standard input closes. In the second case, `sweep` is removed too.
pub async fn tether(command: &[OsString], sweep: Option<&Path>) -> Result<ExitCode> {
    let (program, arguments) = command.split_first().context("no command")?;
    let mut terminations = signal(SignalKind::terminate())?;
    let child = Command::new(program).args(arguments).stdin(Stdio::null()).spawn();
    let mut child = child.with_context(|| format!("cannot run {}", program.display()))?;
    let mut cut = tokio::task::spawn_blocking(|| std::io::copy(&mut std::io::stdin(), &mut std::io::sink()));
    loop {
        tokio::select! {
            status = child.wait() => return Ok(exit_code(status?)),
            _ = terminations.recv() => {
                if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
                    kill_process(pid, Signal::TERM)?;
                }
            }
            _ = &mut cut => {
                child.kill().await?;
                sweep.map(std::fs::remove_dir_all);
                return Ok(ExitCode::FAILURE);
            }
        }
    }
}

pub fn exit_code(status: ExitStatus) -> ExitCode {
    status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}

/// Below the range of outgoing connections, which could otherwise take the port before its server binds it.
pub fn free_port() -> Result<u16> {
    let mut candidates = std::iter::repeat_with(|| fastrand::u16(12_000..32_000)).take(100);
    let is_free = |&port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
    candidates.find(is_free).context("no free port on loopback")
}
