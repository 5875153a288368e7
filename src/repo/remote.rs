//! Pushes a branch. Only `vibe pr` does so.

use super::{Repo, RepoError};
use crate::model::ObjectId;
use crate::process;

impl Repo {
    /// The remote that git would push `branch` to. One that follows none goes where `base` does.
    pub fn push_remote(&self, branch: &str, base: Option<&str>) -> Option<String> {
        let (config, remotes) = (self.reader.config().ok()?, self.reader.remotes().ok()?);
        let remotes = Vec::from_iter(remotes.iter_bytes().map(String::from_utf8_lossy));
        let keys = [format!("branch.{branch}.pushRemote"), "remote.pushDefault".into()];
        let chosen = keys.into_iter().filter_map(|key| config.get_string(&key).ok());
        let followed = [branch].into_iter().chain(base).filter_map(|it| self.remote_of(it));
        let only = remotes.first().filter(|_| remotes.len() == 1).map(ToString::to_string);
        let mut names = chosen.chain(followed).chain(["origin".into()]).chain(only);
        names.find(|name| remotes.iter().any(|remote| remote == name))
    }

    /// The remote that `branch` follows.
    pub fn remote_of(&self, branch: &str) -> Option<String> {
        self.reader.config().ok()?.get_string(&format!("branch.{branch}.remote")).ok()
    }

    /// The account in an address such as `git@host:account/project` or `https://host/account/project`.
    pub fn account_of(&self, remote: &str) -> Option<String> {
        let url = self.reader.config().ok()?.get_string(&format!("remote.{remote}.url")).ok()?;
        let account = url.trim_end_matches('/').rsplit(['/', ':']).nth(1)?;
        url.contains(':').then(|| account.to_owned())
    }

    /// Pushes with the user's terminal, since git may ask for a password. It replaces the remote's
    /// commits only if they still end at `over`. Returns whether git succeeded.
    pub async fn push(
        &self,
        remote: &str,
        branch: &str,
        over: Option<&ObjectId>,
    ) -> Result<bool, RepoError> {
        let name = format!("refs/heads/{branch}");
        let git = self.launcher.command(process::locate("git")?).dir(&self.root);
        let git = git.args(["push", "--quiet", "--no-follow-tags"]);
        let git = git.args(self.remote_of(branch).is_none().then_some("--set-upstream"));
        let git = git.args(over.map(|commit| format!("--force-with-lease={name}:{commit}")));
        Ok(git.args(["--", remote, &format!("{name}:{name}")]).interactive().await?.success())
    }
}
