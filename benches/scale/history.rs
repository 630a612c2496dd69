//! What admission, the loop and the commands cost as one placement's runs pile up.

use std::time::Duration;

use serde_json::{Value, json};

use crate::measure::{cpu_time, in_parallel, patiently, percentile, settle, timed};
use crate::seed::{Etcd, staged_world};
use crate::support::{Gate, Hub, Printed, World, items, merged, name_of, reason, text};

const SUCCEEDED: usize = 2000;
const STOPPED: usize = 500;
const RUNS: usize = 5;
const COMMANDS: usize = 11;
const STAGES: [(&str, usize); 3] = [("a", 33), ("b", 33), ("c", 34)];

/// Each figure's name and value.
type Figures = Vec<(&'static str, Duration)>;

struct Bench<'h> {
    gate: Gate,
    /// The placement that has the history.
    own: World<'h>,
    /// Its run waits for an approval throughout.
    other: World<'h>,
    releases: u32,
}

pub fn growth() {
    let hub = Hub::start();
    let gate = Gate::start(&hub, &["--loops=staged"]);
    let own = gated_world(&hub, "own", &STAGES);
    let other = gated_world(&hub, "other", &[("c", 3)]);
    other.asks(&other.start("waiting"), "before", "c");
    let mut bench = Bench { gate, own, other, releases: 0 };

    let succeeded = bench.release(|| {});
    let stopped = bench.stopped_run();
    let sizes = [&succeeded, &stopped].map(|run| run.to_string().len());
    println!(
        "a succeeded run has {} bytes and a stopped one {}; each has an approval request",
        sizes[0], sizes[1]
    );

    let none = bench.figures();
    bench.store_copies(&succeeded, "done", SUCCEEDED);
    bench.store_copies(&stopped, "halted", STOPPED);
    let archiving = timed(|| bench.wait_for_archive());
    let with_history = bench.figures();
    println!("the leader archived them in {archiving:.0?}");
    println!("medians with no history | beside {SUCCEEDED} succeeded runs and {STOPPED} stopped ones");
    for ((name, base), (_, took)) in none.into_iter().zip(with_history) {
        println!("{name}: {base:.1?} | {took:.1?} ({:.2} times)", took.div_duration_f64(base));
    }
}

