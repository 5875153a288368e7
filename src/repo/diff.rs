//! The difference between two trees, file by file, as a judge may be shown it.

use std::collections::HashSet;
use std::path::Path;

use super::attributes::Attributes;
use super::snapshot::nul_terminated;
use super::{Entry, Repo, RepoError, succeed};
use crate::model::ObjectId;
use crate::text::secrets;

const LOCK_FILES: &str = "package-lock.json npm-shrinkwrap.json pnpm-lock.yaml bun.lockb go.sum \
    packages.lock.json Package.resolved gradle.lockfile";

#[derive(Clone, Debug)]
pub struct FileDiff {
    pub path: String,
    pub old_path: Option<String>,
    pub is_new: bool,
    pub added: usize,
    pub removed: usize,
    /// Empty if it is omitted.
    pub patch: String,
    pub omitted: Option<Omission>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Omission {
    Secret,
    Generated { bytes: u64 },
    TooLarge { bytes: u64 },
}

/// git takes a larger file for binary, which keeps its patch out of memory.
const LARGEST_SHOWN_FILE: u64 = 8 << 20;

impl Repo {
    /// Attributes are read from `rules`, so that a change cannot mark itself as not worth reading.
    pub async fn diff(
        &self,
        from: &ObjectId,
        to: &ObjectId,
        rules: &ObjectId,
    ) -> Result<Vec<FileDiff>, RepoError> {
        if from == to {
            return Ok(Vec::new());
        }
        let threshold = format!("core.bigFileThreshold={LARGEST_SHOWN_FILE}");
        let attributes = Attributes::of(self, rules, [from, to])?;
        let git =
            attributes.git()?.args(["-c", "core.quotePath=false", "-c", &threshold, "diff-tree"]);
        let git = git.args(["-r", "-z", "-M", "--patch-with-raw", "--ignore-submodules=none"]);
        let git = git.args([from.as_str(), to.as_str()]);
        let output = succeed("diff-tree", git).await?;
        let (entries, patches) = self.parse_raw(&output.stdout);
        let generated = generated(&entries, &attributes).await?;

        let patches = String::from_utf8_lossy(patches);
        let mut patches = split_before(&patches, "diff --git ");
        let describe = |entry: &Entry| {
            // A file that became a link, or the reverse, is one entry and two patches.
            let patch: String =
                patches.by_ref().take(if entry.status == b'T' { 2 } else { 1 }).collect();
            let (path, bytes) = (entry.name(), self.size_of(entry));
            let is_binary = hunk_lines(&patch).next().is_none() && bytes <= LARGEST_SHOWN_FILE;
            let as_text = is_binary.then(|| self.patch_despite_nul(from, entry)).flatten();
            let patch = as_text.unwrap_or(patch);
            let old_path =
                entry.old_path.as_ref().map(|path| String::from_utf8_lossy(path).into_owned());
            let omitted =
                if old_path.iter().chain([&path]).any(|path| secrets::is_secret_file(path)) {
                    Some(Omission::Secret)
                } else if is_lock_file(&path) || generated.contains(&entry.path) {
                    Some(Omission::Generated { bytes })
                } else {
                    (bytes > LARGEST_SHOWN_FILE).then_some(Omission::TooLarge { bytes })
                };
            let count = |sign| hunk_lines(&patch).filter(|line| line.starts_with(sign)).count();
            let (added, removed) = (count('+'), count('-'));
            let patch = if omitted.is_some() { String::new() } else { patch };
            FileDiff { path, old_path, is_new: entry.is_added(), added, removed, patch, omitted }
        };
        Ok(entries.iter().map(describe).collect())
    }

    /// git takes any file with a NUL byte for binary, so one such byte would hide source code from
    /// the judges. This gives the patch if the file is otherwise text.
    fn patch_despite_nul(&self, from: &ObjectId, entry: &Entry) -> Option<String> {
        let new = self.reader.find_blob(entry.node?.id).ok()?;
        let text = String::from_utf8_lossy(new.content());
        let is_odd =
            |c: &char| *c == char::REPLACEMENT_CHARACTER || (c.is_control() && !c.is_whitespace());
        if !text.contains('\0') || text.chars().filter(is_odd).count() * 10 > text.len() {
            return None;
        }
        let [old_path, path] = [entry.old_path.as_ref().unwrap_or(&entry.path), &entry.path]
            .map(|path| String::from_utf8_lossy(path));
        let old = self.file_in(from, &old_path, LARGEST_SHOWN_FILE as usize).unwrap_or_default();
        let [old, new] = [&*old, &*text].map(|text| text.replace('\0', "\u{2400}").into_bytes());
        let (old_path, path) = (Some(Path::new(&*old_path)), Some(Path::new(&*path)));
        let mut patch = git2::Patch::from_buffers(&old, old_path, &new, path, None).ok()?;
        Some(String::from_utf8_lossy(&patch.to_buf().ok()?).into_owned())
            .filter(|patch| !patch.is_empty())
    }
}

async fn generated(
    entries: &[Entry],
    attributes: &Attributes<'_>,
) -> Result<HashSet<Vec<u8>>, RepoError> {
    let paths = nul_terminated(entries.iter().map(|entry| &entry.path));
    let git = attributes.git()?.args(["check-attr", "-z", "--stdin", "linguist-generated"]);
    let output = succeed("check-attr", git.input(paths)).await?;
    let fields: Vec<&[u8]> = output.stdout.split(|&byte| byte == 0).collect();
    let marked = fields.as_chunks().0.iter().filter(|[_, _, it]| matches!(*it, b"set" | b"true"));
    Ok(marked.map(|[path, ..]| path.to_vec()).collect())
}

impl FileDiff {
    /// The patch's header, and its hunks.
    pub fn hunks(&self) -> (&str, impl Iterator<Item = &str>) {
        let mut pieces = split_before(&self.patch, "@@ ");
        (pieces.next().unwrap_or_default(), pieces)
    }
}

fn hunk_lines(patch: &str) -> impl Iterator<Item = &str> {
    let without_header = |patch| str::lines(patch).skip_while(|line| !line.starts_with("@@ "));
    split_before(patch, "diff --git ").flat_map(without_header)
}

/// Cuts `text` before each line that begins with `start`. A patch's content lines never do.
fn split_before<'a>(mut text: &'a str, start: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let boundary = format!("\n{start}");
    std::iter::from_fn(move || {
        let (piece, rest) = text.split_at(text.find(&boundary).map_or(text.len(), |at| at + 1));
        text = rest;
        (!piece.is_empty()).then_some(piece)
    })
}

fn is_lock_file(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.ends_with(".lock") || LOCK_FILES.split(' ').any(|known| known == name)
}
