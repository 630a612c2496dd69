//! The flags of `fleetgate serve`.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::BoolishValueParser;

use super::logging;
use crate::cli::connection::namespace;
use crate::cli::settings::{LOOPS_HEADING, SettingsFlags};
use crate::hub::permissions::Duties;
use crate::rollout::mode::{Loops, Mode};
use crate::rollout::snapshot::{ApiList, Filter};
use crate::rules::Settings;
use crate::webhook::tls::{Files, Policy};
use crate::webhook::trust::{HUB_AGENT_GROUP, Trust};

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Args {
    /// Address for reviews, over TLS
    #[arg(long, env = "FLEETGATE_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:9443")]
    pub listen: SocketAddr,
    /// Address for /healthz, /readyz and /metrics, in plain HTTP
    #[arg(long, env = "FLEETGATE_OPS_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8080")]
    pub ops_listen: SocketAddr,
    /// Write both webhook configurations, pointing the API server at this https URL
    #[arg(long, env = "FLEETGATE_REGISTER_URL", value_name = "URL", value_parser = webhook_url)]
    pub register_url: Option<WebhookUrl>,
    /// Namespace of fleetgate's Secret and Leases
    #[arg(long, env = "FLEETGATE_NAMESPACE", value_name = "NS", default_value = "fleet-gate", value_parser = namespace)]
    pub namespace: String,
    /// Deny nothing, change nothing, fail open, and report what would have been refused
    #[arg(long, env = "FLEETGATE_OBSERVE", value_parser = BoolishValueParser::new(), conflicts_with = "loops")]
    observe: bool,
    /// For while a hub is being restored: hold every new run, accept bound bindings, and pause the loops
    #[arg(long, env = "FLEETGATE_RESTORING", value_parser = BoolishValueParser::new(), conflicts_with = "observe")]
    restoring: bool,
    /// A user whose writes are not validated, such as the hub agent (repeatable)
    #[arg(long, env = "FLEETGATE_TRUSTED_USER", value_name = "NAME", value_delimiter = ',')]
    trusted_user: Vec<String>,
    /// A group whose writes are not validated (repeatable; replaces the default; "" for none)
    #[arg(long, env = "FLEETGATE_TRUSTED_GROUP", value_name = "NAME", value_delimiter = ',', default_value = HUB_AGENT_GROUP)]
    trusted_group: Vec<String>,
    /// How long to go on serving after SIGTERM, while the Service stops sending here
    #[arg(long, env = "FLEETGATE_SHUTDOWN_DELAY", value_name = "DURATION", default_value = "5s", value_parser = duration::<0>)]
    pub shutdown_delay: Duration,
    /// The form of the log on standard error; RUST_LOG sets its level
    #[arg(long, env = "FLEETGATE_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    pub log_format: logging::Format,
    /// Serve this PEM certificate, in place of a self-managed one. It is reloaded when it changes
    #[arg(long, env = "FLEETGATE_TLS_CERT", value_name = "FILE", requires = "tls_key", help_heading = TLS)]
    tls_cert: Option<PathBuf>,
    /// The PEM key of --tls-cert
    #[arg(long, env = "FLEETGATE_TLS_KEY", value_name = "FILE", requires = "tls_cert", help_heading = TLS)]
    tls_key: Option<PathBuf>,
    /// Publish this PEM file as the caBundle for --tls-cert [default with --register-url: --tls-cert itself]
    #[arg(long, env = "FLEETGATE_TLS_CA", value_name = "FILE", requires = "tls_cert", help_heading = TLS)]
    tls_ca: Option<PathBuf>,
    /// How long a self-managed serving certificate lasts. Its CA lasts ten times as long
    #[arg(long, env = "FLEETGATE_CERT_LIFETIME", value_name = "DURATION", default_value = "2160h", value_parser = duration::<10>, help_heading = TLS)]
    cert_lifetime: Duration,
    /// Accept only clients with a certificate from a CA in this PEM file
    #[arg(long, env = "FLEETGATE_CLIENT_CA", value_name = "FILE", help_heading = TLS)]
    pub client_ca: Option<PathBuf>,
    #[command(flatten)]
    settings: SettingsFlags,
    /// How long the rolling loop gathers changes to selected objects before it takes a snapshot of them
    #[arg(long, env = "FLEETGATE_SNAPSHOT_DELAY", value_name = "DURATION", default_value = "5s", value_parser = duration::<1>, help_heading = LOOPS_HEADING)]
    pub snapshot_delay: Duration,
    /// How long a cluster may take before its rollout is stuck. Also how long a run waits for a deleted binding's
    /// replacement before it aborts, and for another controller before fleetgate takes the run back
    #[arg(long, env = "FLEETGATE_STUCK_AFTER", value_name = "DURATION", default_value = "5m", value_parser = duration::<1>, help_heading = LOOPS_HEADING)]
    pub stuck_after: Duration,
    /// The hub agent's flag of this name: APIs to leave out of snapshots
    #[arg(long, env = "FLEETGATE_SKIPPED_PROPAGATING_APIS", value_name = "APIS", help_heading = LOOPS_HEADING)]
    skipped_propagating_apis: Option<ApiList>,
    /// The hub agent's flag of this name: the only APIs to put into snapshots
    #[arg(long, env = "FLEETGATE_ALLOWED_PROPAGATING_APIS", value_name = "APIS", conflicts_with = "skipped_propagating_apis", help_heading = LOOPS_HEADING)]
    allowed_propagating_apis: Option<ApiList>,
    /// The hub agent's flag of this name: more namespaces whose content cannot be placed
    #[arg(long, env = "FLEETGATE_SKIPPED_PROPAGATING_NAMESPACES", value_name = "NAMES", help_heading = LOOPS_HEADING)]
    skipped_propagating_namespaces: Option<String>,
    /// The hub agent's flag of this name: leave PersistentVolumeClaims out of snapshots
    #[arg(long, env = "FLEETGATE_ENABLE_WORKLOAD", value_parser = BoolishValueParser::new(), help_heading = LOOPS_HEADING)]
    enable_workload: bool,
    /// How long after the leader dies another replica takes over
    #[arg(long, env = "FLEETGATE_LEASE_DURATION", value_name = "DURATION", default_value = "15s", value_parser = duration::<1>)]
    pub lease_duration: Duration,
}

