//! Whether the API server gets an answer from fleetgate, found by a dry run that breaks two rules.

use serde_json::{Value, json};

use super::{Error, Hub};
use crate::api::kind::{Kind, Scope};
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

pub async fn send(hub: &Hub) -> Result<Probe, Error> {
    let kind = Kind::Placement;
    let reserved = json!({"group": "", "version": "v1", "kind": "Namespace", "name": "default"});
    let placement = json!({
        "apiVersion": kind.api_version(),
        "kind": kind.name(Scope::Cluster),
        "metadata": {"name": "fleetgate.doctor"},
        "spec": {"resourceSelectors": [reserved]},
    });
    let exchange = async {
        let path = format!("/apis/{}/{}?dryRun=All", kind.api_version(), kind.plural(Scope::Cluster));
        let request = http::Request::post(path).header(http::header::CONTENT_TYPE, "application/json");
        let request =
            request.body(placement.to_string().into_bytes().into()).map_err(kube::Error::HttpError)?;
        let (head, body) = hub.client().send(request).await?.into_parts();
        Ok((head, body.collect_bytes().await?))
    };
    let (head, body) = hub.call("try a placement in a dry run", exchange).await?;
    let status: Value = serde_json::from_slice(&body).unwrap_or_default();
    let message = status["message"].as_str().unwrap_or_default();
    // A fleetgate that only observes answers with warnings.
    let warnings =
        head.headers.get_all(http::header::WARNING).iter().filter_map(|warning| warning.to_str().ok());
    let said: String = warnings.chain([message]).collect();
    Ok(if [Rule::NameHasDot, Rule::SelectorReservedNamespace].iter().any(|rule| said.contains(rule.id())) {
        Probe::Answered
    } else if head.status.is_success() {
        Probe::Silent
    } else if message.contains("failed calling webhook") && message.contains(".fleetgate.dev") {
        Probe::CallFailed(one_line(message, 600))
    } else {
        Probe::Inconclusive(one_line(message, 600))
    })
}
