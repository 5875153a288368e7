//! Makes other people's text safe to place inside a Markdown file of ours.

use pulldown_cmark::{Event, Parser};

use super::{one_line, printable};

/// `text` as paragraphs that cannot open a heading, quote, fence, image or HTML element.
pub fn block(text: &str) -> String {
    let lines = printable(text.trim()).lines().map(escape_line_start).collect::<Vec<_>>();
    escape_inline(&lines.join("\n"))
}

/// `text` as part of a line.
pub fn inline(text: &str) -> String {
    block(&one_line(text))
}

/// `text` as a code span.
pub fn code(text: &str) -> String {
    let text = one_line(text);
    let ticks = "`".repeat(longest_backtick_run(&text) + 1);
    let pad = if text.contains('`') || text.is_empty() { " " } else { "" };
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

/// One line of Markdown as the cell of a table. Tables are cut at `|` even inside a code span.
pub fn table_cell(markdown: &str) -> String {
    markdown.replace('|', "\\|")
}

/// One line of Markdown as a terminal shows it: code spans keep their backticks, and escapes go.
pub fn plain(markdown: &str) -> String {
    // The leading word keeps the line from being read as a list or the like.
    let line = format!("x {markdown}");
    let pieces = Parser::new(&line).filter_map(|event| match event {
        Event::Text(text) => Some(text.into_string()),
        Event::Code(code) => Some(format!("`{code}`")),
        _ => None,
    });
    pieces.collect::<String>().get(2..).unwrap_or_default().to_owned()
}

/// What the first code span of `markdown` holds.
pub fn first_code(markdown: &str) -> Option<String> {
    Parser::new(markdown).find_map(|event| match event {
        Event::Code(code) => Some(code.into_string()),
        _ => None,
    })
}

/// `text` in a fence that it cannot close.
pub fn fenced(text: &str) -> String {
    let fence = "`".repeat(longest_backtick_run(text).max(2) + 1);
    format!("{fence}\n{}\n{fence}", printable(text).trim_end())
}

/// A heading and a list, or nothing if there are no items. The items have to be Markdown already.
pub fn list_section(title: &str, items: Vec<String>) -> String {
    if items.is_empty() {
        return String::new();
    }
    format!("\n## {title}\n\n- {}\n", items.join("\n- "))
}

fn longest_backtick_run(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

fn escape_line_start(line: &str) -> String {
    let rest = line.trim_start();
    let indent = &line[..line.len() - rest.len()];
    let is_rule = !rest.is_empty() && rest.chars().all(|c| "-=_ |:".contains(c));
    let opens_block =
        ["#", ">", "*", "__", "```", "~~~"].iter().any(|start| rest.starts_with(start));
    if is_rule || opens_block { format!("{indent}\\{rest}") } else { line.to_owned() }
}

/// Code spans are left alone, because a backslash there would show. Every other backtick is escaped:
/// it could pair with one in the text around it, and turn a span's contents back into markup.
fn escape_inline(text: &str) -> String {
    let events = Parser::new(text).into_offset_iter();
    let code_spans = events.filter(|(event, _)| matches!(event, Event::Code(_)));
    let mut spans = code_spans.map(|(_, range)| range).peekable();
    let mut escaped = String::with_capacity(text.len());
    let mut after_backslash = false;
    for (at, c) in text.char_indices() {
        while spans.next_if(|span| span.end <= at).is_some() {}
        let in_code = spans.peek().is_some_and(|span| span.contains(&at));
        let is_markup = matches!(c, '<' | '*' | '`') || (c == '[' && text[..at].ends_with('!'));
        if is_markup && !in_code && !after_backslash {
            escaped.push('\\');
        }
        after_backslash = c == '\\' && !after_backslash;
        escaped.push(c);
    }
    escaped
}

/// The text of a document's first heading. Front matter is not taken for one.
pub fn first_heading(document: &str) -> Option<String> {
    use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
    let mut events = Parser::new_ext(document, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS);
    events.find(|event| matches!(event, Event::Start(Tag::Heading { .. })))?;
    let inside = events.take_while(|event| !matches!(event, Event::End(TagEnd::Heading(_))));
    let text = |event| match event {
        Event::Text(text) | Event::Code(text) => text.into_string(),
        _ => String::new(),
    };
    Some(inside.map(text).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn structure_is_escaped_and_code_is_not() {
        let hostile =
            "# Title\n> quote\n**Your answer:**\n```\n<b>x</b> ![i](u) `Vec<T>` \\\\<i>\n---";
        insta::assert_snapshot!(block(hostile), @r"
        \# Title
        \> quote
        \*\*Your answer:\*\*
        \`\`\`
        \<b>x\</b> !\[i](u) `Vec<T>` \\\<i>
        \---
        ");
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded(4000))]

        #[test]
        fn no_mixture_of_pieces_lets_html_through(
            pieces in proptest::collection::vec(r#"(`|``|<b>|<a x="|">|\\|\n|\n\n| |    |- |\||-|\[|\]\(|\)|\]: |!|x){0,9}"#, 3),
        ) {
            let [a, b, c] = &pieces[..] else { unreachable!() };
            let page = format!("{}\n\n- {}: {} {}\n", block(a), inline(b), code(c), inline(a));
            let mut events = Parser::new_ext(&page, pulldown_cmark::Options::ENABLE_TABLES);
            let is_html = |event| matches!(event, Event::Html(_) | Event::InlineHtml(_));
            proptest::prop_assert!(!events.any(is_html), "{page}");
        }
    }

    #[test]
    fn delimiters_outnumber_the_text_s_own() {
        assert_eq!(code("a`b"), "`` a`b ``");
        assert_eq!(fenced("```\nx"), "````\n```\nx\n````");
    }
}
