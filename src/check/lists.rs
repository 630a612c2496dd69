//! Takes a `List`, or a typed list such as `ClusterResourcePlacementList`, apart without losing an object.

use super::identity::{self, Misidentified};
use super::node::{Data, Entry, Node};
use crate::text::{nearest, quoted};

/// `Ok(None)` if this is not a list, as another project's kind that ends in `List` need not be.
pub fn items(node: &Node) -> Result<Option<Vec<Node>>, Misidentified> {
    let kind = node.text(&["kind"]);
    let Some(item_kind) = kind.strip_suffix("List") else { return Ok(None) };
    if !item_kind.is_empty() && !identity::looks_like_fleet(identity::group_of(node.text(&["apiVersion"]))) {
        return Ok(None);
    }
    let items = node.get("items");
    let is_misplaced = |entry: &&Entry| {
        !["apiVersion", "kind", "metadata", "items"].contains(&&*entry.key)
            && (items.is_none() || nearest(&entry.key, ["items"]).is_some())
    };
    if let Some(Entry { key, .. }) = node.entries().iter().find(is_misplaced) {
        let message = format!("a list has no field {}. Its objects go under \"items\"", quoted(key));
        return Err(Misidentified::new(key, message));
    }
    if items.is_some_and(|items| !matches!(items.data, Data::List(_))) {
        return Err(Misidentified::new("items", "this must be a list"));
    }
    Ok(Some(items.map_or(&[][..], Node::items).iter().map(|item| item_of(node, item)).collect()))
}

/// As for kubectl, an item with neither kind nor version has those of its list.
pub fn item_of(list: &Node, item: &Node) -> Node {
    let kind = list.text(&["kind"]).strip_suffix("List").unwrap_or_default();
    if kind.is_empty() || item.entries().is_empty() || item.get("kind").or(item.get("apiVersion")).is_some() {
        return item.clone();
    }
    let kind = list.entry("kind").cloned().map(|mut entry| {
        entry.value.data = Data::Scalar(kind.into());
        entry
    });
    let entries = item.entries().iter().chain(list.entry("apiVersion")).cloned().chain(kind);
    Node { span: item.span.clone(), data: Data::map(entries.collect()) }
}
