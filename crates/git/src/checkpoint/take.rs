//! Takes a checkpoint. It reads only the files that have changed, and keeps only those that are
//! not as committed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use cofferdam_diagnostic::log::{self, OrLog};
use cofferdam_store::Confined;
use cofferdam_store::listings::{self, Stat};

use rustix::fs::FileType;

use super::listing::{self, Content, Entry, Listing};
use super::shelf::{Checkpoint, Moment, Shelf};
use super::{Checkpoints, KnownHead, blobs};
use crate::disk::{self, bytes_of, path_of};
use crate::error::Result;
use crate::repo::command::{Git, records};
use crate::repo::repository::Repository;
use crate::repo::scan::holds_packages;

/// Of one file, and of one ignored folder. A count of files, and bytes.
const PART_LIMIT: (usize, u64) = (10_000, 128 << 20);
const TOTAL_LIMIT: (usize, u64) = (50_000, 512 << 20);

/// Up to so many new files, git is asked of those alone.
const FEW: usize = 50;

/// By path in the workspace.
type Files = [(Vec<u8>, Stat)];
/// Those that the last checkpoint does not vouch for, each with its stamp.
type New<'a> = BTreeMap<&'a [u8], (Stat, String)>;

/// Also returns what is newly too large.
pub(super) fn take(
    of: &Checkpoints,
    shelf: &mut Shelf,
    moment: Moment,
    hidden: &[PathBuf],
    head: Option<KnownHead>,
) -> Result<(Checkpoint, Vec<PathBuf>)> {
    let _step = log::step("take a checkpoint");
    let last = shelf.list().last().cloned();
    let earlier = last.iter();
    let short = |path: &Path| {
        path.strip_prefix(&of.workspace)
            .unwrap_or(path)
            .to_string_lossy()
            .into_owned()
    };
    let hidden = Vec::from_iter(hidden.iter().map(|path| short(path)));
    // A start measures again what it can measure quickly.
    let stays = |name: &String| {
        of.workspace.join(name).is_dir()
            && (moment != Moment::Start || is_crowded(&of.workspace.join(name)))
    };
    let mut too_large = Vec::from_iter(earlier.flat_map(|it| it.too_large.clone()).filter(stays));

    let began = listings::now();
    let first = of.repositories.first();
    let recall = || {
        let listing = last
            .as_ref()
            .and_then(|it| shelf.listing(it.id).or_log("read the last checkpoint"));
        (
            listing.unwrap_or_default(),
            first.map(staged).unwrap_or_default(),
        )
    };
    // A turn has nearly always changed something, and its agent waits.
    let (files, (head, recalled)) = together(
        || walk(of, hidden.iter().chain(&too_large)),
        || {
            (
                first.map(|it| head_and_index(it, head)),
                (moment == Moment::Turn).then(recall),
            )
        },
    );
    let (branch, commit, index) = head.transpose()?.unwrap_or_default();
    let stamps = listing::stamps(&files, began);
    if let Some(last) = &last
        && (moment != Moment::Start || last.moment == moment)
        && (&last.branch, &last.commit) == (&branch, &commit)
        && shelf.is_as_last(stamps)
        && shelf.index(last.id).is_ok_and(|it| it == index)
    {
        return Ok((last.clone(), Vec::new()));
    }

    let (before, staged) = recalled.unwrap_or_else(recall);
    let (mut listing, new) = sort_out(&files, before, began);
    if !new.is_empty() {
        let left_out = add_new(of, shelf, &files, new, &mut listing)?;
        too_large.extend(left_out.iter().map(|it| short(it)));
    }
    let content = content(&listing, [&branch, &commit], &staged);
    let same = last.as_ref().filter(|last| last.content == content);
    let news = too_large.iter().filter(|it| {
        last.as_ref()
            .is_none_or(|last| !last.too_large.contains(it))
    });
    let news = news.map(PathBuf::from).collect();
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs();
    let checkpoint = Checkpoint {
        id: same.map_or(last.as_ref().map_or(1, |it| it.id + 1), |it| it.id),
        time: same.map_or(now, |it| it.time),
        moment: same
            .filter(|_| moment != Moment::Start)
            .map_or(moment, |it| it.moment),
        branch,
        commit,
        content,
        hidden,
        too_large,
    };
    shelf.put(checkpoint.clone(), &listing, &index, stamps)?;
    Ok((checkpoint, news))
}

pub(super) fn content(
    listing: &Listing,
    [branch, commit]: [&Option<String>; 2],
    staged: &str,
) -> String {
    let files = listing::digest(listing);
    disk::digest(format!("{files} {branch:?} {commit:?} {staged}").as_bytes())
}

fn together<A, B: Send>(one: impl FnOnce() -> A, other: impl FnOnce() -> B + Send) -> (A, B) {
    std::thread::scope(|scope| {
        let other = scope.spawn(log::carried(other));
        (
            one(),
            other
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        )
    })
}

