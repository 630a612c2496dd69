//! The two webhook configurations: which writes reach fleetgate, and which are refused while it is down.
//!
//! No request matches two validating hooks, so none is judged, or claims a placement, twice.

use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, MutatingWebhook, RuleWithOperations, ValidatingWebhook, WebhookClientConfig,
};

use super::trust::{BREAK_GLASS_GROUP, Trust};
use crate::api::keys::{
    ARCHIVED, CONFIRM_DELETION, CONFIRM_REMOVAL, CONFIRMATIONS, GUARDED_ANNOTATIONS, HOLD,
};
use crate::api::{Kind, POLICY_HOLD_TAG, STARTING_HOLD, STORAGE_VERSION, Scope};

pub const VALIDATE_PATH: &str = "/validate";
pub const MUTATE_PATH: &str = "/mutate";

/// A hook that fails open is given less time, so that a hung fleetgate delays an emergency stop little.
const FAIL_CLOSED_SECONDS: i32 = 10;
const FAIL_OPEN_SECONDS: i32 = 3;

const CREATE: &str = "CREATE";
const UPDATE: &str = "UPDATE";
const DELETE: &str = "DELETE";

const IS_CREATE: &str = "request.operation == 'CREATE'";
const CHANGES_SPEC: &str = "object.?spec != oldObject.?spec";
const ACTIVATES: &str =
    "(object.spec.?state.orValue('') == 'Run' && oldObject.spec.?state.orValue('') != 'Run')";
const STOPS: &str =
    "(object.spec.?state.orValue('') == 'Stop' && oldObject.spec.?state.orValue('') != 'Stop')";
const CHANGES_INDEX: &str =
    "object.spec.?resourceSnapshotIndex.orValue('') != oldObject.spec.?resourceSnapshotIndex.orValue('')";

const IS_DELETING: &str = "has(oldObject.metadata.deletionTimestamp)";

const IS_UNSCHEDULED: &str = "oldObject.spec.?state.orValue('') == 'Unscheduled'";
const KEEPS_LABELS: &str =
    "request.operation != 'UPDATE' || object.metadata.?labels == oldObject.metadata.?labels";

#[derive(Default)]
pub struct Registration {
    /// Where the API server reaches fleetgate, without a path.
    pub url: String,
    pub trust: Trust,
    pub own_user: String,
    /// Every hook fails open.
    pub observe: bool,
}

struct Hook {
    name: String,
    rules: Vec<RuleWithOperations>,
    condition: Option<String>,
    fails_closed: bool,
}

impl Hook {
    fn open(name: &str, rules: Vec<RuleWithOperations>, condition: Option<String>) -> Self {
        Self { name: format!("{name}.fleetgate.dev"), rules, condition, fails_closed: false }
    }

    fn closed(name: &str, rules: Vec<RuleWithOperations>, condition: Option<String>) -> Self {
        Self { fails_closed: true, ..Self::open(name, rules, condition) }
    }

    /// The legacy hook must see no version but the one that it names.
    fn is_exact(&self) -> bool {
        self.rules
            .iter()
            .flat_map(|rule| rule.api_versions.iter().flatten())
            .any(|version| version != STORAGE_VERSION)
    }
}

fn rule(kind: Kind, operations: &[&str]) -> RuleWithOperations {
    RuleWithOperations {
        api_groups: Some(vec![kind.group().into()]),
        api_versions: Some(vec![kind.version().into()]),
        resources: Some(kind.plurals()),
        operations: Some(operations.iter().map(|&operation| operation.into()).collect()),
        scope: Some("*".into()),
    }
}

fn status_rule(kind: Kind) -> RuleWithOperations {
    let resources = kind.plurals().into_iter().map(|plural| plural + "/status").collect();
    RuleWithOperations { resources: Some(resources), ..rule(kind, &[UPDATE]) }
}

fn legacy_rule(kind: Kind) -> RuleWithOperations {
    let plural = kind.plural(Scope::Cluster);
    RuleWithOperations {
        api_versions: Some(vec!["v1alpha1".into()]),
        resources: Some(vec![format!("{plural}/status"), plural]),
        ..rule(kind, &[CREATE, UPDATE])
    }
}

/// JSON's syntax for a list of strings is also CEL's, so no name can break out of its quotes.
fn is_none_of(users: &[String], groups: &[String]) -> String {
    let users = serde_json::json!(users);
    let groups = serde_json::json!(groups);
    format!(
        "!(request.userInfo.?username.orValue('') in {users}) && \
         !request.userInfo.?groups.orValue([]).exists(g, g in {groups})"
    )
}

fn changes_our_annotations() -> String {
    let changes =
        |key| format!("object.metadata.?annotations[?'{key}'] != oldObject.metadata.?annotations[?'{key}']");
    GUARDED_ANNOTATIONS.iter().map(changes).collect::<Vec<_>>().join(" || ")
}

