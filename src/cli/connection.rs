//! kubectl's flags for reaching a hub with the user's own credentials.

use std::ffi::OsString;
use std::path::PathBuf;

use super::terminal;
use crate::api::names;
use crate::hub::Hub;

const HEADING: &str = "Connection";

#[derive(clap::Args)]
pub struct Connection {
    /// The hub's kubeconfig [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    context: Option<String>,
    /// Work on the namespaced objects of this namespace
    #[arg(short, long, value_name = "NS", value_parser = namespace, help_heading = HEADING)]
    pub namespace: Option<String>,
    /// Act as this user
    #[arg(long = "as", value_name = "USER", help_heading = HEADING)]
    as_user: Option<String>,
    /// Act as a member of this group (repeatable)
    #[arg(long, value_name = "GROUP", requires = "as_user", help_heading = HEADING)]
    as_group: Vec<String>,
}

impl Connection {
    pub async fn hub(&self) -> anyhow::Result<Hub> {
        let mut config = Hub::config(self.kubeconfig.as_deref(), self.context.as_deref()).await?;
        if self.as_user.is_some() {
            config.auth_info.impersonate.clone_from(&self.as_user);
            config.auth_info.impersonate_groups = Some(self.as_group.clone());
        }
        Ok(Hub::with_config(config)?.showing_warnings(terminal::warn))
    }

    /// The flags that a suggested command needs to reach the same hub.
    pub fn flags(&self) -> String {
        let path = self.kubeconfig.as_ref().map(|path| path.to_string_lossy());
        let flags = [("kubeconfig", path.as_deref()), ("context", self.context.as_deref())];
        let given = flags.into_iter().filter_map(|(flag, value)| Some((flag, value?)));
        given.map(|(flag, value)| format!(" --{flag} {}", crate::text::shell_word(value))).collect()
    }
}

pub fn namespace(text: &str) -> Result<String, &'static str> {
    names::is_dns_label(text)
        .then(|| text.to_owned())
        .ok_or("a namespace has at most 63 lower-case letters, digits and dashes")
}

/// kubectl takes these flags before the command too, so they are moved behind it.
pub fn after_command(mut words: Vec<OsString>) -> Vec<OsString> {
    const FLAGS: [&str; 6] = ["-n", "--namespace", "--kubeconfig", "--context", "--as", "--as-group"];
    let mut command = 1;
    while let Some(word) = words.get(command).and_then(|word| word.to_str()) {
        match word.split_once('=') {
            Some((flag, _)) if FLAGS.contains(&flag) => command += 1,
            None if FLAGS.contains(&word) => command += 2,
            _ => break,
        }
    }
    words.get_mut(1..=command).into_iter().for_each(|leading| leading.rotate_right(1));
    words
}
