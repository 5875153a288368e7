//! `diff`, `resume --update`, `merge` and `discard` beside the git commands that they stand for.

use std::fs;
use std::time::Duration;

use crate::archive::store_runs;
use crate::overhead::{add_many_files, instant_world};
use crate::support::*;
use crate::{compare, middle, settle, shell, time};

const SAMPLES: usize = 3;
const DROP_REFS: &str =
    "git branch -qD $BRANCH; git update-ref -d refs/vibe/$ID/start; rm -r .vibe/runs/$ID";

pub fn against_git() {
    let large = instant_world();
    add_many_files(&large);
    measure(&large, "in 100,000 files");

    let crowded = instant_world();
    crowded.run(&[], 0);
    crowded.vibe(&["merge"], 0);
    store_runs(&crowded, 0..20_000, &crowded.read("state.json"));
    measure(&crowded, "beside 20,000 runs");
}

fn measure(world: &World, place: &str) {
    let switch = "git switch -q main";
    let cases: [(&str, &[&str], &[&str], String); 7] = [
        ("diff", &[], &["diff"], "git diff main $BRANCH".into()),
        ("update", &[], &["resume", "--update"], "git merge -q --no-edit main".into()),
        ("merge", &[], &["merge"], format!("{switch}; git merge -q $BRANCH")),
        (
            "merge --squash",
            &[],
            &["merge", "--squash"],
            format!("{switch}; git merge -q --squash $BRANCH; git commit -qm Change"),
        ),
        ("merge of a worktree", &["--worktree"], &["merge"], "git merge -q $BRANCH".into()),
        ("discard", &[], &["discard", "--yes"], format!("{switch}; {DROP_REFS}")),
        (
            "discard of a worktree",
            &["--worktree"],
            &["discard", "--yes"],
            format!("git worktree remove $ID; {DROP_REFS}"),
        ),
    ];
    for (case, (what, flags, command, by_hand)) in cases.into_iter().enumerate() {
        let pair = |sample: usize| -> (Duration, Duration) {
            let finished_run = |name: &str| finished_run(world, name, flags, what == "update");
            let name = format!("ours{case}x{sample}");
            finished_run(&name);
            let ours = time(world.vibe_command(&[command, &[&name]].concat()));
            let id = finished_run(&format!("hand{case}x{sample}"));
            (ours, time(shell(world, &format!("ID={id} BRANCH=vibe/{id}; {by_hand}"))))
        };
        let (ours, by_hand) = (0..SAMPLES).map(pair).unzip();
        compare(&format!("{what} {place}"), middle(ours), "git", middle(by_hand));
    }
}

/// Makes a run from main, and returns its id.
fn finished_run(world: &World, name: &str, flags: &[&str], main_moves_on: bool) -> String {
    world.sh("git switch -q main; $VIBE clean");
    world.script("implementer", appends(&format!("# {name}")));
    world.vibe(&[&["run", name, "--skip-probe"], flags].concat(), 0);
    if main_moves_on {
        world.sh("git switch -q main");
        world.commit(&format!("{name}.txt"), name).sh("git switch -q -");
    }
    // Files as young as the index would be read again by every status.
    world.sh(&format!(
        "sleep 1.1; git status -s; cd {WORKTREES}/*/* 2> /dev/null || :; git status -s"
    ));
    settle(world);
    let runs = fs::read_dir(world.repo.join(".vibe/runs")).unwrap();
    let mut ids = runs.map(|run| run.unwrap().file_name().into_string().unwrap());
    ids.find(|id| id.ends_with(name)).unwrap()
}
