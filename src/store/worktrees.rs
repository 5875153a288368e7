//! Where the worktrees of a checkout's runs are.
//!
//! They are outside the project, because inside it test runners would collect their files and Node
//! would resolve the packages of the checkout above them.

use std::fs;
use std::path::{Path, PathBuf};

use same_file::is_same_file;

use super::archive::ids_in;
use super::{At, Result};
use crate::model::RunId;
use crate::process::os::{self, path_from_bytes};
use crate::text;

/// The folder for all projects, under the user's state directory.
const IN_STATE_DIR: &str = "vibe/worktrees";
/// Where earlier releases made worktrees. Their runs keep that place.
const IN_PROJECT: &str = ".vibe/worktrees";
/// In git's record of a worktree. It names the checkout that started the run.
const STARTER: &str = "vibe-starter";

/// The worktrees that belong to one checkout.
#[derive(Clone, Debug)]
pub struct Worktrees {
    root: PathBuf,
    git_dir: PathBuf,
    common_dir: PathBuf,
}

/// The checkout that started a run.
struct Starter {
    /// Relative to the common git directory, so that it still holds after the repository has moved.
    git_dir: PathBuf,
    /// The device and inode of the record in which this was noted, if the platform has them.
    record_id: Option<(u64, u64)>,
    root: PathBuf,
}

impl Worktrees {
    /// Outside git there are no `git_dirs`, and so no records in which to find a worktree.
    pub(super) fn of(root: &Path, git_dirs: Option<(&Path, &Path)>) -> Self {
        let absent = root.join(".git");
        let (git_dir, common_dir) = git_dirs.unwrap_or((&absent, &absent));
        Self { root: root.into(), git_dir: git_dir.into(), common_dir: common_dir.into() }
    }

    /// Where the run's worktree is, or would be.
    pub fn dir(&self, id: &RunId) -> PathBuf {
        let (record, in_project) = (self.record(id), self.root.join(IN_PROJECT).join(id.as_str()));
        match worktree_of(&record) {
            Some(dir) if project_around(&dir).is_some() => in_project,
            Some(dir) if dir.is_dir() && !is_held_by_another(&dir, &record) => canonical(&dir),
            _ if in_project.is_dir() => in_project,
            _ => self.vacant_dir(id).unwrap_or(in_project),
        }
    }

    /// The runs that have a worktree, whether or not they still have records. Newest first.
    pub fn ids(&self) -> Result<Vec<RunId>> {
        // All checkouts of a repository share git's records. Any may take over from one that is gone.
        let is_ours = |starter: Starter| {
            let git_dir = self.common_dir.join(starter.git_dir);
            git_dir == self.git_dir || !git_dir.exists()
        };
        let mut ids = ids_in(&self.common_dir.join("worktrees"))?;
        ids.retain(|id| Starter::read(&self.record(id)).is_some_and(is_ours));
        ids.extend(ids_in(&self.root.join(IN_PROJECT))?);
        ids.retain(|id| self.dir(id).is_dir());
        ids.sort_unstable_by(|a, b| b.cmp(a));
        ids.dedup();
        Ok(ids)
    }

    /// The checkout that started the run, if this checkout is a run's worktree.
    pub fn starter(&self) -> Option<PathBuf> {
        if let Some(project) = project_around(&self.root) {
            return Some(project.to_owned());
        }
        let noted = Starter::read(&self.git_dir)?.root;
        // The note is out of date if the repository has moved and the user has repaired the links.
        let roots = [Some(noted.as_path()), self.common_dir.parent()];
        roots.into_iter().flatten().find(|root| root.join(".git").exists()).map(Path::to_owned)
    }

    /// The id of the run whose worktree this checkout is, if it is one.
    pub fn own_run(&self) -> Option<RunId> {
        self.starter()?;
        self.git_dir.file_name()?.to_str()?.to_owned().try_into().ok()
    }

    /// Makes the folder for a worktree at `dir`. It is private, as the project's own may be.
    pub fn make_room(&self, dir: &Path) -> Result<()> {
        dir.parent().map_or(Ok(()), |folder| os::create_private_dir(folder).at(folder))
    }

    /// Notes in git's record of the run's worktree that this checkout started the run.
    pub fn claim(&self, id: &RunId) -> Result<()> {
        let git_dir = self.git_dir.strip_prefix(&self.common_dir).unwrap_or(&self.git_dir);
        let (record, bytes) =
            (self.record(id), |path: &Path| path.as_os_str().as_encoded_bytes().to_vec());
        let record_id = os::file_id(&record).map(|(device, inode)| format!("{device} {inode}"));
        let lines = [bytes(git_dir), record_id.unwrap_or_default().into(), bytes(&self.root)];
        fs::write(record.join(STARTER), lines.join(&b'\n')).at(&record.join(STARTER))
    }

