//! Unquoted scalars as kubectl reads them, which is YAML 1.1 without sexagesimals and timestamps.

use serde_json::{Number, Value};

/// `None` for an infinity or a NaN, which JSON cannot carry.
pub fn resolve(text: &str) -> Option<Value> {
    Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => false.into(),
        ".nan" | ".NaN" | ".NAN" => return None,
        _ if matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => return None,
        _ => number(text).map_or_else(|| text.into(), Value::Number),
    })
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn number(text: &str) -> Option<Number> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let text = text.replace('_', "").to_ascii_lowercase();
    integer(&text).or_else(|| {
        let float: f64 = text.parse().ok()?;
        // On the way to JSON, 3.0 becomes 3.
        float.to_string().parse::<i64>().map(Number::from).ok().or_else(|| Number::from_f64(float))
    })
}

fn integer(text: &str) -> Option<Number> {
    let strip = |(prefix, radix)| Some((unsigned(text).strip_prefix(prefix)?, radix));
    let (digits, radix) =
        [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)].into_iter().find_map(strip)?;
    if digits.starts_with('+') {
        return None;
    }
    let size = i128::from(u64::from_str_radix(digits, radix).ok()?);
    Number::from_i128(if text.starts_with('-') { -size } else { size })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn plain_scalars_have_the_values_that_kubectl_sends() {
        let texts = "0 0755 0o17 0x1F 08 1_000 -3 3.0 1e3 1.10 no On ~ 1:30 2026-01-01 25% 1h -inf 0x nO";
        let read: Value = texts.split(' ').map(|text| resolve(text).unwrap()).collect();
        let numbers = json!([0, 493, 15, 31, 8, 1000, -3, 3, 1000, 1.1, false, true, null]);
        let texts = json!(["1:30", "2026-01-01", "25%", "1h", "-inf", "0x", "nO"]);
        assert_eq!(read.as_array().unwrap()[..13], numbers.as_array().unwrap()[..]);
        assert_eq!(read.as_array().unwrap()[13..], texts.as_array().unwrap()[..]);
        assert_eq!(resolve("-.inf"), None);
    }
}
