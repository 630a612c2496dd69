//! Every rule with a case that breaks it and a near miss, against the pure function that decides it.
//!
//! A pair reads `t.denies(rule, field, part of the message).when(write).but_not(write)`. Both halves assert
//! everything that is found. Each topic runs in both scopes, in guard mode and with the loops on.

mod forewarnings;
mod hub;
mod objects;
mod search;
mod table;

use super::Rule;
use table::Table;

macro_rules! topics {
    ($($topic:ident),+) => {
        $(#[test]
        fn $topic() {
            let failures: Vec<String> = Table::run($topic::pairs).flat_map(|table| table.failures).collect();
            assert!(failures.is_empty(), "\n{}", failures.join("\n"));
        })+

        const TOPICS: &[fn(&mut Table)] = &[$($topic::pairs),+];
    };
}

mod approvals;
mod auto_release;
mod bindings;
mod checks;
mod clusters;
mod comebacks;
mod content;
mod files;
mod links;
mod overrides;
mod placements;
mod plans;
mod release_days;
mod removal;
mod rollout_policies;
mod run_status;
mod runs;
mod scheduling;
mod selectors;
mod strategies;
mod under_policy;
mod unreadable;

topics! {
    approvals, auto_release, bindings, checks, clusters, comebacks, content, files, forewarnings, links, overrides, removal, placements, plans, release_days, rollout_policies, run_status, runs,
    scheduling, selectors, strategies, under_policy, unreadable
}

/// These report a failed call, to the API server or from it to our mutating webhook. `tests/hub` has their cases.
const NOT_PURE: [Rule; 3] = [Rule::HubUnreadable, Rule::RunClaimUndecided, Rule::RunUnjudged];

#[test]
fn every_rule_has_a_pair() {
    let tables = TOPICS.iter().flat_map(|&pairs| Table::run(pairs));
    let paired: Vec<Rule> = tables.flat_map(|table| table.paired).collect();
    let unpaired: Vec<Rule> = Rule::ALL.iter().copied().filter(|rule| !paired.contains(rule)).collect();
    assert_eq!(unpaired, NOT_PURE);
}
