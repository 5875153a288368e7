//! What a new worktree is given, so that its gates work and test its own code.

use serde_json::json;

use crate::support::*;
use crate::{assert_has, assert_lacks, world, world_without_trials};

/// A world in which `tools` are stand-ins that log their calls to `installs` and then do `body`.
fn with_tools(tools: &[&str], body: &str) -> World {
    let mut world = world_without_trials();
    for tool in tools {
        let log = format!(r#"echo "${{PWD##*/}}: {tool} $*" >> "$STAGE/installs""#);
        world.write_program(&format!("../bin/{tool}"), &format!("{log}; {body}"));
    }
    world.set_env("PATH", world.sh("echo $STAGE/bin:$PATH"));
    world
}

fn gate(command: &str) -> serde_json::Value {
    json!({"verify": {"command": command, "runs": 1}})
}

fn changed_files(world: &World) -> String {
    world.sh(&format!("git diff --name-only main vibe/{}", world.id()))
}

#[test]
fn lock_files_are_installed_once_and_nothing_installed_is_committed() {
    let world = with_tools(&["npm", "uv"], "mkdir -p node_modules; touch node_modules/index.js");
    for file in ["package.json", "package-lock.json", "api/pyproject.toml", "api/uv.lock"] {
        world.commit(file, "{}");
    }
    world.configure(gate("test -f node_modules/index.js"));
    world.write_program(".git/hooks/pre-commit", "git add -A");
    let output = world.run(&["--worktree", "--gate", "implemented=stop"], 2);
    assert_has(&output, &["dependencies: npm ci", "dependencies in api: uv sync --frozen"]);
    world.resume(&[], 0);
    let id = world.id();
    assert_eq!(world.log("installs"), [&format!("{id}: npm ci"), "api: uv sync --frozen"]);
    assert_eq!(changed_files(&world), "calc.sh");
    assert_has(&world.vibe(&["clean"], 0), &["Removed"]);
}

#[test]
fn a_failed_install_stops_the_run_only_if_a_lock_file_asks_for_it() {
    let world = with_tools(&["npm"], "seq 500; echo 'No such version.'; exit 1");
    world.commit("package.json", r#"{"dependencies": {"left-pad": "9"}}"#);
    let output = world.run(&["--worktree"], 0);
    assert_has(&output, &["`npm install --no-package-lock` failed", "No such version."]);

    let output = world.commit("package-lock.json", "{}").run(&["--worktree"], 6);
    assert_has(&output, &["`npm ci` failed", "No such version.", "git.worktreeCommand"]);
    world.resume(&["--set", "git.worktreeCommand=touch ready"], 0);
    assert_eq!(world.log("installs").len(), 2);
}

#[test]
fn an_install_that_is_interrupted_or_killed_is_done_again() {
    for (signal, exit) in [("INT", Some(130)), ("KILL", None)] {
        let world = with_tools(&["npm"], "if mkdir $STAGE/installing; then sleep 300; fi");
        world.commit("package.json", r#"{"workspaces": []}"#);
        let mut vibe = world.start(&["run", TASK, "--worktree"]);
        world.await_file("installing");
        world.sh(&format!("kill -{signal} {}", vibe.id()));
        assert_eq!(vibe.wait().unwrap().code(), exit);
        world.resume(&[], 0);
        assert_eq!(world.log("installs").len(), 2);
    }
}

#[test]
fn the_command_is_told_where_it_is() {
    let world = world();
    let command = |command: &str| json!({"git": {"worktreeCommand": command}});
    let output = world.configure(command("cp ../../../calc.sh copy")).run(&["--worktree"], 6);
    assert_has(&output, &["git.worktreeCommand failed", "$VIBE_REPO"]);
    world.configure(command("echo $VIBE_REPO $VIBE_WORKTREE $VIBE_BRANCH > $STAGE/told"));
    world.run(&["--worktree"], 0);
    let expected = world.sh(&format!("echo $PWD {WORKTREES}/*/{id} vibe/{id}", id = world.id()));
    assert_eq!(world.log("told"), [expected]);
}

#[test]
fn only_listed_files_that_both_sides_ignore_are_copied() {
    let world = world();
    world.configure(json!({"git": {"worktreeCommand": "test -f .env"}}));
    world.commit(".gitignore", ".env*\nlocal/\n.venv/\nunlisted\n");
    world.commit(".worktreeinclude", ".env*\n*.json\nlocal/\n.venv/\n.vibe/\ndraft\nnew-rule\n");
    world.sh("mkdir -p local/deep .venv; echo new-rule >> .gitignore; echo outside > ../shared
        touch .env 'local/deep/a b' .venv/pyvenv.cfg unlisted draft new-rule
        ln -s ../shared .env.shared; ln -s $PWD/calc.sh local/calc");
    let output = world.run(&["--worktree"], 0);
    assert_has(&output, &["Copied 4 files", "does not ignore them: new-rule."]);
    let inside = |script: &str| world.sh(&format!("cd {WORKTREES}/*/*; {script}"));
    assert_eq!(inside("git ls-files --others"), ".env\n.env.shared\nlocal/calc\nlocal/deep/a b");
    assert_has(&inside("cat .env.shared local/calc"), &["outside", DOUBLE]);
}

#[test]
fn hooks_under_an_ignored_relative_path_run_and_others_are_warned_of() {
    let world = world();
    world.commit(".husky/pre-commit", "pwd -P >> $STAGE/hooked");
    world.write(".husky/_/.gitignore", "*");
    world.write_program(".husky/_/pre-commit", r#"sh "$(dirname "$0")/../pre-commit""#);
    world.sh("git config core.hooksPath .husky/_");
    world.run(&["--worktree"], 0);
    assert_eq!(world.log("hooked"), [world.sh(&format!("echo {WORKTREES}/*/*"))]);
    assert_eq!(changed_files(&world), "calc.sh");

    for path in [".git/hooks", "../bin"] {
        world.sh(&format!("mkdir -p {path}; git config core.hooksPath {path}"));
        assert_has(&world.run(&["--worktree"], 0), &[&format!("hooks in {path} will not run")]);
    }
}

#[test]
fn nothing_in_a_worktree_is_led_to_the_code_of_the_main_checkout() {
    for (venv, is_dropped) in [("repo/env", true), ("editable", true), ("unrelated", false)] {
        let mut world = world_without_trials();
        let show = "echo $VIRTUAL_ENV, $PYTHONPATH, $NODE_PATH, $PATH >> $STAGE/environments";
        let mut config = gate(show);
        config["git"] = json!({"worktreeCommand": show});
        world.commit("src/module.py", "").configure(config);
        world.write_program(".git/hooks/pre-commit", show);
        world.script("implement", appends(DOUBLE).doing(show));
        world.write("../editable/lib/python3/site-packages/calc.pth", world.sh("echo $PWD/src"));
        world.write("../unrelated/lib/python3/site-packages/x.pth", world.sh("echo $PWD-two"));
        world.write(format!("../{venv}/pyvenv.cfg"), "");
        world.sh(&format!("mkdir -p ../{venv}/bin node_modules/.bin tools"));
        let path = format!("echo $STAGE/{venv}/bin:$PWD/node_modules/.bin:$PWD/tools:$PATH");
        world.set_env("PATH", world.sh(&path));
        world.set_env("VIRTUAL_ENV", world.root.join(venv));
        world.set_env("PYTHONPATH", world.repo.join("src"));
        world.set_env("NODE_PATH", world.repo.join("node_modules"));
        world.run(&["--worktree"], 0);

        let own_source = world.sh(&format!("echo {WORKTREES}/*/*/src"));
        assert_eq!(world.log("environments").len(), 4);
        for seen in world.log("environments") {
            assert_has(&seen, &[&format!(", {own_source}, , "), "/repo/tools:"]);
            assert_lacks(&seen, &["/repo/node_modules"]);
            let mentions = seen.matches(&*world.root.join(venv).to_string_lossy()).count();
            assert_eq!(mentions, if is_dropped { 0 } else { 2 }, "{seen}");
        }
    }
}

#[test]
fn a_python_project_with_no_lock_file_gets_an_environment_of_its_own() {
    let python = r#"case "$1 $2" in
        "-B -c") echo "{\"editable\": [\"$STAGE/repo\", \"$STAGE\"], \"has_pytest\": true}" ;;
        "-m venv") mkdir -p $3/bin; touch $3/pyvenv.cfg; ln -s $STAGE/bin/python $3/bin ;;
    esac"#;
    let world = with_tools(&["python"], python);
    world.commit("pyproject.toml", "[project]").commit("requirements-dev.txt", "");
    world.configure(gate("echo $VIRTUAL_ENV $(command -v python) > $STAGE/used"));
    world.sh("python -m venv venv");
    world.run(&["--worktree"], 0);
    let install = "pip install -r requirements-dev.txt -e .[dev,test,tests,testing] pytest";
    assert_has(&world.log("installs").pop().unwrap(), &[install]);
    let own = world.sh(&format!("echo {WORKTREES}/*/*/venv"));
    assert_eq!(world.log("used"), [format!("{own} {own}/bin/python")]);
    assert_eq!(changed_files(&world), "calc.sh");
}
