//! Commands that findings offer as the way out.

use crate::api::kind::Kind;
use crate::api::meta::Key;
use crate::api::run::RunState;

pub fn set_state(run: &Key, state: RunState) -> String {
    format!(
        r#"kubectl patch {} --type=merge -p '{{"spec":{{"state":"{state:?}"}}}}'"#,
        run.kubectl_args(Kind::Run)
    )
}

pub fn delete(kind: Kind, key: &Key) -> String {
    format!("kubectl delete {}", key.kubectl_args(kind))
}
