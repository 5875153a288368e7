//! Hides the user's untracked files from a hook's `git add -A`.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::{Entry, Repo, RepoError, io_error};

impl Repo {
    /// The options under which git, and every git that its hooks run, ignores `files` too.
    pub(super) fn hide(
        &self,
        files: &[&Entry],
        rules_file: &Path,
    ) -> Result<Vec<OsString>, RepoError> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let config_home = (std::env::var_os("XDG_CONFIG_HOME").filter(|dir| !dir.is_empty()))
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".config")));
        let own_rules = (self.reader.config()?.get_path("core.excludesFile").ok())
            .or_else(|| Some(config_home?.join("git/ignore")));
        let mut rules =
            own_rules.and_then(|path| fs::read(self.root.join(path)).ok()).unwrap_or_default();
        for file in files {
            rules.extend(b"\n/");
            for &byte in &file.path {
                match byte {
                    b'\n' | b'\r' => rules.push(b'?'),
                    b'*' | b'?' | b'[' | b'\\' | b' ' => rules.extend([b'\\', byte]),
                    _ => rules.push(byte),
                }
            }
        }
        fs::write(rules_file, rules).map_err(io_error(rules_file))?;
        let mut setting = OsString::from("core.excludesFile=");
        setting.push(rules_file);
        Ok(vec!["-c".into(), setting])
    }
}
