//! Tells tests, their setup, source code and documents apart by their paths.

use std::ops::Range;

use globset::{GlobBuilder, GlobSet};

use crate::config::{Config, PROJECT_FILE};
use crate::model::{Language, RunState};

/// Languages that one test runner usually serves together share a row.
const LANGUAGES: [(&str, &str); 24] = [
    ("C and C++", "c h cc cpp cxx hh hpp hxx"),
    ("Clojure", "clj cljc cljs"),
    ("Dart", "dart"),
    (".NET", "cs fs vb"),
    ("Elixir", "ex exs"),
    ("Erlang", "erl"),
    ("Go", "go"),
    ("Haskell", "hs"),
    ("Java", "java"),
    ("JavaScript", "js jsx mjs cjs ts tsx mts cts vue svelte"),
    ("Julia", "jl"),
    ("Kotlin", "kt"),
    ("Lua", "lua"),
    ("OCaml", "ml mli"),
    ("Perl", "pl pm"),
    ("PHP", "php"),
    ("Python", "py pyx"),
    ("R", "R"),
    ("Ruby", "rb"),
    ("Rust", "rs"),
    ("Scala", "scala"),
    ("shell", "sh bash zsh ps1 bat"),
    ("Swift", "swift"),
    ("Zig", "zig"),
];

pub const INTERPRETERS: [&str; 7] = ["sh", "bash", "node", "python", "python3", "ruby", "perl"];

/// The files that say how a project is built and tested.
const SETUP: &str = "package.json tsconfig*.json deno.json deno.jsonc *.config.{js,mjs,cjs,ts,mts} \
    karma.conf.* .mocharc* pyproject.toml setup.py setup.cfg requirements*.txt pytest.ini tox.ini \
    conftest.py noxfile.py .coveragerc Cargo.toml build.rs .cargo/ nextest.toml go.mod go.work \
    pom.xml *.gradle *.gradle.kts Gemfile Rakefile .rspec mix.exs composer.json phpunit.xml* \
    *.{sln,slnx,csproj,fsproj} CMakeLists.txt *.cmake Package.swift {M,m,GNUm}akefile *.mk \
    {j,J,.j}ustfile .github/workflows/ .gitlab-ci* .circleci/ .ci/";

const DOCUMENTS: &str = "*.{md,markdown,rst,adoc,txt,png,jpg,jpeg,gif,svg,pdf} \
    {README,LICENSE,LICENCE,COPYING,NOTICE,AUTHORS,CHANGELOG}";

#[derive(Clone, Debug, PartialEq)]
pub enum FileKind {
    Test,
    /// Build or test configuration, or the script that a gate's command runs.
    Setup,
    Source(Language),
    Document,
    Other,
}

pub struct FileKinds {
    tests: GlobSet,
    setup: GlobSet,
    documents: GlobSet,
    /// The words of each simple command in the gates, some of which name the project's own files.
    commands: Vec<Vec<String>>,
}

impl FileKinds {
    pub fn of_run(config: &Config, state: &RunState) -> Self {
        let gates = config.checks(&state.verification.suites);
        Self::new(config, gates.iter().filter_map(|gate| gate.command.as_deref()))
    }

    pub fn new<'a>(config: &Config, commands: impl Iterator<Item = &'a str>) -> Self {
        let words = |simple: &str| {
            simple.split_whitespace().map(|word| word.trim_start_matches("./").to_owned()).collect()
        };
        Self {
            tests: glob_set(config.verify.test_paths.iter().map(|glob| glob.as_str())),
            setup: glob_set(SETUP.split(' ').chain([PROJECT_FILE])),
            documents: glob_set(DOCUMENTS.split(' ')),
            commands: commands
                .flat_map(|all| all.split(['\n', ';', '&', '|']))
                .map(words)
                .collect(),
        }
    }

    pub fn of(&self, path: &str) -> FileKind {
        match language_of(path) {
            _ if self.tests.is_match(path) => FileKind::Test,
            _ if self.is_configuration(path) || self.is_run_by_gate(path) => FileKind::Setup,
            Some(language) => FileKind::Source(language),
            None if self.documents.is_match(path) => FileKind::Document,
            None => FileKind::Other,
        }
    }

    /// This may also hold for a file among the tests, such as `tests/conftest.py`.
    pub fn is_configuration(&self, path: &str) -> bool {
        self.setup.is_match(path)
    }

    pub fn is_named_by_gate(&self, path: &str) -> bool {
        self.commands.iter().flatten().any(|word| word == path)
    }

    fn is_run_by_gate(&self, path: &str) -> bool {
        let is_run = |words: &Vec<String>| match &words[..] {
            [first, second, ..] if INTERPRETERS.contains(&first.as_str()) => second == path,
            words => words.first().is_some_and(|first| first == path),
        };
        self.commands.iter().any(is_run)
    }
}

pub fn language_of(path: &str) -> Option<Language> {
    let extension = std::path::Path::new(path).extension()?;
    let has_it = |(_, known): &(&str, &str)| known.split(' ').any(|known| extension == known);
    LANGUAGES.into_iter().find(has_it).map(|(name, _)| Language(name.to_owned()))
}

/// As in `.gitignore`, a pattern covers what lies below it, and with no slash it matches anywhere.
pub fn glob_set<'a>(patterns: impl Iterator<Item = &'a str>) -> GlobSet {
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

/// The bytes of a Rust file's module of tests, from its attribute to the first `}` in the margin.
pub fn inline_tests(source: &str) -> Option<Range<usize>> {
    let opens_tests = |(at, _): &(usize, &str)| {
        let mut lines = source[at + 1..].lines();
        let condition = lines.next().unwrap_or_default();
        let item = lines.find(|line| !line.starts_with("#[")).unwrap_or_default();
        let is_for_tests = condition.split(['(', ')', ',', ' ']).any(|word| word == "test");
        is_for_tests
            && !condition.contains("not(test)")
            && item.contains("mod ")
            && item.ends_with('{')
    };
    let start = source.match_indices("\n#[cfg(").find(opens_tests)?.0 + 1;
    Some(start..source[start..].find("\n}").map_or(source.len(), |end| start + end + 2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_told_apart() {
        let kinds = FileKinds::new(&Config::default(), ["sh ./check.sh && lint a.py"].into_iter());
        let source = |name: &str| FileKind::Source(Language(name.into()));
        for (paths, expected) in [
            ("test_a.py tests/data.json a/b.spec.ts x_test.go tests/conftest.py", FileKind::Test),
            ("check.sh setup.py web/vite.config.ts requirements-dev.txt Makefile", FileKind::Setup),
            (".github/workflows/ci.yml App.csproj vibe.config.json justfile", FileKind::Setup),
            ("a.py lib/contest.py README/tool.py", source("Python")),
            ("a.ts b.js c.vue", source("JavaScript")),
            ("README.md LICENSE docs/logo.png", FileKind::Document),
            ("index.html data.json Cargo.lock bin/tool", FileKind::Other),
        ] {
            paths.split(' ').for_each(|path| assert_eq!(kinds.of(path), expected, "{path}"));
        }
    }

    #[test]
    fn only_a_module_with_a_body_is_inline_tests() {
        let module = "#[cfg(all(test, unix))]\n#[allow(x)]\nmod tests {\n    fn a() {}\n}";
        let source =
            format!("\n#[cfg(test)]\nmod more;\n#[cfg(not(test))]\nmod real {{\n}}\n{module}\n");
        assert_eq!(&source[inline_tests(&source).unwrap()], module);
        assert_eq!(inline_tests("\n#[cfg(test)]\nuse a::b;\nfn main() {\n}\n"), None);
    }
}
