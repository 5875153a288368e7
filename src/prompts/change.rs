//! A diff as a judge sees it: packed into parts that fit, with secrets withheld.

use std::borrow::Cow;

use serde::Serialize;

use crate::model::{ObjectId, Work};
use crate::repo::{FileDiff, Omission};
use crate::text::secrets::{MASK, Secrets};
use crate::text::{self, units};

/// Bytes of diff in one turn. With all else in a prompt this stays under Codex's limit of
/// 1,048,576 characters, and within its context window.
const PART_LIMIT: usize = 400_000;
const LISTED_FILES: usize = 1000;
const CUT_NOTICE: &str = "\n[vibe: this hunk is cut here for size. Read the rest in the file.]\n";

/// A whole file's patch, or some of its hunks.
struct Piece<'a> {
    file: &'a FileDiff,
    text: Cow<'a, str>,
}

/// A diff cut into parts, in git's order. The same diff always packs the same way.
pub struct Packing<'a> {
    diff: &'a [FileDiff],
    parts: Vec<Vec<Piece<'a>>>,
    /// The files that are too large to be shown whole.
    pub truncated: Vec<String>,
}

#[derive(Serialize)]
pub struct ChangeView {
    base: ObjectId,
    tree: ObjectId,
    files: Vec<String>,
    part: usize,
    parts: usize,
    diff: String,
    /// Whether `diff` leaves out what the judge has seen before.
    is_delta: bool,
    /// Whether secrets have been masked or left out.
    withholds: bool,
}

impl<'a> Packing<'a> {
    pub fn new(diff: &'a [FileDiff]) -> Self {
        let mut packing = Self { diff, parts: Vec::new(), truncated: Vec::new() };
        let mut room = 0;
        for file in diff {
            for piece in packing.pieces_of(file) {
                let size = piece.text.len();
                match packing.parts.last_mut() {
                    Some(part) if size <= room => part.push(piece),
                    _ => {
                        packing.parts.push(vec![piece]);
                        room = PART_LIMIT;
                    }
                }
                room = room.saturating_sub(size);
            }
        }
        packing
    }

