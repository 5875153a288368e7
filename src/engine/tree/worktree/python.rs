//! Gives the worktree of a Python project that has no lock file a virtual environment of its own.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

use super::install::attempt;
use crate::engine::job::Job;
use crate::model::Stop;
use crate::process::os::{PYTHON, VENV_PROGRAMS};
use crate::repo::RepoError;
use crate::text;

const REQUIREMENTS: &str = "requirements.txt requirements-dev.txt requirements_dev.txt \
    requirements-test.txt dev-requirements.txt test-requirements.txt requirements/dev.txt \
    requirements/test.txt";
/// pip and uv pass over an extra that the package does not have.
const EXTRAS: &str = "[dev,test,tests,testing]";

/// Prints an [`Installed`].
const SURVEY: &str = r#"
import json
from importlib import metadata, util
from urllib import parse, request
origins = [json.loads(it.read_text("direct_url.json") or "{}") for it in metadata.distributions()]
urls = {it["url"] for it in origins if it.get("dir_info", {}).get("editable")}
editable = sorted(request.url2pathname(parse.urlparse(url).path) for url in urls)
print(json.dumps({"editable": editable, "has_pytest": bool(util.find_spec("pytest"))}))
"#;
const SURVEY_TIMEOUT: Duration = Duration::from_secs(30);

/// What the user's own Python has.
#[derive(Default, Deserialize)]
struct Installed {
    editable: Vec<PathBuf>,
    has_pytest: bool,
}

/// Does nothing if the user's Python serves the worktree as it is: that is, if the main checkout has
/// no virtual environment and is not installed as editable.
pub async fn make_venv(job: &Job<'_>) -> Result<(), Stop> {
    let Some(isolation) = &job.launcher.isolation else { return Ok(()) };
    let users_venv = isolation.checkout_venv();
    if users_venv.is_none() && !is_package(&job.dir) {
        return Ok(());
    }
    let interpreter = |venv: &Path| venv.join(VENV_PROGRAMS).join("python");
    let python = users_venv.as_deref().map_or(PYTHON.into(), interpreter);
    let Installed { editable, has_pytest } = survey(job, &python).await?;
    let in_project = |dir: &PathBuf| {
        let real = dunce::canonicalize(dir).ok()?;
        Some(Path::new(".").join(real.strip_prefix(&job.context.workspace.root).ok()?))
    };
    let packages: Vec<PathBuf> = editable.iter().filter_map(in_project).collect();
    if users_venv.is_none() && packages.is_empty() {
        return Ok(());
    }

    let name = isolation.venv_name();
    let own_python = format!("{name}/{VENV_PROGRAMS}/python");
    let (create, install) = match users_venv.as_deref().is_some_and(is_made_by_uv) {
        true => (
            format!("uv venv --allow-existing --python \"$1\" {name}"),
            format!("uv pip install --python {own_python}"),
        ),
        false => (format!("\"$1\" -m venv {name}"), format!("{own_python} -m pip install")),
    };
    // The paths go in as arguments, so that the shell reads nothing in them.
    let shown = create.replace("\"$1\"", &python.to_string_lossy());
    let mut wanted = requirements(&job.dir, packages);
    if wanted.is_empty() {
        job.warn(format!(
            "The project declares no Python requirements, so the worktree's {name} will lack what \
             you installed by hand. git.worktreeCommand can install it."
        ));
    }
    // Many projects do not declare pytest, and one from outside this environment would not see it.
    wanted.extend(has_pytest.then(|| "pytest".to_owned()));
    if attempt(job, &shown, job.launcher.shell(&create).arg(&python)).await? && !wanted.is_empty() {
        let shell = job.launcher.shell(&format!("{install} \"$@\"")).args(&wanted);
        attempt(job, &format!("{install} {}", wanted.join(" ")), shell).await?;
    }
    Ok(())
}

/// A Python that is missing or broken has nothing installed.
async fn survey(job: &Job<'_>, python: impl AsRef<OsStr>) -> Result<Installed, Stop> {
    let ask = job.launcher.command(python).args(["-B", "-c", SURVEY]).dir(&job.dir);
    let answer = ask.timeout(SURVEY_TIMEOUT).output().await.ok();
    if job.launcher.cancel.is_cancelled() {
        return Err(RepoError::Cancelled.into());
    }
    Ok(answer.and_then(|answer| serde_json::from_slice(&answer.stdout).ok()).unwrap_or_default())
}

/// The arguments of `pip install` for the requirements files and the editable `packages`.
fn requirements(root: &Path, mut packages: Vec<PathBuf>) -> Vec<String> {
    let files: Vec<&str> = REQUIREMENTS.split(' ').filter(|it| root.join(it).is_file()).collect();
    packages.retain(|package| is_package(&root.join(package)));
    if files.is_empty() && packages.is_empty() && is_package(root) {
        packages.push(".".into());
    }
    let files = files.into_iter().map(|file| ["-r".to_owned(), file.to_owned()]);
    let packages = packages.iter().map(|package| {
        ["-e".to_owned(), format!("{}{EXTRAS}", package.components().as_path().display())]
    });
    files.chain(packages).flatten().collect()
}

/// A `pyproject.toml` may hold only the settings of tools.
fn is_package(dir: &Path) -> bool {
    let manifest = text::file::read_or_empty(&dir.join("pyproject.toml"), 4 << 20);
    dir.join("setup.py").is_file()
        || text::contains_any(&manifest, &["[project]", "[build-system]"])
}

/// A user of uv has told uv about any private index, and may have no pip.
fn is_made_by_uv(venv: &Path) -> bool {
    let settings = text::file::read_or_empty(&venv.join("pyvenv.cfg"), 1 << 20);
    settings.lines().any(|line| line.starts_with("uv ="))
}
