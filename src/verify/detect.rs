//! Works out how a project runs its tests.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use crate::text;

/// How far below the root packages are looked for.
const DEPTH: usize = 3;

/// Folders whose packages are not the project's own, or are only there for its tests.
const FOREIGN_FOLDERS: &str = "vendor third_party third-party external deps _build build dist \
    target out examples example samples templates template fixtures __fixtures__ testdata test tests docs";

#[derive(Debug, PartialEq)]
pub struct Project {
    /// The tool, by which the gate is named if there are several.
    pub name: &'static str,
    pub command: String,
    /// Relative to the root, and empty for the root itself.
    pub folder: String,
    /// A general suite, such as `make test`, names none.
    pub languages: &'static [&'static str],
    /// What the command needs: each tool's name, and a command that shows that it works.
    pub tools: Vec<(&'static str, String)>,
}

/// Every suite at the root, and every package below it that none of those covers. The commands
/// bypass caches of test results, which would make every repeat pass without running.
pub fn detect(root: &Path) -> Vec<Project> {
    let mut found = suites_in(&Dir::open(root));
    if found.iter().any(|suite| suite.languages.is_empty()) {
        return found;
    }
    let is_own = |entry: &DirEntry| {
        let may_hold_one = entry.path().strip_prefix(root).is_ok_and(may_hold_package);
        entry.file_type().is_dir() && may_hold_one && !entry.path().join(".git").exists()
    };
    let walk = WalkDir::new(root).min_depth(1).max_depth(DEPTH).sort_by_file_name();
    for entry in walk.into_iter().filter_entry(is_own).flatten() {
        let Some(folder) = entry.path().strip_prefix(root).ok().and_then(Path::to_str) else {
            continue;
        };
        let folder = folder.replace('\\', "/");
        let dir = Dir::open(entry.path());
        for suite in suites_in(&dir) {
            let covers = |outer: &Project| {
                let is_around = Path::new(&folder).starts_with(&outer.folder);
                let is_general = |it: &Project| it.languages.is_empty();
                is_around
                    && (outer.languages == suite.languages
                        || is_general(outer)
                        || is_general(&suite))
            };
            // Loose test files make a suite only at the root. Elsewhere it takes a package.
            let is_package = suite.name != "pytest" || dir.has_any(PYTHON_PACKAGE_FILES);
            if is_package && !found.iter().any(covers) {
                found.push(suite.moved_to(&folder));
            }
        }
    }
    found
}

/// Whether a package in this folder, which is relative to the root, would be one of the project's own.
pub fn may_hold_package(folder: &Path) -> bool {
    let is_foreign = |name: &str| {
        let is_listed = FOREIGN_FOLDERS.split(' ').any(|foreign| foreign == name);
        is_listed || name.starts_with('.') || text::file::is_dependency_folder(name)
    };
    folder.iter().count() <= DEPTH && !folder.iter().any(|name| is_foreign(&name.to_string_lossy()))
}

const PYTHON_PACKAGE_FILES: &str =
    "pyproject.toml setup.cfg setup.py tox.ini pytest.ini requirements.txt requirements-dev.txt";

fn suites_in(dir: &Dir) -> Vec<Project> {
    let plain = |files, tool, command: &str, languages| {
        dir.has_any(files).then(|| Project::new(tool, command, languages).needing(tool))
    };
    let go = Project::new("go", "go test -count=1 ./...", &["Go"]).probed_by("go", "go version");
    let gradle_files = "build.gradle build.gradle.kts settings.gradle settings.gradle.kts";
    let gradle =
        || dir.has_any(gradle_files).then(|| java(dir, "gradle", "gradlew", "cleanTest test"));
    let suites = [
        javascript(dir)
            .or_else(|| plain("deno.json deno.jsonc", "deno", deno(dir), &["JavaScript"])),
        plain("Cargo.toml", "cargo", cargo(dir), &["Rust"]),
        dir.has("go.mod").then_some(go),
        python(dir),
        dir.has("pom.xml").then(|| java(dir, "mvn", "mvnw", "test")).or_else(gradle),
        plain("mix.exs", "mix", "mix test", &["Elixir", "Erlang"]),
        ruby(dir),
        dotnet(dir),
        cmake(dir),
        plain("Package.swift", "swift", "swift test", &["Swift"]),
        composer(dir),
        general(dir, "just", "justfile Justfile .justfile")
            .or_else(|| general(dir, "make", "GNUmakefile makefile Makefile")),
    ];
    suites.into_iter().flatten().collect()
}

