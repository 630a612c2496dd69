//! What can be told of a check's query without asking its source.

use promql_parser::parser::{self, Expr, LabelModifier};

use crate::text::{one_line, quoted};

/// The parser and the walks below recurse, so a query with more operators and brackets is left to its source.
const MAX_NESTING: usize = 150;

/// Why the query, with its variables filled in, may never give a value for a cluster.
pub fn doubt(query: &str) -> Option<String> {
    if let Some(start) = query.find("{{") {
        let variable = query[start..].split_inclusive("}}").next().unwrap_or_default();
        return Some(format!(
            "{} is not filled in. The variables are $namespace and $placement",
            quoted(variable)
        ));
    }
    let query = &with_plain_strings(query);
    if has_huge_number(query) {
        return None;
    }
    let words =
        ["and", "or", "unless", "atan2"].iter().map(|word| query.to_lowercase().matches(word).count());
    if query.matches(['(', '[', '+', '-', '*', '/', '%', '^', '<', '>', '=']).count() + words.sum::<usize>()
        > MAX_NESTING
    {
        return None;
    }
    // Prometheus 3 has renamed this function, and the parser knows only the new name.
    let query = query.replace("holt_winters", "double_exponential_smoothing");
    match std::panic::catch_unwind(|| parser::parse(&query)).ok()? {
        Ok(Expr::MatrixSelector(_) | Expr::Subquery(_)) => {
            Some("this gives a range, and no single value. Put it into a function such as rate".into())
        }
        Ok(expression) if keeps_labels(&expression) => None,
        Ok(_) => Some(
            "no series of this query has a label, so none is a cluster's. Aggregate with by (cluster)".into(),
        ),
        Err(fault) => Some(format!(
            "this is not PromQL: {}. Unless its source has a dialect that takes it, the check never passes",
            one_line(&fault, 200)
        )),
    }
}

/// The parser refuses regular expressions that Prometheus takes, so it gets to see none.
fn with_plain_strings(query: &str) -> String {
    let mut plain = String::new();
    let mut chars = query.chars();
    while let Some(c) = chars.next() {
        if !matches!(c, '"' | '\'' | '`') {
            plain.push(c);
            continue;
        }
        while let Some(inner) = chars.next().filter(|inner| *inner != c) {
            if inner == '\\' && c != '`' {
                chars.next();
            }
        }
        plain += "\"x\"";
    }
    plain
}

/// The parser panics if such a number stands for a duration.
fn has_huge_number(query: &str) -> bool {
    let mut words = query.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '.');
    words.any(|word| {
        word.parse::<f64>().is_ok_and(|it| it.is_nan() || it > 1e9)
            || (word.starts_with(|c: char| c.is_ascii_digit()) && word.len() > 12)
    })
}

fn keeps_labels(expression: &Expr) -> bool {
    match expression {
        Expr::NumberLiteral(_) | Expr::StringLiteral(_) => false,
        Expr::Paren(it) => keeps_labels(&it.expr),
        Expr::Unary(it) => keeps_labels(&it.expr),
        Expr::Subquery(it) => keeps_labels(&it.expr),
        Expr::Binary(it) => keeps_labels(&it.lhs) || keeps_labels(&it.rhs),
        Expr::Aggregate(it) => match (&*it.op.to_string(), &it.modifier) {
            ("count_values", _) => true,
            ("topk" | "bottomk" | "limitk" | "limit_ratio", _) | (_, Some(LabelModifier::Exclude(_))) => {
                keeps_labels(&it.expr)
            }
            (_, Some(LabelModifier::Include(by))) => !by.is_empty() && keeps_labels(&it.expr),
            (_, None) => false,
        },
        Expr::Call(it) => match it.func.name {
            "label_replace" | "label_join" => true,
            "scalar" | "vector" => false,
            _ => it.args.args.iter().any(|argument| keeps_labels(argument)),
        },
        Expr::VectorSelector(_) | Expr::MatrixSelector(_) | Expr::Extension(_) => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sound_queries_raise_no_doubt_and_huge_ones_are_left_to_their_source() {
        let nested = "(".repeat(4000) + "up" + &")".repeat(4000);
        let at_the_limit = "(".repeat(MAX_NESTING) + "up" + &")".repeat(MAX_NESTING);
        for query in [
            "histogram_quantile(0.99, sum by (cluster, le) (rate(seconds_bucket[5m])))",
            "sum without (pod) (errors) / scalar(sum(requests))",
            "topk(1, errors) or vector(0)",
            r#"label_replace(sum(errors), "cluster", "prod-1", "", "")"#,
            r#"up{a!~`x\d+`, b!~"x[\\w-.]+\"", c=~'\\Qa.b\\E'}"#,
            "holt_winters(errors[5m], 0.5, 0.5)",
            "a offset 1e20",
            "a offset NaN",
            "rate(a[1e400])",
            &nested,
            &at_the_limit,
        ] {
            assert_eq!(doubt(query), None, "{query}");
        }
    }
}
