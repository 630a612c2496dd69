//! Overrides as a hub stores them: each one, and its last snapshots.

use std::collections::HashMap;

use crate::api::keys::OVERRIDE_INDEX;
use crate::api::names::LABEL_LENGTH;
use crate::api::{Key, Override, parse_index};

#[derive(Clone, Default)]
pub struct StoredOverrides {
    pub live: Vec<Override>,
    pub snapshots: Vec<Override>,
}

fn index(snapshot: &Override) -> Option<u64> {
    parse_index(snapshot.metadata.label(OVERRIDE_INDEX)?)
}

impl StoredOverrides {
    /// By the key of the override.
    pub fn newest_snapshots(&self) -> HashMap<Key, &Override> {
        let mut snapshots: Vec<_> = self.snapshots.iter().collect();
        snapshots.sort_by_key(|snapshot| index(snapshot));
        snapshots.into_iter().map(|snapshot| (snapshot.own_key(), snapshot)).collect()
    }

    /// The snapshot's override, unless that is gone or on its way out.
    pub fn override_of(&self, snapshot: &Override) -> Option<&Override> {
        let key = snapshot.own_key();
        self.live.iter().find(|live| live.metadata.key() == key && !live.metadata.is_deleting())
    }

    /// Whether the snapshot ought to be labelled as the latest. While its override exists, taking the label off is
    /// the hub agent's job.
    pub fn should_be_latest(&self, snapshot: &Override) -> bool {
        let Some(live) = self.override_of(snapshot) else { return false };
        let is_newest = || {
            self.newest_snapshots().get(&snapshot.own_key()).is_some_and(|it| index(it) == index(snapshot))
        };
        snapshot.metadata.is_latest_snapshot() || (live.spec == snapshot.spec && is_newest())
    }

    /// What a release would apply once the hub agent has caught up, in order, and with `written` stored.
    /// An override that has not changed since its last snapshot is given as that snapshot.
    pub fn upcoming<'a>(&'a self, written: Option<&'a Override>) -> Vec<&'a Override> {
        let newest = self.newest_snapshots();
        let others =
            self.live.iter().filter(|live| written.is_none_or(|it| it.metadata.name != live.metadata.name));
        let mut named = Vec::new();
        for live in others.chain(written) {
            let Key { name, .. } = &live.metadata.key();
            // The name must fit a label for there to be a snapshot.
            if live.metadata.is_deleting() || name.len() > LABEL_LENGTH {
                continue;
            }
            match newest.get(&live.metadata.key()) {
                Some(&snapshot) if snapshot.spec == live.spec => {
                    named.push((snapshot.metadata.name.clone(), snapshot))
                }
                last => {
                    let next = last.and_then(|snapshot| index(snapshot)).map_or(0, |index| index + 1);
                    named.push((format!("{name}-{next}"), live));
                }
            }
        }
        // KubeFleet orders them by the names of their snapshots.
        named.sort_by(|a, b| a.0.cmp(&b.0));
        named.into_iter().map(|(_, it)| it).collect()
    }
}