/// A policy requires the approval that the strategy has before stage `c`.
fn gated_world<'h>(hub: &'h Hub, name: &str, stages: &[(&'static str, usize)]) -> World<'h> {
    let world = staged_world(hub, name, stages);
    let mut stages = items(&hub.admin.get(&world.strategy())["spec"]["stages"]).to_vec();
    stages.last_mut().unwrap()["beforeStageTasks"] = json!([{"type": "Approval"}]);
    world.set_stages(&stages);
    let rule = json!({"requiredBefore": {"matchLabels": {"stage": "c"}}, "allowStarter": true});
    let policy = json!({
        "apiVersion": "fleetgate.dev/v1alpha1",
        "kind": "RolloutPolicy",
        "metadata": {"name": world.name},
        "spec": {"placements": [{"name": world.name}], "approvals": [rule]},
    });
    world.alice.create(&policy).ok();
    world
}

fn median(rounds: usize, mut work: impl FnMut()) -> Duration {
    percentile(&(0..rounds).map(|_| timed(&mut work)).collect::<Vec<_>>(), 50)
}

impl Bench<'_> {
    fn next_run(&mut self) -> Value {
        self.releases += 1;
        self.own.add_snapshot(self.releases);
        self.own.run_of(&format!("v{}x", self.releases), "Run", &self.releases.to_string())
    }

    /// Takes a new run to its end, and returns it. `at_gate` is called before the approval is given.
    fn release(&mut self, at_gate: impl FnOnce()) -> Value {
        let run = self.next_run();
        let mut at_gate = Some(at_gate);
        let world = &self.own;
        let versions = world.alice.versions_after(&world.alice.create(&run).ok());
        loop {
            let run = versions.recv_timeout(Duration::from_secs(300)).unwrap();
            let gate = &run["status"]["stagesStatus"][2]["beforeStageTaskStatus"][0];
            if let Some(at_gate) = at_gate.take_if(|_| !reason(gate, "ApprovalRequestCreated").is_empty()) {
                at_gate();
                world.approve(&world.alice, &world.request(&run, "before", "c")).ok();
            }
            match reason(&run["status"], "Succeeded") {
                "" => {}
                "UpdateRunSucceeded" => return run,
                _ => panic!("{}", run["status"]["conditions"]),
            }
        }
    }

    /// A run that was stopped at its gate.
    fn stopped_run(&mut self) -> Value {
        let run = self.next_run();
        let world = &self.own;
        world.alice.create(&run).ok();
        world.asks(&run, "before", "c");
        world.cli(&["stop", name_of(&run)]).ok();
        world.reaches(&run, "Progressing", "UpdateRunStopped");
        world.alice.get(&run)
    }

    fn figures(&mut self) -> Figures {
        settle(self.own.hub);
        let own = &self.own;
        let alice = self.own.alice.dry_run();
        let ungated =
            json!({"spec": {"stages": [own.stage("all", json!({"labelSelector": {"matchLabels": null}}))]}});
        let proposed = own.run("proposed", "Run");
        let mut figures = vec![
            ("a strategy write", median(41, || drop(alice.patch(&own.strategy(), ungated.clone()).ok()))),
            ("a start, judged live", median(21, || drop(alice.create(&proposed).ok()))),
        ];
        let before = cpu_time(self.gate.pid());
        figures.push(("a run of 100 clusters", median(RUNS, || drop(self.release(|| {})))));
        figures.push((
            "fleetgate's CPU for it, mean",
            (cpu_time(self.gate.pid()) - before) / u32::try_from(RUNS).unwrap(),
        ));

        let hub = self.own.hub;
        let names = [self.other.name.clone(), self.own.name.clone()];
        let command =
            |arguments: &[&str]| median(COMMANDS, || drop(Printed::of(&mut hub.command(arguments)).ok()));
        // `diff` finds a change, and `plan` finds that another run is active.
        let exiting_with_1 = |arguments: &[&str]| {
            median(COMMANDS, || assert_eq!(Printed::of(&mut hub.command(arguments)).code, Some(1)))
        };
        let run = self.own.named(&format!("v{}x", self.releases + 1));
        let kubectl = || {
            let (is_ok, printed) = hub.kubectl(&["get", "clusterstagedupdaterun", &run], &Value::Null);
            assert!(is_ok, "{printed}");
        };
        self.release(|| {
            let [other, own] = names.each_ref().map(String::as_str);
            figures.extend([
                ("kubectl get of its run", median(COMMANDS, kubectl)),
                ("status", command(&["status", own])),
                ("status of another placement", command(&["status", other])),
                ("status of all", command(&["status"])),
                ("start", command(&["start", own, "--supersede", "--dry-run"])),
                ("approve", command(&["approve", own, "--dry-run"])),
                ("stop", command(&["stop", own, "--dry-run"])),
                ("rollback", command(&["rollback", own, "--from", &run, "--dry-run"])),
                ("diff", exiting_with_1(&["diff", own])),
                ("plan", exiting_with_1(&["plan", "--placement", own, "--strategy", own])),
                ("history", command(&["history", own])),
            ]);
        });
        figures
    }

    /// Straight into etcd, with their requests, and a minute apart in the past.
    fn store_copies(&self, model: &Value, purpose: &str, count: usize) {
        let world = &self.own;
        let request = world.alice.get(&world.request(model, "before", "c"));
        let etcd = Etcd::of(world.hub);
        let today = jiff::Timestamp::now().strftime("%FT").to_string();
        let copy = |object: &Value, number: usize| {
            let created = jiff::Timestamp::from_second(1_700_000_000 + 60 * i64::try_from(number).unwrap());
            let metadata = json!({"creationTimestamp": created.unwrap(), "resourceVersion": null});
            let name = world.named(&format!("{purpose}-{number}"));
            let uid = text(&model["metadata"]["uid"]);
            let value =
                merged(object, json!({"metadata": metadata})).to_string().replace(&today, "2024-01-01T");
            let value =
                value.replace(name_of(model), &name).replace(uid, &format!("{number:08}{}", &uid[8..]));
            serde_json::from_str(&value).unwrap()
        };
        // Runs of one transaction would share a version, and a watch that resumes from it would miss some.
        in_parallel(count, 2, |number| etcd.put([copy(model, number), copy(&request, number)]));
    }

    fn wait_for_archive(&self) {
        let world = &self.own;
        let unarchived = || world.hub.admin.list(&world.run("", "Run"), "!fleetgate.dev/archived").len();
        let written = || self.gate.metric(&["fleetgate_loop_writes_total"]);
        // A list of thousands of runs would slow down what it waits for.
        patiently("the leader to fall silent", || {
            let before = written();
            std::thread::sleep(Duration::from_secs(5));
            written() == before
        });
        assert!(unarchived() < 30, "{} runs are not archived", unarchived());
    }
}
