//! Copies what a failing gate produced into the run, before the next attempt overwrites it.

use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::config::Check;
use crate::model::{KeptArtifacts, KeptEntry, KeptStatus};
use crate::store::{At, RunDir, StoreError};
use crate::text::units;

/// `None` for a gate that names no artifacts.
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
    let blank = KeptEntry {
        path: path.to_owned(),
        status: KeptStatus::Missing,
        files: None,
        bytes: None,
        reason: None,
        skipped_links: Vec::new(),
    };
    let name = |path: &Path| path.strip_prefix(root).unwrap_or(path).display().to_string();
    // A link could lead anywhere, now or by the time that someone follows the copy of it.
    if let Some(link) =
        source.ancestors().take_while(|ancestor| *ancestor != root).find(|part| part.is_symlink())
    {
        return KeptEntry {
            status: KeptStatus::Refused,
            reason: Some(format!("{} is a link", name(link))),
            ..blank
        };
    } else if !source.exists() {
        return blank;
    }

    let (mut files, mut skipped_links, mut bytes) = (Vec::new(), Vec::new(), 0);
    for entry in WalkDir::new(&source).sort_by_file_name() {
        match entry {
            Ok(entry) if entry.file_type().is_symlink() => skipped_links.push(name(entry.path())),
            Ok(entry) if entry.file_type().is_file() => {
                bytes += entry.metadata().map_or(0, |file| file.len());
                files.push(entry.into_path());
            }
            Ok(_) => {}
            Err(error) => {
                return KeptEntry {
                    status: KeptStatus::Failed,
                    reason: Some(error.to_string()),
                    ..blank
                };
            }
        }
    }
    let (status, reason) = match limit {
        // Half a report would pass for a whole one.
        Some(limit) if bytes > limit => (
            KeptStatus::TooLarge,
            Some(format!("over verify.artifactMaxBytes, {}", units::bytes(limit))),
        ),
        _ => match copy(run, root, dir, &files) {
            Ok(()) => (KeptStatus::Copied, None),
            Err(error) => (KeptStatus::Failed, Some(error.to_string())),
        },
    };
    KeptEntry {
        status,
        reason,
        files: Some(files.len()),
        bytes: Some(bytes),
        skipped_links,
        ..blank
    }
}

fn copy(run: &RunDir, root: &Path, dir: &str, files: &[PathBuf]) -> Result<(), StoreError> {
    let destination = run.prepare(dir)?;
    files.iter().try_for_each(|file| {
        let copy = destination.join(file.strip_prefix(root).unwrap_or(file));
        copy.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::copy(file, &copy))
            .map(drop)
            .at(file)
    })
}
