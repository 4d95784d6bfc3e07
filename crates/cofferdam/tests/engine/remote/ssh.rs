//! The engine of the other tests, reached through a real sshd. The host's files are on a disk that
//! only the host's commands have mounted.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::{env, thread};

use cofferdam_testkit::engine::{self, DEBIAN_12, docker};
use cofferdam_testkit::{Background, Finish, Scratch, eventually};

use super::far::{self, Runtime};
use super::{Site, copy};

struct Remote {
    site: Site,
    /// `None` while the network is down.
    connections: Arc<Mutex<Option<Vec<TcpStream>>>>,
    _disk: Background,
    _server: Scratch,
}

impl Remote {
    /// `None` for another engine than Docker.
    fn new() -> Option<Self> {
        (engine::name() == "docker").then_some(())?;
        let (server, listener) = (crate::scratch(), TcpListener::bind("127.0.0.1:0").unwrap());
        let (top, port) = (
            server.path("work").display().to_string(),
            listener.local_addr().unwrap().port(),
        );
        let keys = "for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done
            echo \"far $(cat host.pub)\" >known; [ $(id -u) != 0 ] || mkdir -p /run/sshd";
        server.command("sh").args(["-ec", keys]).ok();
        let engine = env::var("DOCKER_HOST").unwrap_or("unix:///var/run/docker.sock".into());
        let config = server.write(
            "work/sshd_config",
            format!(
                "HostKey {top}/host\nAuthorizedKeysFile {top}/user.pub\nStrictModes no\nUsePAM no\n\
                 PasswordAuthentication no\nKexAlgorithms curve25519-sha256\n\
                 SetEnv DOCKER_HOST={engine} PATH={}\n",
                env::var("PATH").unwrap()
            ),
        );
        // It would read the settings of the account's real home.
        let options = "-F none -o HostKeyAlias=far -o IdentitiesOnly=yes -o BatchMode=yes";
        server.write_program(
            "work/bin/ssh",
            format!("#!/bin/sh\nexec /usr/bin/ssh {options} -i {top}/user -o UserKnownHostsFile={top}/known \"$@\"\n"),
        );
        let connections = Arc::new(Mutex::new(Some(Vec::new())));
        let (all, mut sshd) = (connections.clone(), server.command("/usr/sbin/sshd"));
        sshd.args(["-i", "-q", "-f"]).arg(config);
        thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                if let Some(all) = &mut *all.lock().unwrap() {
                    let end = || OwnedFd::from(connection.try_clone().unwrap());
                    let mut session = sshd.stdin(end()).stdout(end()).spawn().unwrap();
                    thread::spawn(move || session.wait());
                    all.push(connection);
                }
            }
        });

        let mut site = Site::local();
        let root = site
            .scratch
            .path("work/..")
            .canonicalize()
            .unwrap()
            .display()
            .to_string();
        let script =
            "mount -t tmpfs none \"$0\"; cp -a . \"$0\"; rm -r work/* main; echo mounted; exec cat";
        let mut holder = site.scratch.command("unshare");
        holder.args([
            "--map-current-user",
            "--keep-caps",
            "--mount",
            "sh",
            "-ec",
            script,
            &root,
        ]);
        let disk = Background::start(holder.current_dir(&root));
        let enter = format!(
            "nsenter --target={} --user --mount --preserve-credentials env -C {root}/work",
            disk.0.id()
        );
        site.starter = enter.split(' ').map(Into::into).collect();
        site.options.remove(0);
        site.variables = vec![
            ("DOCKER_HOST", format!("ssh://127.0.0.1:{port}")),
            ("PATH", format!("{top}/bin:{}", env::var("PATH").unwrap())),
        ];
        Some(Self {
            site,
            connections,
            _disk: disk,
            _server: server,
        })
    }

    fn set_network(&self, is_up: bool) {
        let old = std::mem::replace(&mut *self.connections.lock().unwrap(), is_up.then(Vec::new));
        for connection in old.into_iter().flatten() {
            let _ = connection.shutdown(Shutdown::Both);
        }
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.set_network(true);
        let _ = self.site.cofferdam(&["rm", "--force", "--all"]).output();
    }
}

