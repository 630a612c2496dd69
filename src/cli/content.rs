//! How the commands read content: the flags that say what the hub agent does, and the user's own rights.

pub use crate::hub::preview::HubContent;

use crate::content::Envelopes;
use crate::hub::{Hub, settings};
use crate::release::snapshot::{ApiList, Filter};
use crate::rules::Settings;

const HEADING: &str = "The hub agent";

#[derive(clap::Args)]
pub struct ContentFlags {
    /// What its overrides patch when objects come in an envelope [default: as the server is told]
    #[arg(long, env = "FLEETGATE_ENVELOPE_OVERRIDES", value_name = "WHAT", help_heading = HEADING)]
    envelope_overrides: Option<EnvelopeFlag>,
    /// Its flag of this name: APIs to leave out of snapshots
    #[arg(long, env = "FLEETGATE_SKIPPED_PROPAGATING_APIS", value_name = "APIS")]
    #[arg(help_heading = HEADING)]
    skipped_propagating_apis: Option<ApiList>,
    /// Its flag of this name: the only APIs to put into snapshots
    #[arg(long, env = "FLEETGATE_ALLOWED_PROPAGATING_APIS", value_name = "APIS")]
    #[arg(conflicts_with = "skipped_propagating_apis", help_heading = HEADING)]
    allowed_propagating_apis: Option<ApiList>,
    /// Its flag of this name: more namespaces whose content cannot be placed
    #[arg(long, env = "FLEETGATE_SKIPPED_PROPAGATING_NAMESPACES", value_name = "NAMES")]
    #[arg(help_heading = HEADING)]
    skipped_propagating_namespaces: Option<String>,
    /// Its flag of this name: leave PersistentVolumeClaims out of snapshots
    #[arg(long, env = "FLEETGATE_ENABLE_WORKLOAD", help_heading = HEADING)]
    enable_workload: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum EnvelopeFlag {
    /// The envelope, as up to KubeFleet v0.3.1
    Wrapper,
    /// The objects inside, as after v0.3.1
    Contents,
}

impl ContentFlags {
    pub fn envelopes(&self) -> Option<Envelopes> {
        Some(match self.envelope_overrides? {
            EnvelopeFlag::Wrapper => Envelopes::Wrapper,
            EnvelopeFlag::Contents => Envelopes::Contents,
        })
    }

    /// The server's, as far as the hub tells them, and otherwise guard mode's.
    pub async fn settings(&self, hub: &Hub) -> Settings {
        let stated = settings::read(hub).await.unwrap_or_default();
        Settings { envelopes: self.envelopes().or(stated.envelopes), ..stated }
    }

    pub fn filter(&self) -> Filter {
        let namespaces = self.skipped_propagating_namespaces.iter().flat_map(|names| names.split([';', ',']));
        Filter {
            skipped_apis: self.skipped_propagating_apis.clone().unwrap_or_default(),
            allowed_apis: self.allowed_propagating_apis.clone().unwrap_or_default(),
            skipped_namespaces: namespaces.map(|name| name.trim().to_owned()).collect(),
            hub_runs_workloads: self.enable_workload,
        }
    }
}

impl From<&ContentFlags> for Filter {
    fn from(flags: &ContentFlags) -> Self {
        flags.filter()
    }
}