fn hold_of(object: &str) -> String {
    format!("{object}.metadata.?annotations[?'{HOLD}'].orValue('')")
}

fn lifts_hold() -> String {
    let is_held = |object| format!("{object}.metadata.?annotations[?'{HOLD}'].hasValue()");
    format!("({} && !{})", is_held("oldObject"), is_held("object"))
}

/// Any other hold passes while fleetgate is down, and so does the leader's own while its webhook cannot be
/// reached.
fn forges_policy_hold(own_user: &str) -> String {
    let old = hold_of("oldObject");
    let new = hold_of("object");
    let own_user = serde_json::json!(own_user);
    format!(
        "({new}.startsWith('{POLICY_HOLD_TAG}') && {new} != {old} && \
         request.userInfo.?username.orValue('') != {own_user})"
    )
}

fn archives_run() -> String {
    let label = |object| format!("{object}.metadata.?labels[?'{ARCHIVED}']");
    format!("({0}.hasValue() && {0} != {1})", label("object"), label("oldObject"))
}

fn starts_or_relabels_run() -> String {
    let is_starting = |object| format!("{} == '{STARTING_HOLD}'", hold_of(object));
    let starts = format!("({} && !({}))", is_starting("object"), is_starting("oldObject"));
    format!("{IS_CREATE} || {ACTIVATES} || {starts} || {}", changes_our_annotations())
}

fn validating_hooks(trust: &Trust, own_user: &str) -> Vec<Hook> {
    let untrusted = is_none_of(&trust.users, &trust.groups);
    let with_us: Vec<String> = trust.users.iter().chain(&trust.own_user).cloned().collect();
    let stranger = is_none_of(&with_us, &trust.groups);
    let edits_spec =
        format!("{IS_CREATE} || {} || ({untrusted} && {CHANGES_SPEC})", changes_our_annotations());
    let guarded = [
        ("placement", Kind::Placement, &untrusted, edits_spec.clone()),
        ("strategy", Kind::Strategy, &untrusted, edits_spec),
        (
            "run",
            Kind::Run,
            &untrusted,
            format!(
                "{} || {CHANGES_INDEX} || {} || {} || {}",
                starts_or_relabels_run(),
                archives_run(),
                lifts_hold(),
                forges_policy_hold(own_user)
            ),
        ),
        ("binding", Kind::Binding, &stranger, format!("{stranger} && ({IS_CREATE} || {CHANGES_SPEC})")),
    ];
    let mut hooks = Vec::new();
    for (name, kind, writer, condition) in guarded {
        let otherwise = format!("{writer} && !({condition})");
        hooks.push(Hook::closed(name, vec![rule(kind, &[CREATE, UPDATE])], Some(condition)));
        hooks.push(Hook::open(&format!("{name}-edit"), vec![rule(kind, &[UPDATE])], Some(otherwise)));
    }
    let edits_content =
        format!("{IS_CREATE} || ({untrusted} && ({CHANGES_SPEC} || object.?data != oldObject.?data))");
    let content = [Kind::Override, Kind::Envelope, Kind::Budget].map(|kind| rule(kind, &[CREATE, UPDATE]));
    let is_confirmed =
        |object, key| format!("{object}.metadata.?annotations[?'{key}'].orValue('').trim() != ''");
    let outside_runs = [
        (
            "placement-delete",
            rule(Kind::Placement, &[DELETE]),
            &untrusted,
            format!("{IS_DELETING} || {}", is_confirmed("oldObject", CONFIRM_DELETION)),
        ),
        (
            "binding-delete",
            rule(Kind::Binding, &[DELETE]),
            &stranger,
            format!("{IS_DELETING} || {IS_UNSCHEDULED} || {}", is_confirmed("oldObject", CONFIRM_REMOVAL)),
        ),
        ("eviction", rule(Kind::Eviction, &[CREATE]), &untrusted, is_confirmed("object", CONFIRM_REMOVAL)),
        (
            "fleet-change",
            rule(Kind::MemberCluster, &[CREATE, UPDATE, DELETE]),
            &untrusted,
            KEEPS_LABELS.to_owned(),
        ),
    ];
    for (name, rule, writer, may_pass) in outside_runs {
        let guard = format!("{name}-guard");
        hooks.push(Hook::closed(&guard, vec![rule.clone()], Some(format!("{writer} && !({may_pass})"))));
        hooks.push(Hook::open(name, vec![rule], Some(format!("{writer} && ({may_pass})"))));
    }
    hooks.extend([
        Hook::closed("run-status", vec![status_rule(Kind::Run)], Some(stranger.clone())),
        Hook::closed(
            "approval",
            vec![rule(Kind::Approval, &[CREATE]), status_rule(Kind::Approval)],
            Some(stranger.clone()),
        ),
        Hook::open("approval-edit", vec![rule(Kind::Approval, &[UPDATE])], Some(stranger.clone())),
        Hook::open("content", content.into(), Some(edits_content)),
        Hook::closed(
            "rollout-policy",
            vec![rule(Kind::RolloutPolicy, &[CREATE, UPDATE])],
            Some(format!("{IS_CREATE} || {CHANGES_SPEC}")),
        ),
        Hook::closed("legacy-version", vec![legacy_rule(Kind::Run), legacy_rule(Kind::Strategy)], None),
    ]);
    hooks
}