impl Project {
    fn new(name: &'static str, command: &str, languages: &'static [&'static str]) -> Self {
        Self { name, command: command.into(), folder: String::new(), languages, tools: Vec::new() }
    }

    fn needing(self, tool: &'static str) -> Self {
        self.probed_by(tool, &format!("{tool} --version"))
    }

    fn probed_by(mut self, tool: &'static str, probe: &str) -> Self {
        self.tools.push((tool, probe.into()));
        self
    }

    fn moved_to(mut self, folder: &str) -> Self {
        let enter = format!("cd {} && ", text::shell_word(folder));
        self.command.insert_str(0, &enter);
        self.tools.iter_mut().for_each(|(_, probe)| probe.insert_str(0, &enter));
        Self { folder: folder.into(), ..self }
    }
}

/// A folder's names are read once, since most folders hold none of the many that are looked for.
struct Dir {
    path: PathBuf,
    names: Vec<String>,
}

impl Dir {
    fn open(path: &Path) -> Self {
        let entries = fs::read_dir(path).into_iter().flatten().flatten();
        let mut names = Vec::from_iter(entries.filter_map(|it| it.file_name().into_string().ok()));
        names.sort();
        Self { path: path.into(), names }
    }

    fn has(&self, path: &str) -> bool {
        let first = path.split('/').next().unwrap_or(path);
        self.names.binary_search_by(|name| name.as_str().cmp(first)).is_ok()
            && self.path.join(path).exists()
    }

    fn has_any(&self, paths: &str) -> bool {
        paths.split(' ').any(|path| self.has(path))
    }

    fn read(&self, name: &str) -> String {
        if self.has(name) {
            text::file::read_or_empty(&self.path.join(name), 4 << 20)
        } else {
            String::new()
        }
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap_or_default()
    }
}

fn javascript(dir: &Dir) -> Option<Project> {
    let package = dir.json("package.json");
    // `npm init` writes a test script that only says that there is none.
    let script = package["scripts"]["test"].as_str()?;
    if script.trim().is_empty() || script.contains("no test specified") {
        return None;
    }
    // The packages of a workspace share the lock file at its root.
    let locks = [
        ("pnpm", "pnpm-lock.yaml"),
        ("yarn", "yarn.lock"),
        ("bun", "bun.lock"),
        ("bun", "bun.lockb"),
        ("npm", "package-lock.json"),
    ];
    let checkout = dir.path.ancestors().position(|dir| dir.join(".git").exists()).unwrap_or(0);
    let mut folders = dir.path.ancestors().take(checkout + 1);
    let locked =
        folders.find_map(|dir| locks.into_iter().find(|(_, lock)| dir.join(lock).exists()));
    let declared = declared_manager(&package);
    let declared = locks.into_iter().find(|(name, _)| Some(*name) == declared);
    Some(match declared.or(locked).map_or("npm", |(name, _)| name) {
        // `bun test` is bun's own runner, not the package's script.
        "bun" => Project::new("bun", "bun run test", &["JavaScript"]).needing("bun"),
        tool => Project::new(tool, &format!("{tool} test"), &["JavaScript"])
            .needing("node")
            .needing(tool),
    })
}

/// The package manager that a `package.json` names.
pub fn declared_manager(package: &Value) -> Option<&str> {
    package["packageManager"].as_str()?.split('@').next()
}

/// A task of the project's own knows which permissions the tests need.
fn deno(dir: &Dir) -> &'static str {
    let config = dir.read("deno.json") + &dir.read("deno.jsonc");
    let config: Value =
        jsonc_parser::parse_to_serde_value(&config, &Default::default()).unwrap_or_default();
    if config["tasks"]["test"].is_null() { "deno test" } else { "deno task test" }
}

/// If a workspace has a package at its root, a plain `cargo test` tests only that one.
fn cargo(dir: &Dir) -> &'static str {
    match dir.read("Cargo.toml").lines().any(|line| line.trim().starts_with("[workspace")) {
        true => "cargo test --workspace",
        false => "cargo test",
    }
}

