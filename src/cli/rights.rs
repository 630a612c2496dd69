//! When a command fails for want of one permission, names every one that it lacks.

use super::connection::Connection;
use crate::api::{Key, Kind};
use crate::hub;
use crate::hub::access::Right::{self, On, OnStatus};
use crate::hub::access::lacking_near;

const TO_FIND: [Right; 3] = [On("get", Kind::Placement), On("get", Kind::Run), On("list", Kind::Run)];

pub const TO_SEE: &[Right] = &[
    On("list", Kind::Placement),
    On("list", Kind::Strategy),
    On("get", Kind::Approval),
    On("list", Kind::Binding),
];
pub const TO_START: &[Right] = &[On("create", Kind::Run), On("patch", Kind::Run)];
pub const TO_STOP: &[Right] = &[On("patch", Kind::Run)];
pub const TO_ANSWER: &[Right] = &[On("get", Kind::Approval), OnStatus(Kind::Approval)];
pub const TO_PLAN: &[Right] = &[
    On("list", Kind::Placement),
    On("list", Kind::Strategy),
    On("list", Kind::Binding),
    On("list", Kind::PolicySnapshot),
    On("list", Kind::ResourceSnapshot),
    On("list", Kind::MemberCluster),
    On("list", Kind::RolloutPolicy),
];

/// A failure that more permissions would cure.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Forbidden(pub String);

pub async fn named<T>(
    connection: &Connection,
    rights: &[Right],
    command: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    let error = match command.await {
        Err(error) if error.chain().any(is_forbidden) => error,
        outcome => return outcome,
    };
    let hub = connection.hub().await?;
    let own = Some(hub.default_namespace()).filter(|namespace| *namespace != "default");
    let near =
        Key { namespace: connection.namespace.as_deref().or(own).map(Into::into), name: String::new() };
    match lacking_near(&hub, &near, &[&TO_FIND, rights].concat()).await {
        Ok(lacking) if !lacking.is_empty() => {
            anyhow::bail!(
                "{error:#}\nOf the permissions that this command uses, you lack:\n  {}",
                lacking.join("\n  ")
            )
        }
        _ => Err(error),
    }
}

fn is_forbidden(cause: &(dyn std::error::Error + 'static)) -> bool {
    cause.is::<Forbidden>() || cause.downcast_ref::<hub::Error>().is_some_and(hub::Error::is_forbidden)
}
