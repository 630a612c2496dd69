//! `fleetgate approve` and `fleetgate reject`.

use std::process::ExitCode;

use anyhow::ensure;
use jiff::Timestamp;

use super::changes::{self, Done, Options};
use super::connection::Connection;
use super::content::ContentFlags;
use super::impact;
use super::target::{self, Depth, Target};
use crate::api::keys::NOTE;
use crate::api::{Approval, Kind, Run};
use crate::content::ContentCache;
use crate::model::PlacementModel;
use crate::rollout::requests;
use crate::{hub, view};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "RUN|PLACEMENT", help = target::HELP)]
    target: String,
    /// Only if the run is waiting at this stage
    #[arg(long, value_name = "NAME")]
    stage: Option<String>,
    /// A note that is kept with the approval
    #[arg(short, long, value_name = "TEXT")]
    message: Option<String>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    content: ContentFlags,
    #[command(flatten)]
    connection: Connection,
}

pub async fn approve(args: Args) -> anyhow::Result<ExitCode> {
    let target = Target::find(&args.connection, &args.target, Depth::Content).await?;
    let (run, request) = args.request(&target, "approve")?;
    let settings = &args.content.settings(&target.hub).await;
    requests::check_approvable(run, &target.model, settings.may_drive_runs())
        .map_err(|refusal| target.refused(refusal))?;
    let briefing =
        |model: &PlacementModel, content: &ContentCache| view::briefing(run, model, content, settings);
    let changes = impact::line(impact::on_hub(&target.hub, &target.model, &args.content, briefing).await);
    let noted = |done: Done| [done.with_note(run.metadata.annotation(NOTE))];
    let answered = args.answer(&target, request, true).await?;
    if let Some(missing) = answered.missing_votes() {
        let mut done = Done::new(Kind::Approval, request.metadata.key(), "has your vote");
        done.still_needed = Some(missing.into());
        return args.options.print_with_changes(
            Some(&changes),
            &noted(done),
            &format!("Still needed: {missing}"),
        );
    }
    let status = target.command("status", &request.spec.run);
    let next = if run.is_active() {
        format!("To watch the run: {status} --watch")
    } else {
        format!("The run is stopped. For how to resume it: {status}")
    };
    args.options.print_with_changes(
        Some(&changes),
        &noted(Done::new(Kind::Approval, request.metadata.key(), "approved")),
        &next,
    )
}

pub async fn reject(args: Args) -> anyhow::Result<ExitCode> {
    ensure!(args.message.as_ref().is_some_and(|reason| !reason.trim().is_empty()), "say why, with -m REASON");
    let target = Target::find(&args.connection, &args.target, Depth::Approvals).await?;
    let (_, request) = args.request(&target, "reject")?;
    args.answer(&target, request, false).await?;
    let next = format!(
        "The run stops for good, and the clusters that it has updated keep its content. For the way back: {}",
        target.command("status", &request.spec.run)
    );
    args.options.print(&[Done::new(Kind::Approval, request.metadata.key(), "rejected")], &next)
}

impl Args {
    fn request<'a>(&self, target: &'a Target, verb: &str) -> anyhow::Result<(&'a Run, &'a Approval)> {
        requests::request_to_approve(
            &target.model,
            target.named_run(),
            verb,
            self.stage.as_deref(),
            Timestamp::now(),
        )
        .map_err(|refusal| target.refused(refusal))
    }

    async fn answer(&self, target: &Target, request: &Approval, approves: bool) -> anyhow::Result<Approval> {
        let note = self.message.as_deref().unwrap_or_default();
        let patch =
            |request: &Approval| Ok(requests::answer_patch(request, approves, note, Timestamp::now()));
        changes::change(&self.options.writer(&target.hub), request.clone(), hub::Target::Status, patch).await
    }
}
