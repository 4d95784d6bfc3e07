//! Everything that a sound layer may hold.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::process::Command;

use cofferdam_layer::{Owners, pack, unpack};
use tar::EntryType::{Directory, Fifo, Regular};

use crate::bench::{Bench, TIME, Tar, is_root};

/// `CAP_DAC_OVERRIDE` and `CAP_FOWNER`, which make the byte of a line break.
const CAPABILITIES: &[u8] = b"\x01\0\0\x02\n\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";

#[test]
fn a_whiteout_hides_only_what_is_in_lower_layers() {
    let tar = Tar::default().file("a/.wh.gone", "");
    let tar = tar.file("b/kept", "1").file("b/.wh..wh..opq", "");
    let tar = tar
        .file(".wh.c", "")
        .file("c/new", "2")
        .file("d/new", "3")
        .file(".wh.d", "");
    let tar = tar
        .file(".wh.e", "")
        .file("e", "4")
        .file("f", "5")
        .file(".wh.f", "");
    let bench = Bench::of(&tar.file("g", "").folder("g").folder("a"));
    assert!(bench.is_whiteout("a/gone"));
    assert!(bench.xattr("a", "user.overlay.origin").is_some());
    assert_eq!(
        ["a", "b", "c", "d", "g"].map(|it| bench.is_opaque(it)),
        [false, true, true, true, true]
    );
    assert_eq!(
        ["b/kept", "c/new", "d/new", "e", "f"]
            .map(|it| bench.read(it))
            .concat(),
        "12345"
    );
}

#[test]
fn links_lead_where_they_would_in_a_container() {
    let tar = Tar::default()
        .folder("usr/lib")
        .symlink("lib", "/usr/lib")
        .file("lib/a", "1");
    let tar = tar
        .hard_link("b", "./lib/a")
        .hard_link("b", "b")
        .file("usr/lib/a", "2");
    let bench = Bench::of(&tar.file("c/d/e", "").file("c", "3"));
    assert_eq!(
        ["b", "usr/lib/a", "c"].map(|it| bench.read(it)).concat(),
        "123"
    );
}

#[test]
fn odd_modes_and_times_are_kept() {
    let modes = [
        (Directory, "closed", 0),
        (Directory, "fixed", 0o555),
        (Regular, "fixed/setuid", 0o6755),
        (Regular, "fixed/closed", 0),
        (Directory, "sticky", 0o3777),
        (Fifo, "sticky/pipe", 0o622),
    ];
    let tar = Tar::default().with_mode(Directory, "./", 0);
    let tar = modes.iter().fold(tar, |tar, &(kind, name, mode)| {
        tar.with_mode(kind, name, mode)
    });
    let tar = tar.file("closed/inner/a", "").symlink("link", "nowhere");
    let bench = Bench::of(&tar.pax("mtime", b"-1.25").file("implied/old", ""));
    for (_, name, mode) in modes {
        let found = bench.stat(name);
        assert_eq!(
            (found.mode() & 0o7777, found.mtime().cast_unsigned()),
            (mode, TIME),
            "{name}"
        );
    }
    assert!(bench.stat("sticky/pipe").file_type().is_fifo());
    assert_eq!(bench.stat("link").mtime().cast_unsigned(), TIME);
    assert_eq!(
        ["", "implied"].map(|it| bench.stat(it).mode() & 0o7777),
        [0o755; 2]
    );
    let old = bench.stat("implied/old");
    assert_eq!((old.mtime(), old.mtime_nsec()), (-2, 750_000_000));
}

#[test]
fn owners_and_capabilities_are_kept_where_they_can_be() {
    let tar = Tar::default().pax("uid", b"999").pax("gid", b"70000");
    let tar = tar
        .pax("SCHILY.xattr.security.capability", CAPABILITIES)
        .with_mode(Regular, "a", 0o4755);
    let bench = Bench::of(&tar);
    assert_eq!(bench.stat("a").mode() & 0o7777, 0o4755);
    if is_root() {
        assert_eq!((bench.stat("a").uid(), bench.stat("a").gid()), (999, 65534));
        assert_eq!(
            bench.xattr("a", "security.capability").unwrap(),
            CAPABILITIES
        );
    }
    let bench = Bench::new();
    unpack(&tar.0[..], &bench.beside("layer"), Owners::Dropped).unwrap();
    assert_eq!(bench.stat("a").uid(), bench.stat("").uid());
}

#[test]
fn each_sparse_form_of_gnu_tar_keeps_its_holes() {
    let source = Bench::new();
    let file = File::create(source.beside("outside/holes")).unwrap();
    for at in 1..30 {
        file.write_all_at(b"data", at << 17).unwrap();
    }
    file.set_len(4 << 20).unwrap();
    for form in [
        "--format=gnu",
        "--sparse-version=0.0",
        "--sparse-version=0.1",
        "--sparse-version=1.0",
    ] {
        let mut command = Command::new("tar");
        command.args(["--format=posix", form, "-Sc", "holes", "victim"]);
        let bench = Bench::of(&Tar(command
            .current_dir(source.beside("outside"))
            .output()
            .unwrap()
            .stdout));
        assert!(
            bench.read("holes") == source.read(source.beside("outside/holes")),
            "{form}"
        );
        assert!(bench.stat("holes").blocks() < 2048, "{form}");
        assert_eq!(bench.read("victim"), "safe");
    }
}

#[test]
fn what_is_packed_unpacks_to_the_same() {
    let packed = |bench: &Bench| {
        let mut tar = Tar::default();
        pack(&bench.path(""), &mut tar.0).map(|()| tar)
    };
    let long = [b"\xff\n", "n".repeat(200).as_bytes(), b"/x"].concat();
    let tar = Tar::default()
        .raw(Regular, &long, b"1", |_| {})
        .symlink("link", &"t/".repeat(500));
    let tar = tar
        .file("a/.wh..wh..opq", "")
        .file(".wh.b", "")
        .with_mode(Fifo, "pipe", 0o600);
    let tar = tar
        .pax("SCHILY.xattr.user.note", b"a\nb")
        .pax("uid", b"5")
        .file("c", "2");
    let first = Bench::of(&tar.hard_link("a/c", "c"));
    // As overlayfs leaves them: its whiteouts share an inode.
    fs::hard_link(first.path("b"), first.path("d")).unwrap();
    let flags = rustix::fs::XattrFlags::empty();
    rustix::fs::setxattr(first.path("a"), "user.overlay.impure", b"y", flags).unwrap();

    let tar = packed(&first).unwrap();
    let second = Bench::of(&tar);
    assert!(packed(&second).unwrap().0 == tar.0);
    assert_eq!(second.read(OsStr::from_bytes(&long)), "1");
    assert_eq!(second.stat("link").len(), 1000);
    assert!(second.is_opaque("a") && second.is_whiteout("b") && second.is_whiteout("d"));
    assert_eq!(second.stat("c").ino(), second.stat("a/c").ino());
    assert_eq!(second.stat("c").uid(), first.stat("c").uid());
    assert_eq!(second.xattr("c", "user.note").unwrap(), b"a\nb");

    fs::write(second.path(".wh.forged"), "").unwrap();
    assert!(packed(&second).is_err());
}
