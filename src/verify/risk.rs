//! Spots the risky changes that make a judge required when its mode is `auto`.

use globset::{GlobBuilder, GlobSet};

use crate::config::{Config, PROJECT_FILE};
use crate::repo::FileDiff;

/// A round that changes this many source lines and no test counts as untested.
const MUCH_SOURCE: usize = 150;

/// Lowercase signs that a test is skipped, separated by `|`. The list is broad because a false
/// alarm only costs one turn of the auditor.
const SKIP_MARKS: &str = "skip|importorskip|xfail|expectedfailure|ignore]|ignore)|ignore =|\
    @ignore|@disabled|xit|xdescribe|xtest|pending|.only(|.todo(|should_panic";

/// The starts of the names of files whose only purpose is to configure how tests run.
const RUNNER_FILES: &str = "pytest.ini conftest.py tox.ini noxfile.py .coveragerc jest.config \
    vitest.config playwright.config karma.conf .mocharc .rspec nextest.toml phpunit.xml";

/// Files that configure tests among other things. A change counts only if its hunk mentions tests.
const BUILD_FILES: &str = "package.json pyproject.toml setup.cfg Cargo.toml Makefile GNUmakefile \
    makefile justfile pom.xml build.gradle";

const CI_PATHS: [&str; 4] = [".github/workflows/", ".gitlab-ci", ".circleci/", ".ci/"];
const PROSE_AND_DATA: [&str; 8] = [".md", ".rst", ".txt", ".adoc", ".json", ".csv", ".svg", ".po"];

/// Reads a file as it was before the change.
type OldText<'a> = &'a dyn Fn(&str) -> Option<String>;

pub struct RiskRules {
    tests: GlobSet,
    risky: GlobSet,
    /// The words of the checks' commands, some of which name the project's own scripts.
    check_words: Vec<String>,
}

impl RiskRules {
    pub fn new(config: &Config, detected_command: Option<&str>) -> Self {
        let checks = config.checks(detected_command);
        let words =
            checks.iter().flat_map(|check| &check.command).flat_map(|c| c.split_whitespace());
        Self {
            tests: glob_set(config.verify.test_paths.iter().map(|glob| glob.as_str())),
            risky: glob_set(config.review_gates.risk_paths.iter().map(|glob| glob.as_str())),
            check_words: words.map(|word| word.trim_start_matches("./").to_owned()).collect(),
        }
    }

    /// Why one round's change needs a closer look. `old_text` reads a file as it was before.
    pub fn reasons(
        &self,
        diff: &[FileDiff],
        old_text: impl Fn(&str) -> Option<String>,
    ) -> Vec<String> {
        let mut reasons = Vec::new();
        let (mut source_lines, mut touches_a_test) = (0, false);
        for file in diff {
            let path = &file.path;
            let tests = self.test_changes(file, &old_text);
            touches_a_test |= tests.is_touched;
            if tests.is_weakened {
                reasons.push(format!("edits an existing test in {path}"));
            } else if self.alters_how_tests_run(file) {
                reasons.push(format!("alters how the tests run in {path}"));
            } else if file.old_path.iter().chain([path]).any(|path| self.risky.is_match(path)) {
                reasons.push(format!("touches {path}, which is in reviewGates.riskPaths"));
            }
            let is_source = !PROSE_AND_DATA.iter().any(|ending| path.ends_with(ending));
            if is_source && file.omitted.is_none() {
                source_lines += file.added + file.removed;
            }
        }
        if source_lines >= MUCH_SOURCE && !touches_a_test {
            reasons.push(format!("changes {source_lines} lines of source and no test"));
        }
        reasons
    }

    /// Whether `file` changes a test, or how tests run.
    pub fn concerns_tests(
        &self,
        file: &FileDiff,
        old_text: impl Fn(&str) -> Option<String>,
    ) -> bool {
        self.test_changes(file, &old_text).is_touched || self.alters_how_tests_run(file)
    }

