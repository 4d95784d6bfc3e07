//! An error names the file, the line, the key and the cause.

use crate::{assert_refused, project, with};

#[test]
fn an_error_says_where_and_why() {
    assert_refused(
        "services:\n  app:\n    ports: ['80']\n--- compose.b.yaml\nservices:\n  app:\n    mem_limit: much\n",
        "/outer/project/compose.b.yaml:3: services.app.mem_limit: `much` is not a size",
    );
    assert_refused("services:\n  app: [\n", "invalid YAML: unclosed");
    assert_refused("a: 1\na: 2", "compose.yaml:2: the key `a` is there twice");
    assert_refused("a: !rest 1", "the tag `!rest` is unknown");
    assert_refused("# Nothing.", "compose.yaml: the file is empty");
    assert_refused("a:\n  b:\u{a0}1\n  c: 2", "line 2 has a no-break space");
    assert_refused("- a", "the top level must be a mapping");
    assert_refused(
        &with("env_file: sub/a.env"),
        "the file `sub/a.env` does not exist",
    );
    assert_refused(
        &with("volumes: ['./a:relative']"),
        "must be an absolute path",
    );
    assert_refused(
        &with("volumes: ['~/../a:/a']"),
        "must stay in the home folder",
    );
    assert_refused(
        &(with("env_file: a") + "--- a\n\nA='1\n2'\nB=\"open"),
        "/a:4: a quote is never closed",
    );
}

#[test]
fn names_that_are_unsafe_on_a_command_line_or_in_a_path_are_refused() {
    for name in ["''", "..", "-a", "a/b", "'a b'", "é", &"a".repeat(64)] {
        for section in ["services", "volumes", "networks", "secrets"] {
            assert_refused(
                &format!("{section}:\n  {name}:"),
                "a name has 1 to 63 letters",
            );
        }
    }
    assert_refused(
        "volumes: {a: {external: true, name: /etc}}",
        "is not a name",
    );
    assert_refused(&with("image: --privileged"), "cannot start with `-`");
    assert_refused(&with("environment: {'A=B': c}"), "or hold `=`");
}

#[test]
fn no_string_holds_a_nul() {
    assert_refused(&with("user: \"a\\0\""), "NUL");
    assert_refused("# \0", "NUL");
    assert_refused(&(with("") + "--- .env\nA=\"\\0000\""), "NUL");
    let mut project = project(&with("environment: [A]"));
    project.host.insert("A", "\0".into());
    assert!(project.load().unwrap_err().why.contains("NUL"));
}

#[test]
fn circles_are_refused() {
    let text = "services: {a: {links: [b]}, b: {network_mode: 'service:c'}, c: {depends_on: [b]}}";
    assert_refused(text, "in a circle: a → b → c → b");
    let text = with("extends: {file: base, service: b}")
        + "--- base\nservices: {b: {extends: {file: compose.yaml, service: app}}}";
    assert_refused(&text, "extend each other in a circle");
}

#[test]
fn another_encoding_is_named() {
    let utf16 =
        |text: &str, order: fn(u16) -> [u8; 2]| Vec::from_iter(text.encode_utf16().flat_map(order));
    for (bytes, expected) in [
        (utf16("\u{feff}services:", u16::to_le_bytes), "UTF-16"),
        (utf16("\u{feff}services:", u16::to_be_bytes), "UTF-16"),
        (utf16("services:", u16::to_le_bytes), "UTF-16"),
        (b"\n# caf\xe9\n".into(), ":2: the file is not UTF-8"),
    ] {
        for name in ["compose.yaml", ".env"] {
            let mut project = project(&with(""));
            project
                .files
                .insert(format!("/outer/project/{name}").into(), bytes.clone());
            let error = project.load().unwrap_err().to_string();
            assert!(error.contains(name) && error.contains(expected), "{error}");
        }
    }
}
