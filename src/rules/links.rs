//! `fleetgate.dev/follows` and `fleetgate.dev/supersedes`, and the uids that are recorded for them.

use super::git::is_from_command;
use super::{Change, Context, Finding, Findings, Rule, Settings, fields, hold};
use crate::api::keys::{ALL_ACTIVE, FOLLOWS, RESTORES, SUPERSEDED_BY, SUPERSEDES, SUPERSEDES_UID};
use crate::api::{Link, Run, StoredRun};
use crate::content::Unavailable;
use crate::model::history::succession;
use crate::model::plan::progress::progress;
use crate::text::{did_you_mean, quoted};

/// The stored run that a new run names. A restored run's links were to runs that are gone.
pub fn named_run<'a>(run: &Run, link: Link, context: Context<'a>) -> Option<&'a StoredRun> {
    let name = run.metadata.annotation(link.request()).filter(|name| *name != run.metadata.name)?;
    if hold::is_restored(run, context.settings) { None } else { context.model.stored_run(name) }
}

pub fn supersedes_all(run: &Run, settings: &Settings) -> bool {
    run.metadata.annotation(SUPERSEDES) == Some(ALL_ACTIVE) && !hold::is_restored(run, settings)
}

/// What each of our records on a run should say after this write.
pub fn records(change: &Change<Run>, context: Context) -> [(&'static str, Option<String>); 3] {
    let stored = |key| change.old()?.metadata.annotation(key).map(str::to_owned);
    let [follows, supersedes] = Link::BOTH.map(|link| {
        let fresh = || match link {
            Link::Supersedes if supersedes_all(change.latest(), context.settings) => {
                let meant = succession::meant_by_all(change.latest(), context.model);
                Some(meant.iter().map(|run| &*run.metadata.uid).collect::<Vec<_>>().join(","))
                    .filter(|uids| !uids.is_empty())
            }
            _ => Some(succession::record(link, named_run(change.latest(), link, context)?, context.model)),
        };
        (link.record(), if change.old().is_some() { stored(link.record()) } else { fresh() })
    });
    // The leader adds to this one, so it is only put back when a write drops it.
    let written = change.old().and(change.latest().metadata.annotation(SUPERSEDED_BY)).map(str::to_owned);
    [follows, supersedes, (SUPERSEDED_BY, written.or_else(|| stored(SUPERSEDED_BY)))]
}

pub fn check(change: &Change<Run>, context: Context, out: &mut Findings) {
    let new = change.latest();
    check_superseded_by(change, context, out);
    match change.old() {
        Some(old) => check_kept(old, new, out),
        None if hold::is_restored(new, context.settings) => check_unrecorded(new, out),
        None => {
            check_new(new, Link::Follows, context, out);
            if supersedes_all(new, context.settings) {
                check_all_superseded(new, context, out);
            } else {
                check_new(new, Link::Supersedes, context, out);
            }
        }
    }
    let has_to_wait =
        change.activated().is_some() && succession::runs_ahead(new, context.model).next().is_some();
    let asks = change.old().is_none()
        && new.metadata.annotation(FOLLOWS).is_some()
        && (new.hold().is_none() || new.is_starting());
    if !context.settings.mode.drives_runs() && (asks || has_to_wait) {
        let (link, other) = if is_from_command(&new.metadata) && change.old().is_none() {
            ("--follow", "--supersede")
        } else {
            ("the annotation", SUPERSEDES)
        };
        let message = format!(
            "KubeFleet's run controller drives runs on this hub, and would let this one overtake. \
             Create it without {link} once the other has ended, use {other}, \
             or run fleetgate with --loops staged"
        );
        out.add(Rule::RunFollowsNeedsLoop, fields::annotation(FOLLOWS), message);
    }
}

fn check_kept(old: &Run, new: &Run, out: &mut Findings) {
    for key in Link::BOTH.into_iter().flat_map(|link| [link.request(), link.record()]).chain([RESTORES]) {
        let was = old.metadata.annotation(key);
        if was != new.metadata.annotation(key) {
            let had = was.map_or("without it".to_owned(), |was| format!("with {}", quoted(was)));
            let message = format!(
                "this annotation is set when a run is created, and this one was created {had}. \
                 Create a new run"
            );
            out.add(Rule::RunLinkChange, fields::annotation(key), message);
        }
    }
}

fn check_unrecorded(run: &Run, out: &mut Findings) {
    for link in Link::BOTH.into_iter().filter(|link| run.metadata.annotation(link.record()).is_some()) {
        out.push(misrecorded(Rule::RunLinkRecord, link.record()));
    }
}

pub fn misrecorded(rule: Rule, key: &str) -> Finding {
    let message = "this is fleetgate's record, and it does not match what is stored. Leave it out, and try \
                   again. If that fails too, fleetgate's mutating webhook is not running";
    Finding::new(rule, fields::annotation(key), message)
}

fn check_new(run: &Run, link: Link, context: Context, out: &mut Findings) {
    let meta = &run.metadata;
    let model = context.model;
    let named = named_run(run, link, context);
    let recorded: Vec<&str> = meta.annotation_list(link.record()).collect();
    // A run further ahead may end between mutation and validation, so the record may list more than it needs.
    let is_true = named.map_or(meta.annotation(link.record()).is_none(), |named| {
        let further = |uid: &&str| {
            link == Link::Follows
                && named.metadata().annotation_list(link.record()).any(|known| known == *uid)
        };
        let needed = succession::record(link, named, model);
        recorded.first().copied() == needed.split(',').next()
            && recorded.iter().skip(1).all(further)
            && needed.split(',').all(|uid| recorded.contains(&uid))
    });
    if !is_true {
        out.push(misrecorded(Rule::RunLinkRecord, link.record()));
    }
    let Some(name) = meta.annotation(link.request()) else { return };
    let field = fields::annotation(link.request());
    if name == meta.name {
        out.add(Rule::RunLink, field, "the run names itself. Name an earlier run");
        return;
    }
    if link == Link::Follows && meta.annotation(SUPERSEDES) == Some(name) {
        let message = format!("a run cannot both follow and supersede {}. Keep one", quoted(name));
        out.add(Rule::RunLink, field, message);
        return;
    }
    match named {
        None => {
            let placement = quoted(&model.key.name);
            let hint = did_you_mean(name, model.runs.names());
            let name = quoted(name);
            let message =
                format!("placement {placement} has no run {name}{hint}, so the annotation has no effect");
            out.add(Rule::RunLinkMissing, field, message);
        }
        Some(old) if link == Link::Supersedes => warn_of_stop(old, out),
        Some(_) => {}
    }
}

/// A recorded run may have stopped since mutation. An active one that is not recorded is a conflict.
fn check_all_superseded(run: &Run, context: Context, out: &mut Findings) {
    if run.metadata.annotation(FOLLOWS).is_some() {
        let message = "a run cannot follow one run and supersede all. Name the one to supersede";
        out.add(Rule::RunLink, fields::annotation(SUPERSEDES), message);
    }
    for uid in run.metadata.annotation_list(SUPERSEDES_UID) {
        match context.model.every_run().find(|old| old.metadata().uid == uid) {
            Some(old) => warn_of_stop(old, out),
            None => return out.push(misrecorded(Rule::RunLinkRecord, SUPERSEDES_UID)),
        }
    }
}

fn warn_of_stop(old: &StoredRun, out: &mut Findings) {
    if let Some(old) = old.full().filter(|old| old.is_active()) {
        let message = format!("this stops and holds run {} ({})", quoted(&old.metadata.name), progress(old));
        out.add(Rule::RunSupersedes, fields::annotation(SUPERSEDES), message);
    }
}

/// Followers stop waiting for a run that is marked as superseded, so the mark needs a run behind it.
fn check_superseded_by(change: &Change<Run>, context: Context, out: &mut Findings) {
    let new = &change.latest().metadata;
    let was: Vec<&str> =
        change.old().iter().flat_map(|old| old.metadata.annotation_list(SUPERSEDED_BY)).collect();
    let is: Vec<&str> = new.annotation_list(SUPERSEDED_BY).collect();
    let successors = context
        .model
        .runs
        .iter()
        .filter(|run| run.metadata().annotation_list(SUPERSEDES_UID).any(|uid| uid == new.uid));
    let successors: Vec<_> = successors.map(|run| run.metadata().uid.as_str()).collect();
    if !is.strip_prefix(&was[..]).is_some_and(|added| added.iter().all(|uid| successors.contains(uid))) {
        out.push(misrecorded(Rule::RunLinkRecord, SUPERSEDED_BY));
    }
}

/// `cause` is why the API server could not be asked.
pub fn supersede_forbidden(user: &str, old: &str, cause: Option<Unavailable>) -> Finding {
    let user = quoted(user);
    let old = quoted(old);
    let finding =
        |message| Finding::new(Rule::RunSupersedeForbidden, fields::annotation(SUPERSEDES), message);
    match cause {
        None => finding(format!(
            "superseding stops run {old}, which user {user} may not update. Ask someone who may to stop it"
        )),
        Some(cause) => {
            finding(format!("cannot tell whether user {user} may update run {old}: {cause}. Try again"))
                .for_want_of(&cause)
        }
    }
}
