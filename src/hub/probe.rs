//! Whether the API server gets an answer from fleetgate, found by a dry run that breaks two rules.

use kube::api::PostParams;
use serde_json::{Value, json};

use super::client::warnings;
use super::{Collection, Hub, Result};
use crate::api::{Kind, Scope};
use crate::rules::Rule;
use crate::text::one_line;

pub enum Probe {
    Answered,
    /// The write passed without a word from fleetgate.
    Silent,
    /// In the API server's words.
    CallFailed(String),
    /// The write was refused before it got that far.
    Inconclusive(String),
}

pub async fn send(hub: &Hub) -> Result<Probe> {
    let kind = Kind::Placement;
    let reserved = json!({"group": "", "version": "v1", "kind": "Namespace", "name": "default"});
    let placement = json!({
        "apiVersion": kind.api_version(),
        "kind": kind.name(Scope::Cluster),
        "metadata": {"name": "fleetgate.doctor"},
        "spec": {"resourceSelectors": [reserved]},
    });
    let request = Collection::of(kind, Scope::Cluster, None).request;
    let dry_run = PostParams { dry_run: true, field_manager: None };
    let built = request.create(&dry_run, placement.to_string().into_bytes());
    let (head, body) = hub.exchange("try a placement in a dry run", built).await?;
    let status: Value = serde_json::from_slice(&body).unwrap_or_default();
    let message = status["message"].as_str().unwrap_or_default();
    // A fleetgate that only observes answers with warnings.
    let shown = one_line(message, 600);
    let said: String = warnings(&head).chain([message.to_owned()]).collect();
    Ok(if [Rule::NameHasDot, Rule::SelectorReservedNamespace].iter().any(|rule| said.contains(rule.id())) {
        Probe::Answered
    } else if head.status.is_success() {
        Probe::Silent
    } else if message.contains("failed calling webhook") && message.contains(".fleetgate.dev") {
        Probe::CallFailed(shown)
    } else {
        Probe::Inconclusive(format!("the dry run did not get as far as fleetgate: {shown}"))
    })
}
