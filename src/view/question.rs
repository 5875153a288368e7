//! A question, as `vibe answer` puts it.

use super::screen::{ACCENT, BOLD, DIM, GOOD, PLAIN, Screen};
use crate::model::{Asked, Fate};
use crate::text::one_line;

pub fn render(Asked { question, fate, .. }: &Asked, number: usize, total: usize) -> Screen {
    let mut screen = Screen::default();
    screen
        .line(DIM, format!("\nQuestion {number} of {total} ({})", question.kind))
        .line(BOLD, one_line(&question.question));
    if let Fate::Declined { reason } = fate {
        screen.line(DIM, one_line(reason));
    }
    for (option, number) in question.options.iter().zip(1..) {
        let mark = if *option == question.recommended { "  (recommended)" } else { "" };
        screen.put(ACCENT, format!("  {number}. ")).put(PLAIN, one_line(option)).line(GOOD, mark);
    }
    if !question.options.contains(&question.recommended) {
        screen.put(GOOD, "  Recommended: ").line(PLAIN, one_line(&question.recommended));
    }
    screen
}
