//! Runs that name each other. A hub gets them one after another, and files list them in any order.

use std::collections::{HashMap, HashSet};

use super::bundle::Document;
use crate::api::{Kind, Link};

/// Every document once: policies first, and each run after those that it follows or supersedes.
pub fn applied(documents: &[Document]) -> Vec<&Document> {
    let runs = documents.iter().enumerate().filter(|(_, document)| document.identity.kind == Kind::Run);
    let runs: HashMap<_, _> = runs.map(|(at, document)| (&document.key, at)).collect();
    let named = |document: &Document, link: Link| {
        let name = document.node.text(&["metadata", "annotations", link.request()]);
        runs.get(&document.key.sibling(name)).copied()
    };
    let mut ordered = Vec::new();
    let mut seen = HashSet::new();
    let policies = (0..documents.len()).filter(|&at| documents[at].identity.kind == Kind::RolloutPolicy);
    for start in policies.chain(0..documents.len()) {
        let mut waiting = if seen.insert(start) { vec![start] } else { continue };
        while let Some(document) = waiting.last().map(|&at| &documents[at]) {
            let mut linked = Link::BOTH.into_iter().filter_map(|link| named(document, link));
            if let Some(earlier) = linked.find(|&at| seen.insert(at)) {
                waiting.push(earlier);
            } else {
                waiting.pop();
                ordered.push(document);
            }
        }
    }
    ordered
}
