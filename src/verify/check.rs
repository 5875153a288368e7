//! One attempt of one check.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};
use tokio::task::spawn_blocking;

use super::artifacts;
use super::files::INTERPRETERS;
use crate::config::{Check, Config};
use crate::model::{CheckFailure, RunState, Timestamp, Trial};
use crate::process::{Ending, Launcher, ProcessError, SHELL_NAME};
use crate::store::{At, Durability, RunDir, StoreError};
use crate::text::{self, secrets::Secrets};
use crate::workflow::Attempt;

const LONGEST_EMPTY_LOG: u64 = 4 << 20;
const HEAD_BYTES: u64 = 4_000;
const TAIL_BYTES: u64 = 12_000;

/// What differs between two runs of the same failure: durations, times of day and addresses.
#[expect(clippy::expect_used, reason = "a constant pattern, which the tests compile")]
static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"[\d.]+ ?(?:ms|s|secs?|seconds)\b|duration_ms:? [\d.]+|\d\d:\d\d:\d\d[\d.]*|0x[0-9a-f]{6,}";
    RegexBuilder::new(pattern).unicode(false).build().expect("a valid pattern")
});

#[derive(Debug, thiserror::Error)]
pub enum CheckError {
    #[error(transparent)]
    Process(#[from] ProcessError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the gate was cancelled")]
    Cancelled,
}

pub struct CheckRunner<'a> {
    pub launcher: &'a Launcher,
    pub run: &'a RunDir,
    pub root: &'a Path,
    pub secrets: &'a Secrets,
    pub config: &'a Config,
    pub state: &'a RunState,
}