const TLS: &str = "TLS";

#[derive(Clone)]
pub struct WebhookUrl {
    pub base: String,
    host: String,
}

impl Args {
    pub fn filter(&self) -> Filter {
        let namespaces = self.skipped_propagating_namespaces.iter().flat_map(|names| names.split([';', ',']));
        Filter {
            skipped_apis: self.skipped_propagating_apis.clone().unwrap_or_default(),
            allowed_apis: self.allowed_propagating_apis.clone().unwrap_or_default(),
            skipped_namespaces: namespaces.map(|name| name.trim().to_owned()).collect(),
            hub_runs_workloads: self.enable_workload,
        }
    }

    pub fn settings(&self) -> Settings {
        let mut settings = self.settings.settings();
        if self.observe {
            settings.mode = Mode::Observe;
        } else if self.restoring {
            settings.mode = Mode::Restore(settings.mode.loops());
        }
        settings
    }

    pub fn trust(&self, own_user: String) -> Trust {
        let named = |names: &[String]| names.iter().filter(|name| !name.is_empty()).cloned().collect();
        let own_user = (self.settings().mode.loops() != Loops::default()).then_some(own_user);
        Trust { users: named(&self.trusted_user), groups: named(&self.trusted_group), own_user }
    }

    pub fn duties(&self) -> Duties {
        let files = self.tls_files();
        Duties {
            registers: self.register_url.is_some(),
            loops: self.settings().mode.loops(),
            keeps_secret: files.is_none(),
            publishes_ca: files.is_none_or(|files| files.ca.is_some()),
        }
    }

    pub fn tls_files(&self) -> Option<Files> {
        let (certificate, key) = self.tls_cert.clone().zip(self.tls_key.clone())?;
        let ca = self.tls_ca.clone().or_else(|| self.register_url.as_ref().map(|_| certificate.clone()));
        Some(Files { certificate, key, ca })
    }

    pub fn certificate_policy(&self) -> anyhow::Result<Policy> {
        let service = format!("fleetgate.{}.svc", self.namespace);
        let hosts = self.register_url.iter().map(|url| url.host.clone()).chain([service]).collect();
        Ok(Policy { hosts, lifetime: self.cert_lifetime.try_into()? })
    }
}

fn webhook_url(text: &str) -> Result<WebhookUrl, String> {
    let uri: http::Uri = text.parse().map_err(|error| format!("{error}"))?;
    let host = uri.host().filter(|_| {
        uri.scheme_str() == Some("https") && uri.path() == "/" && !text.contains(['?', '#', '@'])
    });
    let host = host
        .ok_or("give an https URL without a path, such as https://127.0.0.1:9443")?
        .trim_matches(['[', ']']);
    let host =
        host.parse::<IpAddr>().map_or_else(|_| host.to_ascii_lowercase(), |address| address.to_string());
    Ok(WebhookUrl { base: text.trim_end_matches('/').to_owned(), host })
}

pub fn duration<const MIN_SECONDS: u64>(text: &str) -> Result<Duration, String> {
    let parsed =
        text.parse::<jiff::SignedDuration>().ok().and_then(|duration| Duration::try_from(duration).ok());
    let range = Duration::from_secs(MIN_SECONDS)..=Duration::from_hours(8760);
    parsed
        .filter(|duration| range.contains(duration))
        .ok_or_else(|| format!("give a duration from {MIN_SECONDS}s to 8760h, such as 90s or 5m"))
}
