//! What a reflector asks for after each fault. Every call is checked, so an extra list fails a test.

mod server;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::*;
use crate::api::{Key, Scope};
use server::{Call, Server};

const AT_ONCE: Duration = Duration::ZERO;
const CATCH_UP: Duration = Duration::from_secs(3);

fn object(name: &str, version: u64) -> Value {
    let metadata = json!({"name": name, "uid": name, "resourceVersion": version.to_string()});
    json!({"metadata": metadata, "spec": {"stages": []}})
}

fn objects(count: usize) -> Vec<Value> {
    (0..count).map(|number| object(&format!("s{number}"), 5)).collect()
}

fn page(version: u64, items: &[Value], next: &str) -> Value {
    json!({"metadata": {"resourceVersion": version.to_string(), "continue": next}, "items": items})
}

fn event(change: &str, object: Value) -> Value {
    json!({"type": change, "object": object})
}

/// A reflector of strategies, and the server that it calls.
struct Scene {
    server: Server,
    cache: Arc<Cache>,
    freshness: Arc<Freshness>,
}

impl Scene {
    async fn start() -> Self {
        let scene = Self { server: Server::start().await, cache: Arc::default(), freshness: Arc::default() };
        scene.freshness.await_list((Kind::Strategy, Scope::Cluster));
        let reflector = Reflector::<Strategy> {
            hub: scene.server.hub.clone(),
            cache: Arc::clone(&scene.cache),
            freshness: Arc::clone(&scene.freshness),
            scope: Scope::Cluster,
            namespace: None,
            is_optional: false,
            kind: PhantomData,
        };
        tokio::spawn(reflector.run());
        scene
    }

    /// After a first list at version 10.
    async fn with(items: &[Value]) -> Self {
        let mut scene = Self::start().await;
        scene.list().await.answer(200, page(10, items, ""));
        scene
    }

    async fn list(&mut self) -> Call {
        let call = self.server.expect(&["limit=500&"]).await;
        assert!(!call.wants_only_metadata());
        call
    }

    async fn say_version(&mut self, version: u64) {
        self.server.expect(&["limit=1&"]).await.answer(200, page(version, &[], ""));
    }

    async fn watch(&mut self, from: u64) -> Call {
        self.server.expect(&["watch=true", &format!("resourceVersion={from}&")]).await
    }

    async fn resumes(&mut self, from: u64, hub_is_at: u64) -> Call {
        self.say_version(hub_is_at).await;
        self.watch(from).await
    }

    async fn expire(&mut self) {
        self.resumes(10, 30).await.stream(&[event("ERROR", json!({"code": 410}))], AT_ONCE);
    }

    fn version(&self, name: &str) -> Option<u64> {
        Some(self.cache.get::<Strategy>(&Key::parse(name))?.metadata.resource_version.parse().unwrap())
    }
}

#[tokio::test]
async fn a_watch_resumes_from_its_last_version_after_any_error_and_no_sooner_than_it_is_asked_to() {
    let mut scene = Scene::with(&objects(1)).await;
    scene.resumes(10, 10).await.stream(&[event("MODIFIED", object("s0", 11)), json!("garbled")], AT_ONCE);
    let call = scene.resumes(11, 11).await;
    let throttled = Instant::now();
    call.throttle(3);
    let call = scene.resumes(11, 12).await;
    assert!(throttled.elapsed() >= Duration::from_secs(3));
    call.stream(&[event("DELETED", object("s0", 12)), event("ERROR", json!({"code": 500}))], AT_ONCE);
    scene.server.expect(&["limit=1&"]).await.answer(403, json!({}));
    scene.resumes(12, 12).await;
    assert_eq!(scene.version("s0"), None);
}

#[tokio::test]
async fn a_refused_page_is_asked_for_again_and_an_expired_one_restarts_the_list() {
    let mut scene = Scene::start().await;
    scene.list().await.answer(200, page(10, &objects(1), "second"));
    scene.server.expect(&["continue=second"]).await.throttle(1);
    scene.server.expect(&["continue=second"]).await.answer(410, json!({}));
    let again = scene.list().await;
    assert!(!scene.freshness.is_current());
    again.answer(200, page(20, &[object("other", 15)], ""));
    scene.resumes(20, 20).await;
    assert_eq!([scene.version("s0"), scene.version("other")], [None, Some(15)]);
    assert!(scene.freshness.is_current());
}

