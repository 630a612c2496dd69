//! `fleetgate serve`.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anstream::{AutoStream, ColorChoice};
use clap::builder::BoolishValueParser;
use clap::error::ErrorKind;
use clap::{Arg, ArgAction};
use tracing_subscriber::EnvFilter;

use super::connection::{Connection, namespace};
use super::settings::{LOOPS_HEADING, SettingsFlags};
use crate::hub::Hub;
use crate::rollout::mode::{Loops, Mode};
use crate::server::{self, Options};
use crate::webhook::tls::{Files, Terms};
use crate::webhook::trust::{HUB_AGENT_GROUP, Trust};

#[derive(clap::Args)]
#[command(args_override_self = true, mut_args = with_optional_value)]
pub struct Args {
    /// Address for reviews, over TLS. `[::]:PORT` is every IPv6 and IPv4 address
    #[arg(long, env = "FLEETGATE_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:9443")]
    listen: SocketAddr,
    /// Address for /healthz, /readyz and /metrics, in plain HTTP
    #[arg(long, env = "FLEETGATE_OPS_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8080")]
    ops_listen: SocketAddr,
    /// Write both webhook configurations, pointing the API server at this https URL
    #[arg(long, env = "FLEETGATE_REGISTER_URL", value_name = "URL", value_parser = webhook_url)]
    register_url: Option<WebhookUrl>,
    /// Namespace of fleetgate's Secret and Leases
    #[arg(long, env = "FLEETGATE_NAMESPACE", value_name = "NS", default_value = "fleet-gate")]
    #[arg(value_parser = namespace)]
    namespace: String,
    /// Deny nothing, change nothing, fail open, and report what would have been refused
    #[arg(long, env = "FLEETGATE_OBSERVE")]
    observe: bool,
    /// For while a hub is being restored: hold every new run, accept bound bindings, and pause the loops
    #[arg(long, env = "FLEETGATE_RESTORING")]
    restoring: bool,
    /// A user whose writes are not validated, such as the hub agent (repeatable)
    #[arg(long, env = "FLEETGATE_TRUSTED_USER", value_name = "NAME", value_delimiter = ',')]
    trusted_user: Vec<String>,
    /// A group whose writes are not validated (repeatable; replaces the default; "" for none)
    #[arg(long, env = "FLEETGATE_TRUSTED_GROUP", value_name = "NAME", value_delimiter = ',')]
    #[arg(default_value = HUB_AGENT_GROUP)]
    trusted_group: Vec<String>,
    /// How long to go on serving after SIGTERM, while the Service stops sending here
    #[arg(long, env = "FLEETGATE_SHUTDOWN_DELAY", value_name = "DURATION", default_value = "5s")]
    #[arg(value_parser = duration::<0>)]
    shutdown_delay: Duration,
    /// The form of the log on standard error; RUST_LOG sets its level
    #[arg(long, env = "FLEETGATE_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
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
    #[arg(long, env = "FLEETGATE_CERT_LIFETIME", value_name = "DURATION", default_value = "2160h")]
    #[arg(value_parser = duration::<10>, help_heading = TLS)]
    cert_lifetime: Duration,
    /// Accept only clients with a certificate from a CA in this PEM file
    #[arg(long, env = "FLEETGATE_CLIENT_CA", value_name = "FILE", help_heading = TLS)]
    client_ca: Option<PathBuf>,
    #[command(flatten)]
    settings: SettingsFlags,
    /// How long the rolling loop gathers changes to selected objects before it takes a snapshot of them
    #[arg(long, env = "FLEETGATE_SNAPSHOT_DELAY", value_name = "DURATION", default_value = "5s")]
    #[arg(value_parser = duration::<1>, help_heading = LOOPS_HEADING)]
    snapshot_delay: Duration,
    /// How long nothing must have changed before an automatic run starts
    #[arg(long, env = "FLEETGATE_QUIET_PERIOD", value_name = "DURATION", default_value = "10s")]
    #[arg(value_parser = duration::<1>, help_heading = LOOPS_HEADING)]
    quiet_period: Duration,
    /// How long a cluster may take before its rollout is stuck. Also how long a run waits for a deleted
    /// binding's replacement before it aborts, and for another controller before fleetgate takes the run back
    #[arg(long, env = "FLEETGATE_STUCK_AFTER", value_name = "DURATION", default_value = "5m")]
    #[arg(value_parser = duration::<1>, help_heading = LOOPS_HEADING)]
    stuck_after: Duration,
    /// How long after the leader dies another replica takes over
    #[arg(long, env = "FLEETGATE_LEASE_DURATION", value_name = "DURATION", default_value = "15s")]
    #[arg(value_parser = duration::<1>)]
    lease_duration: Duration,
}

/// Lets a switch be written `--name=true` or `--name=false` too, as charts write those of Go programs.
fn with_optional_value(flag: Arg) -> Arg {
    if !matches!(flag.get_action(), ArgAction::SetTrue) {
        return flag;
    }
    flag.action(ArgAction::Set)
        .value_parser(BoolishValueParser::new())
        .value_name("BOOL")
        .num_args(0..=1)
        .require_equals(true)
        .default_value("false")
        .default_missing_value("true")
        .hide_default_value(true)
        .hide_possible_values(true)
}

const TLS: &str = "TLS";

