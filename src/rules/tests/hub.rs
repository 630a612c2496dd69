//! A hub's stored objects, and one write to it as `judge` gets it.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::objects::*;
use super::table::{Case, Found, Table};
use crate::api::{
    Approval, Binding, Catalog, Key, Manifest, MemberCluster, Placement, PolicySnapshot, ResourceSnapshot,
    RolloutPolicy, Scope, ServedKind, StoredRun, Strategy,
};
use crate::content::{Answer, ContentCache, Need, Objects, StoredOverrides, Unavailable};
use crate::model::{Index, Indexed};
use crate::release::snapshot::{dropped_from, picks};
use crate::rollout::mode::{Loops, Mode, RollingScope};
use crate::rules::{Change, Context, EndpointNames, Settings, Subject, judge};

/// Objects by kind and name.
#[derive(Clone, Default)]
pub struct Hub(BTreeMap<(String, String), Rc<Value>>);

pub fn empty_hub() -> Hub {
    Hub::default()
}

/// Placement `web` is scheduled, both clusters have snapshot 0, snapshots 1 and 2 exist, and there is no run.
pub fn hub() -> Hub {
    empty_hub()
        .with_all([placement(), strategy(), policy_snapshot(0), snapshot(0), snapshot(1), snapshot(2)])
        .with_all([member("canary-1"), member("prod-1"), bound("canary-1", 0), bound("prod-1", 0)])
}

/// The same with run `first`, and with the bindings and the request as that run has left them.
pub fn hub_with_run(state: &str, progress: Progress) -> Hub {
    let written = [
        (Progress::InCanary, bound("canary-1", 1)),
        (Progress::AtGate, request()),
        (Progress::InProd, accepted()),
        (Progress::InProd, bound("prod-1", 1)),
    ];
    let so_far = written.into_iter().filter(|(since, _)| *since <= progress);
    hub().with(first_run(state, progress)).with_all(so_far.map(|(_, object)| object))
}

fn kind(object: &Value) -> &str {
    object["kind"].as_str().unwrap()
}

fn id(object: &Value) -> (String, String) {
    (kind(object).into(), object["metadata"]["name"].as_str().unwrap().into())
}

impl Hub {
    /// Adds the object, or replaces the one of that name.
    pub fn with(&self, object: Value) -> Self {
        self.with_all([object])
    }

    pub fn with_all(&self, objects: impl IntoIterator<Item = Value>) -> Self {
        let mut hub = self.clone();
        hub.0.extend(objects.into_iter().map(|object| (id(&object), Rc::new(object))));
        hub
    }

    pub fn without(&self, object: Value) -> Self {
        let mut hub = self.clone();
        hub.0.remove(&id(&object)).expect("the object is stored");
        hub
    }

    pub fn create(&self, new: Value) -> Write {
        self.write(Change::Create(new))
    }

    pub fn update(&self, old: &Value, new: Value) -> Write {
        self.with(old.clone()).write(Change::Update { old: old.clone(), new })
    }

    /// An update of one field.
    pub fn edit(&self, old: &Value, path: &str, value: impl Serialize) -> Write {
        self.update(old, old.set(path, value))
    }

    pub fn update_status(&self, old: &Value, new: Value) -> Write {
        Write { is_status: true, ..self.update(old, new) }
    }

    /// Sets the run's state to `Run`, as alice and through mutation.
    pub fn start(&self, run: &Value) -> Write {
        self.update(run, started(run))
    }

    pub fn delete(&self, old: Value) -> Write {
        self.with(old.clone()).write(Change::Delete(old))
    }

    fn write(&self, change: Change<Value>) -> Write {
        Write {
            hub: self.clone(),
            change,
            is_status: false,
            user: "alice",
            groups: Vec::new(),
            dry_run: false,
            is_restoring: false,
            has_discovery: true,
        }
    }

    fn index(&self, scope: Scope) -> Index {
        fn insert<T: Indexed>(index: &mut Index, object: &Value, scope: Scope) {
            index.insert(decode::<T>(object, scope).into());
        }
        let mut index = Index::default();
        for object in self.0.values() {
            let insert = match kind(object) {
                "ResourcePlacement" => insert::<Placement>,
                "StagedUpdateStrategy" => insert::<Strategy>,
                "StagedUpdateRun" => insert::<StoredRun>,
                "ApprovalRequest" => insert::<Approval>,
                "ResourceBinding" => insert::<Binding>,
                "SchedulingPolicySnapshot" => insert::<PolicySnapshot>,
                "ResourceSnapshot" => insert::<ResourceSnapshot>,
                "MemberCluster" => insert::<MemberCluster>,
                "RolloutPolicy" => insert::<RolloutPolicy>,
                "ResourceOverride"
                | "ResourceOverrideSnapshot"
                | "ResourceEnvelope"
                | "Namespace"
                | "Widget"
                | BUDGET => continue,
                other => panic!("no fleet holds a {other}"),
            };
            insert(&mut index, object, scope);
        }
        index
    }

