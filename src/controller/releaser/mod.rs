//! Keeps one task for each placement that releases by itself or has old runs to delete, and tells it of changes.
//!
//! These tasks are apart from the workers, so that reading a placement's objects never delays a stop.

mod answering;
mod basis;
mod quiet;
mod task;

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use tokio::sync::broadcast;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::Instant;

use super::leader::{Leader, PAUSE_AFTER_PANIC};
use super::release_tracker::may_override;
use crate::api::{Key, Placement, ResourceSelector};
use crate::hub::object_changes::ObjectChange;
use crate::model::PlacementModel;
use crate::release::snapshot::may_select;
use answering::Turns;
use quiet::{Inbox, Source};
use task::Releaser;

pub struct Releasers {
    leader: Arc<Leader>,
    changes: broadcast::Receiver<ObjectChange>,
    turns: Arc<Turns>,
    running: HashMap<Key, Running>,
    tasks: JoinSet<()>,
}

struct Running {
    placement: Arc<Placement>,
    inbox: Arc<Inbox>,
    task: AbortHandle,
}

impl Releasers {
    pub fn new(leader: &Arc<Leader>) -> Self {
        Self {
            leader: Arc::clone(leader),
            changes: leader.object_changes.subscribe(),
            turns: Arc::new(Turns::new()),
            running: HashMap::new(),
            tasks: JoinSet::new(),
        }
    }

    pub fn observe(&mut self, model: &PlacementModel) {
        if !self.leader.controller.loops().auto_release {
            return;
        }
        let has_retention = model.policy().each().any(|(_, policy)| policy.retention.is_some());
        let placement = model
            .placements
            .shared(&model.key.name)
            .filter(|it| it.auto_release().is_some() || has_retention);
        match (placement, self.running.get_mut(&model.key)) {
            (Some(placement), Some(running)) => {
                running.placement = Arc::clone(placement);
                running.inbox.wake();
            }
            (Some(placement), None) => {
                let inbox = Arc::new(Inbox::new());
                let task = self.tasks.spawn(supervise(
                    Arc::clone(&self.leader),
                    model.key.clone(),
                    Arc::clone(&inbox),
                    Arc::clone(&self.turns),
                ));
                self.running
                    .insert(model.key.clone(), Running { placement: Arc::clone(placement), inbox, task });
            }
            (None, Some(running)) => {
                running.task.abort();
                self.running.remove(&model.key);
            }
            (None, None) => {}
        }
        while self.tasks.try_join_next().is_some() {}
    }

    pub fn wake_all(&self) {
        for running in self.running.values() {
            running.inbox.wake();
        }
    }

    /// Waits for a change to any object, and tells the placements that it may bear on. It may be cancelled.
    pub async fn pass_on_change(&mut self) {
        // Whoever lags has missed changes of every kind.
        let change = self.changes.recv().await.ok();
        let now = Instant::now();
        for (key, Running { placement, inbox, .. }) in &self.running {
            let Some(change) = &change else {
                inbox.note(Source::Unknown, now);
                continue;
            };
            if may_select(placement, &change.kind, change.object.as_ref()) {
                inbox.note(if change.object.is_some() { Source::Object } else { Source::Unknown }, now);
            } else if may_override(change, key) && may_be_in_reach(change, placement) {
                inbox.note(Source::Setting, now);
            }
        }
    }
}

/// A cluster-scoped placement is seldom in more than one namespace.
fn may_be_in_reach(change: &ObjectChange, placement: &Placement) -> bool {
    let Some(namespace) = change.object.as_ref().and_then(|it| it.namespace.as_ref()) else { return true };
    let takes_it = |selector: &ResourceSelector| {
        selector.is_namespace() && (selector.name.is_empty() || selector.name == *namespace)
    };
    placement.metadata.namespace.is_some() || placement.spec.resource_selectors.iter().any(takes_it)
}

async fn supervise(leader: Arc<Leader>, placement: Key, inbox: Arc<Inbox>, turns: Arc<Turns>) {
    loop {
        let releaser = Releaser::new(&leader, &placement, &inbox, &turns);
        if AssertUnwindSafe(releaser.run()).catch_unwind().await.is_err() {
            tracing::error!(%placement, "release on change panicked, and starts again in {PAUSE_AFTER_PANIC:?}");
            tokio::time::sleep(PAUSE_AFTER_PANIC).await;
        }
    }
}
