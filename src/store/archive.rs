//! The runs of one checkout.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::lock::{self, Liveness};
use super::mirror::Mirror;
use super::worktrees::Worktrees;
use super::{At, Result, RunDir, StoreError, refuse_link, state_file};
use crate::model::{CheckOutcome, Exit, Goal, RunId, Stop, Timestamp};
use crate::text;

#[derive(Clone, Debug)]
pub struct Archive {
    /// The repository's root, or outside git the directory that vibe was pointed at.
    pub root: PathBuf,
    pub worktrees: Worktrees,
    /// vibe's directory under this checkout's git directory.
    pub(super) private: Option<PathBuf>,
    /// vibe's directory under the git directory that all worktrees share.
    pub(super) shared: Option<PathBuf>,
}

/// What `list` shows of a run. The TypeScript tool's runs have the same fields.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Listing {
    pub id: String,
    pub task: String,
    pub goal: Option<Goal>,
    pub status: String,
    pub phase: Option<String>,
    pub created_at: Option<Timestamp>,
    pub branch: Option<String>,
    pub cost_usd: Option<f64>,
    pub tokens_used: Option<u64>,
    pub forked_from: Option<Parent>,
    pub format_version: Option<u64>,
    #[serde(skip_deserializing)]
    pub liveness: Liveness,
    #[serde(skip_serializing)]
    stop: Option<Stop>,
    /// The TypeScript tool stores no `stop`, so only this shows that its run was unverified.
    #[serde(skip_serializing)]
    gate_outcomes: Option<Vec<Value>>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Parent {
    pub run_id: String,
    pub checkpoint: u32,
}

impl Listing {
    /// The stored status, or "unverified" for a run that ended with exit 7.
    pub fn standing(&self) -> &str {
        let is_missing = |check| CheckOutcome::deserialize(check).is_ok_and(|it| it.is_missing());
        let is_unverified = match &self.stop {
            Some(stop) => stop.exit == Exit::Unverified,
            None => self.gate_outcomes.iter().flatten().any(is_missing),
        };
        match self.status.as_str() {
            "done" if is_unverified => "unverified",
            "" => "unknown",
            status => status,
        }
    }
}

impl Archive {
    /// `git_dirs` are the checkout's own git directory and the common one.
    pub fn open(root: &Path, git_dirs: Option<(&Path, &Path)>) -> Result<Self> {
        let (private, shared) =
            git_dirs.map(|(own, common)| (own.join("vibe"), common.join("vibe"))).unzip();
        let worktrees = Worktrees::of(root, git_dirs);
        let archive = Self { root: root.into(), worktrees, private, shared };
        refuse_link(&archive.dir())?;
        refuse_link(&archive.runs_dir())?;
        if !archive.is_intact() && archive.checkout_was_in_use() {
            archive.restore()?;
        }
        Ok(archive)
    }

    pub fn dir(&self) -> PathBuf {
        self.root.join(".vibe")
    }

    pub fn runs_dir(&self) -> PathBuf {
        self.dir().join("runs")
    }

    /// Where the run's worktree is, or would be.
    pub fn worktree(&self, id: &RunId) -> PathBuf {
        self.worktrees.dir(id)
    }

