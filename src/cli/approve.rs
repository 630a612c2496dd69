//! `fleetgate approve`.

use std::process::ExitCode;

use anyhow::{Context, bail};
use jiff::Timestamp;
use serde_json::json;

use super::changes::{self, Done, Options};
use super::connection::Connection;
use super::target::{self, Target};
use crate::api::approval::{APPROVED, Approval};
use crate::api::condition::{Stamp, Truth};
use crate::api::kind::Kind;
use crate::hub;
use crate::rollout::gates::{open_request, progress};
use crate::text::{listed, quoted, shell_word};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "RUN|PLACEMENT", help = target::HELP)]
    target: String,
    /// Approve only if the run is waiting at this stage
    #[arg(long, value_name = "NAME")]
    stage: Option<String>,
    /// A note that is kept with the approval
    #[arg(short, long, value_name = "TEXT", default_value = "")]
    message: String,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut target = Target::find(&args.connection, &args.target).await?;
    target.fleet.approvals = target.hub.list_near(&target.fleet.key).await?.into_iter().collect();
    let runs = target.runs_meant();
    let open = runs.iter().filter_map(|run| open_request(run, &target.fleet));
    let open: Vec<&Approval> =
        open.filter(|request| args.stage.as_ref().is_none_or(|stage| *stage == request.spec.stage)).collect();
    let request = match open[..] {
        [request] => request,
        [] if runs.is_empty() => bail!("placement {} has no active run", quoted(&target.fleet.key.name)),
        [] => {
            let at = args.stage.map(|stage| format!(" at stage {}", quoted(&stage))).unwrap_or_default();
            let whereabouts = runs.iter().map(|run| {
                let place = if run.is_open() {
                    format!("has not asked ({})", progress(run))
                } else {
                    "has ended".into()
                };
                format!("run {} {place}", quoted(&run.metadata.name))
            });
            bail!("nothing waits for an approval{at}: {}", listed(whereabouts))
        }
        _ => {
            let choices = open.iter().map(|request| {
                format!(
                    "{} --stage {}",
                    target.command("approve", &request.spec.run),
                    shell_word(&request.spec.stage)
                )
            });
            bail!(
                "several runs wait for an approval. Choose one:\n  {}",
                choices.collect::<Vec<_>>().join("\n  ")
            )
        }
    };
    let key = request.metadata.key();
    // The reason that `kubectl fleet approve` writes.
    let reason = format!("{}Approved", Kind::Approval.name(key.scope()));
    let patch = |request: &Approval| {
        let (mut conditions, stamp) = (
            request.status.conditions.clone(),
            Stamp { generation: request.metadata.generation, now: Timestamp::now() },
        );
        conditions.set(stamp.condition(APPROVED, Truth::True, &reason, &args.message));
        Ok(json!({"status": {"conditions": conditions}}))
    };
    changes::change(&args.options.writer(&target.hub), request.clone(), hub::Target::Status, patch).await?;
    let run = target.fleet.runs.get(&request.spec.run).context("the run has gone")?;
    let next = if run.is_active() {
        format!("To watch the run: {} --watch", target.command("status", &request.spec.run))
    } else {
        format!("The run is stopped. To resume it: {}", target.command("start", &request.spec.run))
    };
    args.options.tell(&[Done::new(Kind::Approval, key, "approved")], &next)
}
