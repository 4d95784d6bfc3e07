//! Archives that reach for what is outside the layer, or for too much.

use std::fs::{self, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use cofferdam_layer::archive::{Archive, Kind};
use tar::EntryType;

use crate::bench::{Bench, Tar};

/// Joins each name to the folder, and lets the kernel follow it.
fn unpack_naively(tar: &Tar, folder: &Path) -> io::Result<()> {
    fs::create_dir(folder)?;
    let (mut archive, mut modes) = (Archive::new(&tar.0[..]), Vec::new());
    while let Some(entry) = archive.next_entry()? {
        let name = String::from_utf8_lossy(&entry.path).into_owned();
        let (path, target) = (folder.join(&name), String::from_utf8_lossy(&entry.target));
        match entry.kind {
            _ if name.ends_with(".wh..wh..opq") => {
                let flags = rustix::fs::XattrFlags::empty();
                rustix::fs::setxattr(path.parent().unwrap(), "user.overlay.opaque", b"y", flags)?;
            }
            _ if name.contains(".wh.") => {
                let hidden = folder.join(name.replace(".wh.", ""));
                fs::remove_file(&hidden).or_else(|_| fs::remove_dir_all(&hidden))?;
            }
            Kind::Folder => {
                fs::create_dir_all(&path)?;
                modes.push((path, entry.attributes.mode));
            }
            Kind::Symlink => {
                let _ = fs::remove_dir_all(&path);
                symlink(&*target, path)?;
            }
            Kind::HardLink => fs::hard_link(folder.join(&*target), path)?,
            _ => drop(io::copy(&mut archive, &mut fs::File::create(path)?)?),
        }
    }
    modes
        .into_iter()
        .try_for_each(|(path, mode)| fs::set_permissions(path, Permissions::from_mode(mode)))
}

/// Each with whether it is refused. The others land inside.
fn escapes(bench: &Bench) -> Vec<(Tar, bool)> {
    let outside = bench.beside("outside").display().to_string();
    let (victim, tar) = (format!("{outside}/victim"), Tar::default);
    vec![
        (tar().file("../outside/victim", "x"), true),
        (tar().folder("a").file("a/../../new", "x"), true),
        (tar().pax("path", b"../new").file("harmless", "x"), true),
        (tar().file(&victim, "x"), false),
        (tar().symlink("a", &outside).file("a/victim", "x"), false),
        (
            tar()
                .symlink("a", "..")
                .symlink("b", "a/outside")
                .file("b/new", "x"),
            false,
        ),
        (tar().symlink("a", &victim).file("a", "x"), false),
        (tar().symlink("a", &outside).folder("a"), false),
        (tar().folder("a").symlink("a", &outside), false),
        (
            tar()
                .folder("a/victim")
                .symlink("a", &outside)
                .file("a/new", "x"),
            false,
        ),
        (
            tar()
                .symlink("a", &victim)
                .hard_link("b", "a")
                .file("b", "x"),
            false,
        ),
        (
            tar()
                .symlink("a", &victim)
                .with_mode(EntryType::Fifo, "a", 0o777),
            false,
        ),
        (tar().hard_link("a", &victim), true),
        (tar().hard_link("a", "../outside/victim"), true),
        (
            tar().symlink("a", &outside).hard_link("b", "a/victim"),
            true,
        ),
        (tar().symlink("a", &outside).file("a/.wh.victim", ""), false),
        (
            tar().symlink("a", &outside).file("a/.wh..wh..opq", ""),
            false,
        ),
        (tar().file(".wh...", ""), true),
        (tar().file(".wh.../outside/victim", ""), true),
    ]
}

#[test]
fn nothing_outside_is_touched() {
    for at in 0..escapes(&Bench::new()).len() {
        let bench = Bench::new();
        let (before, (tar, is_refused)) = (bench.surroundings(), escapes(&bench).remove(at));
        assert_eq!(bench.unpack(&tar).is_err(), is_refused, "case {at}");
        assert_eq!(bench.surroundings(), before, "case {at}");

        let bench = Bench::new();
        let before = bench.surroundings();
        let _ = unpack_naively(&escapes(&bench)[at].0, &bench.beside("layer"));
        assert_ne!(bench.surroundings(), before, "case {at} fools nobody");
    }
}

#[test]
fn random_archives_stay_inside() {
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..400 {
        let (bench, mut tar) = (Bench::new(), Tar::default());
        let outside = bench.beside("outside").display().to_string();
        for _ in 0..8 {
            let names = [
                "a",
                "b",
                "a/b",
                "b/a",
                "a/victim",
                "b/a/c",
                "a/.wh.victim",
                ".wh.a",
                "b/.wh..wh..opq",
            ];
            let name = random.choice(names).unwrap();
            let target = random
                .choice(["a", "b", "a/victim", "..", "../outside", &outside])
                .unwrap();
            tar = match random.u8(..8) {
                0 | 1 => tar.file(name, "x"),
                2 | 3 => tar.folder(name),
                4 => tar.hard_link(name, target),
                _ => tar.symlink(name, target),
            };
        }
        if round % 4 == 0 {
            let at = random.usize(..tar.0.len());
            tar.0[at] = random.u8(..);
        }
        let before = bench.surroundings();
        let _ = bench.unpack(&tar);
        assert_eq!(bench.surroundings(), before, "round {round}");
    }
}

#[test]
fn an_archive_cannot_steer_the_overlay() {
    let keys = [
        "user.overlay.opaque",
        "user.overlay.redirect",
        "trusted.overlay.opaque",
        "user.kept",
    ];
    let marked = keys.iter().fold(Tar::default(), |tar, key| {
        tar.pax(&format!("SCHILY.xattr.{key}"), b"y")
    });
    let tar = marked
        .folder("a")
        .with_mode(EntryType::Char, "zero", 0o666)
        .hard_link("again", "zero");
    let bench = Bench::of(
        &tar.with_mode(EntryType::Block, "disk", 0o666)
            .file(".wh..wh.plnk/1", ""),
    );
    assert_eq!(
        keys.map(|key| bench.xattr("a", key).is_some()),
        [false, false, false, true]
    );
    assert_eq!(fs::read_dir(bench.path("")).unwrap().count(), 1);
}

#[test]
fn what_is_too_much_or_damaged_is_refused_by_name() {
    let tar = Tar::default;
    let claiming = |kind| tar().raw(kind, b"a", b"", |header| header.set_size(u64::MAX >> 1));
    let sparse = |size: &str, map: &str| {
        tar()
            .pax("GNU.sparse.size", size.as_bytes())
            .pax("GNU.sparse.map", map.as_bytes())
            .file("a", "x")
    };
    for (tar, words) in [
        (claiming(EntryType::Regular), "larger than 64 GiB"),
        (claiming(EntryType::GNULongName), "larger than 1 MiB"),
        (claiming(EntryType::XHeader), "larger than 1 MiB"),
        (
            Tar(tar().pax("a", b"b").0.repeat(3000)),
            "larger than 1 MiB",
        ),
        (sparse("99999999999999", "0,1"), "larger than 64 GiB"),
        (sparse("9", "18446744073709551615,1"), "map is damaged"),
        (sparse("9", "0,2"), "map is damaged"),
        (tar().file(&"a/".repeat(300), ""), "folders deep"),
        (tar().file(&"a".repeat(5000), ""), "longer than"),
        (tar().symlink("a", "a").file("a/b", ""), "too many links"),
        (tar().file("a", "").file("a/b", ""), "through a file"),
        (tar().file(".wh.a/b", ""), "through a whiteout"),
        (tar().file(".wh.", ""), "names no file"),
        (tar().file(".wh..", ""), "names no file"),
        (tar().symlink(".", "a"), "must be a folder"),
        (tar().folder("a").hard_link("b", "a"), "not in this layer"),
        (tar().pax("size", b"-1").file("a", ""), "PAX record"),
        (Tar(tar().file("a", "long").0[..514].to_vec()), "cut short"),
        (Tar(vec![b'x'; 1024]), "not a tar"),
    ] {
        let error = Bench::new().unpack(&tar).unwrap_err().to_string();
        assert!(error.contains(words), "{error}, and not {words}");
    }
}

#[test]
fn an_endless_archive_is_refused() {
    struct Endless(usize);
    impl Read for Endless {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0 += 1;
            let device = Tar::default().with_mode(EntryType::Char, &self.0.to_string(), 0);
            device.0.as_slice().read(buffer)
        }
    }
    let bench = Bench::new();
    let outcome = cofferdam_layer::unpack(
        Endless(0),
        &bench.beside("layer"),
        cofferdam_layer::Owners::Dropped,
    );
    assert!(outcome.unwrap_err().to_string().contains("has over"));
}
