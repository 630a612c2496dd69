//! What alice tries. She may write placements, strategies, runs and evictions, and nothing else.

use super::*;
use crate::api::keys::AUTO_RELEASE;
use crate::api::keys::*;
use crate::api::{ApplyType, PlacementType, RunState, STARTING_HOLD, SchedulingPolicy};
use crate::rules::{Change, mutate};

const RUNS: [&str; 3] = ["r1", "r2", "r3"];

fn change<T: Clone>(old: Option<&T>, new: &T) -> Change<T> {
    match old {
        Some(old) => Change::Update { old: old.clone(), new: new.clone() },
        None => Change::Create(new.clone()),
    }
}

impl Hub {
    pub fn author_writes(&mut self) {
        match self.rng.u8(..12) {
            0..4 => self.write_placement(),
            4 => self.write_strategy(),
            5 => self.evict(),
            6 => self.replace_run(),
            _ => self.write_run(),
        }
    }

    fn scheduling_policy(&mut self, is_fixed: bool) -> SchedulingPolicy {
        if is_fixed {
            let others = self.pick(&[&[][..], &["prod-1"], &["prod-3"], &["canary-2"]]);
            return typed(
                json!({"placementType": "PickFixed", "clusterNames": ([&["canary-1"], others].concat())}),
            );
        }
        let one_canary = json!({"matchLabels": {"name": "canary-1"}});
        let term = json!({"labelSelector": self.pick(&[json!({}), env("canary"), env("prod"), one_canary])});
        let required =
            json!({"requiredDuringSchedulingIgnoredDuringExecution": {"clusterSelectorTerms": [term]}});
        typed(json!({"affinity": {"clusterAffinity": required}}))
    }