    /// Removes those of vibe's folders that are empty, now that the worktrees at `removed` are gone.
    pub fn remove_empty_folders(&self, removed: &[PathBuf]) {
        let _ = fs::remove_dir(self.root.join(IN_PROJECT));
        let folders = removed.iter().filter_map(|dir| Some(dir.parent()?.to_owned()));
        for folder in folders.chain(self.folder()) {
            if folder.parent().is_some_and(|all| all.ends_with(IN_STATE_DIR)) {
                folder.ancestors().take(3).for_each(|folder| drop(fs::remove_dir(folder)));
            }
        }
    }

    fn record(&self, id: &RunId) -> PathBuf {
        self.common_dir.join("worktrees").join(id.as_str())
    }

    /// This checkout's folder in the state directory. A user without a home directory has none.
    fn folder(&self) -> Option<PathBuf> {
        let xdg = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
        let home = || Some(std::env::home_dir()?.join(".local/state"));
        let state_dir = xdg.filter(|dir| dir.is_absolute()).or_else(home)?;
        let name = self.root.file_name().unwrap_or_default().to_string_lossy();
        let hash = text::digest([&*self.root.to_string_lossy()]);
        let folder = format!("{}-{hash:.8}", text::slug(&name, 40, "project"));
        Some(canonical(&state_dir.join(IN_STATE_DIR).join(folder)))
    }

    /// A repository that used to be where this one is may have left a worktree of the same run.
    fn vacant_dir(&self, id: &RunId) -> Option<PathBuf> {
        let folder = self.folder()?;
        let others = (2u32..).map(|number| folder.with_extension(number.to_string()));
        let mut dirs = [folder.clone()].into_iter().chain(others).map(|it| it.join(id.as_str()));
        dirs.find(|dir| !fs::read_dir(dir).is_ok_and(|mut entries| entries.next().is_some()))
    }
}

impl Starter {
    fn read(record: &Path) -> Option<Self> {
        let note = fs::read(record.join(STARTER)).ok()?;
        let mut lines = note.splitn(3, |&byte| byte == b'\n');
        let (git_dir, record_id, root) = (lines.next()?, lines.next()?, lines.next()?);
        let numbers = str::from_utf8(record_id).ok().and_then(|line| line.split_once(' '));
        let record_id =
            numbers.and_then(|(device, inode)| device.parse().ok().zip(inode.parse().ok()));
        Some(Self { git_dir: path_from_bytes(git_dir), record_id, root: path_from_bytes(root) })
    }
}

/// The checkout in whose `.vibe/` the worktree at `dir` lies, if it lies in one.
fn project_around(dir: &Path) -> Option<&Path> {
    dir.parent().filter(|folder| folder.ends_with(IN_PROJECT))?.ancestors().nth(2)
}

/// A copy of a repository has the same records as the original, so the worktree's link back has to
/// tell the two apart. If that leads nowhere, the original has moved, and may be this repository.
fn is_held_by_another(dir: &Path, our_record: &Path) -> bool {
    let is_same = |a: &Path, b: &Path| is_same_file(a, b).unwrap_or(false);
    let leads_to_dir = |record: &PathBuf| worktree_of(record).is_some_and(|it| is_same(&it, dir));
    match read_link(dir, ".git").filter(leads_to_dir) {
        Some(holder) => !is_same(&holder, our_record),
        None => is_copy(our_record),
    }
}

/// A move keeps a directory's inode, unless it goes to another device. There it looks like a copy,
/// and is given the benefit of the doubt.
fn is_copy(record: &Path) -> bool {
    let noted = Starter::read(record).and_then(|starter| starter.record_id);
    noted.zip(os::file_id(record)).is_some_and(|(then, now)| then.0 == now.0 && then.1 != now.1)
}

/// The directory that git's record of a worktree names.
fn worktree_of(record: &Path) -> Option<PathBuf> {
    Some(read_link(record, "gitdir")?.parent()?.to_owned())
}

/// Reads one of the two files that link a worktree and its record. Either may hold a relative path.
fn read_link(dir: &Path, name: &str) -> Option<PathBuf> {
    let line = fs::read(dir.join(name)).ok()?;
    let path = line.strip_prefix(b"gitdir: ").unwrap_or(&line).trim_ascii_end();
    (!path.is_empty()).then(|| dir.join(path_from_bytes(path)))
}

/// `path` with the links resolved in as much of it as exists.
fn canonical(path: &Path) -> PathBuf {
    let resolve = |start: &Path| {
        let (real, rest) = (dunce::canonicalize(start).ok()?, path.strip_prefix(start).ok()?);
        Some(real.components().chain(rest.components()).collect())
    };
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.to_owned())
}
