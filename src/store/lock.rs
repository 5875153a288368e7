//! Who is working on a run, and who is writing in a checkout.
//!
//! The OS lock on the file decides whether its holder lives. The file's contents say who that is,
//! and outlast a kill so that the next process can clear up.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Archive, At, RunDir, StoreError};
use crate::model::{RunId, Timestamp};
use crate::process::{Identity, host_name};

pub const RUN_LOCK: &str = "run.lock";
const CHECKOUT_LOCK: &str = "checkout.lock";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Holder {
    pub pid: u32,
    pub host: String,
    pub started_at: Timestamp,
    pub id: String,
    /// Marks the holder's children.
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

/// A lock that this process holds. Once signed, it is removed on drop.
#[derive(Debug)]
pub struct Lock {
    file: File,
    paths: Vec<PathBuf>,
    is_signed: bool,
    /// What the file said before: `NotRunning` if nothing.
    pub found: (Liveness, Option<Holder>),
}

impl RunDir {
    /// The lock, or its live holder.
    pub fn lock(&self) -> Result<Result<Lock, Option<Holder>>, StoreError> {
        let mut lock = Lock::acquire(self.prepare(RUN_LOCK)?)?;
        if let (Ok(lock), Some(mirror)) = (&mut lock, self.archive.mirror()) {
            // A restored lock is the same file, and so is still held.
            self.keep_all(RUN_LOCK);
            lock.paths.push(mirror.copies.join(self.id.as_str()).join(RUN_LOCK));
        }
        Ok(lock)
    }

    pub fn liveness(&self) -> Liveness {
        inspect(&self.path().join(RUN_LOCK)).0
    }
}

impl Archive {
    /// The right to write in this checkout or in a run's `worktree`, or the live run that has it.
    /// `None` outside git.
    pub fn lock_checkout(
        &self,
        worktree: Option<&RunId>,
    ) -> Result<Option<Result<Lock, Option<Holder>>>, StoreError> {
        let root = worktree.map_or(self.root.clone(), |id| self.worktree(id));
        let Some(path) = self.checkout_lock(&root) else { return Ok(None) };
        path.parent().map_or(Ok(()), fs::create_dir_all).at(&path)?;
        Lock::acquire(path).map(Some)
    }

    pub(super) fn checkout_was_in_use(&self) -> bool {
        self.checkout_lock(&self.root).is_some_and(|lock| lock.exists())
            && self.mirror().is_some_and(|mirror| mirror.copies.exists())
    }

    /// A run's worktree is locked before it is made, and so before it has a git directory.
    fn checkout_lock(&self, root: &Path) -> Option<PathBuf> {
        Some(match Self::starter_of(root).is_some() {
            true => self.shared.as_ref()?.join(root.file_name()?).with_added_extension("lock"),
            false => self.private.as_ref()?.join(CHECKOUT_LOCK),
        })
    }
}

impl Lock {
    fn acquire(path: PathBuf) -> Result<Result<Self, Option<Holder>>, StoreError> {
        // `vibe list` holds a lock for an instant to see whether it can.
        for _ in 0..10 {
            let mut file = File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .open(&path)
                .at(&path)?;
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
    pub fn sign(&mut self, id: &RunId, token: Uuid) -> Result<(), StoreError> {
        let Identity { pid, start_time } = Identity::own();
        let (host, started_at, id) = (host_name(), Timestamp::now(), id.to_string());
        let holder = Holder { pid, host, started_at, id, token, process_start: Some(start_time) };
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

pub fn inspect(path: &Path) -> (Liveness, Option<Holder>) {
    let mut file = match File::open(path) {
        Ok(file) => file,
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return (Liveness::NotRunning, None);
        }
        Err(_) => return (Liveness::Unknown, None),
    };
    match (file.try_lock_shared(), read_unheld(&mut file)) {
        (Ok(()), found) => found,
        (Err(TryLockError::WouldBlock), (_, holder)) => (Liveness::Running, holder),
        (Err(TryLockError::Error(_)), (_, holder)) => (Liveness::Unknown, holder),
    }
}

/// The verdict on a lock file that no process holds.
fn read_unheld(file: &mut File) -> (Liveness, Option<Holder>) {
    let mut text = String::new();
    if file.take(4096).read_to_string(&mut text).is_ok_and(|length| length == 0) {
        return (Liveness::NotRunning, None);
    }
    let Ok(holder) = serde_json::from_str::<Holder>(&text) else {
        return (Liveness::Unknown, None);
    };
    let liveness = match Identity::of(holder.pid) {
        _ if holder.host != host_name() => Liveness::Unknown,
        Some(process) if holder.is(process) => Liveness::Running,
        _ => Liveness::Interrupted,
    };
    (liveness, Some(holder))
}

impl Holder {
    /// The TypeScript tool takes no OS lock and records no start time, but a process that began
    /// after its lock was written is not it.
    fn is(&self, process: Identity) -> bool {
        match self.process_start {
            Some(start) => start.abs_diff(process.start_time) <= 1,
            None => process.start_time <= self.started_at.since(Timestamp::default()).as_secs() + 1,
        }
    }
}

fn is_at(file: &File, path: &Path) -> bool {
    let handles = file
        .try_clone()
        .and_then(same_file::Handle::from_file)
        .ok()
        .zip(same_file::Handle::from_path(path).ok());
    handles.is_some_and(|(open, named)| open == named)
}
