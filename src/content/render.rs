//! Renders clusters one after another. Each object is patched once for each distinct way in which the
//! overrides apply to it, so the cost grows with outcomes and not with clusters.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use serde_json::Value;

use super::variables::{self, Unfilled};
use super::{Envelopes, Failure, Flaw, Objects, envelopes, fields, patch, validity};
use crate::api::names::LABEL_LENGTH;
use crate::api::{
    JsonPatch, Key, Labels, Manifest, Override, OverrideRule, OverrideType, Overrides, PatchOp, Shared,
};
use crate::text::quoted;

/// How many JSON values may be copied and patched in all. A check must end well within a hook's time.
const CHECK_VALUES: usize = 1_000_000;
const RENDER_VALUES: usize = 10_000_000;

pub type Rendering = Result<Rc<[Shared<Manifest>]>, Rc<Failure>>;

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub name: &'a str,
    pub labels: &'a Labels,
    /// The override snapshots that a binding or a run has fixed for it. `None` is all that match.
    pub pinned: Option<&'a Overrides>,
}

/// A patch that applies, and takes away what something else has put there.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Overwrite {
    pub source: Key,
    pub object: String,
    pub path: String,
    /// The override that had written there. `None` if it is the object's own entries that are lost.
    pub loser: Option<Key>,
    pub is_list: bool,
}

pub struct Renderer<'a> {
    objects: &'a Objects,
    overrides: Vec<Source<'a>>,
    items: Vec<Item>,
    /// What fails every cluster.
    broken: Option<Rc<Failure>>,
    /// What one override does on some cluster, and where in that list each case is.
    effects: Vec<Vec<Step<'a>>>,
    cases: HashMap<Case<'a>, usize>,
    /// By the effect of each override.
    renderings: HashMap<Vec<Option<usize>>, Rendering>,
    is_check: bool,
    values_left: usize,
    /// Only a check notes them.
    pub overwrites: BTreeSet<Overwrite>,
}

struct Source<'a> {
    whole: &'a Override,
    /// For each rule.
    reads: Vec<Reads>,
}

/// What the variables in a rule's values take from a cluster.
struct Reads {
    name: bool,
    labels: Vec<String>,
}

impl Reads {
    fn of(rule: &OverrideRule) -> Self {
        let json: String = rule.patches.iter().map(|it| it.value.to_string()).collect();
        Self {
            name: json.contains(variables::NAME),
            labels: variables::label_keys(&json).flatten().map(str::to_owned).collect(),
        }
    }
}

/// All that an override's effect depends on: its position, the rules that match, and their variables' values.
#[derive(PartialEq, Eq, Hash)]
struct Case<'a>(usize, Vec<usize>, Vec<Option<&'a str>>);

/// By override, the rules that match and their variables' values. An override and its snapshot give the same.
type NamedCases<'a> = BTreeMap<String, (Vec<usize>, Vec<Option<&'a str>>)>;

enum Step<'a> {
    Delete,
    Patch(&'a JsonPatch, Value),
    Fail(Flaw),
}

/// One object to patch.
struct Item {
    object: Shared<Manifest>,
    /// An envelope that is opened once it is patched.
    is_wrapper: bool,
    /// The positions of the overrides that select it.
    reached_by: Vec<usize>,
    outcomes: HashMap<Vec<(usize, usize)>, Rendering>,
}

