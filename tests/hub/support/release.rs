//! Following a run that a controller drives, and watching what it does to bindings.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::{Value, json};

use super::{World, eventually, find_condition, items, text, wait_until};

pub fn reason<'a>(holder: &'a Value, condition: &str) -> &'a str {
    text(&find_condition(holder, condition)["reason"])
}

/// Orders writes across kinds, since one etcd numbers them all.
pub fn version_of(object: &Value) -> u64 {
    text(&object["metadata"]["resourceVersion"]).parse().unwrap()
}

impl World<'_> {
    pub fn start(&self, suffix: &str) -> Value {
        self.alice.create_patiently(&self.run(suffix, "Run")).ok()
    }

    /// For guard mode with no run controller, where a run without an index would never get past starting.
    pub fn run_of_first(&self, suffix: &str, state: &str) -> Value {
        let first = self.object("ResourceSnapshot", &self.snapshot_name(0), json!({}));
        if self.hub.admin.get(&first).is_null() {
            self.add_snapshot(0);
        }
        self.run_of(suffix, state, "0")
    }

    pub fn start_first(&self, suffix: &str) -> Value {
        self.alice.create(&self.run_of_first(suffix, "Run")).ok()
    }

    /// Pads the run's annotations to the 256 KiB that they may have, whatever the leader adds meanwhile.
    pub fn fill_annotations(&self, run: &Value) -> Value {
        let fill = || {
            let meta = self.alice.get(run)["metadata"].take();
            let annotations = meta["annotations"].as_object().unwrap();
            let used: usize = annotations.iter().map(|(key, value)| key.len() + text(value).len()).sum();
            let notes = "x".repeat((256 << 10) - used - "notes".len());
            let patch = json!({"resourceVersion": meta["resourceVersion"], "annotations": {"notes": notes}});
            self.alice.patch(run, json!({"metadata": patch}))
        };
        wait_until("a write without a conflict", fill, |reply| reply.code != 409).ok()
    }

    /// Waits until a condition of the run has this reason, and returns the run's status.
    /// It polls, so the state must last until the test ends it. For any other, use [`Self::passes_through`].
    #[track_caller]
    pub fn reaches(&self, run: &Value, condition: &str, wanted: &str) -> Value {
        let is_final = |status: &Value| {
            !reason(status, "Succeeded").is_empty() || reason(status, "Initialized").ends_with("Failed")
        };
        let status = wait_until(
            wanted,
            || self.alice.get(run)["status"].take(),
            |status| reason(status, condition) == wanted || is_final(status),
        );
        assert_eq!(reason(&status, condition), wanted, "{:#}", status["conditions"]);
        status
    }

    /// The first status with this reason since `written`, which is the answer to a write of the run.
    #[track_caller]
    pub fn passes_through(&self, written: &Value, condition: &str, wanted: &str) -> Value {
        let versions = self.alice.versions_after(written);
        let mut seen = Vec::new();
        eventually(wanted, || {
            for mut run in versions.try_iter() {
                if reason(&run["status"], condition) == wanted {
                    return Ok(run["status"].take());
                }
                seen.push(reason(&run["status"], condition).to_owned());
            }
            Err(seen.clone())
        })
    }

    /// Waits until the run's status records that it has started this cluster, and returns the status.
    /// That comes after the bind, and KubeFleet's controller takes only such a cluster to be in flight.
    #[track_caller]
    pub fn starts_cluster(&self, run: &Value, short: &str) -> Value {
        let has_started = |status: &Value| {
            let mut clusters =
                items(&status["stagesStatus"]).iter().flat_map(|stage| items(&stage["clusters"]));
            clusters.any(|it| it["clusterName"] == self.named(short) && !reason(it, "Started").is_empty())
        };
        wait_until("the cluster to start", || self.alice.get(run)["status"].take(), has_started)
    }

    #[track_caller]
    pub fn succeeds(&self, run: &Value) -> Value {
        self.reaches(run, "Succeeded", "UpdateRunSucceeded")
    }

    /// Waits until the run has asked at this gate, and returns the request.
    #[track_caller]
    pub fn asks(&self, run: &Value, side: &str, stage: &str) -> Value {
        let request = self.request(run, side, stage);
        let has_asked = |status: &Value| {
            let stage = items(&status["stagesStatus"])
                .iter()
                .find(|record| record["stageName"] == stage)
                .unwrap_or(&Value::Null);
            items(&stage[format!("{side}StageTaskStatus")])
                .iter()
                .any(|task| !reason(task, "ApprovalRequestCreated").is_empty())
        };
        wait_until("the gate", || self.alice.get(run)["status"].take(), has_asked);
        wait_until("the request", || self.alice.get(&request), Value::is_object)
    }

    /// `behaviour` is "fail", "hang", "diff" or "succeed".
    pub fn tell(&self, short: &str, behaviour: &str) {
        self.hub
            .hub_agent()
            .patch(
                &self.cluster(short),
                json!({"metadata": {"annotations": {"sandbox.fleetgate.dev/behaviour": behaviour}}}),
            )
            .ok();
    }

    /// Changes what the placement selects, so that the next run makes a new snapshot.
    pub fn edit_app(&self, version: &str) -> Value {
        let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings", "namespace": self.name}, "data": {"version": version}});
        let reply = self.alice.create(&settings);
        if reply.code == 409 { self.alice.patch(&settings, settings.clone()) } else { reply }.ok()
    }

    /// The clusters, by their short names, that are bound to a snapshot.
    pub fn on_snapshot(&self, index: u32) -> Vec<String> {
        let bindings = self
            .bindings()
            .into_iter()
            .filter(|binding| binding["spec"]["resourceSnapshotName"] == self.snapshot_name(index));
        bindings.map(|binding| self.short_name(&binding)).collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn short_name(&self, binding: &Value) -> String {
        text(&binding["spec"]["targetCluster"])[self.name.len() + 1..].to_owned()
    }
}

