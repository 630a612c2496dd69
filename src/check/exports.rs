//! Objects from `kubectl get` among the files, which say what a hub already has.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::bundle::{Bundle, Document};
use crate::api::{Key, Kind, Run};
use crate::rules::decode;

/// An export that is given beside the same object's manifest is what that manifest changes.
pub fn exports_with_manifests(bundle: &Bundle) -> HashMap<(Kind, Key), Value> {
    let id = |document: &Document| (document.identity.kind, document.key.clone());
    let documents = || bundle.documents.iter();
    let changed: HashSet<_> = documents().filter(|document| !document.is_export()).map(id).collect();
    let exports = documents().filter(|document| document.is_export() && changed.contains(&id(document)));
    exports.map(|export| (id(export), export.whole())).collect()
}

/// The object with its status, if it is a record of what a hub already has.
///
/// Placements and strategies are exported in order to be edited, so they are always judged as new.
pub fn exported(document: &Document) -> Option<Value> {
    let has_uid = document.is_export();
    match document.identity.kind {
        Kind::Run => Some(document.whole()).filter(|whole| {
            decode::value(whole).is_ok_and(|run: Run| has_uid || !run.status.conditions.is_empty())
        }),
        Kind::Approval | Kind::MemberCluster if has_uid => Some(document.whole()),
        _ => None,
    }
}