fn sort_out(files: &Files, mut before: Listing, began: i64) -> (Listing, New<'_>) {
    let (mut kept, mut new) = (Vec::new(), Vec::new());
    for (path, found) in files {
        let stamp = listing::stamp(*found, began);
        match before.remove_entry(path) {
            Some(known) if !stamp.is_empty() && known.1.stamp == stamp => kept.push(known),
            _ => new.push((path.as_slice(), (*found, stamp))),
        }
    }
    (kept.into_iter().collect(), new.into_iter().collect())
}

/// Whether it is still past the limit, as far as a short walk shows.
fn is_crowded(folder: &Path) -> bool {
    walkdir::WalkDir::new(folder).into_iter().nth(200).is_some()
}

fn walk<'a>(of: &Checkpoints, left_out: impl Iterator<Item = &'a String>) -> Vec<(Vec<u8>, Stat)> {
    let own = of
        .repositories
        .iter()
        .flat_map(|it| [it.common_dir.clone(), it.worktree.join(".git")]);
    let own =
        own.filter_map(|path| Some(bytes_of(path.strip_prefix(&of.workspace).ok()?).to_vec()));
    let skipped = BTreeSet::from_iter(left_out.map(|name| name.as_bytes().to_vec()).chain(own));
    // Each folder's path in the workspace, with its slash.
    let (mut files, mut pending) = (Vec::new(), vec![Vec::new()]);
    while let Some(folder) = pending.pop() {
        let place = of.workspace.join(path_of(&folder));
        for (name, found) in of.listings.recall(&place).unwrap_or_default().iter() {
            let path = [&folder, name.as_encoded_bytes()].concat();
            match found.kind() {
                _ if skipped.contains(&path) => {}
                FileType::Directory if !holds_packages(&place.join(name)) => {
                    pending.push([&path, &b"/"[..]].concat())
                }
                FileType::RegularFile | FileType::Symlink => files.push((path, *found)),
                _ => {}
            }
        }
    }
    of.listings.forget();
    files
}

/// Returns what is too large to keep.
fn add_new(
    of: &Checkpoints,
    shelf: &mut Shelf,
    all: &Files,
    mut new: New<'_>,
    listing: &mut Listing,
) -> Result<Vec<PathBuf>> {
    let entry = |(found, stamp): (Stat, String), content| Entry {
        mode: found.mode,
        content,
        stamp,
    };
    let mut ignored = BTreeSet::new();
    for repository in &of.repositories {
        let mut clean = Vec::new();
        let committed = |path: &[u8], id: &str| {
            clean.extend(
                new.get_key_value(path)
                    .map(|(path, found)| (*path, id.to_owned(), found.0.len)),
            );
        };
        ignored.extend(
            survey(of, shelf, repository, &new, committed)
                .or_log("compare with HEAD")
                .unwrap_or_default(),
        );
        if clean.is_empty() {
            continue;
        }
        let files = Vec::from_iter(clean.iter().map(|(_, id, size)| (id.as_str(), *size)));
        let faithful =
            blobs::are_faithful(repository, &files).or_log("measure the committed files");
        for ((path, id, _), _) in clean
            .into_iter()
            .zip(faithful.unwrap_or_default())
            .filter(|it| it.1)
        {
            listing.extend(
                new.remove(path)
                    .map(|found| (path.to_vec(), entry(found, Content::Committed(id)))),
            );
        }
    }

    // Each part is kept whole or not at all. What git does not ignore comes first, then the small.
    let mut parts: HashMap<(bool, &Path), (usize, u64)> = HashMap::new();
    let is_committed = |path: &Vec<u8>| {
        matches!(
            listing.get(path),
            Some(Entry {
                content: Content::Committed(_),
                ..
            })
        )
    };
    for (path, found) in all.iter().filter(|(path, _)| !is_committed(path)) {
        let folder = path_of(path).ancestors().find(|it| ignored.contains(*it));
        let (count, bytes) = parts
            .entry((folder.is_some(), folder.unwrap_or(path_of(path))))
            .or_default();
        (*count, *bytes) = (*count + 1, *bytes + found.len);
    }
    let mut parts = Vec::from_iter(parts);
    parts.sort_by_key(|((is_ignored, path), (_, bytes))| (*is_ignored, *bytes, *path));
    let (mut total, mut too_large) = ((0, 0), BTreeSet::new());
    for ((_, path), (count, bytes)) in parts {
        let sum = (total.0 + count, total.1 + bytes);
        if count > PART_LIMIT.0
            || bytes > PART_LIMIT.1
            || sum.0 > TOTAL_LIMIT.0
            || sum.1 > TOTAL_LIMIT.1
        {
            too_large.insert(path);
        } else {
            total = sum;
        }
    }
    let is_left_out = |path: &[u8]| path_of(path).ancestors().any(|it| too_large.contains(it));
    listing
        .retain(|path, entry| matches!(entry.content, Content::Committed(_)) || !is_left_out(path));
    let top = Confined::open(&of.workspace)?;
    for (path, found) in new.into_iter().filter(|(path, _)| !is_left_out(path)) {
        let read = if found.0.kind().is_symlink() {
            top.read_link(path_of(path))
                .map(|it| Some(bytes_of(&it).to_vec()))
        } else {
            top.read(path_of(path), PART_LIMIT.1)
        };
        // It has changed again, or is another user's.
        if let Some(bytes) = read.or_log("read a file to keep").flatten() {
            listing.insert(path.to_vec(), entry(found, shelf.keep(&bytes)?));
        }
    }
    Ok(too_large.into_iter().map(Path::to_owned).collect())
}

