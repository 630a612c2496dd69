//! Which fields of a new rendering have the values that were taken back from an earlier one.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use super::changes::is_bookkeeping;
use crate::api::{Manifest, Shared};
use crate::text::one_line;

/// One thing as it was before a bad release, in it, and in the release that is being judged.
#[derive(Clone, Copy)]
pub struct Versions<T> {
    pub good: T,
    pub bad: T,
    pub new: T,
}

impl<T> Versions<T> {
    fn map<U>(self, part: impl Fn(T) -> U) -> Versions<U> {
        Versions { good: part(self.good), bad: part(self.bad), new: part(self.new) }
    }
}

/// Such as `Deployment shop/web spec.replicas`. They name no value.
pub fn fields(renderings: Versions<&[Shared<Manifest>]>) -> BTreeSet<String> {
    let by_identity = renderings.map(|objects| -> HashMap<_, &Manifest> {
        objects.iter().filter(|it| !is_bookkeeping(it)).map(|it| (it.identity(), &**it)).collect()
    });
    let Versions { good, bad, new } = &by_identity;
    let mut found = BTreeSet::new();
    for (identity, object) in good.iter().chain(bad.iter().filter(|(it, _)| !good.contains_key(*it))) {
        let versions = Versions { good, bad, new }.map(|objects| objects.get(identity).map(|it| &it.0));
        let mut paths = Vec::new();
        compare(versions, "", &mut paths);
        for path in paths {
            let field = match path.strip_prefix('.') {
                Some(path) => one_line(path, 200),
                None if versions.bad.is_none() => "(removed)".into(),
                None => "(added)".into(),
            };
            found.insert(format!("{} {field}", object.title()));
        }
    }
    found
}

/// These say which object was added, and are the same once it is fixed.
const IDENTITY: [&str; 3] = [".apiVersion", ".kind", ".metadata"];

fn compare(versions: Versions<Option<&Value>>, path: &str, found: &mut Vec<String>) {
    let Versions { good, bad, new } = versions;

    let is_identity = good.is_none() && (IDENTITY.contains(&path) || path.ends_with("].name"));
    if good == bad || good == new || is_identity {
        return;
    }
    let before = found.len();
    // What was added and is there unchanged is named as a whole.
    if good.is_some() || bad != new {
        match new {
            Some(Value::Object(_)) => compare_parts(versions.map(entries), path, found),
            Some(Value::Array(_)) => compare_lists(versions, path, found),
            _ => {}
        }
    }
    if bad == new && found.len() == before {
        found.push(path.into());
    }
}

/// By the step that a path takes to each.
type Parts<'a> = BTreeMap<String, &'a Value>;

fn compare_parts(parts: Versions<Parts>, path: &str, found: &mut Vec<String>) {
    let Versions { good, bad, new } = &parts;
    for step in good.keys().chain(bad.keys()).collect::<BTreeSet<_>>() {
        compare(
            Versions { good, bad, new }.map(|parts| parts.get(step).copied()),
            &format!("{path}{step}"),
            found,
        );
    }
}

fn entries(value: Option<&Value>) -> Parts<'_> {
    let entries = value.and_then(Value::as_object).into_iter().flatten();
    entries.map(|(key, value)| (format!(".{key}"), value)).collect()
}

/// Never by position, which an unrelated change can shift.
fn compare_lists(versions: Versions<Option<&Value>>, path: &str, found: &mut Vec<String>) {
    let lists = versions.map(|value| value.and_then(Value::as_array).map_or(&[][..], Vec::as_slice));
    if let Versions { good: Some(good), bad: Some(bad), new: Some(new) } = lists.map(by_name) {
        return compare_parts(Versions { good, bad, new }, path, found);
    }
    let Versions { good, bad, new } = lists;
    let added: Vec<_> = bad.iter().filter(|item| !good.contains(item)).collect();
    // An item that was replaced may rightly be replaced by a third, so it need not return.
    let has_returned = if added.is_empty() {
        good.iter().any(|item| !bad.contains(item) && !new.contains(item))
    } else {
        added.iter().any(|item| new.contains(item))
    };
    if has_returned {
        found.push(path.into());
    }
}

/// `None` unless each item has a name of its own.
fn by_name(items: &[Value]) -> Option<Parts<'_>> {
    let named = items.iter().map(|item| Some((format!("[{}]", item["name"].as_str()?), item)));
    named.collect::<Option<Parts>>().filter(|parts| parts.len() == items.len())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Null stands for no object.
    fn returning(specs: [Value; 3]) -> Vec<String> {
        let [good, bad, new] = specs.map(|spec| {
            let object = json!({"apiVersion": "v1", "kind": "W", "metadata": {"name": "w"}, "spec": spec});
            Vec::from_iter((!spec.is_null()).then(|| Shared::from(Manifest(object))))
        });
        fields(Versions { good: &good, bad: &bad, new: &new })
            .into_iter()
            .map(|it| it.replace("W w ", ""))
            .collect()
    }

    #[test]
    fn a_withdrawn_value_is_found_beside_any_other_change_and_a_fix_is_not() {
        let env = |pairs: &[(&str, u8)]| json!({"env": pairs.iter().map(|(name, value)| json!({"name": name, "value": value})).collect::<Vec<_>>()});
        let args = |args: &[&str]| json!({"args": args});
        let cases = [
            ([json!({"a": 1, "b": 1}), json!({"a": 2, "b": 1}), json!({"a": 2, "b": 3})], &["spec.a"][..]),
            ([json!({"a": 1, "b": 1}), json!({"a": 2, "b": 1}), json!({"a": 3, "b": 1})], &[]),
            ([json!({"a": 1, "b": 1}), json!({"a": 2, "b": 2}), json!({"a": 1, "b": 2})], &["spec.b"]),
            ([json!({"m": {"a": 1}}), json!({}), json!({"m": {"b": 1}})], &["spec.m.a"]),
            ([json!({"m": {"a": 1}}), json!({}), json!({"m": {"a": 2}})], &[]),
            ([env(&[("A", 1)]), env(&[("A", 2)]), env(&[("B", 1), ("A", 2)])], &["spec.env[A].value"]),
            ([env(&[("A", 1)]), env(&[("A", 1), ("B", 2)]), env(&[("A", 3), ("B", 2)])], &["spec.env[B]"]),
            ([env(&[("A", 1)]), env(&[("A", 1), ("B", 2)]), env(&[("A", 1), ("B", 3)])], &[]),
            ([args(&["-n=1"]), args(&["-n=9"]), args(&["-v", "-n=9"])], &["spec.args"]),
            ([args(&["-n=1"]), args(&["-n=9"]), args(&["-n=2"])], &[]),
            ([args(&["-a", "-b"]), args(&["-a"]), args(&["-a", "-c"])], &["spec.args"]),
            ([args(&["-a", "-b"]), args(&["-b", "-a"]), args(&["-b", "-a"])], &["spec.args"]),
            ([Value::Null, json!({"a": 1}), json!({"a": 1})], &["(added)"]),
            ([Value::Null, json!({"a": 1, "b": 1}), json!({"a": 1, "b": 2})], &["spec.a"]),
            ([Value::Null, json!({"a": 1}), json!({"a": 2})], &[]),
            ([Value::Null, json!({"a": 1}), Value::Null], &[]),
            ([json!({"a": 1}), Value::Null, Value::Null], &["(removed)"]),
            ([json!({"a": 1}), Value::Null, json!({"a": 2})], &[]),
        ];
        for (specs, expected) in cases {
            assert_eq!(returning(specs.clone()), expected, "{specs:?}");
        }
    }
}