fn python(dir: &Dir) -> Option<Project> {
    let is_declared = dir.has_any("pytest.ini conftest.py tests/conftest.py")
        || PYTHON_PACKAGE_FILES.split(' ').any(|file| dir.read(file).contains("pytest"));
    let is_installed = || dir.has(".venv/bin/pytest") || which::which("pytest").is_ok();
    if !(is_declared || (has_python_tests(dir) && is_installed())) {
        return None;
    }
    let suite = |command| Project::new("pytest", command, &["Python"]);
    let pytest = |command| suite(command).probed_by("pytest", &format!("{command} --version"));
    Some(match () {
        _ if dir.has("uv.lock") => suite("uv run pytest").needing("uv"),
        _ if dir.has("poetry.lock") => suite("poetry run pytest").needing("poetry"),
        _ if dir.has(".venv/bin/pytest") => pytest(".venv/bin/pytest"),
        _ if is_installed() => pytest("pytest"),
        _ => pytest(&format!("{} -m pytest", crate::process::os::PYTHON)),
    })
}

fn has_python_tests(dir: &Dir) -> bool {
    let is_test = |name: &String| {
        (name.starts_with("test_") && name.ends_with(".py")) || name.ends_with("_test.py")
    };
    let has_tests =
        |name: &str| dir.has(name) && Dir::open(&dir.path.join(name)).names.iter().any(is_test);
    dir.names.iter().any(is_test) || has_tests("tests") || has_tests("test")
}

/// A wrapper script fetches its own tool, and needs only Java.
fn java(dir: &Dir, tool: &'static str, wrapper: &str, tasks: &str) -> Project {
    let suite = |program: &str| {
        Project::new(tool, &format!("{program} {tasks}"), &["Java", "Kotlin", "Scala"])
    };
    match dir.has(wrapper) {
        true => suite(&format!("./{wrapper}")).probed_by("java", "java -version"),
        false => suite(tool).needing(tool),
    }
}

fn ruby(dir: &Dir) -> Option<Project> {
    let (tool, command) = match () {
        _ if dir.has_any(".rspec spec/spec_helper.rb") => ("rspec", "rspec"),
        _ if dir.has("Rakefile") && dir.has("test") => ("rake", "rake test"),
        _ => return None,
    };
    Some(match dir.has("Gemfile") {
        true => Project::new(tool, &format!("bundle exec {command}"), &["Ruby"]).needing("bundle"),
        false => Project::new(tool, command, &["Ruby"]).needing(tool),
    })
}

/// The file is named, because `dotnet test` refuses a folder that has several.
fn dotnet(dir: &Dir) -> Option<Project> {
    let is_solution = |name: &&String| name.ends_with(".sln") || name.ends_with(".slnx");
    let is_test_project =
        |name: &&String| name.ends_with("proj") && dir.read(name).contains("Test.Sdk");
    let file =
        dir.names.iter().find(is_solution).or_else(|| dir.names.iter().find(is_test_project))?;
    let command = format!("dotnet test {}", text::shell_word(file));
    Some(Project::new("dotnet", &command, &[".NET"]).needing("dotnet"))
}

/// ctest only runs what has been built, so the gate builds first.
fn cmake(dir: &Dir) -> Option<Project> {
    let lists = dir.read("CMakeLists.txt").to_lowercase().replace(' ', "");
    let command = "cmake -S . -B build && cmake --build build && \
        ctest --test-dir build --output-on-failure";
    text::contains_any(&lists, &["enable_testing(", "include(ctest)"])
        .then(|| Project::new("ctest", command, &["C and C++"]).needing("cmake"))
}

fn composer(dir: &Dir) -> Option<Project> {
    let suite = |command| Project::new("composer", command, &["PHP"]).needing("composer");
    match dir.json("composer.json")["scripts"]["test"] {
        Value::Null => {
            dir.has_any("phpunit.xml phpunit.xml.dist").then(|| suite("composer exec phpunit"))
        }
        _ => Some(suite("composer test")),
    }
}

