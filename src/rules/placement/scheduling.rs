//! A placement's scheduling policy.

use std::collections::HashSet;

use super::properties;
use crate::api::names::{self, LABEL_LENGTH, QUALIFIED_SYNTAX, SEGMENT_SYNTAX, SUBDOMAIN_SYNTAX};
use crate::api::{
    CLUSTER_NAME_PREFIX, ClusterTerm, PlacementType, SchedulingPolicy, Toleration, TolerationOperator,
};
use crate::rules::{Findings, Rule, check_no_dot};
use crate::text::{listed, quoted};

const REQUIRED_TERMS: &str = "spec.policy.affinity.clusterAffinity.\
                              requiredDuringSchedulingIgnoredDuringExecution.clusterSelectorTerms";
const PREFERENCES: &str =
    "spec.policy.affinity.clusterAffinity.preferredDuringSchedulingIgnoredDuringExecution";
const TOLERATIONS: &str = "spec.policy.tolerations";
const MAX_LISTED: usize = 100;
const MAX_TERMS: usize = 10;

pub fn check(policy: &SchedulingPolicy, out: &mut Findings) {
    check_shape(policy, out);
    check_cluster_names(policy.cluster_names(), out);
    check_required_terms(policy.required_terms(), out);
    check_preferences(policy, out);
    check_spread(policy, out);
    check_tolerations(policy.tolerations(), out);
}

pub fn check_update(old: Option<&SchedulingPolicy>, new: Option<&SchedulingPolicy>, out: &mut Findings) {
    let [was, is] = [old, new].map(|policy| policy.map(|it| it.placement_type).unwrap_or_default());
    if old.is_some() && new.is_none() {
        let message = "a policy cannot be removed. Keep it, or create a new placement";
        return out.add(Rule::PolicyTypeChange, "spec.policy", message);
    }
    if was != is {
        let message = format!("the type cannot change from {was:?} to {is:?}. Create a new placement");
        out.add(Rule::PolicyTypeChange, "spec.policy.placementType", message);
    }
    let kept: HashSet<&Toleration> = new.iter().flat_map(|policy| policy.tolerations()).collect();
    // Dropping a malformed toleration is a repair.
    let valid =
        old.iter().flat_map(|policy| policy.tolerations()).filter(|it| toleration_faults(it).is_empty());
    let lost = listed(valid.filter(|toleration| !kept.contains(toleration)).map(describe));
    if !lost.is_empty() {
        let message = format!(
            "tolerations can be added but not removed or edited. Keep {lost}, or create a new placement"
        );
        out.add(Rule::TolerationRemoved, TOLERATIONS, message);
    }
}

fn check_shape(policy: &SchedulingPolicy, out: &mut Findings) {
    use PlacementType::{PickAll, PickFixed, PickN};
    let placement_type = policy.placement_type;
    let fields: [(&str, bool, &[PlacementType]); 5] = [
        ("clusterNames", policy.cluster_names.is_some(), &[PickFixed]),
        ("numberOfClusters", policy.number_of_clusters.is_some(), &[PickN]),
        ("affinity", policy.affinity.is_some(), &[PickAll, PickN]),
        ("topologySpreadConstraints", policy.topology_spread_constraints.is_some(), &[PickN]),
        ("tolerations", policy.tolerations.is_some(), &[PickAll, PickN]),
    ];
    for (field, is_present, takers) in fields {
        if is_present && !takers.contains(&placement_type) {
            let takers = takers.iter().map(|taker| format!("{taker:?}")).collect::<Vec<_>>().join(" or ");
            let message = format!("{placement_type:?} does not take {field}. Remove it, or use {takers}");
            out.add(Rule::PolicyShape, format!("spec.policy.{field}"), message);
        }
    }
    let fault = match policy.number_of_clusters {
        None if placement_type == PickN => "PickN needs the number of clusters to pick".to_owned(),
        Some(count) if !(0..=i64::from(i32::MAX)).contains(&count) => {
            format!("{count} is no number of clusters. Use 0 or more")
        }
        _ => return,
    };
    out.add(Rule::PolicyShape, "spec.policy.numberOfClusters", fault);
}

fn check_cluster_names(cluster_names: &[String], out: &mut Findings) {
    if cluster_names.len() > MAX_LISTED {
        let message =
            format!("{} names are more than {MAX_LISTED}. Select by label with PickAll", cluster_names.len());
        out.add(Rule::ClusterName, "spec.policy.clusterNames", message);
    }
    let mut seen = HashSet::new();
    for (at, name) in cluster_names.iter().enumerate() {
        let field = format!("spec.policy.clusterNames[{at}]");
        if name.len() > LABEL_LENGTH || !names::is_dns_subdomain(name) {
            let message =
                format!("{} is no cluster name. Use at most {LABEL_LENGTH} {SUBDOMAIN_SYNTAX}", quoted(name));
            out.add(Rule::ClusterName, field, message);
        } else if !seen.insert(name) {
            let message = format!("cluster {} is listed twice. Remove one", quoted(name));
            out.add(Rule::ClusterName, field, message);
        } else {
            check_no_dot(name, CLUSTER_NAME_PREFIX, &field, out);
        }
    }
}

