//! A mock of a forge with one private repository: the real `git http-backend`, and as much of
//! GitHub's API as `gh pr create` asks for. It plays any host, as the proxy of a command.

pub mod gitlab;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::Response;
use serde_json::{Value, json};

use crate::web::{MockWeb, Reply, Seen, git_backend};
use crate::{Finish, Scratch};

/// The repository, as `OWNER/NAME`.
pub const REPOSITORY: &str = "team/app";

pub struct MockForge {
    web: MockWeb,
    root: PathBuf,
    is_public: Arc<AtomicBool>,
    pull_requests: Arc<Mutex<Vec<Value>>>,
}

impl MockForge {
    /// Serves a copy of the branch `main` of [`Scratch::with_worktree`] to those who have `token`,
    /// and makes that the remote `origin`, with an ssh URL on `host`.
    pub fn start(scratch: &Scratch, host: &str, token: &'static str) -> Self {
        let (root, bare) = (scratch.path("forge"), format!("forge/{REPOSITORY}.git"));
        scratch.git(
            ".",
            &["clone", "-q", "--bare", "--single-branch", "main", &bare],
        );
        scratch.git(
            "main",
            &[
                "remote",
                "add",
                "origin",
                &format!("git@{host}:{REPOSITORY}.git"),
            ],
        );

        let pull_requests = Arc::new(Mutex::default());
        let (served, made) = (root.clone(), Arc::clone(&pull_requests));
        let is_public = Arc::new(AtomicBool::new(false));
        let is_open = Arc::clone(&is_public);
        let web = MockWeb::start(move |seen| {
            if let Some((_, rest)) = seen.path.split_once("/gitlab-lfs/objects/") {
                return gitlab::transfer(seen, &served, rest);
            }
            let is_fetch = [&seen.path, &seen.query]
                .iter()
                .any(|it| it.ends_with("git-upload-pack"));
            match credential(seen).as_deref() == Some(token) {
                false if is_fetch && is_open.load(Ordering::Relaxed) => git_backend(&served, seen),
                false => Response::builder()
                    .status(401)
                    .header("www-authenticate", "Basic realm=forge")
                    .body(vec![])
                    .unwrap(),
                true if seen.path.ends_with("/graphql") => graphql(seen, &served, &made),
                true if seen.path.starts_with("/api/v4/") => gitlab::api(seen, &served, &made),
                true if seen.path.ends_with("/info/lfs/objects/batch") => gitlab::batch(seen),
                true => git_backend(&served, seen),
            }
        });
        let forge = Self {
            web,
            root,
            is_public,
            pull_requests,
        };
        forge
            .intercept(&mut scratch.command("git"))
            .args(["fetch", "-q", "origin"])
            .ok();
        forge
    }

    /// Makes this mock the command's proxy, and what the host's git gets in place of ssh.
    pub fn intercept<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let root = shlex::try_quote(self.root.to_str().unwrap()).unwrap();
        let ssh = format!("cd {root} && sh -c \"$2\"; exit #");
        self.web
            .intercept(command)
            .env("GIT_SSH_COMMAND", ssh)
            .env("GIT_SSH_VARIANT", "simple")
    }

    /// Anyone may fetch from now on.
    pub fn make_public(&self) {
        self.is_public.store(true, Ordering::Relaxed);
    }

    /// The bare repository.
    pub fn folder(&self) -> PathBuf {
        folder(&self.root)
    }

    /// The input of each that was made, in the words of the API that made it.
    pub fn pull_requests(&self) -> Vec<Value> {
        self.pull_requests.lock().unwrap().clone()
    }
}

fn folder(root: &Path) -> PathBuf {
    root.join(format!("{REPOSITORY}.git"))
}

fn credential(seen: &Seen) -> Option<String> {
    if seen.path.starts_with("/api/v4/") {
        return Some(seen.header("private-token").to_owned());
    }
    match seen.header("authorization").split_once(' ')? {
        ("Basic", login) => {
            let login = String::from_utf8(BASE64_STANDARD.decode(login).ok()?).ok()?;
            Some(login.split_once(':')?.1.to_owned())
        }
        (_, token) => Some(token.to_owned()),
    }
}

fn graphql(seen: &Seen, root: &Path, pull_requests: &Mutex<Vec<Value>>) -> Reply {
    let request: Value = serde_json::from_slice(&seen.body).unwrap();
    let words = request["query"]
        .as_str()
        .unwrap()
        .split(|c: char| !c.is_alphanumeric());
    let operation = words
        .skip_while(|word| !["query", "mutation"].contains(word))
        .nth(1)
        .unwrap();
    let (owner, name) = REPOSITORY.split_once('/').unwrap();
    let repository = json!({
        "id": "R1", "name": name, "owner": {"login": owner},
        "viewerPermission": "WRITE", "defaultBranchRef": {"name": "main"},
    });
    let refusal = |message: String| json!({"errors": [{"message": message}]});
    let answer = match operation {
        "RepositoryInfo" => json!({"data": {"repository": repository}}),
        "RepositoryNetwork" => {
            json!({"data": {"viewer": {"login": owner}, "repo_000": repository}})
        }
        "PullRequestForBranch" => json!({"data": {"repository": {"pullRequests": {"nodes": []}}}}),
        "PullRequestCreate" => {
            let input = &request["variables"]["input"];
            let head = input["headRefName"].as_str().unwrap();
            if folder(root).join("refs/heads").join(head).is_file() {
                let mut made = pull_requests.lock().unwrap();
                made.push(input.clone());
                let host = seen.header("host").trim_start_matches("api.");
                let url = format!("https://{host}/{REPOSITORY}/pull/{}", made.len());
                json!({"data": {"createPullRequest": {"pullRequest": {"id": "P1", "url": url}}}})
            } else {
                refusal(format!("{head} has not been pushed"))
            }
        }
        other => refusal(format!("the mock forge does not know {other}")),
    };
    Response::builder()
        .header("content-type", "application/json")
        .body(answer.to_string().into())
        .unwrap()
}
