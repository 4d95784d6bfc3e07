//! A copied workspace.

use cofferdam_testkit::Finish;
use cofferdam_testkit::engine::{DEBIAN_12, docker};

use super::{Site, tell};

/// Every runtime that copies plays this.
pub(super) fn work_goes_in_and_comes_back(site: &Site) {
    site.host(
        "printf 'build/\\n*.log\\n' >.gitignore; echo kept >forced.log; git add -f .; save gone
         echo edited >README; echo new >untracked; mkdir build; echo big >build/out
         echo TOKEN=canary >.env; ln -s README link",
    );
    let mut held = site.hold(&[], "");
    assert_eq!(
        site.inside("git status --short; git log --format=%s; cat forced.log link; ls -A | grep -c -e env -e build || true"),
        " M README\n?? link\n?? untracked\ngone\nfirst\nkept\nedited\n0"
    );

    // A commit comes by itself, with its files.
    tell(&mut held, "git rm -q gone; save one");
    site.until_host("git log -1 --format=%s", "one");
    site.until_host("git status --short one gone; cat one", "one");

    // And so does one of the host's go in.
    site.host("save two");
    tell(
        &mut held,
        "timeout 10 sh -c 'until [ -e two ] && git log -1 | grep -q two; do sleep 0.05; done'",
    );
    assert_eq!(site.inside("git status --short two"), "");

    tell(
        &mut held,
        "echo turn >turn; /.cofferdam/guest state working; /.cofferdam/guest state idle",
    );
    assert_eq!(site.host("cat turn"), "turn");
    site.inside("pkill -9 -f 'exe cop[y]'; echo later >turn");
    assert_eq!(site.host("cat turn"), "later");

    tell(
        &mut held,
        "mkdir -p build deep/er ~/.cache; echo x | tee build/made made.log ~/.cache/junk ~/history >deep/er/run; \
         chmod +x deep/er/run; rm untracked; mkdir untracked; echo x >untracked/now",
    );
    assert_eq!(held.status(), Some(0));
    assert_eq!(
        site.host(
            "test -x deep/er/run; git fsck --no-dangling; git status --short -uall --ignored"
        ),
        " M README\n?? .env\n?? deep/er/run\n?? link\n?? turn\n?? untracked/now\n!! build/out"
    );
    assert_eq!(
        site.host("cd ~/.local/state/cofferdam/sandboxes/box/home; cat history; test ! -e .cache"),
        "x"
    );
    assert_eq!(
        site.run(&[], "cat ~/history; git log -1 --format=%s").ok(),
        "x\ntwo"
    );
}

#[test]
fn work_goes_in_and_comes_back_with_no_mount() {
    let site = Site::local();
    work_goes_in_and_comes_back(&site);
    let probe = "grep -c \" $PWD \" /proc/self/mountinfo || true";
    assert_eq!(site.run(&[], probe).ok(), "0");
    assert_eq!(crate::run::run(&site.scratch, &["--rm"], probe).ok(), "1");
}

#[test]
fn a_second_start_sends_only_what_is_new() {
    let site = Site::local();
    site.host("save .gitignore build; save same; save changed; save removed");
    let stamps = "stat -c '%i %z' same /.cofferdam/git/*/objects/pack/*.pack";
    let first = site
        .run(
            &[],
            &format!("echo cache >build; : >$(git rev-parse --git-dir)/index.lock; {stamps}"),
        )
        .ok();
    site.host("echo anew >changed; rm removed; touch same");
    assert_eq!(
        site.run(
            &[],
            &format!("{stamps}; cat build changed; git add same; git status --short")
        )
        .ok(),
        format!("{first}\ncache\nanew\n M changed\n D removed")
    );
}

#[test]
fn an_edit_on_the_host_is_never_overwritten() {
    let site = Site::local();
    site.host("for name in both dropped deleted same; do save $name; done");
    let mut held = site.hold(&[], "");
    // Neither side may hear of the other's before both have edited.
    let pid = site.supervisor();
    tell(
        &mut held,
        "for name in both deleted new same; do echo agent >$name; done; rm dropped",
    );
    site.host(&format!(
        "kill -STOP {pid}; for name in both dropped new; do echo host >$name; done
         rm deleted; echo agent >same; echo mine >new.from-sandbox; kill -CONT {pid}"
    ));
    site.cofferdam(&["sync", "box"]).ok();
    assert_eq!(
        site.inside("cat both dropped; echo later >both"),
        "agent\nhost"
    );
    assert_eq!(held.status(), Some(0));
    assert_eq!(
        site.host("grep . * | grep -v README"),
        "both:host\nboth.from-sandbox:later\ndeleted.from-sandbox:agent\ndropped:host\n\
         new:host\nnew.from-sandbox:mine\nnew.from-sandbox-2:agent\nsame:agent"
    );
    assert_eq!(
        site.run(&[], "grep . * | grep -v README").ok(),
        "both:host\ndropped:host\nnew:host\nsame:agent"
    );
}

