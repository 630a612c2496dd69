//! JSON as Go's encoder writes it, which is what KubeFleet hashes and measures.

use serde_json::Value;

pub fn encode(value: &Value) -> String {
    match value {
        Value::String(text) => encode_string(text),
        Value::Number(number) if number.is_f64() => encode_float(number.as_f64().unwrap_or_default()),
        Value::Array(items) => format!("[{}]", items.iter().map(encode).collect::<Vec<_>>().join(",")),
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.into_iter().collect();
            fields.sort_unstable_by_key(|(key, _)| *key);
            let fields =
                fields.iter().map(|(key, field)| format!("{}:{}", encode_string(key), encode(field)));
            format!("{{{}}}", fields.into_iter().collect::<Vec<_>>().join(","))
        }
        other => other.to_string(),
    }
}

fn encode_string(text: &str) -> String {
    let mut out = String::new();
    for c in Value::from(text).to_string().chars() {
        match c {
            '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => out.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => out.push(c),
        }
    }
    out
}

fn encode_float(number: f64) -> String {
    match number.abs() {
        size if size >= 1e21 => format!("{number:e}").replace('e', "e+"),
        size if size < 1e-6 && size != 0.0 => format!("{number:e}"),
        _ => number.to_string(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_and_numbers_are_spelled_as_go_spells_them() {
        let go = concat!(
            r#"{"B":"\u003ca\u0026b\u003e\u2028é\n\u001b\"","#,
            r#""a":[1,-2.5,0.000001,1e-7,100000000000000000000,1e+21,true,null],"b":{}}"#
        );
        assert_eq!(super::encode(&serde_json::from_str(go).unwrap()), go);
    }
}
