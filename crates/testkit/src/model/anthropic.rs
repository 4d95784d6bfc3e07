//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::{LAST_WORDS, items, new_id, question, wants_question};

pub(super) fn events(request: &Value, command: &str) -> Vec<Value> {
    let (block, delta, stop_reason) = match call(request, command) {
        Some((name, input)) => (
            json!({"type": "tool_use", "id": new_id("toolu"), "name": name, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": input.to_string()}),
            "tool_use",
        ),
        None => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": LAST_WORDS}),
            "end_turn",
        ),
    };
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    vec![
        json!({"type": "message_start", "message": {
            "id": new_id("msg"), "type": "message", "role": "assistant",
            "model": request["model"], "content": [], "usage": usage,
        }}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]
}

fn call<'a>(request: &'a Value, command: &str) -> Option<(&'a str, Value)> {
    let last = items(&request["messages"])
        .iter()
        .rfind(|message| message["role"] == "user")?;
    let has_run = items(&last["content"])
        .iter()
        .any(|block| block["type"] == "tool_result");
    let mut tools = items(&request["tools"])
        .iter()
        .filter_map(|tool| tool["name"].as_str());
    let shell = tools.find(|name| name.eq_ignore_ascii_case("bash") && !has_run)?;
    Some(match wants_question(last) {
        true => ("AskUserQuestion", question("multiSelect", false)),
        false => (
            shell,
            json!({"command": command, "description": "Do the task"}),
        ),
    })
}
