//! Starts a run of what is on the hub now under KubeFleet's controller, which may give it the last snapshot.
//!
//! The run is created in `Initialize`, and started only once its snapshot is seen to be the right one.

use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use jiff::Timestamp;
use tokio::time::sleep;

use super::changes::{self, Done, Options, silent};
use super::content::{ContentFlags, HubContent};
use super::target::Target;
use super::{new_run, terminal};
use crate::api::keys::PARENT_PLACEMENT;
use crate::api::{INITIALIZED, Key, Kind, ResourceSnapshot, Run, RunState, StoredRun, parse_index};
use crate::content::ContentCache;
use crate::hub::access::{Right, lacking_near};
use crate::hub::load::if_allowed;
use crate::hub::{self, Hub};
use crate::release::freshness::{self, Delay, MINIMUM_INTERVAL};
use crate::rollout::requests::NewRun;
use crate::rules::Rule;
use crate::text::quoted;

/// For a hub agent whose delays are longer than its defaults.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const PAUSE_BETWEEN_RUNS: Duration = Duration::from_secs(5);
const PATIENCE_WITH_CONTROLLER: Duration = Duration::from_secs(60);

struct Newest {
    index: u64,
    snapshot: ResourceSnapshot,
    /// Whether it holds what the placement selects now. `None` if the user may not read that.
    is_current: Option<bool>,
}

impl Newest {
    async fn read(target: &Target, flags: &ContentFlags) -> anyhow::Result<Option<Self>> {
        let model = target.model.seen();
        let stored =
            if_allowed(target.hub.list_labelled::<ResourceSnapshot>(&model.key, PARENT_PLACEMENT).await)?;
        let masters = stored.into_iter().flatten().filter(|it| it.hash().is_some());
        let newest = masters.filter_map(|it| Some((it.index()?, it))).max_by_key(|(index, _)| *index);
        let Some((index, snapshot)) = newest else { return Ok(None) };
        let compare = |content: &ContentCache| {
            let stored = content.snapshot(&model.key, index);
            let selected = content.selected(model.placement()?);
            Some(stored.ok()?.is_like(selected.ok()?))
        };
        Ok(Some(Self {
            index,
            snapshot,
            is_current: HubContent::new(&target.hub, flags).resolve(compare).await,
        }))
    }

    fn delay(&self, at: Timestamp) -> Option<Delay> {
        freshness::delay(&self.snapshot, at)
    }

    /// Whether an initialized run has this snapshot, and that is no older than what the hub had at its creation.
    fn is_what_was_meant(&self, run: &Run) -> bool {
        let created = run.metadata.creation_timestamp.unwrap_or_default();
        let was_made_since = self.snapshot.metadata.creation_timestamp.is_some_and(|made| made >= created);
        let was_delayed = matches!(self.delay(created), Some(Delay::Until(_)));
        parse_index(run.snapshot_index()) == Some(self.index)
            && (was_made_since || self.is_current.unwrap_or(!was_delayed))
    }
}

pub async fn create(
    target: &Target,
    mut new: NewRun<'_>,
    options: &Options,
    flags: &ContentFlags,
) -> anyhow::Result<Vec<Done>> {
    let mut newest = match Newest::read(target, flags).await? {
        Some(newest) if newest.is_current == Some(true) => {
            // Naming it spares the run a warning that does not apply.
            if newest.delay(Timestamp::now()).is_some() {
                new.proposed.spec.resource_snapshot_index = newest.index.to_string();
            }
            return new_run::create(target, &new, options).await;
        }
        Some(_) if options.dry_run => {
            let hub = target.hub.dry_run().showing_warnings(warn_unless_of_last_snapshot);
            new_run::create_dry_run(&hub, &new).await?;
            let stopped = new_run::stop_replaced(target, &hub, &new).await?;
            return Ok(stopped
                .into_iter()
                .chain([Done::new(Kind::Run, new.proposed.key, "started")])
                .collect());
        }
        Some(newest) => newest,
        None => {
            // For a user who may not list snapshots: only a run makes one.
            let last = target.model.seen().runs.iter().filter_map(StoredRun::created).max();
            if let Some(last) =
                last.filter(|_| !target.model.has_all(Kind::ResourceSnapshot) && !options.dry_run)
            {
                wait_until(last + MINIMUM_INTERVAL + Duration::from_secs(2)).await;
            }
            return new_run::create(target, &new, options).await;
        }
    };
    let would_be_held = new_run::create_dry_run(&silent(&target.hub.dry_run()), &new).await?.hold().is_some();
    let may_start_later =
        lacking_near(&target.hub, &new.proposed.key, &[Right::On("patch", Kind::Run)]).await?.is_empty();
    let give_up = Instant::now() + LONGEST_WAIT;
    loop {
        if let Some(Delay::Until(end)) = newest.delay(Timestamp::now()) {
            wait_until(end).await;
        }
        if would_be_held || !may_start_later {
            return new_run::create(target, &new, options).await;
        }
        let run = initialize(target, &new).await?;
        newest = Newest::read(target, flags).await?.context("the placement's snapshots are gone")?;
        if newest.is_what_was_meant(&run) {
            return start(target, &new, run).await;
        }
        let stale = format!(
            "KubeFleet gave run {} snapshot {}, which is not what the hub has now",
            quoted(&new.proposed.key.name),
            run.snapshot_index()
        );
        discard(&target.hub, &new.proposed.key)
            .await
            .with_context(|| format!("{stale}. It was not started"))?;
        if Instant::now() > give_up {
            bail!(
                "{stale}, and has made no other in {LONGEST_WAIT:?}. No run was started. If the hub agent has flags \
                 that leave objects out, give them here too. To release that snapshot, add --snapshot {}",
                run.snapshot_index()
            );
        }
        terminal::warn(&format!("{stale}. Trying again"));
        sleep(PAUSE_BETWEEN_RUNS).await;
    }
}

