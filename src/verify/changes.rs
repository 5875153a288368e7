//! Sorts the files of a change, to say which trials it needs and to make their variants.

use std::collections::BTreeMap;

use super::files::{self, FileKind, FileKinds};
use super::suites;
use crate::config::PROJECT_FILE;
use crate::model::{Footprint, Language, ObjectId, SourceGroup, Suite, Trial, Work};
use crate::repo::{Edit, Entry, Repo, RepoError};
use crate::text;

const LARGEST_SOURCE_FILE: usize = 8 << 20;

/// No language can parse this. The tags are for PHP and for components, which pass over bare text.
/// The rest of the file stays, so a command that only searches its text does not notice.
const BROKEN_LINE: &str = ")]} vibe has broken this file for a moment, to see if a test notices. \
    If vibe is no longer running, delete this line or run: vibe resume <?php )]} ?> \
    <script> )]} </script>\n";

pub struct Changes<'a> {
    work: &'a Work,
    kinds: FileKinds,
    gate_folder: Option<String>,
    files: Vec<ChangedFile>,
}

struct ChangedFile {
    path: String,
    kind: FileKind,
    /// What takes the file from the base to the change, and what takes it back.
    change: Entry,
    undo: Entry,
    /// The file before and after, if it is Rust source whose module of tests has changed.
    inline: Option<[Halves; 2]>,
    loses_test_lines: bool,
}

struct Halves {
    code: String,
    tests: String,
}

impl<'a> Changes<'a> {
    pub fn of(
        repo: &Repo,
        work: &'a Work,
        kinds: FileKinds,
        gate_folder: Option<String>,
    ) -> Result<Self, RepoError> {
        let describe = |(change, undo): (Entry, Entry)| {
            let path = change.name();
            let read = |tree: &ObjectId| repo.file_in(tree, &path, LARGEST_SOURCE_FILE);
            let is_bare = || !path.rsplit('/').next().unwrap_or_default().contains('.');
            let kind = match kinds.of(&path) {
                _ if !change.is_plain() || !undo.is_plain() => FileKind::Other,
                FileKind::Other
                    if is_bare() && read(&work.tree).is_some_and(|it| it.starts_with("#!")) =>
                {
                    FileKind::Source(Language("script".into()))
                }
                kind => kind,
            };
            let is_rust = matches!(kind, FileKind::Source(_)) && path.ends_with(".rs");
            let halves = || Some([Halves::of(read(&work.base)?)?, Halves::of(read(&work.tree)?)?]);
            let inline = is_rust.then(halves).flatten().filter(|[old, new]| old.tests != new.tests);
            let loses_test_lines = match &inline {
                Some([old, new]) => !only_adds_lines(&old.tests, &new.tests),
                None if kind != FileKind::Test || change.is_added() => false,
                None => read(&work.base)
                    .zip(read(&work.tree))
                    .is_none_or(|(old, new)| !only_adds_lines(&old, &new)),
            };
            ChangedFile { path, kind, change, undo, inline, loses_test_lines }
        };
        let changes = repo.changes(&work.base, &work.tree)?.into_iter();
        let files = changes.zip(repo.changes(&work.tree, &work.base)?).map(describe).collect();
        Ok(Self { work, kinds, gate_folder, files })
    }

    pub fn footprint(&self, known: &[Suite]) -> Footprint {
        let mut sources: BTreeMap<SourceGroup, Vec<String>> = BTreeMap::new();
        let (mut tests, mut kind) = (Vec::new(), Vec::new());
        for file in &self.files {
            let path = &file.path;
            if let Some(group) = self.group_of(file) {
                sources.entry(group).or_default().push(path.clone());
            }
            if !file.change.is_deleted() && (file.kind == FileKind::Test || file.inline.is_some()) {
                tests.push(path.clone());
            }
            kind.extend(match (&file.kind, &file.inline) {
                (FileKind::Test | FileKind::Setup | FileKind::Other, _) => {
                    Some(format!("{path} {}", file.change.version()))
                }
                (_, Some([_, new])) => Some(format!("{path} {}", new.tests)),
                _ => None,
            });
            kind.extend(file.source_language().map(|_| path.clone()));
        }
        let any = |test: fn(&ChangedFile) -> bool| self.files.iter().any(test);
        let files = Vec::from_iter(self.files.iter().map(|file| (file.path.as_str(), &file.kind)));
        Footprint {
            base: self.work.base.clone(),
            tree: self.work.tree.clone(),
            sources,
            deletes_source: any(|file| {
                file.source_language().is_some() && file.change.is_deleted()
            }),
            tests,
            old_tests: self
                .files
                .iter()
                .filter(|it| it.had_tests())
                .map(|it| it.path.clone())
                .collect(),
            rewrites_old_tests: any(|file| file.loses_test_lines),
            has_only_documents: !any(|file| file.kind != FileKind::Document),
            suites: suites::touched(known, &files),
            kind: text::digest(kind.iter().map(String::as_str)),
        }
    }