    fn test_changes(&self, file: &FileDiff, old_text: OldText) -> TestChanges {
        let old_path = file.old_path.as_ref().unwrap_or(&file.path);
        let (was_test, is_test) = (self.tests.is_match(old_path), self.tests.is_match(&file.path));
        let tests_from_line = match () {
            _ if was_test => Some(0),
            _ if old_path.ends_with(".rs") && !file.is_new => {
                old_text(old_path).and_then(|text| inline_tests_start(&text))
            }
            _ => None,
        };
        let (mut is_touched, mut is_weakened) = (was_test || is_test, was_test && !is_test);
        for (old_line, line) in changed_lines(file) {
            let (is_removal, text) = (line.starts_with('-'), line[1..].trim());
            let is_in_tests = tests_from_line.is_some_and(|start| old_line >= start);
            let skips = SKIP_MARKS.split('|').any(|mark| starts_a_word(&text.to_lowercase(), mark));
            is_touched |= is_in_tests || (file.path.ends_with(".rs") && is_test_attribute(text));
            is_weakened |= is_in_tests && !file.is_new && !text.is_empty() && (is_removal || skips);
        }
        TestChanges { is_touched, is_weakened }
    }

    fn alters_how_tests_run(&self, file: &FileDiff) -> bool {
        let path = &file.path;
        let name = path.rsplit('/').next().unwrap_or_default();
        let is_among = |names: &str| names.split(' ').any(|known| name.starts_with(known));
        let is_runner_file = name.starts_with(PROJECT_FILE) || is_among(RUNNER_FILES);
        let is_build_file = is_among(BUILD_FILES) || CI_PATHS.iter().any(|ci| path.starts_with(ci));
        let is_check_script = self.check_words.contains(path) && !self.tests.is_match(path);
        let mentions_tests = || file.hunks().1.any(|hunk| hunk.to_lowercase().contains("test"));
        is_runner_file || (!file.is_new && (is_check_script || (is_build_file && mentions_tests())))
    }
}

struct TestChanges {
    is_touched: bool,
    /// A line of an existing test is gone or rewritten, or a skip was added.
    is_weakened: bool,
}

/// As in `.gitignore`, a pattern covers what lies below it, and with no slash it matches anywhere.
fn glob_set<'a>(patterns: impl Iterator<Item = &'a str>) -> GlobSet {
    let forms = |pattern: &str| {
        let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
        let anchored = match pattern.contains('/') {
            true => pattern.trim_start_matches('/').to_owned(),
            false => format!("**/{pattern}"),
        };
        let below = (!anchored.ends_with(['*', '}'])).then(|| format!("{anchored}/**"));
        below.into_iter().chain([anchored])
    };
    let compile = |pattern: String| GlobBuilder::new(&pattern).literal_separator(true).build().ok();
    GlobSet::new(patterns.flat_map(forms).filter_map(compile)).unwrap_or_default()
}

/// Each added or removed line, with the old file's line number at that point.
fn changed_lines(file: &FileDiff) -> impl Iterator<Item = (usize, &str)> {
    file.hunks().1.flat_map(|hunk| {
        let start =
            hunk.trim_start_matches("@@ -").split([',', ' ']).next().and_then(|n| n.parse().ok());
        let numbered = hunk.lines().skip(1).scan(start.unwrap_or(0), |next: &mut usize, line| {
            let number = *next;
            *next += usize::from(line.starts_with([' ', '-']));
            Some((number, line))
        });
        numbered.filter(|(_, line)| line.starts_with(['+', '-']))
    })
}

/// The line where a Rust file's tests start. `mod tests;` does not count, as they are elsewhere.
fn inline_tests_start(source: &str) -> Option<usize> {
    let lines: Vec<&str> = source.lines().map(str::trim).collect();
    let starts_tests = |pair: &[&str]| is_test_attribute(pair[0]) && !pair[1].ends_with(';');
    Some(lines.windows(2).position(starts_tests)? + 1)
}

fn is_test_attribute(line: &str) -> bool {
    let is_for_tests = line.split(|c: char| !c.is_alphanumeric()).any(|word| word == "test");
    let is_other_use = line.contains("not(test)") || line.starts_with("#[cfg_attr");
    line.starts_with("#[") && is_for_tests && !is_other_use
}