/// `make test` or `just test`, if one of the tool's `files` has such a rule.
fn general(dir: &Dir, tool: &'static str, files: &str) -> Option<Project> {
    let is_test_rule = |line: &str| {
        let Some((head, rest)) = line.split_once(':') else { return false };
        let mut words = head.trim_start_matches('@').split_whitespace();
        // A rule of make may have several targets. What follows a recipe's name are its parameters.
        let names_it = match tool {
            "make" => !head.contains('=') && words.any(|target| target == "test"),
            _ => words.next() == Some("test"),
        };
        names_it && !rest.starts_with('=') && !line.starts_with(['\t', ' ', '#'])
    };
    let has_rule = files.split(' ').any(|name| dir.read(name).lines().any(is_test_rule));
    has_rule.then(|| Project::new(tool, &format!("{tool} test"), &[]).needing(tool))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(files: &[(&str, &str)], expected: &str) {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
            fs::write(root.path().join(name), text).unwrap();
        }
        let commands = Vec::from_iter(detect(root.path()).into_iter().map(|suite| suite.command));
        assert_eq!(commands.join("; "), expected);
    }

    const SCRIPT: &str = r#"{"scripts": {"test": "vitest"}}"#;
    const PACKAGE: (&str, &str) = ("package.json", SCRIPT);

    #[test]
    fn each_kind_of_project_gets_its_command() {
        let npm_init = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
        let yarn = "\u{feff}{\"packageManager\": \"yarn@4\", \"scripts\": {\"test\": \"jest\"}}";
        check(&[], "");
        check(&[PACKAGE], "npm test");
        check(&[PACKAGE, ("pnpm-lock.yaml", "")], "pnpm test");
        check(&[PACKAGE, ("bun.lock", "")], "bun run test");
        check(&[("package.json", yarn), ("pnpm-lock.yaml", "")], "yarn test");
        check(&[("package.json", npm_init), ("Cargo.toml", "")], "cargo test");
        check(&[("Cargo.toml", "[package]\n[workspace]")], "cargo test --workspace");
        check(&[("go.mod", "")], "go test -count=1 ./...");
        check(&[("pyproject.toml", "[tool.pytest.ini_options]"), ("uv.lock", "")], "uv run pytest");
        check(&[("pyproject.toml", "[project]")], "");
        check(&[("pom.xml", "")], "mvn test");
        check(&[("build.gradle.kts", ""), ("gradlew", "")], "./gradlew cleanTest test");
        check(&[("mix.exs", "")], "mix test");
        check(&[(".rspec", ""), ("Gemfile", "")], "bundle exec rspec");
        check(&[("Rakefile", ""), ("test/a_test.rb", "")], "rake test");
        check(&[("My App.sln", ""), ("App.csproj", "")], "dotnet test 'My App.sln'");
        check(&[("CMakeLists.txt", "project(a)")], "");
        check(
            &[("deno.jsonc", "{\"tasks\": {\"test\": \"deno test -A\"}} // x")],
            "deno task test",
        );
        check(&[("deno.json", "{}")], "deno test");
        check(&[("Package.swift", "")], "swift test");
        check(&[("composer.json", SCRIPT)], "composer test");
        check(&[("justfile", "test *args='':\n  pytest {{args}}")], "just test");
        check(&[("justfile", "test := 'a'\nbuild test:\n  test: x")], "");
        check(&[("Makefile", "all:\r\ncheck test: all\r\n")], "make test");
        check(&[("Makefile", "test := 1\n.PHONY: test\nunit-test:\n\techo test: x\n")], "");
    }

    #[test]
    fn every_suite_is_found_once() {
        let (cargo, make) = (("Cargo.toml", ""), ("Makefile", "test:"));
        check(&[PACKAGE, cargo, make, ("api/go.mod", "")], "npm test; cargo test; make test");
        check(
            &[cargo, ("core/Cargo.toml", ""), ("web/package.json", SCRIPT)],
            "cargo test; cd web && npm test",
        );
        check(
            &[(".git/HEAD", ""), ("yarn.lock", ""), ("apps/a b/package.json", SCRIPT)],
            "cd 'apps/a b' && yarn test",
        );
        check(&[("node_modules/a/package.json", SCRIPT), ("examples/a/Cargo.toml", "")], "");
        check(&[("library/.git", ""), ("library/Cargo.toml", ""), ("app/conftest.py", "")], "");
    }
}
