//! A seeded day of 100 bumps, with approvals, rejections and rollbacks, judged by what the Works hold.

use fastrand::Rng;
use serde_json::{Value, json};

use super::releases::{in_both_modes, on_real_member, settings};
use crate::content::{in_namespace, tuning};
use crate::release::{annotated, annotation};
use crate::staged::approval;
use crate::support::*;

const BUMPS: u32 = 100;
const LIMIT: usize = 4;
/// The first two are in the ConfigMap, and an override adds the third.
const FIELDS: [&str; 3] = ["version", "flag", "mood"];
const MOOD: usize = 2;

/// Of each field. No value is used twice.
type Content = [u32; 3];

#[derive(Clone)]
struct Build {
    run: Value,
    content: Content,
}

struct Day<'h> {
    world: World<'h>,
    member: Client,
    is_guarded: bool,
    rng: Rng,
    on_hub: Content,
    last_value: u32,
    /// Those that no rollback has undone, oldest first.
    releases: Vec<Build>,
    /// The bad content and the good, of each rollback and rejection since the last release.
    withdrawn: Vec<[Content; 2]>,
    is_confirmed: bool,
    has_just_rolled_back: bool,
    tally: std::collections::BTreeMap<&'static str, u32>,
}

impl Day<'_> {
    fn count(&mut self, event: &'static str) {
        *self.tally.entry(event).or_default() += 1;
    }

    fn override_snapshots(&self) -> Vec<Value> {
        let any =
            in_namespace(&self.world, &format!("{GROUP}/v1beta1"), "ResourceOverrideSnapshot", "", json!({}));
        self.world.hub.admin.list(&any, "kubernetes-fleet.io/parent-resource-override=tune")
    }

    fn snapshots(&self) -> Vec<Value> {
        self.world
            .hub
            .admin
            .list(&self.world.object("ResourceSnapshot", "", json!({})), &self.world.parent_label())
    }

    fn set(&mut self, field: usize, value: u32) {
        self.on_hub[field] = value;
        let value = value.to_string();
        let world = &self.world;
        if field != MOOD {
            world.alice.patch(&settings(world), json!({"data": {FIELDS[field]: value}})).ok();
            return;
        }
        let patch = json!({"op": "add", "path": "/data/mood", "value": value});
        let rule = json!({"clusterSelector": {"clusterSelectorTerms": []}, "jsonPatchOverrides": [patch]});
        let it = merged(&tuning(world, &[rule]), json!({"spec": {"placement": null}}));
        let is_new = world.alice.get(&it).is_null();
        if is_new { world.alice.create(&it) } else { world.alice.patch(&it, it.clone()) }.ok();
        let is_it = |snapshot: &Value| {
            snapshot["metadata"]["labels"]["kubernetes-fleet.io/is-latest-snapshot"] == "true"
                && snapshot["spec"]["overrideSpec"]["policy"]["overrideRules"][0]["jsonPatchOverrides"][0]["value"]
                    == value
        };
        wait_until("its snapshot", || self.override_snapshots(), |all| all.iter().any(is_it));
    }

    fn change(&mut self, field: usize) {
        self.last_value += 1;
        self.set(field, self.last_value);
    }

    fn in_work(&self, cluster: &str) -> Content {
        let any = json!({"apiVersion": format!("{GROUP}/v1beta1"), "kind": "Work", "metadata": {"name": "", "namespace": format!("fleet-member-{cluster}")}});
        let works = self.world.hub.admin.list(&any, &self.world.parent_label());
        let mut manifests = works.iter().flat_map(|work| items(&work["spec"]["workload"]["manifests"]));
        content_of(manifests.find(|it| it["metadata"]["name"] == "settings").unwrap())
    }

    /// What the canary's Work and production's Work hold. The real member has the latter.
    #[track_caller]
    fn expect(&self, canary: Content, production: Content) {
        let found = [
            self.in_work(&self.world.named("a-1")),
            self.in_work("real-1"),
            content_of(&self.member.get(&settings(&self.world))),
        ];
        assert_eq!(found, [canary, production, production], "{}", self.world.name);
    }

    fn withdrawn_fields(&self) -> Vec<usize> {
        let is_withdrawn = |&field: &usize| {
            self.withdrawn
                .iter()
                .any(|[bad, good]| self.on_hub[field] == bad[field] && bad[field] != good[field])
        };
        (0..FIELDS.len()).filter(is_withdrawn).collect()
    }

    fn start(&self, name: &str, more: &[&str]) -> Printed {
        let world = &self.world;
        world.cli(
            &[
                &[
                    "start",
                    &world.name,
                    "--strategy",
                    &world.name,
                    "--supersede",
                    "--name",
                    &world.named(name),
                ],
                more,
            ]
            .concat(),
        )
    }

    fn bump(&mut self, number: u32) -> Build {
        let field = self.rng.usize(..=MOOD + 1).min(MOOD);
        self.change(field);
        let name = format!("b{number}");
        let mut flags = Vec::new();
        let fields = self.withdrawn_fields();
        if !fields.is_empty() && !self.is_confirmed {
            self.is_kept_out(&name, FIELDS[fields[0]]);
            self.is_confirmed = self.rng.u8(..3) == 0;
            if self.is_confirmed {
                self.count("confirmed");
                flags = vec!["--confirm-rolled-back", &name];
            } else {
                fields.into_iter().for_each(|field| self.change(field));
            }
        }
        self.start(&name, &flags).ok();
        Build { run: self.world.run(&name, "Run"), content: self.on_hub }
    }

    fn is_kept_out(&mut self, name: &str, field: &str) {
        self.count("kept out");
        let canary = self.world.named("a-1");
        let before = self.in_work(&canary);
        self.start(&format!("{name}-cli"), &[]).fails_with(&["[run-rolled-back]", &format!("data.{field}")]);
        let run = annotated(&self.world.run(&format!("{name}-git"), "Run"), "supersedes", "*");
        let (is_ok, said) = self.world.hub.kubectl(&["apply", "-f", "-"], &run);
        if is_ok {
            let hold = || annotation(&self.world.alice.get(&run), "hold").to_string();
            wait_until("the hold", hold, |hold| {
                hold.contains("content refused") && hold.contains("[run-rolled-back]")
            });
        } else {
            assert!(said.contains("[run-rolled-back]"), "{said}");
        }
        assert_eq!(self.in_work(&canary), before);
    }

    fn approve(&mut self, build: &Build) {
        let world = &self.world;
        world.approve(&world.alice, &world.asks(&build.run, "before", "real")).ok();
        world.succeeds(&build.run);
        self.expect(build.content, build.content);
        self.releases.push(build.clone());
        self.withdrawn.clear();
        (self.is_confirmed, self.has_just_rolled_back) = (false, false);
        self.count("released");
    }

    fn withdraw(&mut self, bad: Content, good: Content) {
        self.withdrawn.push([bad, good]);
        self.is_confirmed = false;
    }

    /// To the last of `self.releases`.
    fn roll_back(&mut self, number: u32, which: [&str; 2], bad: Content) {
        let good = self.releases.last().unwrap().content;
        let name = self.world.named(&format!("u{number}"));
        let roll_back =
            |world: &World| world.cli(&["rollback", &world.name, which[0], which[1], "--name", &name]);
        if self.is_guarded && self.on_hub[MOOD] != good[MOOD] {
            roll_back(&self.world).fails_with(&["give override", "/data/mood"]);
            self.set(MOOD, good[MOOD]);
        }
        let changes_production = self.in_work("real-1") != good;
        roll_back(&self.world).ok();
        let run = self.world.run(&format!("u{number}"), "Run");
        if self.is_guarded || changes_production {
            let request = self.world.asks(&run, "before", "real");
            self.start("too-soon", &[]).fails_with(&["gives way only to a run that names it"]);
            self.world.approve(&self.world.alice, &request).ok();
        }
        self.world.succeeds(&run);
        self.expect(good, good);
        self.withdraw(bad, good);
        self.has_just_rolled_back = true;
        self.count(if changes_production { "production rolled back" } else { "canary rolled back" });
    }

    fn answer(&mut self, number: u32, build: &Build) {
        let production = self.releases.last().unwrap().clone();
        let choice = self.rng.u8(..100);
        let undoes_production = choice < 14 && self.releases.len() > 1 && !self.has_just_rolled_back;
        // Some come while the new run is still on its way to the gate.
        if !undoes_production || self.rng.bool() {
            self.world.asks(&build.run, "before", "real");
            self.expect(build.content, production.content);
        }
        match choice {
            _ if undoes_production => {
                self.world.cli(&["rollback", &self.world.name]).fails_with(&["Say which run to undo"]);
                self.releases.pop();
                self.roll_back(number, ["--stage", "real"], production.content);
            }
            14..19 => self.roll_back(number, ["--from", name_of(&build.run)], build.content),
            19..26 => {
                self.world.cli(&["reject", name_of(&build.run), "-m", "not this one"]).ok();
                wait_until(
                    "the record",
                    || self.world.alice.get(&build.run),
                    |run| annotation(run, "rejected").is_string(),
                );
                self.withdraw(build.content, production.content);
                self.count("rejected");
            }
            26..46 => self.approve(build),
            _ => {}
        }
    }

    /// In use are the canary's, the newest, and what was withdrawn with what it is compared to.
    fn stays_within_the_limit(&mut self) {
        let most = LIMIT + 2 + 2 * self.withdrawn.len();
        let stored = wait_until("pruning", || self.snapshots().len(), |stored| *stored <= most);
        wait_until("overrides", || self.override_snapshots().len(), |stored| *stored <= 10 + most);
        let peak = self.tally.entry("most snapshots").or_default();
        *peak = (*peak).max(stored as u32);
    }
}

