//! The files of one run. No name given here can lead outside its directory by a link.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use atomic_write_file::AtomicWriteFile;

use super::{Archive, At, StoreError, refuse_link};
use crate::model::RunId;
use crate::text;

/// The most that is read of a file that a person may have edited.
const EDITED_FILE_LIMIT: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub struct RunDir {
    pub archive: Archive,
    pub id: RunId,
    path: PathBuf,
    /// Files have been put back during a write. Whatever removed them may have gone on to remove
    /// more, so [`Self::heal`] looks again.
    was_wiped: Arc<AtomicBool>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    /// Survives a power cut.
    Synced,
    /// Never torn, but not synced: it can be made again from the state.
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

    pub fn write(
        &self,
        name: &str,
        contents: &[u8],
        durability: Durability,
    ) -> Result<(), StoreError> {
        let attempt = || {
            let path = self.prepare(name)?;
            match durability {
                Durability::Synced => AtomicWriteFile::open(&path)
                    .and_then(|mut file| file.write_all(contents).and_then(|()| file.commit())),
                Durability::Derived => {
                    let staged = path.with_added_extension("tmp");
                    let _ = fs::remove_file(&staged);
                    let written =
                        File::create_new(&staged).and_then(|mut file| file.write_all(contents));
                    written
                        .and_then(|()| fs::rename(&staged, &path))
                        .inspect_err(|_| drop(fs::remove_file(&staged)))
                }
            }
            .at(&path)
        };
        match attempt() {
            // An agent's `git clean` took the directory in mid-write.
            Err(StoreError::Io { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => {
                attempt()
            }
            result => result,
        }?;
        self.keep(name);
        Ok(())
    }

    /// Opens a file to add to, such as a log.
    pub fn append(&self, name: &str) -> Result<File, StoreError> {
        let path = self.prepare(name)?;
        let file = File::options().create(true).append(true).open(&path).at(&path)?;
        self.keep(name);
        Ok(file)
    }

    pub fn open(&self, name: &str) -> Result<File, StoreError> {
        let path = self.existing(name)?;
        File::open(&path).at(&path)
    }

    /// The text of a file that a person may have edited, if it is there.
    pub fn read_text(&self, name: &str) -> Result<Option<String>, StoreError> {
        Ok(text::file::read_if_present(&self.existing(name)?, EDITED_FILE_LIMIT)?)
    }

    pub fn remove(&self, name: &str) {
        if let Ok(path) = self.existing(name)
            && fs::remove_file(path).is_ok()
            && let Some(mirror) = self.archive.mirror()
        {
            mirror.forget(&self.relative(name));
        }
    }

    pub fn rename(&self, from: &str, to: &str) -> Result<(), StoreError> {
        let source = self.existing(from)?;
        fs::rename(&source, self.prepare(to)?).at(&source)?;
        self.keep(to);
        if let Some(mirror) = self.archive.mirror() {
            mirror.forget(&self.relative(from));
        }
        Ok(())
    }

    /// `<stem><ending>`, or with `-2`, `-3` and so on before the ending if that is taken.
    pub fn unused_name(&self, stem: &str, ending: &str) -> String {
        let name =
            |n| if n == 1 { format!("{stem}{ending}") } else { format!("{stem}-{n}{ending}") };
        let is_free = |name: &String| self.path.join(name).symlink_metadata().is_err();
        (1u32..).map(name).find(is_free).unwrap_or_default()
    }

    /// The path at which to create `name`, with its directories made and no link on the way.
    pub fn prepare(&self, name: &str) -> Result<PathBuf, StoreError> {
        if !self.archive.is_intact() || !self.path.exists() {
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

    /// Mirrors a file or directory that was not written through [`Self::write`].
    pub fn keep_all(&self, name: &str) {
        if let Some(Err(error)) =
            self.archive.mirror().map(|mirror| mirror.keep_all(&self.relative(name)))
        {
            tracing::warn!(name, %error, "cannot mirror");
        }
    }

    /// Puts back what an agent or a check has removed. Returns whether there was any such thing.
    pub fn heal(&self) -> Result<bool, StoreError> {
        let was_wiped = self.was_wiped.swap(false, Ordering::Relaxed)
            || !self.archive.is_intact()
            || !self.path.exists();
        if was_wiped {
            self.archive.restore()?;
        }
        Ok(was_wiped)
    }

    pub(super) fn restore(&self) -> Result<(), StoreError> {
        self.archive
            .mirror()
            .map_or(Ok(()), |mirror| mirror.restore(Path::new(self.id.as_str())).at(&self.path))
    }

    pub(super) fn existing(&self, name: &str) -> Result<PathBuf, StoreError> {
        let path = self.path.join(name);
        self.refuse_links(&path)?;
        Ok(path)
    }

    fn refuse_links(&self, path: &Path) -> Result<(), StoreError> {
        path.ancestors()
            .take_while(|ancestor| *ancestor != self.archive.root)
            .try_for_each(refuse_link)
    }

    fn keep(&self, name: &str) {
        if let Some(Err(error)) =
            self.archive.mirror().map(|mirror| mirror.keep(&self.relative(name)))
        {
            tracing::warn!(name, %error, "cannot mirror");
        }
    }

    fn relative(&self, name: &str) -> PathBuf {
        Path::new(self.id.as_str()).join(name)
    }
}
