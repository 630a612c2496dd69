//! Envelopes. KubeFleet opens one only when it makes a cluster's Works, and then fails that cluster.

use super::fields::check_name_length;
use super::finding::Findings;
use super::{Change, Context, Rule};
use crate::api::{Envelope, Manifest, Scope};
use crate::content::envelopes;
use crate::text::{one_line, quoted};

const MAX_ENTRIES: usize = 50;

pub fn check(change: &Change<Envelope>, context: Context, out: &mut Findings) {
    let Some(new) = change.written() else { return };
    out.add_changed(change.old(), new, |Envelope { metadata, data }, out| {
        check_name_length(metadata, out);
        if !(1..=MAX_ENTRIES).contains(&data.len()) {
            let message = format!("there are {} entries. An envelope holds 1 to {MAX_ENTRIES}", data.len());
            return out.add(Rule::EnvelopeEntry, "data", message);
        }
        let key = metadata.key();
        let mut faults = envelopes::faults(key.namespace.as_deref().unwrap_or_default(), data);
        for (entry, object) in data {
            let head = Manifest(
                ["apiVersion", "kind"].map(|field| (field, object[field].clone())).into_iter().collect(),
            );
            let served =
                context.catalog.and_then(|it| it.versions(head.group_and_version().0, head.kind()).next());
            let advice = match served.map(|served| served.scope) {
                Some(scope) if scope == key.scope() => continue,
                Some(Scope::Cluster) => "is cluster-scoped. Use a ClusterResourceEnvelope",
                Some(Scope::Namespaced) => "is namespaced. Use a ResourceEnvelope in its namespace",
                None => continue,
            };
            faults.retain(|(faulty, _)| faulty != entry);
            faults.push((entry, format!("holds a {}, which {advice}", quoted(head.kind()))));
        }
        for (entry, fault) in faults {
            out.add(
                Rule::EnvelopeEntry,
                format!("data[{}]", one_line(entry, 253)),
                format!("this entry {fault}"),
            );
        }
    });
}