/// The server has only the last snapshot to go by, and a real start would not release that.
fn warn_unless_of_last_snapshot(text: &str) {
    if !matches!(Rule::named_in(text), Some(Rule::RunStaleContent | Rule::RunRolledBack)) {
        terminal::warn(text);
    }
}

async fn wait_until(end: Timestamp) {
    if let Ok(left) = Duration::try_from(end.duration_since(Timestamp::now())) {
        let left = left.min(LONGEST_WAIT) + Duration::from_millis(200);
        terminal::warn(&format!(
            "waiting {} s, until KubeFleet makes a new snapshot for the next run",
            left.as_secs() + 1
        ));
        sleep(left).await;
    }
}

async fn initialize(target: &Target, new: &NewRun<'_>) -> anyhow::Result<Run> {
    let mut body = new.proposed.body();
    body["spec"]["state"] = serde_json::json!(RunState::Initialize);
    // Its warnings come when it is started, and are then about its real content.
    silent(&target.hub)
        .create::<Run>(&new.proposed.key, body)
        .await
        .map_err(|error| new_run::not_created(new, error))?;
    let name = quoted(&new.proposed.key.name);
    let status = target.command("status", &new.proposed.key.name);
    let run = poll(&target.hub, &new.proposed.key, |run| {
        run.is_none_or(|run| run.is_initialized() || run.is_finished())
    })
    .await;
    let run = run.with_context(|| {
        format!("run {name} is created, and not started. Is the hub agent up? See: {status}")
    })?;
    let run = run.with_context(|| format!("run {name} has just been deleted"))?;
    match run.status.conditions.get(INITIALIZED).filter(|_| run.is_finished()) {
        Some(failure) => bail!("KubeFleet could not initialize run {name}: {}", failure.message),
        None => Ok(run),
    }
}

async fn start(target: &Target, new: &NewRun<'_>, run: Run) -> anyhow::Result<Vec<Done>> {
    // A hold that someone has set meanwhile stays.
    let patch = |_: &Run| Ok(serde_json::json!({"spec": {"state": RunState::Run}}));
    let run = changes::change(&target.hub, run, hub::Target::Object, patch)
        .await
        .with_context(|| format!("run {} is created, and not started", quoted(&new.proposed.key.name)))?;
    let mut done = new_run::stop_replaced(target, &target.hub, new).await?;
    done.push(new_run::created(&run));
    Ok(done)
}

async fn discard(hub: &Hub, key: &Key) -> anyhow::Result<()> {
    while let Some(run) = hub.get_meta(Kind::Run, key).await?.filter(|run| !run.is_deleting()) {
        match hub.delete(Kind::Run, &run).await {
            Err(error) if !error.is_lost_race() => return Err(error.into()),
            _ => {}
        }
    }
    poll(hub, key, |run| run.is_none()).await.map(drop)
}

async fn poll(hub: &Hub, key: &Key, is_ready: impl Fn(Option<&Run>) -> bool) -> anyhow::Result<Option<Run>> {
    let began = Instant::now();
    loop {
        let run = hub.get::<Run>(key).await?;
        if is_ready(run.as_ref()) {
            return Ok(run);
        }
        anyhow::ensure!(
            began.elapsed() < PATIENCE_WITH_CONTROLLER,
            "no controller has acted on it in {PATIENCE_WITH_CONTROLLER:?}"
        );
        sleep((began.elapsed() / 4).clamp(Duration::from_millis(100), Duration::from_secs(2))).await;
    }
}
