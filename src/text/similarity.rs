//! Whether two short texts say the same thing, in any script.

use std::collections::BTreeSet;

use unicode_segmentation::UnicodeSegmentation;

/// In runs of the earlier TypeScript tool, different questions scored up to 0.4 and rewordings of
/// one question scored from 0.7.
pub const THRESHOLD: f64 = 0.6;

/// The lowercase words of `text`. Ideographs count as one word each.
pub fn words(text: &str) -> Vec<String> {
    text.unicode_words().map(|word| word.to_lowercase().replace('’', "'")).collect()
}

/// Jaccard similarity of the sets of terms; 0 if either is empty or only one is negated.
pub fn score(a: &str, b: &str) -> f64 {
    let (words_a, words_b) = (words(a), words(b));
    let only_one_is_negated = is_negated(a, &words_a) != is_negated(b, &words_b);
    if words_a.is_empty() || words_b.is_empty() || only_one_is_negated {
        return 0.0;
    }
    let (a, b) = (terms(&words_a), terms(&words_b));
    a.intersection(&b).count() as f64 / a.union(&b).count() as f64
}

pub fn alike(a: &str, b: &str) -> bool {
    score(a, b) >= THRESHOLD
}

/// The terms to compare. A single Chinese or Japanese character means too little, so ideographs are
/// taken in pairs, and a run of hiragana, which is mostly grammar, counts as one term.
fn terms(words: &[String]) -> BTreeSet<String> {
    #[derive(PartialEq)]
    enum Script {
        Han,
        Hiragana,
        Spaced,
    }
    let script = |word: &String| match word.chars().next() {
        Some('\u{3400}'..='\u{9fff}') => Script::Han,
        Some('\u{3041}'..='\u{309f}') => Script::Hiragana,
        _ => Script::Spaced,
    };
    let of_run = |run: &[String]| match script(&run[0]) {
        Script::Han => run.windows(run.len().min(2)).map(<[String]>::concat).collect(),
        Script::Hiragana => vec![run.concat()],
        Script::Spaced => run.to_vec(),
    };
    words.chunk_by(|a, b| script(a) == script(b)).flat_map(of_run).collect()
}

fn is_negated(text: &str, words: &[String]) -> bool {
    const NEGATIONS: [&str; 10] =
        ["not", "no", "never", "cannot", "without", "nicht", "pas", "não", "не", "不"];
    words.iter().any(|word| NEGATIONS.contains(&word.as_str()) || word.ends_with("n't"))
        || super::contains_any(text, &["ない", "ません"])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rewordings_match_and_other_questions_do_not() {
        let keep_logs = "ログはファイルに保存したほうがよいでしょうか";
        for (a, b, expected) in [
            ("Should strings be doubled too?", "should STRINGS be doubled", true),
            ("Should strings be doubled?", "Should strings not be doubled?", false),
            ("Which port?", "Which database?", false),
            ("Нужно ли удваивать строки?", "Нужно ли удваивать также строки?", true),
            ("Нужно ли удваивать строки?", "Какой порт использовать?", false),
            ("字符串也要加倍吗？", "字符串要加倍吗", true),
            ("API 使用哪个端口？", "API 需要认证吗？", false),
            ("是否应该删除旧的用户数据", "是否应该加密新的用户数据", false),
            (keep_logs, "ログはファイルから削除したほうがよいでしょうか", false),
            (keep_logs, "ログはファイルに保存しますか", true),
            ("古いログは削除してもよいですか", "古いログは削除してはいけないですか", false),
            ("???", "???", false),
        ] {
            assert_eq!(alike(a, b), expected, "{a} / {b}");
        }
    }
}
