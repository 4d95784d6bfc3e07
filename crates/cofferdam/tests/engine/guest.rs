//! What the guest does to an image.

use cofferdam_testkit::Finish;
use cofferdam_testkit::engine::DEBIAN_12;
use serde_json::json;

use crate::scratch;

#[test]
fn root_does_not_run_what_anyone_could_have_planted() {
    let scratch = scratch();
    let install = "install -d -m 777 /opt/open && install -d /opt/closed
        for folder in open closed; do
          printf '#!/bin/sh\\necho %s\\n' $folder >/opt/$folder/tool && chmod 755 /opt/$folder/tool
        done";
    let path = json!({"PATH": "/opt/open:/opt/closed:${PATH}"});
    let metadata = json!({"entrypoint": "tool >/tmp/entered", "containerEnv": path});
    scratch.write_feature(".devcontainer/f", metadata, install);
    scratch.configure(&json!({"image": DEBIAN_12, "features": {"./f": {}}}));
    scratch.cofferdam(&["trust", "--all"]).ok();
    assert_eq!(
        scratch
            .cofferdam(&["run", "-c", "tool; cat /tmp/entered"])
            .ok(),
        "open\nclosed"
    );
}

#[test]
fn lines_of_passwd_that_are_not_ours_keep_their_bytes() {
    for line in [r"# a short line", r"rene:x:4568:4568:Ren\351:/:/bin/sh"] {
        let scratch = scratch();
        let dockerfile = format!(
            "FROM {DEBIAN_12}\nRUN useradd -m -u 4567 dev && printf '{line}\\n' | tee /line >>/etc/passwd\nUSER dev\n"
        );
        scratch.write("work/.devcontainer/Dockerfile", dockerfile);
        scratch.configure(&json!({"build": {"dockerfile": "Dockerfile"}}));
        let (_, as_user) = crate::run::ordinary_user(&scratch, 1234);
        as_user(&mut scratch.cofferdam(&["trust", "--all"])).ok();
        let script = "LC_ALL=C grep -acxFf /line /etc/passwd";
        assert_eq!(
            as_user(&mut scratch.cofferdam(&["run", "-c", script])).ok(),
            "1",
            "{line}"
        );
    }
}
