//! Container images, the only values that a summary shows.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::api::Manifest;
use crate::text::both_ends;

/// Where Pods, workloads with a template, and CronJobs have their containers.
pub const POD_SPECS: [&str; 3] = ["/spec", "/spec/template/spec", "/spec/jobTemplate/spec/template/spec"];

/// Such as `web:9 → web:10`, or only the image for a container that is new.
pub fn changed(before: Option<&Manifest>, after: Option<&Manifest>) -> Vec<String> {
    let [before, after] = [before, after].map(|it| it.map(by_container).unwrap_or_default());
    let mut changed = Vec::new();
    for (container, image) in after {
        match before.get(&container) {
            Some(old) if *old == image => {}
            Some(old) => changed.push(step(old, image)),
            None => changed.push(shown(image)),
        }
    }
    changed
}

fn by_container(object: &Manifest) -> BTreeMap<&str, &str> {
    let specs = POD_SPECS.iter().filter_map(|path| object.0.pointer(path));
    let lists =
        specs.flat_map(|spec| [&spec["initContainers"], &spec["containers"]]).filter_map(Value::as_array);
    lists
        .flatten()
        .filter_map(|container| container["name"].as_str().zip(container["image"].as_str()))
        .collect()
}

/// A registry and a path that stay the same would only push the tags out of sight.
fn step(old: &str, new: &str) -> String {
    let (old, new) = match (old.rsplit_once('/'), new.rsplit_once('/')) {
        (Some((was_in, old)), Some((is_in, new))) if was_in == is_in => (old, new),
        _ => (old, new),
    };
    format!("{} → {}", shown(old), shown(new))
}

fn shown(image: &str) -> String {
    both_ends(image, 120)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn images_are_matched_by_container_and_lose_only_what_stays_the_same() {
        let pod = |containers: &[(&str, &str)]| {
            let containers: Vec<_> =
                containers.iter().map(|(name, image)| json!({"name": name, "image": image})).collect();
            Manifest(json!({"spec": {"template": {"spec": {"containers": containers}}}}))
        };
        let before = pod(&[("a", "example.com/shop/web:9"), ("b", "example.com/log:1"), ("c", "same:1")]);
        let after = pod(&[
            ("d", "new:1"),
            ("c", "same:1"),
            ("b", "example.org/log:1"),
            ("a", "example.com/shop/web:10"),
        ]);
        assert_eq!(
            changed(Some(&before), Some(&after)),
            ["web:9 → web:10", "example.com/log:1 → example.org/log:1", "new:1"]
        );
    }
}
