//! The command line: one file for each command.

mod connection;
mod explain;
#[cfg(feature = "sandbox")]
mod sandbox;
mod serve;
mod terminal;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::api::text::one_line;

/// Admission webhook and rollout controller for KubeFleet hubs.
#[derive(Parser)]
#[command(name = "fleetgate", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the admission webhook for the hub in KUBECONFIG
    Serve(Box<serve::Args>),
    /// List the rules, or explain one
    Explain(explain::Args),
    /// Start a local hub with a simulated fleet
    #[cfg(feature = "sandbox")]
    Sandbox(sandbox::Args),
    #[cfg(feature = "sandbox")]
    #[command(name = crate::sandbox::TETHER_COMMAND, hide = true)]
    Tether(sandbox::TetherArgs),
}

/// Runs the `fleetgate` command line with the process's arguments.
pub fn run() -> ExitCode {
    let cli = Cli::parse();
    // This fails only if a provider is already installed.
    let _ = crate::hub::crypto_provider().install_default();
    let outcome = match cli.command {
        Command::Serve(args) => block_on(serve::run(*args)),
        Command::Explain(args) => explain::run(&args),
        #[cfg(feature = "sandbox")]
        Command::Sandbox(args) => block_on(sandbox::run(args)),
        #[cfg(feature = "sandbox")]
        Command::Tether(args) => block_on(sandbox::tether(args)),
    };
    outcome.unwrap_or_else(|error| {
        complain(&error);
        ExitCode::FAILURE
    })
}

fn complain(error: &anyhow::Error) {
    let lines: Vec<_> = format!("{error:#}").split('\n').map(|line| one_line(line, usize::MAX)).collect();
    let _ = writeln!(std::io::stderr(), "error: {}", lines.join("\n"));
}

fn block_on(command: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(command);
    // A blocking read or download must not keep the process alive.
    runtime.shutdown_background();
    outcome
}

/// Prints to standard output. A reader that has seen enough and closed the pipe is no error.
fn print(text: &str) -> anyhow::Result<ExitCode> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}