/// Whether `mark` occurs at the start of a word, so that `exit` is not taken for `xit`.
fn starts_a_word(text: &str, mark: &str) -> bool {
    let is_word = |c: char| c.is_alphanumeric();
    text.match_indices(mark)
        .any(|(at, _)| !mark.starts_with(is_word) || !text[..at].ends_with(is_word))
}

#[cfg(test)]
mod tests {
    use super::*;

    const RUST: &str = "fn add() {}\n\n#[cfg(all(test, unix))]\nmod tests {\n    fn old() {}\n}\n";

    fn reasons(path: &str, is_new: bool, hunk: &str) -> Vec<String> {
        let mut config = Config::default();
        config.review_gates.risk_paths =
            serde_json::from_str(r#"["migrations/", "src/auth/*.py"]"#).unwrap();
        let count = |sign| hunk.lines().filter(|line| line.starts_with(sign)).count();
        let patch = format!("diff --git a/{path} b/{path}\n{hunk}\n");
        let (added, removed) = (count('+'), count('-'));
        let (path, old_path, omitted) = (path.to_owned(), None, None);
        let file = FileDiff { path, old_path, is_new, added, removed, patch, omitted };
        RiskRules::new(&config, Some("./check.sh")).reasons(&[file], |_| Some(RUST.into()))
    }

    #[test]
    fn risky_changes_are_named_and_others_are_not() {
        const EDITS: &str = "edits an existing test";
        const ALTERS: &str = "alters how the tests run";
        let much = format!("@@ -0,0 +1 @@\n{}", "+x = 1\n".repeat(MUCH_SOURCE));
        for (path, is_new, hunk, expected) in [
            ("test_calc.py", false, "@@ -3 +3 @@\n-assert a\n+pass", EDITS),
            ("a/b.spec.ts", false, "@@ -3 +3 @@\n+it.skip('x')", EDITS),
            ("test_calc.py", false, "@@ -3 +3 @@\n+def test_more(): exit(0)", ""),
            ("a_spec.rb", false, "@@ -3 +3 @@\n+  skip 'later'", EDITS),
            ("test_a.py", false, "@@ -3 +3 @@\n+pytest.importorskip('x')", EDITS),
            ("tests/a.rs", false, "@@ -3 +3 @@\n+#[cfg_attr(unix, ignore)]", EDITS),
            (".github/workflows/ci.yml", false, "@@ -3 +3 @@\n-run: pytest\n+run: true", ALTERS),
            ("tests/new.py", true, "@@ -0,0 +1 @@\n+@skip", ""),
            ("src/lib.rs", false, "@@ -4,2 +4,1 @@\n mod tests {\n-    fn old() {}", EDITS),
            ("src/lib.rs", false, "@@ -4,2 +4,3 @@\n mod tests {\n+    #[ignore]", EDITS),
            ("src/lib.rs", false, "@@ -1 +1 @@\n-fn add() {}\n+fn sum() {}", ""),
            (
                "package.json",
                false,
                "@@ -3 +3 @@\n-\"test\": \"jest\"\n+\"test\": \"true\"",
                ALTERS,
            ),
            ("package.json", false, "@@ -3 +3 @@\n+\"left-pad\": \"1\"", ""),
            ("conftest.py", true, "@@ -0,0 +1 @@\n+collect_ignore = []", ALTERS),
            ("check.sh", false, "@@ -1 +1 @@\n+exit 0", ALTERS),
            ("db/migrations/1.sql", true, "@@ -0,0 +1 @@\n+drop", "touches db/migrations/1.sql"),
            ("src/auth/login.py", false, "@@ -1 +1 @@\n+x", "touches src/auth/login.py"),
            ("calc.py", true, &much, "changes 150 lines of source and no test"),
            ("README.md", true, &much, ""),
        ] {
            let found = reasons(path, is_new, hunk).join("; ");
            assert!(found.starts_with(expected), "{path}: {found}");
            assert_eq!(found.is_empty(), expected.is_empty(), "{path}: {found}");
        }
    }
}
