//! A user's machine in miniature: a home, a small repository, and scripted agents.

#![allow(dead_code, reason = "each test binary uses its own share of this")]

pub mod script;

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

pub use script::*;
use serde_json::{Value, json};
use tempfile::TempDir;

pub const TASK: &str = "Add a double function";
pub const DOUBLE: &str = "double() { echo $(($1 * 2)); }";
/// For a shell. It has a folder for each project, and in that one for each run.
pub const WORKTREES: &str = "~/.local/state/vibe/worktrees";

pub struct World {
    _dir: TempDir,
    pub root: PathBuf,
    pub repo: PathBuf,
    vibe: PathBuf,
    environment: Vec<(String, OsString)>,
}

pub fn source(path: &str) -> PathBuf {
    PathBuf::from(
        std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into()),
    )
    .join(path)
}

impl World {
    /// The calculator project, with agents that get it right first time.
    pub fn with_binary(vibe: impl Into<PathBuf>, parent: &Path) -> Self {
        let dir = TempDir::with_prefix_in("vibe-", parent).unwrap();
        let root = dir.path().canonicalize().unwrap();
        for name in ["bin", "home", "repo", "script", "seen", "sessions"] {
            fs::create_dir(root.join(name)).unwrap();
        }
        let mut world = Self {
            _dir: dir,
            repo: root.join("repo"),
            root,
            vibe: vibe.into(),
            environment: Vec::new(),
        };
        // The agents are named outright, so that no real one on PATH is ever reached.
        for (cli, variable) in [("claude", "VIBE_CLAUDE_BIN"), ("codex", "VIBE_CODEX_BIN")] {
            let path = world.root.join("bin").join(cli);
            symlink(source("tests/support/agent.sh"), &path).unwrap();
            world.set_env(variable, path);
        }
        // No test may depend on this machine's sandbox, or keep it awake.
        for variable in ["VIBE_BWRAP_BIN", "VIBE_SYSTEMD_INHIBIT_BIN", "VIBE_CAFFEINATE_BIN"] {
            world.set_env(variable, "true");
        }
        world.set_env("PATH", std::env::var_os("PATH").unwrap());
        world.set_env("HOME", world.root.join("home"));
        world.set_env("STAGE", world.root.clone());
        world.set_env("GIT_CEILING_DIRECTORIES", world.root.clone());
        for (name, value) in [("TZ", "UTC"), ("LC_ALL", "C"), ("GIT_CONFIG_NOSYSTEM", "1")] {
            world.set_env(name, value);
        }
        let git_config = "[user]\nname = User\nemail = user@example.invalid\n[protocol \"file\"]\nallow = always\n";
        fs::write(world.root.join("home/.gitconfig"), git_config).unwrap();
        world.sh(&format!(
            "cp {}/* . && git init -qb main && git add . && git commit -qm Start",
            quoted(source("fixtures/calculator").to_str().unwrap())
        ));

        world
            .script("planner", plan("Add double to calc.sh.", &[]))
            .script("answerer", answers(&[Some("yes")]))
            .script("implementer", appends(DOUBLE))
            .script("files", lists(&[]))
            .script("compactor", says("calc.sh holds the functions."));
        for judge in ["critic", "reviewer", "auditor"] {
            world.script(judge, verdict(&[]));
        }
        world
    }

    pub fn set_env(&mut self, name: &str, value: impl Into<OsString>) {
        self.environment.push((name.into(), value.into()));
    }

    /// `name` is a role, a label, `<label>.<attempt>`, or `<cli>.<first argument>` for a probe.
    pub fn script(&self, name: &str, turn: Turn) -> &Self {
        fs::write(self.root.join("script").join(name), turn.0).unwrap();
        self
    }

    /// Commits these config sections over the project's own.
    pub fn configure(&self, sections: Value) -> &Self {
        let mut config = json!({"verify": {"command": "sh test_calc.sh"}});
        config.as_object_mut().unwrap().extend(sections.as_object().unwrap().clone());
        self.commit("vibe.config.json", config.to_string())
    }

    pub fn commit(&self, path: &str, contents: impl AsRef<[u8]>) -> &Self {
        self.write(path, contents);
        self.sh(&format!("git add -- {} && git commit -qm 'Set up'", quoted(path)));
        self
    }

    /// Adds `library`, which has one file, `v`.
    pub fn with_a_submodule(&self) -> &Self {
        self.sh("git init -q ../library; (cd ../library; touch v; git add v; git commit -qm One)");
        self.sh("git submodule -q add ../library; git commit -qm Submodule");
        self
    }

    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.repo.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// Written by a shell: a file that this process held open could not be run while other tests fork.
    pub fn write_program(&self, path: &str, body: &str) {
        self.sh(&format!(
            "printf '%s\\n' '#!/bin/sh' {} > {path} && chmod +x {path}",
            quoted(body)
        ));
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .env_clear()
            .envs(self.environment.clone())
            .env("VIBE", &self.vibe)
            .current_dir(&self.repo)
            .stdin(Stdio::null());
        command
    }

    /// Runs a shell script that has to succeed. `$VIBE` is the binary.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let output = self.command("sh").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}\n{}", both_streams(&output));
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    pub fn vibe_command(&self, args: &[&str]) -> Command {
        let mut command = self.command(&self.vibe);
        command.args(args);
        command
    }

