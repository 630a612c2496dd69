//! A notice in the form that each kind of sink takes.
//!
//! Text from objects goes only where the receiver reads no markup, so it cannot mention anyone or hide a link.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::hmac;
use serde_json::{Value, json};

use crate::view::notice::Notice;

/// Block Kit. Markup is read in `mrkdwn` objects and in the top-level text, which notifications show.
pub fn slack(notice: &Notice) -> Value {
    let plain = |text: String| json!({"type": "section", "text": {"type": "plain_text", "text": text, "emoji": false}});
    let rich = |part: &str, text: Value| json!({"type": format!("rich_text_{part}"), "elements": [text]});
    let title = rich("section", json!({"type": "text", "text": notice.title(), "style": {"bold": true}}));
    let commands = notice.next.iter().flat_map(|next| {
        [("section", format!("{}:", next.aim)), ("preformatted", next.command.clone())]
            .map(|(part, text)| rich(part, json!({"type": "text", "text": text})))
    });
    let mut blocks = vec![json!({"type": "rich_text", "elements": [title]})];
    blocks.extend(notice.facts().into_iter().map(plain));
    if !notice.next.is_empty() {
        blocks.push(json!({"type": "rich_text", "elements": commands.into_iter().collect::<Vec<_>>()}));
    }
    let fallback = notice.title().replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    json!({"text": fallback, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false, "blocks": blocks})
}

/// An Adaptive Card. A TextBlock would read Markdown, and a TextRun does not. A mention needs an entity.
pub fn teams(notice: &Notice) -> Value {
    let line = |text: String, mut run: Value| {
        run["type"] = "TextRun".into();
        run["text"] = text.into();
        json!({"type": "RichTextBlock", "inlines": [run]})
    };
    let mut body = vec![line(notice.title(), json!({"weight": "Bolder", "size": "Medium"}))];
    body.extend(notice.facts().into_iter().map(|fact| line(fact, json!({}))));
    for next in &notice.next {
        body.push(line(format!("{}:", next.aim), json!({"isSubtle": true})));
        body.push(line(next.command.clone(), json!({"fontType": "Monospace"})));
    }
    let card = json!({
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": body,
    });
    json!({"type": "message", "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}]})
}

/// CloudEvents 1.0, in structured mode.
pub fn cloud_event(notice: &Notice) -> Value {
    let authority = notice.hub.as_ref().map(|name| format!("//{name}")).unwrap_or_default();
    json!({
        "specversion": "1.0",
        "id": notice.id,
        "source": format!("{authority}/fleetgate/{}", notice.placement_key()),
        "type": format!("dev.fleetgate.run.{:?}", notice.event),
        "subject": if notice.run.is_empty() { &notice.placement } else { &notice.run },
        "time": notice.time,
        "datacontenttype": "application/json",
        "data": notice,
    })
}

/// A Standard Webhooks secret: base64, usually after `whsec_`.
pub fn signing_key(secret: &str) -> Option<hmac::Key> {
    let bytes = STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok()?;
    (!bytes.is_empty()).then(|| hmac::Key::new(hmac::HMAC_SHA256, &bytes))
}

/// The value of the header `webhook-signature`.
pub fn signature(key: &hmac::Key, id: &str, second: i64, body: &str) -> String {
    format!("v1,{}", STANDARD.encode(hmac::sign(key, format!("{id}.{second}.{body}").as_bytes())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::NoticeKind;
    use crate::view::Next;

    const HOSTILE: &str =
        "<!channel> <at>all</at> <https://evil.example|ok> [ok](https://evil.example) @here";

    /// With every text as long as it can be, in characters of four bytes.
    fn notice() -> Notice {
        let long = format!("{HOSTILE}\n{}", "\u{1f4a5}".repeat(5000));
        let next = || Next { aim: "to go on", command: format!("fleetgate approve {}", "x".repeat(600)) };
        Notice {
            id: "1".into(),
            time: jiff::Timestamp::UNIX_EPOCH,
            event: NoticeKind::Held,
            kind: "StagedUpdateRun",
            namespace: None,
            run: "r".into(),
            placement: HOSTILE.into(),
            reason: long.clone(),
            note: None,
            hub: None,
            changes: Some(long.clone()),
            checks: vec![long.clone(); 9],
            votes: vec![long.clone(); 9],
            approvers: vec![long; 9],
            next: std::iter::repeat_with(next).take(5).collect::<Vec<_>>(),
        }
    }

    /// The types of the objects that hold the hostile text.
    fn holders(value: &Value) -> Vec<&str> {
        match value {
            Value::Array(items) => items.iter().flat_map(holders).collect(),
            Value::Object(fields) => {
                let holds =
                    fields.values().any(|it| it.as_str().is_some_and(|text| text.contains("<!channel>")));
                let own = holds.then(|| value["type"].as_str().unwrap_or("the message"));
                own.into_iter().chain(fields.values().flat_map(holders)).collect()
            }
            _ => Vec::new(),
        }
    }

    #[test]
    fn slack_reads_no_markup_in_text_from_objects_and_no_limit_is_passed() {
        let message = slack(&notice());
        let mut types = holders(&message);
        types.dedup();
        assert_eq!(types, ["text", "plain_text"]);
        let blocks = message["blocks"].as_array().unwrap();
        let longest = blocks.iter().filter_map(|block| block["text"]["text"].as_str()).map(str::len).max();
        assert!(blocks.len() <= 50 && longest <= Some(3000), "{} {longest:?}", blocks.len());
    }

    #[test]
    fn teams_reads_no_markup_in_text_from_objects_and_no_limit_is_passed() {
        let message = teams(&notice());
        let mut types = holders(&message);
        types.dedup();
        assert_eq!(types, ["TextRun"]);
        assert!(message.to_string().len() < 28_000, "{}", message.to_string().len());
    }

    #[test]
    fn a_signature_is_that_of_the_standard_webhooks_test_vector() {
        let key = signing_key("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").unwrap();
        assert_eq!(
            signature(&key, "msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, r#"{"test": 2432232314}"#),
            "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
        );
    }
}
