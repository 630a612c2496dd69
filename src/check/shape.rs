//! What the API server's schema would refuse: unknown fields, wrong types, bad enums, malformed metadata.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::bundle::Document;
use super::identity::Identity;
use super::node::{Data, Entry, Node, Origin};
use crate::api::Scope;
use crate::api::names::{self, QUALIFIED_SYNTAX, SEGMENT_SYNTAX, SUBDOMAIN_SYNTAX};
use crate::api::schema::schemas;
use crate::api::{Kind, STORAGE_VERSION};
use crate::rules::{Finding, Rule};
use crate::text::{did_you_mean, nearest, one_line, quoted};

/// For each rule, so that unknown fields cannot crowd out a wrong type.
const MAX_FINDINGS: usize = 100;

/// Keys and values together.
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

const REPEATED: &str =
    "this key is written twice. kubectl takes the last, and stricter tools refuse the file. Keep one";

#[derive(Default)]
pub struct Shapes(HashMap<(Kind, Scope, &'static str), [Value; 2]>);

impl Shapes {
    /// `text` is the source that the document was read from.
    pub fn check(&mut self, document: &Document, text: &str) -> Vec<Finding> {
        let Identity { kind, scope, version } = document.identity;
        let both = || [object(kind, scope, version), object(kind, scope, STORAGE_VERSION)];
        let [schema, fullest] = self.0.entry((kind, scope, version)).or_insert_with(both);
        let may_quote = document.quotable.is_some();
        let mut walk = Walk { text, may_quote, found: Vec::new(), counts: HashMap::new() };
        walk.node(&document.node, schema, fullest, "");
        walk.metadata(document);
        walk.found
    }
}

/// The status is not looked at, because an apply does not write it.
fn object(kind: Kind, scope: Scope, version: &str) -> Value {
    let string = json!({"type": "string"});
    let strings = json!({"type": "object", "additionalProperties": {"type": "string"}});
    let integer = json!({"type": "integer"});
    let boolean = json!({"type": "boolean"});
    let owner = json!({
        "type": "object",
        "required": ["apiVersion", "kind", "name", "uid"],
        "properties": {
            "apiVersion": string, "kind": string, "name": string, "uid": string,
            "controller": boolean, "blockOwnerDeletion": boolean,
        },
    });
    let metadata = json!({
        "name": string, "generateName": string, "namespace": string,
        "labels": strings, "annotations": strings,
        "finalizers": {"type": "array", "items": string},
        "ownerReferences": {"type": "array", "items": owner},
        "uid": string, "resourceVersion": string, "generation": integer, "selfLink": string,
        "managedFields": {},
        "creationTimestamp": string, "deletionTimestamp": string, "deletionGracePeriodSeconds": integer,
    });
    json!({
        "type": "object",
        // A name and labels are all that planning needs of a member cluster.
        "required": if kind == Kind::MemberCluster { vec![] } else { vec![kind.body()] },
        "properties": {
            "apiVersion": {}, "kind": {}, "status": {},
            "metadata": {"type": "object", "properties": metadata},
            kind.body(): schemas(kind, scope, version).0,
        },
    })
}

struct Walk<'a> {
    text: &'a str,
    /// Whether a message may repeat a value of the wrong type.
    may_quote: bool,
    found: Vec<Finding>,
    counts: HashMap<(Rule, bool), usize>,
}

impl Walk<'_> {
    fn push(&mut self, finding: Finding) {
        let count = self.counts.entry((finding.rule, finding.excused)).or_default();
        *count += 1;
        if *count <= MAX_FINDINGS {
            self.found.push(finding);
        }
    }

    fn refuse(&mut self, field: &str, message: impl Into<String>) {
        self.push(Finding::new(Rule::Undecodable, field, message));
    }

    /// `fullest` is the same place in the schema of the version that has every field.
    fn node(&mut self, node: &Node, schema: &Value, fullest: &Value, field: &str) {
        if schema["x-kubernetes-int-or-string"] == true {
            if !matches!(&node.data, Data::Scalar(value) if value.is_string() || value.is_i64()) {
                self.refuse(field, self.mismatch(node, "a whole number or a percentage", false));
            }
            return;
        }
        let wanted = match (schema["type"].as_str().unwrap_or_default(), &node.data) {
            ("object", Data::Map(_)) => return self.map(node, schema, fullest, field),
            ("array", Data::List(items)) => {
                for (at, item) in items.iter().enumerate() {
                    self.node(item, &schema["items"], &fullest["items"], &format!("{field}[{at}]"));
                }
                return;
            }
            ("string", Data::Scalar(Value::String(text))) => return self.choice(text, schema, field),
            ("integer", Data::Scalar(value)) if value.is_i64() => return,
            ("number", Data::Scalar(value)) if value.is_number() => return,
            ("boolean", Data::Scalar(Value::Bool(_))) | ("", _) => return,
            ("object", _) => "a mapping",
            ("array", _) => "a list",
            ("integer", _) => "a whole number",
            ("number", _) => "a number",
            ("boolean", _) => "true or false",
            _ => "text",
        };
        match (form_of_text(field), &node.data) {
            (Some(form), Data::Scalar(_)) if wanted == "text" => {
                self.refuse(field, self.mismatch(node, form, false))
            }
            _ => self.refuse(field, self.mismatch(node, wanted, schema["type"] == "string")),
        }
    }

    fn mismatch(&self, node: &Node, wanted: &str, wants_text: bool) -> String {
        let found = match &node.data {
            Data::Map(_) => "a mapping".into(),
            Data::List(_) => "a list".into(),
            Data::Scalar(Value::Null) => "empty".into(),
            Data::Scalar(Value::String(_)) if !self.may_quote => "text".into(),
            Data::Scalar(Value::String(text)) => {
                let is_typed = text.parse::<i64>().is_ok() || text.parse::<bool>().is_ok();
                let fix = if is_typed { ". Write it without quotes" } else { "" };
                format!("the text {}{fix}", quoted(text))
            }
            Data::Scalar(value) => {
                let noun = if value.is_boolean() { "boolean" } else { "number" };
                if !self.may_quote {
                    let fix = if wants_text { ". Put it in quotes" } else { "" };
                    return format!("this must be {wanted}, but is a {noun}{fix}");
                }
                let written = self.text.get(node.span.clone()).filter(|written| !written.starts_with('*'));
                let fix = format!(". Put it in quotes: {}", quoted(written.unwrap_or(&value.to_string())));
                format!("the {noun} {value}{}", if wants_text { &fix } else { "" })
            }
        };
        format!("this must be {wanted}, but is {found}")
    }

    fn choice(&mut self, text: &str, schema: &Value, field: &str) {
        let choices: Vec<&str> = strings(&schema["enum"]).collect();
        if !choices.is_empty() && !choices.contains(&text) {
            let hint = did_you_mean(text, choices.iter().copied());
            self.refuse(field, format!("{} is not one of {}{hint}", quoted(text), choices.join(", ")));
        }
    }

    fn map(&mut self, node: &Node, schema: &Value, fullest: &Value, field: &str) {
        for Entry { key, value, origin, .. } in node.entries() {
            let field = child(field, key);
            if *origin == Origin::Repeated {
                self.push(Finding::new(Rule::Undecodable, &field, REPEATED).excused_if(true));
            }
            match schema["properties"].get(key).or(schema.get("additionalProperties")) {
                Some(inner) if !value.is_null() => {
                    self.node(value, inner, &fullest["properties"][key], &field)
                }
                None if schema["properties"].is_object() => {
                    self.push(Finding::new(Rule::FieldUnknown, field, unknown(key, schema, fullest)))
                }
                _ => {}
            }
        }
        for name in strings(&schema["required"]).filter(|name| node.get(name).is_none()) {
            self.refuse(&child(field, name), "this field is required");
        }
    }

    fn metadata(&mut self, document: &Document) {
        let name = &document.key.name;
        let namespace = document.node.text(&["metadata", "namespace"]);
        if name.is_empty() && !self.found.iter().any(|finding| finding.field == "metadata.name") {
            self.refuse("metadata.name", "this field is required");
        } else if !name.is_empty() && !names::is_dns_subdomain(name) {
            let message = format!("{} is no object name. Use {SUBDOMAIN_SYNTAX}", quoted(name));
            self.refuse("metadata.name", message);
        }
        if document.key.namespace.is_some() && !namespace.is_empty() && !names::is_dns_label(namespace) {
            let syntax = "at most 63 lower-case letters, digits and dashes";
            self.refuse("metadata.namespace", format!("{} is no namespace. Use {syntax}", quoted(namespace)));
        }
        for (at, finalizer) in document.metadata("finalizers").map_or(&[][..], Node::items).iter().enumerate()
        {
            if let Data::Scalar(Value::String(name)) = &finalizer.data
                && !names::is_qualified_name(name)
            {
                let message = format!("{} is no finalizer. Use {QUALIFIED_SYNTAX}", quoted(name));
                self.refuse(&format!("metadata.finalizers[{at}]"), message);
            }
        }
        let annotations = document.metadata("annotations").map_or(&[][..], Node::entries);
        let bytes: usize =
            annotations.iter().map(|entry| entry.key.len() + entry.value.text(&[]).len()).sum();
        if bytes > MAX_ANNOTATION_BYTES {
            let message = format!("these take {bytes} bytes, and the limit is {MAX_ANNOTATION_BYTES}");
            self.refuse("metadata.annotations", message);
        }
        for part in ["labels", "annotations"] {
            for Entry { key, value, .. } in document.metadata(part).map_or(&[][..], Node::entries) {
                let field = child(&format!("metadata.{part}"), key);
                let is_label = part == "labels";
                if !names::is_qualified_name(&if is_label { key.clone() } else { key.to_lowercase() }) {
                    self.refuse(&field, format!("{} is no key. Use {QUALIFIED_SYNTAX}", quoted(key)));
                } else if is_label && !names::is_label_value(value.text(&[])) {
                    let value = quoted(value.text(&[]));
                    self.refuse(&field, format!("{value} is no label value. Use {SEGMENT_SYNTAX}"));
                }
            }
        }
    }
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn child(parent: &str, key: &str) -> String {
    let key = one_line(key, 320);
    if key.is_empty() || key.contains(['.', '[']) {
        format!("{parent}[{key}]")
    } else if parent.is_empty() {
        key
    } else {
        format!("{parent}.{key}")
    }
}

fn unknown(key: &str, schema: &Value, fullest: &Value) -> String {
    let fields = || schema["properties"].as_object().into_iter().flatten();
    let names = || fields().map(|(name, _)| name.as_str());
    let holder = fields().find(|(_, inner)| inner["properties"].get(key).is_some());
    let advice = if fullest["properties"].get(key).is_some() {
        format!("Only apiVersion {STORAGE_VERSION} has it")
    } else if let Some(near) = nearest(key, names()) {
        format!("Did you mean {}?", quoted(near))
    } else if let Some((holder, _)) = holder {
        format!("Indent it under {}", quoted(holder))
    } else {
        format!("The fields here are {}", names().collect::<Vec<_>>().join(", "))
    };
    format!("there is no field {}. {advice}", quoted(key))
}

/// For the fields in which a number would be refused in quotes too.
fn form_of_text(field: &str) -> Option<&'static str> {
    // A label can have any of these names.
    if field.contains("matchLabels") || field.starts_with("metadata") {
        return None;
    }
    match field.rsplit('.').next()? {
        "waitTime" | "clusterDeadline" | "warmUp" | "for" | "failAfter" => {
            Some("a duration with its unit, such as 90s or 15m")
        }
        "superseded" | "succeeded" if field.contains("retention") => {
            Some("a duration with its unit, such as 24h or 400d")
        }
        "from" | "until" => Some("a time such as \"18:00\", \"Fri 16:00\" or \"2026-12-24 00:00\""),
        "timeZone" => Some("a time zone's name, such as Europe/Berlin"),
        _ if field.contains(".days[") => Some("a day such as Mon"),
        _ => None,
    }
}
