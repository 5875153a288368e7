//! Text for a terminal. All output is built here, so that control characters are always removed.

use std::fmt::Write as _;
use std::io::Write as _;

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use textwrap::{Options, WordSplitter};

use crate::text;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const CAUTION: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const ACCENT: Style = AnsiColor::Cyan.on_default();

const LABEL_WIDTH: usize = 10;

#[derive(Default)]
pub struct Screen(String);

impl Screen {
    pub fn put(&mut self, style: Style, text: impl AsRef<str>) -> &mut Self {
        let _ = write!(self.0, "{style}{}{style:#}", text::printable(text.as_ref()));
        self
    }

    pub fn line(&mut self, style: Style, text: impl AsRef<str>) -> &mut Self {
        self.put(style, text).put(PLAIN, "\n")
    }

    /// Finishes a line of which `indent` columns are used, wrapping between words on a terminal.
    /// Further lines are indented, so that an agent's text cannot pass for one of vibe's own lines.
    pub fn hanging(&mut self, indent: usize, style: Style, text: &str) -> &mut Self {
        let room = width().map_or(usize::MAX, |width| width.saturating_sub(indent).max(20));
        let whole_words =
            Options::new(room).break_words(false).word_splitter(WordSplitter::NoHyphenation);
        let text = text::printable(text.trim_end());
        self.line(style, textwrap::wrap(&text, whole_words).join(&format!("\n{:indent$}", "")))
    }

    pub fn heading(&mut self, text: &str) -> &mut Self {
        self.put(PLAIN, "\n").line(BOLD, text)
    }

    /// A label with its values below one another. Without values, the label is left out too.
    pub fn rows(
        &mut self,
        label: &str,
        style: Style,
        values: impl IntoIterator<Item = String>,
    ) -> &mut Self {
        for (index, value) in values.into_iter().enumerate() {
            let label = if index == 0 { label } else { "" };
            self.put(DIM, format!("  {label:LABEL_WIDTH$}"));
            // Commands, which have the accent style, are not wrapped, so that they can be copied.
            match style == ACCENT {
                true => self.line(style, text::one_line(&value)),
                false => self.hanging(LABEL_WIDTH + 2, style, &text::one_line(&value)),
            };
        }
        self
    }

    /// Like one of [`Self::rows`], with a mark in a column of its own before the value.
    pub fn marked_row(&mut self, label: &str, style: Style, mark: &str, value: &str) -> &mut Self {
        self.put(DIM, format!("  {label:LABEL_WIDTH$}")).put(style, mark);
        self.hanging(LABEL_WIDTH + 2 + mark.len(), PLAIN, &text::one_line(value))
    }

    pub fn plain_text(&self) -> String {
        anstream::adapter::strip_str(&self.0).to_string()
    }

    /// Write errors are ignored, because a closed pipe is no reason to stop a run.
    pub fn print(&self) {
        let _ = anstream::stdout().lock().write_all(self.0.as_bytes());
    }

    pub fn eprint(&self) {
        let _ = anstream::stderr().lock().write_all(self.0.as_bytes());
    }

    /// Prints a plain message.
    pub fn say(message: impl AsRef<str>) {
        Self::default().line(PLAIN, message).print();
    }

    /// Prints a question, and leaves the cursor after it.
    pub fn prompt(question: &str) {
        Self::default().put(BOLD, question).print();
        let _ = std::io::stdout().flush();
    }

    /// Prints to stderr, for a command whose stdout belongs to another program.
    pub fn warn(message: impl AsRef<str>) {
        Self::default().put(CAUTION, "  ! ").hanging(4, PLAIN, message.as_ref()).eprint();
    }

    pub fn complain(message: impl AsRef<str>) {
        Self::default().put(BAD, "  x ").hanging(4, PLAIN, message.as_ref()).eprint();
    }
}

pub fn print_json(document: &impl Serialize) {
    print_json_text(&serde_json::to_string_pretty(document).unwrap_or_default());
}

/// Escapes the control characters from U+007F up, which JSON allows but some terminals obey.
pub fn print_json_text(json: &str) {
    let escape = |c: char| match c.is_control() && c != '\n' {
        true => format!("\\u{:04x}", u32::from(c)),
        false => c.to_string(),
    };
    let safe: String = json.trim_end().chars().chain(['\n']).map(escape).collect();
    let _ = std::io::stdout().write_all(safe.as_bytes());
}

/// The terminal's width, if there is one.
pub fn width() -> Option<usize> {
    ::console::Term::stdout().size_checked().map(|(_, columns)| columns.into())
}

/// `text` cut to `columns`, counting wide characters as they show.
pub fn fit(text: &str, columns: usize) -> String {
    ::console::truncate_str(text, columns, "…").into_owned()
}
