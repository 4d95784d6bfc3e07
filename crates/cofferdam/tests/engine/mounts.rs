//! Mounts and state, against the faults that other sandboxes have published.

use std::fs;
use std::os::unix::net::UnixListener;

use cofferdam_testkit::Finish;
use cofferdam_testkit::engine::{DEBIAN_12, docker};

use crate::run::run;
use crate::scratch;

#[test]
fn a_read_only_mount_is_so_through_every_path_to_it() {
    let scratch = scratch().with_worktree();
    let files = ["work/data/file", "shared/fixed/file"].map(|file| scratch.write(file, ""));
    let script = "for folder in /a data /b /shared/fixed /shared; do touch $folder/file && echo $folder; done";
    let writable = |mode: &str| {
        let mounts = [
            format!("data:/a:{mode}"),
            format!("../shared/fixed:/b:{mode}"),
            "../shared:/shared".into(),
        ];
        let options = mounts.map(|mount| format!("--mount={mount}"));
        run(
            &scratch,
            &["--rm", &options[0], &options[1], &options[2]],
            script,
        )
        .ok()
    };
    let times = || {
        files
            .each_ref()
            .map(|file| file.metadata().unwrap().modified().unwrap())
    };
    let before = times();
    assert_eq!((writable("ro").as_str(), times()), ("/shared", before));
    assert_eq!(writable("rw"), "/a\ndata\n/b\n/shared/fixed\n/shared");

    let hidden = run(
        &scratch,
        &["--rm", "--hide=data", "--mount=data/file:/file:ro"],
        "ls data /file",
    )
    .ok();
    assert_eq!(hidden, "/file\n\ndata:");
}

#[test]
fn a_restart_refuses_a_mount_whose_parent_has_become_a_link() {
    let scratch = scratch();
    scratch.write("work/parent/data/file", "public");
    scratch.write("private/data/file", "private");
    let start = |script| run(&scratch, &["--mount", "parent/data:/data"], script).finish();
    assert_eq!(
        start("cat /data/file; mv parent old; ln -s ../private parent").ok(),
        "public"
    );
    assert_eq!(scratch.read("work/parent/data/file"), "private");
    assert!(
        start("cat /data/file")
            .failed(125, "unsafe_mount")
            .contains("a link that a sandbox can change")
    );
}

#[test]
fn no_socket_of_the_hosts_is_inside_unless_it_is_mounted() {
    let scratch = scratch();
    fs::create_dir(scratch.path("sockets")).unwrap();
    let _listener = UnixListener::bind(scratch.path("sockets/bus")).unwrap();
    let script = r"find / \( -path /proc -o -path /sys -o -path /.cofferdam \) -prune -o -type s -print; true";
    assert_eq!(run(&scratch, &["--rm"], script).ok(), "");
    assert_eq!(
        run(&scratch, &["--rm", "--mount", "../sockets:/s"], script).ok(),
        "/s/bus"
    );
}

#[test]
fn a_state_folder_of_another_users_is_refused() {
    let scratch = scratch();
    let state = scratch.path("home/.local/state/cofferdam");
    fs::create_dir_all(&state).unwrap();
    // Through the engine, a test that is not root can give a folder away too.
    let volume = format!("--volume={}:/state", state.display());
    docker(&[
        "run",
        "--rm",
        "--network=none",
        &volume,
        DEBIAN_12,
        "chown",
        "54321",
        "/state",
    ])
    .ok();
    run(&scratch, &["--rm"], "true")
        .finish()
        .failed(125, "foreign_state");
    fs::remove_dir(state).unwrap();
    run(&scratch, &["--rm"], "true").ok();
}
