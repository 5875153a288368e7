//! Compares trees. These are plain objects, which no hook or filter has a say in.

use std::collections::BTreeMap;

use git2::{Oid, Tree};

use super::{Repo, RepoError};
use crate::model::ObjectId;
use crate::process::os::path_from_bytes;

const FILE_TYPE: i32 = 0o170000;
const REGULAR_FILE: i32 = 0o100000;
const DIRECTORY: i32 = 0o040000;
const SUBMODULE: i32 = 0o160000;

/// How one path differs between two trees.
#[derive(Clone, Debug)]
pub struct Entry {
    pub path: Vec<u8>,
    /// The path that it was renamed from, when renames were looked for.
    pub old_path: Option<Vec<u8>>,
    pub(super) status: u8,
    /// What the second tree has there.
    pub(super) node: Option<Node>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Node {
    pub mode: i32,
    pub id: Oid,
}

impl Entry {
    pub fn name(&self) -> String {
        String::from_utf8_lossy(&self.path).into_owned()
    }

    pub fn is_added(&self) -> bool {
        self.status == b'A'
    }

    pub fn is_deleted(&self) -> bool {
        self.status == b'D'
    }

    pub fn is_submodule(&self) -> bool {
        self.node.is_some_and(|node| node.mode == SUBMODULE)
    }

    /// Whether it leaves a regular file or nothing, and not a link or a submodule.
    pub fn is_plain(&self) -> bool {
        self.node.is_none_or(|node| node.mode & FILE_TYPE == REGULAR_FILE)
    }

    /// Text that is the same for two entries only if they leave the same contents.
    pub fn version(&self) -> String {
        self.node.map(|node| node.id.to_string()).unwrap_or_default()
    }

    /// The entry for the same path among what [`Repo::changes`] returned.
    pub fn find_in<'a>(&self, changes: &'a [Self]) -> Option<&'a Self> {
        changes.get(changes.binary_search_by(|other| other.path.cmp(&self.path)).ok()?)
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        self.node == other.node
    }

    pub(super) fn removal(&self) -> Self {
        Self { status: b'D', node: None, ..self.clone() }
    }
}

impl Repo {
    /// The files that differ, by path. Unlike libgit2's own diff, it does not enter directories that agree.
    pub fn changes(&self, from: &ObjectId, to: &ObjectId) -> Result<Vec<Entry>, RepoError> {
        let mut entries = Vec::new();
        let mut pending = vec![(Vec::new(), [Some(self.oid(from)?), Some(self.oid(to)?)])];
        while let Some((prefix, sides)) = pending.pop() {
            if sides[0] == sides[1] {
                continue;
            }
            for (name, nodes) in self.side_by_side(sides)? {
                let path = [&prefix[..], &name].concat();
                let [old, new] = nodes.map(|node| node.filter(|node| node.mode != DIRECTORY));
                let dirs = nodes.map(|node| Some(node.filter(|node| node.mode == DIRECTORY)?.id));
                pending.push(([&path[..], b"/"].concat(), dirs));
                let status = match (old, new) {
                    _ if old == new => continue,
                    (None, _) => b'A',
                    (_, None) => b'D',
                    _ => b'M',
                };
                entries.push(Entry { path, old_path: None, status, node: new });
            }
        }
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(entries)
    }

    /// The size of the file that `entry` adds or changes to.
    pub fn size_of(&self, entry: &Entry) -> u64 {
        let header = || self.reader.odb().ok()?.read_header(entry.node?.id).ok();
        header().map_or(0, |(size, _)| size as u64)
    }

    /// Whether `tree` has the file of `entry` just as `entry` does.
    pub fn holds(&self, tree: &ObjectId, entry: &Entry) -> bool {
        let found =
            self.tree(tree).ok().and_then(|t| t.get_path(&path_from_bytes(&entry.path)).ok());
        found.is_some_and(|found| Some(Node::from(&found)) == entry.node)
    }

    /// Takes the entries off the front of git's `--raw -z` output, and returns the rest too.
    pub(super) fn parse_raw<'a>(&self, mut raw: &'a [u8]) -> (Vec<Entry>, &'a [u8]) {
        let mut entries = Vec::new();
        while raw.starts_with(b":") {
            let mut field = || {
                let end = raw.iter().position(|&byte| byte == 0).unwrap_or(raw.len());
                let field = raw[..end].to_vec();
                raw = raw.get(end + 1..).unwrap_or_default();
                field
            };
            let header = String::from_utf8_lossy(&field()).into_owned();
            let [_, mode, _, id, status] = header.split(' ').collect::<Vec<_>>()[..] else { break };
            let status = status.bytes().next().unwrap_or(b'M');
            let old_path = (status == b'R').then(&mut field);
            let mode = i32::from_str_radix(mode, 8).ok().filter(|mode| *mode != 0);
            let id = Oid::from_str_ext(id, self.reader.object_format()).ok();
            let node = mode.zip(id).map(|(mode, id)| Node { mode, id });
            entries.push(Entry { path: field(), old_path, status, node });
        }
        (entries, raw.strip_prefix(b"\0").unwrap_or(raw))
    }

    fn side_by_side(
        &self,
        sides: [Option<Oid>; 2],
    ) -> Result<BTreeMap<Vec<u8>, [Option<Node>; 2]>, RepoError> {
        let mut names = BTreeMap::<_, [Option<Node>; 2]>::new();
        for (side, tree) in sides.into_iter().enumerate() {
            let tree = tree.map(|id| self.reader.find_tree(id)).transpose()?;
            for entry in tree.iter().flatten() {
                names.entry(entry.name_bytes().to_vec()).or_default()[side] = Some((&entry).into());
            }
        }
        Ok(names)
    }

    pub(super) fn tree(&self, id: &ObjectId) -> Result<Tree<'_>, RepoError> {
        Ok(self.reader.find_object(self.oid(id)?, None)?.peel_to_tree()?)
    }

    pub(super) fn oid(&self, id: &ObjectId) -> Result<Oid, RepoError> {
        Ok(Oid::from_str_ext(id.as_str(), self.reader.object_format())?)
    }
}

impl From<&git2::TreeEntry<'_>> for Node {
    fn from(entry: &git2::TreeEntry<'_>) -> Self {
        Self { mode: entry.filemode(), id: entry.id() }
    }
}
