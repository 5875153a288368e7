//! Who is working on a run, and who is writing in a checkout.
//!
//! The OS lock on the file shows whether its holder is alive. The file's contents say who that is.
//! They are still there after a kill, so that the next process can clear up after the holder.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use same_file::Handle;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Archive, At, Result, RunDir};
use crate::model::{RunId, Timestamp};
use crate::process::{Identity, Mark, host_name, machine_id};

pub const RUN_LOCK: &str = "run.lock";
const CHECKOUT_LOCK: &str = "checkout.lock";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Holder {
    pub pid: u32,
    pub host: String,
    /// Locks of the TypeScript tool and of earlier versions have only the host name.
    pub machine: Option<String>,
    pub started_at: Timestamp,
    pub id: String,
    /// The holder's child processes are marked with this, so that they can be found after a kill.
    pub token: Uuid,
    /// When the process began, in seconds since the epoch.
    pub process_start: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Liveness {
    #[default]
    #[serde(rename = "not running")]
    NotRunning,
    Running,
    Interrupted,
    Unknown,
}

crate::model::display_as_serialized!(Liveness);

impl Liveness {
    /// Whether it is certain that no process is working on the run.
    pub fn is_at_rest(self) -> bool {
        matches!(self, Self::NotRunning | Self::Interrupted)
    }
}

/// A lock that this process holds. Once signed, it is removed on drop.
#[derive(Debug)]
pub struct Lock {
    file: File,
    paths: Vec<PathBuf>,
    is_signed: bool,
    /// The state of the previous holder, and who that was. It is `NotRunning` if there was none.
    pub found: (Liveness, Option<Holder>),
}

/// Either the lock, or the live process that holds it if that is known.
type Acquired = Result<Lock, Option<Holder>>;

impl RunDir {
    pub fn lock(&self) -> Result<Acquired> {
        let mut lock = Lock::acquire(self.prepare(RUN_LOCK)?)?;
        if let (Ok(lock), Some(mirror)) = (&mut lock, self.archive.mirror()) {
            // The mirror is a hard link, so a lock that is deleted and restored is still held.
            self.keep_all(RUN_LOCK);
            lock.paths.push(mirror.copies.join(self.id.as_str()).join(RUN_LOCK));
        }
        Ok(lock)
    }

    pub fn liveness(&self) -> Liveness {
        liveness(self.path())
    }
}

impl Archive {
    /// Locks this checkout or a run's `worktree` for writing. Returns `None` outside git.
    pub fn lock_checkout(&self, worktree: Option<&RunId>) -> Result<Option<Acquired>> {
        let Some(path) = self.checkout_lock(worktree) else { return Ok(None) };
        path.parent().map_or(Ok(()), fs::create_dir_all).at(&path)?;
        Lock::acquire(path).map(Some)
    }

    /// A mark for this process's children, which [`Self::mark_of`] finds again after a kill.
    pub fn new_mark(&self) -> Mark {
        self.mark(Uuid::new_v4())
    }

    pub fn mark_of(&self, holder: &Holder) -> Mark {
        self.mark(holder.token)
    }

    /// The log is kept in the git directory if there is one, where `git clean` cannot delete it.
    fn mark(&self, token: Uuid) -> Mark {
        Mark::logged_in(self.shared.as_ref().unwrap_or(&self.dir()), token)
    }

    pub(super) fn checkout_was_in_use(&self) -> bool {
        self.checkout_lock(None).is_some_and(|lock| lock.exists())
            && self.mirror().is_some_and(|mirror| mirror.copies.exists())
    }

    /// The lock of a run's worktree is in the shared git directory, because it is taken before the
    /// worktree and its own git directory exist.
    fn checkout_lock(&self, worktree: Option<&RunId>) -> Option<PathBuf> {
        Some(match worktree.cloned().or_else(|| self.worktrees.own_run()) {
            Some(id) => self.shared.as_ref()?.join(format!("{id}.lock")),
            None => self.private.as_ref()?.join(CHECKOUT_LOCK),
        })
    }
}

impl Lock {
    fn acquire(path: PathBuf) -> Result<Acquired> {
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false);
        // Try several times, because `vibe list` briefly takes the lock to see if it is free.
        for _ in 0..10 {
            let mut file = options.open(&path).at(&path)?;
            match file.try_lock() {
                // The last holder may have removed the file between our opening and locking it.
                Ok(()) if is_at(&file, &path) => {
                    let found = read_unheld(&mut file);
                    return Ok(Ok(Self { file, paths: vec![path], is_signed: false, found }));
                }
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
                Err(TryLockError::Error(error)) => return Err(error).at(&path),
            }
        }
        Ok(Err(inspect(&path).1))
    }

    /// Replaces the last holder's name with ours. Clear up after that holder first.
    pub fn sign(&mut self, id: &RunId, token: Uuid) -> Result<()> {
        let Identity { pid, start_time } = Identity::own();
        let (host, started_at, id) = (host_name(), Timestamp::now(), id.to_string());
        let (machine, process_start) = (Some(machine_id()), Some(start_time));
        let holder = Holder { pid, host, machine, started_at, id, token, process_start };
        self.is_signed = true;
        let mut write = || {
            let json = serde_json::to_vec(&holder)?;
            self.file.set_len(0)?;
            self.file.rewind()?;
            self.file.write_all(&json)
        };
        write().at(&self.paths[0])
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if self.is_signed || self.found.0 == Liveness::NotRunning {
            self.paths.iter().for_each(|path| drop(fs::remove_file(path)));
        }
    }
}

