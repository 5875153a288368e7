//! Reads the files that people edit.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::units;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read {name}: {cause}")]
    Io { name: String, cause: io::Error },
    #[error("{name} is larger than the limit of {}; shorten it", units::bytes(*limit))]
    TooLarge { name: String, limit: u64 },
    #[error("{name} is not UTF-8 text, nor UTF-16 with a byte order mark; save it as UTF-8")]
    NotText { name: String },
}

/// The text of `path`, with `\n` line ends.
pub fn read(path: &Path, limit: u64) -> Result<String, ReadError> {
    let name = path.display().to_string();
    match File::open(path) {
        Ok(file) => read_from(file, name, limit),
        Err(cause) => Err(ReadError::Io { name, cause }),
    }
}

/// For a file that vibe looks for by itself. A missing one is `None`, and anything but a regular
/// file is refused: opening a named pipe would wait for a writer that may never come.
pub fn read_if_present(path: &Path, limit: u64) -> Result<Option<String>, ReadError> {
    if path.exists() && !path.is_file() {
        let cause = io::Error::other("it is not a regular file");
        return Err(ReadError::Io { name: path.display().to_string(), cause });
    }
    match read(path, limit) {
        Err(ReadError::Io { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// For optional files of other tools, where one that cannot be read is treated as absent.
pub fn read_or_empty(path: &Path, limit: u64) -> String {
    read_if_present(path, limit).ok().flatten().unwrap_or_default()
}

pub fn read_from(source: impl Read, name: String, limit: u64) -> Result<String, ReadError> {
    let mut bytes = Vec::new();
    if let Err(cause) = source.take(limit + 1).read_to_end(&mut bytes) {
        return Err(ReadError::Io { name, cause });
    }
    if bytes.len() as u64 > limit {
        return Err(ReadError::TooLarge { name, limit });
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed || text.contains('\0') {
        return Err(ReadError::NotText { name });
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Whether package managers install into a folder of this name.
pub fn is_dependency_folder(path: &str) -> bool {
    const NAMES: &str = "node_modules bower_components jspm_packages .pnpm-store .venv venv .tox \
        .nox site-packages __pypackages__ Pods .terraform elm-stuff";
    NAMES.split(' ').any(|name| path.rsplit('/').next() == Some(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(bytes: &[u8]) -> Result<String, String> {
        read_from(bytes, "notes.md".into(), 16).map_err(|error| error.to_string())
    }

    #[test]
    fn every_editor_gives_the_same_text() {
        assert_eq!(decode(b"\xc3\xa9\n").unwrap(), "é\n");
        assert_eq!(decode(b"\xef\xbb\xbf\xc3\xa9\r\n").unwrap(), "é\n");
        assert_eq!(decode(b"\xff\xfe\xe9\0\r\0\n\0").unwrap(), "é\n");
        assert_eq!(decode(b"\xfe\xff\0\xe9\0\n").unwrap(), "é\n");
    }

    #[test]
    fn what_cannot_be_read_is_named() {
        assert!(decode(b"caf\xe9").unwrap_err().contains("notes.md is not UTF-8"));
        assert!(decode(b"a\0b\0").unwrap_err().contains("notes.md is not UTF-8"));
        assert!(decode(&[b'a'; 17]).unwrap_err().contains("limit of 16 B"));
    }
}
