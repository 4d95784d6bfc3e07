//! With no option, nothing leaks: not through the network, and not through a wall that ends.

use cofferdam_testkit::engine::DEBIAN_12;
use cofferdam_testkit::web::{MockWeb, reply};
use cofferdam_testkit::{Finish, Scratch, eventually};
use serde_json::json;

use crate::run::run;
use crate::scratch;

/// Starts a sandbox that waits, and returns a way to run a script in it.
fn start<'a>(scratch: &'a Scratch, options: &[&str]) -> impl Fn(&str) -> String + 'a {
    let mut start = scratch.cofferdam(&["run", "--detach", "--net", "none"]);
    start.args(options).args(["--", "sleep", "600"]).ok();
    |script| {
        scratch
            .cofferdam(&["exec", "sh", "-c", script])
            .finish()
            .stdout
    }
}

fn host(scratch: &Scratch, script: &str) -> String {
    scratch.command("sh").args(["-ec", script]).ok()
}

#[test]
fn sources_and_remotes_can_be_read_and_nothing_gets_a_canary() {
    let (scratch, web) = (
        scratch().with_worktree(),
        MockWeb::start(|_| reply(200, "")),
    );
    scratch.write("home/.npmrc", "\u{feff}registry=https://mine.test/\r\n");
    scratch.write("work/.npmrc", "registry=https://theirs.test/\n");
    scratch.git(
        "work",
        &["remote", "add", "origin", "https://forge.test/a.git"],
    );
    let reached = |options: &[&str]| {
        let script = "for host in mine theirs forge other; do
            curl -s -b a=canary -H 'X-A: canary' https://$host.test/read; curl -s -d canary https://$host.test/; done; true";
        let mut command = scratch.cofferdam(&["run", "--base", DEBIAN_12]);
        let outcome = web
            .intercept(command.args(options).args(["-c", script]))
            .finish();
        let mut seen = web.take();
        seen.retain(|it| it.method != "CONNECT");
        let leaked = seen
            .iter()
            .any(|it| it.body == "canary" || !it.header("x-a").is_empty());
        (
            Vec::from_iter(seen.iter().map(|it| it.header("host"))).join(" "),
            leaked,
            outcome.stderr,
        )
    };
    let (hosts, leaked, said) = reached(&[]);
    assert_eq!((hosts.as_str(), leaked), ("mine.test forge.test", false));
    assert!(
        said.contains("package source: theirs.test:443 (.npmrc)"),
        "{said}"
    );
    assert!(
        said.contains("refused mine.test:443: it may only be read"),
        "{said}"
    );

    scratch.cofferdam(&["trust", "--all"]).ok();
    scratch.write("home/.config/cofferdam/config.toml", "# mine\n");
    scratch
        .cofferdam(&["net", "allow", "--read", "--save", "other.test"])
        .ok();
    assert!(
        scratch
            .read("home/.config/cofferdam/config.toml")
            .contains("# mine\n")
    );
    let (hosts, leaked, _) = reached(&["--rm"]);
    assert_eq!(
        (hosts.as_str(), leaked),
        ("mine.test theirs.test forge.test other.test", false)
    );
    assert!(reached(&["--rm", "--net", "public"]).1, "the control");
}

#[test]
fn masks_and_guards_hold_in_every_view_when_the_host_changes_the_worktree() {
    let scratch = scratch().with_worktree();
    scratch.configure(&json!({"image": DEBIAN_12}));
    host(
        &scratch,
        "echo A=canary >.env; touch team; git config include.path $PWD/team",
    );
    let inside = start(&scratch, &[]);
    let leaks = || {
        inside(
            "grep -rls canary . /workspaces/work; for top in . /workspaces/work; do : >>$top/team && echo team; done 2>&-",
        )
    };
    assert_eq!(leaks(), "");
    for change in [
        "sed -i s/A/B/ .env",
        "git config -f team a.b c",
        "mkdir -p new/deep; echo canary PRIVATE KEY >new/deep/key.pem",
        "git worktree add -q trees/late -b late; echo canary >trees/late/draft",
    ] {
        // What is written in the same second as the sandbox writes could be the sandbox's.
        host(&scratch, &format!("sleep 1; {change}; sleep 0.3"));
        eventually(change, || leaks().is_empty());
    }
    host(&scratch, "echo canary >plain");
    assert!(leaks().contains("./plain"), "the control");
    assert_eq!(
        inside("echo A=own >.env.local; sleep 1; cat .env.local"),
        "A=own\n"
    );
}

