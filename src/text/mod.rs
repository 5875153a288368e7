//! Decodes, escapes, masks and compares text.

pub mod file;
pub mod markdown;
pub mod secrets;
pub mod similarity;
pub mod units;

use sha2::{Digest, Sha256};

/// Removes control characters, except newlines and tabs, and characters that reorder text.
pub fn printable(text: &str) -> String {
    let reorders_text = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_shown = |c: char| matches!(c, '\n' | '\t') || !(c.is_control() || reorders_text(c));
    text.chars().filter(|&c| is_shown(c)).collect()
}

/// `text` as one printable line, with runs of whitespace collapsed.
pub fn one_line(text: &str) -> String {
    printable(&text.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// At most `limit` characters, the last being `…` if some were dropped.
pub fn clip(text: &str, limit: usize) -> String {
    if text.chars().nth(limit).is_none() {
        return text.to_owned();
    }
    text.chars().take(limit.saturating_sub(1)).chain(['…']).collect()
}

pub fn contains_any(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}

/// The first line that is not blank, clipped.
pub fn headline(text: &str, limit: usize) -> String {
    clip(&one_line(text.trim_start().lines().next().unwrap_or_default()), limit)
}

/// Lowercase ASCII words joined by hyphens and then cut to `limit`; `fallback` if there are none.
pub fn slug(text: &str, limit: usize, fallback: &str) -> String {
    let lower = text.to_lowercase();
    let words = lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug = words.take(limit).collect::<Vec<_>>().join("-");
    slug.truncate(limit);
    if slug.is_empty() { fallback.to_owned() } else { slug }
}

/// `text` as one word of a shell command.
pub fn shell_word(text: &str) -> String {
    match !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

/// Such as `a, b and c`.
pub fn listed(items: &[String]) -> String {
    match items {
        [others @ .., last] if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}

/// The first few of `items`, and how many more there are.
pub fn some_of(items: &[impl AsRef<str>]) -> String {
    first_of(10, items)
}

pub fn first_of(limit: usize, items: &[impl AsRef<str>]) -> String {
    let shown = items.iter().take(limit).map(|item| one_line(item.as_ref()));
    let shown = shown.collect::<Vec<_>>().join(", ");
    match items.len().saturating_sub(limit) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// The hunks of a unified diff.
pub fn line_diff(old: &str, new: &str) -> Option<String> {
    let mut patch =
        git2::Patch::from_buffers(old.as_bytes(), None, new.as_bytes(), None, None).ok()?;
    let patch = String::from_utf8_lossy(&patch.to_buf().ok()?).into_owned();
    Some(patch[patch.find("\n@@")? + 1..].trim_end().to_owned())
}

/// SHA-256 of a list of strings, in hex. Lengths are hashed too, so `ab, c` differs from `a, bc`.
pub fn digest<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The candidate that `typo` most likely meant, if any is close.
pub fn nearest<'a>(typo: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let score = |candidate: &str| strsim::jaro(&typo.to_lowercase(), &candidate.to_lowercase());
    let close = candidates.into_iter().filter(|candidate| score(candidate) > 0.7);
    close.max_by(|a, b| score(a).total_cmp(&score(b)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slugs_are_trimmed_before_they_are_cut() {
        assert_eq!(slug("  Add rate-limiting to /api!", 40, "run"), "add-rate-limiting-to-api");
        assert_eq!(slug("abc def", 4, "run"), "abc-");
        assert_eq!(slug("日本語", 40, "run"), "run");
    }

    #[test]
    fn escape_sequences_lose_their_power() {
        assert_eq!(printable("a\x1b[2J\r\u{9b}\u{202e}b\n\tc"), "a[2Jb\n\tc");
    }

    #[test]
    fn clipping_counts_characters() {
        assert_eq!(clip("héllo", 5), "héllo");
        assert_eq!(clip("héllo!", 5), "héll…");
    }
}
