//! Gives the host's uid an account, as an edit to the text of /etc/passwd and /etc/group.

use serde::{Deserialize, Serialize};

/// The account that the agent Feature makes. It is renumbered if the host's uid is free.
const PREFERRED_NAME: &str = "agent";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Account {
    pub(crate) name: String,
    pub(crate) uid: u32,
    pub(crate) gid: u32,
    pub(crate) groups: Vec<u32>,
}

pub(crate) struct Wanted<'a> {
    pub(crate) uid: u32,
    pub(crate) gid: u32,
    pub(crate) home: &'a str,
    pub(crate) shell: &'a str,
}

/// Lines of fields. In both files the name comes first, and the number third.
pub(crate) struct Table(Vec<Vec<String>>);

impl Table {
    pub(crate) fn parse(text: &str) -> Self {
        Self(text.lines().map(|line| line.split(':').map(str::to_owned).collect()).collect())
    }

    pub(crate) fn render(&self) -> String {
        self.0.iter().map(|fields| fields.join(":") + "\n").collect()
    }

    fn numbered(&self, id: u32) -> Option<usize> {
        self.0.iter().position(|fields| fields.get(2).is_some_and(|number| number.parse() == Ok(id)))
    }

    /// The line that has this number, or else the preferred name's, or else a new one.
    fn claim(&mut self, id: u32, width: usize) -> &mut [String] {
        let name = if id == 0 { "root" } else { PREFERRED_NAME };
        let found = self.numbered(id).or_else(|| self.0.iter().position(|fields| fields[0] == name));
        let index = found.unwrap_or_else(|| {
            self.0.push(vec![name.to_owned(), "x".to_owned()]);
            self.0.len() - 1
        });
        let fields = &mut self.0[index];
        fields.resize(width, String::new());
        fields[2] = id.to_string();
        fields
    }
}

/// An image's own user with this uid keeps its name and groups, and gets our home.
pub(crate) fn provide(passwd: &mut Table, group: &mut Table, wanted: &Wanted<'_>) -> Account {
    let user = passwd.claim(wanted.uid, 7);
    user[3] = wanted.gid.to_string();
    user[5] = wanted.home.to_owned();
    if user[6].is_empty() || user[6].ends_with("/nologin") || user[6].ends_with("/false") {
        user[6] = wanted.shell.to_owned();
    }
    let name = user[0].clone();
    group.claim(wanted.gid, 4);
    let groups = group
        .0
        .iter()
        .filter(|fields| fields.get(3).is_some_and(|members| members.split(',').any(|member| member == name)))
        .filter_map(|fields| fields[2].parse().ok())
        .collect();
    Account { name, uid: wanted.uid, gid: wanted.gid, groups }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOT: &str = "root:x:0:0:root:/root:/bin/bash\n";

    fn edit(passwd: &str, group: &str, uid: u32, gid: u32) -> (String, String, Account) {
        let (mut passwd, mut group) = (Table::parse(passwd), Table::parse(group));
        let account = provide(&mut passwd, &mut group, &Wanted { uid, gid, home: "/h", shell: "/bin/sh" });
        (passwd.render(), group.render(), account)
    }

    #[test]
    fn an_image_with_no_accounts_gets_one() {
        let (passwd, group, _) = edit("", "", 501, 20);
        assert_eq!((passwd.as_str(), group.as_str()), ("agent:x:501:20::/h:/bin/sh\n", "agent:x:20:\n"));
        assert_eq!(edit("", "", 0, 0).0, "root:x:0:0::/h:/bin/sh\n");
    }

    #[test]
    fn agent_is_renumbered_and_keeps_its_groups() {
        let users = format!("{ROOT}agent:x:1000:1000::/home/agent:/bin/bash");
        let (passwd, group, account) =
            edit(&users, "agent:x:1000:\ndocker:x:99:other,agent\nx:x:5:agents\n", 7, 8);
        assert_eq!(passwd, format!("{ROOT}agent:x:7:8::/h:/bin/bash\n"));
        assert!(group.starts_with("agent:x:8:\n"));
        assert_eq!(account.groups, [99]);
    }

    #[test]
    fn another_user_with_the_uid_keeps_its_name() {
        let users = "# note\n\nwww:x:33:33::/var/www:/usr/sbin/nologin\nagent:x:1000:1000::/a:/bin/sh\n";
        let (passwd, group, account) = edit(users, "staff:x:20:\n", 33, 20);
        assert_eq!(passwd, "# note\n\nwww:x:33:20::/h:/bin/sh\nagent:x:1000:1000::/a:/bin/sh\n");
        assert_eq!((group.as_str(), account.name.as_str()), ("staff:x:20:\n", "www"));
    }

    #[test]
    fn a_second_start_changes_nothing() {
        let first = edit(ROOT, "root:x:0:\n", 1234, 1234);
        assert_eq!(edit(&first.0, &first.1, 1234, 1234), first);
    }
}
