//! Everyday tools, with no set-up but the address of a mock registry.

use cofferdam_testkit::Finish;
use cofferdam_testkit::web::{BANNER, MockWeb, Reply, Seen, reply};

use super::{Site, TOOLS, greet};
use crate::scratch;

/// Each registry has one package, `demo`, at 1.2.3.
fn registries(seen: &Seen) -> Reply {
    let crate_entry = format!(
        r#"{{"name":"demo","vers":"1.2.3","deps":[],"features":{{}},"cksum":"{:064}"}}"#,
        0
    );
    let (kind, body) = match seen.path.as_str() {
        "/" => return greet(seen),
        "/npm/demo" => (
            "application/json",
            r#"{"name":"demo","dist-tags":{"latest":"1.2.3"},"versions":{"1.2.3":{"name":"demo","version":"1.2.3"}}}"#,
        ),
        "/pip/demo/" => (
            "text/html",
            r#"<a href="demo-1.2.3-py3-none-any.whl">demo</a>"#,
        ),
        "/cargo/config.json" => ("application/json", r#"{"dl":"https://unused.test"}"#),
        "/cargo/de/mo/demo" => ("text/plain", crate_entry.as_str()),
        "/go/demo.test/demo/@v/list" => ("text/plain", "v1.2.3\n"),
        "/go/demo.test/demo/@v/v1.2.3.info" => ("application/json", r#"{"Version":"v1.2.3"}"#),
        "/go/demo.test/demo/@v/v1.2.3.mod" => ("text/plain", "module demo.test/demo\n"),
        "/apt/./Packages" => (
            "text/plain",
            "Package: demo\nVersion: 1.2.3\nArchitecture: all\nFilename: d.deb\n",
        ),
        _ => return reply(404, ""),
    };
    let mut reply = reply(200, body);
    reply
        .headers_mut()
        .insert("content-type", kind.parse().unwrap());
    reply
}

const FETCH_WITH_EACH_TOOL: &str = r#"
for host in tunnelled.test intercepted.test; do
  export HOME=$(mktemp -d); cd; url=https://$host
  found() { if grep -q "${2:-1\.2\.3}" log; then echo "$1"; else echo "$1 failed on $host"; cat log; fi; }
  npm view demo version --no-update-notifier --registry $url/npm/ >log 2>&1; found npm
  pip index versions demo --disable-pip-version-check --index-url $url/pip/ >log 2>&1; found pip
  GOPROXY=$url/go GOSUMDB=off go list -m -versions demo.test/demo >log 2>&1; found go
  (cargo new -q --vcs none app && cd app && echo 'demo = { version = "1", registry = "m" }' >>Cargo.toml &&
    CARGO_REGISTRIES_M_INDEX=sparse+$url/cargo/ cargo generate-lockfile && cat Cargo.lock) >log 2>&1; found cargo
  mkdir -p lists/partial; echo "deb [trusted=yes] $url/apt ./" >sources.list
  apt="-o Dir::State::Lists=$HOME/lists -o Dir::Cache=$HOME -o Dir::Etc::SourceList=$HOME/sources.list -o Dir::Etc::SourceParts=- -o APT::Sandbox::User=$USER"
  (apt-get $apt update; apt-cache $apt policy demo) >log 2>&1; found apt
  python3 -c "from urllib.request import urlopen; print(urlopen('$url').read())" >log 2>&1; found python "hello $host"
  node -e "fetch('$url').then(r => r.text()).then(console.log)" >log 2>&1; found node "hello $host"
done
echo 'class Get { public static void main(String[] a) throws Exception { java.net.URI.create(a[0]).toURL().openStream().transferTo(System.out); } }' >Get.java
java Get.java http://tunnelled.test/ >log 2>&1; found java "hello tunnelled.test"
ssh -v -o BatchMode=yes ssh.test >log 2>&1; found ssh "remote software version mock"
bash -c 'exec 3<>/dev/tcp/db.test/5432; echo query >&3; head -2 <&3'
"#;

#[test]
fn tools_work_through_a_tunnel_and_through_interception() {
    let options = "--rm --net allowlist --allow tunnelled.test --secret KEY=intercepted.test \
                   --allow ssh.test:22 --allow db.test:5432";
    let site = Site::new(scratch(), TOOLS, options, MockWeb::start(registries));
    let each = "npm\npip\ngo\ncargo\napt\npython\nnode\n";
    let shown = site.run(FETCH_WITH_EACH_TOOL).ok();
    assert!(
        shown == format!("{each}{each}java\nssh\n{BANNER}\r\nquery"),
        "{shown}"
    );
}
