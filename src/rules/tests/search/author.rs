//! What alice tries. She may write placements, strategies and runs, and nothing else.

use super::*;
use crate::api::keys::*;
use crate::api::{ApplyType, PlacementType, RunState, SchedulingPolicy};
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
        match self.rng.u8(..10) {
            0..4 => self.write_placement(),
            4 => self.write_strategy(),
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
        let edit = match self.rng.u8(..10) {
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
            _ => {
                self.content += 1;
                "selects other content".into()
            }
        };
        new.metadata.generation += 1;
        if self.admits(&Subject::Placement(change(Some(&old), &new)), "alice") {
            self.story.push(format!("the placement {edit}"));
            self.api.model.objects_mut().placements.insert(new);
        }
    }

    /// KubeFleet, and no loop of ours, empties the clusters of a placement that is deleted.
    fn replace_placement(&mut self, old: Placement) {
        if !self.admits(&Subject::Placement(Change::Delete(old.clone())), "alice") {
            return;
        }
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

    /// The mutating hook fails open, so now and then it is skipped.
    fn mutated(&mut self, old: Option<&Run>, mut new: Run) -> Run {
        if self.rng.u8(..8) == 0 {
            return new;
        }
        let mut raw =
            json!({"metadata": {"annotations": new.metadata.annotations}, "spec": {"state": new.spec.state}});
        let subject = Subject::Run(change(old, &new));
        let patch = mutate::patch(&subject, raw["metadata"].clone(), None, self.context("alice"));
        json_patch::patch(&mut raw, &patch).unwrap();
        new.metadata.annotations = typed(raw["metadata"]["annotations"].take());
        new.spec.state = typed(raw["spec"]["state"].take());
        new
    }
}
