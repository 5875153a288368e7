//! Puts a variant of some files into the working tree, and puts the real ones back.
//!
//! Both versions of each file are first copied into the git directory, with a list of them. Whoever
//! finds that list can finish the job, so a kill at any instant loses nothing. The index is never
//! touched.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use git2::MergeFileInput;

use super::snapshot::nul_terminated;
use super::{Entry, Repo, RepoError, io_error};
use crate::process::os::path_from_bytes;

/// What a variant does to the file that an [`Entry`] names.
pub enum Edit {
    /// Make it as the entry has it.
    Apply,
    Write(String),
    Prepend(&'static str),
}

/// What could not simply be put back.
#[derive(Default)]
pub struct PutBack {
    /// Something had already put a real file back.
    pub was_undone: bool,
    /// These files were edited in a way that cannot be carried over, and stay as they are.
    pub left: Vec<String>,
    /// These were edited, presumably by a check, and are back as they were.
    pub set_aside: Vec<String>,
    /// If there are any of either, this folder keeps their `real` and `edited` versions.
    pub copies: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
enum IfEdited {
    Merge,
    SetAside,
}

enum Exchanged {
    Yes,
    Needless,
    OverEdit,
    No,
}

/// The copies, in one working tree's git directory.
#[derive(Clone)]
struct Shelf {
    root: PathBuf,
    dir: PathBuf,
}

#[derive(Clone, PartialEq)]
struct Contents {
    bytes: Vec<u8>,
    permissions: Permissions,
}

impl Repo {
    /// Whether a variant is in the working tree, or was left there by a kill.
    pub fn holds_variant(&self) -> bool {
        self.shelf().list().exists()
    }

    /// Returns false, and changes nothing, unless all the paths are plain files or absent.
    /// [`Self::put_back`] has to follow, even after an error.
    pub async fn put_variant(&self, edits: Vec<(Entry, Edit)>) -> Result<bool, RepoError> {
        let shelf = self.shelf();
        if !edits.iter().all(|(entry, _)| entry.is_plain() && shelf.can_hold_file(&entry.path)) {
            return Ok(false);
        }
        let _ = fs::remove_dir_all(&shelf.dir);
        let applied = edits.iter().filter(|(_, edit)| matches!(edit, Edit::Apply));
        let applied: Vec<Entry> = applied.map(|(entry, _)| entry.clone()).collect();
        self.export(&applied, &shelf.dir.join("variant")).await?;
        let head = self.head()?.to_string().into_bytes();
        let edits = Vec::from_iter(edits.into_iter().map(|(entry, edit)| (entry.path, edit)));
        off_thread(move || {
            for (path, edit) in &edits {
                shelf.stock(path, edit).map_err(shelf.blame(path))?;
            }
            let list =
                nul_terminated([&head].into_iter().chain(edits.iter().map(|(path, _)| path)));
            write_list(&shelf.list(), &list).map_err(io_error(&shelf.list()))?;
            for (path, _) in &edits {
                shelf
                    .exchange(path, ["real", "variant"], IfEdited::Merge)
                    .map_err(shelf.blame(path))?;
            }
            Ok(true)
        })
        .await
    }

    /// Undoes [`Self::put_variant`], if there is anything to undo. An edit that was made to a variant
    /// is carried over to the real file, unless `is_rewritten` says that a check writes that file.
    pub async fn put_back(
        &self,
        is_rewritten: impl Fn(&str) -> bool,
    ) -> Result<PutBack, RepoError> {
        let shelf = self.shelf();
        let list = match fs::read(shelf.list()) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(PutBack::default()),
            list => list.map_err(io_error(&shelf.list()))?,
        };
        let mut paths = list.split(|&byte| byte == 0).filter(|path| !path.is_empty());
        // After a kill the user may have gone to another branch, whose files are not ours to replace.
        let has_moved = paths.next() != Some(self.head()?.to_string().as_bytes());
        let file = |path: &[u8]| {
            let name = String::from_utf8_lossy(path).into_owned();
            let if_edited = if is_rewritten(&name) { IfEdited::SetAside } else { IfEdited::Merge };
            (path.to_vec(), name, if_edited)
        };
        let files = Vec::from_iter(paths.map(file));
        off_thread(move || {
            let mut result = PutBack::default();
            for (path, name, if_edited) in files {
                let exchanged = match has_moved {
                    true => shelf
                        .holds(&path, "real")
                        .map(|is_real| if is_real { Exchanged::Needless } else { Exchanged::No }),
                    false => shelf.exchange(&path, ["variant", "real"], if_edited),
                };
                match exchanged.map_err(shelf.blame(&path))? {
                    Exchanged::Yes => {}
                    Exchanged::Needless => result.was_undone = true,
                    Exchanged::OverEdit => result.set_aside.push(name),
                    Exchanged::No => result.left.push(name),
                }
            }
            if result.left.is_empty() && result.set_aside.is_empty() {
                fs::remove_file(shelf.list()).map_err(io_error(&shelf.list()))?;
                let _ = fs::remove_dir_all(&shelf.dir);
            } else {
                // The copies may be the only ones of work that was never committed.
                result.copies =
                    shelf.dir.with_file_name(format!("trial-{}", uuid::Uuid::new_v4().simple()));
                fs::rename(&shelf.dir, &result.copies).map_err(io_error(&shelf.dir))?;
            }
            Ok(result)
        })
        .await
    }

    fn shelf(&self) -> Shelf {
        Shelf { root: self.root.clone(), dir: self.git_dir.join("vibe/trial") }
    }
}

impl Shelf {
    fn list(&self) -> PathBuf {
        self.dir.join("list")
    }

