//! A sandbox's end that says whatever it likes.
#![allow(clippy::unwrap_used)]

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::{fs, thread};

use cofferdam_copy::{Carrier, Layout, Scope, Worktree};
use cofferdam_replica::Form;
use cofferdam_replica::protocol::{self, LONGEST_REQUEST, Reply, Request};
use cofferdam_spec::{Content, Mount, Role};
use tempfile::TempDir;

/// Each is a name, and a file or a link of the scratch folder whose stamp it claims.
type Claims = Vec<(Vec<u8>, &'static str)>;

/// It claims these files, and sends each unasked.
fn lie(mut host: UnixStream, top: &Path, claims: &Claims) -> io::Result<()> {
    loop {
        match protocol::receive(&mut host, LONGEST_REQUEST)? {
            Request::Mark(_) => protocol::send(&mut host, &Reply::Mark("mark".into()))?,
            _ => {
                for (name, like) in claims {
                    let stamp = Form::Files.stamp(name, &top.join(like).symlink_metadata()?);
                    let (name, has_content) = (name.clone(), true);
                    protocol::send(
                        &mut host,
                        &Reply::Entry {
                            name,
                            stamp,
                            has_content,
                        },
                    )?;
                    protocol::send_content(&mut host, &b"../outside"[..], |_| {})??;
                }
            }
        }
        protocol::send(&mut host, &Reply::End)?;
    }
}

fn carrier(
    scratch: &TempDir,
    peer: impl Fn(UnixStream) -> io::Result<()> + Clone + Send + 'static,
) -> Carrier {
    let top = scratch.path().join("work");
    for folder in ["work/.git", "work/masked", "outside"] {
        fs::create_dir_all(scratch.path().join(folder)).unwrap();
    }
    fs::write(scratch.path().join("file"), "").unwrap();
    std::os::unix::fs::symlink("../outside", scratch.path().join("link")).unwrap();
    let mask = Mount {
        content: Content::Hide,
        target: top.join("masked"),
        role: Role::Git,
    };
    let mounts = [Mount::writable(Role::Workspace, &top, &top), mask];
    let (hiding, empty_file) = Default::default();
    let layout = Layout::new(
        &mounts,
        &[Worktree {
            top,
            repository: None,
            hiding,
            empty_file,
        }],
    );
    let dial = move || {
        let ((ours, theirs), peer) = (UnixStream::pair()?, peer.clone());
        thread::spawn(move || peer(theirs));
        Ok(ours)
    };
    Carrier::new(
        &layout,
        &scratch.path().join("state"),
        "mark".into(),
        Box::new(dial),
    )
    .unwrap()
}

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names =
        Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn no_name_leads_out_of_the_workspace_into_git_or_under_a_mask() {
    let scratch = tempfile::tempdir().unwrap();
    let top = scratch.path().to_owned();
    let absolute = format!("{}/outside/file", top.display());
    let files = [
        "plain",
        "",
        ".",
        "../outside/file",
        "a/../../outside/file",
        &absolute,
        "a\0b",
        ".git/config",
        ".GiT/config",
        ".git./config",
        "git~1/config",
        ".g\u{200c}it/config",
        "masked/file",
        "MASKED/file",
        "link/file",
        ".cofferdam-drafts-x/1",
    ];
    let files = files.into_iter().map(|it| (it.into(), "file"));
    let claims = Claims::from_iter(files.chain([("link".into(), "link")]));
    let mut carrier = carrier(&scratch, move |host| lie(host, &top, &claims));
    let failure = carrier.pull(Scope::Workspace).unwrap_err().to_string();
    assert!(
        failure.starts_with("link/file has not come back"),
        "{failure}"
    );
    assert_eq!(
        names(&scratch.path().join("work")),
        [".git", "link", "masked", "plain"]
    );
    for folder in ["outside", "work/.git", "work/masked"] {
        assert_eq!(names(&scratch.path().join(folder)), [""; 0], "{folder}");
    }
}

#[test]
fn an_oversized_answer_or_another_storage_changes_nothing() {
    let oversized = |mut host: UnixStream| {
        host.write_all(&[0x7f; 64])
            .and(io::copy(&mut host, &mut io::sink()))
            .map(drop)
    };
    let scratch = tempfile::tempdir().unwrap();
    let failure = carrier(&scratch, oversized)
        .pull(Scope::Workspace)
        .unwrap_err();
    assert!(failure.to_string().contains("over the limit"), "{failure}");

    let scratch = tempfile::tempdir().unwrap();
    let unmarked = scratch.path().join("no-mark");
    let mut carrier = carrier(&scratch, move |host| {
        cofferdam_replica::serve(&host, &host, &unmarked)
    });
    let failure = carrier.pull(Scope::Workspace).unwrap_err();
    assert!(
        failure.to_string().contains("not those that it was given"),
        "{failure}"
    );
}
