//! Ctrl+V brings the image of a real X clipboard to each agent, and nothing else reads it.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use cofferdam_testkit::{Background, Finish, eventually};

use super::{AGENTS, KEY, Project};

const DRAW: &str = r#"import struct, sys, zlib
chunk = lambda body: struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
head, rows = struct.pack(">IIBBBBB", 64, 64, 8, 0, 0, 0, 0), zlib.compress(bytes(65 * 64))
open(sys.argv[1], "wb").write(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + head) + chunk(b"IDAT" + rows) + chunk(b"IEND"))"#;

/// The server, the clipboard's owner, and the display's name.
fn clipboard(project: &Project) -> (Background, Background, String) {
    project
        .command("/usr/bin/python3")
        .args(["-c", DRAW, "../picture.png"])
        .ok();
    let mut server = project.command("Xvfb");
    server
        .args(["-displayfd", "1", "-nolisten", "unix", "-noreset"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let (mut server, mut number) = (Background(server.spawn().unwrap()), String::new());
    BufReader::new(server.0.stdout.as_mut().unwrap())
        .read_line(&mut number)
        .unwrap();
    let display = format!(":{}", number.trim());
    let xclip = || {
        let mut xclip = project.command("xclip");
        xclip
            .env("DISPLAY", &display)
            .args(["-selection", "clipboard", "-t", "image/png"]);
        xclip
    };
    let owner = Background(
        xclip()
            .args(["-quiet", "../picture.png"])
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    eventually("the image is copied", || {
        xclip().arg("-o").finish().status == Some(0)
    });
    (server, owner, display)
}

fn pasted(project: &Project) -> usize {
    project
        .command("find")
        .args(["../home/.local/state", "-path", "*/.pasted/*.png"])
        .ok()
        .lines()
        .count()
}

/// With `attached`, the agent is detached first.
fn takes_an_image(agent: &str, args: &[&str], [ready, shown]: [&str; 2], attached: bool) {
    let project = Project::new("true");
    let (_server, _owner, display) = clipboard(&project);
    let key = AGENTS.into_iter().find(|it| it.0 == agent).unwrap().1;
    let mut command = project.start("run", if attached { &["--detach"] } else { &[] });
    command.arg(agent).args(args).env(key, KEY);
    if attached {
        command.ok();
        command = project.cofferdam(&["attach"]);
    }
    let pane = project.open_terminal(command.env("DISPLAY", display));
    pane.expect(ready);
    pane.tmux(&["send-keys", "-l", "See "]);
    pane.expect("See");
    assert_eq!(pasted(&project), 0);
    pane.tmux(&["send-keys", "C-v"]);
    pane.expect(shown);
    let mut rounds = 0;
    eventually("the model has the image", || {
        rounds += 1;
        // On a busy machine, an agent may show its prompt before it can read the file.
        if rounds % 20 == 0 {
            pane.tmux(&["send-keys", "C-v"]);
        }
        pane.tmux(&["send-keys", "Enter"]);
        std::thread::sleep(std::time::Duration::from_secs(1));
        #[expect(clippy::print_stdout, reason = "it is shown only if the test fails")]
        {
            println!("{}", pane.expect("").trim_end());
        }
        project.sent().contains("iVBORw0KGgo")
    });
    project.cofferdam(&["stop"]).ok();
}

#[test]
fn claude() {
    takes_an_image("claude", &[], ["bypass permissions on", "[Image"], true);
}

#[test]
fn codex() {
    takes_an_image("codex", &[], ["YOLO mode", "[Image"], false);
}

#[test]
fn gemini() {
    takes_an_image(
        "gemini",
        &["--model", "gemini-2.5-flash"],
        ["Type your message", ".png"],
        false,
    );
}

#[test]
fn opencode() {
    takes_an_image(
        "opencode",
        &["--model", "openai/gpt-5"],
        ["Ask anything", "[Image"],
        false,
    );
}

#[test]
fn another_program_gets_the_key_itself() {
    let project = Project::new("true");
    let (_server, _owner, display) = clipboard(&project);
    let script = "stty raw; echo waiting; head -c1 | od -An -tx1";
    let pane = project.open_terminal(
        project
            .start("run", &["-c", script])
            .env("DISPLAY", display),
    );
    pane.expect("waiting");
    pane.tmux(&["send-keys", "C-v"]);
    pane.expect(" 16");
    assert_eq!(pasted(&project), 0);
}
