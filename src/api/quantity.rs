//! Kubernetes quantities (`500m`, `1Gi`, `1e3`), for comparing by value.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    /// Billionths of a unit, rounded away from zero as Kubernetes does.
    Nanos(i128),
    /// Well formed, but beyond what is compared here.
    Huge,
}

impl Quantity {
    pub fn parse(text: &str) -> Option<Self> {
        let sign = if text.starts_with('-') { -1 } else { 1 };
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let number_end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(number_end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || whole.len() + fraction.len() == 0 {
            return None;
        }
        let (binary, decimal) = exponents(suffix)?;
        let fraction = fraction.trim_end_matches('0');
        let shift = i64::from(decimal) + 9 - i64::try_from(fraction.len()).ok()?;
        let nanos = scale(&format!("0{whole}{fraction}"), binary, shift);
        Some(nanos.map_or(Self::Huge, |nanos| Self::Nanos(sign * nanos)))
    }
}

/// The powers of two and of ten that a suffix stands for.
fn exponents(suffix: &str) -> Option<(u32, i32)> {
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    if let Some((power, _)) = (10..).step_by(10).zip(BINARY).find(|(_, name)| *name == suffix) {
        return Some((power, 0));
    }
    if let Some((power, _)) = (-9..).step_by(3).zip(DECIMAL).find(|(_, name)| *name == suffix) {
        return Some((0, power));
    }
    Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
}

fn scale(digits: &str, binary: u32, decimal: i64) -> Option<i128> {
    let value = digits.parse::<u128>().ok()?.checked_mul(1 << binary)?;
    let factor = 10_u128.checked_pow(u32::try_from(decimal.unsigned_abs()).ok()?)?;
    let scaled = if decimal >= 0 { value.checked_mul(factor)? } else { value.div_ceil(factor) };
    i128::try_from(scaled).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_value_are_equal() {
        for (a, b) in [
            ("2", "2000m"),
            ("1Ki", "1024"),
            ("1e3", "1k"),
            ("0.5Gi", "512Mi"),
            ("1E", "1e18"),
            (".5", "+500m"),
        ] {
            assert!(matches!(Quantity::parse(a), Some(Quantity::Nanos(_))), "{a}");
            assert_eq!(Quantity::parse(a), Quantity::parse(b), "{a} and {b}");
        }
        assert_eq!(Quantity::parse("-0.1n"), Some(Quantity::Nanos(-1)));
        assert_eq!(Quantity::parse("1e400"), Some(Quantity::Huge));
    }

    #[test]
    fn other_text_is_no_quantity() {
        for bad in ["", "many", "8GB", "1K", "1.2.3", "1 Gi", "1e", "--1", ".", "Gi", "１"] {
            assert_eq!(Quantity::parse(bad), None, "{bad}");
        }
    }
}
