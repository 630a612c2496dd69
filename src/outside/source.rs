//! A range query against Prometheus, or anything else with its HTTP API.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use http::HeaderValue;
use reqwest::{Client, RequestBuilder};
use serde::Deserialize;
use tokio::sync::Semaphore;

use super::call::{self, Fault};
use super::file::SourceSpec;
use super::oauth::Login;
use crate::api::MemberCluster;
use crate::model::Named;
use crate::rollout::checks::verdict::{Samples, Series, Window};

/// It includes the wait for a turn.
const TIME_LIMIT: Duration = Duration::from_secs(10);
/// Of the label values that name no member.
const STRANGERS_KEPT: usize = 100;
const QUERIES_AT_ONCE: usize = 8;

pub struct Source {
    pub spec: SourceSpec,
    client: Client,
    login: Option<Login>,
    turns: Semaphore,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer<'a> {
    #[serde(borrow)]
    data: Data<'a>,
    warnings: Option<Vec<String>>,
    /// VictoriaMetrics says so in this way.
    #[serde(default)]
    is_partial: bool,
}

#[derive(Deserialize)]
struct Data<'a> {
    #[serde(borrow)]
    result: Vec<RawSeries<'a>>,
}

#[derive(Deserialize)]
struct RawSeries<'a> {
    metric: HashMap<String, String>,
    #[serde(borrow)]
    values: Vec<(f64, &'a str)>,
}

impl Source {
    pub fn new(spec: SourceSpec, client: Client) -> Self {
        Self {
            login: spec.oauth2.clone().map(Login::new),
            spec,
            client,
            turns: Semaphore::new(QUERIES_AT_ONCE),
        }
    }

    /// Series of anything but `members` are dropped.
    pub async fn query(
        &self,
        query: &str,
        window: Window,
        members: Named<MemberCluster>,
    ) -> Result<Samples, Fault> {
        call::within(TIME_LIMIT, async {
            let _turn = self.turns.acquire().await;
            let body = self.fetch(query, window).await?;
            let label = self.spec.cluster_label.clone();
            // Megabytes of JSON must not hold up a thread that also answers reviews.
            let decoding = move || decode(&body, &label, window, |cluster| members.get(cluster).is_some());
            tokio::task::spawn_blocking(decoding).await.unwrap_or(Err(Fault::Unreadable))
        })
        .await
    }

    async fn fetch(&self, query: &str, window: Window) -> Result<Vec<u8>, Fault> {
        let mut url = self.spec.url.0.clone();
        url.set_path(&format!("{}/api/v1/query_range", url.path().trim_end_matches('/')));
        let form = [
            ("query", query.to_owned()),
            ("start", window.start().to_string()),
            ("end", window.end.to_string()),
            ("step", window.step.to_string()),
        ];
        let request = self.with_headers(self.client.post(url).form(&form)).await?;
        match (call::send(request, self.spec.token_file.as_deref()).await, &self.login) {
            (Err(Fault::Status { code: 400 | 422, .. }), _) => Err(Fault::QueryRefused),
            (Err(fault @ Fault::Status { code: 401, .. }), Some(login)) => {
                login.forget().await;
                Err(fault)
            }
            (response, _) => call::body(response?).await,
        }
    }

    async fn with_headers(&self, mut request: RequestBuilder) -> Result<RequestBuilder, Fault> {
        const FIELD: &str = "file in headerFiles";
        for (name, value) in &self.spec.headers {
            request = request.header(name, value);
        }
        for (name, path) in &self.spec.header_files {
            let value = HeaderValue::try_from(call::secret(path, FIELD)?).or(Err(Fault::File(FIELD)))?;
            request = request.header(name, value);
        }
        match &self.login {
            Some(login) => Ok(request.bearer_auth(login.token(&self.client).await?)),
            None => Ok(request),
        }
    }
}

