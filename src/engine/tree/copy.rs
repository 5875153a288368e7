//! Copies the code as it was at the start, for the plan's judges to read while a draft is written.

use std::fs;

use crate::agents::LOCAL_FILES;
use crate::engine::job::Job;
use crate::model::{Exit, Stop};
use crate::workflow::StepResult;

pub async fn copy(job: &Job<'_>) -> Result<StepResult, Stop> {
    let (state, repo, copy) = (&job.state, job.repo()?, job.context.copy());
    let Some(work) = &state.work else { return Ok(StepResult::Cancelled) };
    // The kept start has the user's untracked files too, which the task may speak of. A fork has
    // kept its own start, with the draft in it.
    let start = repo.commit_named(&job.own_ref("start"))?.filter(|_| state.forked_from.is_none());
    let tree = repo.tree_of(Some(start.as_ref().unwrap_or(&work.base)))?;
    let cannot = |problem: String| {
        let advice = "Make room there, or set TMPDIR to another folder, then resume.";
        Exit::Precondition
            .because(format!("The code cannot be copied for the critic: {problem}. {advice}"))
    };
    copy.create().await.map_err(cannot)?;
    let copying = repo.copy_to(copy.path(), &tree, state.checkout.base_sha.as_ref()).await;
    copying.map_err(|error| cannot(format!("{error}, in {}", copy.path().display())))?;
    for name in LOCAL_FILES.iter().filter(|name| job.dir.join(name).is_file()) {
        let path = copy.path().join(name);
        let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
        // A file that is tracked is there already, as it was at the start.
        if path.symlink_metadata().is_err() {
            let copied = folder.and_then(|()| fs::copy(job.dir.join(name), &path));
            copied.map_err(|error| cannot(format!("{}: {error}", path.display())))?;
        }
    }
    Ok(StepResult::Copied)
}