#[tokio::test]
async fn a_watch_that_reopens_is_current_only_once_it_has_caught_up() {
    let ways = [
        (vec![event("BOOKMARK", object("", 12))], AT_ONCE),
        (vec![event("MODIFIED", object("s0", 30))], AT_ONCE),
        (vec![], CATCH_UP),
    ];
    let catch_up = async |(events, lasting): (Vec<Value>, Duration)| {
        let mut scene = Scene::with(&objects(1)).await;
        let call = scene.resumes(10, 30).await;
        let listed = Instant::now();
        call.stream(&[event("MODIFIED", object("s0", 11))], CATCH_UP);
        let call = scene.resumes(11, 30).await;
        assert!(listed.elapsed() <= scene.freshness.age(), "a backlog passed for the present");
        let opened = Instant::now();
        call.stream(&events, lasting);
        scene.server.expect(&[]).await;
        assert!(scene.freshness.age() <= opened.elapsed(), "{events:?} did not count");
    };
    futures::future::join_all(ways.map(catch_up)).await;
}

#[tokio::test]
async fn after_a_gap_only_the_objects_that_differ_are_read() {
    let mut stored = objects(60);
    let mut scene = Scene::with(&stored).await;
    scene.expire().await;
    stored[0] = object("new", 20);
    let compare = ["limit=500&", "PartialObjectMetadataList"];
    scene.server.expect(&compare).await.answer(200, page(30, &stored, ""));
    scene.server.expect(&["/new"]).await.answer(200, object("new", 31));
    let call = scene.resumes(30, 31).await;
    assert_eq!(["s0", "s1", "new"].map(|name| scene.version(name)), [None, Some(5), Some(31)]);

    call.answer(410, json!({}));
    stored[0] = object("new", 31);
    stored[1] = object("s1", 35);
    scene.server.expect(&compare).await.answer(200, page(40, &stored, ""));
    scene.server.expect(&["/s1"]).await.answer(404, json!({}));
    scene.resumes(40, 41).await;
    assert_eq!(["s1", "s2"].map(|name| scene.version(name)), [None, Some(5)]);
}

#[tokio::test]
async fn after_a_gap_in_which_much_changed_everything_is_listed() {
    let mut scene = Scene::with(&objects(20)).await;
    scene.expire().await;
    let changed = [object("s0", 20), object("s1", 21)];
    scene.server.expect(&["PartialObjectMetadataList"]).await.answer(200, page(30, &changed, "more"));
    scene.list().await.answer(200, page(31, &changed, ""));
    scene.resumes(31, 31).await;
    assert_eq!(["s0", "s1", "s2"].map(|name| scene.version(name)), [Some(20), Some(21), None]);
}

#[tokio::test]
async fn a_hub_that_went_back_is_listed_whole_and_the_cache_is_not_trusted_meanwhile() {
    for is_refused in [false, true] {
        let mut scene = Scene::with(&objects(20)).await;
        if is_refused {
            let status = json!({"details": {"causes": [{"reason": "ResourceVersionTooLarge"}]}});
            scene.resumes(10, 10).await.answer(504, status);
        } else {
            scene.say_version(4).await;
        }
        let call = scene.list().await;
        assert!(!scene.freshness.is_current());
        call.answer(200, page(4, &[object("s0", 3)], ""));
        scene.resumes(4, 4).await;
        assert_eq!([scene.version("s0"), scene.version("s1")], [Some(3), None]);
        assert!(scene.freshness.is_current());
    }
}

#[tokio::test]
async fn object_changes_say_that_anything_may_have_changed_only_after_a_gap() {
    let mut scene = Scene { server: Server::start().await, cache: Arc::default(), freshness: Arc::default() };
    let kind = crate::api::ServedKind {
        group: String::new(),
        version: "v1".into(),
        kind: "Namespace".into(),
        plural: "namespaces".into(),
        scope: Scope::Cluster,
        watchable: true,
    };
    let hub = scene.server.hub.clone();
    let (sender, mut notices) = tokio::sync::broadcast::channel(8);
    tokio::spawn(async move { crate::hub::object_changes::send(&hub, || vec![kind.clone()], &sender).await });
    scene.say_version(10).await;
    scene.resumes(10, 10).await.throttle(0);
    let events = [event("ADDED", object("a", 11)), event("ERROR", json!({"code": 410}))];
    scene.resumes(10, 11).await.stream(&events, AT_ONCE);
    scene.say_version(20).await;
    scene.resumes(20, 20).await;
    let told: Vec<_> = std::iter::from_fn(|| notices.try_recv().ok()).map(|notice| notice.object).collect();
    assert_eq!(told, [None, Some(Key::parse("a")), None]);
}
