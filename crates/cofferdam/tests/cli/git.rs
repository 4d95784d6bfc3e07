//! `--worktree`, `--hide` and their settings, before a container starts.

use cofferdam_testkit::Finish;

use crate::run::dry_run;
use crate::scratch;

const SETTINGS: &str = "home/.config/cofferdam/config.toml";

#[test]
fn a_dry_run_names_the_worktree_and_makes_nothing() {
    let scratch = scratch().with_worktree();
    let preview = || {
        dry_run(&scratch, &["--json", "--worktree", "fm/1", "--", "true"])
            .finish()
            .json()
    };
    for (settings, folder) in [
        ("", "home/cofferdam-worktrees"),
        (
            "\u{feff}[worktree]\r\n\r\nfolder = \"~/trees\"\r\n",
            "home/trees",
        ),
    ] {
        scratch.write(SETTINGS, settings);
        let (folder, workspace) = (
            scratch.path(folder),
            preview()["workspace"].as_str().unwrap().to_owned(),
        );
        assert!(
            workspace.starts_with(folder.to_str().unwrap()) && workspace.ends_with("/fm+1"),
            "{workspace}"
        );
        assert!(!folder.exists());
    }
    assert_eq!(scratch.git("work", &["branch", "--list", "fm/*"]), "");
}

#[test]
fn a_worktree_in_the_data_folder_stays_in_use_and_new_ones_go_there_only_if_that_was_moved() {
    let scratch = scratch().with_worktree();
    let place = |branch: &str, data: &str| {
        let mut command = dry_run(&scratch, &["--json", "--worktree", branch, "--", "true"]);
        let preview = command.env("XDG_DATA_HOME", scratch.path(data));
        preview.finish().json()["workspace"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let moved = place("old", "data");
    assert!(moved.contains("/data/cofferdam/worktrees/"), "{moved}");
    let usual = "home/.local/share";
    let stored = moved.replace("/data/", &format!("/{usual}/"));
    // As during a rebase.
    scratch.git("main", &["worktree", "add", "-q", "--detach", &stored]);
    assert_eq!(place("old", usual), stored);
    assert!(place("new", usual).contains("/home/cofferdam-worktrees/"));
}

#[test]
fn bad_options_and_settings_are_named() {
    let scratch = scratch();
    let run = |options: &[&str]| dry_run(&scratch, &[options, &["--", "true"]].concat()).finish();
    run(&["--worktree", "fix"]).failed(125, "no_repository");
    scratch.git("work", &["init", "-q"]);
    run(&["--worktree", "a..b"]).failed(125, "bad_branch");
    run(&["--hide", "../x"]).failed(125, "bad_pattern");
    for (setting, advice) in [
        ("folder = 'trees'", "write an absolute path"),
        ("shared_caches = ['/var/cache']", "below the sandbox's home"),
        ("shared_caches = ['~/../x']", "below the sandbox's home"),
    ] {
        scratch.write(SETTINGS, format!("[worktree]\n{setting}\n"));
        let refused = run(&[]);
        assert!(
            refused.status == Some(125) && refused.stderr.contains(advice),
            "{refused:?}"
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_workspace_that_no_engine_can_name_is_refused() {
    use std::os::unix::ffi::OsStrExt;

    let scratch = scratch();
    let folder = scratch.path(std::ffi::OsStr::from_bytes(b"caf\xe9"));
    std::fs::create_dir(&folder).unwrap();
    let refused = dry_run(&scratch, &["--", "true"])
        .current_dir(folder)
        .finish();
    refused.failed(125, "unsafe_workspace");
    assert!(
        refused.stderr.contains(r#"caf\xE9" is not UTF-8"#),
        "{refused:?}"
    );
}
