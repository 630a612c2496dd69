//! Puts the recorded objects on a new hub, and starts this build on it.

use std::collections::BTreeSet;

use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Build, Mode, SINK, fixture};
use crate::support::{Answer, Endpoint, Etcd, Gate, Hub, merged, name_of, text};

const SIMULATE: &str = "sandbox.fleetgate.dev/simulate";
/// Longer than a claim stays pending, and far shorter than a failure or a notice stays due.
const DOWNTIME: SignedDuration = SignedDuration::from_mins(2);

pub struct Upgraded {
    pub gate: Gate,
    pub hub: Hub,
    pub sink: Endpoint,
    /// As the hub held them before this build started.
    loaded: Vec<Value>,
}

impl Upgraded {
    pub fn start(mode: Mode) -> Self {
        let hub = Hub::start();
        let mut objects = vec![read(&std::fs::read_to_string(fixture("secret.json")).unwrap())];
        for build in Build::ALL {
            let mut recording = recorded(build, mode);
            if build != mode.last_leader() {
                recording.retain(|object| !is_leaders_lease(object));
            }
            objects.extend(recording);
        }
        let loaded = load(&hub, objects);

        let sink = Endpoint::start(Answer::status(200));
        let endpoints = json!({"sinks": {SINK: {"format": "cloudevents", "url": sink.url}}});
        let file = hub.dir.join("endpoints.yaml");
        std::fs::write(&file, endpoints.to_string()).unwrap();
        let gate = Gate::start(&hub, &[mode.flags(), &["--endpoints", file.to_str().unwrap()]].concat());
        for placement in loaded.iter().filter(|object| is_placement(object)) {
            hub.admin.patch(placement, json!({"metadata": {"labels": {SIMULATE: null}}})).ok();
        }
        Self { gate, hub, sink, loaded }
    }

    /// The one object that passes the test, as it was before this build started.
    #[track_caller]
    pub fn before(&self, is_it: impl Fn(&Value) -> bool) -> &Value {
        let found: Vec<&Value> = self.loaded.iter().filter(|object| is_it(object)).collect();
        assert_eq!(found.len(), 1, "{found:#?}");
        found[0]
    }

    #[track_caller]
    pub fn before_named(&self, like: &Value) -> &Value {
        self.before(|object| object["kind"] == like["kind"] && name_of(object) == name_of(like))
    }
}

/// What a build stored, as if its leader had died a moment ago. What fleetgate does about a failure or a notice
/// depends on its age, and the tests must not depend on that of the files.
pub fn recorded(build: Build, mode: Mode) -> Vec<Value> {
    let lines = std::fs::read_to_string(build.recording(mode)).unwrap();
    let lease = lines.lines().map(read).find(is_leaders_lease).unwrap();
    let end: Timestamp = text(&lease["spec"]["renewTime"]).parse().unwrap();
    let age = SignedDuration::from_secs(Timestamp::now().duration_since(end).as_secs());
    lines.lines().map(|line| read(&with_times_moved(line, end, age - DOWNTIME))).collect()
}

/// Moves the times of a recording that ended at `end`. It works on the text, because annotations and messages
/// hold times too.
fn with_times_moved(json: &str, end: Timestamp, by: SignedDuration) -> String {
    const FORMAT: &str = "%Y-%m-%dT%H:%M:%S";
    const DATE: usize = "2000-01-01".len();
    const CLOCK: usize = "T00:00:00".len();
    let mut moved = json.to_owned();
    for (at, _) in json.match_indices('T') {
        let range = at.saturating_sub(DATE)..at + CLOCK;
        let Some(Ok(time)) = json.get(range.clone()).map(|text| DateTime::strptime(FORMAT, text)) else {
            continue;
        };
        let time = Offset::UTC.to_timestamp(time).unwrap();
        // Any other is a constant that stands for "long ago".
        if time > end - SignedDuration::from_hours(24) {
            moved.replace_range(range, &(time + by).strftime(FORMAT).to_string());
        }
    }
    moved
}

fn read(json: &str) -> Value {
    serde_json::from_str(json).unwrap()
}

pub fn is_leaders_lease(object: &Value) -> bool {
    object["kind"] == "Lease" && name_of(object) == "fleetgate-leader"
}

fn is_placement(object: &Value) -> bool {
    text(&object["kind"]).ends_with("ResourcePlacement")
}

/// Creates a recorded object through the API server, which gives it a new uid and creation time.
pub fn create_anew(hub: &Hub, object: &Value) -> Value {
    let metadata = json!({"uid": null, "resourceVersion": null, "managedFields": null});
    hub.admin.create(&merged(object, json!({"metadata": metadata}))).ok()
}

/// Custom resources go straight into etcd. Their creation times order a placement's history, and their uids are in
/// other objects and in the hashes of notices.
fn load(hub: &Hub, objects: Vec<Value>) -> Vec<Value> {
    let etcd = Etcd::of(hub);
    let mut namespaces = BTreeSet::new();
    let mut loaded = Vec::new();
    for mut object in objects {
        if let Some(namespace) = object["metadata"]["namespace"].as_str()
            && namespaces.insert(namespace.to_owned())
        {
            hub.create_namespace(namespace);
        }
        if is_placement(&object) {
            // Or the simulated scheduler would make bindings of its own before the recorded ones are there.
            object["metadata"]["labels"][SIMULATE] = "false".into();
        }
        if ["ConfigMap", "Lease", "Secret"].contains(&text(&object["kind"])) {
            loaded.push(create_anew(hub, &object));
        } else {
            etcd.put(&object);
            let stored = hub.admin.get(&object);
            assert_eq!(stored["metadata"]["uid"], object["metadata"]["uid"], "{object:#}");
            loaded.push(stored);
        }
    }
    loaded
}
