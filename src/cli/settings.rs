//! The flags that verdicts depend on, which `serve` shares with the commands that predict its verdicts.

use std::path::PathBuf;

use jiff::SignedDuration;

use super::content::ContentFlags;
use crate::hub::Hub;
use crate::outside::EndpointsFile;
use crate::release::freshness::SnapshotInterval;
use crate::rollout::mode::{Loops, Mode, RollingScope};
use crate::rules::{EndpointNames, Level, Rule, Settings};

pub const LOOPS_HEADING: &str = "Loops";

#[derive(clap::Args)]
#[command(next_help_heading = None)]
pub struct SettingsFlags {
    /// Change a rule's level on the server (repeatable; `fleetgate explain` lists the rules)
    #[arg(long, env = "FLEETGATE_RULE", value_name = "ID=deny|warn|off", value_delimiter = ',')]
    #[arg(value_parser = rule_level)]
    rule: Vec<(Rule, Level)>,
    /// The loops with which the server drives rollouts in place of KubeFleet's controllers
    #[arg(long, env = "FLEETGATE_LOOPS", value_name = "LOOP", value_delimiter = ',')]
    #[arg(help_heading = LOOPS_HEADING)]
    loops: Vec<LoopFlag>,
    /// The server releases each change of a placement that has the annotation fleetgate.dev/auto-release
    #[arg(long, env = "FLEETGATE_AUTO_RELEASE", help_heading = LOOPS_HEADING)]
    auto_release: bool,
    /// Which placements the rolling loop takes
    #[arg(long, env = "FLEETGATE_ROLLING_SCOPE", value_name = "SCOPE", default_value = "annotated")]
    #[arg(help_heading = LOOPS_HEADING)]
    rolling_scope: ScopeFlag,
    /// The operator's file of metric sources and notification sinks. The server takes up changes to it
    #[arg(long, env = "FLEETGATE_ENDPOINTS", value_name = "FILE", value_parser = endpoints)]
    endpoints: Option<(PathBuf, EndpointNames)>,
    /// In guard mode, the hub agent's --resource-snapshot-creation-minimum-interval [default: 30s]
    #[arg(long, env = "FLEETGATE_SNAPSHOT_INTERVAL", value_name = "DURATION", value_parser = snapshot_interval)]
    snapshot_interval: Option<SnapshotInterval>,
    #[command(flatten)]
    pub content: ContentFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum LoopFlag {
    /// Staged update runs. Start the hub agent with --enable-staged-update-run-apis=false
    Staged,
    /// Rolling updates of the placements in --rolling-scope
    Rolling,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ScopeFlag {
    /// External placements with the annotation fleetgate.dev/rolling-update
    Annotated,
    /// RollingUpdate placements too. Only for a hub where KubeFleet's rollout controller does not run
    All,
}

impl SettingsFlags {
    /// Those that the hub's server states, with the flags in their place.
    pub async fn over(&self, hub: &Hub) -> Settings {
        let given = self.settings();
        let mut settings = self.content.settings(hub).await;
        settings.levels.extend(given.levels);
        settings.snapshot_interval = self.snapshot_interval.unwrap_or(settings.snapshot_interval);
        settings.endpoints = given.endpoints.or(settings.endpoints);
        let stated = settings.mode.loops();
        let loops = if self.loops.is_empty() { stated } else { given.mode.loops() };
        let loops = Loops { auto_release: self.auto_release || stated.auto_release, ..loops };
        if !self.loops.is_empty() || self.auto_release {
            settings.mode = Mode::Enforce(loops);
        }
        settings
    }

    pub fn settings(&self) -> Settings {
        let scope = match self.rolling_scope {
            ScopeFlag::Annotated => RollingScope::Annotated,
            ScopeFlag::All => RollingScope::All,
        };
        let loops = Loops {
            staged: self.loops.contains(&LoopFlag::Staged),
            rolling: self.loops.contains(&LoopFlag::Rolling).then_some(scope),
            auto_release: self.auto_release,
        };
        Settings {
            mode: Mode::Enforce(loops),
            levels: self.rule.iter().copied().collect(),
            envelopes: self.content.envelopes(),
            endpoints: self.endpoints.as_ref().map(|(_, names)| names.clone()),
            snapshot_interval: self.snapshot_interval.unwrap_or_default(),
        }
    }

    pub fn endpoints_file(&self) -> Option<PathBuf> {
        self.endpoints.as_ref().map(|(path, _)| path.clone())
    }
}

fn endpoints(path: &str) -> Result<(PathBuf, EndpointNames), String> {
    Ok((path.into(), EndpointsFile::read(path.as_ref())?.names()))
}

fn snapshot_interval(text: &str) -> Result<SnapshotInterval, String> {
    let interval = text.parse::<SignedDuration>().ok().filter(|it| (0..=600).contains(&it.as_secs()));
    interval.map(SnapshotInterval).ok_or_else(|| "give a duration from 0s to 10m, such as 30s".into())
}

fn rule_level(text: &str) -> Result<(Rule, Level), String> {
    let (id, level) = text.trim().split_once('=').unwrap_or((text, ""));
    let rule = id.parse()?;
    let level = [Level::Deny, Level::Warn, Level::Off].into_iter().find(|known| known.to_string() == level);
    Ok((rule, level.ok_or_else(|| format!("write {id}=deny, {id}=warn or {id}=off"))?))
}