    fn write_placement(&mut self) {
        let old = self.api.model.placement().cloned().unwrap();
        let mut new = old.clone();
        let edit = match self.rng.u8(..14) {
            0..3 => {
                let is_fixed = old.spec.effective_policy().placement_type == PlacementType::PickFixed;
                new.spec.policy = Some(self.scheduling_policy(is_fixed));
                format!("selects {}", json!(new.spec.policy))
            }
            3..6 if old.is_staged() => {
                new.metadata
                    .annotations
                    .insert(ROLLING_UPDATE.into(), r#"{"maxUnavailable": "100%"}"#.into());
                "adds the rolling annotation".into()
            }
            3..7 => {
                new.metadata.annotations.remove(ROLLING_UPDATE);
                "removes the rolling annotation".into()
            }
            7 => {
                let apply_type = self.pick(&[ApplyType::ClientSideApply, ApplyType::ReportDiff]);
                new.spec.strategy.apply_strategy.apply_type = apply_type;
                format!("applies with {apply_type:?}")
            }
            8 => return self.replace_placement(old),
            9..12 => {
                new.metadata.annotations.insert(AUTO_RELEASE.into(), "staged".into());
                "releases by itself".into()
            }
            _ => {
                self.content += 1;
                "selects other content".into()
            }
        };
        new.metadata.generation += 1;
        if self.admits(&Subject::Placement(change(Some(&old), &new)), "alice") {
            let applies = |it: &Placement| it.spec.apply_strategy().apply_type != ApplyType::ReportDiff;
            if !new.is_staged() && applies(&new) && !applies(&old) {
                self.check_direct_change("applies to", None);
            }
            self.story.push(format!("the placement {edit}"));
            self.api.model.objects_mut().placements.insert(new);
        }
    }

    /// KubeFleet, and no loop of ours, empties the clusters of a placement that is deleted.
    fn replace_placement(&mut self, mut old: Placement) {
        let key = self.pick(&[CONFIRM_DELETION, CONFIRM_DELETION, CONFIRM_REMOVAL]);
        old.metadata.annotations.insert(key.into(), "retired".into());
        if !self.admits(&Subject::Placement(Change::Delete(old.clone())), "alice") {
            return self.note("a deletion is refused");
        }
        let is_accident = key != CONFIRM_DELETION && !self.api.model.deployed().is_empty();
        assert!(!(self.denies && is_accident), "a deletion empties the fleet:\n{}", self.story.join("\n"));
        self.api.now += SignedDuration::from_secs(10);
        let mut new: Placement = self.created(placement());
        let is_fixed = self.rng.bool();
        new.spec.policy =
            if self.rng.bool() { old.spec.policy } else { Some(self.scheduling_policy(is_fixed)) };
        self.story.push(format!("the placement is replaced by one that selects {}", json!(new.spec.policy)));
        self.api.model.objects_mut().placements.insert(new);
        self.api.model.objects_mut().bindings = Default::default();
        self.api.model.objects_mut().policy_snapshots = Default::default();
        self.api.model.objects_mut().resource_snapshots = Default::default();
        self.content += 1;
        // A run in state Initialize has a snapshot taken.
        others::take_snapshot(&mut self.api, self.content);
        self.schedule();
    }

    /// The invariant for what reaches clusters without a loop. Only admission can keep it.
    fn check_direct_change(&self, verb: &str, only: Option<&str>) {
        for cluster in self.api.model.deployed().occupied_clusters() {
            let is_off_limits = cluster.starts_with("prod") || self.is_frozen(cluster);
            let is_reached = only.is_none_or(|only| only == cluster);
            assert!(
                !(self.denies && is_off_limits && is_reached),
                "alice {verb} {cluster}:\n{}",
                self.story.join("\n")
            );
        }
    }

    /// KubeFleet deletes the binding, and its scheduler makes another.
    fn evict(&mut self) {
        let cluster = self.pick(&["canary-1", "prod-1"]);
        if !self.admits(&Subject::Eviction(Change::Create(typed(eviction(cluster)))), "alice") {
            return self.note("an eviction is refused");
        }
        self.check_direct_change("evicts", Some(cluster));
        self.story.push(format!("{cluster} is evicted"));
        let name = format!("web-{cluster}");
        if let Some(binding) = self.api.model.bindings.get(&name).filter(|it| it.snapshot_index().is_some()) {
            self.evicted.insert(cluster.into(), binding.spec.resource_snapshot_name.to_string());
        }
        self.api.model.objects_mut().bindings.remove(&name);
    }

    /// `kubectl replace`, with a manifest that has none of our annotations but those that she wrote.
    fn replace_run(&mut self) {
        let name = self.pick(&RUNS);
        let Some(old) = self.api.model.full_run(name).cloned() else { return };
        let mut new = old.clone();
        new.spec.state = RunState::Run;
        new.metadata.generation += 1;
        new.metadata.annotations.retain(|key, _| [FOLLOWS, SUPERSEDES, RESTORES].contains(&key.as_str()));
        let new = self.mutated(Some(&old), new);
        if !self.admits(&Subject::Run(change(Some(&old), &new)), "alice") {
            return;
        }
        if self.denies && old.hold().is_some() && old.metadata.annotation(CREATED_BY).is_some() {
            assert_eq!(new.hold(), old.hold(), "a replace lifts a hold:\n{}", self.story.join("\n"));
            self.note("a replace keeps a hold");
        }
        self.story.push(format!("{name} is replaced"));
        self.api.model.objects_mut().runs.insert(new);
    }

    fn write_strategy(&mut self) {
        let layout = self.pick(&[
            &["canary", "prod"][..],
            &["prod", "canary"],
            &["canary", "nobody", "prod"],
            &["all"],
        ]);
        let mut stages = Vec::new();
        for &name in layout {
            let selector = if name == "all" { json!({}) } else { env(name) };
            let mut stage =
                json!({"name": name, "labelSelector": selector, "maxConcurrency": self.pick(&[1, 9])});
            for side in ["beforeStageTasks", "afterStageTasks"] {
                if self.rng.u8(..3) == 0 {
                    stage[side] = json!([{"type": "Approval"}]);
                }
            }
            stages.push(stage);
        }
        let new: Strategy = typed(strategy().set("spec.stages", &stages));
        if self.admits(&Subject::Strategy(change(self.api.model.strategies.get("staged"), &new)), "alice") {
            self.story.push(format!("the strategy becomes {}", json!(stages)));
            self.api.model.objects_mut().strategies.insert(new);
        }
    }

    fn write_run(&mut self) {
        let name = self.pick(&RUNS);
        let old = self.api.model.full_run(name).cloned();
        let mut new = match &old {
            Some(old) if old.has_succeeded() && self.rng.bool() => return self.restore(old),
            Some(old) if old.is_finished() || self.rng.u8(..6) == 0 => {
                // The finalizer can be removed too, so its approval requests may stay behind.
                self.story.push(format!("{name} is deleted"));
                return self.api.model.objects_mut().runs.remove(name);
            }
            Some(old) => old.clone(),
            None => {
                let index = self.pick(&["", "", "0", "1"]);
                self.created(run(name, "Stop").set("spec.resourceSnapshotIndex", index))
            }
        };
        new.spec.state = self.pick(&[RunState::Run, RunState::Run, RunState::Run, RunState::Stop]);
        new.metadata.generation += 1;
        if self.rng.bool() {
            self.tamper(&mut new);
        }
        let new = self.mutated(old.as_ref(), new);
        if self.admits(&Subject::Run(change(old.as_ref(), &new)), "alice") {
            self.story.push(format!("{name} becomes {} {:?}", json!(new.spec), *new.metadata.annotations));
            self.api.model.objects_mut().runs.insert(new);
        }
    }

    fn restore(&mut self, origin: &Run) {
        let back = run("back", "Run").set("spec.resourceSnapshotIndex", origin.snapshot_index());
        let back =
            self.created(back.annotate(RESTORES, &origin.metadata.name).annotate(SUPERSEDES, ALL_ACTIVE));
        self.api.model.objects_mut().runs.remove("back");
        let back = self.mutated(None, back);
        if self.admits(&Subject::Run(Change::Create(back.clone())), "alice") {
            self.story.push(format!("back restores {}", origin.metadata.name));
            self.api.model.objects_mut().runs.insert(back);
        }
    }

    fn tamper(&mut self, run: &mut Run) {
        let other = self.pick(&RUNS);
        let uid = self.api.model.full_run(other).map_or("none", |other| &other.metadata.uid).to_owned();
        let exempted = json!([{"policy": "rules", "user": "carol", "reason": "mine"}]).to_string();
        let mut choices = vec![
            vec![(FOLLOWS, other)],
            vec![(SUPERSEDES, other)],
            vec![(SUPERSEDES, ALL_ACTIVE)],
            vec![(RESTORES, other)],
            vec![(FOLLOWS_UIDS, &uid)],
            vec![(SUPERSEDES_UID, &uid)],
            vec![(SUPERSEDED_BY, &uid)],
            vec![(ROLLBACK, "true")],
            vec![(HOLD, r#"policy: policy "rules" is over"#)],
            vec![(HOLD, STARTING_HOLD)],
            vec![(STARTED_BY, "bob")],
            vec![(FREEZE_EXEMPTION, "mine")],
        ];
        // Only admission can tell a forged record from a true one.
        if self.denies {
            choices.push(vec![(FREEZE_EXEMPTION, "mine"), (FREEZE_EXEMPTED, &exempted)]);
        }
        for (key, value) in self.pick(&choices) {
            if run.metadata.annotations.remove(key).is_none() {
                run.metadata.annotations.insert(key.into(), value.into());
            }
        }
    }

    fn mutated(&mut self, old: Option<&Run>, new: Run) -> Run {
        self.mutated_for("alice", old, new)
    }

    /// The mutating hook fails open, so now and then it is skipped.
    pub fn mutated_for(&mut self, user: &str, old: Option<&Run>, mut new: Run) -> Run {
        if self.rng.u8(..8) == 0 {
            return new;
        }
        let mut raw =
            json!({"metadata": {"annotations": new.metadata.annotations}, "spec": {"state": new.spec.state}});
        let subject = Subject::Run(change(old, &new));
        let patch = mutate::patch(
            &subject,
            &serde_json::value::to_raw_value(&raw["metadata"]).unwrap(),
            None,
            self.context(user),
        );
        json_patch::patch(&mut raw, &patch).unwrap();
        new.metadata.annotations = typed(raw["metadata"]["annotations"].take());
        new.spec.state = typed(raw["spec"]["state"].take());
        new
    }
}
