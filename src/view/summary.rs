//! What a release changes, on one line.

use std::collections::HashMap;

use super::outcome::{OutcomeKind, OutcomeView};
use crate::release::content::Destination;
use crate::text::{counted, listed};

/// A line has room for these.
const PARTS_SHOWN: usize = 6;

/// The clusters of one stage, or of several in a row, that have one outcome.
struct Part<'a> {
    stages: Vec<&'a str>,
    clusters: usize,
    group: &'a OutcomeView,
}

/// In the order of the stages, which are named only if the outcomes differ.
pub fn by_stage(groups: &[OutcomeView], destinations: &[Destination]) -> String {
    let mut parts = parts(groups, destinations);
    if parts.is_empty() {
        return "no cluster is selected".into();
    }
    if groups.iter().all(|group| group.summary == groups[0].summary) {
        let clusters = parts.iter().map(|part| part.clusters).sum();
        parts = vec![Part { stages: Vec::new(), clusters, group: &groups[0] }];
    }

    // Failures are never cut, and where nothing changes is cut first.
    let mut ranks: Vec<_> = (0..parts.len()).collect();
    ranks.sort_by_key(|&at| {
        (parts[at].group.outcome == OutcomeKind::Unchanged, std::cmp::Reverse(parts[at].clusters))
    });
    ranks.truncate(PARTS_SHOWN);
    let mut shown = Vec::new();
    let mut rest = 0;
    for (at, Part { stages, clusters, group }) in parts.into_iter().enumerate() {
        if ranks.contains(&at) || group.outcome == OutcomeKind::Fails {
            let place = if stages.is_empty() { String::new() } else { listed(stages) + ", " };
            shown.push(format!("{place}{}: {}", counted(clusters, "cluster"), group.summary));
        } else {
            rest += clusters;
        }
    }
    if rest > 0 {
        shown.push(format!("{}: other outcomes", counted(rest, "cluster")));
    }
    shown.join("; ")
}

fn parts<'a>(groups: &'a [OutcomeView], destinations: &[Destination<'a>]) -> Vec<Part<'a>> {
    let stage_of: HashMap<_, _> =
        destinations.iter().filter_map(|it| Some((it.member.name, it.stage?))).collect();
    let mut stages: Vec<_> = destinations.iter().filter(|it| it.stage.is_some()).map(|it| it.stage).collect();
    stages.dedup();
    let has_several = stages.len() > 1;
    // Those that are emptied have no stage, and neither has any without a strategy.
    stages.push(None);

    let mut parts: Vec<Part> = Vec::new();
    for stage in stages {
        let mut own: Vec<Part> = Vec::new();
        for group in groups {
            let clusters =
                group.clusters.iter().filter(|it| stage_of.get(it.as_str()).copied() == stage).count();
            match own.iter_mut().find(|part| part.group.summary == group.summary) {
                Some(part) => part.clusters += clusters,
                None if clusters > 0 => {
                    own.push(Part { stages: Vec::from_iter(stage.filter(|_| has_several)), clusters, group })
                }
                None => {}
            }
        }
        own.sort_by_key(|part| std::cmp::Reverse(part.clusters));
        match (parts.last_mut(), &own[..], stage) {
            (Some(last), [only], Some(stage)) if last.group.summary == only.group.summary => {
                last.stages.push(stage);
                last.clusters += only.clusters;
            }
            _ => parts.extend(own),
        }
    }
    parts
}
