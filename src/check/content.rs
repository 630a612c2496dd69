//! Answers the rules' questions about content from the files, laid over a hub's answers if there is a hub.

use std::collections::{HashMap, HashSet};

use base64::Engine;
use serde_json::Value;

use super::world::World;
use super::{Bundle, apply};
use crate::api::{Catalog, Key, Manifest, Meta, Placement, Scope, Shared, is_skipped_kind};
use crate::content::{Answer, ContentCache, Need, Objects, StoredOverrides, Unavailable};
use crate::release::snapshot::{Content, dropped_from, picks};

pub struct Files<'a> {
    hub: Option<&'a ContentCache>,
    /// By namespace, with the empty one for the cluster scope.
    workloads: HashMap<String, Vec<Manifest>>,
    /// The scopes of the fleet objects among the files. The world has all that the hub has in these.
    scopes: HashSet<Option<&'a str>>,
    is_kustomized: bool,
}

impl<'a> Files<'a> {
    pub fn new(bundle: &'a Bundle, catalog: &Catalog, hub: Option<&'a ContentCache>) -> Self {
        let mut workloads: HashMap<_, Vec<_>> = HashMap::new();
        for object in bundle
            .workloads
            .iter()
            .map(|node| as_stored(Manifest(node.to_value()), &bundle.namespace, catalog))
        {
            if !is_skipped_kind(object.group_and_version().0, object.kind()) {
                workloads.entry(object.namespace().to_owned()).or_default().push(object);
            }
        }
        Self { hub, workloads, scopes: bundle.namespaces().collect(), is_kustomized: bundle.is_kustomized }
    }

    pub fn answer(&self, need: &Need, world: &World) -> Result<Answer, Unavailable> {
        let hub = self.hub.ok_or(Unavailable::Withheld);
        let knows =
            |namespace: &Option<String>| self.hub.is_none() || self.scopes.contains(&namespace.as_deref());
        Ok(match need {
            Need::Namespace(name) if self.namespaces().any(|it| it.name() == name) => Answer::Exists(true),
            Need::Namespaces => {
                let meta = |it: &Manifest| Meta {
                    name: it.name().into(),
                    labels: it.labels().into(),
                    ..Meta::default()
                };
                Answer::Namespaces(
                    self.namespaces().map(meta).chain(hub?.namespaces()?.iter().cloned()).collect(),
                )
            }
            Need::Overrides(namespace) => {
                let stored = self.hub.map(|hub| hub.overrides(namespace.as_deref())).transpose()?;
                Answer::Overrides(with_files(stored.cloned().unwrap_or_default(), world, |it| {
                    it == namespace
                }))
            }
            Need::AllOverrides => {
                let live =
                    self.hub.map(ContentCache::all_overrides).transpose()?.unwrap_or_default().to_vec();
                Answer::Overrides(with_files(StoredOverrides { live, snapshots: Vec::new() }, world, |_| {
                    true
                }))
            }
            Need::Selected(key, selectors) => {
                Answer::Objects(self.selected(&Placement::selecting(key.clone(), selectors.clone()))?)
            }
            Need::Placements(namespace) if knows(namespace) => Answer::Placements(
                world.model(&Key { namespace: namespace.clone(), name: String::new() }).placements.clone(),
            ),
            Need::Model(key) if knows(&key.namespace) => Answer::Model(world.model(key)),
            _ => hub?.get(need.clone())?.clone(),
        })
    }

    fn namespaces(&self) -> impl Iterator<Item = &Manifest> {
        self.workloads.get("").into_iter().flatten().filter(|object| object.kind() == "Namespace")
    }

    /// Those that the placement could select.
    fn near(&self, placement: &Placement) -> Vec<&Manifest> {
        let opened: Vec<_> =
            placement.spec.resource_selectors.iter().filter(|it| it.is_namespace()).collect();
        if opened.iter().any(|selector| selector.name.is_empty()) {
            return self.workloads.values().flatten().collect();
        }
        let own = placement.metadata.namespace.as_deref().unwrap_or_default();
        let namespaces: HashSet<&str> = opened.iter().map(|it| it.name.as_str()).chain([own]).collect();
        namespaces.into_iter().filter_map(|namespace| self.workloads.get(namespace)).flatten().collect()
    }

