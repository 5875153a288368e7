//! A diff as a judge sees it: packed into parts that fit, with secrets withheld.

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
    /// `None` for the whole patch.
    excerpt: Option<String>,
}

impl Piece<'_> {
    fn text(&self) -> &str {
        self.excerpt.as_deref().unwrap_or(&self.file.patch)
    }
}

/// A diff cut into parts, in git's order. The same diff always packs the same way.
pub struct Packing<'a> {
    diff: &'a [FileDiff],
    parts: Vec<Vec<Piece<'a>>>,
    /// Files of which something is not shown for reasons of size.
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
    /// `diff` leaves out what the judge has seen before.
    is_delta: bool,
    withholds: bool,
}

impl<'a> Packing<'a> {
    pub fn new(diff: &'a [FileDiff]) -> Self {
        let mut packing = Self { diff, parts: Vec::new(), truncated: Vec::new() };
        let mut room = 0;
        for file in diff {
            for piece in packing.pieces_of(file) {
                let size = piece.text().len();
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
                    Some(excerpt) if excerpt.len() + hunk.len() <= PART_LIMIT => {
                        excerpt.push_str(hunk)
                    }
                    _ if hunk.len() <= room => excerpts.push(format!("{header}{hunk}")),
                    _ => {
                        is_cut = true;
                        excerpts.push(format!(
                            "{header}{}{CUT_NOTICE}",
                            &hunk[..hunk.floor_char_boundary(room)]
                        ));
                    }
                }
            }
        }
        self.truncated.extend(is_cut.then(|| file.path.clone()));
        match excerpts.is_empty() {
            true => vec![Piece { file, excerpt: None }],
            false => {
                excerpts.into_iter().map(|excerpt| Piece { file, excerpt: Some(excerpt) }).collect()
            }
        }
    }

    pub fn files_by_part(&self) -> Vec<Vec<String>> {
        self.parts
            .iter()
            .map(|part| part.iter().map(|piece| piece.file.path.clone()).collect())
            .collect()
    }

    /// Part `index` for its reviewer. `memory` is the files that it was shown whole in an earlier
    /// round, and the diff from that round's tree to this one's.
    pub fn review(
        &self,
        work: &Work,
        index: usize,
        memory: Option<(&[String], &[FileDiff])>,
        secrets: &Secrets,
    ) -> ChangeView {
        let pieces = self.parts.get(index).map(Vec::as_slice).unwrap_or_default();
        let whole: String = pieces.iter().map(Piece::text).collect();
        let delta = memory.map(|(seen, since)| {
            let is_seen = |path: &String| seen.contains(path);
            let changed =
                since.iter().filter(|file| file.old_path.iter().chain([&file.path]).any(is_seen));
            let unseen = pieces.iter().filter(|piece| !is_seen(&piece.file.path));
            let shown = |file: &FileDiff, text: &str| match file.omitted {
                Some(_) => format!("[vibe: changed since your review: {}]\n", self.describe(file)),
                None => text.to_owned(),
            };
            changed
                .map(|file| shown(file, &file.patch))
                .chain(unseen.map(|piece| shown(piece.file, piece.text())))
                .collect::<String>()
        });
        let delta = delta.filter(|delta| delta.len() <= PART_LIMIT);
        let is_delta = delta.is_some();
        ChangeView {
            part: index + 1,
            parts: self.parts.len(),
            ..self.view(work, &delta.unwrap_or(whole), is_delta, secrets)
        }
    }

    /// For the auditor: each step's label, and its changes to tests.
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
                match history.len() + file.patch.len() <= PART_LIMIT && file.omitted.is_none() {
                    true => history.push_str(&file.patch),
                    false => history.push_str(&format!(
                        "[vibe: not shown: {}. See `git log -p`.]\n",
                        self.describe(file)
                    )),
                }
            }
        }
        self.view(work, &history, is_delta, secrets)
    }

    fn view(&self, work: &Work, diff: &str, is_delta: bool, secrets: &Secrets) -> ChangeView {
        let mut listed: Vec<&FileDiff> = self.diff.iter().collect();
        let unlisted = listed.len().saturating_sub(LISTED_FILES);
        if unlisted > 0 {
            // The others are at least in some part's diff.
            listed.sort_by_key(|file| file.omitted.is_none());
        }
        let mut files: Vec<String> =
            listed.iter().take(LISTED_FILES).map(|file| self.describe(file)).collect();
        files.extend((unlisted > 0).then(|| format!("and {unlisted} more, which `--stat` lists")));
        let diff = secrets.mask(diff.trim_end_matches('\n'));
        let withholds = diff.contains(MASK)
            || self.diff.iter().any(|file| file.omitted == Some(Omission::Secret));
        ChangeView {
            base: work.base.clone(),
            tree: work.tree.clone(),
            files,
            part: 1,
            parts: 1,
            diff,
            is_delta,
            withholds,
        }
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
        format!(
            "{} (+{} -{}{remark})",
            text::clip(&file.path.replace('\n', "\\n"), 200),
            file.added,
            file.removed
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(path: &str, hunk_sizes: &[usize]) -> FileDiff {
        let hunks: String = hunk_sizes
            .iter()
            .map(|size| format!("@@ -1 +1 @@\n+{}\n", "é".repeat(size / 2)))
            .collect();
        let patch = format!("diff --git a/{path} b/{path}\n{hunks}");
        FileDiff {
            path: path.into(),
            old_path: None,
            is_new: false,
            added: 1,
            removed: 0,
            patch,
            omitted: None,
        }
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
        assert_eq!(
            packing.files_by_part(),
            [vec!["a", "b"], vec!["c"], vec!["c"], vec!["d"], vec!["e"]]
        );
        assert_eq!(packing.truncated, ["d"]);
        for part in &packing.parts {
            assert!(part.iter().map(|piece| piece.text().len()).sum::<usize>() <= PART_LIMIT);
            assert!(part[0].text().starts_with("diff --git"));
        }
    }
}
