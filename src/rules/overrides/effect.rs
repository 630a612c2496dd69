//! What an override does to the objects and clusters that there are now. Unless it empties a placement
//! these only warn, because an override and what it is for often arrive together.

use std::collections::BTreeMap;

use super::approved;

use super::aim::describe;
use super::shape::{RULES, selectors_field};
use crate::api::{Key, Labels, Manifest, MemberCluster, Override, OverrideRule, OverrideSelector};
use crate::content::{Envelopes, Flaw, Member, Objects, Overwrite, Unavailable, variables};
use crate::model::PlacementModel;
use crate::release::content::{Destination, ReleaseContent};
use crate::rules::finding::Findings;
use crate::rules::{Change, Context, Rule, release, removal};
use crate::text::{counted_names, did_you_mean, listed, one_line, quoted};

/// Each costs a read of its content.
const MAX_PLACEMENTS: usize = 3;
const WHAT: &str = "whether the patches fit";

pub fn check(
    old: Option<&Override>,
    it: &Override,
    placements: Option<&[Key]>,
    context: Context,
    out: &mut Findings,
) {
    let keys = placements.unwrap_or_default();
    let models: Vec<_> = keys
        .iter()
        .take(MAX_PLACEMENTS)
        .filter_map(|key| out.read(RULES, WHAT, context.content.model(key)))
        .collect();
    let is_all = placements.is_some() && models.len() == keys.len();
    let mut clusters: Vec<_> = context.model.clusters.iter().collect();
    if is_all && !models.is_empty() {
        let policies: Vec<_> = models
            .iter()
            .filter_map(|model| Some((model.placement()?.spec.effective_policy(), model.deployed())))
            .collect();
        clusters.retain(|it| {
            policies
                .iter()
                .any(|(policy, deployed)| policy.admits(it) || deployed.is_selected(&it.metadata.name))
        });
    }
    check_clusters(it, &clusters, out);

    let mut all_objects = Vec::new();
    for model in &models {
        let Some(objects) = out.read(RULES, WHAT, objects_of(model, context)) else { continue };
        check_patches(old, it, objects, model, context, out);
        all_objects.push(objects);
    }
    if is_all && all_objects.len() == models.len() {
        check_objects(it, &all_objects, context, out);
    } else if keys.len() > MAX_PLACEMENTS {
        let message = format!(
            "{WHAT} was checked for only {MAX_PLACEMENTS} of the {} placements that may have these objects",
            keys.len()
        );
        out.add(Rule::ContentUnchecked, RULES, message);
    }
}

/// Guard mode may not read the objects themselves, and goes by their last snapshot.
fn objects_of<'a>(model: &PlacementModel, context: Context<'a>) -> Result<&'a Objects, Unavailable> {
    match context.content.selected(model.placement().ok_or(Unavailable::Withheld)?) {
        Err(Unavailable::Withheld) => {
            context.content.snapshot(&model.key, model.latest_snapshot().ok_or(Unavailable::Withheld)?)
        }
        selected => selected,
    }
}

/// The keys of the labels that the rule needs of a cluster that it matches, and that this one lacks.
fn lacking(rule: &OverrideRule, cluster: &MemberCluster) -> Option<String> {
    let name = &cluster.metadata.name;
    let labels = &cluster.metadata.labels;
    if !rule.matches(labels) {
        return None;
    }
    rule.patches.iter().map(|patch| variables::fill(&patch.value.to_string(), name, labels)).find_map(
        |filled| match filled {
            Err(variables::Unfilled::NoLabel(key)) => Some(key),
            _ => None,
        },
    )
}

fn reads_labels(rule: &OverrideRule) -> bool {
    rule.patches.iter().any(|patch| patch.value.to_string().contains(variables::LABEL))
}

fn check_clusters(it: &Override, clusters: &[&MemberCluster], out: &mut Findings) {
    for (at, rule) in it.rules().iter().enumerate().filter(|(_, rule)| rule.cluster_selector.is_some()) {
        let field = format!("{RULES}[{at}]");
        if !clusters.is_empty() && !clusters.iter().any(|cluster| rule.matches(&cluster.metadata.labels)) {
            let message = "the rule matches no cluster that its objects can go to. Check its labels";
            out.add(Rule::OverrideIgnored, format!("{field}.clusterSelector"), message);
        }
        let mut by_label: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        for cluster in if reads_labels(rule) { clusters } else { &[] } {
            if let Some(key) = lacking(rule, cluster) {
                by_label.entry(key).or_default().push(&cluster.metadata.name);
            }
        }
        for (key, names) in by_label {
            let clusters = counted_names(&names, "cluster");
            let key = quoted(&key);
            let message = format!(
                "the rule fails on {clusters}, for want of label {key}. Set the label, or narrow the rule"
            );
            out.add(Rule::OverrideFails, &field, message);
        }
    }
}

pub fn check_member(change: &Change<MemberCluster>, context: Context, out: &mut Findings) {
    let Some(new) = change.written() else { return };
    if change.old().is_some_and(|old| old.metadata.labels == new.metadata.labels) {
        return;
    }
    if let Some(old) = change.old() {
        approved::check_relabelling(old, new, context, out);
    }
    let overrides =
        out.read("metadata.labels", "whether overrides need other labels", context.content.all_overrides());
    for it in overrides.unwrap_or_default() {
        let newly_lacking =
            |rule| lacking(rule, new).filter(|_| change.old().is_none_or(|old| lacking(rule, old).is_none()));
        if let Some(key) = it.rules().iter().find_map(newly_lacking) {
            let message = format!(
                "override {} matches this cluster and needs its label {}, so its objects cannot be placed here. Set the label",
                quoted(&it.metadata.key().to_string()),
                quoted(&key)
            );
            out.add(Rule::OverrideFails, "metadata.labels", message);
        }
    }
}

