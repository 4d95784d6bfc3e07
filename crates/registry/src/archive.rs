//! A Feature's folder as a tar archive, and back.

use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use flate2::read::GzDecoder;
use tar::{Archive, Builder, EntryType, Header};
use walkdir::WalkDir;

use crate::error::Fault;

const MAX_ENTRIES: usize = 10_000;
const MAX_UNPACKED_BYTES: u64 = 256 << 20;

/// Unpacks a plain or gzipped tar into an empty folder. Modes are reduced to 0644 and 0755.
pub(crate) fn unpack(bytes: &[u8], folder: &Path) -> Result<(), Fault> {
    let is_gzip = bytes.starts_with(&[0x1f, 0x8b]);
    let reader: Box<dyn Read> = if is_gzip {
        Box::new(GzDecoder::new(bytes))
    } else {
        Box::new(bytes)
    };
    let damaged =
        |error: io::Error| Fault::Invalid(format!("its archive cannot be unpacked: {error}"));
    // The limit on the reader also bounds the long names, which are not entries.
    let mut archive = Archive::new(reader.take(2 * MAX_UNPACKED_BYTES));
    let (mut size, mut links) = (0_u64, Vec::new());
    for (index, entry) in archive.entries().map_err(damaged)?.enumerate() {
        let mut entry = entry.map_err(damaged)?;
        size = size.saturating_add(entry.size());
        if index >= MAX_ENTRIES || size > MAX_UNPACKED_BYTES {
            let limit = format!("{MAX_ENTRIES} files or {} MiB", MAX_UNPACKED_BYTES >> 20);
            return Err(Fault::Invalid(format!(
                "its archive holds more than {limit}"
            )));
        }
        let name = entry.path().map_err(damaged)?.into_owned();
        let path = inside(folder, &name)?;
        fs_err::create_dir_all(path.parent().unwrap_or(folder))?;
        match (
            entry.header().entry_type(),
            entry.link_name().map_err(damaged)?,
        ) {
            (EntryType::Directory, _) => fs_err::create_dir_all(&path)?,
            (EntryType::Regular, _) => {
                let executable = entry.header().mode().map_err(damaged)? & 0o100 != 0;
                io::copy(&mut entry, &mut fs_err::File::create(&path)?).map_err(damaged)?;
                fs_err::set_permissions(
                    &path,
                    PermissionsExt::from_mode(if executable { 0o755 } else { 0o644 }),
                )?;
            }
            (EntryType::Link, Some(target)) => fs_err::hard_link(inside(folder, &target)?, &path)?,
            (EntryType::Symlink, Some(target)) => links.push((name, path, target.into_owned())),
            (EntryType::XGlobalHeader, _) => {}
            _ => return Err(refusal(&name, "is not a file, a folder or a link")),
        }
    }
    // Made last, when every folder exists, so that nothing is ever written through one.
    for (name, path, target) in &links {
        std::os::unix::fs::symlink(target, path)
            .map_err(|_| refusal(name, "is both a link and a file or folder"))?;
    }
    links
        .iter()
        .try_for_each(|(name, path, _)| check_link(folder, name, path))
}

/// The same files give the same bytes. Entries start with `./`, which the reference CLI requires.
pub(crate) fn pack(folder: &Path) -> Result<Vec<u8>, Fault> {
    let mut builder = Builder::new(Vec::new());
    for entry in WalkDir::new(folder).min_depth(1).sort_by_file_name() {
        let entry = entry.map_err(io::Error::from)?;
        let name = entry.path().strip_prefix(folder).unwrap_or(entry.path());
        let metadata = entry.metadata().map_err(io::Error::from)?;
        crate::transfer::check_size(builder.get_ref().len() as u64 + metadata.len())?;
        let mut header = Header::new_gnu();
        header.set_metadata_in_mode(&metadata, tar::HeaderMode::Deterministic);
        let mut content = Vec::new();
        if metadata.is_symlink() {
            check_link(folder, name, entry.path())?;
            header.set_link_name(fs_err::read_link(entry.path())?)?;
        } else if metadata.is_file() {
            content = fs_err::read(entry.path())?;
        } else if !metadata.is_dir() {
            return Err(refusal(name, "is not a file, a folder or a link"));
        }
        header.set_size(content.len() as u64);
        // `set_path` would drop the `./`. A name too long for the header is never the metadata
        // file.
        let dotted = [b"./", name.as_os_str().as_encoded_bytes()].concat();
        if let Some(field) = header.as_old_mut().name.get_mut(..dotted.len()) {
            field.copy_from_slice(&dotted);
            header.set_cksum();
            builder.append(&header, &content[..])?;
        } else {
            builder.append_data(&mut header, name, &content[..])?;
        }
    }
    Ok(builder.into_inner()?)
}