/// Every change to a world's bindings, in order.
pub struct Recorder(Arc<Mutex<Vec<(Instant, Value)>>>);

/// When a cluster was bound and when it succeeded: a resourceVersion, and the time that we saw it.
pub struct Span {
    pub bound: (u64, Instant),
    pub done: (u64, Instant),
}

impl Recorder {
    pub fn start(world: &World) -> Self {
        let seen = Arc::<Mutex<Vec<_>>>::default();
        let events = world.hub.admin.watch(&world.any_binding(), &world.parent_label());
        let sink = Arc::clone(&seen);
        std::thread::spawn(move || {
            events.for_each(|mut event| sink.lock().unwrap().push((Instant::now(), event["object"].take())))
        });
        Self(seen)
    }

    /// Waits until every cluster has succeeded on the snapshot.
    pub fn spans(&self, world: &World, index: u32) -> BTreeMap<String, Span> {
        let read = || {
            let mut bound = BTreeMap::new();
            let mut done = BTreeMap::new();
            for (at, binding) in self
                .0
                .lock()
                .unwrap()
                .iter()
                .filter(|(_, b)| b["spec"]["resourceSnapshotName"] == world.snapshot_name(index))
            {
                let name = world.short_name(binding);
                let moment = (version_of(binding), *at);
                let available = find_condition(&binding["status"], "Available");
                if available["status"] == "True"
                    && available["observedGeneration"] == binding["metadata"]["generation"]
                {
                    done.entry(name.clone()).or_insert(moment);
                }
                bound.entry(name).or_insert(moment);
            }
            (bound, done)
        };
        let clusters: usize = world.stages.iter().map(|(_, size)| size).sum();
        let (bound, done) = wait_until("the watch to catch up", read, |(_, done)| done.len() == clusters);
        done.into_iter().map(|(name, done)| (name.clone(), Span { bound: bound[&name], done })).collect()
    }

    /// The clusters, by their short names, that have been seen bound to a snapshot at any time.
    pub fn ever_on_snapshot(&self, world: &World, index: u32) -> Vec<String> {
        let mut clusters = BTreeSet::new();
        for (_, binding) in self.0.lock().unwrap().iter() {
            if binding["spec"]["resourceSnapshotName"] == world.snapshot_name(index) {
                clusters.insert(world.short_name(binding));
            }
        }
        clusters.into_iter().collect::<Vec<_>>()
    }

    /// Asserts that the stages went in order, and returns the most clusters that each had in flight.
    pub fn peaks(&self, world: &World, index: u32) -> Vec<usize> {
        let spans = self.spans(world, index);
        let of_stage = |stage: &str| {
            spans
                .iter()
                .filter(|(name, _)| name.starts_with(&format!("{stage}-")))
                .map(|(_, span)| span)
                .collect::<Vec<_>>()
        };
        let stages: Vec<_> = world.stages.iter().map(|(stage, _)| of_stage(stage)).collect();
        for [earlier, later] in stages.array_windows() {
            assert!(
                earlier.iter().map(|span| span.done.0).max() < later.iter().map(|span| span.bound.0).min(),
                "a stage started early"
            );
        }
        let in_flight = |stage: &[&Span], at: u64| {
            stage.iter().filter(|span| (span.bound.0..span.done.0).contains(&at)).count()
        };
        stages
            .iter()
            .map(|stage| stage.iter().map(|span| in_flight(stage, span.bound.0)).max().unwrap_or(0))
            .collect()
    }
}
