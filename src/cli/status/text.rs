//! A view as text. Its height depends on the stages, and not on the number of clusters.

use std::iter::zip;

use jiff::Timestamp;

use crate::api::keys::ALL_ACTIVE;
use crate::api::{Key, Verdict};
use crate::cli::terminal::{Screen, Tone};
use crate::text::{both_ends, counted, listed};
use crate::view::{
    Concern, Counts, GateTone, KEEPS_RELEASE, Mood, Phase, RollingDetails, Rollout, RunDetails, State,
    TaskView, Trouble, Underway, age, by_cause, capitalized,
};

const BAR_WIDTH: usize = 20;
const MAX_CAUSES: usize = 5;
const MAX_TEXT: usize = 600;
/// A cluster may have several objects that fail.
const MAX_CAUSE: usize = 1200;

pub type Row = Vec<(Tone, String)>;

pub fn tone_of(State(mood, _): State) -> Tone {
    match mood {
        Mood::Good => Tone::Good,
        Mood::Busy => Tone::Busy,
        Mood::Attention => Tone::Attention,
        Mood::Bad => Tone::Bad,
        Mood::Idle | Mood::Over => Tone::Faint,
    }
}

fn labelled(label: &str, tone: Tone, text: &str) -> Row {
    vec![(Tone::Strong, label.into()), (tone, both_ends(text, MAX_TEXT))]
}

fn plain(label: &str, text: &str) -> Row {
    labelled(label, Tone::Plain, text)
}

fn title(view: &Rollout) -> Row {
    let name = Key { namespace: view.namespace.clone(), name: view.name.clone() };
    let snapshot = view.snapshot.map(|index| format!(", snapshot {index}")).unwrap_or_default();
    let Some(RunDetails { strategy, .. }) = &view.run else {
        let mode = if view.is_rolling { "rolling update" } else { "staged" };
        return plain("Placement", &format!("{name} ({mode}{snapshot})"));
    };
    plain("Run", &format!("{name} (placement {}{snapshot}, strategy {strategy})", view.placement))
}

/// The state comes first, where it says more than the phase.
fn status(view: &Rollout) -> String {
    let State(_, state) = view.state();
    if view.is_placement_deleted {
        return format!("{state}: {}", view.message);
    }
    let State(_, phase) = view.phase.state();
    let status = match view.message.strip_prefix(&(phase.to_lowercase() + " ")) {
        Some(rest) => format!("{phase} {rest}"),
        None => format!("{phase}: {}", view.message),
    };
    if view.concern() == Some(Concern::Unreleased) {
        // In front, this state would seem to be the run's.
        let which = if view.run.is_some() { "next" } else { "first" };
        return format!("{status}. The {which} change is {}", state.to_lowercase());
    }
    if state == phase { status } else { format!("{state}. {status}") }
}

