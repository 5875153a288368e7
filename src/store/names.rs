//! The short name of a run, and the commands that are suggested with it.

use std::cell::OnceCell;
use std::path::Path;

use super::RunDir;
use crate::model::{RunId, RunState};
use crate::text;

/// Shorter words are mostly parts of other words, so they would not stay unique for long.
const SHORTEST_WORD: usize = 4;
const MOST_WORDS: usize = 3;
const FILLERS: [&str; 13] = [
    "about", "against", "also", "from", "into", "make", "should", "that", "then", "this", "vibe",
    "when", "with",
];

/// Spells out the commands that act on one run.
#[derive(Clone, Debug)]
pub struct Commands {
    run: RunDir,
    /// Finding it takes a listing of all runs, so that waits until a command is needed.
    name: OnceCell<String>,
    /// The `-C` that the user passed, with a space before it.
    dir_flag: String,
    skips_probe: bool,
}

impl RunDir {
    pub fn commands(&self) -> Commands {
        Commands {
            run: self.clone(),
            name: OnceCell::new(),
            dir_flag: String::new(),
            skips_probe: false,
        }
    }

    /// A few words that are in this run's id and in no other, even that of a deleted run.
    fn short_name(&self) -> String {
        let Ok(mut others) = self.archive.ids_ever_used() else { return self.id.to_string() };
        others.retain(|id| *id != self.id);
        let is_unique = |name: &String| !others.iter().any(|id| id.as_str().contains(name));
        names_for(&self.id).into_iter().find(is_unique).unwrap_or_else(|| self.id.to_string())
    }
}

impl Commands {
    pub fn for_run(&self, other: &RunDir) -> Self {
        Self { run: other.clone(), name: OnceCell::new(), ..self.clone() }
    }

    pub fn in_dir(self, dir: Option<&Path>) -> Self {
        let flag = dir.map(|dir| format!(" -C {}", text::shell_word(&dir.to_string_lossy())));
        Self { dir_flag: flag.unwrap_or_default(), ..self }
    }

    /// A run remembers its other flags, but `--skip-probe` holds for one invocation.
    pub fn skipping_probe(self, skips_probe: bool) -> Self {
        Self { skips_probe, ..self }
    }

    /// `vibe <verb> <run>`.
    pub fn to(&self, verb: &str) -> String {
        self.with(verb, "")
    }

    /// `vibe <verb> <run> <flags>`.
    pub fn with(&self, verb: &str, flags: &str) -> String {
        self.without_run(&format!("{verb} {} {flags}", self.name()))
    }

    pub fn resume(&self, flags: &str) -> String {
        self.invocation(&format!("resume {} {flags}", self.name()))
    }

    /// The resume that goes past the run's stop.
    pub fn go_on(&self, state: &RunState) -> String {
        self.resume(state.stop.as_ref().and_then(|stop| stop.flags.as_deref()).unwrap_or_default())
    }

    /// A command that starts agents.
    pub fn invocation(&self, words: &str) -> String {
        let probe_flag = if self.skips_probe { " --skip-probe" } else { "" };
        self.without_run(&format!("{}{probe_flag}", words.trim_end()))
    }

    pub fn without_run(&self, words: &str) -> String {
        format!("vibe {}{}", words.trim_end(), self.dir_flag)
    }

    fn name(&self) -> &str {
        self.name.get_or_init(|| self.run.short_name())
    }
}

/// The parts of `id` that a person could call the run by, best first.
fn names_for(id: &RunId) -> Vec<String> {
    let [_date, time, slug] = id.as_str().splitn(3, '-').collect::<Vec<_>>()[..] else {
        return Vec::new();
    };
    let mut words: Vec<&str> = slug.split('-').collect();
    // The last word of a long slug has probably been cut.
    if slug.len() >= RunId::SLUG_LENGTH && words.len() > 1 {
        words.pop();
    }
    let is_telling = |word: &&str| word.len() >= SHORTEST_WORD && !FILLERS.contains(word);
    let mut names = Vec::new();
    for count in 1..=MOST_WORDS {
        let mut phrases = Vec::from_iter(words.windows(count).enumerate());
        phrases.retain(|(_, phrase)| phrase.iter().any(is_telling) && !phrase.contains(&""));
        // A task begins with a verb, which later tasks are likely to share.
        phrases.sort_by_key(|(start, phrase)| {
            (count == 1 && *start == 0, !phrase.iter().all(is_telling), phrase.concat().len())
        });
        names.extend(phrases.iter().map(|(_, phrase)| phrase.join("-")));
    }
    names.extend(words.first().map(|word| format!("{time}-{word}")));
    names.retain(|name| !name.starts_with('-') && RunId::try_from(name.clone()).is_ok());
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_name_is_a_short_word_that_says_something() {
        for (slug, best) in [
            ("add-a-double-function", "double"),
            ("make-uploads-work-with-proxies", "work"),
            ("add-throttling-to-the-uploading-api-endp", "uploading"),
            ("refactor-it", "refactor"),
            ("fix-it", "154500-fix"),
        ] {
            let id = RunId::try_from(format!("20270102-154500-{slug}")).unwrap();
            assert_eq!(names_for(&id)[0], best);
            assert!(names_for(&id).iter().all(|name| id.as_str().contains(name)));
        }
    }
}
