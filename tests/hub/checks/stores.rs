//! Sources as production has them: behind a tenant's header and a login, and with other labels than expected.

use serde_json::json;

use super::*;
use crate::admission::assert_says;
use crate::support::{Answer, CREDENTIAL, Endpoint, Monitored, Printed};

#[test]
fn a_source_gets_its_headers_and_one_token_for_many_queries() {
    let monitored = Monitored::shared();
    let world = canary_world(&monitored.hub, Scope::Namespaced, "hosted");
    let token = json!({"access_token": "issued", "token_type": "Bearer", "expires_in": 3599});
    let issuer = Endpoint::start(Answer::Body(token.to_string().into()));
    let store = Endpoint::start(Answer::Relay(monitored.prometheus.clone()));
    for file in ["hosted-key", "hosted-identity"] {
        std::fs::write(monitored.hub.dir.join(file), format!("{CREDENTIAL}\r\n")).unwrap();
    }
    let oauth2 = json!({"tokenUrl": issuer.url, "clientId": "app", "federatedTokenFile": "hosted-identity", "scopes": ["metrics/.default"]});
    let source = json!({
        "url": store.url, "interval": "1s", "delay": "0s", "oauth2": oauth2,
        "headers": {"X-Scope-OrgID": "shop"}, "headerFiles": {"X-Key": "hosted-key"},
    });
    monitored.add("sources", "hosted", source.clone());
    set_policy(&world, json!({"checks": [check(json!({"source": "hosted", "approves": true}))]}));
    world.succeeds(&world.start("one"));

    let queries = store.posts();
    for call in &queries {
        let headers = ["authorization", "x-scope-orgid", "x-key"].map(|name| call.header(name));
        assert_eq!(headers, ["Bearer issued", "shop", CREDENTIAL]);
    }
    let logins = issuer.posts();
    assert!(logins.len() < queries.len(), "{} for {}", logins.len(), queries.len());
    let assertion = format!("client_assertion={CREDENTIAL}");
    assert_says(
        &logins[0].body,
        &["grant_type=client_credentials", "client_id=app", "scope=metrics", "jwt-bearer", &assertion],
    );

    issuer.answer(Answer::status(401));
    let by_secret = json!({"oauth2": {"federatedTokenFile": null, "clientSecretFile": "hosted-key"}});
    monitored.add("sources", "refused", merged(&source, by_secret));
    let health = || crate::support::stated_endpoints(&monitored.hub)["sources"]["refused"].to_string();
    wait_until("the fault", health, |it| it.contains("has a tokenUrl that answered with status 401"));
    assert!(issuer.posts().iter().any(|call| call.body.contains(&format!("client_secret={CREDENTIAL}"))));
    assert!(!monitored.gate.log().contains(CREDENTIAL));
}

#[test]
fn doctor_says_what_a_stored_check_answers_for_before_any_run() {
    let monitored = Monitored::shared();
    let world = canary_world(&monitored.hub, Scope::Cluster, "tried");
    let fixed = |name: &str, cluster: &str| {
        check(
            json!({"name": name, "query": format!(r#"label_replace(vector(0), "cluster", "{cluster}", "", "")"#)}),
        )
    };
    let broken = check(json!({"name": "broken", "query": "sum by (cluster) (errors"}));
    set_policy(
        &world,
        json!({"checks": [fixed("one", &world.named("canary-1")), fixed("odd", "aks_canary_1"), broken]}),
    );
    let report = || Printed::of(&mut world.hub.command(&["doctor", "-n", "default", "-o", "json"])).out;
    let report = wait_until("the trials", report, |it| it.contains("check broken of policy tried-c"));
    assert_says(
        &report,
        &[
            "check one of policy tried-c: it answers for 1 of",
            "name no member: \\\"aks_canary_1",
            "refused the query",
        ],
    );
}

#[test]
fn a_canary_that_is_out_of_bounds_two_thirds_of_the_time_fails() {
    let monitored = Monitored::shared();
    let world = canary_world(&monitored.hub, Scope::Cluster, "flapping");
    let query = format!(
        r#"label_replace(vector(time() % 6 < bool 4), "cluster", "{}", "", "")"#,
        world.named("canary-1")
    );
    set_policy(
        &world,
        json!({"checks": [check(json!({"query": query, "warmUp": "0s", "for": "10s", "failAfter": "6s"}))]}),
    );
    wait_for_annotation(&world, &world.start("one"), "fleetgate.dev/hold", "check failed");
}

#[test]
fn a_notice_names_its_hub_and_one_that_is_always_refused_holds_up_no_other() {
    let hub = Hub::borrowed();
    let sink = Endpoint::start(Answer::Picky("run.ApprovalNeeded"));
    let gone = Endpoint::start(Answer::status(410));
    let file = hub.dir.join("picky-endpoints.yaml");
    let sinks = json!({"picky": {"format": "cloudevents", "url": sink.url}, "gone": {"format": "slack", "url": gone.url}});
    std::fs::write(&file, json!({"hub": "west", "sinks": sinks}).to_string()).unwrap();
    let _gate = crate::support::Gate::start(&hub, &["--loops=staged", "--endpoints", file.to_str().unwrap()]);
    let world = canary_world(&hub, Scope::Cluster, "picky");
    set_policy(&world, json!({"notify": [{"to": "picky"}, {"to": "gone"}]}));
    let run = world.start("one");
    world.approve(&world.alice, &world.asks(&run, "after", "canary")).ok();

    let event = sink.receives(&["run.Succeeded"]).json();
    assert_eq!([&event["source"], &event["data"]["hub"]], ["//west/fleetgate/picky-c", "west"]);
    let posts = wait_until(
        "each notice",
        || gone.posts(),
        |posts| posts.iter().any(|it| it.body.contains("has succeeded")),
    );
    assert_eq!(posts.len(), 3);
    assert_says(&posts[0].body, &["picky-c on hub west: run"]);
    let report = || Printed::of(&mut hub.command(&["doctor", "-n", "default"])).out;
    wait_until("doctor", report, |it| it.contains("status 410"));
    sink.answer(Answer::status(200));
    sink.receives(&["run.ApprovalNeeded"]);
}
