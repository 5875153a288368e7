//! Which installs a project's lock files ask for.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::text;
use crate::verify::{declared_manager, may_hold_package};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ecosystem {
    Node,
    Python,
    Ruby,
    Php,
    Elixir,
}

use Ecosystem::{Elixir, Node, Php, Python, Ruby};

/// A lock file, the manifest beside it, and the command that installs what it says. Of two in one
/// folder and ecosystem, the earlier row counts. Cargo, Go and the JVM's tools fetch by themselves.
#[rustfmt::skip]
const MANAGERS: [(Ecosystem, &str, &str, &str); 13] = [
    (Node, "pnpm-lock.yaml", "package.json", "pnpm install --frozen-lockfile"),
    (Node, "yarn.lock", "package.json", "yarn install --frozen-lockfile"),
    (Node, "bun.lock", "package.json", "bun install --frozen-lockfile"),
    (Node, "bun.lockb", "package.json", "bun install --frozen-lockfile"),
    (Node, "package-lock.json", "package.json", "npm ci"),
    (Node, "npm-shrinkwrap.json", "package.json", "npm ci"),
    (Python, "uv.lock", "pyproject.toml", "uv sync --frozen"),
    (Python, "poetry.lock", "pyproject.toml", "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install"),
    (Python, "pdm.lock", "pyproject.toml", "pdm sync"),
    (Python, "Pipfile.lock", "Pipfile", "PIPENV_VENV_IN_PROJECT=1 pipenv sync --dev"),
    (Ruby, "Gemfile.lock", "Gemfile", "BUNDLE_FROZEN=true bundle install"),
    (Php, "composer.lock", "composer.json", "composer install --no-interaction"),
    (Elixir, "mix.lock", "mix.exs", "mix deps.get"),
];

#[derive(Debug)]
pub struct Install {
    pub ecosystem: Ecosystem,
    /// Relative to the root, for which it is empty.
    pub folder: PathBuf,
    pub command: &'static str,
}

pub fn names() -> Vec<&'static str> {
    MANAGERS.iter().map(|(_, lock, ..)| *lock).collect()
}

/// The installs for the tracked `lock_files`. One covers all the folders below its own.
pub fn installs(root: &Path, lock_files: &[PathBuf]) -> Vec<Install> {
    let folders = lock_files.iter().filter_map(|file| file.parent());
    let mut folders: Vec<&Path> = folders.filter(|folder| may_hold_package(folder)).collect();
    folders.sort_unstable();
    folders.dedup();
    let mut installs: Vec<Install> = Vec::new();
    for folder in folders {
        let package = package_json(&root.join(folder));
        let mut managers = MANAGERS;
        managers
            .sort_by_key(|(.., command)| command.split(' ').next() != declared_manager(&package));
        for (ecosystem, lock, manifest, command) in managers {
            let covers = |it: &Install| it.ecosystem == ecosystem && folder.starts_with(&it.folder);
            if lock_files.contains(&folder.join(lock))
                && root.join(folder).join(manifest).is_file()
                && !installs.iter().any(covers)
            {
                installs.push(Install { ecosystem, folder: folder.into(), command });
            }
        }
    }
    installs
}

/// The command that installs what `package.json` needs, if anything, and writes no lock file.
pub fn unlocked_node_install(root: &Path) -> Option<&'static str> {
    let package = package_json(root);
    let needs = ["dependencies", "devDependencies", "workspaces"];
    let is_pnpm_workspace = root.join("pnpm-workspace.yaml").exists();
    let has_needs = is_pnpm_workspace || needs.iter().any(|key| package.get(key).is_some());
    has_needs.then(|| match declared_manager(&package) {
        Some("yarn") => "yarn install --no-lockfile",
        Some("bun") => "bun install --no-save",
        declared if declared == Some("pnpm") || is_pnpm_workspace => "pnpm install --no-lockfile",
        _ => "npm install --no-package-lock",
    })
}

fn package_json(dir: &Path) -> Value {
    let json = text::file::read_or_empty(&dir.join("package.json"), 4 << 20);
    serde_json::from_str(&json).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn each_package_is_installed_once() {
        let check = |files: &str, package: &str, expected: &[&str]| {
            let root = tempfile::tempdir().unwrap();
            let files: Vec<PathBuf> = files.split(' ').map(PathBuf::from).collect();
            for file in files.iter().map(|file| root.path().join(file)) {
                fs::create_dir_all(file.parent().unwrap()).unwrap();
                fs::write(file.with_file_name("package.json"), package).unwrap();
                fs::write(file.with_file_name("pyproject.toml"), "").unwrap();
            }
            let describe = |it: Install| format!("{}: {}", it.folder.display(), it.command);
            let found: Vec<_> = installs(root.path(), &files).into_iter().map(describe).collect();
            assert_eq!(found, expected, "{files:?}");
        };
        check("web/yarn.lock package-lock.json", "{}", &[": npm ci"]);
        check("yarn.lock package-lock.json", "{}", &[": yarn install --frozen-lockfile"]);
        check("yarn.lock package-lock.json", r#"{"packageManager": "npm@10"}"#, &[": npm ci"]);
        check("uv.lock a/b/package-lock.json", "{}", &[": uv sync --frozen", "a/b: npm ci"]);
        check("a/uv.lock a/b/uv.lock c/pdm.lock", "", &["a: uv sync --frozen", "c: pdm sync"]);
        check("a/b/c/d/uv.lock tests/fixtures/yarn.lock Gemfile.lock", "{}", &[]);
    }
}
