//! A file that git has converted, by its line ends or a filter, is not the blob that it stands for.

use std::path::PathBuf;

use crate::error::Result;
use crate::objects::lfs;
use crate::repo::repository::Repository;

/// No pointer of Git LFS is longer.
const POINTER_LIMIT: u64 = 1024;

/// For each blob and the size of its file, whether [`content`] gives that file back.
pub(super) fn are_faithful(repository: &Repository, files: &[(&str, u64)]) -> Result<Vec<bool>> {
    let ask = |option, ids: &[&str]| {
        let input = String::from_iter(ids.iter().map(|id| format!("{id}\n")));
        repository
            .git()
            .args(["cat-file", "--buffer", option])
            .input(input)
            .run()
    };
    let sizes = ask(
        "--batch-check=%(objectsize)",
        &Vec::from_iter(files.iter().map(|it| it.0)),
    )?;
    let sizes = Vec::from_iter(
        String::from_utf8_lossy(&sizes)
            .lines()
            .map(|it| it.parse::<u64>().ok()),
    );
    let mut faithful = Vec::from_iter(
        files
            .iter()
            .zip(&sizes)
            .map(|(file, size)| *size == Some(file.1)),
    );
    let is_short = |at: &usize| !faithful[*at] && sizes[*at].is_some_and(|it| it < POINTER_LIMIT);
    let short = Vec::from_iter((0..faithful.len()).filter(is_short));
    if !short.is_empty() {
        let store = lfs::objects(repository, &repository.config()?.all);
        let all = ask(
            "--batch=",
            &Vec::from_iter(short.iter().map(|at| files[*at].0)),
        )?;
        let mut rest = &all[..];
        for at in short {
            // A line break stands on each side of a blob.
            let length = sizes[at].and_then(|it| usize::try_from(it + 2).ok());
            let blob;
            (blob, rest) = length
                .and_then(|it| rest.split_at_checked(it))
                .unwrap_or_default();
            let large =
                large_file(blob.trim_ascii_start()).and_then(|it| store.join(it).metadata().ok());
            faithful[at] = large.is_some_and(|it| it.len() == files[at].1);
        }
    }
    Ok(faithful)
}

/// It runs no filter, since a sandbox may have chosen that.
pub(super) fn content(repository: &Repository, id: &str) -> Result<Vec<u8>> {
    let blob = repository.git().args(["cat-file", "blob", id]).run()?;
    let Some(name) = large_file(&blob) else {
        return Ok(blob);
    };
    let store = lfs::objects(repository, &repository.config()?.all);
    Ok(cofferdam_store::files::optional(fs_err::read(store.join(name)))?.unwrap_or(blob))
}

/// Its place in the store of Git LFS, if this is a pointer.
fn large_file(blob: &[u8]) -> Option<PathBuf> {
    let text = str::from_utf8(blob)
        .ok()
        .filter(|it| it.starts_with("version https://git-lfs"))?;
    let name = text
        .lines()
        .find_map(|line| line.strip_prefix("oid sha256:"))?;
    let is_name = name.len() == 64 && name.bytes().all(|it| it.is_ascii_hexdigit());
    is_name.then(|| [&name[..2], &name[2..4], name].iter().collect())
}
