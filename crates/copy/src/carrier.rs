//! Carries changes between the host and one sandbox. Every method blocks.

use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use cofferdam_diagnostic::log::{self, OrLog};
use cofferdam_replica::Form;
use cofferdam_store::Confined;

use crate::layout::{Layout, Purpose};
use crate::session::{Session, Watch};
use crate::tree::Tree;

/// Opens a new connection to the sandbox's end.
pub type Dial = Box<dyn Fn() -> io::Result<UnixStream> + Send>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// The private git dirs, and the objects that they borrow.
    Git,
    Relays,
    Workspace,
    /// With the login, and the copies of hooks.
    Home,
}

impl Scope {
    fn holds(self, tree: &Tree) -> bool {
        match tree.part.purpose {
            Purpose::Git => self == Self::Git,
            Purpose::Given if tree.part.place.form == Form::Objects => self == Self::Git,
            Purpose::Relay => self == Self::Relays,
            Purpose::Workspace(_) => self == Self::Workspace,
            Purpose::Home => self == Self::Home,
            Purpose::Given | Purpose::Bound => false,
        }
    }
}

pub struct Carrier {
    trees: Vec<Tree>,
    dial: Dial,
    session: Option<Session>,
    /// What the storage is marked with in this run.
    mark: String,
}

impl Carrier {
    /// `folder` holds what is remembered from one run to the next.
    pub fn new(layout: &Layout, folder: &Path, mark: String, dial: Dial) -> io::Result<Self> {
        fs_err::create_dir_all(folder)?;
        let trees = layout.parts.iter().map(|it| Tree::new(it.clone(), folder));
        Ok(Self {
            trees: trees.collect(),
            dial,
            session: None,
            mark,
        })
    }

    /// Makes the sandbox's side as the host's is, and marks it. It sends only what differs.
    pub fn give(&mut self) -> io::Result<()> {
        let _step = log::step("copy the workspace in");
        let mut session = Session::new((self.dial)()?)?;
        session.mark(Some(self.mark.clone()))?;
        for tree in &mut self.trees {
            let given = tree.give(&mut session);
            given.and(tree.ledger.save())?;
        }
        self.session = Some(session);
        Ok(())
    }

    /// Whether the storage is the one that was given to. An empty one must not pass for a sandbox
    /// that has deleted everything.
    pub fn is_same_storage(&mut self) -> io::Result<bool> {
        let mut session = Session::new((self.dial)()?)?;
        let is_same = session.mark(None)? == self.mark;
        self.session = is_same.then_some(session);
        self.trees.iter_mut().for_each(|it| it.inside.clear());
        Ok(is_same)
    }

    /// A command may have killed the sandbox's end since the last time, so that gets a second try.
    fn each(
        &mut self,
        is_wanted: impl Fn(&Tree) -> bool,
        mut act: impl FnMut(&mut Tree, &mut Session) -> io::Result<()>,
    ) -> io::Result<()> {
        let has_ended = |error: &io::Error| {
            matches!(
                error.kind(),
                ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe | ErrorKind::ConnectionReset
            )
        };
        let done = match self.each_once(&is_wanted, &mut act) {
            Err(error) if has_ended(&error) => self.each_once(&is_wanted, &mut act),
            done => done,
        };
        done.map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => io::Error::other("the sandbox gives no answer"),
            _ if has_ended(&error) => io::Error::other("the connection to the sandbox has ended"),
            _ => error,
        })
    }

    fn each_once(
        &mut self,
        is_wanted: impl Fn(&Tree) -> bool,
        mut act: impl FnMut(&mut Tree, &mut Session) -> io::Result<()>,
    ) -> io::Result<()> {
        if !self.trees.iter().any(&is_wanted) {
            return Ok(());
        } else if self.session.is_none() {
            self.is_same_storage()?;
        }
        let lost = || io::Error::other("the sandbox's files are not those that it was given");
        // After a failure it may be in the middle of an answer.
        let mut session = self.session.take().ok_or_else(lost)?;
        for tree in self.trees.iter_mut().filter(|it| is_wanted(it)) {
            let done = act(tree, &mut session);
            tree.ledger.save().or_log("remember what was copied");
            done?;
        }
        self.session = Some(session);
        Ok(())
    }

    /// Brings the sandbox's changes to the host. Returns whether there were any.
    pub fn pull(&mut self, scope: Scope) -> io::Result<bool> {
        let is_wanted = |it: &Tree| scope.holds(it) && !matches!(it.part.purpose, Purpose::Given);
        let mut has_changed = false;
        self.each(is_wanted, |tree, session| {
            has_changed |= !tree.pull(session)?.is_empty();
            Ok(())
        })?;
        let mut pulled = self.trees.iter().filter(|it| is_wanted(it));
        match pulled.find_map(|it| it.shortfall.clone()) {
            Some(why) => Err(io::Error::other(why)),
            None => Ok(has_changed),
        }
    }

    /// Sends the host's changes in. One to a file that has changed inside too waits for a pull.
    pub fn push(&mut self, scope: Scope) -> io::Result<()> {
        self.each(
            |it| scope.holds(it),
            |tree, session| tree.push(session).map(drop),
        )
    }

    /// Lets `write` change one file of the host's side of a git dir, and undoes that unless the
    /// sandbox's file is the same, and takes the change too. Otherwise a commit inside would look
    /// as if it had been made in place of the host's.
    pub fn write_through(
        &mut self,
        git_dir: &Path,
        file: &Path,
        write: &mut dyn FnMut() -> io::Result<()>,
    ) -> io::Result<()> {
        let top = Confined::open(git_dir)?;
        let before = top.read(file, 1 << 30)?;
        write()?;
        let mut is_taken = false;
        let sent = self.each(
            |it| Scope::Git.holds(it),
            |tree, session| {
                let taken = tree.push(session)?;
                is_taken |=
                    tree.part.source == git_dir && taken.contains(file.as_os_str().as_bytes());
                Ok(())
            },
        );
        if is_taken {
            return Ok(());
        }
        match before {
            Some(bytes) => drop(top.put(file, &bytes, 0o644)?),
            None => top.remove(file)?,
        }
        sent.and(Err(ErrorKind::ResourceBusy.into()))
    }

    pub fn watch(&self) -> io::Result<Watch> {
        let live = (self.trees.iter())
            .filter(|it| matches!(it.part.purpose, Purpose::Git | Purpose::Relay));
        Watch::new(
            (self.dial)()?,
            live.map(|it| it.part.place.clone()).collect(),
        )
    }

    /// What the user has yet to be told.
    pub fn take_notices(&mut self) -> Vec<String> {
        self.trees
            .iter_mut()
            .flat_map(|it| it.notices.drain(..))
            .collect()
    }
}
