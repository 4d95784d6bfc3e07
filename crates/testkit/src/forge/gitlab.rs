//! GitLab's storage for Git LFS, and as much of its API as `glab mr create` asks for.

use std::path::Path;
use std::sync::Mutex;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{REPOSITORY, credential, folder};
use crate::web::{Reply, Seen, reply};

/// What the answer to a batch gives out, in place of the user's token.
const LFS_TOKEN: &str = "issued-for-one-transfer";

pub fn lfs_login() -> String {
    format!(
        "Basic {}",
        BASE64_STANDARD.encode(format!("user:{LFS_TOKEN}"))
    )
}

pub(super) fn batch(seen: &Seen) -> Reply {
    let mut request: Value = serde_json::from_slice(&seen.body).unwrap();
    let operation = request["operation"].as_str().unwrap().to_owned();
    for object in request["objects"].as_array_mut().unwrap() {
        let (host, oid) = (seen.header("host"), object["oid"].as_str().unwrap());
        let mut href = format!("https://{host}/{REPOSITORY}.git/gitlab-lfs/objects/{oid}");
        let mut header = json!({"Authorization": lfs_login()});
        if operation == "upload" {
            href += &format!("/{}", object["size"]);
            header["Content-Type"] = "application/octet-stream".into();
            header["Transfer-Encoding"] = "chunked".into();
        }
        object["actions"] = json!({&operation: {"href": href, "header": header}});
    }
    typed(
        "application/vnd.git-lfs+json",
        &json!({"objects": request["objects"]}),
    )
}

/// `rest` is the path below the objects' folder.
pub(super) fn transfer(seen: &Seen, root: &Path, rest: &str) -> Reply {
    let file = root.join(&rest[..64]);
    match seen.method.as_str() {
        _ if credential(seen).as_deref() != Some(LFS_TOKEN) => reply(403, ""),
        "PUT" => {
            std::fs::write(file, &seen.body).unwrap();
            reply(200, "")
        }
        _ => reply(200, std::fs::read(file).unwrap()),
    }
}

pub(super) fn api(seen: &Seen, root: &Path, merge_requests: &Mutex<Vec<Value>>) -> Reply {
    let (url, (owner, name)) = (
        format!("https://{}/{REPOSITORY}", seen.header("host")),
        REPOSITORY.split_once('/').unwrap(),
    );
    let parts = Vec::from_iter(seen.path.split('/').skip(3));
    let answer = match (seen.method.as_str(), &parts[..]) {
        ("GET", ["projects", _]) => json!({
            "id": 1, "path": name, "path_with_namespace": REPOSITORY, "namespace": {"path": owner},
            "default_branch": "main", "merge_requests_enabled": true, "merge_requests_access_level": "enabled",
            "web_url": url, "http_url_to_repo": format!("{url}.git"),
        }),
        ("POST", ["projects", _, "merge_requests"]) => {
            let made: Value = serde_json::from_slice(&seen.body).unwrap();
            let branch = folder(root)
                .join("refs/heads")
                .join(made["source_branch"].as_str().unwrap());
            if !branch.is_file() {
                return reply(400, "");
            }
            merge_requests.lock().unwrap().push(made);
            json!({"id": 1, "iid": 1, "web_url": format!("{url}/-/merge_requests/1")})
        }
        _ => return reply(404, "{}"),
    };
    typed("application/json", &answer)
}

fn typed(kind: &'static str, body: &Value) -> Reply {
    let mut answer = reply(200, body.to_string());
    answer
        .headers_mut()
        .insert("content-type", kind.parse().unwrap());
    answer
}
