//! What `build` says about a project before the engine builds anything.

use std::net::TcpListener;

use cofferdam_testkit::Finish;
use cofferdam_testkit::project::each;
use serde_json::json;

use super::{configured, without_engine};

#[test]
fn the_timeout_covers_downloads_and_the_initialize_command() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let id = format!("{}/a/b:1", silent.local_addr().unwrap());
    for (config, args, step) in [
        (
            json!({"image": "base", "features": {&id: {}}}),
            &[][..],
            "the download of Features",
        ),
        (
            json!({"image": "base"}),
            &["--feature", &id],
            "the download of Features",
        ),
        (
            json!({"image": "base", "initializeCommand": ["sleep", "600"]}),
            &[],
            "initializeCommand",
        ),
    ] {
        let scratch = configured(&config);
        scratch.cofferdam(&["trust", "--all"]).ok();
        let error = without_engine(&scratch, &["build", "--json", "--timeout", "1"])
            .args(args)
            .finish()
            .json();
        assert_eq!(
            json!([error["error"]["code"], error["error"]["step"]]),
            json!(["build_timeout", step])
        );
    }
}

#[test]
fn a_dry_run_lists_what_the_dockerfile_gets_and_names_what_it_cannot_show() {
    let build = json!({"dockerfile": "Dockerfile", "context": ".."});
    let scratch = configured(&json!({"build": build, "features": {"localhost:1/a/b:1": {}}}));
    scratch.write(
        "work/.devcontainer/Dockerfile",
        "FROM base\nCOPY README .env* /src/\n",
    );
    scratch.write("work/.env", "");
    let show = |args: &[&str]| {
        without_engine(&scratch, &["build", "--dry-run", "--json"])
            .args(args)
            .finish()
    };
    assert_eq!(show(&[]).json()["base_context"], json!([".env", "README"]));
    let hidden = show(&["--hide", ".env"]);
    assert_eq!(hidden.json()["base_context"], json!(["README"]));
    assert_eq!(
        hidden.json()["base_argv"]
            .as_array()
            .unwrap()
            .last()
            .unwrap(),
        "BASE-CONTEXT"
    );
    assert!(
        hidden.stderr.contains("localhost:1/a/b:1 is left out"),
        "{hidden:#?}"
    );
}

#[test]
fn a_strict_build_refuses_a_projects_feature_before_it_is_installed() {
    let scratch = configured(&json!({"image": "base", "features": {"./f": {"undeclared": "1"}}}));
    scratch.write_feature(".devcontainer/f", json!({}), "");
    for args in [
        &["build", "--strict"][..],
        &["build", "--strict", "--dry-run"],
    ] {
        without_engine(&scratch, args)
            .finish()
            .failed(1, "strict_refusal");
    }
    let shown = without_engine(&scratch, &["build", "--dry-run", "--json"])
        .finish()
        .json();
    assert_eq!(each(&shown["concerns"], "kind"), ["undeclared_option"]);
}

#[test]
fn a_missing_or_empty_base_or_feature_is_located() {
    for (config, line) in [
        (json!({"image": ""}), 2),
        (json!({"build": {"dockerfile": "absent"}}), 3),
        (json!({"dockerFile": "absent"}), 2),
        (json!({"features": {"./absent": {}}}), 3),
    ] {
        let outcome = without_engine(&configured(&config), &["build"]).finish();
        assert!(
            outcome
                .stderr
                .contains(&format!("devcontainer.json:{line}:")),
            "{outcome:#?}"
        );
    }
}