#[derive(Clone)]
struct WebhookUrl {
    base: String,
    host: String,
}

pub async fn run(args: Args, connection: Connection) -> anyhow::Result<ExitCode> {
    // clap's `conflicts_with` would refuse --observe=false too.
    if args.observe && (args.restoring || args.settings.settings().mode.loops() != Loops::default()) {
        let conflict =
            "--observe changes nothing, so it cannot be used with --loops, --auto-release or --restoring\n";
        clap::Error::raw(ErrorKind::ArgumentConflict, conflict).exit();
    }
    start_logging(args.log_format);
    server::run(Hub::with_config(connection.config().await?)?, options(args)?).await?;
    Ok(ExitCode::SUCCESS)
}

fn options(args: Args) -> anyhow::Result<Options> {
    let mut settings = args.settings.settings();
    if args.observe {
        settings.mode = Mode::Observe;
    } else if args.restoring {
        settings.mode = Mode::Restore(settings.mode.loops());
    }
    let named = |names: Vec<String>| names.into_iter().filter(|name| !name.is_empty()).collect();
    let service = format!("fleetgate.{}.svc", args.namespace);
    let hosts = args.register_url.iter().map(|url| url.host.clone()).chain([service]).collect();
    let ca = if args.register_url.is_some() { args.tls_ca.or(args.tls_cert.clone()) } else { args.tls_ca };
    Ok(Options {
        listen: args.listen,
        ops_listen: args.ops_listen,
        register_url: args.register_url.map(|url| url.base),
        namespace: args.namespace,
        settings,
        trust: Trust { users: named(args.trusted_user), groups: named(args.trusted_group), own_user: None },
        tls_files: args.tls_cert.zip(args.tls_key).map(|(certificate, key)| Files { certificate, key, ca }),
        certificate_terms: Terms { hosts, lifetime: args.cert_lifetime.try_into()? },
        client_ca: args.client_ca,
        endpoints: args.settings.endpoints_file(),
        filter: args.settings.content.filter(),
        shutdown_delay: args.shutdown_delay,
        snapshot_delay: args.snapshot_delay,
        quiet_period: args.quiet_period,
        stuck_after: args.stuck_after,
        lease_duration: args.lease_duration,
    })
}

fn webhook_url(text: &str) -> Result<WebhookUrl, String> {
    let uri: http::Uri = text.parse().map_err(|error| format!("{error}"))?;
    let is_bare = uri.scheme_str() == Some("https") && uri.path() == "/" && !text.contains(['?', '#', '@']);
    let host = match uri.host() {
        Some(host) if is_bare => host.trim_matches(['[', ']']),
        _ => return Err("give an https URL without a path, such as https://127.0.0.1:9443".into()),
    };
    let host =
        host.parse::<IpAddr>().map_or_else(|_| host.to_ascii_lowercase(), |address| address.to_string());
    Ok(WebhookUrl { base: text.trim_end_matches('/').to_owned(), host })
}

pub fn duration<const MIN_SECONDS: u64>(text: &str) -> Result<Duration, String> {
    let range = Duration::from_secs(MIN_SECONDS)..=Duration::from_hours(8760);
    match text.parse::<jiff::SignedDuration>().map(Duration::try_from) {
        Ok(Ok(duration)) if range.contains(&duration) => Ok(duration),
        _ => Err(format!("give a duration from {MIN_SECONDS}s to 8760h, such as 90s or 5m")),
    }
}

/// These stay off whatever is asked for. kube quotes response bodies, which may be Secrets, and the others
/// name the hosts of sources and sinks. Each stands for every target that begins with it.
const MUTED: [&str; 4] = ["kube", "reqwest", "hyper", "rustls"];

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

/// Logs go to standard error.
fn start_logging(format: LogFormat) {
    let wanted = std::env::var("RUST_LOG").unwrap_or_else(|_| "warn,fleetgate=info".into());
    let is_muted = |directive: &str| MUTED.iter().any(|target| directive.trim_start().starts_with(target));
    let directives = wanted.split(',').filter(|directive| !is_muted(directive)).map(str::to_owned);
    let directives: Vec<_> = directives.chain(MUTED.map(|target| format!("{target}=off"))).collect();
    let filter = EnvFilter::new(directives.join(","));
    let logs =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    match format {
        LogFormat::Text => {
            logs.with_ansi(AutoStream::choice(&std::io::stderr()) != ColorChoice::Never).init()
        }
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Serve {
        #[command(flatten)]
        args: Args,
    }

    #[test]
    fn a_switch_is_bare_or_has_a_value() {
        let switches = |suffix: &str| {
            let flags = ["observe", "restoring", "enable-workload"].map(|name| format!("--{name}{suffix}"));
            let args = Serve::try_parse_from(["serve".to_owned()].iter().chain(&flags))?.args;
            Ok([args.observe, args.restoring, args.settings.content.filter().hub_runs_workloads])
        };
        for (suffix, wanted) in [("", Ok(true)), ("=true", Ok(true)), ("=false", Ok(false))] {
            assert_eq!(switches(suffix).map_err(|error: clap::Error| error.kind()), wanted.map(|on| [on; 3]));
        }
        assert_eq!(switches("=maybe").unwrap_err().kind(), ErrorKind::ValueValidation);
        assert!(!Serve::parse_from(["serve"]).args.settings.content.filter().hub_runs_workloads);
    }
}
