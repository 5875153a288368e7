//! A temporary directory for a role that reads: the one place where it may write, or a copy to read.

use std::fs;
use std::path::{Path, PathBuf};

use crate::process::os;
use crate::text;

/// Claude's sandbox makes sockets in the directory, and a socket's whole path has to fit in about
/// 100 bytes.
const LONGEST_PARENT: usize = 40;

pub struct Scratch(PathBuf);

impl Scratch {
    /// The same `owner` always gets the same path, because the path is shown to a model and a new one
    /// would void its prompt cache. What a killed run has left there is thereby found again.
    pub fn of(owner: &[&str]) -> Self {
        let parents = [std::env::temp_dir(), "/tmp".into()];
        // Sandboxes go by real paths.
        let mut usable = parents.iter().filter_map(|dir| dir.canonicalize().ok());
        let parent = usable.find(|dir| cfg!(unix) && dir.as_os_str().len() <= LONGEST_PARENT);
        let name = format!("vibe-{}", &text::digest(owner.iter().copied())[..10]);
        Self(parent.as_ref().unwrap_or(&parents[0]).join(name))
    }

    /// Makes the directory anew, and empty.
    pub async fn create(&self) -> Result<(), String> {
        self.remove().await;
        fs::create_dir(&self.0)
            .map_err(|error| format!("{} cannot be made: {error}", self.0.display()))?;
        os::make_private(&self.0);
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// It may hold a whole build, so another thread removes it.
    pub async fn remove(&self) {
        let dir = self.0.clone();
        let remove = move || {
            // Some build tools make their caches read-only.
            let entries = walkdir::WalkDir::new(&dir).follow_root_links(false).into_iter();
            for folder in entries.flatten().filter(|entry| entry.file_type().is_dir()) {
                os::make_private(folder.path());
            }
            fs::remove_dir_all(&dir)
        };
        let _ = tokio::task::spawn_blocking(remove).await;
    }
}