fn decode(
    body: &[u8],
    label: &str,
    window: Window,
    is_member: impl Fn(&str) -> bool,
) -> Result<Samples, Fault> {
    let answer: Answer = serde_json::from_slice(body).or(Err(Fault::Unreadable))?;
    // Thanos and some versions of Prometheus put mere remarks on style among the warnings.
    if answer.is_partial || answer.warnings.iter().flatten().any(|it| !it.starts_with("PromQL info")) {
        return Err(Fault::Partial);
    }
    let mut series = HashMap::new();
    let mut strangers = BTreeSet::new();
    let mut is_labelled = answer.data.result.is_empty();
    for RawSeries { metric, values } in answer.data.result {
        // Azure Monitor keeps no letter case, and a member's name has no capitals.
        let in_any_case =
            || metric.iter().find(|(key, _)| key.eq_ignore_ascii_case(label)).map(|(_, value)| value);
        let Some(cluster) = metric.get(label).or_else(in_any_case).map(|it| it.to_lowercase()) else {
            continue;
        };
        is_labelled = true;
        if !is_member(&cluster) {
            strangers.extend((strangers.len() < STRANGERS_KEPT).then_some(cluster));
            continue;
        }
        let mut newest_first = vec![f64::NAN; window.steps as usize + 1];
        for (time, value) in values {
            // A query frontend may move the range back to a multiple of the step.
            let steps_back = (window.end as f64 - time) / window.step as f64;
            if let Some(slot) = newest_first.get_mut(steps_back as usize) {
                *slot = value.parse().or(Err(Fault::Unreadable))?;
            }
        }
        series
            .entry(cluster)
            .and_modify(|known| *known = Series::Several)
            .or_insert(Series::One(newest_first));
    }
    if is_labelled { Ok(Samples { window, series, strangers }) } else { Err(Fault::Unlabelled(label.into())) }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn decoded(answer: Value) -> Result<Vec<String>, Fault> {
        let window = Window { end: 100, step: 10, steps: 2 };
        let samples = decode(answer.to_string().as_bytes(), "cluster", window, |name| name != "stranger")?;
        let mut lines: Vec<_> = samples
            .series
            .iter()
            .map(|(name, series)| match series {
                Series::One(values) => format!("{name} {values:?}"),
                Series::Several => format!("{name} several"),
            })
            .collect();
        lines.sort();
        Ok(lines)
    }

    #[test]
    fn samples_are_put_in_their_places_and_gaps_stay_gaps() {
        let series = |name, values| json!({"metric": {"cluster": name}, "values": values});
        let result = [
            series("a", json!([[80, "1"], [100, "+Inf"]])),
            series("aligned", json!([[63, "0"], [73, "1"], [83, "2"], [93, "3e-2"]])),
            series("twice", json!([[80, "1"]])),
            series("twice", json!([[100, "1"]])),
            series("stranger", json!([[100, "1"]])),
        ];
        assert_eq!(
            decoded(json!({"data": {"result": result}})).unwrap(),
            ["a [inf, NaN, 1.0]", "aligned [0.03, 2.0, 1.0]", "twice several"]
        );
    }

    #[test]
    fn a_remark_on_style_and_other_letter_case_hide_no_sample() {
        let result = [json!({"metric": {"Cluster": "Prod-1"}, "values": [[100, "1"]]})];
        let remark = "PromQL info: metric might not be a counter, name does not end in _total";
        assert_eq!(
            decoded(json!({"data": {"result": result}, "warnings": [remark]})).unwrap(),
            ["prod-1 [1.0, NaN, NaN]"]
        );
    }

    #[test]
    fn an_answer_that_may_not_be_whole_is_no_answer() {
        let data = json!({"result": [{"metric": {"job": "a"}, "values": []}]});
        for (answer, fault) in [
            (
                json!({"data": data, "warnings": ["PromQL info: a remark", "PromQL warning: samples were dropped"]}),
                Fault::Partial,
            ),
            (json!({"data": data, "isPartial": true}), Fault::Partial),
            (json!({"data": data}), Fault::Unlabelled("cluster".into())),
            (json!({"status": "error"}), Fault::Unreadable),
        ] {
            assert_eq!(decoded(answer), Err(fault));
        }
    }
}