    fn pieces_of(&mut self, file: &'a FileDiff) -> Vec<Piece<'a>> {
        let mut is_cut = matches!(file.omitted, Some(Omission::TooLarge { .. }));
        let mut excerpts: Vec<String> = Vec::new();
        if file.patch.len() > PART_LIMIT {
            let (header, hunks) = file.hunks();
            let room = PART_LIMIT.saturating_sub(header.len() + CUT_NOTICE.len());
            for hunk in hunks {
                match excerpts.last_mut() {
                    Some(last) if last.len() + hunk.len() <= PART_LIMIT => last.push_str(hunk),
                    _ if hunk.len() <= room => excerpts.push(format!("{header}{hunk}")),
                    _ => {
                        is_cut = true;
                        let start = &hunk[..hunk.floor_char_boundary(room)];
                        excerpts.push(format!("{header}{start}{CUT_NOTICE}"));
                    }
                }
            }
        }
        self.truncated.extend(is_cut.then(|| file.path.clone()));
        if excerpts.is_empty() {
            return vec![Piece { file, text: Cow::from(&file.patch) }];
        }
        excerpts.into_iter().map(|excerpt| Piece { file, text: excerpt.into() }).collect()
    }

    pub fn files_by_part(&self) -> Vec<Vec<String>> {
        let path = |piece: &Piece| piece.file.path.clone();
        self.parts.iter().map(|part| part.iter().map(path).collect()).collect()
    }

    /// What the reviewer of part `index` is shown. `memory` holds the files that it was shown whole
    /// in an earlier round, and the diff from that round's tree to this one's.
    pub fn review(
        &self,
        work: &Work,
        index: usize,
        memory: Option<(&[String], &[FileDiff])>,
        secrets: &Secrets,
    ) -> ChangeView {
        let pieces = self.parts.get(index).map(Vec::as_slice).unwrap_or_default();
        let whole: String = pieces.iter().map(|piece| &*piece.text).collect();
        let delta = memory.map(|(seen, since)| {
            let is_seen = |path: &String| seen.contains(path);
            let was_seen = |file: &&FileDiff| file.old_path.iter().chain([&file.path]).any(is_seen);
            let unseen = pieces.iter().filter(|piece| !is_seen(&piece.file.path));
            let shown = |file: &FileDiff, text: &str| match file.omitted {
                Some(_) => format!("[vibe: changed since your review: {}]\n", self.describe(file)),
                None => text.to_owned(),
            };
            let changed = since.iter().filter(was_seen).map(|file| shown(file, &file.patch));
            changed.chain(unseen.map(|piece| shown(piece.file, &piece.text))).collect::<String>()
        });
        let delta = delta.filter(|delta| delta.len() <= PART_LIMIT);
        let view = self.view(work, delta.as_ref().unwrap_or(&whole), delta.is_some(), secrets);
        ChangeView { part: index + 1, parts: self.parts.len(), ..view }
    }

    /// What the auditor is shown: the label of each step, and that step's changes to tests.
    pub fn audit(
        &self,
        work: &Work,
        steps: &[(&str, Vec<FileDiff>)],
        is_delta: bool,
        secrets: &Secrets,
    ) -> ChangeView {
        let mut history = String::new();
        for (label, files) in steps.iter().filter(|(_, files)| !files.is_empty()) {
            history.push_str(&format!("=== {label} ===\n"));
            for file in files {
                if history.len() + file.patch.len() <= PART_LIMIT && file.omitted.is_none() {
                    history += &file.patch;
                } else {
                    let file = self.describe(file);
                    history += &format!("[vibe: not shown: {file}. See `git log -p`.]\n");
                }
            }
        }
        self.view(work, &history, is_delta, secrets)
    }

    fn view(&self, work: &Work, diff: &str, is_delta: bool, secrets: &Secrets) -> ChangeView {
        let mut listed: Vec<&FileDiff> = self.diff.iter().collect();
        let unlisted = listed.len().saturating_sub(LISTED_FILES);
        if unlisted > 0 {
            // List the omitted files first, since the others at least appear in some part's diff.
            listed.sort_by_key(|file| file.omitted.is_none());
        }
        let mut files = Vec::from_iter(listed.iter().take(LISTED_FILES).map(|f| self.describe(f)));
        files.extend((unlisted > 0).then(|| format!("and {unlisted} more, which `--stat` lists")));
        let diff = secrets.mask(diff.trim_end_matches('\n'));
        let withholds = diff.contains(MASK)
            || self.diff.iter().any(|file| file.omitted == Some(Omission::Secret));
        let (base, tree) = (work.base.clone(), work.tree.clone());
        ChangeView { base, tree, files, part: 1, parts: 1, diff, is_delta, withholds }
    }

    fn describe(&self, file: &FileDiff) -> String {
        let remark = match file.omitted {
            Some(Omission::Secret) => "; contents withheld, since it may hold secrets".to_owned(),
            Some(Omission::Generated { bytes }) => {
                format!("; generated, {}, not shown", units::bytes(bytes))
            }
            Some(Omission::TooLarge { bytes }) => {
                format!("; {}, too large to show", units::bytes(bytes))
            }
            None if self.truncated.contains(&file.path) => "; cut for size".to_owned(),
            None => String::new(),
        };
        let path = text::clip(&file.path.replace('\n', "\\n"), 200);
        format!("{path} (+{} -{}{remark})", file.added, file.removed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(path: &str, hunk_sizes: &[usize]) -> FileDiff {
        let hunk = |size: &usize| format!("@@ -1 +1 @@\n+{}\n", "é".repeat(size / 2));
        let hunks: String = hunk_sizes.iter().map(hunk).collect();
        let patch = format!("diff --git a/{path} b/{path}\n{hunks}");
        let path = path.to_owned();
        FileDiff { path, old_path: None, is_new: false, added: 1, removed: 0, patch, omitted: None }
    }

    #[test]
    fn files_stay_whole_if_they_can_then_split_by_hunk_and_are_cut_last() {
        let diff = [
            file("a", &[250_000]),
            file("b", &[100_000]),
            file("c", &[300_000, 300_000]),
            file("d", &[500_000]),
            file("e", &[10]),
        ];
        let packing = Packing::new(&diff);
        assert_eq!(packing.files_by_part(), [&["a", "b"][..], &["c"], &["c"], &["d"], &["e"]]);
        assert_eq!(packing.truncated, ["d"]);
        for part in &packing.parts {
            assert!(part.iter().map(|piece| piece.text.len()).sum::<usize>() <= PART_LIMIT);
            assert!(part[0].text.starts_with("diff --git"));
        }
    }
}
