//! Whether two short texts say the same thing, in any script.

use std::collections::BTreeSet;

use unicode_segmentation::UnicodeSegmentation;

/// In the original tool's archive, different questions scored up to 0.4 and rewordings from 0.7.
pub const THRESHOLD: f64 = 0.6;

/// The lowercase words of `text`. Ideographs count as one word each.
pub fn words(text: &str) -> Vec<String> {
    text.unicode_words().map(|word| word.to_lowercase().replace('’', "'")).collect()
}

/// Jaccard similarity of the word sets; 0 if either is empty or only one is negated.
pub fn score(a: &str, b: &str) -> f64 {
    let (a, b) = (BTreeSet::from_iter(words(a)), BTreeSet::from_iter(words(b)));
    if a.is_empty() || b.is_empty() || is_negated(&a) != is_negated(&b) {
        return 0.0;
    }
    a.intersection(&b).count() as f64 / a.union(&b).count() as f64
}

pub fn alike(a: &str, b: &str) -> bool {
    score(a, b) >= THRESHOLD
}

fn is_negated(words: &BTreeSet<String>) -> bool {
    const NEGATIONS: [&str; 10] =
        ["not", "no", "never", "cannot", "without", "nicht", "pas", "não", "не", "不"];
    words.iter().any(|word| NEGATIONS.contains(&word.as_str()) || word.ends_with("n't"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rewordings_match_and_other_questions_do_not() {
        for (a, b, expected) in [
            ("Should strings be doubled too?", "should STRINGS be doubled", true),
            ("Should strings be doubled?", "Should strings not be doubled?", false),
            ("Which port?", "Which database?", false),
            ("Нужно ли удваивать строки?", "Нужно ли удваивать также строки?", true),
            ("Нужно ли удваивать строки?", "Какой порт использовать?", false),
            ("字符串也要加倍吗？", "字符串要加倍吗", true),
            ("API 使用哪个端口？", "API 需要认证吗？", false),
            ("???", "???", false),
        ] {
            assert_eq!(alike(a, b), expected, "{a} / {b}");
        }
    }
}
