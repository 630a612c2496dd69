//! A run's own fields, and one active run per placement.

use jiff::{SignedDuration, Timestamp};

use super::fields::{INDEX, PLACEMENT, STATE, STRATEGY};
use super::git::is_from_command;
use super::{
    Change, Context, Finding, Findings, Rule, Settings, actor, check_name_length, decode, hold, links,
    policy, release, run_plan,
};
use crate::api::keys::{ALL_ACTIVE, HOLD, STARTED_BY};
use crate::api::names::{self, SUBDOMAIN_SYNTAX};
use crate::api::{Link, Run, RunState, parse_index};
use crate::content::{ContentCache, Unavailable};
use crate::model::PlacementModel;
use crate::model::history::succession;
use crate::model::plan::progress::progress;
use crate::rollout::requests::commands;
use crate::text::{quoted, shell_word};

pub fn check(change: &Change<Run>, context: Context, out: &mut Findings) {
    let Some(new) = change.written() else { return };
    if let Some(fault) = new.fault() {
        // A run that is stored like this can be stopped and relabelled, but not started.
        let is_stored =
            change.old().is_some_and(|old| old.spec.fault == new.spec.fault || new.spec.fault.is_none());
        let is_excused = is_stored && change.activated().is_none();
        out.push(decode::undecodable(fault).excused_if(is_excused));
        if !is_excused {
            return;
        }
    }
    let own_faults = Findings::of(|out| out.add_changed(change.old(), new, check_fields));
    // A name that can refer to nothing needs no second finding saying that nothing has it.
    let can_be_planned = own_faults.iter().all(|fault| fault.excused || fault.rule == Rule::NameTooLong);
    out.extend(own_faults);
    match change.old() {
        Some(old) => check_update(old, new, out),
        None if new.spec.state == RunState::Initialize && new.hold().is_none() => {
            let start = commands::on_run("start", new);
            let message = format!("in state Initialize the run moves nothing. Start it with: {start}");
            out.add(Rule::RunNotStarted, STATE, message);
        }
        None => {}
    }
    actor::check_run(change, context, out);
    if let Some(rejection) =
        change.activated().and(change.old()).and_then(|old| context.model.run(old).rejection())
    {
        return out.add(
            Rule::RunRejected,
            STATE,
            format!("the run was {rejection}. That is final, so create a new run"),
        );
    }
    hold::check(change, context, out);
    links::check(change, context, out);
    policy::check_run(change, context, out);
    super::auto_release::check_run(change, context, out);
    if change.activated().is_some() {
        let rivals = context.model.active_runs().filter(|rival| {
            rival.metadata.name != new.metadata.name
                && !succession::may_run_beside(new, rival, context.settings.mode.drives_runs())
        });
        for rival in rivals {
            out.push(active_rival(change, rival, context.settings));
        }
    }
    if can_be_planned && (change.old().is_none() || change.activated().is_some()) {
        run_plan::check(new, change.old().is_none(), context, out);
        if new.is_open()
            && (new.is_active() || (new.spec.state == RunState::Initialize && new.hold().is_none()))
        {
            release::check(new, context, out);
        }
    }
}

/// Why admission would refuse to make this run active, whoever asks. `old` is the run if it is stored.
pub fn obstacle_to_start(
    old: Option<&Run>,
    mut new: Run,
    model: &PlacementModel,
    content: &ContentCache,
    settings: &Settings,
    now: Timestamp,
) -> Option<Finding> {
    new.spec.state = RunState::Run;
    new.metadata.annotations.remove(HOLD);
    new.metadata.annotations.insert(STARTED_BY.into(), String::new());
    let change = |new| match old {
        Some(old) => Change::Update { old: old.clone(), new },
        None => Change::Create(new),
    };
    let context = Context {
        user: "",
        groups: &[],
        is_own: false,
        now,
        is_trusted: false,
        dry_run: false,
        settings,
        catalog: None,
        model,
        other_placements: &[],
        content,
    };
    for (key, value) in links::records(&change(new.clone()), context) {
        new.metadata.annotations.extend(value.map(|value| (key.into(), value)));
    }
    let mut verdict = settings.verdict(Findings::of(|out| check(&change(new), context, out)));
    // The commands wait for a new snapshot, and which records a run may carry depends on who asks.
    verdict.denials.retain(|finding| !matches!(finding.rule, Rule::RunStaleContent | Rule::ActorForged));
    verdict.denials.into_iter().next()
}

