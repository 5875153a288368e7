//! Sets of paths in the repository, in which a folder stands for all that is in it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// Paths are relative to the root, with `/` between their parts and none at the end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PathSet(pub BTreeSet<String>);

impl PathSet {
    /// The member that is `path` itself or, failing that, the closest folder above it.
    pub fn covering<'a>(&self, path: &'a str) -> Option<&'a str> {
        folders_of(path).chain([path]).rfind(|name| self.0.contains(*name))
    }

    pub fn covers(&self, path: &str) -> bool {
        self.covering(path).is_some()
    }

    pub fn has_any_in(&self, folder: &str) -> bool {
        let start = format!("{folder}/");
        self.0.range(start.clone()..).next().is_some_and(|name| name.starts_with(&start))
    }

    pub fn names(&self) -> Vec<String> {
        self.0.iter().cloned().collect()
    }
}

impl FromIterator<String> for PathSet {
    fn from_iter<T: IntoIterator<Item = String>>(paths: T) -> Self {
        Self(paths.into_iter().collect())
    }
}

/// The folders that `path` lies in, outermost first. The root is not one of them.
pub fn folders_of(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.match_indices('/').map(|(slash, _)| &path[..slash])
}