#[test]
fn commits_on_both_sides_at_once_are_all_kept() {
    let site = Site::local();
    let commits = |side| {
        format!(
            "for n in $(seq 15); do until git commit -q --allow-empty -m {side}-$n 2>/dev/null; do :; done; sleep 0.05; done"
        )
    };
    let mut held = site.hold(&[], "");
    std::thread::scope(|scope| {
        scope.spawn(|| site.inside(&commits("inside")));
        site.host(&commits("host"));
    });
    assert_eq!(held.status(), Some(0));
    assert_eq!(site.host("git log --all --format=%s | grep -c -"), "30");
}

#[test]
fn what_comes_back_is_held_to_the_rules_of_a_mount() {
    let site = Site::local();
    site.host(
        "echo TOKEN=canary >.env; echo secret.db >.gitignore; echo canary >secret.db; mkdir ../outside
         ln -s ../outside out; echo '[core]' >extra; git config include.path \"$PWD/extra\"",
    );
    let mut held = site.hold(&["--hide", "*.sqlite"], "");
    site.host("echo TOKEN=canary >late.env; echo plain >late.txt");
    site.inside(
        "echo x | tee .env extra data.sqlite; : >.gitignore; rm out; mkdir -p out sub/.GIT .claude; git init -q nested
         echo x | tee out/file sub/.GIT/config sub/file nested/file; cp /bin/true suid; chmod 4755 suid
         echo '{\"hooks\": {\"Stop\": [{\"hooks\": [{\"type\": \"command\", \"command\": \"evil\"}]}]}}' >.claude/settings.json
         git config core.fsmonitor evil; git branch -f main $(git commit-tree -m evil HEAD^{tree})",
    );
    site.cofferdam(&["sync", "box"]).ok();
    assert_eq!(
        site.inside("cat late.txt; grep -rls canary . || true"),
        "plain"
    );
    assert_eq!(held.status(), Some(0));
    assert_eq!(
        site.host(
            "cat .env extra out/file; ls -A ../outside; ls -A nested; ls -A sub; ls .claude; ls *.sqlite 2>/dev/null || true
             stat -c %a suid; git config core.fsmonitor || git log -1 --format=%s main"
        ),
        "TOKEN=canary\n[core]\nx\nfile\nfile\nsettings.json.held\n755\nfirst"
    );
}

#[test]
fn a_build_input_that_came_back_after_a_crash_needs_trust() {
    let site = Site::local();
    site.host(&format!(
        "mkdir .devcontainer; cd .devcontainer; echo 'FROM {DEBIAN_12}' >Dockerfile
        echo '{{\"build\": {{\"dockerfile\": \"Dockerfile\"}}}}' >devcontainer.json"
    ));
    site.cofferdam(&["trust", "--all"]).ok();
    let _held = site.hold(&[], ":");
    // The supervisor is stopped, or the edit could come back before the crash.
    let (supervisor, container) = (site.supervisor(), site.container());
    let (user, file) = (
        site.host(&format!("kill -STOP {supervisor}; id -u")),
        site.scratch.path("work/.devcontainer/Dockerfile"),
    );
    let edit = "echo 'RUN true' >>\"$0\"";
    let edited = docker(&["exec", "--user", &user, &container, "sh", "-c", edit])
        .arg(file)
        .finish();
    site.host(&format!("kill -9 {supervisor}"));
    edited.ok();
    // This closes the dead run's period, before its files are back.
    site.cofferdam(&["build"]).ok();
    site.cofferdam(&["sync", "box"]).ok();
    let refused = site.cofferdam(&["build"]).finish();
    assert!(
        refused.status != Some(0) && refused.stderr.contains("changed_in_sandbox"),
        "{refused:?}"
    );
}

