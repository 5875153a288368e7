//! Remembers the sessions that children lead, because a process cannot hide its session as it can
//! its environment. A child's session holds its process group, and any group that it starts.

use std::fs::{self, DirEntry, File};
use std::io;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

/// Start times are known only to a second or two, and a confirmation may be nearly as old.
const LEEWAY_SECONDS: u64 = 2;

/// A session, and a period in which its id is known to have been a child's.
///
/// The id is the leader's pid, which the system may give to a stranger once the session is empty.
/// Every process in the stranger's session then began after this period.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Session {
    pub id: u32,
    /// Both are seconds since the epoch.
    pub began: u64,
    pub confirmed: u64,
}

impl Session {
    /// Whether a member that began at `start_time` shows that this is still the child's session.
    pub fn is_proved_by(self, start_time: u64) -> bool {
        let earliest = self.began.saturating_sub(LEEWAY_SECONDS);
        (earliest..=self.confirmed.saturating_add(LEEWAY_SECONDS)).contains(&start_time)
    }
}

/// A directory with an empty file for each running child, which is still there after a kill. The
/// file is named `<id>-<began>`, and its time is that of the last confirmation.
///
/// The directory is removed on drop.
#[derive(Debug)]
pub(super) struct SessionLog(pub PathBuf);

impl SessionLog {
    pub fn read(&self) -> Vec<Session> {
        let parse = |entry: DirEntry| {
            let name = entry.file_name();
            let (id, began) = name.to_str()?.split_once('-')?;
            let confirmed = seconds(entry.metadata().ok()?.modified().ok()?);
            Some(Session { id: id.parse().ok()?, began: began.parse().ok()?, confirmed })
        };
        fs::read_dir(&self.0).into_iter().flatten().flatten().filter_map(parse).collect()
    }

    fn add(&self, session: Session) -> io::Result<(PathBuf, File)> {
        fs::create_dir_all(&self.0)?;
        let path = self.0.join(format!("{}-{}", session.id, session.began));
        File::create_new(&path).map(|file| (path, file))
    }
}

impl Drop for SessionLog {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// The session of a running child. Its entry in the log is removed on drop.
pub(super) struct OpenSession {
    pub session: Session,
    entry: Option<(PathBuf, File)>,
}

impl OpenSession {
    /// A log that cannot be written stops nothing, since most processes are found by their mark.
    pub fn led_by(pid: u32, log: Option<&SessionLog>) -> Self {
        let now = seconds(SystemTime::now());
        let session = Session { id: pid, began: now, confirmed: now };
        let entry = log.and_then(|log| {
            let warn = |error: &io::Error| tracing::warn!(%error, "cannot record a child");
            log.add(session).inspect_err(warn).ok()
        });
        Self { session, entry }
    }

    /// Notes that the id is still the child's, which it is until the child has been waited for.
    pub fn confirm(&mut self) {
        let now = SystemTime::now();
        let last = std::mem::replace(&mut self.session.confirmed, seconds(now));
        if let Some((_, file)) = self.entry.as_ref().filter(|_| last != self.session.confirmed) {
            let _ = file.set_modified(now);
        }
    }
}

impl Drop for OpenSession {
    fn drop(&mut self) {
        if let Some((path, _)) = &self.entry {
            let _ = fs::remove_file(path);
        }
    }
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}