    pub fn start(&self, args: &[&str]) -> Child {
        self.vibe_command(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// Runs vibe, checks its exit code, and returns what it printed.
    #[track_caller]
    pub fn vibe(&self, args: &[&str], exit: i32) -> String {
        finish(self.start(args), exit)
    }

    #[track_caller]
    pub fn run(&self, flags: &[&str], exit: i32) -> String {
        self.vibe(&[&["run", TASK], flags].concat(), exit)
    }

    #[track_caller]
    pub fn resume(&self, flags: &[&str], exit: i32) -> String {
        self.vibe(&[&["resume", &self.id()], flags].concat(), exit)
    }

    /// The directories of the runs, oldest first.
    pub fn runs(&self) -> Vec<PathBuf> {
        let dirs = fs::read_dir(self.repo.join(".vibe/runs"))
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().path());
        let mut dirs: Vec<PathBuf> = dirs.filter(|dir| dir.join("state.json").exists()).collect();
        let state = |dir: &PathBuf| {
            serde_json::from_slice::<Value>(&fs::read(dir.join("state.json")).unwrap())
                .unwrap_or_default()
        };
        dirs.sort_by_cached_key(|dir| state(dir)["createdAt"].to_string());
        dirs
    }

    pub fn dir(&self) -> PathBuf {
        self.runs().pop().expect("a run")
    }

    pub fn id(&self) -> String {
        self.dir().file_name().unwrap().to_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn read(&self, artifact: &str) -> String {
        fs::read_to_string(self.dir().join(artifact))
            .unwrap_or_else(|error| panic!("{artifact}: {error}"))
    }

    pub fn json(&self, artifact: &str) -> Value {
        serde_json::from_str(&self.read(artifact)).unwrap()
    }

    pub fn state(&self) -> Value {
        self.json("state.json")
    }

    /// The labels of the turns that have started, with spaces between.
    pub fn turns(&self) -> String {
        self.log("started").join(" ")
    }

    pub fn log(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.root.join(name))
            .unwrap_or_default()
            .lines()
            .map(str::to_owned)
            .collect()
    }

    /// `turn` is a label, or `<label>.<attempt>`.
    #[track_caller]
    pub fn prompt(&self, turn: &str) -> String {
        self.seen(turn, "prompt")
    }

    /// The turn's command line, with spaces between the arguments.
    #[track_caller]
    pub fn args(&self, turn: &str) -> String {
        self.seen(turn, "args").replace('\n', " ")
    }

    #[track_caller]
    fn seen(&self, turn: &str, what: &str) -> String {
        let attempt = if turn.contains('.') { "" } else { ".1" };
        fs::read_to_string(self.root.join(format!("seen/{turn}{attempt}.{what}")))
            .unwrap_or_else(|_| panic!("no {turn} in: {}", self.turns()))
    }

    /// Waits until a script has made this file under `$STAGE`.
    #[track_caller]
    pub fn await_file(&self, name: &str) {
        until(|| self.root.join(name).exists());
    }

    /// A run that goes round every loop once.
    pub fn script_every_loop(&self) -> &Self {
        let broken = "add() { echo 0; }";
        self.script(
            "plan",
            plan("Add double to calc.sh.", &[question("Should it take negative numbers?", true)]),
        )
        .script(
            "critique-0",
            verdict(&[finding("P0", "ignores-zero"), finding("P2", "vague-wording")]),
        )
        .script("revise-1", plan("Add double to calc.sh, for zero too.", &[]))
        .script("implement", appends(broken))
        .script(
            "verify-fix-1",
            writes(&format!("git show main:calc.sh > calc.sh; echo {} >> calc.sh", quoted(DOUBLE))),
        )
        .script("review-0", verdict(&[finding("P0", "undocumented-function")]))
        .script("fix-1", appends("# Doubles a number."))
        .script("review-1", verdict(&[finding("P1", "one-loose-end"), finding("P3", "a-nit")]))
        .script("final-fix-2", appends("# Ties the loose end."))
        .script("review-2", verdict(&[finding("P1", "one-loose-end")]))
    }

    /// Checks the end of [`Self::script_every_loop`], however often it was interrupted.
    #[track_caller]
    pub fn assert_every_loop_ran_once(&self, context: &str) {
        let mut finished = self.log("finished");
        finished.sort();
        assert!(
            finished.windows(2).all(|pair| pair[0] != pair[1]),
            "{context}: a finished turn was taken again: {finished:?}"
        );
        let git =
            |rest: &str| self.sh(&format!("cd {WORKTREES}/*/* 2> /dev/null || :; git {rest}"));
        assert_eq!(git("rev-list --count main..HEAD"), "4", "{context}: {}", git("log --oneline"));
        let added = git("diff -U0 main HEAD -- calc.sh | tail -n +6");
        assert_eq!(
            added,
            format!("+{DOUBLE}\n+# Doubles a number.\n+# Ties the loose end."),
            "{context}"
        );
        assert_eq!(git("status --porcelain"), "", "{context}");
        assert_eq!(self.state()["status"], "done", "{context}");
        let mut checkpoints = 0;
        for name in fs::read_dir(self.dir())
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        {
            checkpoints += usize::from(name.starts_with("checkpoint-"));
            assert!(!name.ends_with(".json") || !self.json(&name).is_null(), "{context}: {name}");
        }
        assert_eq!(checkpoints, 7, "{context}");
    }
}

#[track_caller]
pub fn finish(vibe: Child, exit: i32) -> String {
    let output = vibe.wait_with_output().unwrap();
    let text = both_streams(&output);
    assert_eq!(output.status.code(), Some(exit), "{text}");
    text
}

pub fn both_streams(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}

/// The limit is only there to end a test that would otherwise hang.
#[track_caller]
pub fn until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "the condition never came true");
        std::thread::sleep(Duration::from_millis(10));
    }
}
