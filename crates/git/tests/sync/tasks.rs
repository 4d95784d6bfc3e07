//! Reviewing a task, landing it and removing it.

use cofferdam_diagnostic::Diagnose;
use cofferdam_git::{Merged, Method, Repository, Task, TaskError};

use crate::world::World;

/// All that a refusal must leave as it was, on both sides.
const STATE: &str = r#"git for-each-ref; for top in . "$T"; do
    git -C "$top" ls-files --stage; (cd "$top"; find . -name .git -prune -o -type f -exec cksum {} + | sort); done"#;

/// `work` is the main checkout, and `$T` the worktree that was made for the branch `job`.
struct Site {
    world: World,
    made: Repository,
}

impl Site {
    fn new(before: &str) -> Self {
        Self::from(before, None)
    }

    fn from(before: &str, from: Option<&str>) -> Self {
        let world = World::new(&format!("create work; cd work; {before}"));
        let folder = world.scratch.path("made");
        let made = world
            .repository()
            .ensure_worktree("job", from, &folder, &[]);
        Self {
            made: made.unwrap().0,
            world,
        }
    }

    #[track_caller]
    fn main(&self, script: &str) -> String {
        self.world
            .host(&format!("T={}\n{script}", self.made.worktree().display()))
    }

    #[track_caller]
    fn job(&self, script: &str) -> String {
        self.main(&format!("cd $T; {script}"))
    }

    fn task(&self) -> Task {
        Task::open(&self.made, &self.world.scratch.path("shared"), None).unwrap()
    }

    fn changed(&self) -> Vec<String> {
        self.task()
            .diff()
            .unwrap()
            .files
            .into_iter()
            .map(|it| it.path)
            .collect()
    }

    fn merge(&self, method: Method) -> Result<Merged, TaskError> {
        let task = self.task();
        let landing = task.plan_landing(method, None)?;
        landing.apply()?;
        Ok(landing.outcome)
    }

    #[track_caller]
    fn refuses(&self, method: Method, code: &str, named: &str) {
        let before = self.main(STATE);
        let error = self.merge(method).unwrap_err();
        assert!(
            error.code() == code && error.to_string().contains(named),
            "{error}"
        );
        assert_eq!(self.main(STATE), before);
    }

    fn remove(&self, discard: bool) -> Result<Option<String>, TaskError> {
        Ok(self
            .task()
            .remove(&self.world.scratch.path("made"), discard, "box")?
            .saved)
    }
}

#[test]
fn a_diff_has_all_since_the_base_and_changes_nothing() {
    let site = Site::new("save gone; save .gitignore ignored");
    site.job("save committed; echo more >>README; rm gone; touch ignored; echo 1 >staged; git add staged; echo 1 >.envrc; echo 1 >\"$(printf 'caf\\351')\"");
    site.main("save later");
    let whole = format!("{STATE}; find .git -type f -exec cksum {{}} + | sort");
    let before = site.main(&whole);
    let diff = site.task().diff().unwrap();
    assert_eq!(site.main(&whole), before);
    let listed = Vec::from_iter(
        diff.files
            .iter()
            .map(|it| (it.path.as_str(), it.host_may_run)),
    );
    let wanted = [
        ".envrc",
        "README",
        "caf\u{fffd}",
        "committed",
        "gone",
        "staged",
    ];
    assert_eq!(listed, wanted.map(|path| (path, path == ".envrc")));
    site.world.scratch.write("patch", &diff.patch);
    assert_eq!(
        site.main("git apply ../patch; cat README committed"),
        "README\nmore\ncommitted"
    );
    let progress = site.task().progress().unwrap();
    assert_eq!((progress.ahead, progress.uncommitted), (Some(1), 5));
}

#[test]
fn looking_runs_nothing_that_the_task_planted_or_selects() {
    let site = Site::new(
        "git config filter.own.clean 'sh ./tool'; git config diff.own.textconv 'sh ./tool'",
    );
    site.job(
        r#"printf '#!/bin/sh\ntouch %s; cat "$@"\n' "$T/../ran" >tool; chmod +x tool; create inner
        git -C inner config core.fsmonitor "$T/tool"; git add inner 2>/dev/null; git commit -qm inner
        printf 'README filter=own diff=own\ntool -diff\n' >.gitattributes; echo readme >README; rm -f ../ran"#,
    );
    let patch = String::from_utf8(site.task().diff().unwrap().patch).unwrap();
    assert!(
        patch.contains("+readme") && patch.contains("+touch"),
        "{patch}"
    );
    site.task().progress().unwrap();
    site.merge(Method::Merge).unwrap_err();
    site.job("test ! -e ../ran; git diff >/dev/null 2>&1; test -e ../ran");
}

