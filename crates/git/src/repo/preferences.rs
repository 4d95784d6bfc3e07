//! The user's aliases and tastes, which go in and never come back.

use cofferdam_store::secrecy;

use super::config::{Config, Setting};

/// Whole sections, and single keys. None names a file or a program of the host.
const PREFERENCES: &str = "advice alias color column pretty \
    am.threeway apply.whitespace blame.date branch.autosetupmerge branch.autosetuprebase branch.sort \
    checkout.defaultremote commit.cleanup commit.verbose core.abbrev core.quotepath \
    diff.algorithm diff.colormoved diff.colormovedws diff.context diff.indentheuristic diff.mnemonicprefix \
    diff.renamelimit diff.renames diff.submodule diff.wserrorhighlight fetch.prunetags format.pretty format.signoff \
    grep.linenumber grep.patterntype log.abbrevcommit log.date log.decorate log.follow merge.ff merge.log \
    push.followtags rebase.abbreviatecommands rebase.missingcommitscheck rebase.updaterefs \
    rerere.autoupdate rerere.enabled stash.showpatch status.branch status.short status.showstash \
    status.submodulesummary tag.sort";

pub(crate) fn preferences(host: &Config) -> Vec<Setting> {
    let is_one = |setting: &&Setting| {
        let names = [setting.parts().0, &setting.key];
        PREFERENCES.split(' ').any(|it| names.contains(&it))
            && !secrecy::holds_token(&setting.value)
    };
    host.0.iter().filter(is_one).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aliases_go_in_but_no_token_and_no_program() {
        let host = "[alias]\nst = status\nup = !git pull\nx = !curl https://me:pw@a.test\n\
            [core]\npager = delta\n[diff]\nalgorithm = histogram\nexternal = difft\n[color \"diff\"]\nold = red";
        let given = preferences(&Config::parse(host.as_bytes()).unwrap());
        assert_eq!(
            Vec::from_iter(given.iter().map(|it| it.key.as_str())),
            ["alias.st", "alias.up", "diff.algorithm", "color.diff.old"]
        );
    }
}
