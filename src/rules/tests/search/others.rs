//! What the scheduler, the members, two approvers and the hub's operator do meanwhile.

use super::*;
use crate::api::keys::{MAINTENANCE, POLICY_INDEX, RESOURCE_HASH, RUN_UID};
use crate::api::{
    APPROVED, APPROVED_BY, AVAILABLE, BindingState, PolicySnapshot, ROLLOUT_STARTED, ResourceSnapshot, Stamp,
    Truth,
};
use crate::rules::Change;

impl Hub {
    pub fn others_act(&mut self) {
        self.schedule();
        self.serve();
        match self.rng.u8(..100) {
            0 => self.join("prod-3"),
            1 => self.toggle_policy(),
            2..15 if self.is_policy_broken => self.toggle_policy(),
            15..60 => self.approve("bob"),
            // Only admission knows who approves.
            60..80 if self.denies => self.approve("mallory"),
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
        new.status.conditions.set(stamp.condition(APPROVED, Truth::True, "Fine", ""));
        new.status.conditions.set(stamp.condition(APPROVED_BY, Truth::True, "Recorded", user));
        if !self.admits(&Subject::ApprovalStatus(Change::Update { old, new: new.clone() }), user) {
            return;
        }
        self.story.push(format!("{user} approves {}", new.metadata.name));
        if let Some(run) = self.api.model.full_run(&new.spec.run)
            && user == "bob"
            && new.metadata.annotation(RUN_UID) == Some(&run.metadata.uid)
        {
            self.approved.insert(run.metadata.uid.clone(), self.content_of(run));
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
