//! Keeps the children that work in a worktree from running the code of the main checkout.

use std::env::{join_paths, split_paths, var_os};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::{Command, os};
use crate::text;

/// The usual names of a project's Python virtual environment.
const VENV_NAMES: [&str; 2] = [".venv", "venv"];

#[derive(Debug)]
pub struct Isolation {
    checkout: PathBuf,
    worktree: PathBuf,
    /// The active virtual environment, if it is the main checkout's.
    active_venv: Option<PathBuf>,
}

impl Isolation {
    /// Both paths have to be canonical, without the `\\?\` that std gives them on Windows.
    pub fn new(checkout: &Path, worktree: &Path) -> Self {
        let active = var_os("VIRTUAL_ENV").and_then(|venv| dunce::canonicalize(venv).ok());
        let active_venv =
            active.filter(|venv| venv.starts_with(checkout) || imports_from(venv, checkout));
        Self { checkout: checkout.into(), worktree: worktree.into(), active_venv }
    }

    /// The virtual environment in which the user works on the main checkout.
    pub fn checkout_venv(&self) -> Option<PathBuf> {
        self.active_venv.clone().or_else(|| venv_in(&self.checkout))
    }

    /// The name for the worktree's own virtual environment. A gate may spell out the checkout's.
    pub fn venv_name(&self) -> &'static str {
        let is_used = |name: &&str| is_venv(&self.checkout.join(name));
        VENV_NAMES.into_iter().find(is_used).unwrap_or(VENV_NAMES[0])
    }

    /// Looks at the worktree anew for each child, because set-up and agents install things there.
    pub(super) fn apply(&self, mut command: Command) -> Command {
        let own_venv = venv_in(&self.worktree);
        command = match &own_venv {
            Some(venv) => command.env("VIRTUAL_ENV", venv),
            None if self.active_venv.is_some() => command.env_remove("VIRTUAL_ENV"),
            None => command,
        };
        // uv would install the worktree's code into the environment that the main checkout uses.
        if var_os("UV_PROJECT_ENVIRONMENT").is_some_and(|venv| Path::new(&venv).is_absolute()) {
            command = command.env_remove("UV_PROJECT_ENVIRONMENT");
        }
        let programs = own_venv.map(|venv| venv.join(os::VENV_PROGRAMS));
        for (name, first) in [("PATH", programs), ("PYTHONPATH", None), ("NODE_PATH", None)] {
            let Some(inherited) = var_os(name) else { continue };
            let kept = split_paths(&inherited).filter_map(|entry| self.redirect(entry));
            // A path that holds the separator cannot be listed.
            let entries = first.into_iter().chain(kept).filter(|it| join_paths([it]).is_ok());
            command = match join_paths(entries) {
                Ok(list) if !list.is_empty() => command.env(name, list),
                _ => command.env_remove(name),
            };
        }
        command
    }

    /// What takes the place of one entry of a search path, if anything does.
    fn redirect(&self, entry: PathBuf) -> Option<PathBuf> {
        // A relative entry is looked up from the worktree already.
        if entry.is_relative() {
            return Some(entry);
        }
        let real = dunce::canonicalize(&entry).unwrap_or_else(|_| entry.clone());
        if self.active_venv.as_ref().is_some_and(|venv| real.starts_with(venv)) {
            return None;
        }
        let inside = real.strip_prefix(&self.checkout).ok();
        let Some(inside) = inside.filter(|_| !real.starts_with(&self.worktree)) else {
            return Some(entry);
        };
        let counterpart = self.worktree.join(inside);
        match () {
            _ if inside.ancestors().any(|folder| is_venv(&self.checkout.join(folder))) => None,
            _ if counterpart.exists() => Some(counterpart),
            _ if inside.iter().any(|name| name == "node_modules") => None,
            // What only the checkout has, such as a downloaded tool, is not the code under test.
            _ => Some(entry),
        }
    }
}

pub fn is_venv(dir: &Path) -> bool {
    dir.join("pyvenv.cfg").is_file()
}

fn venv_in(project: &Path) -> Option<PathBuf> {
    VENV_NAMES.into_iter().map(|name| project.join(name)).find(|dir| is_venv(dir))
}

/// Whether `venv` has an editable install of something in `checkout`. Poetry and virtualenvwrapper
/// keep a project's environment outside the project.
fn imports_from(venv: &Path, checkout: &Path) -> bool {
    let is_pointer = |file: &DirEntry| {
        file.path().extension() == Some(OsStr::new("pth"))
            || file.file_name().as_encoded_bytes().starts_with(b"__editable__")
    };
    let names_checkout = |file: DirEntry| {
        let contents = text::file::read_or_empty(file.path(), 1 << 20);
        contents.split(['\n', '\'', '"']).any(|piece| Path::new(piece).starts_with(checkout))
    };
    let files = WalkDir::new(venv.join("lib")).max_depth(3).into_iter().flatten();
    files.filter(is_pointer).any(names_checkout)
}
