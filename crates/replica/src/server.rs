//! Answers the host's requests. It runs with the rights of the commands, and no more.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::listing::{DRAFTS, Form, Kind, Listing, Name, Stamp, join, list, path_of, settled};
use crate::protocol::{self, LONGEST_REQUEST, Place, Reply, Request};

const POLL: Duration = Duration::from_millis(40);
const BUFFER: usize = 128 << 10;

struct Server<R: Read, W: Write> {
    from: BufReader<R>,
    to: BufWriter<W>,
    /// What the host has been told, by top.
    told: HashMap<PathBuf, BTreeMap<Name, Stamp>>,
}

/// Returns when the host hangs up. `mark` is the file that holds the storage's mark.
pub fn serve(from: impl Read, to: impl Write, mark: &Path) -> io::Result<()> {
    let mut server = Server {
        from: BufReader::with_capacity(BUFFER, from),
        to: BufWriter::with_capacity(BUFFER, to),
        told: HashMap::new(),
    };
    loop {
        match server.request() {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            request => server.answer(request?, mark)?,
        }
        server.end()?;
    }
}

impl<R: Read, W: Write> Server<R, W> {
    fn request(&mut self) -> io::Result<Request> {
        protocol::receive(&mut self.from, LONGEST_REQUEST)
    }

    fn reply(&mut self, reply: &Reply) -> io::Result<()> {
        protocol::send(&mut self.to, reply)
    }

    fn end(&mut self) -> io::Result<()> {
        self.reply(&Reply::End)?;
        self.to.flush()
    }

    fn answer(&mut self, request: Request, mark: &Path) -> io::Result<()> {
        match request {
            Request::Mark(new) => {
                self.reply(&Reply::Mark(fs::read_to_string(mark).unwrap_or_default()))?;
                new.map_or(Ok(()), |new| fs::write(mark, new))
            }
            Request::List { place, unentered } => {
                self.list(&place, &BTreeSet::from_iter(unentered))
            }
            Request::Get { place, names } => {
                names.into_iter().try_for_each(|it| self.send(&place, it))
            }
            Request::Unlock(place) => unlock(&place),
            Request::Enter(place) => self.take(&place),
            Request::Watch(places) => self.watch(&places),
            Request::Put { .. } | Request::Leave => Err(io::Error::other("no place was entered")),
        }
    }

    fn list(&mut self, place: &Place, unentered: &BTreeSet<Name>) -> io::Result<()> {
        let form = place.form;
        let with_content = form == Form::GitDir && self.told.contains_key(&place.top);
        let part = |objects: bool| {
            list(&place.top, form, |name, _| {
                let is_object = form.is_object(name);
                let is_entered = (objects || !is_object) && !unentered.contains(name);
                (is_object == objects, is_entered)
            })
        };
        // A ref that is being packed can be missed in both places.
        let mut others = part(false);
        for _ in (0..3).filter(|_| form == Form::GitDir) {
            if std::mem::replace(&mut others, part(false)) == others {
                break;
            }
        }
        self.tell(place, others, false, with_content)?;
        // Only now, so that every ref that has been read finds its objects.
        match form {
            Form::Files => Ok(()),
            Form::GitDir | Form::Objects => self.tell(place, part(true), true, with_content),
        }
    }

    fn tell(&mut self, place: &Place, now: Listing, objects: bool, full: bool) -> io::Result<()> {
        let told = self.told.entry(place.top.clone()).or_default();
        let is_gone = |name: &&Name| {
            place.form.is_object(name) == objects && !now.entries.contains_key(*name)
        };
        let gone = told.keys().filter(is_gone).map(|it| (it.clone(), None));
        let changed = (now.entries.iter()).filter(|(name, stamp)| told.get(*name) != Some(stamp));
        let changed = changed.map(|(name, stamp)| (name.clone(), Some(*stamp)));
        let mut news = Vec::from_iter(gone.chain(changed));
        news.sort_by_key(|(name, stamp)| Reverse(place.form.rank(name, stamp.is_none())));
        for (name, stamp) in news {
            match stamp {
                Some(_) if full => self.send(place, name)?,
                _ => {
                    let entry = self.entry(place, name, stamp, false);
                    self.reply(&entry)?;
                }
            }
        }
        let mut faults = now.unlisted.into_iter();
        faults.try_for_each(|(name, why)| self.reply(&Reply::Fault { name, why }))
    }

