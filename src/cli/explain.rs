//! `fleetgate explain`.

use std::process::ExitCode;

use super::terminal;
use crate::rules::Rule;

#[derive(clap::Args)]
pub struct Args {
    /// A rule id, as shown in brackets after a finding
    #[arg(value_name = "ID")]
    rule: Option<Rule>,
    /// Print every rule as the Markdown of docs/rules.md
    #[arg(long, conflicts_with = "rule")]
    markdown: bool,
}

const MARKDOWN_HEAD: &str = "\
# Rules

Each finding ends with its rule id in brackets. `--rule ID=deny|warn|off` changes a rule's level, and
`fleetgate explain ID` prints its entry. [Admission](admission.md) says when a finding is softened \
to a warning.
A level in parentheses applies under `--loops staged`. This page is the output of \
`fleetgate explain --markdown`.
";

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    terminal::print(&match args.rule {
        Some(rule) => one(rule),
        None if args.markdown => markdown(),
        None => list(),
    })
}

fn level_with_loop(rule: Rule) -> Option<String> {
    let level = rule.level_with_staged_loop();
    (level != rule.entry().level).then(|| level.to_string())
}

fn one(rule: Rule) -> String {
    let entry = rule.entry();
    let id = rule.id();
    let with_loop =
        level_with_loop(rule).map(|level| format!("; {level} with --loops staged")).unwrap_or_default();
    let change = format!("To change its level: fleetgate serve --rule {id}=deny|warn|off");
    format!("{id} ({}{with_loop})\n\n{}\n\nWay out: {}\n\n{change}\n", entry.level, entry.fault, entry.remedy)
}

fn by_section(heading: impl Fn(&str) -> String, line: impl Fn(Rule) -> String) -> String {
    let mut out = String::new();
    for rules in Rule::ALL.chunk_by(|a, b| a.entry().section == b.entry().section) {
        out += &heading(rules[0].entry().section);
        out.extend(rules.iter().map(|&rule| line(rule)));
    }
    out
}

fn list() -> String {
    let line = |rule: Rule| {
        let entry = rule.entry();
        let first_sentence = entry.fault.split_inclusive(". ").next().unwrap_or_default().trim_end();
        format!("  {:<29} {:<5} {first_sentence}\n", entry.id, entry.level)
    };
    by_section(|section| format!("\n{section}\n"), line).trim_start().to_owned()
}

fn markdown() -> String {
    let heading = |section: &str| {
        format!("\n## {section}\n\n| Rule | Level | Finding | Way out |\n|---|---|---|---|\n")
    };
    let line = |rule: Rule| {
        let entry = rule.entry();
        let with_loop = level_with_loop(rule).map(|level| format!(" ({level})")).unwrap_or_default();
        format!("| `{}` | {}{with_loop} | {} | {} |\n", entry.id, entry.level, entry.fault, entry.remedy)
    };
    MARKDOWN_HEAD.to_owned() + &by_section(heading, line)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_rules_page_is_current() {
        let page = include_str!("../../docs/rules.md");
        assert!(page == super::markdown(), "run: cargo run -- explain --markdown > docs/rules.md");
    }
}
