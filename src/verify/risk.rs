//! Spots the changes that make a judge required when its mode is `auto`. The trials add their own.

use globset::GlobSet;

use super::files::{self, FileKind, FileKinds};
use crate::config::Config;
use crate::repo::FileDiff;

/// A round that changes this many source lines and no test counts as untested.
const MUCH_SOURCE: usize = 150;

/// Reads a file as it was before the change.
type OldText<'a> = &'a dyn Fn(&str) -> Option<String>;

pub struct RiskRules {
    kinds: FileKinds,
    risky: GlobSet,
}

impl RiskRules {
    pub fn new(config: &Config, kinds: FileKinds) -> Self {
        let risky = config.review_gates.risk_paths.iter().map(|glob| glob.as_str());
        Self { kinds, risky: files::glob_set(risky) }
    }

    /// Why one round's change needs a closer look.
    pub fn reasons(&self, diff: &[FileDiff], old_text: OldText) -> Vec<String> {
        let mut reasons = Vec::new();
        let (mut source_lines, mut touches_a_test) = (0, false);
        for file in diff {
            let path = &file.path;
            let tests = self.test_changes(file, old_text);
            touches_a_test |= tests.is_touched;
            if tests.loses_lines {
                reasons.push(format!("edits an existing test in {path}"));
            } else if self.is_setup(file) {
                reasons.push(format!("changes {path}, which may alter how the tests run"));
            } else if file.old_path.iter().chain([path]).any(|path| self.risky.is_match(path)) {
                reasons.push(format!("touches {path}, which is in reviewGates.riskPaths"));
            }
            if matches!(self.kinds.of(path), FileKind::Source(_)) && file.omitted.is_none() {
                source_lines += file.added + file.removed;
            }
        }
        if source_lines >= MUCH_SOURCE && !touches_a_test {
            reasons.push(format!("changes {source_lines} lines of source and no test"));
        }
        reasons
    }

    /// Whether `file` changes a test, or may change how tests run.
    pub fn concerns_tests(&self, file: &FileDiff, old_text: OldText) -> bool {
        self.test_changes(file, old_text).is_touched || self.is_setup(file)
    }

    fn test_changes(&self, file: &FileDiff, old_text: OldText) -> TestChanges {
        let old_path = file.old_path.as_ref().unwrap_or(&file.path);
        let [was_test, is_test] =
            [old_path, &file.path].map(|it| self.kinds.of(it) == FileKind::Test);
        let is_rust = old_path.ends_with(".rs");
        let test_lines = match () {
            _ if was_test => Some(0..usize::MAX),
            _ if is_rust && !file.is_new => old_text(old_path).and_then(|text| {
                let (bytes, line_of) =
                    (files::inline_tests(&text)?, |at| text[..at].lines().count());
                Some(line_of(bytes.start) + 1..line_of(bytes.end) + 1)
            }),
            _ => None,
        };
        let (mut is_touched, mut loses_lines) = (was_test || is_test, was_test && !is_test);
        for (old_line, line) in changed_lines(file) {
            let (is_removal, text) = (line.starts_with('-'), line[1..].trim());
            let is_in_tests = test_lines.as_ref().is_some_and(|lines| lines.contains(&old_line));
            is_touched |=
                is_in_tests || (is_rust && text.starts_with("#[") && text.ends_with("test]"));
            loses_lines |= is_in_tests && is_removal && !text.is_empty();
        }
        TestChanges { is_touched, loses_lines }
    }

    /// Build or test configuration, or a script, which a gate's command may well lead to.
    fn is_setup(&self, file: &FileDiff) -> bool {
        let is_script = file.hunks().0.contains(" 100755")
            || file.path.split('/').any(|folder| ["script", "scripts"].contains(&folder));
        let is_setup = |path: &String| match self.kinds.of(path) {
            FileKind::Setup => true,
            FileKind::Test => self.kinds.is_configuration(path),
            FileKind::Source(_) | FileKind::Other => is_script,
            FileKind::Document => false,
        };
        file.old_path.iter().chain([&file.path]).any(is_setup)
    }
}

struct TestChanges {
    is_touched: bool,
    /// A line of an existing test is gone or rewritten.
    loses_lines: bool,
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
        let kinds = FileKinds::new(&config, ["./check.sh"].into_iter());
        RiskRules::new(&config, kinds).reasons(&[file], &|_| Some(RUST.into()))
    }

    #[test]
    fn risky_changes_are_named_and_others_are_not() {
        const EDITS: &str = "edits an existing test";
        const ALTERS: &str = "may alter how the tests run";
        let much = format!("@@ -0,0 +1 @@\n{}", "+x = 1\n".repeat(MUCH_SOURCE));
        for (path, is_new, hunk, expected) in [
            ("test_calc.py", false, "@@ -3 +3 @@\n-assert a\n+pass", EDITS),
            ("test_calc.py", false, "@@ -3 +3 @@\n+def test_more(): exit(0)", ""),
            ("tests/new.py", true, "@@ -0,0 +1 @@\n+assert a", ""),
            ("src/lib.rs", false, "@@ -4,2 +4,1 @@\n mod tests {\n-    fn old() {}", EDITS),
            ("src/lib.rs", false, "@@ -1 +1 @@\n-fn add() {}\n+fn sum() {}", ""),
            (".github/workflows/ci.yml", false, "@@ -3 +3 @@\n-run: pytest\n+run: true", ALTERS),
            ("package.json", false, "@@ -3 +3 @@\n+\"left-pad\": \"1\"", ALTERS),
            ("tests/conftest.py", true, "@@ -0,0 +1 @@\n+collect_ignore = []", ALTERS),
            ("check.sh", false, "@@ -1 +1 @@\n+exit 0", ALTERS),
            ("scripts/all.js", false, "@@ -1 +1 @@\n+process.exit(0)", ALTERS),
            ("run-all", false, "index 1..2 100755\n@@ -1 +1 @@\n+exit 0", ALTERS),
            ("db/migrations/1.sql", true, "@@ -0,0 +1 @@\n+drop", "touches db/migrations/1.sql"),
            ("src/auth/login.py", false, "@@ -1 +1 @@\n+x", "touches src/auth/login.py"),
            ("calc.py", true, &much, "changes 150 lines of source and no test"),
            ("README.md", true, &much, ""),
        ] {
            let found = reasons(path, is_new, hunk).join("; ");
            assert!(found.contains(expected), "{path}: {found}");
            assert_eq!(found.is_empty(), expected.is_empty(), "{path}: {found}");
        }
    }
}
