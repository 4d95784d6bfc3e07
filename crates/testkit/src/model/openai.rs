//! OpenAI's Responses API.

use serde_json::{Value, json};

use super::{LAST_WORDS, items, new_id, question, wants_question};

/// The names that agents give their shell tool, the most direct first.
const SHELLS: [&str; 3] = ["exec_command", "bash", "exec"];

/// On a WebSocket, only the first request lists the tools.
#[derive(Default)]
pub(super) struct Conversation {
    shell: Option<&'static str>,
}

impl Conversation {
    pub(super) fn events(&mut self, request: &Value, command: &str) -> Vec<Value> {
        let input = items(&request["input"]);
        let offered =
            |name: &&str| offers(request, name) || input.iter().any(|item| offers(item, name));
        self.shell = SHELLS.into_iter().find(offered).or(self.shell);
        let has_run = input
            .last()
            .is_some_and(|item| item.get("output").is_some());
        let wants_title = request["text"].get("format").is_some();

        let response = json!({
            "id": new_id("resp"), "created_at": 1, "model": request["model"],
            "usage": {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2},
        });
        let mut events = vec![json!({"type": "response.created", "response": response})];
        match self.shell {
            // A request that only warms the connection up.
            _ if request["generate"] == false => {}
            Some(shell) if !has_run && !wants_title => {
                let prompt = input.iter().rfind(|item| item["role"] == "user");
                events.extend(call(shell, command, prompt.is_some_and(wants_question)));
            }
            _ => events.extend(message()),
        }
        events.push(json!({"type": "response.completed", "response": response}));
        events
    }
}

/// Tools may be grouped in namespaces.
fn offers(holder: &Value, name: &str) -> bool {
    items(&holder["tools"])
        .iter()
        .any(|tool| tool["name"] == name || offers(tool, name))
}

fn call(shell: &str, command: &str, asks: bool) -> [Value; 2] {
    let (name, arguments) = match (shell, asks) {
        ("bash", true) => ("question", question("multiple", false)),
        ("bash", false) => (
            shell,
            json!({"command": command, "description": "Do the task"}),
        ),
        (_, true) => ("request_user_input", question("id", "go_on")),
        (_, false) => (shell, json!({"cmd": command})),
    };
    let (kind, field, text) = match name {
        "exec" => (
            "custom_tool_call",
            "input",
            format!("text(await tools.exec_command({arguments}))"),
        ),
        _ => ("function_call", "arguments", arguments.to_string()),
    };
    let item = json!({
        "type": kind, "id": new_id("item"), "call_id": new_id("call"), "name": name,
        "status": "completed", field: text,
    });
    [item_event("added", &item), item_event("done", &item)]
}

fn message() -> [Value; 3] {
    let id = new_id("msg");
    let item =
        |content| json!({"type": "message", "id": id, "role": "assistant", "content": content});
    [
        item_event("added", &item(json!([]))),
        json!({"type": "response.output_text.delta", "item_id": id, "delta": LAST_WORDS}),
        item_event(
            "done",
            &item(json!([{"type": "output_text", "text": LAST_WORDS, "annotations": []}])),
        ),
    ]
}

fn item_event(stage: &str, item: &Value) -> Value {
    json!({"type": format!("response.output_item.{stage}"), "output_index": 0, "item": item})
}