impl CheckRunner<'_> {
    /// Runs the check once on the real tree.
    pub async fn attempt(&self, check: &Check, attempt: u32) -> Result<Attempt, CheckError> {
        let (began, log) =
            (Timestamp::now(), self.log_name(&check.name, &format!("attempt-{attempt}")));
        let failure = self.run_once(check, &log, attempt).await?;
        let duration_ms = Timestamp::now().millis_since(began);
        let Some(mut failure) = failure else {
            let has_no_tests = is_only_a_runner(check)
                && attempt == 1
                && self.run.open(&log).is_ok_and(ran_no_tests);
            return Ok(Attempt { duration_ms, failure: None, has_no_tests });
        };
        // Only the first failure is kept. Later attempts just show whether the check is flaky.
        if self.state.verification.attempts_of(&check.name).is_none_or(|made| made.failures == 0) {
            let stem = if failure.cannot_start.is_some() {
                "verify-unlaunchable"
            } else {
                "verify-failure"
            };
            self.keep_excerpt(stem, &failure)?;
            let limit = self.config.verify.artifact_max_bytes.as_deref().copied();
            // Artifacts may be large, so another thread copies them and Ctrl-C still works.
            let (run, root, check) =
                (self.run.clone(), self.root.join(&check.folder), check.clone());
            let round = self.state.verify_round() + 1;
            let copy = spawn_blocking(move || artifacts::keep(&run, &root, &check, round, limit));
            let kept = self.launcher.cancel.run_until_cancelled(copy).await;
            failure.artifacts = kept.ok_or(CheckError::Cancelled)?.ok().flatten();
        }
        Ok(Attempt { duration_ms, failure: Some(failure), has_no_tests: false })
    }

    /// Runs the check once on whatever the working tree holds. Returns `None` if it passed.
    pub async fn on_trial(
        &self,
        check: &Check,
        trial: &Trial,
    ) -> Result<Option<CheckFailure>, CheckError> {
        self.run_once(check, &self.log_name(&check.name, &trial.to_string()), 1).await
    }

    async fn run_once(
        &self,
        check: &Check,
        log: &str,
        attempt: u32,
    ) -> Result<Option<CheckFailure>, CheckError> {
        let command = check.command.as_deref().unwrap_or_default();
        let (mut file, mut reader) = (self.run.append(log)?, self.run.open(log)?);
        let dir = self.root.join(&check.folder);
        let shell = self.launcher.shell(command).dir(&dir).timeout(check.timeout);
        // Many test runners would otherwise watch for changes, and never exit.
        let shell = shell.env("CI", std::env::var_os("CI").unwrap_or("true".into()));
        let ending = shell.stream(|_, bytes| file.write_all(bytes)).await?;
        if ending == Ending::Cancelled {
            return Err(CheckError::Cancelled);
        } else if ending.is_success() {
            return Ok(None);
        }
        let failure = self.failure(&mut reader, log.to_owned(), attempt, ending)?;
        Ok(Some(CheckFailure { cannot_start: launch_problem(command, &failure, &dir), ..failure }))
    }

    /// Keeps a pre-commit hook's refusal as if a check had failed.
    pub fn refusal(&self, ending: Ending, output: &str) -> Result<CheckFailure, StoreError> {
        let log = self.log_name("pre-commit", "attempt-1");
        self.run.write(&log, output.as_bytes(), Durability::Derived)?;
        let failure = self.failure(&mut self.run.open(&log)?, log, 1, ending)?;
        self.keep_excerpt("verify-failure", &failure)?;
        Ok(failure)
    }

    fn log_name(&self, check: &str, occasion: &str) -> String {
        let (check, pass) = (text::slug(check, 80, "gate"), self.state.reports.len());
        self.run.unused_name(&format!("verify/{check}-pass-{pass}-{occasion}"), ".log")
    }

    fn failure(
        &self,
        file: &mut File,
        log: String,
        attempt: u32,
        ending: Ending,
    ) -> Result<CheckFailure, StoreError> {
        let output = head_and_tail(file).at(&self.run.path().join(&log))?;
        let mut excerpt = text::printable(&self.secrets.mask(&output));
        let fingerprint =
            text::digest([&*ending.to_string(), &without_noise(&excerpt)])[..12].into();
        let (exit_code, timed_out) = (ending.code(), matches!(ending, Ending::TimedOut(_)));
        if exit_code.is_none() {
            excerpt.push_str(&format!("\n[vibe: {ending}]"));
        }
        let blank = CheckFailure::default();
        Ok(CheckFailure { attempt, exit_code, timed_out, excerpt, fingerprint, log, ..blank })
    }

    fn keep_excerpt(&self, stem: &str, failure: &CheckFailure) -> Result<(), StoreError> {
        let name = self.run.unused_name(&format!("{stem}-{}", self.state.review_round()), ".txt");
        self.run.write(&name, failure.excerpt.as_bytes(), Durability::Derived)
    }
}

fn without_noise(output: &str) -> String {
    String::from_utf8_lossy(&NOISE.replace_all(output.as_bytes(), b"")).into_owned()
}

/// Any other command may have tests of its own besides those of the runners below.
fn is_only_a_runner(check: &Check) -> bool {
    const PROGRAMS: [&str; 7] = ["cd", "cargo", "go", "cmake", "ctest", "mvn", "./mvnw"];
    let commands = check.command.iter().flat_map(|all| all.split(['\n', ';', '&', '|']));
    let mut programs = commands.filter_map(|command| command.split_whitespace().next());
    check.kind.is_gate() && programs.all(|program| PROGRAMS.contains(&program))
}

/// Whether a runner that compiles the code, and passes when it finds no test, says that it found
/// none. The marks are those of cargo, Go, ctest and Maven.
fn ran_no_tests(log: impl Read) -> bool {
    const NONE: [&str; 4] =
        ["running 0 tests", "[no test files]", "No tests were found", "No tests to run"];
    let is_count =
        |line: &str| line.starts_with("running ") && line.trim_end_matches('s').ends_with(" test");
    let (mut found_none, mut log) = (false, log.take(LONGEST_EMPTY_LOG));
    for line in BufReader::new(&mut log).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line);
        if text::contains_any(&line, &NONE) {
            found_none = true;
        } else if is_count(line.trim_end())
            || line.starts_with("ok ")
            || line.contains("Tests run:")
        {
            return false;
        }
    }
    found_none && log.limit() > 0
}

