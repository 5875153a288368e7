//! The temporary directory of a role that reads: the one place where it may write.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::process::os;
use crate::text;

/// Claude's sandbox makes sockets in the directory, and a socket's whole path has to fit in about
/// 100 bytes.
const LONGEST_PARENT: usize = 40;

pub struct Scratch(PathBuf);

impl Scratch {
    /// Makes an empty directory. The same `owner` gets the same path on every turn, because the path
    /// is shown to the model and a new one would void its prompt cache. What a killed turn has left
    /// there is thereby removed when the turn is taken again.
    pub async fn create(owner: &[&str]) -> Result<Self, String> {
        let parents = [std::env::temp_dir(), "/tmp".into()];
        let is_usable = |dir: &&PathBuf| dir.as_os_str().len() <= LONGEST_PARENT && dir.is_dir();
        let parent = parents.iter().find(is_usable).unwrap_or(&parents[0]);
        let path = parent.join(format!("vibe-{}", &text::digest(owner.iter().copied())[..10]));
        Self(path.clone()).remove().await;
        let describe = |error: io::Error| format!("{} cannot be made: {error}", path.display());
        fs::create_dir(&path).map_err(describe)?;
        os::make_private(&path);
        Ok(Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// It may hold a whole build, so another thread removes it.
    pub async fn remove(self) {
        let remove = move || {
            // Some build tools make their caches read-only.
            let entries = walkdir::WalkDir::new(&self.0).follow_root_links(false).into_iter();
            for folder in entries.flatten().filter(|entry| entry.file_type().is_dir()) {
                os::make_private(folder.path());
            }
            fs::remove_dir_all(&self.0)
        };
        let _ = tokio::task::spawn_blocking(remove).await;
    }
}
