//! What `merge`, `pr` and `discard` say.

use super::screen::{ACCENT, BOLD, CAUTION, PLAIN, Screen};
use crate::landing::Outcome;
use crate::landing::discard::{Branch, KeptBranch, Plan};
use crate::model::RunState;
use crate::repo::Version;
use crate::text::{self, units};

pub fn outcome(Outcome { news, warnings, next }: &Outcome) -> Screen {
    let mut screen = Screen::default();
    for sentence in news {
        screen.line(PLAIN, text::one_line(sentence));
    }
    for warning in warnings {
        screen.put(CAUTION, "  ! ").hanging(4, PLAIN, warning);
    }
    screen.rows("Next", ACCENT, next.iter().cloned());
    screen
}

pub fn discard_plan(state: &RunState, plan: &Plan) -> Screen {
    let Plan { branch, kept_branch, worktree, next_head, files, copies, .. } = plan;
    let (mut goes, mut yours, mut stays) = (Vec::new(), Vec::new(), Vec::new());
    if let Some(Branch { name, commits, added_later, landed_on, shared_with, .. }) = branch {
        goes.push(match commits {
            0 => format!("the branch {name}"),
            _ => format!("the branch {name}, with {}", units::count(*commits, "commit")),
        });
        yours.extend(listing("commits made since the run stopped", added_later));
        stays.extend(landed_on.iter().map(|onto| format!("what was merged into {onto}")));
        stays.extend(listing("its commits on other branches", shared_with));
    }
    if plan.has_users_edits && (branch.is_some() || !files.undone.is_empty()) {
        yours.push("the edits of yours that the run took in while it was stopped".into());
    }
    let worktree = worktree.iter().map(|dir| dir.display());
    goes.extend(worktree.map(|dir| format!("the worktree {dir}, with its ignored files")));
    goes.extend(listing("the run's uncommitted changes", &files.undone));
    goes.push("the run's records and refs".into());
    stays.extend(kept_branch.iter().map(|kept| match kept {
        KeptBranch::WithCommits { head, first, last } => {
            let revert = match first == last {
                true => last.short().to_owned(),
                false => format!("{}^..{}", first.short(), last.short()),
            };
            format!("its commits on {head}, which `git revert {revert}` undoes")
        }
        KeptBranch::Namesake(name) => format!("the branch {name}, which this run did not make"),
    }));
    stays.extend(listing("uncommitted changes from an unfinished turn", &plan.leftovers));

    let names = |files: &[(Vec<u8>, Version)]| {
        Vec::from_iter(files.iter().map(|(path, _)| String::from_utf8_lossy(path).into_owned()))
    };
    let restored = listing("your files, as they were before the run", &files.restored);
    let copied =
        listing("your earlier versions, which have no place now", &names(&files.set_aside))
            .into_iter()
            .chain(listing("what you had staged", &names(&files.staged)))
            .map(|what| format!("{what} (to {})", copies.display()));
    let mut screen = Screen::default();
    screen
        .line(BOLD, text::headline(&state.task, 100))
        .rows("Run", PLAIN, [state.id.to_string()])
        .rows("Removes", PLAIN, goes)
        .rows("Also", CAUTION, yours)
        .rows("Checkout", PLAIN, next_head.iter().map(|(head, _)| format!("goes to {head}")))
        .rows("Restores", PLAIN, restored)
        .rows("Copies", CAUTION, copied)
        .rows("Keeps", PLAIN, stays);
    screen
}

fn listing(what: &str, items: &[String]) -> Option<String> {
    (!items.is_empty()).then(|| format!("{what}: {}", text::some_of(items)))
}