fn head_and_tail(file: &mut File) -> io::Result<String> {
    let length = file.metadata()?.len();
    let mut read = |from, limit| {
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(from))?;
        file.take(limit).read_to_end(&mut bytes)?;
        io::Result::Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    if length <= HEAD_BYTES + TAIL_BYTES {
        return read(0, length);
    }
    let (head, tail) = (read(0, HEAD_BYTES)?, read(length - TAIL_BYTES, TAIL_BYTES)?);
    // The cuts fall between words, because half of a secret would not be recognized and masked.
    let head = head.rsplit_once(char::is_whitespace).map_or(head.as_str(), |(whole, _)| whole);
    let tail = tail.split_once(char::is_whitespace).map_or(tail.as_str(), |(_, whole)| whole);
    Ok(format!("{head}\n[vibe: the middle of {} is left out]\n{tail}", text::units::bytes(length)))
}

/// The error line, if the command itself could not start. A test suite that starts and then misses
/// a program also exits with 127, but that is an ordinary failure for the implementer to fix.
fn launch_problem(command: &str, failure: &CheckFailure, root: &Path) -> Option<String> {
    let words: Vec<&str> = command.split_whitespace().collect();
    let script = words.get(1).filter(|word| word.contains('.') && !word.starts_with('-'));
    let script = script.filter(|_| INTERPRETERS.contains(&words[0]));
    let missing_script = script.filter(|script| !root.join(script).exists());
    let is_shell_error = matches!(failure.exit_code, Some(2 | 126 | 127));
    let is_complaint = |line: &&str| {
        let names = |script: &&str| line.contains(script);
        (is_shell_error && line.starts_with(&format!("{SHELL_NAME}: ")))
            || missing_script.is_some_and(|script| line.contains(script.trim_start_matches("./")))
            || (line.contains("Missing script: ") && words.last().is_some_and(names))
    };
    failure.excerpt.lines().find(is_complaint).map(|line| text::headline(line, 200))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_command_s_own_failure_to_start_is_unlaunchable() {
        for (command, exit_code, excerpt, expected) in [
            ("pytets", 127, "vibe-sh: 1: pytets: not found", true),
            ("./run.sh", 126, "vibe-sh: 1: ./run.sh: Permission denied", true),
            ("python3 gone.py", 2, "python3: can't open file '/x/gone.py'", true),
            ("npm run check", 1, "npm error Missing script: \"check\"", true),
            ("./suite.sh", 127, "./suite.sh: 4: helper: not found", false),
            ("python3 -m unittest", 1, "AssertionError", false),
        ] {
            let (exit_code, excerpt) = (Some(exit_code), excerpt.to_owned());
            let failure = CheckFailure { exit_code, excerpt, ..CheckFailure::default() };
            let problem = launch_problem(command, &failure, Path::new("/nonexistent"));
            assert_eq!(problem.is_some(), expected, "{command}");
        }
    }

    #[test]
    fn a_suite_is_empty_only_if_every_part_says_so() {
        for (log, expected) in [
            (
                "running 0 tests\n\ntest result: ok. 0 passed\n   Doc-tests a\nrunning 0 tests\n",
                true,
            ),
            ("running 0 tests\nrunning 1 test\ntest a ... ok\n", false),
            ("running 10 tests\nrunning 0 tests\n", false),
            ("?   \ta/b\t[no test files]\n", true),
            ("?   \ta/b\t[no test files]\nok  \ta/c\t0.1s\n", false),
            ("", false),
        ] {
            assert_eq!(ran_no_tests(log.as_bytes()), expected, "{log}");
        }
    }

    #[test]
    fn timings_are_noise_and_counts_are_not() {
        let first = without_noise("Ran 3 tests in 0.004s at 0x7f00aa10");
        assert_eq!(first, without_noise("Ran 3 tests in 12 ms at 0x7f99bb20"));
        assert_ne!(without_noise("2 failed"), without_noise("3 failed"));
    }
}
