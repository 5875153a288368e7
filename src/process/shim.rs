//! Sees through the batch files with which npm and pnpm put a program on PATH on Windows.
//!
//! Only cmd.exe can run a batch file. It takes no line break in an argument and no more than 8,191
//! characters in all, which is too little for an answer schema.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::text;

const SIZE_LIMIT: u64 = 64 << 10;
/// The ways in which a shim names its own directory.
const OWN_DIR: [&str; 2] = ["%dp0%\\", "%~dp0\\"];
/// npm keeps the interpreter in this variable.
const INTERPRETER: &str = "%_prog%";

/// The lines that do nothing which the program needs. pnpm's `NODE_PATH` is among them, because
/// neither agent loads a package that it does not declare.
const BOILERPLATE: &str = r#"(?ix) ^(
    | echo\ off | goto\ start | :start | (call\ )?:find_dp0 | set\ dp0=%~dp0 | exit\ /b | setlocal
    | if\ exist\ "[^"]*"\ \( | if\ not\ defined\ node_path\ \( | \)\ else\ \( | \)
    | set\ pathext=\S* | set\ "node_path=[^"]*"
)$"#;
const SETS_INTERPRETER: &str = r#"(?i)^set "_prog=([^"]+)"$"#;
/// A line that starts the program with the shim's arguments. npm's begins by leaving the script.
const LAUNCH: &str = r#"(?i)^(?:endlocal & goto .* & )?((?:(?:"[^"]+"|[^\s"&|<>]+)\s+)+)%\*$"#;
const WORD: &str = r#""([^"]+)"|(\S+)"#;

#[expect(clippy::expect_used, reason = "the patterns are constants, and the tests use them all")]
static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    [BOILERPLATE, SETS_INTERPRETER, LAUNCH, WORD].map(|it| Regex::new(it).expect("a valid pattern"))
});

#[derive(Debug, PartialEq)]
pub(super) struct Target {
    pub program: PathBuf,
    /// These come before the caller's arguments: an interpreter's options, and its script.
    pub args: Vec<OsString>,
}

/// What `program` would start if it is a shim, and otherwise `program` itself.
pub(super) fn resolve(program: &Path) -> Target {
    let is_batch = program.extension().is_some_and(|it| it.eq_ignore_ascii_case("cmd"));
    let behind = program
        .parent()
        .filter(|_| is_batch)
        .and_then(|dir| parse(&text::file::read_or_empty(program, SIZE_LIMIT), dir, Path::is_file));
    behind.unwrap_or_else(|| Target { program: program.into(), args: Vec::new() })
}

/// Returns `None` for a script that does more than a shim does. It may be the user's own wrapper,
/// which sets something that the program needs.
fn parse(script: &str, dir: &Path, exists: impl Fn(&Path) -> bool) -> Option<Target> {
    let [boilerplate, sets_interpreter, launch, word] = &*PATTERNS;
    let (mut interpreters, mut launches) = (Vec::new(), Vec::new());
    for line in script.lines().map(|line| line.trim().trim_start_matches('@')) {
        if let Some(found) = sets_interpreter.captures(line) {
            interpreters.push(found.get(1)?.as_str());
        } else if let Some(found) = launch.captures(line) {
            let words = word.captures_iter(found.get(1)?.as_str());
            let words = words.filter_map(|it| Some(it.get(1).or(it.get(2))?.as_str()));
            launches.push(words.collect::<Vec<_>>());
        } else if !boilerplate.is_match(line) {
            return None;
        }
    }
    // A shim prefers an interpreter beside itself, and names the one on PATH last.
    let can_start = |program: &PathBuf| program == Path::new("node") || exists(program);
    launches.iter().find_map(|words| {
        let (first, rest) = words.split_first()?;
        let choices = if *first == INTERPRETER { &interpreters[..] } else { &words[..1] };
        let program = choices.iter().filter_map(|it| expand(it, dir)).find(can_start)?;
        let args = rest.iter().map(|it| expand(it, dir).map(PathBuf::into_os_string));
        Some(Target { program, args: args.collect::<Option<_>>()? })
    })
}

/// Fills in the shim's directory. Returns `None` for a word that holds any other variable.
fn expand(word: &str, dir: &Path) -> Option<PathBuf> {
    match OWN_DIR.iter().find_map(|prefix| word.strip_prefix(prefix)) {
        Some(inside) if !inside.contains('%') => {
            Some(dir.join(inside.split('\\').collect::<PathBuf>()))
        }
        _ => (!word.contains('%')).then(|| word.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SCRIPT: &str = "/my bin/node_modules/@openai/codex/bin/codex.js";
    const NATIVE: &str = "/my bin/node_modules/@anthropic-ai/claude-code/bin/claude.exe";
    const OLD_CLAUDE: &str = "/my bin/node_modules/@anthropic-ai/claude-code/cli.js";
    const OWN_NODE: &str = "/my bin/node.exe";
    const PINNED_NODE: &str = r"C:\node\node.exe";

    fn fixture(name: &str) -> String {
        let path = format!("{}/fixtures/shims/{name}.cmd", env!("CARGO_MANIFEST_DIR"));
        std::fs::read_to_string(path).unwrap()
    }

    fn target(script: &str, files: &[&str]) -> Option<Target> {
        parse(script, Path::new("/my bin"), |path| files.iter().any(|it| path == Path::new(it)))
    }

    #[test]
    fn a_shim_gives_the_program_behind_it() {
        let with_options = ["node", "--no-warnings", "--enable-source-maps", OLD_CLAUDE];
        let cases: [(&str, &[&str], &[&str]); 10] = [
            ("npm-native", &[NATIVE], &[NATIVE]),
            ("npm-script", &[], &["node", SCRIPT]),
            ("npm-script", &[OWN_NODE], &[OWN_NODE, SCRIPT]),
            ("npm-script-older", &[], &["node", SCRIPT]),
            ("npm-options", &[], &with_options),
            ("pnpm-native", &[NATIVE], &[NATIVE]),
            ("pnpm-script", &[], &["node", SCRIPT]),
            ("pnpm-script", &[OWN_NODE], &[OWN_NODE, SCRIPT]),
            ("pnpm-options", &[], &with_options),
            ("pnpm-pinned", &[PINNED_NODE], &[PINNED_NODE, SCRIPT]),
        ];
        for (name, files, command) in cases {
            let args = command[1..].iter().map(OsString::from).collect();
            let expected = Target { program: command[0].into(), args };
            assert_eq!(target(&fixture(name), files), Some(expected), "{name}");
        }
    }

    #[test]
    fn any_other_batch_file_is_left_alone() {
        let sets_a_proxy = format!("@set HTTPS_PROXY=proxy\r\n{}", fixture("npm-script"));
        let lacks_its_program = fixture("npm-native");
        for script in [
            "",
            &sets_a_proxy,
            &lacks_its_program,
            r#"@node "%APPDATA%\cli.js" %*"#,
            "@node login.js && node cli.js %*",
            "@call other.cmd %*",
        ] {
            assert_eq!(target(script, &[]), None, "{script}");
        }
    }
}
