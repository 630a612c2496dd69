//! Histories with clusters in maintenance, with a rejection, and of a rollback that passes gates.

use std::collections::BTreeSet;

use super::checks::snapshot_of;
use super::setup::object;
use super::*;
use crate::api::{AVAILABLE, ROLLOUT_STARTED, Waiver};

#[derive(Default)]
pub struct Days {
    has_maintenance: bool,
    rejects: bool,
    /// The request that a person has rejected.
    pub rejected: Option<String>,
    /// For a rollback, the clusters that had its release from the start.
    unchanged: Option<HashSet<String>>,
    /// It only restores a release, under a policy that lets it skip gates.
    skips_gates: bool,
    seen: BTreeSet<&'static str>,
}

impl Hub {
    fn with_days(seed: u64, days: Days) -> Self {
        let mut hub = Self::new(seed, 1);
        hub.ledger.days = Some(days);
        hub
    }

    /// Run `r1` restores `r0`, whose release the last clusters still have.
    fn rolling_back(seed: u64) -> Self {
        let mut hub =
            Self::with_days(seed, Days { has_maintenance: seed.is_multiple_of(3), ..Days::default() });
        let model = &mut hub.api.model;
        let stamp = Stamp { generation: 1, now: Timestamp::UNIX_EPOCH };
        let clusters: Vec<_> = hub.stages.iter().flat_map(|(_, clusters)| clusters).collect();
        let unchanged: HashSet<_> =
            clusters[hub.rng.usize(..=clusters.len())..].iter().map(|it| (*it).clone()).collect();
        for cluster in &unchanged {
            let mut binding = model.bindings.get(cluster).unwrap().clone();
            binding.spec.state = BindingState::Bound;
            binding.spec.resource_snapshot_name = "p-1-snapshot".into();
            binding.spec.apply_strategy = Some(model.placement().unwrap().spec.apply_strategy());
            binding.status.conditions.0 =
                [ROLLOUT_STARTED, AVAILABLE].map(|name| stamp.condition(name, Truth::True, "", "")).into();
            model.objects_mut().bindings.insert(binding);
            hub.ledger.done.insert((1, cluster.clone()), stamp.now);
        }
        let mut run = model.full_run("r1").unwrap().clone();
        run.spec.resource_snapshot_index = "1".into();
        setup::add_past_release(model, 1);
        run.metadata.annotations.insert(keys::RESTORES.into(), "r0".into());
        model.objects_mut().runs.insert(run);

        let allows = hub.rng.bool();
        let policy = json!({"spec": {"placements": [{}], "rollback": {"skipGates": allows}}});
        model.objects_mut().rollout_policies = [object("rules", json!({}), policy)].into_iter().collect();
        let days = hub.ledger.days.as_mut().unwrap();
        days.unchanged = Some(unchanged);
        days.skips_gates = allows && !model.bindings.iter().any(Binding::is_unscheduled);
        hub.past = vec![hub.api.model.clone()];
        hub
    }

    /// Someone begins or ends a maintenance, or rejects a request.
    pub fn release_day(&mut self) {
        let Some(days) = &mut self.ledger.days else { return };
        let mut member = self.rng.choice(self.api.model.clusters.iter().collect::<Vec<_>>()).unwrap().clone();
        if days.has_maintenance && member.metadata.annotations.remove(keys::MAINTENANCE).is_none() {
            member.metadata.annotations.insert(keys::MAINTENANCE.into(), "new disks".into());
        }
        self.api.model.objects_mut().clusters.insert(member);

        let is_recorded = self.api.model.full_run("r1").unwrap().rejection().is_some();
        let open = self.api.model.approvals.iter().find(|it| !it.is_approved()).cloned();
        if let Some(rejected) = days.rejected.as_ref().filter(|_| is_recorded) {
            // To be asked again, and approved, by someone who gets past admission.
            self.api.model.objects_mut().approvals.remove(rejected);
        } else if let Some(open) = open
            && days.rejects
            && days.rejected.is_none()
        {
            let refusal =
                Stamp { generation: 1, now: self.api.now }.condition(APPROVED, Truth::False, "No", "");
            self.api.update_request(&open.metadata, |it| it.status.conditions.set(refusal));
            days.rejected = Some(open.metadata.name);
        }
    }

