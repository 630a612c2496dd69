//! What differs between two renderings.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use super::validity;

use super::masking::masked;
use super::{images, patch};
use crate::api::{Manifest, Shared, is_skipped_kind};
use crate::text::{counted, listed, one_line};

/// One object that is added, removed or changed.
pub struct ObjectChange {
    pub before: Option<Shared<Manifest>>,
    pub after: Option<Shared<Manifest>>,
    /// Of the fields that change in an object that stays.
    pub paths: Vec<String>,
}

/// Gives equal changes one number, also where the objects differ in what does not change.
#[derive(Default)]
pub struct Changes {
    pub all: Vec<Rc<ObjectChange>>,
    by_content: HashMap<String, usize>,
    /// The objects are kept, so that no other can come to have their addresses.
    by_address: HashMap<[Option<*const Manifest>; 2], (Pair, Option<usize>)>,
}

type Pair = [Option<Shared<Manifest>>; 2];

impl Changes {
    pub fn between(&mut self, before: &[Shared<Manifest>], after: &[Shared<Manifest>]) -> Vec<usize> {
        let mut old: HashMap<_, _> = before.iter().map(|object| (object.identity(), object)).collect();
        let mut found = Vec::new();
        for object in after {
            found.extend(self.number([old.remove(&object.identity()), Some(object)]));
        }
        for object in before.iter().filter(|object| old.contains_key(&object.identity())) {
            found.extend(self.number([Some(object), None]));
        }
        found
    }

    fn number(&mut self, pair: [Option<&Shared<Manifest>>; 2]) -> Option<usize> {
        let addresses = pair.map(|object| object.map(|object| std::ptr::from_ref(&**object)));
        if let Some((_, known)) = self.by_address.get(&addresses) {
            return *known;
        }
        let pair = pair.map(|object| object.cloned());
        let number = self.compare(&pair);
        self.by_address.insert(addresses, (pair, number));
        number
    }

    fn compare(&mut self, [before, after]: &Pair) -> Option<usize> {
        if before == after {
            return None;
        }
        let object = after.as_ref().or(before.as_ref()).filter(|object| !is_bookkeeping(object))?;
        let mut content = format!("{:?}", object.identity());
        let mut paths = Vec::new();
        match (before, after) {
            (Some(before), Some(after)) => {
                let forward = json_patch::diff(&before.0, &after.0);
                paths.extend(forward.iter().map(|operation| operation.path().to_string()));
                content += &format!("{forward}{}", json_patch::diff(&after.0, &before.0));
            }
            (None, Some(added)) => content += &added.0.to_string(),
            _ => {}
        }
        Some(*self.by_content.entry(content).or_insert_with(|| {
            self.all.push(Rc::new(ObjectChange { before: before.clone(), after: after.clone(), paths }));
            self.all.len() - 1
        }))
    }
}

/// KubeFleet v0.3.1 places a namespace's runs, strategies and approval requests with it. They are no part
/// of what anyone means to release.
pub fn is_bookkeeping(object: &Manifest) -> bool {
    let [group, kind, ..] = object.identity();
    group == crate::api::PLACEMENT_GROUP && is_skipped_kind(group, kind)
}

impl ObjectChange {
    pub fn title(&self) -> String {
        self.after.iter().chain(&self.before).next().map(|object| object.title()).unwrap_or_default()
    }

    /// Why members refuse it, if that can be told. Flux would delete an object for an error that says "immutable".
    pub fn refusal(&self) -> Option<String> {
        let field = validity::immutable_among(self.before.as_ref()?, &self.paths)?;
        Some(format!(
            "members refuse a change of {} in {}, which is fixed once it is created. Give the object a new name",
            field[1..].replace('/', "."),
            self.title()
        ))
    }

    /// Both sides, with a Secret's values replaced by marks that still show which of them change.
    pub fn masked(&self) -> [Option<Manifest>; 2] {
        let before = self.before.as_deref();
        let after = self.after.as_deref();
        [before.map(|it| masked(it, after, " (before)")), after.map(|it| masked(it, before, " (after)"))]
    }
}

/// A few words, such as "image web:9 → web:10 and replicas" or "adds 2 objects".
pub fn summary(changes: &[Rc<ObjectChange>]) -> String {
    let mut images = BTreeSet::new();
    let mut added_images = BTreeSet::new();
    let mut fields = BTreeSet::new();
    for change in changes {
        let new_images = images::changed(change.before.as_deref(), change.after.as_deref());
        let others = change.paths.iter().filter(|path| new_images.is_empty() || !path.ends_with("/image"));
        fields.extend(others.map(|path| field(change, path)));
        if change.before.is_some() { &mut images } else { &mut added_images }.extend(new_images);
    }
    let mut parts = Vec::new();
    if !images.is_empty() {
        parts.push(format!("image {}", listed(&images)));
    }
    if !fields.is_empty() {
        parts.push(listed(&fields));
    }
    let added: Vec<_> = changes.iter().filter(|change| change.before.is_none()).collect();
    let removed: Vec<_> = changes.iter().filter(|change| change.after.is_none()).collect();
    let with = if added_images.is_empty() {
        String::new()
    } else {
        format!(" with image {}", listed(&added_images))
    };
    for (verb, objects, with) in [("adds", added, &*with), ("removes", removed, "")] {
        match objects[..] {
            [] => {}
            [only] => parts.push(format!("{verb} {}{with}", only.title())),
            _ => parts.push(format!("{verb} {}{with}", counted(objects.len(), "object"))),
        }
    }
    match parts.join(", ") {
        text if text.is_empty() => "no change".into(),
        text if text.contains(" and ") => text,
        text => text.rsplit_once(", ").map_or(text.clone(), |(head, last)| format!("{head} and {last}")),
    }
}

/// The last step of a path that says something. A key of the user's own says little without its place.
fn field(change: &ObjectChange, path: &str) -> String {
    let steps = patch::steps(path);
    let name = change.after.as_ref().map_or("", |object| object.name());
    let is_telling = |step: &String| step.parse::<usize>().is_err() && !["name", "value"].contains(&&**step);
    let word = match &steps[..] {
        [data, key] if data == "data" => format!("{name}.{key}"),
        [.., map, key] if map == "labels" => format!("label {key}"),
        [.., map, key] if map == "annotations" => format!("annotation {key}"),
        _ => steps.into_iter().rfind(is_telling).unwrap_or_default(),
    };
    one_line(&word, 80)
}