    fn entry(&mut self, place: &Place, name: Name, stamp: Option<Stamp>, full: bool) -> Reply {
        let told = self.told.entry(place.top.clone()).or_default();
        match stamp {
            Some(stamp) => told.insert(name.clone(), stamp),
            None => told.remove(&name),
        };
        Reply::Entry {
            name,
            stamp,
            has_content: full,
        }
    }

    fn send(&mut self, place: &Place, name: Name) -> io::Result<()> {
        match open(place, &name) {
            Ok((stamp, content)) => {
                let entry = self.entry(place, name, stamp, stamp.is_some());
                self.reply(&entry)?;
                match stamp {
                    // The host sees that it broke off.
                    Some(_) => protocol::send_content(&mut self.to, content, |_| {}).map(drop),
                    None => Ok(()),
                }
            }
            // The next listing tells of it.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            Err(error) => self.reply(&fault(name, &error)),
        }
    }

    /// The replies wait, since the host reads none while it writes.
    fn take(&mut self, place: &Place) -> io::Result<()> {
        let mut replies = Vec::new();
        while let Request::Put {
            name,
            kind,
            only_if,
        } = self.request()?
        {
            let path = join(&place.top, &name);
            let draft = path.with_file_name(DRAFTS);
            let drafted = match kind {
                Some(kind) => self.draft(&draft, kind)?,
                None => Ok(()),
            };
            match drafted.and_then(|()| put(place, &name, &draft, kind, only_if)) {
                Ok(stamp) => replies.push(self.entry(place, name, stamp, false)),
                Err(error) => {
                    // There may be none.
                    let _ = fs::remove_file(draft);
                    if error.kind() != io::ErrorKind::ResourceBusy {
                        replies.push(fault(name, &error));
                    }
                }
            }
        }
        replies.iter().try_for_each(|it| self.reply(it))
    }

    fn draft(&mut self, draft: &Path, kind: Kind) -> io::Result<io::Result<()>> {
        let Kind::File { mode } = kind else {
            let mut target = Vec::new();
            let read = protocol::receive_content(&mut self.from, |it| target.write_all(it))?;
            return Ok(read.and_then(|()| match kind {
                Kind::Link => with_room(draft, || symlink(path_of(&target), draft)),
                _ => Ok(()),
            }));
        };
        match with_room(draft, || File::create_new(draft)) {
            Ok(mut file) => {
                let read = protocol::receive_content(&mut self.from, |it| file.write_all(it))?;
                Ok(read.and_then(|()| file.set_permissions(Permissions::from_mode(mode))))
            }
            Err(error) => protocol::receive_content(&mut self.from, |_| Ok(())).map(|_| Err(error)),
        }
    }

    fn watch(&mut self, places: &[Place]) -> io::Result<()> {
        let look = |place: &Place| {
            let is_wanted = |name: &[u8]| !place.form.is_object(name);
            list(&place.top, place.form, |it, _| {
                (is_wanted(it), is_wanted(it))
            })
        };
        let mut seen = None;
        loop {
            let began = Instant::now();
            let now = Some(Vec::from_iter(places.iter().map(look)));
            if now != seen {
                self.end()?;
            }
            seen = now;
            std::thread::sleep(POLL.max(began.elapsed() * 10));
        }
    }
}

