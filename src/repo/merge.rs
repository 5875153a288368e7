//! Merges another branch into the checked-out one, in steps that are each safe to repeat.

use std::fs;

use super::{Repo, RepoError, io_error, require_success};
use crate::model::{Conflicts, ObjectId};

const MERGE_HEAD: &str = "MERGE_HEAD";
const LARGEST_TEXT_FILE: usize = 64 << 20;

impl Repo {
    /// What merging `theirs` into `ours` would give, with markers where they conflict. Nothing is changed.
    pub async fn merge_trees(
        &self,
        ours: &ObjectId,
        theirs: &ObjectId,
    ) -> Result<(ObjectId, Conflicts), RepoError> {
        let merge = self.git(["merge-tree", "--write-tree", "--name-only", "-z"])?;
        let mut output = merge.args([ours.as_str(), theirs.as_str()]).output().await?;
        // The exit code is 1 for a conflict, and also for some errors, which print no tree.
        if output.ending.code() != Some(1) || output.stdout.is_empty() {
            output = require_success("merge-tree", output)?;
        }
        let text = String::from_utf8_lossy(&output.stdout);
        let mut fields = text.split('\0');
        let tree = fields.next().unwrap_or_default().to_owned().try_into()?;
        let paths =
            fields.by_ref().take_while(|path| !path.is_empty()).map(str::to_owned).collect();
        // Each message follows a short code for its kind, and only the message ends a line.
        let messages = fields.filter(|it| it.starts_with("CONFLICT") && it.ends_with('\n'));
        let messages = messages.map(|message| message.trim_end().to_owned()).collect();
        Ok((tree, Conflicts { paths, messages }))
    }

    /// The tree of [`Self::merge_trees`], unless the two conflict or cannot be merged at all.
    pub async fn merge_without_conflict(
        &self,
        ours: &ObjectId,
        theirs: &ObjectId,
    ) -> Result<Option<ObjectId>, RepoError> {
        match self.merge_trees(ours, theirs).await {
            Ok((tree, conflicts)) => {
                Ok((conflicts.paths.is_empty() && conflicts.messages.is_empty()).then_some(tree))
            }
            Err(RepoError::Git { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Takes the index and the working tree from HEAD's tree to `tree`, even if an earlier attempt was
    /// killed half-way. If that would overwrite someone's files, it does nothing and returns them.
    pub async fn advance_to(&self, tree: &ObjectId) -> Result<Vec<String>, RepoError> {
        let (head, now) = (self.head_tree()?, self.snapshot().await?);
        let (wanted, mut found) = (self.changes(&head, tree)?, self.changes(&head, &now.tree)?);
        found.retain(|entry| entry.find_in(&wanted).is_some());
        let (done, others): (Vec<_>, Vec<_>) = found
            .into_iter()
            .partition(|entry| entry.find_in(&wanted).is_some_and(|it| it.agrees_with(entry)));
        // git removes a file before it writes the new one, and would overwrite an ignored one.
        let edited = others.iter().filter(|it| !it.is_deleted() && !it.is_submodule());
        let ignored = wanted.iter().filter(|entry| entry.is_added()).map(|entry| entry.name());
        let ignored =
            ignored.filter(|name| now.ignored.covers(name) && self.root.join(name).exists());
        let in_the_way = Vec::from_iter(edited.map(|entry| entry.name()).chain(ignored));
        if in_the_way.is_empty() {
            self.update_index(&done).await?;
            self.run(["update-index", "-q", "--refresh"]).await?;
            self.replay(&head, tree).await?;
        }
        Ok(in_the_way)
    }

    /// Whether the file at `path` in `tree` has the markers that [`Self::merge_trees`] writes, which name a commit.
    pub fn has_conflict_markers(&self, tree: &ObjectId, path: &str) -> bool {
        let is_marker = |line: &str| {
            let label = ["<<<<<<<", ">>>>>>>"].iter().find_map(|it| line.strip_prefix(it));
            let label =
                label.and_then(|rest| rest.trim_start_matches(['<', '>']).strip_prefix(' '));
            label
                .and_then(|it| it.split([':', '\r']).next())
                .is_some_and(|id| ObjectId::try_from(id.to_owned()).is_ok())
        };
        self.file_in(tree, path, LARGEST_TEXT_FILE).is_some_and(|text| text.lines().any(is_marker))
    }

    /// Has the next `git commit` take `commit` as its second parent.
    pub fn begin_merge_commit(&self, commit: &ObjectId) -> Result<(), RepoError> {
        let path = self.git_dir.join(MERGE_HEAD);
        fs::write(&path, format!("{commit}\n")).map_err(io_error(&path))
    }

    /// Takes back [`Self::begin_merge_commit`], if no commit has followed it.
    pub fn end_merge_commit(&self, commit: &ObjectId) {
        let path = self.git_dir.join(MERGE_HEAD);
        let is_ours = |text: String| text.is_empty() || text.trim() == commit.as_str();
        if fs::read_to_string(&path).is_ok_and(is_ours) {
            let _ = fs::remove_file(path);
        }
    }
}