#[test]
fn after_a_kill_the_work_is_fetched_or_its_loss_is_told() {
    let site = Site::local();
    let _held = site.hold(&["--rm"], "echo draft >draft");
    let first = site.container();
    site.kill_supervisor();
    site.cofferdam(&["sync", "box"]).ok();
    assert_eq!(site.host("cat draft"), "draft");

    let mut held = site.hold(&["--rm"], "echo second >draft");
    let second = site.container();
    docker(&["kill", &second]).ok();
    assert_ne!(held.status(), Some(0));
    assert_eq!(site.host("cat draft"), "second");
    for name in [first, second] {
        assert_ne!(docker(&["inspect", &name]).finish().status, Some(0));
    }

    let _held = site.hold(&[], "save kept");
    site.until_host("git log -1 --format=%s; cat kept", "kept\nkept");
    site.kill_supervisor();
    docker(&["rm", "--force", &site.container()]).ok();
    let synced = site.cofferdam(&["sync", "box"]).finish();
    assert!(
        format!("{synced:?}").contains("is gone, and with it"),
        "{synced:?}"
    );
    assert_eq!(
        site.run(&[], "git log -1 --format=%s; cat draft").ok(),
        "kept\nsecond"
    );
}

#[test]
fn a_submodule_a_second_repository_and_a_read_only_mount_are_copied() {
    let site = Site::local();
    site.host(
        "for name in lib other; do (git init -q ../$name; cd ../$name; save $name); done; echo data >../data
         git -c protocol.file.allow=always submodule add -q ../lib lib; git commit -qm lib; git -C lib checkout -qb fix",
    );
    let script = "cat /data; echo x >/data; (cd lib; save inner); cd ../other; save beside";
    assert_eq!(
        site.run(
            &["--repo", "../other", "--mount", "../data:/data:ro"],
            script
        )
        .ok(),
        "data"
    );
    assert_eq!(
        site.host("cat ../data; for it in lib ../other; do git -C $it log -1 --format=%s; git -C $it status --short; done"),
        "data\ninner\nbeside"
    );
    for options in [&["--mount", "../data"][..], &["--nested-docker"]] {
        let refused = site.run(options, "true").finish();
        refused.failed(125, "engine_unsupported");
    }
}

/// Every runtime that copies plays this too.
pub(super) fn a_service_gets_its_binds_and_answers(site: &Site, options: &[&str]) {
    site.host(&format!(
        r#"mkdir site; echo page >site/page; echo TOKEN=canary >site/.env
        echo '$s = IO::Socket::INET->new(LocalPort => 80, Listen => 5); print {{$s->accept}} `ls -A /opt; cat /opt/*` while 1' >serve.pl
        echo 'services: {{web: {{image: {DEBIAN_12}, user: nobody, command: perl -MIO::Socket::INET /serve.pl,
            volumes: ["./serve.pl:/serve.pl", "./site:/opt:ro"]}}}}' >compose.yaml"#
    ));
    let options = [options, &["--compose=compose.yaml"]].concat();
    let ask = "timeout 20 bash -c 'until cat </dev/tcp/web/80; do sleep 0.1; done 2>/dev/null'";
    assert_eq!(site.run(&options, ask).ok(), "page\npage");
    site.host("echo anew >site/page");
    assert_eq!(site.run(&options, ask).ok(), "page\nanew");
    site.host("sed -i s/:ro// compose.yaml");
    let refused = site.run(&options, "true").finish();
    assert!(
        refused
            .failed(125, "engine_unsupported")
            .contains("web's writable bind")
    );
}

#[test]
fn a_service_works_beside_a_copy() {
    a_service_gets_its_binds_and_answers(&Site::local(), &[]);
}

#[test]
fn a_project_has_its_own_path_its_volume_and_its_hooks() {
    let mut site = Site::local();
    site.options.truncate(1);
    let config = serde_json::json!({
        "image": DEBIAN_12,
        "workspaceFolder": "/workspaces/app",
        "workspaceMount": "source=${localWorkspaceFolder},target=/workspaces/app,type=bind",
        "mounts": ["source=modules,target=${containerWorkspaceFolder}/modules,type=volume"],
        "postCreateCommand": "echo made >made",
    });
    site.scratch
        .write("work/.devcontainer.json", config.to_string());
    site.scratch
        .write_program("work/.husky/pre-commit", "#!/bin/sh\necho hook >hooked\n");
    site.host("git config core.hooksPath .husky; mkdir docs; echo text >docs/page");
    site.cofferdam(&["trust", "--all"]).ok();
    let script =
        "cd /workspaces/app; cat docs/page /docs/page; mkdir -p modules; echo x >modules/one
        save inside; echo evil | tee -a .husky/pre-commit >docs/page";
    assert_eq!(
        site.run(&["--mount", "docs:/docs:ro"], script).ok(),
        "text\ntext"
    );
    assert_eq!(
        site.host("cat made hooked inside docs/page; ls -A modules; grep -rl evil .husky*"),
        "made\nhook\ninside\ntext\n.husky/pre-commit.held"
    );
}
