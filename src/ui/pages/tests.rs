//! What is hard to bring about on a hub: verdicts that only fleetgate may write, and great numbers.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use maud::html;

use super::*;
use crate::api::{Evidence, Verdict};
use crate::hub::mirror::Contact;
use crate::model::run::Attention;
use crate::ui::address::Query;
use crate::view::{
    ChecksView, FreezeView, Phase, Rollout, RunDetails, StageView, TaskState, TaskView, Trouble,
};

fn context() -> Context<'static> {
    let now = "2026-03-02T09:00:30Z".parse().unwrap();
    Context {
        root: "/t",
        hub: "https://hub",
        namespace: None,
        flags: "",
        query: Query::default(),
        now,
        zone: TimeZone::UTC,
    }
}

fn judged(verdict: Verdict, is_past: bool) -> ChecksView {
    ChecksView {
        stage: "prod".into(),
        side: "before",
        verdict,
        evidence: vec![Evidence::parse("errors: 198 of 200 in bounds; <eu-7> at 0.04 (max 0.01)")],
        judged_at: "2026-03-02T09:00:00Z".parse::<Timestamp>().ok(),
        is_past,
        is_overdue: false,
        is_blocking: verdict != Verdict::Passed && !is_past,
    }
}

#[test]
fn a_check_shows_its_verdict_and_its_worst_clusters_against_the_bound() {
    let html = gates::checks(&[judged(Verdict::Failed, false)], &context()).into_string();
    for part in [
        ">Failed</span> before stage <b>prod</b>",
        "30s ago",
        "<dt>errors</dt><dd>198 of 200 in bounds; &lt;eu-7&gt; at 0.04 (max 0.01)</dd>",
    ] {
        assert!(html.contains(part), "{part} is not in {html}");
    }
}

#[test]
fn the_overview_puts_what_needs_a_person_first_and_the_worst_of_that_on_top() {
    let run = |name: &str, phase, run| {
        let attention = match phase {
            Phase::Failed => Some(Attention::Failed),
            Phase::Stuck => Some(Attention::Stuck),
            Phase::Stopped | Phase::Rejected => Some(Attention::HeldByPerson),
            Phase::Waiting => Some(Attention::AwaitingApproval),
            _ => None,
        };
        Rollout { name: name.into(), phase, attention, run: Some(run), ..Rollout::default() }
    };
    let checked = |verdict, is_past| {
        let request = String::new();
        let state = if is_past { TaskState::Passed } else { TaskState::Waiting };
        let before =
            vec![TaskView::Approval { state, request, approved_by: None, votes: Vec::new(), waiver: None }];
        let stage =
            StageView { name: "prod".into(), clusters: Default::default(), before, after: Vec::new() };
        RunDetails { checks: vec![judged(verdict, is_past)], stages: vec![stage], ..RunDetails::default() }
    };
    let held = || RunDetails { hold: Some("lunch".into()), ..RunDetails::default() };
    let failing = || vec![Trouble { cluster: "c".into(), cause: "no quota".into() }];
    let mut overdue = checked(Verdict::Waiting, false);
    overdue.checks[0].is_overdue = true;
    let freeze = FreezeView {
        policy: "p".into(),
        window: "w".into(),
        until: None,
        clusters: Vec::new(),
        message: String::new(),
        bars_approval: true,
    };
    let views = [
        run("done", Phase::Succeeded, RunDetails::default()),
        run("past-its-check", Phase::Running, checked(Verdict::Failed, true)),
        run("being-checked", Phase::Waiting, checked(Verdict::Waiting, false)),
        run("cleared", Phase::Waiting, checked(Verdict::Passed, false)),
        run("rejected", Phase::Rejected, held()),
        run("held", Phase::Stopped, held()),
        Rollout { failing: failing(), ..run("broke-later", Phase::Succeeded, RunDetails::default()) },
        Rollout {
            failing: failing(),
            ..run("broke-at-its-gate", Phase::Waiting, checked(Verdict::Passed, false))
        },
        Rollout { freeze: Some(freeze), ..run("frozen", Phase::Waiting, checked(Verdict::Passed, false)) },
        run("overdue", Phase::Waiting, overdue),
        run("stuck", Phase::Stuck, RunDetails::default()),
        run("failing-its-check", Phase::Waiting, checked(Verdict::Failed, false)),
        run("failed", Phase::Failed, RunDetails::default()),
    ];
    let page = overview::page(&views, &[], &context());
    let names = |html: &str| {
        html.split("/t/runs/").skip(1).filter_map(|rest| rest.split('"').next()).collect::<Vec<_>>().join(" ")
    };
    let (pressing, others) = page.body.0.split_once("Other rollouts").unwrap();
    assert_eq!(
        [names(pressing), names(others)],
        [
            "failed failing-its-check stuck broke-at-its-gate overdue cleared held broke-later",
            "past-its-check being-checked rejected frozen done"
        ]
    );
    assert_eq!(page.title, "(8) Rollouts");
}

#[test]
fn failures_are_grouped_by_cause_and_those_left_out_are_told() {
    let trouble = |at: usize| {
        let cause = if at < 500 { "no quota".into() } else { format!("{at} {}", "long ".repeat(2000)) };
        Trouble { cluster: format!("c-{at}"), cause }
    };
    let view = Rollout { failing: (0..1000).map(trouble).collect(), ..Rollout::default() };
    let html = clusters::failing(&view).into_string();
    assert_eq!(html.matches("no quota").count(), 1);
    for part in ["Failing: 1000 clusters", "?cluster=c-499", "498 more causes", "Only the 30 commonest"] {
        assert!(html.contains(part), "{part} is not in {html}");
    }
    assert!(html.len() < 50_000, "{} bytes", html.len());
}

#[test]
fn text_cannot_reorder_what_is_shown() {
    let page = Page { body: html! { "a\u{202e}b\u{1b}\nc\u{200b}\u{e0041}" }, ..frame::loading() };
    assert!(
        frame::document(page, &Contact::default(), &context())
            .contains("a\u{fffd}b\u{fffd}\nc\u{fffd}\u{fffd}")
    );
}

#[test]
fn data_that_may_be_old_is_said_to_be() {
    let contact = Contact { current_at: "2026-03-02T08:58:00Z".parse().ok(), is_behind: true, fault: None };
    let html = frame::document(frame::loading(), &contact, &context());
    assert!(
        html.contains("What you see is 2m30s old, from Mon 2 Mar 2026, 08:58:00 UTC")
            && !html.contains("Live"),
        "{html}"
    );
}
