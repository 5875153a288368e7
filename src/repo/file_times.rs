//! What the file system knows of when a file was written, and by whom.

use std::fs::Metadata;
use std::io::{IsTerminal, Read, Seek, SeekFrom};
use std::time::Duration;

use same_file::Handle;

use super::{Entry, Repo};
use crate::model::{RunId, Timestamp};
use crate::process::os::{self, path_from_bytes};

/// How much of a file's end is searched for the line that announces a run.
const LOG_TAIL: i64 = 1 << 20;

impl Repo {
    /// When the file of `entry` was last written or moved.
    pub fn changed_at(&self, entry: &Entry) -> Option<Timestamp> {
        self.path_changed_at(&entry.path)
    }

    /// Whether the file has been written to after `time`, as opposed to replaced.
    pub fn was_rewritten(&self, entry: &Entry, time: Timestamp) -> bool {
        let made = self.metadata(&entry.path).and_then(|file| file.created().ok());
        self.changed_at(entry) > Some(time) && made.map(Timestamp::from) <= Some(time)
    }

    /// Whether the file is our stdout or stderr, or has been fed by a pipe from them in `run`.
    pub fn takes_our_output(&self, entry: &Entry, run: &RunId) -> bool {
        let Some(file) = self.open(entry) else { return false };
        let has_announcement = || {
            let (mut file, mut tail) = (file.as_file(), Vec::new());
            let _ = file.seek(SeekFrom::End(-LOG_TAIL));
            let _ = file.take(LOG_TAIL.unsigned_abs()).read_to_end(&mut tail);
            let text = String::from_utf8_lossy(&tail);
            // Agents know the id too, but only as the end of a path or of the branch's name.
            text.match_indices(run.as_str()).any(|(at, _)| !text[..at].ends_with('/'))
        };
        is_our_output(&file) || (!std::io::stdout().is_terminal() && has_announcement())
    }

    /// Whether the file is our stdout or stderr, or is empty and was made a moment ago, as by a
    /// `tee` that vibe is piped to.
    pub fn awaits_output(&self, entry: &Entry) -> bool {
        let is_new = |made| Timestamp::now().since(made) < Duration::from_secs(5);
        let could_be_fed = !std::io::stdout().is_terminal()
            && self.metadata(&entry.path).is_some_and(|file| file.len() == 0)
            && self.changed_at(entry).is_some_and(is_new);
        could_be_fed || self.open(entry).is_some_and(|file| is_our_output(&file))
    }

    pub(super) fn path_changed_at(&self, path: &[u8]) -> Option<Timestamp> {
        os::changed_at(&self.metadata(path)?).map(Timestamp::from)
    }

    fn open(&self, entry: &Entry) -> Option<Handle> {
        self.metadata(&entry.path).filter(Metadata::is_file)?;
        Handle::from_path(self.root.join(path_from_bytes(&entry.path))).ok()
    }

    fn metadata(&self, path: &[u8]) -> Option<Metadata> {
        self.root.join(path_from_bytes(path)).symlink_metadata().ok()
    }
}

fn is_our_output(file: &Handle) -> bool {
    [Handle::stdout(), Handle::stderr()].into_iter().flatten().any(|own| own == *file)
}
