//! Edits that take objects or clusters away from a placement.

use super::reach::near_miss;
use crate::api::keys::CONFIRM_REMOVAL;
use crate::api::{Placement, PlacementType};
use crate::content::{Gap, Objects};
use crate::rollout::snapshot::picks;
use crate::rules::finding::Findings;
use crate::rules::{Context, Rule, removal};
use crate::text::{counted, counted_names, quoted};

const SELECTORS: &str = "spec.resourceSelectors";
const POLICY: &str = "spec.policy";

struct Edit<'a> {
    old: &'a Placement,
    new: &'a Placement,
    context: Context<'a>,
    occupied: Vec<&'a str>,
}

pub fn check(old: &Placement, new: &Placement, context: Context, out: &mut Findings) {
    let selects_others = old.spec.resource_selectors != new.spec.resource_selectors;
    let picks_others = old.spec.effective_policy().canonical() != new.spec.effective_policy().canonical();
    if !selects_others && !picks_others {
        return;
    }
    let edit = Edit { old, new, context, occupied: removal::occupied(context.fleet) };
    if selects_others && !edit.occupied.is_empty() {
        edit.check_objects(out);
    }
    if picks_others && !edit.occupied.is_empty() {
        edit.check_clusters(out);
    }
}

impl Edit<'_> {
    fn when(&self) -> &'static str {
        if self.new.is_staged() { "the next run removes" } else { "this removes" }
    }

    fn check_objects(&self, out: &mut Findings) {
        let Context { fleet, shelf, .. } = self.context;
        let what = "what the new selectors leave out";
        let before = removal::prevailing_snapshot(fleet)
            .ok_or(Gap::Withheld)
            .and_then(|index| shelf.snapshot(&fleet.key, index));
        let lost = out.read(SELECTORS, what, before).and_then(|before| {
            let all = Vec::from_iter(before.all.iter().map(|object| &**object));
            // What an earlier edit has left out is not this one's doing.
            let [had, kept] =
                [self.old, self.new].map(|it| Objects::from_iter(picks(it, &all).into_iter().cloned()));
            removal::lost_objects(&had, &kept)
        });

        let clusters = counted_names(&self.occupied, "cluster");
        if out.read(SELECTORS, what, removal::selects_nothing(self.new, shelf)) == Some(true) {
            let effect =
                format!("{} {} from {clusters}", self.when(), lost.as_deref().unwrap_or("every object"));
            self.leaves_nothing(SELECTORS, &format!("no object on the hub matches, so {effect}"), out);
        } else if let Some(lost) = lost {
            out.add(Rule::PlacementRemoves, SELECTORS, format!("{} {lost} from {clusters}", self.when()));
        }
    }

    /// A new policy is applied to the clusters that were picked already too.
    fn check_clusters(&self, out: &mut Findings) {
        let (fleet, policy) = (self.context.fleet, self.new.spec.effective_policy());
        let selected = fleet.selected_bindings();
        let held = Vec::from_iter(
            self.occupied
                .iter()
                .filter(|name| selected.contains_key(**name))
                .filter_map(|name| fleet.member(name)),
        );
        let lost =
            Vec::from_iter(held.iter().filter(|cluster| !policy.admits(cluster)).map(|it| &it.metadata.name));
        let count = policy.wanted_clusters().filter(|_| policy.placement_type == PlacementType::PickN);
        let surplus = count.map_or(0, |count| (held.len() - lost.len()).saturating_sub(count));

        let effect = format!("{} the placed objects from", self.when());
        if !lost.is_empty() {
            let effect = format!("{effect} {}", counted_names(&lost, "cluster"));
            if count == Some(0)
                || fleet.clusters.iter().any(|it| policy.admits(it) && !it.metadata.is_deleting())
            {
                out.add(Rule::PlacementRemoves, POLICY, effect);
            } else {
                let hint = near_miss(self.new, self.context);
                self.leaves_nothing(POLICY, &format!("no member cluster matches{hint}, so {effect}"), out);
            }
        }
        if surplus > 0 {
            let message = format!(
                "{effect} {} of {}, which the scheduler picks",
                surplus,
                counted(held.len() - lost.len(), "cluster")
            );
            out.add(Rule::PlacementRemoves, "spec.policy.numberOfClusters", message);
        }
    }

    /// A reason that was stored before was given for another edit.
    fn leaves_nothing(&self, field: &str, effect: &str, out: &mut Findings) {
        let (was, is) = (self.old.metadata.removal_confirmation(), self.new.metadata.removal_confirmation());
        if let Some(reason) = is.filter(|_| is != was) {
            return out.add(
                Rule::PlacementRemoves,
                field,
                format!("{effect}, as confirmed: {}", quoted(reason)),
            );
        }
        let reason = if is.is_some() { "a new reason" } else { "the reason" };
        let message = format!(
            "{effect}. If that is meant, set annotation {CONFIRM_REMOVAL} to {reason} in the same write"
        );
        out.add(Rule::PlacementLeavesNothing, field, message);
    }
}
