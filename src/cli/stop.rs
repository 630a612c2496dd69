//! `fleetgate stop`.

use std::process::ExitCode;

use super::changes::{self, Options};
use super::connection::Connection;
use super::target::{self, Depth, Target};
use super::terminal;
use crate::api::Hold;
use crate::hub::access;
use crate::rollout::requests;
use crate::text::{one_line, quoted};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "RUN|PLACEMENT", help = target::HELP)]
    target: String,
    /// Why, for whoever finds the run held
    #[arg(short = 'm', long, visible_alias = "message", value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let target = Target::find(&args.connection, &args.target, Depth::Runs).await?;
    let runs = requests::runs_to_stop(&target.model, target.named_run())
        .map_err(|refusal| target.refused(refusal))?;
    let placement = &target.model.key().name;
    if runs.is_empty() {
        return args.options.print(&[], &format!("Placement {} has no active run.", quoted(placement)));
    }
    let by = access::who_am_i(&target.hub).await.map(|user| format!(" by {user}")).unwrap_or_default();
    let reason = one_line(
        &format!("stopped{by}{}", args.reason.map(|reason| format!(": {reason}")).unwrap_or_default()),
        500,
    );
    let hub = args.options.writer(&target.hub);
    let mut done = Vec::new();
    let mut failures = Vec::new();
    for run in &runs {
        match changes::stop(&hub, run, Hold::Manual(&reason)).await {
            Ok(stopped) => done.push(stopped),
            Err(error) => {
                failures.push(error.context(format!("run {} was not stopped", quoted(&run.metadata.name))))
            }
        }
    }
    // Whether it can be resumed or rolled back takes more reading than a stop should wait for.
    let status = match target.named_run() {
        Some(run) => target.command("status", &run.metadata.name),
        None => target.placement_command("status"),
    };
    let Some(last_failure) = failures.pop() else {
        let next =
            format!("Clusters in flight finish, and no other starts. For how to resume or go back: {status}");
        return args.options.print(&done, &next);
    };
    if !done.is_empty() {
        args.options.print(&done, &format!("Not every run has stopped. For what goes on: {status}"))?;
    }
    for failure in &failures {
        terminal::complain(failure);
    }
    Err(last_failure)
}
