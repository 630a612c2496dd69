//! Raises the alarm about stored policies that this replica cannot understand. During an upgrade replicas
//! differ in that, so each reports for itself.

use std::collections::BTreeMap;
use std::time::Duration;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::api::{Fault, RolloutPolicy};
use crate::hub::cache::Cache;
use crate::model::Named;
use crate::webhook::registered;

const LOOK_EVERY: Duration = Duration::from_secs(1);

pub struct UnreadablePolicies(Family<[(&'static str, String); 1], Gauge>);

impl UnreadablePolicies {
    pub fn register(registry: &mut Registry) -> Self {
        Self(registered(registry, "policy_unreadable", "1 for each policy that cannot be understood"))
    }

    pub async fn report(&self, cache: &Cache) {
        let mut reported = BTreeMap::<String, Fault>::new();
        loop {
            let mut before = std::mem::take(&mut reported);
            for policy in cache.all::<RolloutPolicy>().values().flat_map(Named::iter) {
                let (name, Some(first)) = (&policy.metadata.name, policy.spec.faults.first()) else {
                    continue;
                };
                if before.remove(name).as_ref() != Some(&first.fault) {
                    let fault = first.fault.to_string();
                    tracing::error!(
                        policy = name,
                        fault,
                        "a policy cannot be understood, and holds its placements"
                    );
                    self.0.get_or_create(&[("policy", name.clone())]).set(1);
                }
                reported.insert(name.clone(), first.fault.clone());
            }
            for repaired in before.into_keys() {
                self.0.remove(&[("policy", repaired)]);
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }
}
