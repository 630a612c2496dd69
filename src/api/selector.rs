//! Label selectors.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::meta::Labels;
use super::names::{self, QUALIFIED_SYNTAX, SEGMENT_SYNTAX};
use crate::text::quoted;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LabelSelector {
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub match_labels: Labels,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
pub struct Requirement {
    pub key: String,
    /// The CRDs have no enum here, so a stored object may hold anything.
    pub operator: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

impl Requirement {
    fn matches(&self, value: Option<&String>) -> bool {
        let listed = value.is_some_and(|value| self.values.contains(value));
        match self.operator.as_str() {
            "In" => listed,
            "NotIn" => !listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            _ => false,
        }
    }

    fn operator_fault(&self) -> Option<String> {
        let fault = match self.operator.as_str() {
            "In" | "NotIn" if self.values.is_empty() => "needs at least one value",
            "Exists" | "DoesNotExist" if !self.values.is_empty() => "takes no values. Remove them",
            "In" | "NotIn" | "Exists" | "DoesNotExist" => return None,
            _ => "is not an operator. Use In, NotIn, Exists or DoesNotExist",
        };
        Some(format!("{} on label {} {fault}", quoted(&self.operator), quoted(&self.key)))
    }
}

impl LabelSelector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|it| it.matches(labels.get(&it.key)))
    }

    /// Whether this selector is sure to match everything that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        self.match_labels.iter().all(|(key, value)| other.match_labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| other.match_expressions.contains(requirement))
    }

    /// Whether no object can match both selectors.
    pub fn excludes(&self, other: &Self) -> bool {
        let contradicts = |a: &Self, b: &Self| {
            a.match_labels.iter().any(|(key, value)| {
                b.match_labels.get(key).is_some_and(|theirs| theirs != value)
                    || b.match_expressions.iter().any(|r| r.key == *key && !r.matches(Some(value)))
            })
        };
        contradicts(self, other) || contradicts(other, self)
    }

    /// Everything that makes Kubernetes refuse this selector.
    pub fn faults(&self) -> Vec<String> {
        let requirements = &self.match_expressions;
        let keys = self.match_labels.keys().chain(requirements.iter().map(|r| &r.key));
        let values = self.match_labels.values().chain(requirements.iter().flat_map(|r| &r.values));
        let bad_keys = keys
            .filter(|key| !names::is_qualified_name(key))
            .map(|key| format!("{} is not a label key. Use {QUALIFIED_SYNTAX}", quoted(key)));
        let bad_values = values
            .filter(|value| !names::is_label_value(value))
            .map(|value| format!("{} is not a label value. Use {SEGMENT_SYNTAX}", quoted(value)));
        let bad_operators = requirements.iter().filter_map(Requirement::operator_fault);
        bad_keys.chain(bad_values).chain(bad_operators).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn selector(value: Value) -> LabelSelector {
        serde_json::from_value(value).unwrap()
    }

    #[test]
    fn operators_follow_kubernetes_for_present_and_absent_labels() {
        let prod = Labels::from([("env".into(), "prod".into())]);
        for (operator, values, on_prod, on_unlabelled) in [
            ("In", json!(["prod"]), true, false),
            ("NotIn", json!(["prod"]), false, true),
            ("Exists", json!([]), true, false),
            ("DoesNotExist", json!([]), false, true),
        ] {
            let s = selector(
                json!({"matchExpressions": [{"key": "env", "operator": operator, "values": values}]}),
            );
            assert_eq!((s.matches(&prod), s.matches(&Labels::new())), (on_prod, on_unlabelled), "{operator}");
            assert_eq!(s.faults(), Vec::<String>::new());
        }
    }

    #[test]
    fn overlap_is_claimed_only_when_certain() {
        let web = selector(json!({"matchLabels": {"app": "web"}}));
        let web_prod = selector(json!({"matchLabels": {"app": "web", "env": "prod"}}));
        let db = selector(json!({"matchLabels": {"app": "db"}}));
        assert!(web.covers(&web_prod) && !web_prod.covers(&web));
        assert!(web.excludes(&db) && !web.excludes(&web_prod));
    }
}