    fn selected(&self, placement: &Placement) -> Result<Objects, Unavailable> {
        let stored = self.hub.map(|hub| hub.selected(placement)).transpose()?.cloned().unwrap_or_default();
        let near = self.near(placement);
        let in_files: HashSet<[&str; 4]> = near.iter().map(|object| object.identity()).collect();
        let others: Vec<_> =
            stored.all.iter().map(|it| &**it).filter(|it| !in_files.contains(&it.identity())).collect();

        // A namespace on the hub may be what selects an object in the files.
        let mut written = picks(placement, &[&near[..], &others].concat());
        written.retain(|object| in_files.contains(&object.identity()));
        if written.is_empty() && self.hub.is_none() {
            return Err(Unavailable::Withheld);
        }
        if !written.is_empty() && self.is_kustomized {
            return Err(Unavailable::Because(
                "kustomize patches the files, so only its output shows the objects".into(),
            ));
        }

        let mut by_name: HashMap<_, &Manifest> = HashMap::new();
        for &object in &written {
            if by_name.insert(object.identity(), object).is_some_and(|other| other != object) {
                return Err(Unavailable::Because(format!(
                    "{} is among the files twice, with other content",
                    object.title()
                )));
            }
        }
        let respelt = |stored: &&Shared<Manifest>| {
            by_name.get(&stored.identity()).is_some_and(|it| it.api_version() != stored.api_version())
        };
        if let Some(stored) = stored.all.iter().find(respelt) {
            return Err(Unavailable::Because(format!(
                "{} is placed as {}, and its file has another version",
                stored.title(),
                stored.api_version()
            )));
        }
        let applied = |object: &Manifest| match self.hub.map(|hub| hub.stored(object)).transpose()?.flatten()
        {
            Some(stored) => Ok(Manifest(apply::onto_workload(&stored.0, &object.0))),
            None => Ok::<_, Unavailable>(object.clone()),
        };
        // Asking for all before looking at any gets them read together.
        let applied: Vec<_> = by_name.into_values().map(applied).collect();
        let all = applied.into_iter().chain(others.into_iter().cloned().map(Ok)).collect::<Result<_, _>>()?;
        let from_files: HashSet<_> = written.iter().map(|object| object.title()).collect();
        let mut dropped = stored.dropped.clone();
        dropped.retain(|it| !from_files.contains(&it.object));
        dropped.extend(written.iter().flat_map(|object| dropped_from(object)));
        Ok(Objects { from_files, dropped, is_partial: self.hub.is_none(), ..Content::preview(all)? })
    }
}

fn with_files(
    mut stored: StoredOverrides,
    world: &World,
    is_wanted: impl Fn(&Option<String>) -> bool,
) -> StoredOverrides {
    for written in
        world.overrides.iter().filter(|(namespace, _)| is_wanted(namespace)).flat_map(|(_, all)| all.iter())
    {
        stored.live.retain(|live| live.metadata.key() != written.metadata.key());
        stored.live.push(written.clone());
    }
    stored
}

/// In the namespace that an apply would put it into, and with a Secret's text where the hub keeps it.
fn as_stored(mut object: Manifest, namespace: &str, catalog: &Catalog) -> Manifest {
    let [group, kind, own, name] = object.identity().map(str::to_owned);
    let mut scope = catalog.versions(&group, &kind).next().map(|served| served.scope);
    if scope.is_none() && object.is_envelope() {
        scope = Some(if kind.starts_with("Cluster") { Scope::Cluster } else { Scope::Namespaced });
    }
    if let Some(Value::Object(metadata)) = object.0.get_mut("metadata") {
        if let Some(prefix) = metadata.get("generateName").and_then(Value::as_str).filter(|_| name.is_empty())
        {
            metadata.insert("name".into(), format!("{prefix}xxxxx").into());
        }
        match scope {
            Some(Scope::Cluster) => _ = metadata.remove("namespace"),
            Some(Scope::Namespaced) if own.is_empty() => {
                _ = metadata.insert("namespace".into(), namespace.into())
            }
            _ => {}
        }
    }
    object.unwrap_base64();
    if group.is_empty()
        && kind == "Secret"
        && let Some(Value::Object(texts)) =
            object.0.as_object_mut().and_then(|fields| fields.remove("stringData"))
    {
        let encoded = |text: &Value| {
            base64::engine::general_purpose::STANDARD.encode(text.as_str().unwrap_or_default())
        };
        let data: Value = texts.iter().map(|(key, text)| (key, encoded(text))).collect();
        json_patch::merge(&mut object.0, &serde_json::json!({"data": data}));
    }
    object
}
