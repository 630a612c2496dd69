//! The command line: one file for each command.

mod approve;
mod changes;
mod check;
mod connection;
mod content;
mod diff;
mod doctor;
mod explain;
mod finalizers;
mod latest;
mod spreadsheet;
mod times;

mod history;
mod impact;
mod new_run;
mod plan;
mod render;
mod rights;
mod rollback;
#[cfg(feature = "sandbox")]
mod sandbox;
mod serve;
mod settings;
mod start;
mod status;
mod stop;
mod target;
mod terminal;
mod ui;

use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use connection::Connection;
use terminal::{complain, print};

/// Admission webhook and rollout controller for KubeFleet hubs.
#[derive(Parser)]
#[command(name = "fleetgate", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Command {
    /// Show a rollout, or all of them
    Status(status::Args),
    /// Create a run, or start or resume one
    Start(start::Args),
    /// Stop a run, and hold it against being started again by a sync
    Stop(stop::Args),
    /// Approve the gate at which a run is waiting, or vote if it takes several people
    Approve(approve::Args),
    /// Refuse the approval that a run is waiting for, which ends the run
    #[command(mut_arg("message", |reason| reason.required(true).value_name("REASON").help("Why")))]
    Reject(approve::Args),
    /// Stop a placement's runs, and restore the last release that succeeded
    Rollback(rollback::Args),
    /// List a placement's releases, with who did what and which clusters have each
    History(history::Args),
    /// Show every rollout in a browser, read-only
    Ui(ui::Args),
    /// Serve the admission webhook for the hub in KUBECONFIG
    Serve(Box<serve::Args>),
    /// Check manifests against the rules, without a cluster
    Check(check::Args),
    /// Show what a run would do, before it starts
    Plan(plan::Args),
    /// Show what a release would change on each cluster, grouped by outcome
    Diff(diff::Args),
    /// Print the manifests that one cluster would get
    Render(render::Args),
    /// Audit a hub, read-only
    Doctor(doctor::Args),
    /// Take fleetgate's finalizer off every snapshot, once fleetgate is uninstalled
    RemoveFinalizers(finalizers::Args),
    /// List the rules, or explain one
    Explain(explain::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Start a local hub with a simulated fleet
    #[cfg(feature = "sandbox")]
    Sandbox(sandbox::Args),
    #[cfg(feature = "sandbox")]
    #[command(name = crate::sandbox::TETHER_COMMAND, hide = true)]
    Tether(sandbox::TetherArgs),
}

/// Runs the `fleetgate` command line with the process's arguments.
pub fn run() -> ExitCode {
    connection::drop_empty_proxy_exemptions();
    let is_plugin =
        std::env::args_os().next().is_some_and(|program| Path::new(&program).ends_with("kubectl-fleetgate"));
    let name = if is_plugin { "kubectl fleetgate" } else { "fleetgate" };
    let matches = Cli::command().bin_name(name).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    // This fails only if a provider is already installed.
    let _ = crate::hub::crypto_provider().install_default();
    let outcome = match cli.command {
        Command::Status(args) => block_on(rights::named(&cli.connection, rights::TO_SEE, status::run(args))),
        Command::History(args) => {
            block_on(rights::named(&cli.connection, rights::TO_SEE, history::run(args)))
        }
        Command::Start(args) => block_on(rights::named(&cli.connection, rights::TO_START, start::run(args))),
        Command::Rollback(args) => {
            block_on(rights::named(&cli.connection, rights::TO_START, rollback::run(args)))
        }
        Command::Stop(args) => block_on(rights::named(&cli.connection, rights::TO_STOP, stop::run(args))),
        Command::Approve(args) => {
            block_on(rights::named(&cli.connection, rights::TO_ANSWER, approve::approve(args)))
        }
        Command::Reject(args) => {
            block_on(rights::named(&cli.connection, rights::TO_ANSWER, approve::reject(args)))
        }
        Command::Ui(args) => block_on(ui::run(args)),
        Command::Completions { shell } => completions(shell),
        Command::Serve(args) => block_on(serve::run(*args, cli.connection)),
        Command::Check(args) => block_on(check::exit_code(check::run(&args))),
        Command::Plan(args) => {
            block_on(check::exit_code(rights::named(&cli.connection, rights::TO_PLAN, plan::run(&args))))
        }
        Command::Diff(args) => block_on(diff::run(&args)),
        Command::Render(args) => block_on(render::run(&args)),
        Command::Doctor(args) => block_on(check::exit_code(doctor::run(&args))),
        Command::RemoveFinalizers(args) => block_on(finalizers::run(args)),
        Command::Explain(args) => explain::run(&args),
        #[cfg(feature = "sandbox")]
        Command::Sandbox(args) => block_on(sandbox::run(args)),
        #[cfg(feature = "sandbox")]
        Command::Tether(args) => block_on(crate::sandbox::tether(&args.command, args.sweep.as_deref())),
    };
    outcome.unwrap_or_else(|error| {
        complain(&error);
        ExitCode::FAILURE
    })
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    // clap_complete panics on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "fleetgate", &mut script);
    print(&String::from_utf8_lossy(&script))
}

fn block_on(command: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(command);
    // A blocking read or download must not keep the process alive.
    runtime.shutdown_background();
    outcome
}
