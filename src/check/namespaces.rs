//! Whether the hub has the namespace that a new object would be created in.

use super::report::Unknown;
use crate::rules::{Finding, Rule};
use crate::text::quoted;

const FIELD: &str = "metadata.namespace";

/// What a hub said when it was asked for a namespace.
#[derive(Clone, Copy, PartialEq)]
pub enum Lookup {
    Found,
    Missing,
    Forbidden,
}

impl Lookup {
    pub(super) fn fault(self, namespace: &str) -> Option<Finding> {
        let message =
            format!("the hub has no namespace {}. Create it, or give its manifest too", quoted(namespace));
        (self == Self::Missing).then(|| Finding::new(Rule::NamespaceMissing, FIELD, message))
    }

    pub(super) fn doubt(self, namespace: &str) -> Option<Unknown> {
        (self == Self::Forbidden).then(|| (FIELD.into(), Self::unchecked(namespace)))
    }

    pub fn unchecked(namespace: &str) -> String {
        format!("whether namespace {} exists, since you may not get it", quoted(namespace))
    }
}