/// Whether a process is working on the run in `run_dir`.
pub fn liveness(run_dir: &Path) -> Liveness {
    inspect(&run_dir.join(RUN_LOCK)).0
}

fn inspect(path: &Path) -> (Liveness, Option<Holder>) {
    let mut file = match File::open(path).map_err(|error| error.kind()) {
        Ok(file) => file,
        Err(ErrorKind::NotFound) => return (Liveness::NotRunning, None),
        Err(_) => return (Liveness::Unknown, None),
    };
    match (file.try_lock_shared(), read_unheld(&mut file)) {
        (Ok(()), found) => found,
        (Err(TryLockError::WouldBlock), (_, holder)) => (Liveness::Running, holder),
        (Err(TryLockError::Error(_)), (_, holder)) => (Liveness::Unknown, holder),
    }
}

/// Reads who wrote a lock file on which there is no OS lock, and works out whether they are alive.
fn read_unheld(file: &mut File) -> (Liveness, Option<Holder>) {
    let mut text = String::new();
    if file.take(4096).read_to_string(&mut text).is_ok_and(|length| length == 0) {
        return (Liveness::NotRunning, None);
    }
    let Ok(holder) = serde_json::from_str::<Holder>(&text) else {
        return (Liveness::Unknown, None);
    };
    let liveness = match Identity::of(holder.pid) {
        _ if !holder.is_on_this_machine() => Liveness::Unknown,
        Some(process) if holder.is(process) => Liveness::Running,
        _ => Liveness::Interrupted,
    };
    (liveness, Some(holder))
}

impl Holder {
    fn is_on_this_machine(&self) -> bool {
        match &self.machine {
            Some(machine) => *machine == machine_id(),
            None => self.host == host_name(),
        }
    }

    /// Process ids are reused, so this compares start times. The TypeScript tool records none, but
    /// a process that began after the lock was written cannot be its holder.
    fn is(&self, process: Identity) -> bool {
        match self.process_start {
            Some(start) => start.abs_diff(process.start_time) <= 1,
            None => process.start_time <= self.started_at.since(Timestamp::default()).as_secs() + 1,
        }
    }
}

/// Whether `path` still names the open `file`.
fn is_at(file: &File, path: &Path) -> bool {
    let open = file.try_clone().and_then(Handle::from_file);
    open.is_ok_and(|open| Handle::from_path(path).is_ok_and(|named| named == open))
}