fn content_of(settings: &Value) -> Content {
    FIELDS.map(|field| text(&settings["data"][field]).parse().unwrap())
}

#[test]
#[ignore = "needs KubeFleet's hub agent and member agent, and up to an hour for the agent's snapshot interval"]
fn every_rollback_arrives_no_withdrawn_value_returns_and_snapshots_stay_few() {
    in_both_modes(|hub, is_guarded| {
        in_both_scopes(|scope| {
            let (world, member) = on_real_member(hub, scope, "busy", approval());
            world.alice.patch(&world.placement(), json!({"spec": {"revisionHistoryLimit": LIMIT}})).ok();
            let mut day = Day {
                world,
                member,
                is_guarded,
                rng: Rng::with_seed(scope as u64 + 2 * u64::from(is_guarded)),
                on_hub: [0; 3],
                last_value: 0,
                releases: Vec::new(),
                withdrawn: Vec::new(),
                is_confirmed: false,
                has_just_rolled_back: false,
                tally: Default::default(),
            };
            (0..FIELDS.len()).for_each(|field| day.change(field));
            let first = day.bump(0);
            day.approve(&first);
            for number in 1..=BUMPS {
                let build = day.bump(number);
                day.answer(number, &build);
                day.stays_within_the_limit();
            }
            eprintln!("{} (guard mode: {is_guarded}): {:?}", day.world.name, day.tally);
            assert_eq!(day.tally.len(), 7, "something never happened: {:?}", day.tally);

            day.world.confirm_deletion();
            day.world.alice.delete(&day.world.placement()).ok();
            day.world.alice.delete(&tuning(&day.world, &[])).ok();
            wait_until(
                "the snapshots to go",
                || [day.snapshots(), day.override_snapshots()].concat(),
                Vec::is_empty,
            );
        });
    });
}
