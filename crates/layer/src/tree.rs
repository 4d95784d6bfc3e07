//! The folders of a layer while it is unpacked.
//!
//! The kernel is only ever given a descriptor and one name, and never follows a link. Links are
//! resolved here, as if the layer were the root.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags, XattrFlags};
use rustix::io::Errno;

use crate::archive::Attributes;
use crate::refusal;

pub(crate) const MAX_DEPTH: usize = 256;
/// For one path, with the links in it.
const MAX_STEPS: usize = 2 * MAX_DEPTH;
const MAX_FOLDERS: usize = 500_000;
pub(crate) const WHITEOUT: &[u8] = b".wh.";
pub(crate) const OPAQUE_MARK: &[u8] = b".wh..wh..opq";
pub(crate) const OPAQUE: &str = "user.overlay.opaque";
pub(crate) const FOLDER: OFlags = OFlags::DIRECTORY
    .union(OFlags::NOFOLLOW)
    .union(OFlags::CLOEXEC);

/// The others would steer the overlay, or speak of one machine's users and policy.
pub(crate) fn is_portable(xattr: &[u8]) -> bool {
    xattr == b"security.capability"
        || (xattr.starts_with(b"user.") && !xattr.starts_with(b"user.overlay."))
}

#[derive(Default)]
struct Node {
    children: HashMap<Vec<u8>, usize>,
    /// `None` for a folder that the archive only implies.
    attributes: Option<Attributes>,
}

struct Step {
    name: Vec<u8>,
    folder: OwnedFd,
    node: usize,
}

pub(crate) struct Tree {
    top: OwnedFd,
    /// Every folder that was made. The first is the top.
    nodes: Vec<Node>,
    /// The way to the current folder. It stays open, since the next entry is mostly nearby.
    way: Vec<Step>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Missing {
    Make,
    Refuse,
}

impl Tree {
    pub(crate) fn new(top: OwnedFd) -> Self {
        Self {
            top,
            nodes: vec![Node::default()],
            way: Vec::new(),
        }
    }

    pub(crate) fn here(&self) -> BorrowedFd<'_> {
        self.way
            .last()
            .map_or(self.top.as_fd(), |step| step.folder.as_fd())
    }

    fn node(&mut self) -> &mut Node {
        &mut self.nodes[self.way.last().map_or(0, |step| step.node)]
    }

    /// Makes `path` the current folder.
    pub(crate) fn go(&mut self, path: &[&[u8]], missing: Missing) -> io::Result<()> {
        let shared = self
            .way
            .iter()
            .zip(path)
            .take_while(|(step, name)| step.name == **name)
            .count();
        self.way.truncate(shared);
        let mut pending = Vec::from_iter(path[shared..].iter().rev().map(|name| name.to_vec()));
        let mut steps = 0;
        while let Some(name) = pending.pop() {
            steps += 1;
            if steps > MAX_STEPS {
                return Err(refusal("its path has too many links or folders"));
            }
            if name == b".." {
                self.way.pop();
            } else if self.has_folder(&name) {
                self.enter(&name)?;
            } else if let Ok(target) = fs::readlinkat(self.here(), &name, Vec::new()) {
                if target.as_bytes().starts_with(b"/") {
                    self.way.clear();
                }
                pending.extend(names(target.as_bytes()).rev().map(<[u8]>::to_vec));
            } else if missing == Missing::Refuse {
                return Err(Errno::NOENT.into());
            } else if self.holds_a_file(&name) {
                return Err(refusal("its path leads through a file"));
            } else {
                self.enter(&name)?;
            }
        }
        Ok(())
    }

    pub(crate) fn has_folder(&mut self, name: &[u8]) -> bool {
        self.node().children.contains_key(name)
    }

    /// A whiteout is none, and it is the only device that a layer holds.
    fn holds_a_file(&self, name: &[u8]) -> bool {
        fs::statat(self.here(), name, AtFlags::SYMLINK_NOFOLLOW)
            .is_ok_and(|found| FileType::from_raw_mode(found.st_mode) != FileType::CharacterDevice)
    }

