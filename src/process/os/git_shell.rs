//! Where Git for Windows keeps its shell, which its installer does not put on PATH.

use std::path::{Path, PathBuf};

/// The folders of an installation that hold a `git.exe`, the deeper ones first.
const GIT_FOLDERS: [&str; 6] =
    ["mingw64/bin", "mingw32/bin", "clangarm64/bin", "usr/bin", "cmd", "bin"];
/// The first is a launcher that also puts the Unix tools on PATH. MinGit has only the second.
const SHELLS: [&str; 2] = ["bin/sh.exe", "usr/bin/sh.exe"];

/// The shell of the installation that `git` belongs to.
pub fn beside(git: &Path, exists: impl Fn(&Path) -> bool) -> Option<PathBuf> {
    let dir = git.parent()?;
    let folder = GIT_FOLDERS.iter().map(Path::new).find(|folder| dir.ends_with(folder))?;
    let root = dir.ancestors().nth(folder.components().count())?;
    SHELLS.iter().map(|shell| root.join(shell)).find(|shell| exists(shell))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shell_is_found_from_any_git_of_its_installation() {
        let files = ["/Git/bin/sh.exe", "/Git/usr/bin/sh.exe", "/MinGit/usr/bin/sh.exe"];
        let exists = |path: &Path| files.iter().any(|file| path == Path::new(file));
        for (git, shell) in [
            ("/Git/cmd/git.exe", Some("/Git/bin/sh.exe")),
            ("/Git/bin/git.exe", Some("/Git/bin/sh.exe")),
            ("/Git/mingw64/bin/git.exe", Some("/Git/bin/sh.exe")),
            ("/Git/clangarm64/bin/git.exe", Some("/Git/bin/sh.exe")),
            ("/MinGit/cmd/git.exe", Some("/MinGit/usr/bin/sh.exe")),
            ("/Git/shims/git.exe", None),
            ("/Other/cmd/git.exe", None),
        ] {
            assert_eq!(beside(Path::new(git), exists), shell.map(PathBuf::from), "{git}");
        }
    }
}
