//! Output for people and for programs: colour only where it is wanted, and users' text only as text.

use std::io::{ErrorKind, IsTerminal, Write};
use std::process::ExitCode;

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use serde::Serialize;
use textwrap::WordSplitter;
use textwrap::core::display_width;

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
    /// Whether the cursor may be moved, to draw over earlier output.
    pub can_redraw: bool,
    pub width: usize,
}

impl Screen {
    pub const PLAIN: Self =
        Self { is_terminal: false, has_colour: false, can_redraw: false, width: DEFAULT_WIDTH };

    pub fn of_stdout() -> Self {
        let stdout = std::io::stdout();
        Self {
            is_terminal: stdout.is_terminal(),
            has_colour: AutoStream::choice(&stdout) != ColorChoice::Never,
            can_redraw: stdout.is_terminal() && anstyle_query::term_supports_color(),
            width: terminal_size::terminal_size_of(stdout).map_or(DEFAULT_WIDTH, |(width, _)| width.0.into()),
        }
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
        let width_of = |at: usize| rows.iter().filter_map(|row| Some(display_width(&row.get(at)?.1))).max();
        let widths: Vec<usize> =
            (0..columns.saturating_sub(1)).map(|at| width_of(at).unwrap_or(0) + 2).collect();
        let margin = indent.len() + widths.iter().sum::<usize>();
        let wrapping = textwrap::Options::new(self.width.saturating_sub(margin).max(40))
            .break_words(false)
            .word_splitter(WordSplitter::NoHyphenation);
        let mut out = String::new();
        for row in rows {
            let mut line = indent.to_owned();
            for ((tone, text), width) in row.iter().zip(&widths) {
                line += &(self.paint(*tone, text) + &" ".repeat(width - display_width(text)));
            }
            if let Some((tone, text)) = row.get(widths.len()) {
                let text = one_line(text, usize::MAX);
                let lines: Vec<_> =
                    textwrap::wrap(&text, &wrapping).iter().map(|line| self.paint(*tone, line)).collect();
                line += &lines.join(&format!("\n{}", " ".repeat(margin)));
            }
            out += line.trim_end();
            out.push('\n');
        }
        out
    }
}

/// Pretty JSON with a final newline. Terminals act on more controls than serde_json escapes.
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

/// Prints to standard output. A reader that has seen enough and closed the pipe is no error.
pub fn print(text: &str) -> anyhow::Result<ExitCode> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

pub fn complain(error: &anyhow::Error) {
    let lines: Vec<_> = format!("{error:#}").split('\n').map(|line| one_line(line, usize::MAX)).collect();
    let _ = writeln!(std::io::stderr(), "error: {}", lines.join("\n"));
}