impl<'a> Renderer<'a> {
    /// `overrides` are in the order in which they are applied.
    pub fn new(objects: &'a Objects, overrides: &[&'a Override], version: Envelopes) -> Self {
        let mut items = Vec::new();
        let mut broken = None;
        let mut add = |object: Shared<Manifest>, is_wrapper| {
            let mut reached_by = Vec::new();
            for (at, it) in overrides.iter().enumerate() {
                let taking = it.spec.resource_selectors.iter().filter(|selector| it.takes(selector, &object));
                reached_by.extend(taking.map(|_| at));
            }
            items.push(Item { object, is_wrapper, reached_by, outcomes: HashMap::new() });
        };
        for object in &objects.all {
            if !object.is_envelope() || version == Envelopes::Wrapper {
                add(object.clone(), object.is_envelope());
                continue;
            }
            match open(object) {
                Ok(entries) => entries.into_iter().for_each(|entry| add(entry, false)),
                Err(failure) => _ = broken.get_or_insert(failure),
            }
        }

        let source =
            |&whole: &&'a Override| Source { whole, reads: whole.rules().iter().map(Reads::of).collect() };
        Self {
            objects,
            overrides: overrides.iter().map(source).collect(),
            broken: broken.or_else(|| malformed_selector(&items, overrides).map(Rc::new)),
            items,
            effects: Vec::new(),
            cases: HashMap::new(),
            renderings: HashMap::new(),
            is_check: false,
            values_left: RENDER_VALUES,
            overwrites: BTreeSet::new(),
        }
    }

    /// Also looks for what members would refuse. To save memory, it gives the objects as they were unpatched.
    pub fn for_check(self) -> Self {
        Self { is_check: true, values_left: CHECK_VALUES, ..self }
    }

    /// Renders with another name, so that a variable for the name does not make every cluster a case of its
    /// own. A failure is still the cluster's own.
    pub fn render_as(&mut self, member: Member<'a>, stand_in: &'a str) -> Rendering {
        self.render(Member { name: stand_in, ..member }).or_else(|_| self.render(member))
    }

    pub fn render(&mut self, member: Member<'a>) -> Rendering {
        if let Some(failure) = &self.broken {
            return Err(Rc::clone(failure));
        }
        let effects: Vec<_> = (0..self.overrides.len()).map(|at| self.effect(at, member)).collect();
        if let Some(known) = self.renderings.get(&effects) {
            return known.clone();
        }
        let mut items = std::mem::take(&mut self.items);
        let rendering = self.render_items(&mut items, &effects);
        self.items = items;
        self.renderings.insert(effects, rendering.clone());
        rendering
    }

    fn render_items(&mut self, items: &mut [Item], effects: &[Option<usize>]) -> Rendering {
        let mut rendered = Vec::with_capacity(items.len());
        for item in items {
            let applied: Vec<_> = item.reached_by.iter().filter_map(|&at| Some((at, effects[at]?))).collect();
            if applied.is_empty() && !item.is_wrapper {
                rendered.push(item.object.clone());
                continue;
            }
            if !item.outcomes.contains_key(&applied) {
                let outcome = self.patched(item, &applied).map(Rc::from);
                item.outcomes.insert(applied.clone(), outcome);
            }
            rendered.extend_from_slice(&item.outcomes[&applied].clone()?);
        }
        Ok(rendered.into())
    }

    /// The case of each override that applies to this cluster.
    pub fn what_is_read(&self, member: Member<'a>) -> NamedCases<'a> {
        let cases = (0..self.overrides.len()).filter_map(|at| self.case(at, member));
        cases
            .map(|Case(at, rules, values)| (self.overrides[at].whole.own_key().to_string(), (rules, values)))
            .collect()
    }

    /// `None` if the override does nothing on this cluster.
    fn case(&self, at: usize, member: Member<'a>) -> Option<Case<'a>> {
        let Source { whole, reads } = &self.overrides[at];
        if member.pinned.is_some_and(|pinned| !pinned.has(&whole.metadata)) {
            return None;
        }
        let rules = whole.rules();
        let matching: Vec<usize> =
            (0..rules.len()).filter(|&rule| rules[rule].matches(member.labels)).collect();
        let mut read = Vec::new();
        for Reads { name, labels } in matching.iter().map(|&rule| &reads[rule]) {
            read.push(name.then_some(member.name));
            read.extend(labels.iter().map(|key| member.labels.get(key).map(String::as_str)));
        }
        (!matching.is_empty()).then_some(Case(at, matching, read))
    }

    fn effect(&mut self, at: usize, member: Member<'a>) -> Option<usize> {
        let case = self.case(at, member)?;
        let rules = self.overrides[at].whole.rules();
        let effects = &mut self.effects;
        Some(*self.cases.entry(case).or_insert_with_key(|Case(_, matching, _)| {
            effects.push(matching.iter().flat_map(|&rule| steps(&rules[rule], member)).collect());
            effects.len() - 1
        }))
    }

    /// `applied` holds the position and the effect of each override.
    fn patched(
        &mut self,
        item: &Item,
        applied: &[(usize, usize)],
    ) -> Result<Vec<Shared<Manifest>>, Rc<Failure>> {
        let fail = |source, flaw| Rc::new(Failure { source, object: item.object.title(), flaw });
        let left = self.values_left.checked_sub(weight(&item.object.0));
        self.values_left = left.ok_or_else(|| fail(None, Flaw::TooLarge))?;

        let mut object = Some((*item.object).clone());
        let mut written: Vec<(Key, &str)> = Vec::new();
        for &(at, effect) in applied {
            let source = self.overrides[at].whole.own_key();
            for step in &self.effects[effect] {
                match (step, &mut object) {
                    (Step::Fail(flaw), _) => return Err(fail(Some(source), flaw.clone())),
                    // A later override still has its variables filled in.
                    (Step::Delete, _) => {
                        object = None;
                        break;
                    }
                    (Step::Patch(..), None) => {}
                    (Step::Patch(JsonPatch { op, path, .. }, value), Some(object)) => {
                        let lost = patch::apply(&mut object.0, *op, path, value).map_err(|miss| {
                            let is_open = self.objects.from_files.contains(&object.title())
                                && fields::could_supply(object, &miss);
                            fail(Some(source.clone()), Flaw::Path(*op, path.clone(), miss, is_open))
                        })?;
                        if self.is_check
                            && let Some(lost) = lost
                        {
                            let loser =
                                written.iter().find(|(by, at)| *by != source && patch::covers(path, at));
                            if loser.is_some() || (*op == PatchOp::Add && loses_entries(&lost, value)) {
                                let source = source.clone();
                                let loser = loser.map(|(by, _)| by.clone());
                                self.overwrites.insert(Overwrite {
                                    source,
                                    object: object.title(),
                                    path: path.clone(),
                                    loser,
                                    is_list: lost.is_array(),
                                });
                            }
                        }
                        written.push((source.clone(), path));
                    }
                }
            }
        }

        let Some(mut object) = object else { return Ok(Vec::new()) };
        if item.is_wrapper {
            return open(&object).map_err(|failure| {
                Rc::new(Failure { source: written.pop().map(|it| it.0), ..Rc::unwrap_or_clone(failure) })
            });
        }
        let mut refused = fields::settle_metadata(&mut object).err();
        if refused.is_none()
            && self.is_check
            && let Some(field) = fields::mistyped(&object)
            && fields::mistyped(&item.object).is_none()
        {
            refused = Some(field);
        }
        if let Some(field) = refused {
            return Err(fail(last_writer(&written, &field), Flaw::Field(field)));
        }
        if self.is_check
            && let Some((field, fault)) = validity::fault(&object)
            && validity::fault(&item.object).is_none()
        {
            return Err(fail(last_writer(&written, &field), Flaw::Invalid(field, fault)));
        }
        Ok(vec![if self.is_check { item.object.clone() } else { object.into() }])
    }
}

fn steps<'a>(rule: &'a OverrideRule, member: Member) -> Vec<Step<'a>> {
    let step = |patch: &'a JsonPatch| {
        if patch.op == PatchOp::Unknown {
            return Step::Fail(Flaw::NotUnderstood);
        }
        let filled = variables::fill(&patch.value.to_string(), member.name, member.labels);
        match filled.and_then(|json| serde_json::from_str(&json).map_err(|_| Unfilled::Malformed)) {
            Ok(value) => Step::Patch(patch, value),
            Err(unfilled) => Step::Fail(Flaw::Variable(patch.path.clone(), unfilled)),
        }
    };
    match rule.override_type {
        OverrideType::JsonPatch => rule.patches.iter().map(step).collect(),
        OverrideType::Delete => vec![Step::Delete],
        OverrideType::Unknown => vec![Step::Fail(Flaw::NotUnderstood)],
    }
}

