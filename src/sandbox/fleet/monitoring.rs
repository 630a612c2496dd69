//! Stand-ins for what the members would export to Prometheus, and for a chat that takes notices.

use std::fmt::Write;
use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};
use serde_json::Value;
use tokio::net::TcpListener;

use crate::api::{Binding, Placement};
use crate::hub::Hub;
use crate::hub::cache::Cache;
use crate::hub::watch::Watches;
use crate::sandbox::process::say;
use crate::text::one_line;

/// On a placement: the name of a resource snapshot under which every member has a high error rate.
const SPOILED_SNAPSHOT: &str = "sandbox.fleetgate.dev/spoiled-snapshot";
/// On a member cluster: its error rate whatever it runs. `NaN` is a number, and any other word silences it.
const ERROR_RATE: &str = "sandbox.fleetgate.dev/error-rate";
const USUAL_RATE: f64 = 0.002;
const SPOILED_RATE: f64 = 0.2;

/// Answers `GET /metrics` and `POST /notices`.
pub async fn serve(listener: TcpListener, hub: Hub) {
    let cache = Arc::new(Cache::default());
    let _watches = Watches::start(&hub, &cache);
    let router = Router::new()
        .route("/metrics", get(move || async move { error_rates(&cache) }))
        .route("/notices", post(|message: String| async move { print_notice(&message) }));
    // It retries after every error, and so never returns.
    let _ = axum::serve(listener, router).await;
}

fn error_rates(cache: &Cache) -> String {
    let mut text = "# TYPE sandbox_error_rate gauge\n".to_owned();
    for key in cache.keys::<Placement>() {
        let model = cache.model(&key);
        let namespace = key.namespace.as_deref().unwrap_or_default();
        let spoiled = model.placement().and_then(|placement| placement.metadata.annotation(SPOILED_SNAPSHOT));
        for (cluster, Binding { spec, .. }) in model.deployed().selected() {
            if spec.resource_snapshot_name.is_empty() {
                continue;
            }
            let rate = match model.member(cluster).and_then(|member| member.metadata.annotation(ERROR_RATE)) {
                Some(given) => given.parse().ok(),
                None if spoiled == Some(&spec.resource_snapshot_name) => Some(SPOILED_RATE),
                None => Some(USUAL_RATE),
            };
            if let Some(rate) = rate {
                let labels = format!("cluster={cluster:?},namespace={namespace:?},placement={:?}", key.name);
                let _ = writeln!(text, "sandbox_error_rate{{{labels}}} {rate}");
            }
        }
    }
    text
}

/// From a message in the form that Teams takes, which has one line in each element.
fn print_notice(message: &str) {
    let message: Value = serde_json::from_str(message).unwrap_or_default();
    let elements = message["attachments"][0]["content"]["body"].as_array().into_iter().flatten();
    let lines = elements.filter_map(|element| element["inlines"][0]["text"].as_str());
    say(&format!("\nNotice: {}", lines.map(|line| one_line(line, 1000)).collect::<Vec<_>>().join("\n  ")));
}
