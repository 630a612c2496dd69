//! Edits that take objects or clusters away from a placement.

use super::properties::RESOURCE_PREFIX;
use super::reach::near_miss;
use crate::api::{ClusterTerm, Placement, PlacementType};
use crate::content::{Objects, Unavailable};
use crate::release::snapshot::picks;
use crate::rules::finding::Findings;
use crate::rules::{Context, Rule, removal};
use crate::text::{counted, counted_names, did_you_mean, quoted};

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
    let picks_others = !old.spec.schedules_like(&new.spec);
    if !selects_others && !picks_others {
        return;
    }
    let edit = Edit { old, new, context, occupied: context.model.deployed().occupied_clusters() };
    if selects_others && !edit.occupied.is_empty() {
        edit.check_objects(out);
    }
    if picks_others && !edit.occupied.is_empty() && !edit.check_properties(out) {
        edit.check_clusters(out);
    }
}

impl Edit<'_> {
    fn when(&self) -> &'static str {
        if self.new.is_staged() { "the next run removes" } else { "this removes" }
    }

    fn check_objects(&self, out: &mut Findings) {
        let Context { model, content, .. } = self.context;
        let what = "what the new selectors leave out";
        let before = model
            .deployed()
            .prevailing_snapshot()
            .ok_or(Unavailable::Withheld)
            .and_then(|index| content.snapshot(&model.key, index));
        let mut keeps_none = false;
        let lost = out.read(SELECTORS, what, before).and_then(|before| {
            let all: Vec<_> = before.all.iter().map(|object| &**object).collect();
            // What an earlier edit has left out is not this one's doing.
            let [had, kept] =
                [self.old, self.new].map(|it| picks(it, &all).into_iter().cloned().collect::<Objects>());
            keeps_none = kept.all.is_empty();
            removal::lost_objects(&had, &kept)
        });

        let clusters = counted_names(&self.occupied, "cluster");
        let finds_nothing = out.read(SELECTORS, what, removal::selects_nothing(self.new, content));
        if finds_nothing == Some(true) {
            let effect =
                format!("{} {} from {clusters}", self.when(), lost.as_deref().unwrap_or("every object"));
            self.leaves_nothing(SELECTORS, &format!("no object on the hub matches, so {effect}"), out);
        } else if let Some(lost) = lost.as_ref().filter(|_| keeps_none && finds_nothing.is_none()) {
            // Guard mode cannot see whether other objects take their place.
            let effect = format!(
                "the selectors keep none of the placed objects, so {} {lost} from {clusters}",
                self.when()
            );
            self.leaves_nothing(SELECTORS, &effect, out);
        } else if let Some(lost) = lost {
            out.add(Rule::PlacementRemoves, SELECTORS, format!("{} {lost} from {clusters}", self.when()));
        }
    }

    /// A new policy is applied to the clusters that were picked already too.
    fn check_clusters(&self, out: &mut Findings) {
        let model = self.context.model;
        let policy = self.new.spec.effective_policy();
        let deployed = model.deployed();
        let held: Vec<_> = self
            .occupied
            .iter()
            .filter(|name| deployed.is_selected(name))
            .filter_map(|name| model.member(name))
            .collect();
        let lost: Vec<_> =
            held.iter().filter(|cluster| !policy.admits(cluster)).map(|it| &it.metadata.name).collect();
        let count = policy.wanted_clusters().filter(|_| policy.placement_type == PlacementType::PickN);
        let surplus = count.map_or(0, |count| (held.len() - lost.len()).saturating_sub(count));

        let effect = format!("{} the placed objects from", self.when());
        if !lost.is_empty() {
            let effect = format!("{effect} {}", counted_names(&lost, "cluster"));
            if count == Some(0)
                || model.clusters.iter().any(|it| policy.admits(it) && !it.metadata.is_deleting())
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

    /// Returns whether a property that no member reports leaves the placement no cluster.
    fn check_properties(&self, out: &mut Findings) -> bool {
        let old = self.old.spec.effective_policy();
        let new = self.new.spec.effective_policy();
        if !new.reads_properties() || old.required_terms() == new.required_terms() {
            return false;
        }
        let what = "which clusters the property selectors leave out";
        let Some(reported) = out.read(POLICY, what, self.context.content.properties()) else { return false };
        // Those of resources come from a member's usage, and are not among its properties.
        let unreported = |term: &'_ ClusterTerm| {
            let mut names =
                term.property_selector.iter().flat_map(|it| &it.match_expressions).map(|it| &it.name);
            names.find(|name| !name.starts_with(RESOURCE_PREFIX) && !reported.contains(*name)).cloned()
        };
        let Some(names) = new.required_terms().iter().map(unreported).collect::<Option<Vec<_>>>() else {
            out.add(
                Rule::ContentUnchecked,
                POLICY,
                format!("{what} was not checked: only the scheduler compares their values"),
            );
            return false;
        };
        let hint = did_you_mean(&names[0], reported.iter().map(String::as_str));
        let effect = format!(
            "no member cluster reports property {}{hint}, so {} the placed objects from {}",
            quoted(&names[0]),
            self.when(),
            counted_names(&self.occupied, "cluster")
        );
        self.leaves_nothing(POLICY, &effect, out);
        true
    }

    fn leaves_nothing(&self, field: &str, effect: &str, out: &mut Findings) {
        out.push(removal::leaves_nothing(Some(&self.old.metadata), &self.new.metadata, field, effect));
    }
}
