//! CRDs generated from our types, for the chart and the sandbox.

use kube_core::schema::{OptionalEnum, StructuralSchemaRewriter};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::api::schema::schema_under;
use crate::api::{Kind, RolloutPolicySpec, Scope};

/// The one CRD that is ours. It sets no bounds, because admission can explain them better than a schema.
pub fn policy_crd() -> Value {
    let spec = structural::<RolloutPolicySpec>();
    let version = json!({
        "name": Kind::RolloutPolicy.version(),
        "served": true,
        "storage": true,
        "schema": {"openAPIV3Schema": {"type": "object", "required": ["spec"], "properties": {"spec": spec}}},
    });
    crd(Kind::RolloutPolicy, Scope::Cluster, &[version])
}

fn structural<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3().with_transform(StructuralSchemaRewriter);
    schema_under::<T>(settings.with_transform(OptionalEnum))
}

pub fn crd(kind: Kind, scope: Scope, versions: &[Value]) -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{}", kind.plural(scope), kind.group())},
        "spec": {
            "group": kind.group(),
            "scope": format!("{scope:?}"),
            "names": {"kind": kind.name(scope), "plural": kind.plural(scope)},
            "versions": versions,
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(JsonSchema)]
    #[expect(dead_code, reason = "only its schema is used")]
    enum Sink {
        Url(String),
        File { path: Option<String> },
    }

    #[test]
    fn an_enum_with_fields_gets_a_structural_schema() {
        let file = json!({"type": "object", "properties": {"path": {"type": "string"}}});
        let expected = json!({
            "type": "object",
            "properties": {"Url": {"type": "string"}, "File": file},
            "oneOf": [{"required": ["Url"]}, {"required": ["File"]}],
        });
        assert_eq!(structural::<Sink>(), expected);
    }
}
