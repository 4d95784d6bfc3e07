//! Gives the host's uid an account, as an edit to the text of /etc/passwd and /etc/group.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::privileges::Account;

/// The account that the agent Feature makes. It is renumbered if the host's uid is free.
const PREFERRED_NAME: &str = "agent";

// The fields of /etc/passwd. /etc/group shares the first three.
const NAME: usize = 0;
const ID: usize = 2;
const GROUP: usize = 3;
const HOME: usize = 5;
const SHELL: usize = 6;
/// The last field of /etc/group.
const MEMBERS: usize = 3;

pub(crate) struct Wanted<'a> {
    pub(crate) uid: u32,
    pub(crate) gid: u32,
    pub(crate) home: &'a Path,
    pub(crate) shell: &'a str,
}

/// What a user of the image has, which the sandbox's user takes over.
pub(crate) struct Inheritance {
    pub(crate) home: PathBuf,
    pub(crate) groups: Vec<u32>,
}

type Row = Vec<Vec<u8>>;

fn id(row: &Row) -> Option<u32> {
    str::from_utf8(row.get(ID)?).ok()?.parse().ok()
}

fn has_member(group: &Row, name: &[u8]) -> bool {
    group
        .get(MEMBERS)
        .is_some_and(|all| all.split(|&byte| byte == b',').any(|member| member == name))
}

/// Lines of fields. These files have no encoding, and a line that is not edited keeps its bytes.
struct Table {
    path: &'static str,
    as_found: Vec<u8>,
    rows: Vec<Row>,
}

impl Table {
    fn read(path: &'static str) -> io::Result<Self> {
        match fs_err::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Ok(Self::parse(path, Vec::new()))
            }
            bytes => Ok(Self::parse(path, bytes?)),
        }
    }

    fn parse(path: &'static str, as_found: Vec<u8>) -> Self {
        let lines = as_found.split_inclusive(|&byte| byte == b'\n');
        let lines = lines.map(|line| line.strip_suffix(b"\n").unwrap_or(line));
        let rows = lines
            .map(|line| line.split(|&byte| byte == b':').map(Vec::from).collect())
            .collect();
        Self {
            path,
            as_found,
            rows,
        }
    }

    fn render(&self) -> Vec<u8> {
        self.rows
            .iter()
            .flat_map(|row| row.join(&b':').into_iter().chain(*b"\n"))
            .collect()
    }

    fn write(&self) -> io::Result<()> {
        let bytes = self.render();
        if bytes != self.as_found {
            fs_err::write(self.path, bytes)?;
        }
        Ok(())
    }

    fn numbered(&self, number: u32) -> Option<usize> {
        self.rows.iter().position(|row| id(row) == Some(number))
    }

    fn named(&self, name: &[u8]) -> Option<usize> {
        self.rows.iter().position(|row| row[NAME] == name)
    }

    /// A line that has the number gets the old one in its place. Root's is shared, and never taken.
    fn renumber(&mut self, place: usize, number: u32) {
        let Some(old) = id(&self.rows[place]).filter(|old| *old != 0) else {
            return;
        };
        if let Some(holder) = self.numbered(number).filter(|_| number != 0) {
            self.rows[holder][ID] = old.to_string().into();
        }
        self.rows[place][ID] = number.to_string().into();
    }

    /// The line that has this number, or else the preferred name's, or else a new one.
    fn claim(&mut self, number: u32, last_field: usize) -> &mut Row {
        let name = if number == 0 { "root" } else { PREFERRED_NAME };
        let found = self
            .numbered(number)
            .or_else(|| self.named(name.as_bytes()));
        let index = found.unwrap_or(self.rows.len());
        if found.is_none() {
            self.rows.push(vec![name.into(), "x".into()]);
        }
        let row = &mut self.rows[index];
        row.resize(last_field + 1, Vec::new());
        row[ID] = number.to_string().into();
        row
    }
}

pub(crate) struct Accounts {
    users: Table,
    groups: Table,
}

impl Accounts {
    pub(crate) fn read() -> io::Result<Self> {
        Ok(Self {
            users: Table::read("/etc/passwd")?,
            groups: Table::read("/etc/group")?,
        })
    }

