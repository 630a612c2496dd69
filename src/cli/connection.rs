//! kubectl's flags for reaching a hub with the user's own credentials.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use crate::api::names;
use crate::hub::Hub;

const HEADING: &str = "Connection";
const PATIENCE_WITH_API_SERVER: Duration = Duration::from_secs(300);

// They are global, because kubectl takes them before its command too.
#[derive(clap::Args)]
pub struct Connection {
    /// The hub's kubeconfig [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE", global = true, help_heading = HEADING)]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME", global = true, help_heading = HEADING)]
    context: Option<String>,
    /// Work on the namespaced objects of this namespace
    #[arg(short, long, value_name = "NS", value_parser = namespace, global = true, help_heading = HEADING)]
    pub namespace: Option<String>,
    /// Act as this user
    #[arg(long = "as", value_name = "USER", global = true, help_heading = HEADING)]
    as_user: Option<String>,
    /// Act as a member of this group (repeatable)
    #[arg(long, value_name = "GROUP", global = true, help_heading = HEADING)]
    as_group: Vec<String>,
}

impl Connection {
    pub async fn config(&self) -> anyhow::Result<kube::Config> {
        // clap's `requires` does not see across the command.
        anyhow::ensure!(self.as_user.is_some() || self.as_group.is_empty(), "--as-group needs --as too");
        let mut config = Hub::config(self.kubeconfig.as_deref(), self.context.as_deref()).await?;
        if self.as_user.is_some() {
            config.auth_info.impersonate.clone_from(&self.as_user);
            config.auth_info.impersonate_groups = Some(self.as_group.clone());
        }
        Ok(config)
    }

    pub async fn hub(&self) -> anyhow::Result<Hub> {
        Ok(self.impatient_hub().await?.with_patience(PATIENCE_WITH_API_SERVER))
    }

    /// For a command that is to report an API server which asks it to wait.
    pub async fn impatient_hub(&self) -> anyhow::Result<Hub> {
        Ok(Hub::with_config(self.config().await?)?.showing_warnings(super::changes::warn))
    }

    /// The flags that a suggested command needs to reach the same hub as the same user.
    pub fn flags(&self) -> String {
        let path = self.kubeconfig.as_ref().map(|path| path.to_string_lossy());
        let flags = [
            ("kubeconfig", path.as_deref()),
            ("context", self.context.as_deref()),
            ("as", self.as_user.as_deref()),
        ];
        let given = flags.into_iter().filter_map(|(flag, value)| Some((flag, value?)));
        let given = given.chain(self.as_group.iter().map(|group| ("as-group", group.as_str())));
        given.map(|(flag, value)| format!(" --{flag} {}", crate::text::shell_word(value))).collect()
    }
}

pub fn namespace(text: &str) -> Result<String, &'static str> {
    let syntax = "a namespace has at most 63 lower-case letters, digits and dashes";
    if names::is_dns_label(text) { Ok(text.to_owned()) } else { Err(syntax) }
}

/// kube refuses an empty entry in NO_PROXY, which `NO_PROXY=$NO_PROXY,host` makes and kubectl ignores. A
/// process cannot safely change its own environment, so this one starts again with a tidy one.
pub fn drop_empty_proxy_exemptions() {
    let tidied: Vec<_> = ["NO_PROXY", "no_proxy"]
        .into_iter()
        .filter_map(|name| {
            let list = std::env::var(name).ok()?;
            let tidy = list.split(',').filter(|entry| !entry.trim().is_empty()).collect::<Vec<_>>().join(",");
            (tidy != list).then_some((name, tidy))
        })
        .collect();
    let mut arguments = std::env::args_os();
    if !tidied.is_empty()
        && let (Ok(program), Some(name)) = (std::env::current_exe(), arguments.next())
    {
        // If this fails, kube's error names the variable.
        let _ = Command::new(program).arg0(name).args(arguments).envs(tidied).exec();
    }
}
