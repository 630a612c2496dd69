//! Tries each stored check once, so that `doctor` can tell of a query that cannot work before a run needs it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::Controller;
use crate::api::{Check, Key, RolloutPolicy, query};
use crate::hub::trials::{self, Outcome, Trial};
use crate::model::PlacementModel;
use crate::rollout::checks::verdict::{Samples, Series, Window};
use crate::text::{listed, one_line, quoted};

const LOOK_EVERY: Duration = Duration::from_secs(2);
/// What may be mended outside the policy, such as a label or a source, is tried again.
const AGAIN_AFTER: Duration = Duration::from_mins(5);
/// All must fit in one annotation.
const MAX_TRIALS: usize = 100;

struct Tried {
    check: Check,
    trial: Trial,
    again_at: Option<Instant>,
}

impl Controller {
    pub(super) async fn keep_trying_checks(&self) {
        let mut tried: HashMap<(String, String), Tried> = HashMap::new();
        let mut stored = None;
        while self.endpoints.has_file() {
            tokio::time::sleep(LOOK_EVERY).await;
            if !self.cache.freshness.is_current() {
                continue;
            }
            let fleet = self.cache.model(&Key::default());
            let checks = fleet
                .rollout_policies
                .iter()
                .flat_map(|policy| policy.spec.checks.iter().map(move |it| (policy, it)));
            let mut earlier = std::mem::take(&mut tried);
            let mut all = Vec::new();
            for (policy, check) in checks.take(MAX_TRIALS) {
                let key = (policy.metadata.name.clone(), check.name.clone());
                let still_holds =
                    |it: &Tried| it.check == *check && it.again_at.is_none_or(|at| Instant::now() < at);
                let latest = match earlier.remove(&key).filter(still_holds) {
                    Some(known) => known,
                    None => self.try_check(policy, check, &fleet).await,
                };
                all.push(latest.trial.clone());
                tried.insert(key, latest);
            }
            if stored.as_ref() != Some(&all) {
                match trials::write(&self.hub, self.claims.namespace(), &all).await {
                    Ok(()) => stored = Some(all),
                    Err(error) => tracing::debug!(%error, "the trials of checks will be recorded later"),
                }
            }
        }
    }

    async fn try_check(&self, policy: &RolloutPolicy, check: &Check, fleet: &PlacementModel) -> Tried {
        let bound = self.every_placement().into_iter().filter(|key| policy.spec.binds(key)).min();
        let placement = bound.filter(|_| check.query.contains('$'));
        let window = Window { steps: 0, ..self.endpoints.window(check) };
        let outcome = match query::fill(&check.query, &placement.clone().unwrap_or_default()) {
            Ok(query) => {
                match self.endpoints.query(&check.source, &query, window, fleet.clusters.clone()).await {
                    Ok(samples) => answered(&samples, fleet),
                    Err(fault) => Outcome::Failed(format!("source {} {fault}", quoted(&check.source))),
                }
            }
            Err(fault) => Outcome::Failed(fault),
        };
        let is_sound =
            matches!(&outcome, Outcome::Answered { members, answering, .. } if members == answering);
        let placement = placement.map(|key| key.to_string());
        Tried {
            check: check.clone(),
            trial: Trial {
                policy: policy.metadata.name.clone(),
                check: check.name.clone(),
                placement,
                outcome,
            },
            again_at: (!is_sound).then(|| Instant::now() + AGAIN_AFTER),
        }
    }
}

fn answered(samples: &Samples, fleet: &PlacementModel) -> Outcome {
    let (mut silent, mut ambiguous) = (Vec::new(), Vec::new());
    for name in fleet.clusters.names() {
        match samples.series.get(name) {
            Some(Series::One(values)) if values.iter().any(|value| value.is_finite()) => {}
            Some(Series::Several) => ambiguous.push(name),
            _ => silent.push(name),
        }
    }
    let members = fleet.clusters.len();
    Outcome::Answered {
        members,
        answering: members - silent.len() - ambiguous.len(),
        silent: listed(silent),
        ambiguous: listed(ambiguous),
        strangers: listed(samples.strangers.iter().map(|value| quoted(&one_line(value, 63)))),
    }
}
