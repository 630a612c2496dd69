//! Output for people and for programs: colour only where it is wanted, and users' text only as text.

use std::io::{IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use crate::text::{one_line, steers_display};

const DEFAULT_WIDTH: usize = 110;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Busy,
    Attention,
    Bad,
}

#[derive(Clone, Copy)]
pub struct Screen {
    pub is_terminal: bool,
    pub has_colour: bool,
    pub width: usize,
}

impl Screen {
    pub const PLAIN: Self = Self { is_terminal: false, has_colour: false, width: DEFAULT_WIDTH };

    pub fn of_stdout() -> Self {
        let stdout = std::io::stdout();
        if !stdout.is_terminal() {
            return Self::PLAIN;
        }
        let is_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        let width =
            terminal_size::terminal_size_of(stdout).map_or(DEFAULT_WIDTH, |(width, _)| width.0.into());
        Self { is_terminal: true, has_colour: !is_refused, width }
    }

    /// `text` on one line, and without anything in it that a terminal would act on.
    pub fn paint(self, tone: Tone, text: &str) -> String {
        let style = match tone {
            _ if !self.has_colour || text.is_empty() => Style::new(),
            Tone::Plain => Style::new(),
            Tone::Strong => Style::new().bold(),
            Tone::Faint => Style::new().dimmed(),
            Tone::Good => AnsiColor::Green.on_default(),
            Tone::Busy => AnsiColor::Cyan.on_default(),
            Tone::Attention => AnsiColor::Yellow.on_default(),
            Tone::Bad => AnsiColor::Red.on_default(),
        };
        format!("{style}{}{style:#}", one_line(text, usize::MAX))
    }

    /// Aligned columns. The last one is wrapped to the screen.
    pub fn table(self, indent: &str, rows: &[Vec<(Tone, String)>]) -> String {
        let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
        let width_of = |at: usize| rows.iter().filter_map(|row| Some(row.get(at)?.1.chars().count())).max();
        let widths: Vec<usize> =
            (0..columns.saturating_sub(1)).map(|at| width_of(at).unwrap_or(0) + 2).collect();
        let margin = indent.len() + widths.iter().sum::<usize>();
        let mut out = String::new();
        for row in rows {
            let mut line = indent.to_owned();
            for ((tone, text), width) in row.iter().zip(&widths) {
                line += &(self.paint(*tone, text) + &" ".repeat(width - text.chars().count()));
            }
            if let Some((tone, text)) = row.get(widths.len()) {
                let lines = wrapped(text, self.width.saturating_sub(margin).max(40));
                let lines: Vec<_> = lines.iter().map(|line| self.paint(*tone, line)).collect();
                line += &lines.join(&format!("\n{}", " ".repeat(margin)));
            }
            out += line.trim_end();
            out.push('\n');
        }
        out
    }
}

fn wrapped(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut().filter(|line| line.chars().count() + 1 + word.chars().count() <= width) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(word.to_owned()),
        }
    }
    lines
}

/// Pretty JSON with a final newline. serde_json escapes only the controls below U+0020, and terminals act on more.
pub fn json(value: &impl Serialize) -> anyhow::Result<String> {
    let mut out = String::new();
    for c in serde_json::to_string_pretty(value)?.chars().chain(['\n']) {
        if c != '\n' && steers_display(c) {
            out += &format!("\\u{:04x}", u32::from(c));
        } else {
            out.push(c);
        }
    }
    Ok(out)
}

pub fn warn(text: &str) {
    let _ = writeln!(std::io::stderr(), "Warning: {}", one_line(text, 4096));
}
