//! Looks up the places that findings cite. It shows that a finding is grounded, not that it is right.

use std::path::{Component, Path, PathBuf};

use super::context::RunContext;
use crate::model::{Evidence, EvidenceKind, RunState};
use crate::text::{self, secrets};

const LARGEST_FILE: usize = 8 << 20;

/// Sets `resolves`, and makes the path relative for whoever reads the finding next.
pub fn look_up(context: &RunContext, state: &RunState, root: &Path, evidence: &mut Evidence) {
    let records = context.run.path();
    let Some(cited) = evidence.path.clone().filter(|_| evidence.kind != EvidenceKind::External)
    else {
        let has_reference =
            evidence.reference.as_ref().is_some_and(|reference| !reference.trim().is_empty());
        evidence.resolves = evidence.kind == EvidenceKind::External && has_reference;
        return;
    };
    // An artifact may be cited by its name or by its path from the root. The critic often cites
    // PLAN.md as code, so the run's records are searched whatever the kind.
    let in_records = relative(records, &cited).into_iter().chain(
        relative(root, &cited)
            .and_then(|path| Some(root.join(path).strip_prefix(records).ok()?.to_owned())),
    );
    let in_root = relative(root, &cited).filter(|_| evidence.kind != EvidenceKind::Artifact);
    let mut candidates =
        in_root.map(|path| (root, path)).into_iter().chain(in_records.map(|path| (records, path)));
    let found = candidates.find(|(base, path)| {
        let on_disk = inside(base, path);
        let now = || on_disk.iter().filter_map(|file| read(file));
        // A finding may be about what the change removed.
        let earlier = || earlier_versions(context, state, path).filter(|_| *base == root);
        match evidence.kind {
            EvidenceKind::Absence => on_disk.is_some() || earlier().next().is_some(),
            _ => now().chain(earlier()).any(|text| bears_out(evidence, &text)),
        }
    });
    if let Some((_, path)) = found {
        let path = path.to_string_lossy().replace('\\', "/");
        evidence.resolves = true;
        evidence.path = Some(if path.is_empty() { ".".to_owned() } else { path });
    }
    if secrets::is_secret_file(&cited) {
        evidence.excerpt = None;
    }
}

/// `cited` relative to `base`, if by its spelling it stays inside.
pub fn relative(base: &Path, cited: &str) -> Option<PathBuf> {
    let cited = PathBuf::from(cited.trim().replace('\\', "/"));
    let mut path = PathBuf::new();
    for component in cited.strip_prefix(base).unwrap_or(&cited).components() {
        match component {
            Component::Normal(name) => path.push(name),
            Component::ParentDir if path.pop() => {}
            Component::CurDir => {}
            _ => return None,
        }
    }
    Some(path)
}

/// Where `path` really is, if it exists and no link leads it out of `base`.
fn inside(base: &Path, path: &Path) -> Option<PathBuf> {
    base.join(path)
        .canonicalize()
        .ok()
        .filter(|real| base.canonicalize().is_ok_and(|base| real.starts_with(base)))
}

fn read(file: &Path) -> Option<String> {
    let size = file.metadata().ok().filter(std::fs::Metadata::is_file)?.len();
    let bytes = if size <= LARGEST_FILE as u64 { std::fs::read(file).ok()? } else { Vec::new() };
    Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

fn earlier_versions(
    context: &RunContext,
    state: &RunState,
    path: &Path,
) -> impl Iterator<Item = String> {
    let trees = state.work.iter().flat_map(|work| &work.history).map(|revision| &revision.from);
    trees.filter_map(move |tree| {
        context.workspace.repo.as_ref()?.file_in(tree, path.to_str()?, LARGEST_FILE)
    })
}

fn bears_out(evidence: &Evidence, file: &str) -> bool {
    let has_line = |line: i64| {
        usize::try_from(line).is_ok_and(|line| (1..=file.lines().count()).contains(&line))
    };
    // The judge may be quoting a line in which it was shown a mask.
    let has_excerpt = |excerpt: &String| {
        let file = text::one_line(file);
        excerpt.split(secrets::MASK).all(|piece| file.contains(&text::one_line(piece)))
    };
    // Models shorten quotes and miscount lines, so either one is enough.
    match (evidence.line, &evidence.excerpt) {
        (None, None) => true,
        (line, excerpt) => line.is_some_and(has_line) || excerpt.as_ref().is_some_and(has_excerpt),
    }
}
