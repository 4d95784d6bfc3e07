//! The layouts that depend on what is mounted, or on the older git inside.

use cofferdam_testkit::Finish;
use cofferdam_testkit::engine::DEBIAN_13;

use super::{LINKED, WORDS, assert_sound, host, inside, laid_out};

#[test]
fn a_commit_arrives_from_each() {
    for layout in [
        "git init -q work",
        "create main --ref-format=reftable --object-format=sha256; git -C main worktree add -q ../work",
        "create main; git clone -q --bare main 'b,a:r\"e é.git'; git -C b,a* worktree add -q ../work main",
        "create main; git -C main worktree add -q ../work; echo gitdir: ../main/.git/worktrees/work >work/.git",
        "create main; ln -s main link; git -C main worktree add -q ../work; echo gitdir: $PWD/link/.git/worktrees/work >work/.git",
        "create main; git clone -q --shared main work",
        "create main; git clone -q --shared main work; echo ../../../main/.git/objects >work/.git/objects/info/alternates",
    ] {
        let scratch = laid_out(layout);
        host(&scratch, "mkdir sub; ln -s work ../way");
        let mut run = inside(
            &scratch,
            &["--rm"],
            "save one; git log --all -p >/dev/null; git rev-parse --show-prefix",
        );
        let ended = run.current_dir(scratch.path("way/sub")).finish();
        assert_eq!(
            (ended.ok().as_str(), ended.stderr.as_str()),
            ("sub/", ""),
            "{layout}"
        );
        assert_eq!(
            host(&scratch, "git status -s; git show --format= --name-only"),
            "sub/one",
            "{layout}"
        );
        assert_sound(&scratch);
    }
}

const SUBMODULES: &str = "git config --global protocol.file.allow always; create lib; create main; cd main
    git submodule -q add $PWD/../lib libs/a; git submodule -q add $PWD/../lib libs/b; git commit -qm libs
    git worktree add -q -b task ../work; git -C ../work submodule -q update --init libs/a";

#[test]
fn a_submodule_has_its_own_sync_and_one_cloned_inside_is_adopted() {
    let scratch = laid_out(SUBMODULES);
    let lib = format!("{}:ro", scratch.path("lib").display());
    let script = "git -c protocol.file.allow=always submodule -q update --init libs/b
        for name in a b; do (cd libs/$name; git switch -qc fix; save $name; git config core.fsmonitor 'touch ran; :'); done
        git -c core.fsmonitor=false commit -qam bump; if mv libs moved 2>/dev/null; then exit 1; fi";
    inside(&scratch, &["--mount", &lib], script).ok();
    let shown = "git status -s; git log -1 --format=%s; git submodule -q foreach 'git status -sb; git log -1 --format=%s'";
    assert_eq!(host(&scratch, shown), "bump\n## fix\na\n## fix\nb");
    inside(&scratch, &[], "cd libs/b; save again").ok();
    assert_eq!(host(&scratch, "git -C libs/b log -1 --format=%s"), "again");
    assert_sound(&scratch);
}

#[test]
fn a_submodule_of_a_primary_checkout_is_synced_also_as_the_workspace() {
    let scratch = laid_out(SUBMODULES);
    for (folder, script) in [
        ("main", "cd libs/a; save one; cd ..; git commit -qam bump"),
        ("main/libs/a", "save two"),
    ] {
        let ended = inside(&scratch, &["--rm"], script)
            .current_dir(scratch.path(folder))
            .finish();
        assert_eq!((ended.ok(), ended.stderr), Default::default());
    }
    let shown = host(
        &scratch,
        "cd ../main; git status -s; git log -1 --format=%s; git -C libs/a log -2 --format=%s",
    );
    assert_eq!(shown, " M libs/a\nbump\ntwo\none");
}

#[test]
fn large_files_are_borrowed_and_brought_out() {
    let scratch = laid_out(&format!(
        "{LINKED}; cd work; git lfs install; git lfs track '*.bin'; git add .; save old.bin 'from the host'"
    ));
    let program = format!(
        "{}:/usr/local/bin/git-lfs:ro",
        host(&scratch, "command -v git-lfs")
    );
    let script = format!(
        "{WORDS}rm old.bin; git checkout -q old.bin; cat old.bin; save new.bin 'from inside'"
    );
    let shown = scratch
        .cofferdam(&[
            "run", "--image", DEBIAN_13, "--mount", &program, "-c", &script,
        ])
        .ok();
    assert_eq!(shown, "from the host");
    let shown = host(
        &scratch,
        "git status -s; rm new.bin; git checkout -q new.bin; cat new.bin; git show HEAD:new.bin | grep size",
    );
    assert_eq!(shown, "from inside\nsize 12");
}