/// v1 lacks two fields of a placement, and an update through it erases them unless mutation puts them back.
/// They are pruned from `oldObject` too, so only its managed fields tell whether it has them.
fn may_erase_fields() -> String {
    let owns = |field| format!("m.?fieldsV1[?'f:spec'][?'f:strategy'][?'f:{field}'].hasValue()");
    format!(
        "request.operation == 'UPDATE' && request.requestKind.version != '{STORAGE_VERSION}' && \
         (!has(oldObject.metadata.managedFields) || oldObject.metadata.managedFields.exists(m, {} || {}))",
        owns("deleteStrategy"),
        owns("reportBackStrategy")
    )
}

fn mutating_hooks() -> Vec<Hook> {
    let changes_hold = format!("{} != {}", hold_of("object"), hold_of("oldObject"));
    let has_drain_reason = format!(
        "object.metadata.?annotations[?'{CONFIRM_REMOVAL}'].hasValue() || \
         oldObject.metadata.?annotations[?'{CONFIRMATIONS}'].hasValue()"
    );
    let is_recorded = format!("{} || {STOPS} || {changes_hold}", starts_or_relabels_run());
    vec![
        Hook::closed("placement-v1", vec![rule(Kind::Placement, &[UPDATE])], Some(may_erase_fields())),
        Hook::open(
            "placement-defaults",
            vec![rule(Kind::Placement, &[CREATE, UPDATE])],
            Some(format!("!({})", may_erase_fields())),
        ),
        Hook::open("binding-defaults", vec![rule(Kind::Binding, &[CREATE])], None),
        Hook::open("run-starter", vec![rule(Kind::Run, &[CREATE, UPDATE])], Some(is_recorded)),
        Hook::open("drain-reason", vec![rule(Kind::MemberCluster, &[UPDATE])], Some(has_drain_reason)),
        Hook::open("approver", vec![status_rule(Kind::Approval)], None),
    ]
}

impl Registration {
    pub fn validating(&self) -> Vec<ValidatingWebhook> {
        validating_hooks(&self.trust, &self.own_user)
            .into_iter()
            .map(|hook| self.webhook(hook, VALIDATE_PATH))
            .collect()
    }

    pub fn mutating(&self) -> Vec<MutatingWebhook> {
        let webhooks = mutating_hooks().into_iter().map(|hook| self.webhook(hook, MUTATE_PATH));
        webhooks
            .map(|webhook| MutatingWebhook {
                name: webhook.name,
                admission_review_versions: webhook.admission_review_versions,
                client_config: webhook.client_config,
                failure_policy: webhook.failure_policy,
                match_conditions: webhook.match_conditions,
                match_policy: webhook.match_policy,
                rules: webhook.rules,
                // Holding a run back publishes an Event.
                side_effects: webhook.side_effects,
                timeout_seconds: webhook.timeout_seconds,
                ..MutatingWebhook::default()
            })
            .collect()
    }

    fn webhook(&self, hook: Hook, path: &str) -> ValidatingWebhook {
        let named = |name: &str, expression| MatchCondition { name: name.into(), expression };
        let no_break_glass = named(
            "no-break-glass",
            format!("!('{BREAK_GLASS_GROUP}' in request.userInfo.?groups.orValue([]))"),
        );
        ValidatingWebhook {
            match_policy: Some(if hook.is_exact() { "Exact" } else { "Equivalent" }.into()),
            name: hook.name,
            admission_review_versions: vec!["v1".into()],
            client_config: WebhookClientConfig {
                url: Some(format!("{}{path}", self.url)),
                ca_bundle: None,
                service: None,
            },
            failure_policy: Some(if hook.fails_closed && !self.observe { "Fail" } else { "Ignore" }.into()),
            match_conditions: Some(
                [no_break_glass].into_iter().chain(hook.condition.map(|c| named("applies", c))).collect(),
            ),
            rules: Some(hook.rules),
            side_effects: "NoneOnDryRun".into(),
            timeout_seconds: Some(if hook.fails_closed { FAIL_CLOSED_SECONDS } else { FAIL_OPEN_SECONDS }),
            ..ValidatingWebhook::default()
        }
    }
}
