//! What the scheduler, the members, the approvers and the hub's operator do meanwhile.

use super::*;
use crate::api::keys::{MAINTENANCE, POLICY_INDEX, RESOURCE_HASH, RUN_UID, STARTED_BY};
use crate::api::{
    APPROVED, APPROVED_BY, AS_VOTE, AVAILABLE, BindingState, PolicySnapshot, ROLLOUT_STARTED,
    ResourceSnapshot, Stamp, Truth, Verdict, Vote,
};
use crate::rollout::checks::step as checks;
use crate::rollout::checks::verdict::Assessment;
use crate::rules::Change;
use crate::rules::policy::votes;

impl Hub {
    pub fn others_act(&mut self) {
        self.schedule();
        self.serve();
        self.judge_checks();
        match self.rng.u8(..100) {
            0 | 85..88 => self.join("prod-3"),
            1 => self.toggle_policy(),
            2..15 if self.is_policy_broken => self.toggle_policy(),
            15..40 => self.approve("bob"),
            40..60 => self.approve("carol"),
            // Only admission knows who approves.
            60..70 if self.denies => self.approve("mallory"),
            70..80 if self.denies => self.approve("alice"),
            80..83 => self.toggle_maintenance(),
            83..85 => self.reject(),
            _ => {}
        }
    }

    pub fn join(&mut self, cluster: &str) {
        self.story.push(format!("{cluster} joins"));
        self.api
            .model
            .objects_mut()
            .clusters
            .insert(typed::<MemberCluster>(member(cluster).label("name", cluster)));
    }

    fn toggle_maintenance(&mut self) {
        let begins = self.api.model.maintenance("prod-1").is_none();
        self.story.push(format!("production is in maintenance: {begins}"));
        for name in ["prod-1", "prod-2"] {
            let member = member(name).label("name", name).annotate(MAINTENANCE, begins.then_some("disks"));
            self.api.model.objects_mut().clusters.insert(typed::<MemberCluster>(member));
        }
    }

    fn toggle_policy(&mut self) {
        self.is_policy_broken = !self.is_policy_broken;
        self.story.push(format!("the policy is broken: {}", self.is_policy_broken));
        self.store_policy();
    }

    pub fn schedule(&mut self) {
        let policy = self.api.model.placement().unwrap().spec.effective_policy().clone();
        let latest = self.api.model.policy_snapshots.iter().next();
        if latest.is_none_or(|latest| latest.spec.policy.as_ref() != Some(&policy)) {
            let index =
                latest.map_or(0, |it| parse_index(it.metadata.label(POLICY_INDEX).unwrap()).unwrap() + 1);
            let snapshot: PolicySnapshot = typed(policy_snapshot(index).set("spec.policy", &policy));
            self.api.model.objects_mut().policy_snapshots = [snapshot].into_iter().collect();
        }
        let latest = self.api.model.policy_snapshots.names().next().unwrap().to_owned();
        for member in self.api.model.clusters.clone().iter() {
            let cluster = &member.metadata.name;
            let is_picked = policy.admits(member);
            let mut binding = match self.api.model.bindings.get(&format!("web-{cluster}")) {
                Some(binding) => binding.clone(),
                None if is_picked => self.created(scheduled(cluster)),
                None => continue,
            };
            binding.spec.scheduling_policy_snapshot_name = latest.as_str().into();
            binding.spec.state = match binding.snapshot_index() {
                _ if !is_picked => BindingState::Unscheduled,
                Some(_) => BindingState::Bound,
                None => BindingState::Scheduled,
            };
            self.api.model.objects_mut().bindings.insert(binding);
        }
    }

    fn serve(&mut self) {
        for binding in self.api.model.bindings.clone().iter() {
            if binding.metadata.is_deleting() {
                self.api.model.objects_mut().bindings.remove(&binding.metadata.name);
            } else if binding.spec.state == BindingState::Bound && !binding.is_done() {
                let mut binding = binding.clone();
                let stamp = Stamp { generation: binding.metadata.generation, now: self.api.now };
                for name in [ROLLOUT_STARTED, AVAILABLE] {
                    binding.status.conditions.set(stamp.condition(name, Truth::True, "Done", ""));
                }
                self.api.model.objects_mut().bindings.insert(binding);
            }
        }
    }