pub fn one(view: &Rollout, now: Timestamp, screen: Screen) -> String {
    let mut head = vec![title(view), labelled("Status", tone_of(view.state()), &status(view))];
    head.extend(view.outdated().map(|cause| labelled("Has to abort", Tone::Bad, cause)));
    head.extend(view.run.iter().flat_map(|run| run_facts(run, view.created, now)));
    head.extend(check_rows(view, Some(now)));
    if !view.policies.is_empty() {
        head.push(plain("Policies", &listed(&view.policies)));
    }
    if let Some(freeze) = &view.freeze
        && !view.message.contains(&freeze.message)
    {
        head.push(labelled("Freeze", Tone::Attention, &freeze.message));
    }
    if let Some(fault) = &view.policy_fault
        && view.message != *fault
    {
        head.push(labelled("Blocked", Tone::Bad, fault));
    }
    head.extend(view.auto_release.as_ref().map(|it| plain("Releases", &it.in_words())));
    if let Some(it) = view.not_starting() {
        let tone = if it.reason.needs_person() { Tone::Bad } else { Tone::Attention };
        head.push(vec![(Tone::Strong, "Not starting".into()), (tone, it.message.clone())]);
    }
    if let Some(changes) = &view.unreleased {
        head.push(labelled("Unreleased", Tone::Attention, changes));
    }
    if !view.unread.is_empty() {
        head.push(labelled("Not read", Tone::Attention, &unread(&view.unread)));
    }
    head.extend(view.rolling.iter().flat_map(budget));
    let bars = match (&view.run, &view.rolling) {
        (Some(run), _) => bars(&stages(run, view, Some(now)), screen),
        (None, Some(_)) => bars(&[("clusters".into(), view.clusters, Vec::new())], screen),
        (None, None) => String::new(),
    };
    let clusters = cluster_rows(view, Some(now));
    let obstacles: Vec<_> = view.obstacles.iter().map(|text| vec![(Tone::Attention, text.clone())]).collect();
    // A command is never wrapped, so that it can be pasted.
    let next = view.next.iter().map(|next| {
        let aim = screen.paint(Tone::Faint, &format!("{}:", capitalized(next.aim)));
        format!("{aim} {}\n", screen.paint(Tone::Plain, &next.command))
    });
    let sections = [
        screen.table("", &head),
        bars,
        screen.table("", &clusters),
        screen.table("", &obstacles),
        next.collect(),
    ];
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

fn unread(kinds: &[String]) -> String {
    format!("{}. Whatever depends on that is left out, most likely for want of permission", kinds.join(", "))
}

pub fn unread_line(kinds: &[String], screen: Screen) -> String {
    if kinds.is_empty() {
        String::new()
    } else {
        screen.table("", &[labelled("Not read", Tone::Attention, &unread(kinds))])
    }
}

/// One rollout as lines without ages.
pub fn facts(view: &Rollout) -> Vec<String> {
    let mut facts = vec![];
    let lines = view.run.as_ref().map_or_else(Vec::new, |run| stages(run, view, None));
    for (name, counts, notes) in lines {
        let notes: String = tallies(counts).chain(notes).map(|(_, note)| format!(", {note}")).collect();
        facts.push(format!("Stage {name}: {} of {} done{notes}", counts.done, counts.total));
    }
    facts.extend(
        cluster_rows(view, None)
            .iter()
            .chain(&check_rows(view, None))
            .map(|row| format!("{}: {}", row[0].1, row[1].1)),
    );
    // The stages' lines already tell of a running run's progress.
    facts.push(if view.run.is_some() && view.phase == Phase::Running {
        "Running".into()
    } else {
        status(view)
    });
    facts.extend(view.outdated().map(|cause| format!("Has to abort: {cause}")));
    facts.extend(view.not_starting().map(|it| format!("Not starting: {}", it.message)));
    facts.extend(view.obstacles.iter().cloned());
    facts.extend(view.next.iter().map(|next| format!("{}: {}", capitalized(next.aim), next.command)));
    facts
}

/// One rollout of many as a line.
pub fn fact(view: &Rollout) -> String {
    format!("{}: {}", Key { namespace: view.namespace.clone(), name: view.name.clone() }, status(view))
}

/// Without `now` they have no ages, and the clusters that are merely in flight are left out.
fn cluster_rows(view: &Rollout, now: Option<Timestamp>) -> Vec<Row> {
    let aged = |Underway { cluster, since, waiting_for }: &Underway| Trouble {
        cluster: now
            .zip(*since)
            .map_or(cluster.clone(), |(now, since)| format!("{cluster} ({})", age(since, now))),
        cause: waiting_for.clone().unwrap_or_default(),
    };
    let deselected =
        view.deselected.iter().map(|it| Trouble { cluster: it.clone(), cause: KEEPS_RELEASE.into() });
    let underway = view.underway.iter().filter(|it| now.is_some() || it.waiting_for.is_some());
    [
        causes("Failing", Tone::Bad, &view.failing),
        causes("In flight", Tone::Plain, &underway.map(aged).collect::<Vec<_>>()),
        causes("No heartbeat", Tone::Attention, &view.silent.iter().map(aged).collect::<Vec<_>>()),
        causes("Maintenance", Tone::Attention, &view.maintenance),
        causes("Behind", Tone::Attention, &view.behind),
        causes("Deselected", Tone::Attention, &deselected.collect::<Vec<_>>()),
    ]
    .concat()
}

fn check_rows(view: &Rollout, now: Option<Timestamp>) -> Vec<Row> {
    let mut rows = Vec::new();
    for checks in view.run.iter().flat_map(|run| &run.checks) {
        let tone = match checks.verdict {
            Verdict::Passed => Tone::Good,
            Verdict::Waiting => Tone::Attention,
            Verdict::Failed => Tone::Bad,
        };
        let when = now.zip(checks.judged_at).map(|(now, time)| format!(", as of {} ago", age(time, now)));
        let verdict = format!(
            "{:?} {} stage {}{}",
            checks.verdict,
            checks.side,
            checks.stage,
            when.unwrap_or_default()
        );
        rows.push(labelled("Checks", tone, &verdict));
        if !checks.is_past || now.is_some() {
            let label = if now.is_some() { "" } else { "Check" };
            rows.extend(checks.evidence.iter().map(|line| plain(label, &line.to_string())));
        }
    }
    rows
}

fn run_facts(run: &RunDetails, created: Option<Timestamp>, now: Timestamp) -> Vec<Row> {
    let creator = run.created_by.as_ref().filter(|creator| Some(*creator) != run.started_by.as_ref());
    let by = creator.map(|user| format!(" by {user}")).unwrap_or_default()
        + &run.started_by.as_ref().map(|user| format!(", started by {user}")).unwrap_or_default();
    let replaces =
        |name: &String| if name == ALL_ACTIVE { "whatever was active".into() } else { name.clone() };
    let exemptions = run.exemptions.iter().map(|it| {
        let check = it.check.as_ref().map(|check| format!("check {check} of ")).unwrap_or_default();
        format!("from {check}{} by {}: {}", it.policy, it.user, it.reason)
    });
    let facts = [
        ("Hold", if run.held_by_policy || run.rejection.is_some() { None } else { run.hold.clone() }),
        ("Created", created.map(|created| format!("{} ago{by}", age(created, now)))),
        ("Note", run.note.clone()),
        ("Changes", run.changes.clone()),
        ("Restores", run.restores.as_ref().map(|origin| format!("the release of run {origin}"))),
        ("Exempt", Some(listed(exemptions)).filter(|all| !all.is_empty())),
        ("Approvers", run.who_approves()),
        ("Votes", run.votes_in_words()),
        ("Fleet", run.fleet_changes.clone()),
        ("Follows", run.follows.clone()),
        ("Replaces", run.supersedes.as_ref().map(replaces)),
        (
            "Other runs",
            (!run.beside.is_empty())
                .then(|| format!("{}, also unfinished on this placement", listed(&run.beside))),
        ),
    ];
    facts.into_iter().filter_map(|(label, text)| Some(plain(label, &text?))).collect()
}

fn budget(rolling: &RollingDetails) -> Vec<Row> {
    let RollingDetails { max_unavailable, max_surge, ready, must_stay_ready, .. } = rolling;
    let RollingDetails { to_remove, apply_strategy, bindings, bindings_out_of_sync, .. } = rolling;
    let budget = format!(
        "{ready} ready, and {must_stay_ready} must stay so \
         (maxUnavailable {max_unavailable}, maxSurge {max_surge})"
    );
    let in_sync = bindings.saturating_sub(*bindings_out_of_sync);
    let sync = format!("{apply_strategy}, on {in_sync} of {}", counted(*bindings, "binding"));
    let tone = if *bindings_out_of_sync == 0 { Tone::Plain } else { Tone::Attention };
    let mut rows = vec![plain("Budget", &budget), labelled("Apply", tone, &sync)];
    if *to_remove > 0 {
        rows.push(plain("Removing", &counted(*to_remove, "cluster").to_string()));
    }
    rows
}

fn stages(run: &RunDetails, view: &Rollout, now: Option<Timestamp>) -> Vec<(String, Counts, Row)> {
    let stages = run.stages.iter().map(|stage| {
        let before = stage.before.iter().map(|gate| gate_note("to begin", gate, view, now));
        let after = stage.after.iter().map(|gate| gate_note("to go on", gate, view, now));
        (stage.name.clone(), stage.clusters, before.chain(after).collect())
    });
    let emptying = (run.emptying.total > 0).then(|| ("(emptying)".into(), run.emptying, Vec::new()));
    stages.chain(emptying).collect()
}

fn gate_note(aim: &str, gate: &TaskView, view: &Rollout, now: Option<Timestamp>) -> (Tone, String) {
    let (tone, words) = gate.in_words(view);
    let is_approval = matches!(gate, TaskView::Approval { .. });
    match (tone, now) {
        (GateTone::Ahead, _) if is_approval => (Tone::Faint, format!("{words} {aim}")),
        (GateTone::Ahead, _) => (Tone::Faint, words),
        (GateTone::NeedsPerson, _) => (Tone::Attention, format!("{words} {aim}")),
        (GateTone::Counting(until), Some(now)) => {
            (Tone::Attention, format!("{} left of {words}", age(now, until)))
        }
        (GateTone::Counting(_), None) => (Tone::Attention, format!("waiting {words}")),
        (GateTone::Barred, _) => (Tone::Faint, words),
        (GateTone::Passed | GateTone::Waived, _) => (Tone::Plain, words),
        (GateTone::Rejected, _) => (Tone::Bad, words),
    }
}

fn tallies(counts: Counts) -> impl Iterator<Item = (Tone, String)> {
    let tallies = [
        (Tone::Bad, counts.failing, "failing"),
        (Tone::Busy, counts.in_flight, "in flight"),
        (Tone::Attention, counts.skipped, "skipped"),
    ];
    tallies
        .into_iter()
        .filter(|(_, count, _)| *count > 0)
        .map(|(tone, count, what)| (tone, format!("{count} {what}")))
}

fn bars(lines: &[(String, Counts, Row)], screen: Screen) -> String {
    let names = lines.iter().map(|(name, ..)| name.chars().count()).max().unwrap_or(0);
    let digits = lines.iter().map(|(_, counts, _)| counts.total.to_string().len()).max().unwrap_or(0);
    let line = |(name, counts, notes): &(String, Counts, Row)| {
        let notes: Vec<_> = tallies(*counts)
            .chain(notes.iter().cloned())
            .map(|(tone, note)| screen.paint(tone, &note))
            .collect();
        let name = screen.paint(Tone::Plain, &format!("{name:<names$}"));
        let bar = bar(*counts, screen);
        let Counts { done, total, .. } = counts;
        let line = format!("  {name}  {bar}  {done:>digits$}/{total:<digits$}  {}", notes.join(", "));
        format!("{}\n", line.trim_end())
    };
    lines.iter().map(line).collect()
}

/// One failing cluster in a thousand still gets a cell, and so does one that is not done.
fn bar(counts: Counts, screen: Screen) -> String {
    let waiting = counts.total.saturating_sub(counts.done + counts.failing + counts.in_flight);
    let mut cells = [counts.done, counts.failing, counts.in_flight, waiting]
        .map(|count| (count * BAR_WIDTH / counts.total.max(1)).max(count.min(1)));
    let drawn = cells.iter().sum::<usize>();
    let widest = (0..4).max_by_key(|&at| cells[at]).unwrap_or(0);
    cells[widest] = cells[widest] + BAR_WIDTH - drawn;
    let looks = [(Tone::Good, "█"), (Tone::Bad, "×"), (Tone::Busy, "▒"), (Tone::Faint, "·")];
    zip(looks, cells).map(|((tone, cell), count)| screen.paint(tone, &cell.repeat(count))).collect()
}

/// Clusters are grouped by cause, the commonest first.
fn causes(label: &str, tone: Tone, troubles: &[Trouble]) -> Vec<Row> {
    let groups = by_cause(troubles);
    let rest: usize = groups.iter().skip(MAX_CAUSES).map(|(_, clusters)| clusters.len()).sum();
    let mut rows = Vec::new();
    for (cause, clusters) in groups.iter().take(MAX_CAUSES) {
        let colon = if cause.is_empty() { "" } else { ": " };
        rows.push(vec![
            (Tone::Strong, label.into()),
            (tone, format!("{}{colon}{}", listed(clusters), both_ends(cause, MAX_CAUSE))),
        ]);
    }
    if rest > 0 {
        rows.push(labelled(label, tone, &format!("{rest} more, with other causes; -o json has them all")));
    }
    rows
}
