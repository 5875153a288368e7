//! Works out how a project runs its tests.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::text;

#[derive(Debug, PartialEq)]
pub struct Project {
    pub command: String,
    /// What the command needs: each tool's name, and a command that shows that it works.
    pub tools: Vec<(&'static str, String)>,
}

const GRADLE_FILES: &str = "build.gradle build.gradle.kts settings.gradle settings.gradle.kts";

/// The commands bypass caches of test results, which would make every repeat pass without running.
pub fn detect(root: &Path) -> Option<Project> {
    let dir = Dir(root);
    let go = ("go", "go version".to_owned());
    javascript(dir)
        .or_else(|| dir.has("Cargo.toml").then(|| rust(dir)))
        .or_else(|| dir.has("go.mod").then(|| project("go test -count=1 ./...", [go])))
        .or_else(|| python(dir))
        .or_else(|| dir.has("pom.xml").then(|| java(dir, "mvn", "mvnw", "test")))
        .or_else(|| {
            dir.has_any(GRADLE_FILES).then(|| java(dir, "gradle", "gradlew", "cleanTest test"))
        })
        .or_else(|| make(dir))
}

#[derive(Clone, Copy)]
struct Dir<'a>(&'a Path);

impl Dir<'_> {
    fn has(self, name: &str) -> bool {
        self.0.join(name).exists()
    }

    fn has_any(self, names: &str) -> bool {
        names.split(' ').any(|name| self.has(name))
    }

    fn read(self, name: &str) -> String {
        text::file::read_or_empty(&self.0.join(name), 4 << 20)
    }
}

fn project(command: &str, tools: impl Into<Vec<(&'static str, String)>>) -> Project {
    Project { command: command.to_owned(), tools: tools.into() }
}

fn versioned(tool: &'static str) -> (&'static str, String) {
    (tool, format!("{tool} --version"))
}

fn javascript(dir: Dir) -> Option<Project> {
    let package: Value = serde_json::from_str(&dir.read("package.json")).ok()?;
    // `npm init` writes a test script that only says that there is none.
    let script = package["scripts"]["test"].as_str()?;
    if script.trim().is_empty() || script.contains("no test specified") {
        return None;
    }
    let declared = package["packageManager"].as_str().and_then(|pin| pin.split('@').next());
    let managers =
        [("pnpm", "pnpm-lock.yaml"), ("yarn", "yarn.lock"), ("bun", "bun.lock bun.lockb")];
    let is_used = |name, locks| declared.map_or_else(|| dir.has_any(locks), |used| used == name);
    let found = managers.into_iter().find(|(name, locks)| is_used(*name, *locks));
    Some(match found.map_or("npm", |(name, _)| name) {
        // `bun test` is bun's own runner, not the package's script.
        "bun" => project("bun run test", [versioned("bun")]),
        manager => project(&format!("{manager} test"), [versioned("node"), versioned(manager)]),
    })
}

fn python(dir: Dir) -> Option<Project> {
    let configs = "pyproject.toml setup.cfg tox.ini requirements.txt requirements-dev.txt";
    let is_declared = dir.has_any("pytest.ini conftest.py tests/conftest.py")
        || configs.split(' ').any(|file| dir.read(file).contains("pytest"));
    let is_installed = || dir.has(".venv/bin/pytest") || which::which("pytest").is_ok();
    if !(is_declared || (has_python_tests(dir) && is_installed())) {
        return None;
    }
    let pytest = |command| project(command, [("pytest", format!("{command} --version"))]);
    Some(match () {
        _ if dir.has("uv.lock") => project("uv run pytest", [versioned("uv")]),
        _ if dir.has("poetry.lock") => project("poetry run pytest", [versioned("poetry")]),
        _ if dir.has(".venv/bin/pytest") => pytest(".venv/bin/pytest"),
        _ if is_installed() => pytest("pytest"),
        _ => pytest("python3 -m pytest"),
    })
}

fn has_python_tests(dir: Dir) -> bool {
    let folders = ["", "tests", "test"].map(|name| fs::read_dir(dir.0.join(name)));
    let entries = folders.into_iter().flatten().flatten();
    let mut names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    names.any(|name| {
        (name.starts_with("test_") && name.ends_with(".py")) || name.ends_with("_test.py")
    })
}

/// A wrapper script fetches its own tool, and needs only Java.
fn java(dir: Dir, tool: &'static str, wrapper: &str, tasks: &str) -> Project {
    match dir.has(wrapper) {
        true => project(&format!("./{wrapper} {tasks}"), [("java", "java -version".into())]),
        false => project(&format!("{tool} {tasks}"), [versioned(tool)]),
    }
}

/// If a workspace has a package at its root, a plain `cargo test` tests only that one.
fn rust(dir: Dir) -> Project {
    let is_workspace =
        dir.read("Cargo.toml").lines().any(|line| line.trim().starts_with("[workspace"));
    project(
        if is_workspace { "cargo test --workspace" } else { "cargo test" },
        [versioned("cargo")],
    )
}

fn make(dir: Dir) -> Option<Project> {
    let is_test_rule = |line: &str| {
        let Some((targets, rest)) = line.split_once(':') else { return false };
        let is_assignment = targets.contains('=') || rest.starts_with('=');
        let is_rule = !line.starts_with(['\t', '#']) && !is_assignment;
        is_rule && targets.split_whitespace().any(|target| target == "test")
    };
    let makefiles = ["GNUmakefile", "makefile", "Makefile"].map(|name| dir.read(name));
    let has_target = makefiles.iter().any(|text| text.lines().any(is_test_rule));
    has_target.then(|| project("make test", [versioned("make")]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_project_gets_its_command() {
        let package = ("package.json", r#"{"scripts": {"test": "vitest"}}"#);
        let npm_init = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
        let yarn = "\u{feff}{\"packageManager\": \"yarn@4\", \"scripts\": {\"test\": \"jest\"}}";
        let (placeholder, pinned) = (("package.json", npm_init), ("package.json", yarn));
        let pytest_config = ("pyproject.toml", "[tool.pytest.ini_options]");
        let check = |files: &[(&str, &str)], expected: Option<&str>| {
            let root = tempfile::tempdir().unwrap();
            files.iter().for_each(|(name, text)| fs::write(root.path().join(name), text).unwrap());
            let command = detect(root.path()).map(|project| project.command);
            assert_eq!(command.as_deref(), expected, "{files:?}");
        };
        check(&[], None);
        check(&[package], Some("npm test"));
        check(&[package, ("pnpm-lock.yaml", "")], Some("pnpm test"));
        check(&[package, ("bun.lock", "")], Some("bun run test"));
        check(&[pinned, ("pnpm-lock.yaml", "")], Some("yarn test"));
        check(&[placeholder], None);
        check(&[placeholder, ("Cargo.toml", "")], Some("cargo test"));
        check(&[("Cargo.toml", "[package]\n[workspace]")], Some("cargo test --workspace"));
        check(&[("go.mod", "")], Some("go test -count=1 ./..."));
        check(&[pytest_config, ("uv.lock", "")], Some("uv run pytest"));
        check(&[("pyproject.toml", "[project]")], None);
        check(&[("pom.xml", "")], Some("mvn test"));
        check(&[("build.gradle.kts", ""), ("gradlew", "")], Some("./gradlew cleanTest test"));
        check(&[("Makefile", "all:\r\ncheck test: all\r\n")], Some("make test"));
        check(&[("Makefile", "test := 1\n.PHONY: test\nunit-test:\n\techo test: x\n")], None);
    }
}