    /// The edits that turn the change into the variant of `trial`.
    pub fn variant(&self, repo: &Repo, trial: &Trial) -> Result<Vec<(Entry, Edit)>, RepoError> {
        let splice = |code: &Halves, tests: &Halves| Edit::Write(code.code.clone() + &tests.tests);
        let edit = |file: &ChangedFile| match (trial, &file.inline) {
            // A resume after a kill would take another version of the config for the user's edit.
            (Trial::Baseline, _) => (file.path != PROJECT_FILE).then_some(Edit::Apply),
            (Trial::CommitAlone, _) => None,
            (Trial::WithoutChange, Some([old, new])) => Some(splice(old, new)),
            (Trial::WithoutChange, None) => file.source_language().map(|_| Edit::Apply),
            (Trial::OldTests, Some([old, new])) => Some(splice(new, old)),
            (Trial::OldTests, None) => (file.kind == FileKind::Test
                && !self.is_needed_to_start(file))
            .then_some(Edit::Apply),
            (Trial::Broken(group), _) => {
                (self.group_of(file).as_ref() == Some(group)).then_some(Edit::Prepend(BROKEN_LINE))
            }
        };
        if *trial == Trial::CommitAlone {
            let mut undo = repo.changes(&self.work.seen, &self.work.tree)?;
            undo.retain(|entry| self.work.others.uncommitted_code.contains(&entry.name()));
            return Ok(undo.into_iter().map(|entry| (entry, Edit::Apply)).collect());
        }
        Ok(self.files.iter().filter_map(|file| Some((file.undo.clone(), edit(file)?))).collect())
    }

    /// `None` unless the file is source code that could be run.
    fn group_of(&self, file: &ChangedFile) -> Option<SourceGroup> {
        let language = file.source_language().filter(|_| !file.change.is_deleted())?;
        Some(SourceGroup::of(&file.path, language, self.gate_folder.as_deref()))
    }

    /// A new test file that a gate's command or a `mod` line names cannot simply be taken away.
    fn is_needed_to_start(&self, ChangedFile { path, change, .. }: &ChangedFile) -> bool {
        let is_rust_module = path.ends_with(".rs") && path.split('/').any(|part| part == "src");
        change.is_added() && (is_rust_module || self.kinds.is_named_by_gate(path))
    }
}

impl ChangedFile {
    /// `None` unless the file is source code, and more than its inline tests has changed.
    fn source_language(&self) -> Option<&Language> {
        match (&self.kind, &self.inline) {
            (_, Some([old, new])) if old.code.trim_end() == new.code.trim_end() => None,
            (FileKind::Source(language), _) => Some(language),
            _ => None,
        }
    }

    fn had_tests(&self) -> bool {
        match &self.inline {
            Some([old, _]) => !old.tests.is_empty(),
            None => self.kind == FileKind::Test && !self.change.is_added(),
        }
    }
}

fn only_adds_lines(old: &str, new: &str) -> bool {
    let mut new_lines = new.lines();
    old.lines().all(|line| new_lines.any(|kept| kept == line))
}

impl Halves {
    /// `None` if code follows the tests, since the two halves of such files cannot be exchanged.
    fn of(mut code: String) -> Option<Self> {
        let tests = files::inline_tests(&code).unwrap_or(code.len()..code.len());
        code[tests.end..]
            .trim()
            .is_empty()
            .then(|| Self { tests: code.split_off(tests.start), code })
    }
}
