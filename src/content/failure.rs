//! Why a cluster cannot be rendered. The messages hold paths and names, and never a value.

use std::fmt;

use super::patch::{Miss, MissKind};
use super::variables::Unfilled;
use crate::api::{Key, PatchOp};
use crate::text::quoted;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Failure {
    /// The override to blame, if one is.
    pub source: Option<Key>,
    /// The object's title.
    pub object: String,
    pub flaw: Flaw,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Flaw {
    /// With whether a default that the hub adds could supply what is missing.
    Path(PatchOp, String, Miss, bool),
    /// In the value for this path.
    Variable(String, Unfilled),
    /// A field, as members name it, that they or the hub would refuse.
    Field(String),
    /// A field, and the rest of a sentence about it.
    Invalid(String, &'static str),
    Selector(String),
    Envelope(String),
    NotUnderstood,
    TooLarge,
}

impl Failure {
    /// If not, the cluster may render all the same, and only fleetgate cannot tell.
    pub fn is_proven(&self) -> bool {
        !matches!(self.flaw, Flaw::Path(.., true) | Flaw::NotUnderstood | Flaw::TooLarge)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let object = &self.object;
        let source = self.source.as_ref().map(|key| format!("override {}", quoted(&key.to_string())));
        let source = source.as_deref().unwrap_or("an envelope");
        match &self.flaw {
            Flaw::Path(op, path, miss, may_be_defaulted) => {
                write!(f, "{source} cannot {} {} in {object}: ", op.verb(), quoted(path))?;
                let missing = quoted(&miss.path);
                if *may_be_defaulted {
                    return write!(f, "its file has no {missing}, but the hub may add that");
                }
                match miss.kind {
                    MissKind::Parent => {
                        write!(f, "it has no {missing}, and a patch creates no parents. Add that first")
                    }
                    MissKind::Target if *op == PatchOp::Replace => {
                        f.write_str("it has no such field. Use add, or fix the path")
                    }
                    MissKind::Target => f.write_str("it has no such field. Fix the path"),
                    MissKind::Index(length) => {
                        write!(f, "{missing} is not in its list, which has {length}. Fix the index")
                    }
                    MissKind::InScalar => write!(f, "{missing} goes into a single value. Fix the path"),
                }
            }
            Flaw::Variable(path, Unfilled::NoLabel(key)) => write!(
                f,
                "{source} needs the cluster's label {} for {} in {object}. Set the label, or narrow the rule",
                quoted(key),
                quoted(path)
            ),
            Flaw::Variable(path, Unfilled::Malformed) => {
                write!(
                    f,
                    "{source} has a malformed label variable for {} in {object}. Close it with }}",
                    quoted(path)
                )
            }
            Flaw::Field(field) => {
                write!(
                    f,
                    "{source} gives {} of {object} a value that Kubernetes refuses. Check its type and its quotes",
                    quoted(field)
                )
            }
            Flaw::Invalid(field, fault) => {
                write!(f, "{source} leaves {object} invalid: {} {fault}", quoted(field))
            }
            Flaw::Selector(fault) => write!(f, "in {source}, {fault}"),
            Flaw::Envelope(fault) => write!(f, "in {object}, {fault}"),
            Flaw::NotUnderstood => write!(f, "{source} has an operation that this fleetgate does not know"),
            Flaw::TooLarge => {
                f.write_str("the overrides give too many different outcomes to work them all out")
            }
        }
    }
}
