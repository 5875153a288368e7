//! Copies what a failing check produced into the run, before the next attempt overwrites it.

use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::config::Check;
use crate::model::{KeptArtifacts, KeptEntry, KeptStatus};
use crate::store::{At, RunDir, StoreError};
use crate::text::units;

/// Returns `None` for a check that names no artifacts.
pub fn keep(
    run: &RunDir,
    root: &Path,
    check: &Check,
    round: u32,
    limit: Option<u64>,
) -> Option<KeptArtifacts> {
    check.artifacts.first()?;
    let dir = run.unused_name(&format!("artifacts/{}/round-{round}", check.name), "");
    let entries: Vec<KeptEntry> =
        check.artifacts.iter().map(|path| keep_one(run, root, &dir, path, limit)).collect();
    run.keep_all(&dir);
    let copied = entries.iter().filter(|entry| entry.status == KeptStatus::Copied);
    Some(KeptArtifacts { dir, bytes: copied.filter_map(|entry| entry.bytes).sum(), entries })
}

fn keep_one(run: &RunDir, root: &Path, dir: &str, path: &str, limit: Option<u64>) -> KeptEntry {
    let source = root.join(path);
    let entry = |status, reason| {
        let path = path.to_owned();
        KeptEntry { path, status, reason, files: None, bytes: None, skipped_links: Vec::new() }
    };
    let name = |path: &Path| path.strip_prefix(root).unwrap_or(path).display().to_string();
    // Links are not copied, because they could lead anywhere, now or when someone follows the copy.
    let mut parts = source.ancestors().take_while(|ancestor| *ancestor != root);
    if let Some(link) = parts.find(|part| part.is_symlink()) {
        return entry(KeptStatus::Refused, Some(format!("{} is a link", name(link))));
    } else if !source.exists() {
        return entry(KeptStatus::Missing, None);
    }

    let (mut files, mut skipped_links, mut bytes) = (Vec::new(), Vec::new(), 0);
    for found in WalkDir::new(&source).sort_by_file_name() {
        match found {
            Ok(link) if link.file_type().is_symlink() => skipped_links.push(name(link.path())),
            Ok(file) if file.file_type().is_file() => {
                bytes += file.metadata().map_or(0, |metadata| metadata.len());
                files.push(file.into_path());
            }
            Ok(_) => {}
            Err(error) => return entry(KeptStatus::Failed, Some(error.to_string())),
        }
    }
    // Over the limit nothing is copied, because part of a report could be taken for all of it.
    let outcome = if let Some(limit) = limit.filter(|limit| bytes > *limit) {
        let reason = format!("over verify.artifactMaxBytes, {}", units::bytes(limit));
        entry(KeptStatus::TooLarge, Some(reason))
    } else if let Err(error) = copy(run, root, dir, &files) {
        entry(KeptStatus::Failed, Some(error.to_string()))
    } else {
        entry(KeptStatus::Copied, None)
    };
    KeptEntry { files: Some(files.len()), bytes: Some(bytes), skipped_links, ..outcome }
}

fn copy(run: &RunDir, root: &Path, dir: &str, files: &[PathBuf]) -> Result<(), StoreError> {
    let destination = run.prepare(dir)?;
    for file in files {
        let copy = destination.join(file.strip_prefix(root).unwrap_or(file));
        copy.parent().map_or(Ok(()), fs::create_dir_all).at(file)?;
        fs::copy(file, &copy).at(file)?;
    }
    Ok(())
}