    fn copy(&self, version: &str, path: &[u8]) -> PathBuf {
        self.dir.join(version).join(path_from_bytes(path))
    }

    fn blame(&self, path: &[u8]) -> impl FnOnce(io::Error) -> RepoError {
        let path = self.root.join(path_from_bytes(path));
        move |cause| RepoError::Io { path, cause }
    }

    /// No link may lie on the way, since it could lead out of the working tree.
    fn can_hold_file(&self, path: &[u8]) -> bool {
        let file = self.root.join(path_from_bytes(path));
        let mut folders = file.ancestors().skip(1).take_while(|folder| *folder != self.root);
        let is = |path: &Path, test: fn(&fs::Metadata) -> bool| {
            path.symlink_metadata().ok().is_none_or(|found| test(&found))
        };
        is(&file, fs::Metadata::is_file) && folders.all(|folder| is(folder, fs::Metadata::is_dir))
    }

    /// Keeps the real file, and makes its variant unless git has exported that.
    fn stock(&self, path: &[u8], edit: &Edit) -> io::Result<()> {
        let real = read(&self.root.join(path_from_bytes(path)))?;
        let variant = match (edit, real.clone()) {
            (Edit::Write(text), Some(real)) => {
                Some(Contents { bytes: text.clone().into(), ..real })
            }
            (Edit::Prepend(line), Some(real)) => {
                Some(Contents { bytes: [line.as_bytes(), &real.bytes].concat(), ..real })
            }
            _ => read(&self.copy("variant", path))?,
        };
        for (version, contents) in [("real", real), ("variant", variant)] {
            contents.map_or(Ok(()), |contents| write(&self.copy(version, path), &contents))?;
        }
        Ok(())
    }

    fn holds(&self, path: &[u8], version: &str) -> io::Result<bool> {
        let file = self.root.join(path_from_bytes(path));
        Ok(self.can_hold_file(path) && read(&file)? == read(&self.copy(version, path))?)
    }

    /// Takes the file from one version to the other.
    fn exchange(
        &self,
        path: &[u8],
        [from, to]: [&str; 2],
        if_edited: IfEdited,
    ) -> io::Result<Exchanged> {
        let file = self.root.join(path_from_bytes(path));
        if !self.can_hold_file(path) {
            return Ok(Exchanged::No);
        }
        let _ = fs::remove_file(temporary_name(&file));
        let (found, from, to) =
            (read(&file)?, read(&self.copy(from, path))?, read(&self.copy(to, path))?);
        let (wanted, exchanged) = match (found, from, to) {
            (found, from, to) if found == from && from == to => return Ok(Exchanged::Yes),
            (found, _, to) if found == to => return Ok(Exchanged::Needless),
            (found, from, to) if found == from => (to, Exchanged::Yes),
            (found, _, to) if if_edited == IfEdited::SetAside => {
                found.map_or(Ok(()), |found| write(&self.copy("edited", path), &found))?;
                (to, Exchanged::OverEdit)
            }
            (Some(found), Some(from), Some(to)) => match merge(&from, &to, &found) {
                None => return Ok(Exchanged::No),
                merged => (merged, Exchanged::Yes),
            },
            _ => return Ok(Exchanged::No),
        };
        match wanted {
            Some(contents) => write(&file, &contents)?,
            None => {
                fs::remove_file(&file)?;
                let mut folders =
                    file.ancestors().skip(1).take_while(|folder| *folder != self.root);
                let _ = folders.try_for_each(fs::remove_dir);
            }
        }
        Ok(exchanged)
    }
}

fn merge(base: &Contents, ours: &Contents, theirs: &Contents) -> Option<Contents> {
    let [base, wanted, found] = [base, ours, theirs].map(|contents| {
        let mut input = MergeFileInput::new();
        input.content(&contents.bytes);
        input
    });
    let merged =
        git2::merge_file(&base, &wanted, &found, None).ok().filter(|it| it.is_automergeable())?;
    Some(Contents { bytes: merged.content().to_vec(), permissions: ours.permissions.clone() })
}

fn read(file: &Path) -> io::Result<Option<Contents>> {
    match fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => Ok(Some(Contents { bytes: bytes?, permissions: file.metadata()?.permissions() })),
    }
}

fn write(file: &Path, contents: &Contents) -> io::Result<()> {
    // Python's bytecode cache and some builds of make tell versions apart only by whole seconds.
    let before = file.metadata().and_then(|file| file.modified()).unwrap_or(SystemTime::UNIX_EPOCH);
    let seconds = before.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |age| age.as_secs());
    let modified = SystemTime::now().max(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds + 1));

    file.parent().map_or(Ok(()), fs::create_dir_all)?;
    let temporary = temporary_name(file);
    let mut new = File::create(&temporary)?;
    new.set_permissions(contents.permissions.clone())?;
    new.write_all(&contents.bytes)?;
    new.set_modified(modified)?;
    new.sync_all()?;
    fs::rename(temporary, file)
}

/// It is always the same, so that one which a kill leaves behind can be found.
fn temporary_name(file: &Path) -> PathBuf {
    file.with_file_name(".vibe-trial.tmp")
}

fn write_list(path: &Path, list: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = atomic_write_file::AtomicWriteFile::open(path)?;
    file.write_all(list)?;
    file.commit()
}

/// A change may have thousands of files, and a second Ctrl-C has to work meanwhile.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, RepoError> + Send + 'static,
) -> Result<T, RepoError> {
    tokio::task::spawn_blocking(work).await.unwrap_or(Err(RepoError::Cancelled))
}
