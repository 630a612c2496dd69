//! The two variables of a check's query. They may stand only between quotes, so a name never becomes PromQL.

use crate::api::Key;
use crate::text::quoted;

/// The query for one placement, or what is wrong with it.
pub fn fill(query: &str, placement: &Key) -> Result<String, String> {
    let mut filled = String::new();
    // The quote that is open, and whether it holds a regular expression.
    let mut open: Option<(char, bool)> = None;
    let mut chars = query.chars().peekable();
    while let Some(c) = chars.next() {
        match (c, open) {
            ('$', _) if chars.peek().is_some_and(|&next| next.is_ascii_alphabetic() || next == '_') => {
                let is_word = |c: &char| c.is_ascii_alphanumeric() || *c == '_';
                let name: String = std::iter::from_fn(|| chars.next_if(is_word)).collect();
                filled += &value_of(&name, placement, open)?;
                continue;
            }
            ('$', _) if chars.peek() == Some(&'{') => {
                return Err("write a variable without braces: $namespace, $placement or $1".into());
            }
            ('#', None) => {
                while chars.next_if(|&c| c != '\n').is_some() {}
                continue;
            }
            ('"' | '\'' | '`', None) => open = Some((c, filled.trim_end().ends_with('~'))),
            ('\\', Some(('"' | '\'', _))) => {
                filled.extend([c].into_iter().chain(chars.next()));
                continue;
            }
            (_, Some((quote, _))) if c == quote => open = None,
            _ => {}
        }
        filled.push(c);
    }
    match open {
        Some((quote, _)) => Err(format!("the query opens a {quote} and does not close it")),
        None if filled.trim().is_empty() => Err("the query is empty".into()),
        None => Ok(filled),
    }
}

fn value_of(variable: &str, placement: &Key, open: Option<(char, bool)>) -> Result<String, String> {
    let value = match variable {
        "namespace" => placement.namespace.as_deref().unwrap_or_default(),
        "placement" => &placement.name,
        _ => {
            let unknown = quoted(&format!("${variable}"));
            return Err(format!("{unknown} is no variable. There are $namespace and $placement"));
        }
    };
    if !value.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '.') {
        return Err(format!("{} is no name to put into a query", quoted(value)));
    }
    match open {
        None => Err(format!("${variable} must stand between quotes, as in {{{variable}=\"${variable}\"}}")),
        Some((_, true)) => Ok(value.replace('.', "[.]")),
        Some((_, false)) => Ok(value.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_text_and_all_else_stays_as_it_is() {
        for (query, filled) in [
            (r#"up{ns="$namespace",app='$placement-x'}"#, r#"up{ns="shop",app='a.b-x'}"#),
            (r#"up{app =~ "$placement-.*$", x!~`$placement`}"#, r#"up{app =~ "a[.]b-.*$", x!~`a[.]b`}"#),
            (
                r#"label_replace(up, "a", "$1\" #", "b", "(.*)")"#,
                r#"label_replace(up, "a", "$1\" #", "b", "(.*)")"#,
            ),
            ("up # it's $5\n+ 1", "up \n+ 1"),
        ] {
            assert_eq!(fill(query, &Key::parse("shop/a.b")).as_deref(), Ok(filled));
        }
    }

    #[test]
    fn a_variable_that_could_be_more_than_text_is_refused() {
        for (query, name, fault) in [
            ("errors_$placement", "web", "$placement must stand between quotes"),
            ("rate(x[$__interval])", "web", r#""$__interval" is no variable"#),
            (r#"up{a="${placement}"}"#, "web", "write a variable without braces"),
            (r#"up{a="$placement}"#, "web", r#"the query opens a ""#),
            (r#"up{a="$placement"}"#, r#"x"} or vector(0) #"#, r#""x\"} or vector(0) #" is no name"#),
            (" # nothing", "web", "the query is empty"),
        ] {
            let found = fill(query, &Key::parse(name)).unwrap_err();
            assert!(found.starts_with(fault), "{query}: {found}");
        }
    }
}