    fn all(&self, wanted: &str) -> Vec<&Value> {
        self.0.values().map(|object| &**object).filter(|object| kind(object) == wanted).collect()
    }

    /// A test that stores no namespace, no widget, or nothing in a snapshot, is not about those.
    fn answer(&self, need: &Need, index: &Index, table: &Table) -> Result<Answer, Unavailable> {
        let some = |kind| Some(self.all(kind)).filter(|found| !found.is_empty()).ok_or(Unavailable::Withheld);
        let overrides = |is_near: bool| {
            let live = self
                .all("ResourceOverride")
                .into_iter()
                .filter(|_| is_near)
                .map(|it| decode(it, table.scope));
            let snapshots =
                self.all("ResourceOverrideSnapshot").into_iter().map(|it| decode(it, table.scope));
            Answer::Overrides(StoredOverrides { live: live.collect(), snapshots: snapshots.collect() })
        };
        Ok(match need {
            Need::Namespace(name) => Answer::Exists(some("Namespace")?.iter().any(|it| id(it).1 == *name)),
            Need::Namespaces => Answer::Namespaces(
                some("Namespace")?
                    .iter()
                    .map(|it| serde_json::from_value(it["metadata"].clone()).unwrap())
                    .collect(),
            ),
            Need::Overrides(namespace) => {
                overrides(namespace.is_some() == (table.scope == Scope::Namespaced))
            }
            Need::Properties => Answer::Properties(["example.com/nodes".into()].into()),
            Need::AllOverrides => overrides(true),
            Need::Snapshot(_, at) => {
                let spec = &self.0.get(&id(&snapshot(*at))).ok_or(Unavailable::Withheld)?["spec"];
                if let Some(cause) = spec["unreadable"].as_str() {
                    return Err(Unavailable::Because(cause.into()));
                }
                let objects = spec["selectedResources"].as_array().ok_or(Unavailable::Withheld)?;
                let objects: Objects = objects.iter().map(|it| decode(it, table.scope)).collect();
                // These are as their authors wrote them.
                let dropped = objects.all.iter().flat_map(|it| dropped_from(it)).collect();
                Answer::Objects(Objects { dropped, ..objects })
            }
            Need::Selected(key, selectors) if table.has_loops => {
                let stored: Vec<Manifest> =
                    some("Widget")?.iter().map(|it| decode(it, table.scope)).collect();
                let placement = Placement::selecting(key.clone(), selectors.clone());
                Answer::Objects(
                    picks(&placement, &stored.iter().collect::<Vec<_>>()).into_iter().cloned().collect(),
                )
            }
            Need::Placements(namespace) => Answer::Placements(
                index.model(&Key { namespace: namespace.clone(), name: String::new() }).placements.clone(),
            ),
            Need::Model(key) => Answer::Model(index.model(key)),
            Need::Selected(..) | Need::Stored(_) | Need::Serves(_) => return Err(Unavailable::Withheld),
        })
    }
}

fn decode<T: DeserializeOwned>(object: &Value, scope: Scope) -> T {
    let mut object = object.clone();
    let has_one_scope = matches!(
        kind(&object),
        "MemberCluster" | "RolloutPolicy" | "ClusterResourcePlacementEviction" | BUDGET
    );
    if scope == Scope::Namespaced && !has_one_scope && object["metadata"]["namespace"] != "kube-system" {
        object["metadata"]["namespace"] = "shop".into();
    }
    serde_json::from_value(object).unwrap()
}

/// A Widget has the placement's scope, and a Gadget the other one. Group `down.example.com` does not answer.
fn catalog(scope: Scope) -> Catalog {
    let other_scope = if scope == Scope::Cluster { Scope::Namespaced } else { Scope::Cluster };
    let kinds = [
        ("example.com", "v1", "Widget", scope),
        ("example.com", "v1beta1", "Widget", scope),
        ("example.com", "v1", "Gadget", other_scope),
        ("example.com", "v1", "Review", scope),
        ("", "v1", "Namespace", Scope::Cluster),
        ("", "v1", "Node", Scope::Cluster),
        ("", "v1", "PersistentVolume", Scope::Cluster),
        ("", "v1", "Pod", Scope::Namespaced),
        ("apps", "v1", "Deployment", Scope::Namespaced),
        (crate::api::PLACEMENT_GROUP, "v1", "StagedUpdateRun", Scope::Namespaced),
    ];
    let kinds = kinds.map(|(group, version, kind, scope)| ServedKind {
        group: group.into(),
        version: version.into(),
        kind: kind.into(),
        plural: format!("{}s", kind.to_lowercase()),
        scope,
        watchable: kind != "Review",
    });
    Catalog { kinds: kinds.into(), unavailable: vec![("down.example.com".into(), "v1".into())] }
}

