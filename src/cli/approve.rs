//! `fleetgate approve`.

use std::process::ExitCode;

use jiff::Timestamp;

use super::changes::{self, Done, Options};
use super::connection::Connection;
use super::content::ContentFlags;
use super::impact;
use super::reading::Depth;
use super::target::{self, Target};
use crate::api::{Approval, Kind};
use crate::hub;
use crate::rollout::requests;
use crate::view;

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
    content: ContentFlags,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let target = Target::find(&args.connection, &args.target, Depth::Approvals).await?;
    let found = requests::request_to_approve(
        &target.fleet,
        target.named_run(),
        args.stage.as_deref(),
        Timestamp::now(),
    );
    let (run, request) = found.map_err(|refusal| target.refused(refusal))?;
    let version = args.content.envelopes();
    let changes =
        impact::aside(&target.hub, target.fleet.key(), &run.metadata.name, &args.content, |fleet, shelf| {
            view::impact_of(Some(run), fleet, shelf, version)
        });
    let changes = impact::line(changes.await);
    let patch = |request: &Approval| Ok(requests::approval_patch(request, &args.message, Timestamp::now()));
    changes::change(&args.options.writer(&target.hub), request.clone(), hub::Target::Status, patch).await?;
    let next = if run.is_active() {
        format!("To watch the run: {} --watch", target.command("status", &request.spec.run))
    } else {
        format!("The run is stopped. To resume it: {}", target.command("start", &request.spec.run))
    };
    args.options.tell_with(
        Some(&changes),
        &[Done::new(Kind::Approval, request.metadata.key(), "approved")],
        &next,
    )
}
