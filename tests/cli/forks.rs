//! Checkpoints and forks.

use serde_json::json;

use crate::support::*;
use crate::{assert_has, assert_lacks, world};

#[test]
fn a_fork_starts_from_any_checkpoint_and_leaves_the_rest_alone() {
    let world = world();
    world.script_every_loop().run(&[], 0);
    let (parent, head) = (world.id(), world.sh("git rev-parse HEAD"));
    insta::assert_snapshot!(world.transcript(&[
        &["fork", "RUN"],
        &["fork", "RUN", "--at", "99"],
        &["fork", "RUN", "--at", "1"],
        &["list"]
    ]));
    assert_eq!(world.sh("git rev-parse HEAD"), head);

    for checkpoint in ["1", "2", "3", "4", "5", "6", "7"] {
        let on = world.sh("git branch --show-current");
        world.vibe(&["fork", &parent, "--at", checkpoint], 0);
        assert_eq!(world.sh("git branch --show-current"), on);
        world.resume(&[], 0);
        assert_eq!(
            world.sh(&format!("git diff {head} vibe/{}; git rev-parse vibe/{parent}", world.id())),
            head,
            "{checkpoint}"
        );
        assert_eq!(world.state()["forkedFrom"]["runId"], parent);
    }
}

#[test]
fn a_fork_s_agents_do_not_remember_what_came_after() {
    let world = world();
    world.run(&[], 0);
    world.vibe(&["fork", &world.id(), "--at", "1", "--role", "implementer:model=sonnet"], 0);
    assert_eq!(
        [&world.state()["tokensUsed"], &world.state()["forkedFrom"]["inheritedTokens"]],
        [&json!(2000); 2]
    );
    world.script("implement.2", appends("# Another way.")).resume(&[], 0);
    assert_has(&world.args("implement.2"), &["--model sonnet"]);
    assert_lacks(&world.args("implement.2"), &["--resume"]);
    assert_lacks(&world.sh("cat calc.sh"), &[DOUBLE]);
}

#[test]
fn a_fork_from_before_the_first_commit_starts_empty() {
    let world = world();
    world.sh("rm -rf .git; git init -qb main");
    world
        .script("implement.1", writes("echo 1 > first"))
        .script("implement.2", writes("echo 2 > second"))
        .run(&[], 0);
    world.vibe(&["fork", &world.id(), "--at", "1"], 0);
    world.resume(&[], 0);
    assert_eq!(world.sh("git ls-tree --name-only HEAD"), "second");
}

#[test]
fn a_fork_does_not_pretend_to_go_back_without_a_branch() {
    let world = world();
    world.run(&["--no-branch"], 0);
    assert_has(&world.vibe(&["fork", &world.id(), "--at", "1"], 1), &["git.useBranch=true"]);
    world.vibe(&["fork", &world.id(), "--at", "1", "--set", "git.useBranch=true"], 0);
    world.script("implement.2", appends("# Another way.")).resume(&[], 0);
    assert_lacks(&world.sh("cat calc.sh"), &[DOUBLE]);
}

#[test]
fn a_run_moves_to_another_branch_only_with_its_commits() {
    let world = world();
    world.run(&["--gate", "implemented=stop"], 2);
    world.sh("git switch -q main");
    assert_has(&world.resume(&["--no-branch"], 1), &["git merge"]);
    world.sh("git merge -q -");
    world.resume(&["--no-branch"], 0);
}

#[test]
fn a_fork_of_a_plan_keeps_the_changes_that_its_parent_carried() {
    let world = world();
    world.sh("echo '# Mine.' >> calc.sh");
    world.run(&["--allow-dirty"], 0);
    world.vibe(&["fork", &world.id(), "--at", "1"], 0);
    world.script("implement.2", appends("# Another way.")).resume(&[], 0);
    assert_eq!(world.sh("git show HEAD:calc.sh | tail -n 2"), "# Mine.\n# Another way.");
}