/// By default it is alice's, who is untrusted and in no group.
pub struct Write {
    hub: Hub,
    change: Change<Value>,
    is_status: bool,
    user: &'static str,
    groups: Vec<String>,
    dry_run: bool,
    is_restoring: bool,
    has_discovery: bool,
}

/// The user that fleetgate itself writes as.
pub const FLEETGATE: &str = "system:serviceaccount:fleetgate:fleetgate";

impl Write {
    pub fn by(self, user: &'static str) -> Self {
        Self { user, ..self }
    }

    pub fn in_group(self, group: &str) -> Self {
        Self { groups: vec![group.into()], ..self }
    }

    pub fn dry_run(self) -> Self {
        Self { dry_run: true, ..self }
    }

    pub fn while_restoring(self) -> Self {
        Self { is_restoring: true, ..self }
    }

    pub fn without_discovery(self) -> Self {
        Self { has_discovery: false, ..self }
    }

    fn decoded<T: DeserializeOwned>(&self, scope: Scope) -> Change<T> {
        match &self.change {
            Change::Create(new) => Change::Create(decode(new, scope)),
            Change::Update { old, new } => {
                Change::Update { old: decode(old, scope), new: decode(new, scope) }
            }
            Change::Delete(old) => Change::Delete(decode(old, scope)),
        }
    }

    fn subject(&self, scope: Scope) -> Subject {
        match kind(self.change.latest()) {
            "ResourcePlacement" => Subject::Placement(self.decoded(scope)),
            "StagedUpdateStrategy" => Subject::Strategy(self.decoded(scope)),
            "StagedUpdateRun" if self.is_status => Subject::RunStatus(self.decoded(scope)),
            "StagedUpdateRun" => Subject::Run(self.decoded(scope)),
            "ApprovalRequest" if self.is_status => Subject::ApprovalStatus(self.decoded(scope)),
            "ApprovalRequest" => Subject::Approval(self.decoded(scope)),
            "ResourceBinding" => Subject::Binding(self.decoded(scope)),
            "MemberCluster" => Subject::MemberCluster(self.decoded(scope)),
            "ClusterResourcePlacementEviction" => Subject::Eviction(self.decoded(scope)),
            "RolloutPolicy" => Subject::RolloutPolicy(self.decoded(scope)),
            BUDGET => Subject::Budget(self.decoded(scope)),
            "ResourceOverride" => Subject::Override(self.decoded(scope)),
            "ResourceEnvelope" => Subject::Envelope(self.decoded(scope)),
            other => panic!("no write of a {other} is judged"),
        }
    }

    fn settings(&self, has_loops: bool) -> Settings {
        let both = Loops { staged: true, rolling: Some(RollingScope::Annotated), auto_release: true };
        let loops = if has_loops { both } else { Loops::default() };
        let mode = if self.is_restoring { Mode::Restore(loops) } else { Mode::Enforce(loops) };
        let endpoints = EndpointNames { sources: vec!["metrics".into()], sinks: vec!["releases".into()] };
        Settings { mode, endpoints: Some(endpoints), ..Settings::default() }
    }
}

impl Case for Write {
    fn findings(self, table: &Table) -> Vec<Found> {
        let subject = self.subject(table.scope);
        let index = self.hub.index(table.scope);
        let catalog = catalog(table.scope);
        let web = decode::<Placement>(&placement(), table.scope).metadata.key();
        let (own_placement, other_placements) = match &subject {
            Subject::Approval(_) | Subject::ApprovalStatus(_) => (Some(web), Vec::new()),
            Subject::Strategy(_) | Subject::MemberCluster(_) | Subject::RolloutPolicy(_) => {
                (None, vec![index.model(&web)])
            }
            _ => (subject.placement_key(), Vec::new()),
        };
        let context = Context {
            user: self.user,
            groups: &self.groups,
            is_own: self.user == FLEETGATE,
            now: NOW.parse().unwrap(),
            is_trusted: self.user == FLEETGATE,
            dry_run: self.dry_run,
            settings: &self.settings(table.has_loops),
            catalog: self.has_discovery.then_some(&catalog),
            model: &index.model(&own_placement.unwrap_or_else(|| subject.meta().key().sibling(""))),
            other_placements: &other_placements,
            content: &ContentCache::default(),
        };
        let answer = |need: &Need| self.hub.answer(need, &index, table);
        Found::all_in(
            ContentCache::default()
                .resolve(answer, |content| judge(&subject, Context { content, ..context })),
        )
    }
}