    pub fn create_run(&self, task: &str, now: Timestamp) -> Result<RunDir> {
        self.lay_out()?;
        for id in RunId::candidates(task, now).filter(|id| !self.was_deleted(id)) {
            let run = RunDir::new(self.clone(), id);
            match fs::create_dir(run.path()) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                result => return result.at(run.path()).map(|()| run),
            }
        }
        Err(ErrorKind::AlreadyExists.into()).at(&self.runs_dir())
    }

    /// The run with this id, or the only one whose id contains it. Deleted runs count too, so
    /// that a name never passes from one run to another.
    pub fn find(&self, wanted: &str) -> Result<RunDir> {
        let exact = self.run(wanted.to_owned().try_into()?)?;
        if !exact.path().exists()
            && let Some(mirror) = self.mirror().filter(|mirror| mirror.holds(&exact.id))
        {
            self.lay_out()?;
            mirror.restore(Path::new(wanted)).at(exact.path())?;
        }
        if exact.path().is_dir() {
            return Ok(exact);
        }
        if self.was_deleted(&exact.id) {
            return Err(StoreError::Deleted(exact.id));
        }
        let mut matches = self.ids_ever_used()?;
        matches.retain(|id| id.as_str().contains(wanted));
        matches.sort_unstable_by(|a, b| b.cmp(a));
        matches.dedup();
        let is_here = |id: &RunId| self.runs_dir().join(id.as_str()).symlink_metadata().is_ok();
        match &matches[..] {
            [] => Err(StoreError::NoSuchRun { wanted: wanted.into(), dir: self.runs_dir() }),
            [id] if is_here(id) => self.run(id.clone()),
            [latest, ..] if !matches.iter().any(is_here) => {
                Err(StoreError::Deleted(latest.clone()))
            }
            _ => {
                let describe =
                    |id| if is_here(id) { format!("{id}") } else { format!("{id} (deleted)") };
                let matches = text::some_of(&Vec::from_iter(matches.iter().map(describe)));
                Err(StoreError::Ambiguous { wanted: wanted.into(), matches })
            }
        }
    }

    pub fn run(&self, id: RunId) -> Result<RunDir> {
        let run = RunDir::new(self.clone(), id);
        refuse_link(run.path())?;
        Ok(run)
    }

    /// The ids of all runs, newest first.
    pub fn ids(&self) -> Result<Vec<RunId>> {
        ids_in(&self.runs_dir())
    }

    /// The most recently started run for which `fits` returns true.
    pub fn latest(&self, fits: impl Fn(&Listing) -> bool) -> Result<Option<RunDir>> {
        let ids = self.ids()?;
        let mut fitting = ids.iter().filter_map(|id| Some((id, self.listing(id).filter(&fits)?)));
        let Some(first) = fitting.next() else { return Ok(None) };
        // An id begins with the time to the second and goes on with the task, so the ids do not
        // tell which of the runs of one second started last.
        let second = first.0.as_str().get(..15);
        let rivals = fitting.take_while(|(id, _)| id.as_str().get(..15) == second);
        let latest = rivals.chain([first]).max_by_key(|(_, listing)| listing.created_at);
        latest.map(|(id, _)| self.run(id.clone())).transpose()
    }

    /// Reads what `list` shows of a run. Returns `None` for a directory that holds no run.
    pub fn listing(&self, id: &RunId) -> Option<Listing> {
        let dir = self.runs_dir().join(id.as_str());
        let path = dir.join(state_file::STATE);
        let id = id.to_string();
        let unusable = |status: &str| Listing { status: status.into(), ..Listing::default() };
        if dir.is_symlink() || path.is_symlink() {
            return Some(Listing { id, liveness: Liveness::Unknown, ..unusable("linked") });
        }
        let listing = match fs::read(&path).map_err(|error| error.kind()) {
            Ok(bytes) => serde_json::from_slice(&bytes).unwrap_or_else(|_| unusable("unreadable")),
            Err(ErrorKind::NotFound | ErrorKind::NotADirectory) => return None,
            Err(_) => unusable("unreadable"),
        };
        Some(Listing { id, liveness: lock::liveness(&dir), ..listing })
    }

    /// Applies `read` to every run, on all cores, and returns the results newest first.
    pub fn read_all<T: Send>(&self, read: impl Fn(&RunId) -> Option<T> + Sync) -> Result<Vec<T>> {
        let ids = self.ids()?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let chunks = ids.chunks(ids.len().div_ceil(cores).max(32));
        let read_chunk = |ids: &[RunId]| ids.iter().filter_map(&read).collect::<Vec<_>>();
        Ok(std::thread::scope(|scope| {
            let readers: Vec<_> = chunks.map(|ids| scope.spawn(|| read_chunk(ids))).collect();
            readers.into_iter().filter_map(|reader| reader.join().ok()).flatten().collect()
        }))
    }

    /// Brings the mirror up to date with what people have added, changed and deleted.
    pub fn protect(&self) -> Result<()> {
        let Some(mirror) = self.mirror() else { return Ok(()) };
        mirror.follow().at(&self.runs_dir())?.iter().try_for_each(|id| self.forget(id))
    }

    pub(super) fn mirror(&self) -> Option<Mirror> {
        Some(Mirror { runs: self.runs_dir(), copies: self.private.as_ref()?.join("runs") })
    }

    pub(super) fn is_intact(&self) -> bool {
        self.dir().join(".gitignore").exists() && self.runs_dir().exists()
    }

    /// Puts back every record that is missing.
    pub(super) fn restore(&self) -> Result<()> {
        self.lay_out()?;
        self.mirror().map_or(Ok(()), |mirror| mirror.restore(Path::new("")).at(&self.runs_dir()))
    }

    fn lay_out(&self) -> Result<()> {
        fs::create_dir_all(self.runs_dir()).at(&self.runs_dir())?;
        // The directory ignores itself, whatever the project's own rules say.
        let ignore = self.dir().join(".gitignore");
        refuse_link(&ignore)?;
        let is_written = ignore.metadata().is_ok_and(|file| file.len() > 0);
        if is_written { Ok(()) } else { fs::write(&ignore, "*\n").at(&ignore) }
    }
}

pub(super) fn ids_in(dir: &Path) -> Result<Vec<RunId>> {
    let mut ids: Vec<RunId> = runs_in(dir).at(dir)?.into_iter().map(|(id, _)| id).collect();
    ids.sort_unstable_by(|a, b| b.cmp(a));
    Ok(ids)
}

/// The entries of `dir` whose names are run ids. A directory that does not exist has none.
pub(super) fn runs_in(dir: &Path) -> io::Result<Vec<(RunId, fs::DirEntry)>> {
    let id_of = |entry: &fs::DirEntry| entry.file_name().into_string().ok()?.try_into().ok();
    match fs::read_dir(dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => Ok(entries?.flatten().filter_map(|run| Some((id_of(&run)?, run))).collect()),
    }
}
