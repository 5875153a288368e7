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

pub fn detect(root: &Path) -> Option<Project> {
    let dir = Dir(root);
    let simple = |marker, tool, command: &str, probe: &str| {
        dir.has(marker)
            .then(|| Project { command: command.into(), tools: vec![(tool, probe.into())] })
    };
    javascript(dir)
        .or_else(|| simple("Cargo.toml", "cargo", "cargo test", "cargo --version"))
        .or_else(|| simple("go.mod", "go", "go test ./...", "go version"))
        .or_else(|| python(dir))
        .or_else(|| dir.has("pom.xml").then(|| java(dir, "mvn", "mvnw")))
        .or_else(|| {
            GRADLE_FILES.iter().any(|file| dir.has(file)).then(|| java(dir, "gradle", "gradlew"))
        })
        .or_else(|| make(dir))
}

const GRADLE_FILES: [&str; 4] =
    ["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"];

#[derive(Clone, Copy)]
struct Dir<'a>(&'a Path);

impl Dir<'_> {
    fn has(self, name: &str) -> bool {
        self.0.join(name).exists()
    }

    fn read(self, name: &str) -> String {
        text::file::read_if_present(&self.0.join(name), 4 << 20).ok().flatten().unwrap_or_default()
    }
}

fn versioned(tool: &'static str) -> (&'static str, String) {
    (tool, format!("{tool} --version"))
}

fn javascript(dir: Dir) -> Option<Project> {
    let package: Value = serde_json::from_str(&dir.read("package.json")).ok()?;
    // `npm init` writes a test script that only says that there is none.
    package["scripts"]["test"]
        .as_str()
        .filter(|script| !script.trim().is_empty() && !script.contains("no test specified"))?;
    let declared = package["packageManager"].as_str().and_then(|pin| pin.split('@').next());
    let managers = [
        ("pnpm", "pnpm-lock.yaml"),
        ("yarn", "yarn.lock"),
        ("bun", "bun.lock"),
        ("bun", "bun.lockb"),
    ];
    let found = managers
        .iter()
        .find(|(name, lock)| declared.map_or_else(|| dir.has(lock), |declared| declared == *name));
    Some(match found.map_or("npm", |(name, _)| name) {
        // `bun test` is bun's own runner, not the package's script.
        "bun" => Project { command: "bun run test".into(), tools: vec![versioned("bun")] },
        manager => Project {
            command: format!("{manager} test"),
            tools: vec![versioned("node"), versioned(manager)],
        },
    })
}

fn python(dir: Dir) -> Option<Project> {
    let configs =
        ["pyproject.toml", "setup.cfg", "tox.ini", "requirements.txt", "requirements-dev.txt"];
    let is_declared =
        ["pytest.ini", "conftest.py", "tests/conftest.py"].iter().any(|file| dir.has(file))
            || configs.iter().any(|file| dir.read(file).contains("pytest"));
    let is_installed = || dir.has(".venv/bin/pytest") || which::which("pytest").is_ok();
    if !(is_declared || (has_python_tests(dir) && is_installed())) {
        return None;
    }
    let (command, tool) = match () {
        _ if dir.has("uv.lock") => ("uv run pytest", versioned("uv")),
        _ if dir.has("poetry.lock") => ("poetry run pytest", versioned("poetry")),
        _ if dir.has(".venv/bin/pytest") => {
            (".venv/bin/pytest", ("pytest", ".venv/bin/pytest --version".into()))
        }
        _ if is_installed() => ("pytest", versioned("pytest")),
        _ => ("python3 -m pytest", ("pytest", "python3 -m pytest --version".into())),
    };
    Some(Project { command: command.into(), tools: vec![tool] })
}

fn has_python_tests(dir: Dir) -> bool {
    let entries = ["", "tests", "test"]
        .into_iter()
        .filter_map(|name| fs::read_dir(dir.0.join(name)).ok())
        .flatten();
    let mut names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    names.any(|name| {
        (name.starts_with("test_") && name.ends_with(".py")) || name.ends_with("_test.py")
    })
}

/// A wrapper script fetches its own tool, and needs only Java.
fn java(dir: Dir, tool: &'static str, wrapper: &str) -> Project {
    match dir.has(wrapper) {
        true => Project {
            command: format!("./{wrapper} test"),
            tools: vec![("java", "java -version".into())],
        },
        false => Project { command: format!("{tool} test"), tools: vec![versioned(tool)] },
    }
}

fn make(dir: Dir) -> Option<Project> {
    let is_test_rule = |line: &str| {
        line.split_once(':').is_some_and(|(targets, rest)| {
            let is_rule =
                !line.starts_with(['\t', '#']) && !targets.contains('=') && !rest.starts_with('=');
            is_rule && targets.split_whitespace().any(|target| target == "test")
        })
    };
    let has_target = ["GNUmakefile", "makefile", "Makefile"]
        .iter()
        .any(|file| dir.read(file).lines().any(is_test_rule));
    has_target.then(|| Project { command: "make test".into(), tools: vec![versioned("make")] })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_project_gets_its_command() {
        let package = ("package.json", r#"{"scripts": {"test": "vitest"}}"#);
        let placeholder = (
            "package.json",
            r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#,
        );
        let pinned = (
            "package.json",
            "\u{feff}{\"packageManager\": \"yarn@4\", \"scripts\": {\"test\": \"jest\"}}",
        );
        let check = |files: &[(&str, &str)], expected: Option<&str>| {
            let root = tempfile::tempdir().unwrap();
            files.iter().for_each(|(name, text)| fs::write(root.path().join(name), text).unwrap());
            assert_eq!(
                detect(root.path()).map(|project| project.command).as_deref(),
                expected,
                "{files:?}"
            );
        };
        check(&[], None);
        check(&[package], Some("npm test"));
        check(&[package, ("pnpm-lock.yaml", "")], Some("pnpm test"));
        check(&[package, ("bun.lock", "")], Some("bun run test"));
        check(&[pinned, ("pnpm-lock.yaml", "")], Some("yarn test"));
        check(&[placeholder], None);
        check(&[placeholder, ("Cargo.toml", "")], Some("cargo test"));
        check(&[("go.mod", "")], Some("go test ./..."));
        check(
            &[("pyproject.toml", "[tool.pytest.ini_options]"), ("uv.lock", "")],
            Some("uv run pytest"),
        );
        check(&[("pyproject.toml", "[project]")], None);
        check(&[("pom.xml", "")], Some("mvn test"));
        check(&[("build.gradle.kts", ""), ("gradlew", "")], Some("./gradlew test"));
        check(&[("Makefile", "all:\r\ncheck test: all\r\n")], Some("make test"));
        check(&[("Makefile", "test := 1\n.PHONY: test\nunit-test:\n\techo test: x\n")], None);
    }
}
