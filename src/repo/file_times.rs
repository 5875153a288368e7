//! What the file system knows of when a file was written, and by whom.

use std::fs::Metadata;
use std::io::IsTerminal;
use std::time::Duration;

use same_file::Handle;

use super::{Entry, Repo};
use crate::model::Timestamp;
use crate::process::os::{self, path_from_bytes};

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

    /// Whether the file takes vibe's own output, or has changed after `time`.
    pub fn is_being_written(&self, entry: &Entry, time: Timestamp) -> bool {
        let is_file = self.metadata(&entry.path).is_some_and(|file| file.is_file());
        let file = is_file.then(|| Handle::from_path(self.root.join(path_from_bytes(&entry.path))));
        let is_our_output = |file| {
            [Handle::stdout(), Handle::stderr()].into_iter().flatten().any(|own| own == file)
        };
        self.changed_at(entry) > Some(time) || file.and_then(Result::ok).is_some_and(is_our_output)
    }

    /// Whether the file is empty and was made a moment ago, as by a `tee` that vibe is piped to.
    pub fn awaits_output(&self, entry: &Entry) -> bool {
        let is_new = |made| Timestamp::now().since(made) < Duration::from_secs(5);
        !std::io::stdout().is_terminal()
            && self.metadata(&entry.path).is_some_and(|file| file.len() == 0)
            && self.changed_at(entry).is_some_and(is_new)
    }

    pub(super) fn path_changed_at(&self, path: &[u8]) -> Option<Timestamp> {
        os::changed_at(&self.metadata(path)?).map(Timestamp::from)
    }

    fn metadata(&self, path: &[u8]) -> Option<Metadata> {
        self.root.join(path_from_bytes(path)).symlink_metadata().ok()
    }
}
