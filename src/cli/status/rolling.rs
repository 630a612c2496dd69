//! The view of a placement that has no run: a rolling one, or a staged one before its first release.

use jiff::{SignedDuration, Timestamp};

use super::Commands;
use super::view::{Next, Phase, RollingDetails, Rollout, Trouble};
use crate::api::binding::{Binding, ROLLOUT_STARTED};
use crate::api::keys::ROLLING_UPDATE;
use crate::api::kind::Kind;
use crate::api::placement::Placement;
use crate::fleet::Fleet;
use crate::rollout::rolling::{self, FirstSeen, Health};
use crate::text::counted;

pub fn view(placement: &Placement, fleet: &Fleet, now: Timestamp, commands: Commands) -> Rollout {
    let meta = &placement.metadata;
    let mut view = Rollout::new(Kind::Placement, meta, &meta.name, Phase::NotStarted, "it has no run".into());
    view.clusters.total = fleet.selected_bindings().len();
    view.note_policies(fleet, None, now);
    if placement.is_staged() {
        view.next.push(Next { aim: "to release it", command: commands.on("start", &fleet.key) });
        return view;
    }
    let settings = match placement.rolling_update() {
        Ok(settings) => settings,
        Err(fault) => {
            return Rollout {
                phase: Phase::Stuck,
                message: format!("annotation {ROLLING_UPDATE} {fault}"),
                ..view
            };
        }
    };
    let period = SignedDuration::from_secs(settings.unavailable_period_seconds.max(0));
    let health = |binding: &Binding| rolling::health(binding, &FirstSeen::default(), period, now);
    view.snapshot = fleet.latest_snapshot();
    for binding in
        fleet.bindings.iter().filter(|binding| binding.is_selected() && binding.snapshot_index().is_some())
    {
        let cluster = binding.spec.target_cluster.to_string();
        // One that waits for a new override is on the right snapshot, and only this condition says that it is behind.
        let is_moved = binding.snapshot_index() == view.snapshot
            && binding.status.conditions.verdict(ROLLOUT_STARTED) != Some(false);
        match (health(binding), binding.trouble()) {
            (Health::Ready | Health::DiffReported, _) => view.clusters.done += usize::from(is_moved),
            (_, Some(cause)) => view.failing.push(Trouble { cluster, cause }),
            _ => view.in_flight.extend(is_moved.then_some(cluster)),
        }
    }
    (view.clusters.in_flight, view.clusters.failing) = (view.in_flight.len(), view.failing.len());
    let limits = rolling::limits(placement, &settings, fleet);
    let standing = || fleet.bindings.iter().filter(|binding| !binding.metadata.is_deleting());
    let details = RollingDetails {
        max_unavailable: limits.unavailable,
        max_surge: limits.surge,
        ready: standing().filter(|binding| health(binding).is_ready()).count(),
        must_stay_ready: limits.floor(),
        to_remove: fleet.bindings.iter().filter(|binding| !binding.is_selected()).count(),
        apply_strategy: format!("{:?}", placement.spec.apply_strategy().apply_type),
        bindings: standing().count(),
        bindings_out_of_sync: rolling::out_of_sync(placement, fleet).count(),
    };
    (view.phase, view.message) = standing_of(&view, &details, limits.target, fleet);
    Rollout { rolling: Some(details), ..view }
}

fn standing_of(view: &Rollout, details: &RollingDetails, target: usize, fleet: &Fleet) -> (Phase, String) {
    let (counts, progress) = (
        view.clusters,
        format!("{} of {} up to date", view.clusters.done, counted(view.clusters.total, "cluster")),
    );
    let held = fleet.bindings.iter().filter(|binding| binding.is_selected()).find_map(|binding| {
        let started = binding.status.conditions.get(ROLLOUT_STARTED)?;
        (!binding.status.conditions.is_true(ROLLOUT_STARTED)).then_some(&started.message)
    });
    if view.snapshot.is_none() || counts.total == 0 {
        (Phase::Initializing, "it has no resource snapshot or no cluster yet".into())
    } else if counts.done == counts.total && details.to_remove + details.bindings_out_of_sync == 0 {
        let short = format!("{progress}, and the policy wants {target}");
        if counts.total < target { (Phase::Waiting, short) } else { (Phase::Succeeded, progress) }
    } else {
        let phase = match (counts.in_flight, counts.failing, &view.freeze) {
            (0, _, Some(_)) => Phase::Waiting,
            (0, 1.., None) => Phase::Stuck,
            _ => Phase::Running,
        };
        (phase, held.map_or_else(|| progress.clone(), |held| format!("{progress}. {held}")))
    }
}