fn inside(folder: &Path, name: &Path) -> Result<PathBuf, Fault> {
    let stays = name
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    if stays {
        Ok(folder.join(name))
    } else {
        Err(refusal(name, "lies outside the Feature's folder"))
    }
}

fn check_link(folder: &Path, name: &Path, link: &Path) -> Result<(), Fault> {
    let folder = fs_err::canonicalize(folder)?;
    match link.canonicalize() {
        Ok(target) if target.starts_with(folder) => Ok(()),
        _ => Err(refusal(
            name,
            "is a link to nothing within the Feature's folder",
        )),
    }
}

fn refusal(name: &Path, why: &str) -> Fault {
    Fault::Invalid(format!("`{}` {why}", name.display()))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Each entry is a type, a name and a link's target, written with no checks.
    fn archive(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
        let mut builder = Builder::new(Vec::new());
        for (kind, name, target) in entries {
            let mut header = Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
            header.set_entry_type(*kind);
            header.set_mode(0o4777);
            header.set_size(0);
            header.set_cksum();
            builder.append(&header, io::empty()).unwrap();
        }
        builder.into_inner().unwrap()
    }

    #[test]
    fn nothing_lands_outside_the_folder() {
        use EntryType::{Fifo, Link, Regular, Symlink};
        let outer = tempfile::tempdir().unwrap();
        let absolute = outer.path().join("escaped");
        let kept = outer.path().join("kept");
        fs::write(&kept, "").unwrap();
        let hostile: [&[_]; 7] = [
            &[(Regular, "../escaped", "")],
            &[(Regular, absolute.to_str().unwrap(), "")],
            &[(Symlink, "up", ".."), (Regular, "up/escaped", "")],
            &[(Symlink, "up", ".."), (Symlink, "up/escaped", "kept")],
            &[(Symlink, "here", "."), (Symlink, "out", "here/../kept")],
            &[(Link, "hard", "../kept")],
            &[(Fifo, "pipe", "")],
        ];
        for entries in hostile {
            let folder = tempfile::tempdir_in(&outer).unwrap();
            assert!(
                matches!(
                    unpack(&archive(entries), folder.path()),
                    Err(Fault::Invalid(_))
                ),
                "{entries:?}"
            );
            assert!(absolute.symlink_metadata().is_err(), "{entries:?}");
        }
        let folder = tempfile::tempdir_in(&outer).unwrap();
        unpack(
            &archive(&[(Regular, "./d/f", ""), (Symlink, "l", "d/f")]),
            folder.path(),
        )
        .unwrap();
        assert_eq!(
            fs::metadata(folder.path().join("l"))
                .unwrap()
                .permissions()
                .mode()
                & 0o7777,
            0o755
        );
    }

    #[test]
    fn size_and_count_are_capped() {
        let mut huge = Header::new_gnu();
        huge.set_size(MAX_UNPACKED_BYTES + 1);
        huge.set_cksum();
        let many = archive(&vec![(EntryType::Directory, "d", ""); MAX_ENTRIES + 1]);
        for bytes in [huge.as_bytes(), &many[..]] {
            let error = unpack(bytes, tempfile::tempdir().unwrap().path()).unwrap_err();
            assert!(error.to_string().contains("holds more than"), "{error}");
        }
    }

    #[test]
    fn packing_again_what_was_unpacked_gives_the_same_bytes() {
        let (from, to) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        fs::create_dir(from.path().join("lib")).unwrap();
        fs::write(from.path().join("lib").join("n".repeat(120)), "long").unwrap();
        fs::write(from.path().join("install.sh"), "short").unwrap();
        let packed = pack(from.path()).unwrap();
        assert!(packed.starts_with(b"./install.sh\0"));
        unpack(&packed, to.path()).unwrap();
        assert!(pack(to.path()).unwrap() == packed);
    }
}