    pub(crate) fn write(&self) -> io::Result<()> {
        self.users.write()?;
        self.groups.write()
    }

    /// Reads `USER[:GROUP]` as an engine does. Also returns the home.
    pub(crate) fn find(&self, wanted: &str) -> io::Result<(Account, OsString)> {
        let (user, group) = wanted.split_once(':').unwrap_or((wanted, ""));
        let user = if user.is_empty() { "0" } else { user };
        let number = |table: &Table, name: &str| {
            let found = || id(&table.rows[table.named(name.as_bytes())?]);
            let missing = || io::Error::other(format!("the image's {} lacks {name}", table.path));
            name.parse().ok().or_else(found).ok_or_else(missing)
        };
        let uid = number(&self.users, user)?;
        let row = self.users.numbered(uid).map(|at| &self.users.rows[at]);
        let field = |at: usize| row.and_then(|row| row.get(at)).cloned();
        let name = field(NAME).unwrap_or_else(|| user.into());
        let joined = self.groups.rows.iter();
        let joined = joined.filter(|it| group.is_empty() && has_member(it, &name));
        let usual = || String::from_utf8(field(GROUP)?).ok()?.parse().ok();
        let account = Account {
            uid,
            gid: match group {
                "" => usual().unwrap_or(0),
                group => number(&self.groups, group)?,
            },
            groups: joined.filter_map(id).collect(),
            name: OsString::from_vec(name),
        };
        Ok((
            account,
            OsString::from_vec(field(HOME).unwrap_or("/".into())),
        ))
    }

    /// Finds a user by name or number, and gives it and its group our ids. Root keeps its own.
    pub(crate) fn take_over(
        &mut self,
        wanted: &str,
        (uid, gid): (u32, u32),
    ) -> Option<Inheritance> {
        let is_wanted = |row: &Row| {
            row.len() > SHELL && (row[NAME] == wanted.as_bytes() || row[ID] == wanted.as_bytes())
        };
        let place = self.users.rows.iter().position(is_wanted)?;
        let user = self.users.rows[place].clone();
        let is_users = |group: &&Row| group[NAME] == user[NAME] || has_member(group, &user[NAME]);
        let groups = self
            .groups
            .rows
            .iter()
            .filter(is_users)
            .filter_map(id)
            .filter(|&gid| gid != 0);
        let inheritance = Inheritance {
            home: OsStr::from_bytes(&user[HOME]).into(),
            groups: groups.collect(),
        };
        self.users.renumber(place, uid);
        if let Some(place) = self.groups.named(&user[NAME]) {
            self.groups.renumber(place, gid);
        }
        Some(inheritance)
    }

    /// An image's own user with this uid keeps its name and groups, and gets our home.
    pub(crate) fn provide(&mut self, wanted: &Wanted<'_>) -> Account {
        let user = self.users.claim(wanted.uid, SHELL);
        user[GROUP] = wanted.gid.to_string().into();
        user[HOME] = wanted.home.as_os_str().as_bytes().into();
        let shell = &mut user[SHELL];
        if shell.is_empty() || shell.ends_with(b"/nologin") || shell.ends_with(b"/false") {
            *shell = wanted.shell.into();
        }
        let name = user[NAME].clone();
        self.groups.claim(wanted.gid, MEMBERS);
        let groups = self
            .groups
            .rows
            .iter()
            .filter(|group| has_member(group, &name));
        let groups = groups.filter_map(id).collect();
        Account {
            name: OsString::from_vec(name),
            uid: wanted.uid,
            gid: wanted.gid,
            groups,
        }
    }
}