pub fn active_rival(change: &Change<Run>, rival: &Run, settings: &Settings) -> Finding {
    let mut message = format!(
        "run {} is still rolling out placement {} ({}). Wait for it, or stop it: {}",
        quoted(&rival.metadata.name),
        quoted(&rival.spec.placement_name),
        progress(rival),
        commands::on_run("stop", rival)
    );
    let named = |link: Link| change.latest().metadata.annotation(link.request());
    if rival.claims_rollback() && !change.latest().claims_rollback() && change.old().is_none() {
        let name = shell_word(&rival.metadata.name);
        let way = if is_from_command(&change.latest().metadata) {
            format!("--supersede={name}")
        } else {
            format!("annotation {}: {name}", Link::Supersedes.request())
        };
        message += &format!("; it is a rollback, which gives way only to a run that names it, with {way}");
        return Finding::new(Rule::RunConflict, STATE, message);
    }
    match named(Link::Supersedes) {
        Some(ALL_ACTIVE) => message += "; it was not active when this run was made",
        Some(other) if other != rival.metadata.name => {
            message += &format!("; superseding {} excuses no other run", quoted(other));
        }
        _ => {}
    }
    let can_add = |link: Link| change.old().is_none() && named(link).or(named(Link::Supersedes)).is_none();
    let offers = [
        (Link::Supersedes, true, "replace it", "--supersede"),
        (Link::Follows, settings.mode.drives_runs(), "go behind it", "--follow"),
    ];
    for (link, _, aim, flag) in
        offers.into_iter().filter(|(link, is_served, ..)| *is_served && can_add(*link))
    {
        message += &if is_from_command(&change.latest().metadata) {
            format!("; or to {aim}, start the new run with {flag}")
        } else {
            format!("; or to {aim}, add annotation {}: {}", link.request(), shell_word(&rival.metadata.name))
        };
    }
    Finding::new(Rule::RunConflict, STATE, message)
}

pub fn pending_rival(rival: &str, placement: &str, time_left: SignedDuration) -> Finding {
    let message = format!(
        "run {} was admitted on placement {} a moment ago, and may still be stored. \
         If it is not, try again in {} s",
        quoted(rival),
        quoted(placement),
        time_left.as_secs().saturating_add(1)
    );
    Finding::new(Rule::RunConflict, STATE, message).lifted_after(time_left)
}

/// `cause` is why the claim could not be read or written.
pub fn claim_undecided(placement: &str, cause: &Unavailable) -> Finding {
    let placement = quoted(placement);
    let message =
        format!("cannot tell whether another run is starting on placement {placement}: {cause}. Try again");
    Finding::new(Rule::RunClaimUndecided, STATE, message).for_want_of(cause)
}

fn check_fields(run: &Run, out: &mut Findings) {
    check_name_length(&run.metadata, out);
    for (field, noun, name) in
        [(PLACEMENT, "placement", &run.spec.placement_name), (STRATEGY, "strategy", &run.spec.strategy_name)]
    {
        if name.is_empty() {
            out.add(Rule::RunReference, field, format!("the name is empty. Name the {noun} to use"));
        } else if !names::is_dns_subdomain(name) {
            let message = format!("no {noun} can be named {}. Names have {SUBDOMAIN_SYNTAX}", quoted(name));
            out.add(Rule::RunReference, field, message);
        }
    }
    let index = &run.spec.resource_snapshot_index;
    if !index.is_empty() && parse_index(index).is_none() {
        let message = format!(
            "{} is no snapshot index. Write a whole number without sign or leading zeros, such as \"3\", \
             or leave it out to release what is on the hub now",
            quoted(index)
        );
        out.add(Rule::RunIndex, INDEX, message);
    }
}

fn check_update(old: &Run, new: &Run, out: &mut Findings) {
    let fixed = [
        (PLACEMENT, &old.spec.placement_name, &new.spec.placement_name),
        (STRATEGY, &old.spec.strategy_name, &new.spec.strategy_name),
        (INDEX, &old.spec.resource_snapshot_index, &new.spec.resource_snapshot_index),
    ];
    for (field, was, is) in fixed {
        if was != is {
            let was = quoted(was);
            let is = quoted(is);
            let message =
                format!("a run keeps the value it was created with ({was}). Create a new run for {is}");
            out.add(Rule::RunSpecChange, field, message);
        }
    }
    match (old.spec.state, new.spec.state) {
        (was @ (RunState::Run | RunState::Stop), RunState::Initialize) => {
            let message = format!(
                "a run cannot go from {was:?} back to Initialize, which is also what leaving the state out \
                 means. Use Run or Stop"
            );
            out.add(Rule::RunStateChange, STATE, message);
        }
        (RunState::Initialize, RunState::Stop) => {
            let message = "the run has not started, so there is nothing to stop. Leave it, or delete it";
            out.add(Rule::RunStateChange, STATE, message);
        }
        (RunState::Initialize | RunState::Stop, RunState::Run) if new.is_finished() => {
            let message = "the run has already ended, so this restarts nothing. Create a new run";
            out.add(Rule::RunFinished, STATE, message);
        }
        _ => {}
    }
}
