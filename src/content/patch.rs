//! JSON patches as KubeFleet applies them. Unlike RFC 6902, it counts a negative index from a list's end.

use serde_json::Value;

use crate::api::PatchOp;

/// Where a path leaves the object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Miss {
    /// The start of the path, up to and with the first step that cannot be taken.
    pub path: String,
    pub kind: MissKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MissKind {
    Parent,
    Target,
    /// With the length of the list.
    Index(usize),
    /// What comes before is neither a mapping nor a list.
    InScalar,
}

pub fn steps(path: &str) -> Vec<String> {
    path.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect()
}

/// Whether writing at `outer` also writes `inner`.
pub fn covers(outer: &str, inner: &str) -> bool {
    inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Returns the value that was replaced or removed.
pub fn apply(object: &mut Value, op: PatchOp, path: &str, value: &Value) -> Result<Option<Value>, Miss> {
    let steps = steps(path);
    let miss =
        |at: usize, kind| Miss { path: path.split('/').take(at + 2).collect::<Vec<_>>().join("/"), kind };
    let Some((last, parents)) = steps.split_last() else { return Err(miss(0, MissKind::Target)) };

    let mut parent = object;
    for (at, step) in parents.iter().enumerate() {
        parent = match parent {
            Value::Object(fields) => {
                fields.get_mut(step).filter(|it| !it.is_null()).ok_or_else(|| miss(at, MissKind::Parent))?
            }
            Value::Array(items) => {
                let index =
                    position(step, items.len()).ok_or_else(|| miss(at, MissKind::Index(items.len())))?;
                &mut items[index]
            }
            _ => return Err(miss(at, MissKind::InScalar)),
        };
    }
    write(parent, op, last, value).map_err(|kind| miss(parents.len(), kind))
}

fn write(parent: &mut Value, op: PatchOp, step: &str, value: &Value) -> Result<Option<Value>, MissKind> {
    match (parent, op) {
        (Value::Object(fields), _) if op != PatchOp::Add && !fields.contains_key(step) => {
            Err(MissKind::Target)
        }
        (Value::Object(fields), PatchOp::Remove) => Ok(fields.remove(step)),
        (Value::Object(fields), _) => Ok(fields.insert(step.into(), value.clone())),
        (Value::Array(items), PatchOp::Add) => {
            let index = if step == "-" { Some(items.len()) } else { position(step, items.len() + 1) };
            items.insert(index.ok_or(MissKind::Index(items.len()))?, value.clone());
            Ok(None)
        }
        (Value::Array(items), _) => {
            let index = position(step, items.len()).ok_or(MissKind::Index(items.len()))?;
            Ok(Some(match op {
                PatchOp::Remove => items.remove(index),
                _ => std::mem::replace(&mut items[index], value.clone()),
            }))
        }
        _ => Err(MissKind::InScalar),
    }
}

fn position(step: &str, slots: usize) -> Option<usize> {
    let index: isize = step.parse().ok()?;
    let from = if index < 0 { slots } else { 0 };
    from.checked_add_signed(index).filter(|&index| index < slots)
}