fn open(envelope: &Manifest) -> Result<Vec<Shared<Manifest>>, Rc<Failure>> {
    let fail =
        |fault| Rc::new(Failure { source: None, object: envelope.title(), flaw: Flaw::Envelope(fault) });
    if envelope.name().len() > LABEL_LENGTH {
        return Err(fail(format!("the name must fit a label of {LABEL_LENGTH} characters. Shorten it")));
    }
    let faults = envelope.0["data"].as_object().map(|data| envelopes::faults(envelope.namespace(), data));
    if let Some((key, fault)) = faults.iter().flatten().next() {
        return Err(fail(format!("entry {} {fault}", quoted(key))));
    }
    let settled = |mut entry: Manifest| match fields::settle_metadata(&mut entry) {
        Ok(()) => Ok(entry.into()),
        Err(field) => Err(fail(format!("Kubernetes refuses {} of {}", quoted(&field), entry.title()))),
    };
    envelopes::entries(envelope).map(settled).collect()
}

fn malformed_selector(items: &[Item], overrides: &[&Override]) -> Option<Failure> {
    overrides.iter().enumerate().find_map(|(at, it)| {
        let fault = it.rules().iter().flat_map(OverrideRule::selector_faults).next()?;
        let object = items.iter().find(|item| item.reached_by.contains(&at))?.object.title();
        Some(Failure { source: Some(it.own_key()), object, flaw: Flaw::Selector(fault) })
    })
}

fn last_writer(written: &[(Key, &str)], field: &str) -> Option<Key> {
    let dotted = field.replace('[', ".").replace(']', "");
    let writer = written.iter().rfind(|(_, path)| dotted.starts_with(&patch::steps(path).join(".")));
    writer.or(written.last()).map(|(source, _)| source.clone())
}

fn loses_entries(old: &Value, new: &Value) -> bool {
    match old {
        Value::Object(old) => old.keys().any(|key| new.get(key).is_none()),
        Value::Array(old) => {
            let is_same = |a: &Value, b: &Value| a == b || (a["name"].is_string() && a["name"] == b["name"]);
            old.iter().any(|item| !new.as_array().is_some_and(|new| new.iter().any(|it| is_same(item, it))))
        }
        _ => false,
    }
}

/// About what a copy costs, in values.
fn weight(value: &Value) -> usize {
    1 + match value {
        Value::Object(fields) => fields.values().map(weight).sum(),
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::String(text) => text.len() / 128,
        _ => 0,
    }
}