fn unlock(place: &Place) -> io::Result<()> {
    let left = list(&place.top, Form::Files, |name, is_folder| {
        let last = name.rsplit(|byte| *byte == b'/').next().unwrap_or(name);
        (!is_folder && place.form.is_passing(last), true)
    });
    (left.entries.keys()).try_for_each(|it| fs::remove_file(join(&place.top, it)))
}

fn fault(name: Name, error: &io::Error) -> Reply {
    let why = error.to_string();
    Reply::Fault { name, why }
}

fn open(place: &Place, name: &[u8]) -> io::Result<(Option<Stamp>, Box<dyn Read>)> {
    let path = join(&place.top, name);
    let found = path.symlink_metadata()?;
    if found.is_file() {
        let file = File::open(path)?;
        let found = settled(&file)?;
        // A log that is being written would never end.
        let content = file.take(found.len());
        return Ok((place.form.stamp(name, &found), Box::new(content)));
    }
    let target = found
        .is_symlink()
        .then(|| fs::read_link(path))
        .transpose()?;
    let target = target.unwrap_or_default().as_os_str().as_bytes().to_vec();
    let stamp = place.form.stamp(name, &found);
    Ok((stamp, Box::new(io::Cursor::new(target))))
}

fn with_room<T>(draft: &Path, make: impl Fn() -> io::Result<T>) -> io::Result<T> {
    make().or_else(|error| {
        match error.kind() {
            io::ErrorKind::AlreadyExists => fs::remove_file(draft)?,
            _ => fs::create_dir_all(draft.with_file_name(""))?,
        }
        make()
    })
}

/// Git's own, so that no command of it comes between the check and the change.
struct Lock(PathBuf);

impl Drop for Lock {
    fn drop(&mut self) {
        // Git says what to do about one that is left.
        let _ = fs::remove_file(&self.0);
    }
}

/// It fails as `ResourceBusy` where the file is not the expected one.
fn put(
    place: &Place,
    name: &[u8],
    draft: &Path,
    kind: Option<Kind>,
    only_if: Option<Option<Stamp>>,
) -> io::Result<Option<Stamp>> {
    let path = join(&place.top, name);
    let stamp = |path: &Path| place.form.stamp(name, &path.symlink_metadata().ok()?);
    let busy = || Err(io::ErrorKind::ResourceBusy.into());
    let is_locked = place.form == Form::GitDir && only_if.is_some() && kind != Some(Kind::Folder);
    let lock = path.with_added_extension("lock");
    let _lock = match is_locked.then(|| File::create_new(&lock)) {
        Some(Err(error)) if error.kind() == io::ErrorKind::AlreadyExists => return busy(),
        taken => taken.and_then(Result::ok).map(|_| Lock(lock)),
    };
    let old = stamp(&path);
    let was = old.map(|it| it.kind);
    if was == kind && matches!(kind, None | Some(Kind::Folder)) {
        return Ok(old);
    } else if only_if.is_some_and(|expected| expected != old) {
        return busy();
    }
    match (was, kind) {
        (Some(Kind::Folder), None) => match fs::remove_dir(&path) {
            // What is ignored stays.
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => return Ok(old),
            removed => removed?,
        },
        (Some(Kind::Folder), _) if only_if.is_none() => fs::remove_dir_all(&path)?,
        (Some(Kind::Folder), _) => fs::remove_dir(&path)?,
        (Some(_), None | Some(Kind::Folder)) => fs::remove_file(&path)?,
        _ => {}
    }
    match kind {
        None => Ok(None),
        Some(Kind::Folder) => fs::create_dir_all(&path).map(|()| stamp(&path)),
        Some(_) => {
            let drafted = stamp(draft);
            fs::rename(draft, &path)?;
            // If a command has been quicker, the stamp must not pass for that of its file.
            let is_ours = |it: &Stamp| drafted.is_some_and(|drafted| drafted.is_moved(*it));
            Ok(stamp(&path).filter(is_ours).or(drafted))
        }
    }
}