#[test]
fn a_nested_repository_is_disarmed_during_the_run_and_the_users_own_hook_stays() {
    let scratch = scratch().with_worktree();
    host(&scratch, "git init -q mine");
    let inside = start(&scratch, &["--image", DEBIAN_12]);
    host(&scratch, "echo exit >mine/.git/hooks/pre-commit");
    assert_eq!(
        inside(
            "git init -q theirs; git -C theirs config core.fsmonitor canary; touch mine/.git/hooks/pre-push; echo done"
        ),
        "done\n"
    );
    eventually("it is disarmed", || {
        !host(&scratch, "cat theirs/.git/config || echo canary").contains("canary")
    });
    scratch.cofferdam(&["stop"]).ok();
    host(
        &scratch,
        "test -e mine/.git/hooks/pre-commit; test ! -e mine/.git/hooks/pre-push",
    );
}

#[test]
fn a_projects_build_waits_for_a_grant_and_its_read_only_mount_is_read_only() {
    let scratch = scratch().with_worktree();
    scratch.write("work/data/rows", "rows");
    scratch.write(
        "work/.devcontainer/Dockerfile",
        format!("FROM {DEBIAN_12}\nRUN true\n"),
    );
    let mount = "source=${localWorkspaceFolder}/data,target=/data,type=bind,readonly";
    scratch.write(
        "work/.devcontainer/devcontainer.json",
        json!({"build": {"dockerfile": "Dockerfile"}, "mounts": [mount]}).to_string(),
    );
    let script = "cat /data/rows; touch /data/new; touch data/own; echo; ls data";
    let start = || {
        scratch
            .cofferdam(&["run", "--net", "none", "-c", script])
            .finish()
    };
    start().failed(125, "build_withheld");
    scratch.cofferdam(&["build"]).ok();
    assert_eq!(start().ok(), "rows\nown\nrows");
}

#[test]
fn a_private_folder_is_kept_apart_and_memory_has_a_limit() {
    let scratch = scratch();
    scratch.write("work/.venv/hosts", "");
    let script = "ls .venv; touch .venv/own; cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes 2>&-; true";
    let visit = || run(&scratch, &["--net", "none", "--private", ".venv"], script).ok();
    let limit = visit();
    assert_eq!(visit(), format!("own\n{limit}").trim());
    assert_eq!(host(&scratch, "ls .venv"), "hosts");
    if cofferdam_testkit::engine::name() == "docker" {
        let total: u64 = host(&scratch, "awk '/MemTotal/ { print $2 }' /proc/meminfo")
            .parse()
            .unwrap();
        assert!(limit.parse::<u64>().unwrap() < total << 10, "{limit}");
    }
}

#[test]
fn a_start_among_the_users_keys_is_refused() {
    let scratch = scratch();
    scratch.write("home/.ssh/id", "");
    let mut start = run(&scratch, &[], "true");
    start
        .current_dir(scratch.path("home/.ssh"))
        .finish()
        .failed(125, "unsafe_workspace");
}

#[test]
fn npm_reads_its_source_with_no_proxy_and_leaves_port_80_free() {
    let package = r#"{"name": "demo", "dist-tags": {"latest": "1.2.3"}, "versions": {"1.2.3": {"version": "1.2.3"}}}"#;
    let (scratch, web) = (scratch(), MockWeb::start(move |_| reply(200, package)));
    scratch.write("home/.npmrc", "registry=https://mine.test/\n");
    let script = r#"https_proxy=http://127.0.0.1:1 HTTPS_PROXY=http://127.0.0.1:1 \
        npm view demo version --no-update-notifier --fetch-retries 0 --registry https://mine.test/
        for port in 80 443; do
            python3 -c "import socket; socket.socket().bind(('', $port))" 2>/dev/null && echo free || echo taken
        done"#;
    let mut command = scratch.cofferdam(&[
        "run",
        "--rm",
        "--image",
        "localhost/cofferdam-network-tools:1",
    ]);
    assert_eq!(
        web.intercept(command.args(["-c", script])).ok(),
        "1.2.3\nfree\ntaken"
    );
}