    /// Whether the run is a rollback that need not wait at this gate.
    pub fn may_pass(&self, stage: &Stage, side: Side) -> bool {
        let Some(Days { unchanged: Some(unchanged), skips_gates, .. }) = &self.ledger.days else {
            return false;
        };
        let from = self.stages.iter().position(|(known, _)| known == stage).unwrap()
            + usize::from(side == Side::After);
        let mut behind = self.stages[from..].iter().flat_map(|(_, clusters)| clusters);
        let stays = |cluster: &String| unchanged.contains(cluster) || self.is_given_up(cluster);
        *skips_gates || (behind.all(stays) && !self.api.model.bindings.iter().any(Binding::is_unscheduled))
    }

    pub fn check_write_on_release_day(&self, write: &Write) {
        let Some(days) = &self.ledger.days else { return };
        if let Write::Bind(read, ..) = write
            && let Some(binding) = self.api.model.bindings.get(&read.name)
        {
            assert!(
                self.api.model.maintenance(&binding.spec.target_cluster).is_none(),
                "{} is in maintenance",
                read.name
            );
        }
        assert!(
            !days.skips_gates || !matches!(write, Write::CreateRequest { .. }),
            "a restore asks for approval"
        );
    }

    pub fn check_status_on_release_day(&mut self, old: &Run, new: &Run) {
        let Some(days) = &mut self.ledger.days else { return };
        for (was, is) in clusters(old).zip(clusters(new)).filter(|(_, is)| is.is_skipped()) {
            assert!(
                was.is_skipped() || self.api.model.maintenance(&is.cluster_name).is_some(),
                "{} is skipped",
                is.cluster_name
            );
            days.seen.insert(if is.has_started() { "passed over in flight" } else { "passed over" });
        }
        for task in new.status.stages.iter().flat_map(|it| it.before_tasks.iter().chain(&it.after_tasks)) {
            let is_rejected = days.rejected.as_ref() == Some(&task.approval_request_name);
            assert!(!is_rejected || !task.has_passed(), "a rejected gate is passed");
            days.seen.extend(task.waiver().map(Waiver::reason).or(is_rejected.then_some("rejected")));
        }
        let is_in_vain = clusters(new).all(ClusterStatus::is_skipped);
        assert!(!new.is_finished() || new.has_succeeded() != is_in_vain, "{:#?}", new.status.conditions);
        let deployed = self.api.model.deployed();
        for record in clusters(new).filter(|it| new.has_succeeded() && !it.is_skipped()) {
            let has_release =
                deployed.binding(&record.cluster_name).is_some_and(|it| snapshot_of(it) == Some(1));
            assert!(
                has_release || self.api.model.maintenance(&record.cluster_name).is_some(),
                "{} is left behind",
                record.cluster_name
            );
        }
    }
}

fn seen(start: fn(u64) -> Hub) -> Vec<&'static str> {
    let days = histories(HISTORIES / 3, start).into_iter().flat_map(|ledger| ledger.days);
    days.flat_map(|days| days.seen).collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>()
}

#[test]
fn no_cluster_moves_in_maintenance_and_every_other_gets_the_release() {
    let seen = seen(|seed| Hub::with_days(seed, Days { has_maintenance: true, ..Days::default() }));
    assert_eq!(seen, ["passed over", "passed over in flight"]);
}

#[test]
fn a_rejected_run_never_passes_that_gate() {
    assert_eq!(seen(|seed| Hub::with_days(seed, Days { rejects: true, ..Days::default() })), ["rejected"]);
}

#[test]
fn a_rollback_passes_only_the_gates_that_guard_no_change_or_that_a_policy_waives() {
    assert_eq!(seen(Hub::rolling_back)[..3], ["NoClusterChanges", "PolicySkipsGates", "passed over"]);
}