/// PAM turns away an account that the shadow file lacks.
pub(crate) fn add_to_shadow(account: &Account) -> io::Result<()> {
    // An image without a shadow file that we can read is left so.
    let Ok(mut shadow) = Table::read("/etc/shadow") else {
        return Ok(());
    };
    let name = account.name.as_bytes();
    if shadow.rows.is_empty() || shadow.named(name).is_some() {
        return Ok(());
    }
    let mut row = vec![name.into(), "*".into()];
    row.resize(9, Vec::new());
    shadow.rows.push(row);
    shadow.write()
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOT: &str = "root:x:0:0:root:/root:/bin/bash\n";

    fn accounts(passwd: &[u8], group: &[u8]) -> Accounts {
        Accounts {
            users: Table::parse("", passwd.into()),
            groups: Table::parse("", group.into()),
        }
    }

    fn wanted(uid: u32, gid: u32) -> Wanted<'static> {
        Wanted {
            uid,
            gid,
            home: "/h".as_ref(),
            shell: "/bin/sh",
        }
    }

    fn edit(passwd: &str, group: &str, uid: u32, gid: u32) -> (String, String, Account) {
        let mut accounts = accounts(passwd.as_bytes(), group.as_bytes());
        let account = accounts.provide(&wanted(uid, gid));
        let text = |table: Table| String::from_utf8(table.render()).unwrap();
        (text(accounts.users), text(accounts.groups), account)
    }

    #[test]
    fn short_lines_and_other_encodings_keep_their_bytes() {
        let others = b"# note\n+\n\nrene:x:5:5:Ren\xe9:/r:/bin/sh\n".as_slice();
        let passwd = [others, b"dev:x:9:9:\xff:/home/dev:/bin/sh\n"].concat();
        let mut accounts = accounts(&passwd, b"dev\ndev:x:9:\nroot:x:0:dev\nw\xe9b:x:33:dev\n");
        let inherited = accounts.take_over("dev", (7, 9)).unwrap();
        assert_eq!(
            (inherited.home, inherited.groups),
            ("/home/dev".into(), vec![9, 33])
        );
        assert_eq!(accounts.provide(&wanted(7, 9)).name, "dev");
        assert_eq!(
            accounts.users.render(),
            [others, b"dev:x:7:9:\xff:/h:/bin/sh\n"].concat()
        );
        assert_eq!(accounts.groups.render(), accounts.groups.as_found);
    }

    #[test]
    fn the_projects_user_gets_our_ids_from_whoever_has_them() {
        let passwd = b"ubuntu:x:7:7::/u:/bin/sh\ndev:x:8:8::/d:/bin/sh\n";
        let mut accounts = accounts(passwd, b"ubuntu:x:7:\ndev:x:8:\n");
        accounts.take_over("dev", (7, 7)).unwrap();
        assert_eq!(accounts.provide(&wanted(7, 7)).name, "dev");
        assert_eq!(accounts.groups.render(), b"ubuntu:x:8:\ndev:x:7:\n");
    }

    #[test]
    fn an_image_with_no_accounts_gets_one() {
        let (passwd, group, _) = edit("", "", 501, 20);
        assert_eq!(
            (passwd.as_str(), group.as_str()),
            ("agent:x:501:20::/h:/bin/sh\n", "agent:x:20:\n")
        );
        assert_eq!(edit("", "", 0, 0).0, "root:x:0:0::/h:/bin/sh\n");
    }

    #[test]
    fn agent_is_renumbered_and_keeps_its_groups() {
        let users = format!("{ROOT}agent:x:1000:1000::/home/agent:/bin/bash");
        let (passwd, group, account) = edit(
            &users,
            "agent:x:1000:\ndocker:x:99:other,agent\nx:x:5:agents\n",
            7,
            8,
        );
        assert_eq!(passwd, format!("{ROOT}agent:x:7:8::/h:/bin/bash\n"));
        assert!(group.starts_with("agent:x:8:\n"));
        assert_eq!(account.groups, [99]);
    }

    #[test]
    fn another_user_with_the_uid_keeps_its_name() {
        let users =
            "# note\n\nwww:x:33:33::/var/www:/usr/sbin/nologin\nagent:x:1000:1000::/a:/bin/sh\n";
        let (passwd, group, account) = edit(users, "staff:x:20:\n", 33, 20);
        assert_eq!(
            passwd,
            "# note\n\nwww:x:33:20::/h:/bin/sh\nagent:x:1000:1000::/a:/bin/sh\n"
        );
        assert_eq!(
            (group.as_str(), account.name.to_str().unwrap()),
            ("staff:x:20:\n", "www")
        );
    }

    #[test]
    fn a_second_start_changes_nothing() {
        let first = edit(ROOT, "root:x:0:\n", 1234, 1234);
        assert_eq!(edit(&first.0, &first.1, 1234, 1234), first);
    }
}