/// Gives each `new` file that is as `committed`, with its id, and returns the paths that are ignored. Git
/// gets none of the user's settings, so it runs no filter that the worktree selects.
fn survey(
    of: &Checkpoints,
    shelf: &Shelf,
    repository: &Repository,
    new: &New<'_>,
    mut committed: impl FnMut(&[u8], &str),
) -> Result<Vec<PathBuf>> {
    let (scratch, top) = (
        shelf.scratch(),
        repository
            .worktree
            .strip_prefix(&of.workspace)
            .unwrap_or("".as_ref()),
    );
    disk::make_bare(&scratch, &repository.object_format)?;
    let git = || {
        let git = Git::on(&scratch)
            .without_settings()
            .work_tree(&repository.worktree);
        let git = git.env(
            "GIT_OBJECT_DIRECTORY",
            repository.common_dir.join("objects"),
        );
        git.env("GIT_INDEX_FILE", repository.git_dir.join("index"))
    };
    let full = |path: &[u8]| top.join(path_of(path.strip_suffix(b"/").unwrap_or(path)));
    let named = new.keys().filter(|_| new.len() <= FEW);
    let named = Vec::from_iter(named.filter_map(|it| path_of(it).strip_prefix(top).ok()));
    let compare = || -> Result<_> {
        let Ok(head) = repository.git().args(["rev-parse", "HEAD"]).text() else {
            return Ok(Default::default());
        };
        // Listed first: an entry that changes after that shows as changed.
        let entries = git()
            .args(["ls-files", "-z", "--stage", "-v", "--"])
            .args(&named)
            .run()?;
        let changed = git().args([
            "diff-index",
            "-z",
            "--name-only",
            "--ignore-submodules",
            &head,
            "--",
        ]);
        Ok((entries, changed.args(&named).run()?))
    };
    let others = [
        "ls-files",
        "-z",
        "--others",
        "--ignored",
        "--exclude-standard",
        "--directory",
    ];
    let (compared, ignored) = together(compare, || git().args(others).run());
    let ((entries, changed), ignored) = (compared?, records(&ignored?).map(full).collect());
    let changed = BTreeSet::from_iter(records(&changed));
    for record in records(&entries) {
        let (fields, path) = record.split_at(
            record
                .iter()
                .position(|byte| *byte == b'\t')
                .map_or(0, |at| at + 1),
        );
        // With any other mark, git does not look at the file.
        let id = str::from_utf8(fields)
            .ok()
            .and_then(|it| it.strip_prefix("H ")?.split(' ').nth(1));
        if let (Some(id), false) = (id, changed.contains(path)) {
            committed(bytes_of(&full(path)), id);
        }
    }
    Ok(ignored)
}

type HeadAndIndex = (Option<String>, Option<String>, Vec<u8>);

fn head_and_index(repository: &Repository, known: Option<KnownHead>) -> Result<HeadAndIndex> {
    let index = || disk::read(&repository.git_dir.join("index")).map(Option::unwrap_or_default);
    if let Some((branch, commit)) = known {
        return Ok((branch, Some(commit), index()?));
    }
    let asked = repository
        .git()
        .args(["rev-parse", "HEAD", "--symbolic-full-name", "HEAD"])
        .text();
    let (commit, branch) = match asked.as_ref().ok().and_then(|it| it.split_once('\n')) {
        Some((commit, name)) => (
            Some(commit.to_owned()),
            Some(name.to_owned()).filter(|it| it != "HEAD"),
        ),
        None => (
            None,
            repository.git().args(["symbolic-ref", "HEAD"]).text().ok(),
        ),
    };
    Ok((branch, commit, index()?))
}

/// A digest of what is staged. The index's own bytes change with every `git status`.
pub(super) fn staged(repository: &Repository) -> String {
    let listed = repository
        .git()
        .args(["diff-index", "--cached", "-z", "HEAD"])
        .run();
    disk::digest(&listed.unwrap_or_default())
}