impl Runtime for Remote {
    fn is_running(&self, container: &str) -> bool {
        docker(&["inspect", "--format={{.State.Running}}", container])
            .finish()
            .stdout
            == "true\n"
    }

    fn destroy(&self, container: &str) {
        docker(&["rm", "--force", container]).ok();
    }
}

#[test]
fn work_goes_to_an_engine_that_cannot_see_it_and_comes_back() {
    let Some(remote) = Remote::new() else { return };
    let site = &remote.site;
    let probe =
        format!("test -e README; docker run --rm --network none -v $PWD:/w {DEBIAN_12} ls /w");
    assert!(!site.host(&probe).contains("README"));
    copy::work_goes_in_and_comes_back(site);
}

#[test]
fn a_context_is_recognised_and_an_orchestrators_bridges_work() {
    let Some(mut remote) = Remote::new() else {
        return;
    };
    let site = &mut remote.site;
    let (_, url) = site.variables.remove(0);
    let settings = site.scratch.path("home/.docker").display().to_string();
    site.variables
        .extend([("DOCKER_HOST", String::new()), ("DOCKER_CONFIG", settings)]);
    site.host(&format!(
        "docker context create far --docker host={url} 2>&1; docker context use far 2>&1"
    ));
    site.host("mkdir ../state; echo asked >../state/inbox");
    let [status, inbox] =
        ["status", "inbox:in"].map(|it| site.scratch.path("state").join(it).display().to_string());
    let options = [
        "--relay",
        &status,
        "--relay",
        &inbox,
        "--host-command",
        "/usr/bin/uname",
    ];
    let script = "save done; cat ../state/inbox >../state/status; /usr/bin/uname -n";
    assert_eq!(site.run(&options, script).ok(), site.host("uname -n"));
    assert_eq!(site.host("cat ../state/status done"), "asked\ndone");
}

#[test]
fn no_byte_is_lost_in_a_cut() {
    Remote::new().inspect(|it| far::no_byte_is_lost_in_a_cut(&it.site));
}

#[test]
fn the_lease_ends_it_and_its_work_is_kept() {
    let Some(remote) = Remote::new() else { return };
    far::the_lease_ends_it(&remote.site, &remote);
    assert_eq!(remote.site.host("cat draft"), "draft");
}

#[test]
fn after_an_outage_longer_than_the_lease_the_work_waits_for_sync() {
    let Some(remote) = Remote::new() else { return };
    let site = &remote.site;
    let mut held = site.hold(&["--lease", "5s"], "");
    let container = site.container();
    remote.set_network(false);
    let work = format!(
        "cd {}; echo draft >draft; git commit -q --allow-empty -m unseen",
        site.host("pwd")
    );
    docker(&[
        "exec",
        "--user",
        &site.host("id -u"),
        "--env",
        "HOME=/home/agent",
        &container,
        "sh",
        "-c",
        &work,
    ])
    .ok();
    assert_ne!(held.status(), Some(0));
    eventually("the lease has run out", || !remote.is_running(&container));
    site.cofferdam(&["rm", "box"])
        .finish()
        .failed(1, "unsynced_work");
    remote.set_network(true);
    site.cofferdam(&["sync", "box"]).ok();
    assert_eq!(
        site.host("cat draft; git log -1 --format=%s"),
        "draft\nunseen"
    );
}

#[test]
fn no_fault_loses_what_has_arrived() {
    Remote::new().inspect(|it| far::no_fault_loses_what_has_arrived(&it.site, it));
}

#[test]
fn the_fleets_verbs_a_port_and_a_secret_work() {
    Remote::new().inspect(|it| far::the_fleets_verbs_a_port_and_a_secret_work(&it.site));
}

#[test]
fn claude_commits_and_its_work_lands() {
    Remote::new()
        .inspect(|it| far::claude_commits_and_its_work_lands(&it.site, &["--base", DEBIAN_12]));
}

#[test]
fn every_promise_holds() {
    Remote::new().inspect(|it| far::every_promise_holds(&it.site, &["--image", DEBIAN_12]));
}

#[test]
fn a_service_and_wrap_work() {
    let Some(remote) = Remote::new() else { return };
    copy::a_service_gets_its_binds_and_answers(&remote.site, &[]);
    far::wrap_starts_its_program_there(&remote.site, "docker", DEBIAN_12);
}