    /// Goes into a folder, which is made if need be, in place of whatever has its name.
    pub(crate) fn enter(&mut self, name: &[u8]) -> io::Result<()> {
        if self.way.len() >= MAX_DEPTH {
            return Err(refusal(format!("it is over {MAX_DEPTH} folders deep")));
        }
        let (node, has_replaced) = match self.node().children.get(name) {
            Some(node) => (*node, false),
            None => self.make_folder(name)?,
        };
        let folder = fs::openat(self.here(), name, FOLDER, Mode::empty())?;
        self.way.push(Step {
            name: name.to_vec(),
            folder,
            node,
        });
        // What it replaces had hidden the lower layers' folder.
        if has_replaced {
            self.make_opaque()?;
        }
        Ok(())
    }

    fn make_folder(&mut self, name: &[u8]) -> io::Result<(usize, bool)> {
        let node = self.nodes.len();
        if node > MAX_FOLDERS {
            return Err(refusal(format!("the layer has over {MAX_FOLDERS} folders")));
        }
        if name.starts_with(WHITEOUT) {
            return Err(refusal("its path leads through a whiteout"));
        }
        let mut attempts = 0;
        self.create(name, |here| {
            attempts += 1;
            fs::mkdirat(here, name, Mode::RWXU)
        })?;
        self.nodes.push(Node::default());
        self.node().children.insert(name.to_vec(), node);
        Ok((node, attempts > 1))
    }

    pub(crate) fn make_opaque(&self) -> io::Result<()> {
        self.mark(OPAQUE, b"y")
    }

    /// Without this, the overlay lists the whiteouts of a folder that no lower layer adds to.
    pub(crate) fn mark_whiteouts(&self) -> io::Result<()> {
        self.mark("user.overlay.origin", b"")
    }

    fn mark(&self, xattr: &str, value: &[u8]) -> io::Result<()> {
        fs::fsetxattr(self.here(), xattr, value, XattrFlags::empty()).map_err(|error| {
            let why = format!("this file system does not take an overlay's attributes: {error}");
            io::Error::new(error.kind(), why)
        })
    }

    /// They are applied at the end, so that a read-only folder can be filled, and keeps its time.
    pub(crate) fn describe(&mut self, attributes: Attributes) {
        self.node().attributes = Some(attributes);
    }

    /// `make` must fail if the name is taken. What has it is then removed, and never written to.
    pub(crate) fn create<T>(
        &mut self,
        name: &[u8],
        mut make: impl FnMut(BorrowedFd<'_>) -> rustix::io::Result<T>,
    ) -> io::Result<T> {
        match make(self.here()) {
            Err(Errno::EXIST) => {
                self.node().children.remove(name);
                remove(self.here(), name)?;
                Ok(make(self.here())?)
            }
            made => Ok(made?),
        }
    }

    /// Visits every folder below the top, after all that are inside it.
    pub(crate) fn finish(mut self, apply: Apply<'_>) -> io::Result<()> {
        self.way.clear();
        self.finish_below(self.top.as_fd(), 0, apply)
    }

    fn finish_below(
        &self,
        parent: BorrowedFd<'_>,
        node: usize,
        apply: Apply<'_>,
    ) -> io::Result<()> {
        for (name, &child) in &self.nodes[node].children {
            let folder = fs::openat(parent, name, FOLDER, Mode::empty())?;
            self.finish_below(folder.as_fd(), child, apply)?;
            apply(folder.as_fd(), self.nodes[child].attributes)?;
        }
        Ok(())
    }
}

type Apply<'a> = &'a dyn Fn(BorrowedFd<'_>, Option<Attributes>) -> io::Result<()>;

pub(crate) fn names(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    path.split(|byte| *byte == b'/')
        .filter(|name| !matches!(*name, b"" | b"."))
}

/// The names in a folder, sorted.
pub(crate) fn list(folder: BorrowedFd<'_>) -> io::Result<Vec<Vec<u8>>> {
    let mut found = Vec::new();
    for entry in Dir::read_from(folder)? {
        match entry?.file_name().to_bytes() {
            b"." | b".." => {}
            name => found.push(name.to_vec()),
        }
    }
    found.sort_unstable();
    Ok(found)
}

fn remove(parent: BorrowedFd<'_>, name: &[u8]) -> io::Result<()> {
    match fs::unlinkat(parent, name, AtFlags::empty()) {
        Err(Errno::ISDIR) => {}
        outcome => return Ok(outcome?),
    }
    let folder = fs::openat(parent, name, FOLDER, Mode::empty())?;
    for child in list(folder.as_fd())? {
        remove(folder.as_fd(), &child)?;
    }
    Ok(fs::unlinkat(parent, name, AtFlags::REMOVEDIR)?)
}
