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
    let words =
        ["and", "or", "unless", "atan2"].iter().map(|word| query.to_lowercase().matches(word).count());
    if query.matches(['(', '[', '+', '-', '*', '/', '%', '^', '<', '>', '=']).count() + words.sum::<usize>()
        > MAX_NESTING
    {
        return None;
    }
    match parser::parse(query) {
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
            &nested,
            &at_the_limit,
        ] {
            assert_eq!(doubt(query), None, "{query}");
        }
    }
}