fn check_labels(term: &ClusterTerm, field: &str, out: &mut Findings) {
    for fault in term.label_selector.iter().flat_map(|selector| selector.faults()) {
        out.add(Rule::LabelSelector, format!("{field}.labelSelector"), fault);
    }
}

fn check_required_terms(terms: &[ClusterTerm], out: &mut Findings) {
    if terms.len() > MAX_TERMS {
        let message = format!("{} terms are more than {MAX_TERMS}. Merge some", terms.len());
        out.add(Rule::Affinity, REQUIRED_TERMS, message);
    }
    for (at, term) in terms.iter().enumerate() {
        let field = format!("{REQUIRED_TERMS}[{at}]");
        check_labels(term, &field, out);
        if term.property_sorter.is_some() {
            let message =
                "a required term filters clusters and cannot rank them. Move the sorter to a preference";
            out.add(Rule::Affinity, format!("{field}.propertySorter"), message);
        }
        if let Some(selector) = &term.property_selector {
            properties::check_selector(selector, &format!("{field}.propertySelector.matchExpressions"), out);
        }
    }
}

fn check_preferences(policy: &SchedulingPolicy, out: &mut Findings) {
    if policy.placement_type == PlacementType::PickAll && !policy.preferences().is_empty() {
        let message = "PickAll takes every matching cluster, so there is nothing to prefer. \
                       Remove the preferences, or use PickN";
        out.add(Rule::Affinity, PREFERENCES, message);
    }
    for (at, preference) in policy.preferences().iter().enumerate() {
        if !(-100..=100).contains(&preference.weight) {
            let message = format!("{} is out of range. Use a weight from -100 to 100", preference.weight);
            out.add(Rule::Affinity, format!("{PREFERENCES}[{at}].weight"), message);
        }
        let term = &preference.preference;
        let field = format!("{PREFERENCES}[{at}].preference");
        check_labels(term, &field, out);
        if term.property_selector.is_some() {
            let message = "a preference cannot filter by property. \
                           Use a propertySorter, or move this to a required term";
            out.add(Rule::Affinity, format!("{field}.propertySelector"), message);
        }
        if let Some(sorter) = &term.property_sorter {
            properties::check_name(&sorter.name, format!("{field}.propertySorter.name"), out);
        }
    }
}

fn check_spread(policy: &SchedulingPolicy, out: &mut Findings) {
    for (at, constraint) in policy.topology_spread_constraints.iter().flatten().enumerate() {
        let field = format!("spec.policy.topologySpreadConstraints[{at}]");
        if !(1..=i64::from(i32::MAX)).contains(&constraint.max_skew) {
            let message = format!("{} is no skew. Use 1 or more", constraint.max_skew);
            out.add(Rule::TopologySkew, format!("{field}.maxSkew"), message);
        }
        if !names::is_qualified_name(&constraint.topology_key) {
            let key = quoted(&constraint.topology_key);
            let message = format!(
                "no cluster can have the label {key}, so this spreads nothing. Use {QUALIFIED_SYNTAX}"
            );
            out.add(Rule::TopologyKey, format!("{field}.topologyKey"), message);
        }
    }
}

fn check_tolerations(tolerations: &[Toleration], out: &mut Findings) {
    if tolerations.len() > MAX_LISTED {
        let message = format!("{} tolerations are more than {MAX_LISTED}", tolerations.len());
        out.add(Rule::Toleration, TOLERATIONS, message);
    }
    let mut seen = HashSet::new();
    for (at, toleration) in tolerations.iter().enumerate() {
        for (part, fault) in toleration_faults(toleration) {
            out.add(Rule::Toleration, format!("{TOLERATIONS}[{at}].{part}"), fault);
        }
        if !seen.insert(toleration) {
            let message = format!("the toleration of {} is listed twice. Remove one", describe(toleration));
            out.add(Rule::Toleration, format!("{TOLERATIONS}[{at}]"), message);
        }
    }
}

fn toleration_faults(toleration: &Toleration) -> Vec<(&'static str, String)> {
    let Toleration { key, value, operator, .. } = toleration;
    let mut faults = Vec::new();
    if key.is_empty() && *operator == TolerationOperator::Equal {
        let fault = "operator Equal needs a key. Give one, or use Exists to tolerate every taint";
        faults.push(("key", fault.into()));
    } else if !key.is_empty() && !names::is_qualified_name(key) {
        faults.push(("key", format!("{} is no taint key. Use {QUALIFIED_SYNTAX}", quoted(key))));
    }
    if *operator == TolerationOperator::Exists && !value.is_empty() {
        let fault = format!("operator Exists takes no value. Remove {}, or use Equal", quoted(value));
        faults.push(("value", fault));
    } else if !names::is_label_value(value) {
        faults.push(("value", format!("{} is no taint value. Use {SEGMENT_SYNTAX}", quoted(value))));
    }
    faults
}

fn describe(toleration: &Toleration) -> String {
    match toleration.operator {
        TolerationOperator::Exists => format!("{} (Exists)", quoted(&toleration.key)),
        TolerationOperator::Equal => quoted(&format!("{}={}", toleration.key, toleration.value)),
    }
}
