//! The files of one run. Symbolic links are never followed, so no access can leave its directory.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use atomic_write_file::AtomicWriteFile;

use super::{Archive, At, Result, StoreError, refuse_link};
use crate::model::{PathSet, RunId};
use crate::text;

/// The most that is read of a file that a person may have edited.
const EDITED_FILE_LIMIT: u64 = 1 << 20;

/// The record of what git ignored when the run began.
pub const IGNORED_AT_START: &str = "ignored-at-start.json";

#[derive(Clone, Debug)]
pub struct RunDir {
    pub archive: Archive,
    pub id: RunId,
    path: PathBuf,
    /// Set when a write found the records deleted and restored them. Whatever deleted them may not
    /// have finished by then, so [`Self::heal`] restores them once more.
    was_wiped: Arc<AtomicBool>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    /// The file is synced to disk, so that it survives a power cut.
    Synced,
    /// The file is replaced atomically but not synced, since it can be made again from the state.
    Derived,
}

impl RunDir {
    pub(super) fn new(archive: Archive, id: RunId) -> Self {
        let path = archive.runs_dir().join(id.as_str());
        Self { archive, id, path, was_wiped: Arc::default() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn write(&self, name: &str, contents: &[u8], durability: Durability) -> Result<()> {
        let write = match durability {
            Durability::Synced => write_synced,
            Durability::Derived => write_unsynced,
        };
        let attempt = || self.prepare(name).and_then(|path| write(&path, contents).at(&path));
        match attempt() {
            // An agent's `git clean` removed the directory in the middle of the write.
            Err(StoreError::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => attempt()?,
            result => result?,
        }
        self.keep_all(name);
        Ok(())
    }

    /// Opens a file to add to, such as a log.
    pub fn append(&self, name: &str) -> Result<File> {
        let path = self.prepare(name)?;
        let file = File::options().create(true).append(true).open(&path).at(&path)?;
        self.keep_all(name);
        Ok(file)
    }

    pub fn open(&self, name: &str) -> Result<File> {
        let path = self.existing(name)?;
        File::open(&path).at(&path)
    }

    /// The text of a file that a person may have edited, if it is there.
    pub fn read_text(&self, name: &str) -> Result<Option<String>> {
        Ok(text::file::read_if_present(&self.existing(name)?, EDITED_FILE_LIMIT)?)
    }

    pub fn ignored_at_start(&self) -> Option<PathSet> {
        serde_json::from_reader(io::BufReader::new(self.open(IGNORED_AT_START).ok()?)).ok()
    }

    pub fn remove(&self, name: &str) {
        if self.existing(name).is_ok_and(|path| fs::remove_file(path).is_ok()) {
            self.forget(name);
        }
    }

    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        let source = self.existing(from)?;
        fs::rename(&source, self.prepare(to)?).at(&source)?;
        self.keep_all(to);
        self.forget(from);
        Ok(())
    }

    /// `<stem><ending>`, or with `-2`, `-3` and so on before the ending if that is taken.
    pub fn unused_name(&self, stem: &str, ending: &str) -> String {
        let numbered = (2u32..).map(|n| format!("{stem}-{n}{ending}"));
        let is_free = |name: &String| self.path.join(name).symlink_metadata().is_err();
        [format!("{stem}{ending}")].into_iter().chain(numbered).find(is_free).unwrap_or_default()
    }

    /// The path at which to create `name`, with its directories made and no link on the way.
    pub fn prepare(&self, name: &str) -> Result<PathBuf> {
        if !self.is_intact() {
            self.was_wiped.store(true, Ordering::Relaxed);
            self.archive.restore()?;
        }
        let path = self.path.join(name);
        let parent = path.parent().unwrap_or(&self.path);
        self.refuse_links(parent)?;
        if !parent.is_dir() {
            fs::create_dir_all(parent).at(parent)?;
        }
        if path.is_symlink() {
            fs::remove_file(&path).at(&path)?;
        }
        Ok(path)
    }

    /// Mirrors a file or directory. Call it for what was not written through [`Self::write`].
    pub fn keep_all(&self, name: &str) {
        let Some(mirror) = self.archive.mirror() else { return };
        if let Err(error) = mirror.keep_all(&self.relative(name)) {
            tracing::warn!(name, %error, "cannot mirror");
        }
    }

    /// Puts back what an agent or a check has removed. Returns whether there was any such thing.
    pub fn heal(&self) -> Result<bool> {
        let was_wiped = self.was_wiped.swap(false, Ordering::Relaxed) || !self.is_intact();
        if was_wiped {
            self.archive.restore()?;
        }
        Ok(was_wiped)
    }

    fn is_intact(&self) -> bool {
        self.archive.is_intact() && self.path.exists()
    }

    pub(super) fn existing(&self, name: &str) -> Result<PathBuf> {
        let path = self.path.join(name);
        self.refuse_links(&path)?;
        Ok(path)
    }

    fn refuse_links(&self, path: &Path) -> Result<()> {
        path.ancestors().take_while(|dir| *dir != self.archive.root).try_for_each(refuse_link)
    }

    /// Removes a file from the mirror, so that it is not restored.
    fn forget(&self, name: &str) {
        if let Some(mirror) = self.archive.mirror() {
            let _ = fs::remove_file(mirror.copies.join(self.relative(name)));
        }
    }

    fn relative(&self, name: &str) -> PathBuf {
        Path::new(self.id.as_str()).join(name)
    }
}

fn write_synced(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = AtomicWriteFile::open(path)?;
    file.write_all(contents)?;
    file.commit()
}

fn write_unsynced(path: &Path, contents: &[u8]) -> io::Result<()> {
    let staged = path.with_added_extension("tmp");
    let _ = fs::remove_file(&staged);
    let written = File::create_new(&staged).and_then(|mut file| file.write_all(contents));
    written.and_then(|()| fs::rename(&staged, path)).inspect_err(|_| drop(fs::remove_file(&staged)))
}