#[test]
fn each_method_lands_in_the_checkout_and_again_after_more_work() {
    let shapes = [
        (Method::Merge, "Merge branch 'job' into main by Host"),
        (Method::Squash, "job by Host"),
        (Method::Rebase, "b by Agent"),
    ];
    for (method, top) in shapes {
        let site = Site::new("save mine");
        site.job("export GIT_AUTHOR_NAME=Agent; save a; save b");
        site.main("save later; echo uncommitted >mine");
        let merged = site.merge(method).unwrap();
        assert_eq!((merged.into.as_str(), merged.commits), ("main", 2));
        assert_eq!(site.main("git log -1 --format='%s by %an'"), top);
        assert_eq!(
            site.main("cat a b later mine; git status --short"),
            "a\nb\nlater\nuncommitted\n M mine"
        );
        assert_eq!(
            (site.changed().len(), site.task().progress().unwrap().ahead),
            (0, Some(0))
        );
        assert_eq!(site.merge(method).unwrap().commits, 0);

        site.job("save a again");
        assert_eq!(site.changed(), ["a"]);
        assert_eq!(site.merge(method).unwrap().commits, 1);
        assert_eq!(site.remove(false).unwrap(), None);
        assert_eq!(
            site.main("cat a; git branch; test ! -e $T"),
            "again\n* main"
        );
        site.world.assert_sound();
    }
}

#[test]
fn it_lands_where_it_started_though_that_is_checked_out_nowhere() {
    let site = Site::from(
        "git switch -qc release; save old; git switch -q main",
        Some("release"),
    );
    site.job("save fix");
    assert_eq!(site.changed(), ["fix"]);
    assert_eq!(site.merge(Method::Merge).unwrap().checkout, None);
    assert_eq!(
        site.main("git log -1 --format=%s release; ls"),
        "fix\nREADME"
    );
}

#[test]
fn a_merge_that_cannot_be_made_changes_nothing() {
    let site = Site::new("save .gitignore local");
    site.job("save shared one; touch forgotten");
    site.refuses(Method::Merge, "uncommitted_work", "forgotten");
    site.job("rm forgotten");
    site.main("echo mine >shared");
    site.refuses(Method::Merge, "checkout_busy", "shared");
    site.main("save shared two");
    for method in [Method::Merge, Method::Squash, Method::Rebase] {
        site.refuses(method, "merge_conflict", "shared");
    }
    site.job(
        "git reset -q --hard main; echo theirs >local; git add -f local; git commit -qm local",
    );
    site.main("echo mine >local");
    site.refuses(Method::Merge, "merge_failed", "local");
}

#[test]
fn a_changed_hook_is_named_and_a_merge_runs_none() {
    let hook = "printf '#!/bin/sh\\ntouch ../ran\\n' >hooks/post-merge; chmod +x hooks/post-merge";
    let site = Site::new("mkdir hooks; save hooks/README; git config core.hooksPath hooks");
    site.job(&format!("{hook}; mkdir .claude .github; save .claude/settings.json; save .github/x; git add .; git commit -qm hook"));
    // As a run leaves them.
    site.job("for file in hooks/post-merge .claude/settings.json; do mv $file $file.held; done");
    assert_eq!(
        site.changed(),
        [".claude/settings.json", ".github/x", "hooks/post-merge"]
    );
    let task = site.task();
    let landing = task.plan_landing(Method::Merge, None).unwrap();
    assert_eq!(
        landing.runs_unasked,
        [".claude/settings.json", "hooks/post-merge"]
    );
    assert_eq!(landing.outcome.review.len(), 3);
    landing.apply().unwrap();
    site.main("test ! -e ../ran");
    landing.run_hook().unwrap();
    site.main("test -e ../ran");
}

#[test]
fn a_squash_that_was_made_elsewhere_counts_as_landed() {
    let site = Site::new("true");
    site.job("save a; save b");
    assert_eq!(site.remove(false).unwrap_err().code(), "unlanded_work");
    site.main(
        "git merge -q --squash job >/dev/null; git commit -qm squash; save a 'changed since'",
    );
    assert_eq!(site.remove(false).unwrap(), None);
}

