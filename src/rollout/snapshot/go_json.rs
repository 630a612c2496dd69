//! JSON as Go's encoder writes it, which is what KubeFleet hashes and measures.

use serde_json::Value;

pub fn encode(value: &Value) -> String {
    let mut out = String::new();
    write(value, &mut out);
    out
}

fn write(value: &Value, out: &mut String) {
    match value {
        Value::String(text) => write_string(text, out),
        Value::Number(number) if number.is_f64() => write_float(number.as_f64().unwrap_or_default(), out),
        Value::Array(items) => {
            out.push('[');
            for (at, item) in items.iter().enumerate() {
                out.extend((at > 0).then_some(','));
                write(item, out);
            }
            out.push(']');
        }
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_unstable_by_key(|(key, _)| *key);
            out.push('{');
            for (at, (key, field)) in fields.into_iter().enumerate() {
                out.extend((at > 0).then_some(','));
                write_string(key, out);
                out.push(':');
                write(field, out);
            }
            out.push('}');
        }
        other => out.push_str(&other.to_string()),
    }
}

fn write_string(text: &str, out: &mut String) {
    for c in Value::from(text).to_string().chars() {
        match c {
            '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => out.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => out.push(c),
        }
    }
}

fn write_float(number: f64, out: &mut String) {
    out.push_str(&match number.abs() {
        size if size >= 1e21 => format!("{number:e}").replace('e', "e+"),
        size if size < 1e-6 && size != 0.0 => format!("{number:e}"),
        _ => number.to_string(),
    });
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_and_numbers_are_spelled_as_go_spells_them() {
        let go = r#"{"B":"\u003ca\u0026b\u003e\u2028é\n\u001b\"","a":[1,-2.5,0.000001,1e-7,100000000000000000000,1e+21,true,null],"b":{}}"#;
        assert_eq!(super::encode(&serde_json::from_str(go).unwrap()), go);
    }
}
