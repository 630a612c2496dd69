//! What is wrong with an override whatever the hub holds.

use serde_json::Value;

use crate::api::{JsonPatch, Override, OverrideRule, OverrideType, PatchOp, PlacementScope, Scope};
use crate::content::{patch, variables};
use crate::rules::Rule;
use crate::rules::fields::check_name_length;
use crate::rules::finding::Findings;
use crate::text::quoted;

const MAX_ITEMS: usize = 20;
const MAX_TERMS: usize = 10;
pub const RULES: &str = "spec.policy.overrideRules";

pub fn selectors_field(it: &Override) -> &'static str {
    match it.metadata.key().scope() {
        Scope::Cluster => "spec.clusterResourceSelectors",
        Scope::Namespaced => "spec.resourceSelectors",
    }
}

pub fn check(it: &Override, out: &mut Findings) {
    check_name_length(&it.metadata, out);
    let names_namespaced =
        it.spec.placement.as_ref().is_some_and(|named| named.scope == PlacementScope::Namespaced);
    if names_namespaced && it.metadata.key().scope() == Scope::Cluster {
        let message = "a ClusterResourceOverride cannot name a ResourcePlacement. Use a ResourceOverride";
        out.add(Rule::OverrideShape, "spec.placement.scope", message);
    }

    let selectors = &it.spec.resource_selectors;
    let list = selectors_field(it);
    for (at, selector) in within_limit(selectors, list, out) {
        let fault = match selector.name.as_str() {
            name if name.is_empty() || selector.label_selector.is_some() => {
                "an override selects by name alone. Give a name, and no labelSelector".to_owned()
            }
            name if selectors[..at].contains(selector) => {
                format!("{} is selected twice. Keep one", quoted(name))
            }
            _ => continue,
        };
        out.add(Rule::OverrideShape, format!("{list}[{at}]"), fault);
    }
    for (at, rule) in within_limit(it.rules(), RULES, out) {
        check_rule(rule, &format!("{RULES}[{at}]"), out);
    }
}

/// The items with their positions, or none if there are too many to go through.
fn within_limit<'a, T>(items: &'a [T], field: &str, out: &mut Findings) -> Vec<(usize, &'a T)> {
    if (1..=MAX_ITEMS).contains(&items.len()) {
        return items.iter().enumerate().collect();
    }
    out.add(Rule::OverrideShape, field, format!("there are {} entries. List 1 to {MAX_ITEMS}", items.len()));
    Vec::new()
}

fn check_rule(rule: &OverrideRule, field: &str, out: &mut Findings) {
    let terms = format!("{field}.clusterSelector.clusterSelectorTerms");
    if rule.cluster_selector.is_none() {
        let message = "a rule without a clusterSelector matches no cluster. For all, write clusterSelector: {clusterSelectorTerms: []}";
        out.add(Rule::OverrideSuspect, field, message);
    } else if rule.terms().len() > MAX_TERMS {
        out.add(
            Rule::OverrideShape,
            &terms,
            format!("there are {} terms. List at most {MAX_TERMS}", rule.terms().len()),
        );
    }
    for (at, term) in rule.terms().iter().enumerate().take(MAX_TERMS) {
        if term.label_selector.is_none() || term.property_selector.is_some() || term.property_sorter.is_some()
        {
            let message =
                "an override picks clusters by labels alone. Give a labelSelector, and nothing else";
            out.add(Rule::OverrideShape, format!("{terms}[{at}]"), message);
        }
        for fault in term.label_selector.iter().flat_map(|selector| selector.faults()) {
            out.add(Rule::LabelSelector, format!("{terms}[{at}].labelSelector"), fault);
        }
    }

    let patches = format!("{field}.jsonPatchOverrides");
    match rule.override_type {
        OverrideType::Delete if !rule.patches.is_empty() => {
            out.add(
                Rule::OverrideShape,
                patches,
                "a Delete rule takes no patches. Remove them, or the overrideType",
            );
        }
        OverrideType::JsonPatch => {
            for (at, patch) in within_limit(&rule.patches, &patches, out) {
                check_patch(patch, &format!("{patches}[{at}]"), out);
            }
        }
        OverrideType::Delete | OverrideType::Unknown => {}
    }
}

fn check_patch(JsonPatch { op, path, value }: &JsonPatch, field: &str, out: &mut Findings) {
    let steps = patch::steps(path);
    let steps: Vec<_> = steps.iter().map(String::as_str).collect();
    if let Some(fault) = path_fault(path, &steps) {
        return out.add(Rule::OverridePath, format!("{field}.path"), format!("{} {fault}", quoted(path)));
    }

    let json = value.to_string();
    let path = quoted(path);
    let mut add =
        |rule, fault: &str| out.add(rule, format!("{field}.value"), format!("the patch of {path} {fault}"));
    let is_text = match within_text_map(&steps) {
        Some([]) => value.as_object().is_some_and(|map| map.values().all(Value::is_string)),
        Some(_) => value.is_string(),
        None => true,
    };
    if matches!(op, PatchOp::Remove | PatchOp::Unknown) {
        if matches!(op, PatchOp::Remove) && !value.is_null() {
            add(Rule::OverrideValue, "is a remove, which takes no value. Leave it out");
        }
    } else if value.is_null() {
        add(Rule::OverrideSuspect, "has no value, so it writes null. Give one, or use remove");
    } else if !is_text {
        add(Rule::OverrideValue, "must give each label or annotation text. Put the value in quotes");
    } else if variables::label_keys(&json.replace(variables::NAME, "x")).any(|key| key.is_none()) {
        add(
            Rule::OverrideValue,
            "has a malformed variable. Write ${MEMBER-CLUSTER-LABEL-KEY-<key>}, with its closing brace",
        );
    } else if variables::has_misspelt(&json) {
        add(
            Rule::OverrideSuspect,
            "has a variable that KubeFleet does not know, and ships as text. Write ${MEMBER-CLUSTER-NAME} or \
             ${MEMBER-CLUSTER-LABEL-KEY-<key>}",
        );
    }
}

fn path_fault(path: &str, steps: &[&str]) -> Option<String> {
    if !path.starts_with('/') {
        return Some("is no path. Begin it with /".into());
    }
    if steps.iter().any(|step| step.trim().is_empty()) {
        return Some("has an empty step. Remove the extra /".into());
    }
    let is_reserved = matches!(steps, ["kind" | "apiVersion" | "status" | "metadata", ..]);
    let is_label_or_annotation = matches!(steps, ["metadata", "labels" | "annotations", ..]);
    if is_reserved && !is_label_or_annotation {
        let fault =
            "cannot be overridden. Of kind, apiVersion, status and metadata, only labels and annotations can";
        return Some(fault.into());
    }
    match within_text_map(steps) {
        Some(key @ [_, _, ..]) => Some(format!(
            "has a / in a key, so it can never apply. Write the key as {}",
            quoted(&key.join("~1"))
        )),
        _ => None,
    }
}

/// The steps after an object's, or its template's, labels or annotations.
fn within_text_map<'a>(steps: &'a [&'a str]) -> Option<&'a [&'a str]> {
    let template = steps.windows(2).position(|pair| pair == ["template", "metadata"]);
    match &steps[template.map_or(0, |at| at + 1)..] {
        ["metadata", "labels" | "annotations", rest @ ..] => Some(rest),
        _ => None,
    }
}