fn check_patches(
    old: Option<&Override>,
    it: &Override,
    objects: &Objects,
    model: &PlacementModel,
    context: Context,
    out: &mut Findings,
) {
    let Some(release) =
        out.read(RULES, WHAT, ReleaseContent::upcoming(objects, &model.key, Some(it), context.content))
    else {
        return;
    };
    let mut destinations = Destination::of_placement(model);
    let imagined = if destinations.is_empty() { imagined_clusters(it) } else { Vec::new() };
    destinations.extend(
        imagined
            .iter()
            .map(|(name, labels)| Destination { member: Member { name, labels, pinned: None }, stage: None }),
    );

    let own = Some(it.metadata.key());
    let mut render_check = release.check_rendering(&destinations, context.settings.envelopes);
    // A label that is lacking has been told already.
    render_check
        .failures
        .retain(|(failure, _)| failure.source == own && !matches!(failure.flaw, Flaw::Variable(..)));
    out.extend(release::failures(&render_check, Rule::OverrideFails, RULES));
    if let Some(deleted) = removal::by_overrides(&release, &[it], &destinations, model, context) {
        let effect =
            format!("the next release of placement {} deletes {deleted}", quoted(&model.key.to_string()));
        if render_check.ships_nothing && !objects.is_partial {
            out.push(removal::leaves_nothing(
                old.map(|old| &old.metadata),
                &it.metadata,
                RULES,
                &format!("{effect}, which is all that it has"),
            ));
        } else {
            out.add(Rule::PlacementRemoves, RULES, effect);
        }
    }

    let is_own = |found: &&Overwrite| own.as_ref() == Some(&found.source) || own == found.loser;
    for Overwrite { source, object, path, loser, is_list } in
        render_check.overwrites.iter().filter(is_own).take(MAX_PLACEMENTS)
    {
        let end_of_list = quoted(&format!("{path}/-"));
        let path = quoted(path);
        let name = |key: &Key| quoted(&key.to_string());
        let message = match loser {
            Some(loser) => format!(
                "overrides {} and {} both write {path} in {object}, and the second wins",
                name(loser),
                name(source)
            ),
            None if *is_list => format!(
                "an add of {path} replaces the whole list, and {object} loses its other items. Add each item at {end_of_list}"
            ),
            None => format!(
                "an add of {path} replaces the whole mapping, and {object} loses its other entries. Add each key by itself"
            ),
        };
        out.add(Rule::OverrideOverwrites, RULES, message);
    }
}

/// Before any cluster is known: for each rule, one with just the labels that it asks for.
fn imagined_clusters(it: &Override) -> Vec<(String, Labels)> {
    let first_selector = |rule: &OverrideRule| rule.terms().first()?.label_selector.clone();
    let labels = it.rules().iter().map(|rule| first_selector(rule).unwrap_or_default().match_labels);
    let named = labels.map(|labels| {
        let asked = listed(labels.iter().map(|(key, value)| format!("{key}={value}")));
        (if labels.is_empty() { "any".into() } else { one_line(&format!("any with {asked}"), 30) }, labels)
    });
    named.into_iter().collect::<BTreeMap<_, _>>().into_iter().collect()
}

fn check_objects(it: &Override, placed: &[&Objects], context: Context, out: &mut Findings) {
    let plain: Vec<_> = placed.iter().flat_map(|objects| objects.all.iter().cloned()).collect();
    let wrapped: Vec<_> = placed.iter().flat_map(|objects| objects.wrapped()).collect();
    for (at, selector) in it.spec.resource_selectors.iter().enumerate() {
        let field = format!("{}[{at}]", selectors_field(it));
        let needed = match plain.iter().find(|object| it.takes(selector, object)) {
            Some(object) if object.is_envelope() && !selector.is_namespace() => Envelopes::Wrapper,
            Some(_) => continue,
            None if wrapped.iter().any(|object| it.takes(selector, object)) => Envelopes::Contents,
            None => {
                report_absent(selector, &field, plain.iter().chain(&wrapped).map(|object| &**object), out);
                continue;
            }
        };
        let hub = match context.settings.envelopes {
            Some(version) if version == needed => continue,
            Some(_) => "this hub's does not",
            None => Envelopes::CANNOT_TELL,
        };
        out.add(
            Rule::OverrideMisaimed,
            field,
            format!("only {}, applies this, and {hub}", needed.kubefleet()),
        );
    }
}

fn report_absent<'a>(
    selector: &OverrideSelector,
    field: &str,
    placed: impl Iterator<Item = &'a Manifest>,
    out: &mut Findings,
) {
    let of_kind: Vec<_> =
        placed.filter(|object| object.identity()[..2] == [&*selector.group, &*selector.kind]).collect();
    let object = describe(selector);
    let other_version =
        |it: &&&Manifest| it.name() == selector.name && it.group_and_version().1 != selector.version;
    if let Some(namesake) = of_kind.iter().find(other_version) {
        let version = quoted(namesake.group_and_version().1);
        let message = format!(
            "{object} is placed in version {version}, so KubeFleet ignores this. Select that version"
        );
        return out.add(Rule::OverrideMisaimed, format!("{field}.version"), message);
    }
    let hint = did_you_mean(
        &selector.name,
        of_kind.iter().map(|it| it.name()).filter(|name| *name != selector.name),
    );
    out.add(
        Rule::OverrideIgnored,
        field,
        format!("no placement has {object} yet{hint}, so KubeFleet ignores this until one does"),
    );
}