#[test]
fn discarded_work_comes_back_and_what_could_not_is_not_removed() {
    let site = Site::new("save .gitignore .env; echo KEY=1 >.env");
    site.job("save a; echo draft >b; echo KEY=2 >.env");
    assert!(site.remove(true).unwrap_err().to_string().contains(".env"));
    site.job("cp ../../../work/.env .; create clone");
    assert!(site.remove(true).unwrap_err().to_string().contains("clone"));
    site.job("rm -rf clone");
    let saved = site.remove(true).unwrap().unwrap();
    let listed = site.main(&format!(
        "git gc -q --prune=now; git branch; git ls-tree --name-only {saved}; git show {saved}:b"
    ));
    assert_eq!(listed, "* main\n.gitignore\nREADME\na\nb\ndraft");
}

#[test]
fn a_worktree_of_the_users_own_lands_on_the_main_checkouts_branch_and_stays() {
    let world = World::linked();
    world.host("save a");
    let task = Task::open(&world.repository(), &world.scratch.path("shared"), None).unwrap();
    task.plan_landing(Method::Merge, None)
        .unwrap()
        .apply()
        .unwrap();
    assert_eq!(world.scratch.read("main/a"), "a\n");
    let refusal = task
        .remove(&world.scratch.path("made"), true, "box")
        .unwrap_err();
    assert_eq!(refusal.code(), "foreign_worktree");
}

#[test]
fn diff_shows_all_that_would_land_as_a_patch_that_applies() {
    let site = Site::from(
        "git switch -q --detach; save earlier; git tag away; git switch -q main",
        Some("away"),
    );
    site.job(r"printf 'a\0b' >binary");
    assert_eq!(site.changed(), ["binary", "earlier"]);
    site.world
        .scratch
        .write("patch", site.task().diff().unwrap().patch);
    site.main("git apply ../patch; cmp binary $T/binary");
}

#[test]
fn a_nul_hides_neither_a_hook_nor_a_change_to_a_text() {
    let site = Site::new(r#"echo old >'a [b]*"é\.sh'; git add .; git commit -qm text"#);
    site.job(
        r"printf 'evil-1\n#\0\n' | tee -a a*.sh; mkdir .husky .github; printf 'evil-2\n#\0\n' >.husky/pre-commit
        printf 'data\0' | tee .github/logo.png >other",
    );
    let diff = site.task().diff().unwrap();
    let binary = diff.files.iter().filter(|it| it.added.is_none());
    assert_eq!(
        Vec::from_iter(binary.map(|it| &it.path)),
        [".github/logo.png", "other"]
    );
    let patch = String::from_utf8_lossy(&diff.patch);
    assert!(
        patch.contains("\n+evil-1\n") && patch.contains("\n+evil-2\n"),
        "{patch}"
    );
    site.world.scratch.write("patch", &diff.patch);
    site.main("git apply ../patch; for f in a*.sh; do cmp \"$f\" \"$T/$f\"; done; cmp .husky/pre-commit $T/.husky/pre-commit");
}

#[test]
fn a_merge_that_git_gives_up_is_taken_back() {
    let site = Site::new("save kept");
    site.job("save kept changed; save new");
    site.main(": >.git/refs/heads/main.lock");
    let before = site.main(STATE);
    assert_eq!(
        site.merge(Method::Merge).unwrap_err().code(),
        "merge_failed"
    );
    assert_eq!(site.main(STATE), before);
}

#[test]
fn a_filter_that_may_run_the_tasks_files_needs_a_yes() {
    let site = Site::new(
        "git config filter.own.smudge 'python3 -m tools.own'; save .gitattributes '*.dat filter=own'",
    );
    site.job("save data");
    assert_eq!(
        site.task()
            .plan_landing(Method::Merge, None)
            .unwrap()
            .runs_unasked,
        ["data"]
    );
}

#[test]
fn neither_a_change_of_spaces_nor_a_committed_clone_counts_as_landed() {
    let site = Site::new("");
    let code = |discard| {
        site.task()
            .check_removal(&site.world.scratch.path("made"), discard)
            .map_err(|it| it.code())
    };
    site.job("save code 'a b'");
    site.main("git merge -q --squash job; git commit -qm squashed");
    assert_eq!(code(false), Ok(()));
    site.job("save code 'a  b'");
    assert!(code(false).is_err() && code(true).is_ok());
    site.job("create inner; git add inner 2>&-; git commit -qm inner");
    assert!(code(true).is_err());
}
