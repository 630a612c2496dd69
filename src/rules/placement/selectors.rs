//! Resource selectors, as far as they can be judged without asking the hub.

use crate::api::{
    LabelSelector, PLACEMENT_GROUP, Placement, ResourceSelector, Scope, SelectionScope,
    is_reserved_namespace, is_skipped_kind, names,
};
use crate::rules::finding::Findings;
use crate::rules::{Finding, Rule};
use crate::text::{listed, quoted};

const PLACED_BY_MISTAKE: [&str; 3] = ["StagedUpdateRun", "StagedUpdateStrategy", "ApprovalRequest"];
pub const MAX_SELECTORS: usize = 100;

pub fn check(placement: &Placement, out: &mut Findings) {
    let selectors = &placement.spec.resource_selectors;
    if !(1..=MAX_SELECTORS).contains(&selectors.len()) {
        let message = format!("there are {} selectors. List 1 to {MAX_SELECTORS}", selectors.len());
        return out.add(Rule::SelectorCount, "spec.resourceSelectors", message);
    }
    let namespace_selectors = selectors.iter().filter(|selector| selector.is_namespace()).count();
    for (at, selector) in selectors.iter().enumerate() {
        let field = selector_field(at);
        check_one(selector, &field, out);
        if selector.is_selector_mode() && (selector.name.is_empty() || namespace_selectors > 1) {
            let message = "NamespaceWithResourceSelectors works on exactly one namespace. \
                           Select it by name, and remove any other Namespace selector";
            out.add(Rule::SelectorNamespaceMode, &field, message);
        } else if selector.is_namespace() && placement.metadata.key().scope() == Scope::Cluster {
            check_reserved(selector, &field, out);
        }
        check_overlap(selector, &selectors[..at], &field, out);
    }
}

fn check_one(selector: &ResourceSelector, field: &str, out: &mut Findings) {
    let name = &selector.name;
    let kind = || quoted(&selector.kind);
    if let Some(labels) = &selector.label_selector {
        if !name.is_empty() {
            let message =
                format!("the selector has both the name {} and a labelSelector. Keep one", quoted(name));
            out.add(Rule::SelectorNameAndLabels, field, message);
        }
        for fault in labels.faults() {
            out.add(Rule::LabelSelector, format!("{field}.labelSelector"), fault);
        }
    }
    let possible = if selector.is_namespace() { names::is_dns_label } else { names::is_path_segment };
    if !name.is_empty() && (!possible(name) || name.trim() != name || name == "*") {
        let message =
            format!("no {} is named {}, so this selects nothing. Fix the name", kind(), quoted(name));
        out.add(Rule::SelectorNoEffect, format!("{field}.name"), message);
    }
    if !selector.is_namespace() && selector.selection_scope != SelectionScope::default() {
        let message =
            format!("it applies to Namespace selectors only, and is ignored on {}. Remove it", kind());
        out.add(Rule::SelectorNoEffect, format!("{field}.selectionScope"), message);
    }
    if is_skipped_kind(&selector.group, &selector.kind) {
        let kind = kind();
        let message = if selector.group == PLACEMENT_GROUP && PLACED_BY_MISTAKE.contains(&&*selector.kind) {
            format!(
                "{kind} objects work only on the hub. KubeFleet v0.3.1 copies them to members, and later \
                 versions skip them. Remove it"
            )
        } else {
            format!("KubeFleet never places {kind} objects, so this selects nothing. Remove it")
        };
        out.add(Rule::SelectorSkippedKind, field, message);
    }
}

fn check_reserved(selector: &ResourceSelector, field: &str, out: &mut Findings) {
    if selector.selection_scope == SelectionScope::NamespaceOnly {
        return;
    }
    if is_reserved_namespace(&selector.name) {
        let message = format!(
            "KubeFleet refuses to place the content of namespace {} (default, kube-* and fleet-* are \
             reserved). Move the objects to another namespace",
            quoted(&selector.name)
        );
        out.add(Rule::SelectorReservedNamespace, format!("{field}.name"), message);
    } else if matches!(Picked::of(selector), Picked::All) {
        let message = "this selects every namespace, including reserved ones such as kube-system, which \
                       fails the placement. Give a name or a labelSelector";
        out.add(Rule::SelectorReservedNamespace, field, message);
    }
}

/// Which objects of its kind a selector picks.
enum Picked<'a> {
    All,
    Name(&'a str),
    Labels(&'a LabelSelector),
}

impl<'a> Picked<'a> {
    fn of(selector: &'a ResourceSelector) -> Self {
        if !selector.name.is_empty() {
            return Self::Name(&selector.name);
        }
        match &selector.label_selector {
            Some(labels) if *labels != LabelSelector::default() => Self::Labels(labels),
            _ => Self::All,
        }
    }

    fn overlap(&self, other: &Self) -> Option<Rule> {
        match (self, other) {
            (Self::All, _) | (_, Self::All) => Some(Rule::SelectorOverlap),
            (Self::Name(a), Self::Name(b)) => (a == b).then_some(Rule::SelectorOverlap),
            (Self::Labels(a), Self::Labels(b)) if a.excludes(b) => None,
            (Self::Labels(a), Self::Labels(b)) if a.covers(b) || b.covers(a) => Some(Rule::SelectorOverlap),
            _ => Some(Rule::SelectorMayOverlap),
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::All => "all objects".into(),
            Self::Name(name) => format!("name {}", quoted(name)),
            Self::Labels(labels) => {
                let pairs = labels.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
                let keys = labels.match_expressions.iter().map(|requirement| requirement.key.clone());
                format!("labels {}", quoted(&listed(pairs.chain(keys))))
            }
        }
    }
}

fn check_overlap(selector: &ResourceSelector, earlier: &[ResourceSelector], field: &str, out: &mut Findings) {
    if is_skipped_kind(&selector.group, &selector.kind) {
        return;
    }
    let picked = Picked::of(selector);
    let same_kind = earlier.iter().filter(|other| {
        other.kind == selector.kind && other.group == selector.group && other.version == selector.version
    });
    let overlaps = same_kind.map(Picked::of).filter_map(|other| Some((picked.overlap(&other)?, other)));
    // A certain overlap is reported in preference to a possible one.
    let Some((rule, other)) = overlaps.min_by_key(|(rule, _)| *rule != Rule::SelectorOverlap) else { return };
    let mut pair = [picked.describe(), other.describe()];
    pair.sort();
    let (verb, remedy) = match rule {
        Rule::SelectorOverlap => ("match", "Remove one"),
        _ => ("could match", "Make sure that none does, or merge them"),
    };
    let message = format!(
        "two {} selectors ({}) {verb} the same object, and KubeFleet fails a placement that selects one \
         twice. {remedy}",
        quoted(&selector.kind),
        pair.join(" and ")
    );
    out.add(rule, field, message);
}

pub fn selector_field(at: usize) -> String {
    format!("spec.resourceSelectors[{at}]")
}

/// One fault of a long list is usually made all through it.
pub fn with_overlaps_told_once(mut findings: Vec<Finding>) -> Vec<Finding> {
    for rule in [Rule::SelectorOverlap, Rule::SelectorMayOverlap] {
        let mut overlaps: Vec<_> = findings.extract_if(.., |finding| finding.rule == rule).collect();
        overlaps.sort_by_key(|finding| finding.excused);
        let mut overlaps = overlaps.into_iter();
        let Some(mut first) = overlaps.next() else { continue };
        if overlaps.len() > 0 {
            first.message += &format!(". The same goes for {}", listed(overlaps.map(|it| it.field)));
        }
        findings.push(first);
    }
    findings
}
