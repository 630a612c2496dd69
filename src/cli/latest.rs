//! What `fleetgate start --latest` reads before it decides.

use anyhow::Context;
use jiff::Timestamp;

use super::content::{ContentFlags, HubContent};
use super::target::Target;
use crate::api::Kind;
use crate::content::ContentCache;
use crate::release::comparison;
use crate::rollout::auto_release::once::{self, Latest};
use crate::rules::Settings;

const NEEDED: [Kind; 6] =
    [Kind::Placement, Kind::Run, Kind::Approval, Kind::Binding, Kind::ResourceSnapshot, Kind::MemberCluster];

pub async fn decide(
    target: &Target,
    strategy: Option<&str>,
    flags: &ContentFlags,
    settings: &Settings,
) -> anyhow::Result<Latest> {
    let model = target.model.with_all(&NEEDED).map_err(|unread| target.refused(unread.into()))?;
    // Without one, no run can be created, and trying says so.
    let strategy = strategy.or(model.history().usual_strategy()).unwrap_or_default();
    let compare = |content: &ContentCache| comparison::compare("", model, content, settings.envelopes);
    let comparison = HubContent::new(&target.hub, flags)
        .resolve(compare)
        .await
        .map_err(|cause| anyhow::anyhow!("{cause}"));
    let differs = comparison.context("cannot tell whether the hub has a change")?.differs;
    Ok(once::decide(model, strategy, differs, settings.mode.drives_runs(), Timestamp::now()))
}