    fn judge_checks(&mut self) {
        let model = self.api.model.clone();
        for (run, gate) in checks::open_gates(&model) {
            let verdict = self.pick(&[Verdict::Passed, Verdict::Passed, Verdict::Waiting]);
            if verdict == Verdict::Passed {
                self.checked.insert(run.metadata.uid.clone());
            }
            let found = Assessment { verdict, ..Assessment::waiting(String::new()) };
            if let Some(conditions) =
                checks::step((run, &gate), &model, &[found], "", true, self.api.now).conditions
            {
                self.api
                    .update_request(&gate.request.metadata, |request| request.status.conditions = conditions);
            }
        }
    }

    fn reject(&mut self) {
        let Some(open) = self.api.model.approvals.iter().find(|request| !request.is_approved()).cloned()
        else {
            return;
        };
        self.story.push(format!("bob rejects {}", open.metadata.name));
        let refusal = Stamp { generation: 1, now: self.api.now }.condition(APPROVED, Truth::False, "No", "");
        self.api.update_request(&open.metadata, |request| request.status.conditions.set(refusal));
    }

    fn approve(&mut self, user: &str) {
        let open: Vec<_> = self.api.model.approvals.iter().filter(|request| !request.is_approved()).collect();
        let Some(old) = self.rng.choice(open).cloned() else { return };
        let mut new = old.clone();
        let stamp = Stamp { generation: 1, now: self.api.now };
        let run = self.api.model.full_run(&new.spec.run).cloned();
        let reason = self.pick(&[AS_VOTE, AS_VOTE, AS_VOTE, "Fine"]);
        new.status.conditions.set(stamp.condition(APPROVED, Truth::True, reason, ""));
        let forges = self.denies && user != "carol" && self.rng.u8(..6) == 0;
        if forges {
            let run_uid = run.as_ref().map(|run| run.metadata.uid.clone()).unwrap_or_default();
            let vote = Vote {
                user: "carol".into(),
                groups: Vec::new(),
                run_uid,
                time: stamp.now,
                note: "forged".into(),
            };
            new.status.conditions.set(vote.condition(1));
        }
        // The mutating hook fails open, so now and then it is skipped.
        if self.denies && self.rng.u8(..8) > 0 {
            votes::complete(&old, &mut new, self.context(user));
        }
        if new.is_approved() {
            new.status.conditions.set(stamp.condition(APPROVED_BY, Truth::True, "Recorded", user));
        }
        if !self.admits(&Subject::ApprovalStatus(Change::Update { old, new: new.clone() }), user) {
            return self.note(if forges { "a forged vote is refused" } else { "an approval is refused" });
        }
        self.story.push(format!(
            "{user} says yes to {}, which opens it: {}",
            new.metadata.name,
            new.is_approved()
        ));
        // Nobody has started an automatic run, so alice is one of two there.
        if let Some(run) = run
            && (["bob", "carol"].contains(&user)
                || (user == "alice" && run.metadata.annotation(STARTED_BY) == Some(FLEETGATE)))
            && new.metadata.annotation(RUN_UID) == Some(&run.metadata.uid)
        {
            let voters =
                self.voters.entry((run.metadata.uid.clone(), new.metadata.name.clone())).or_default();
            voters.insert(user.into());
            if voters.len() >= self.count {
                self.approved.insert(run.metadata.uid.clone(), self.content_of(&run));
                self.note(if self.count == 2 { "two people open a gate" } else { "one person opens a gate" });
            }
        }
        self.api.model.objects_mut().approvals.insert(new);
    }
}

/// Returns the index of the snapshot that holds what the placement selects now.
pub fn take_snapshot(api: &mut MemoryHub, content: u64) -> u64 {
    let masters = api.model.snapshot_masters();
    let hash = format!("content-{content}");
    let index = match masters.last_key_value() {
        Some((index, newest)) if newest.hash() == Some(&hash) => return *index,
        Some((index, _)) => index + 1,
        None => 0,
    };
    api.model.objects_mut().resource_snapshots.insert(typed::<ResourceSnapshot>(
        snapshot(index).annotate(RESOURCE_HASH, hash).set("metadata.creationTimestamp", api.now),
    ));
    index
}
