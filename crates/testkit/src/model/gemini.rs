//! Google's Gemini API.

use serde_json::{Value, json};

use super::{LAST_WORDS, items, question, wants_question};

const SHELL: &str = "run_shell_command";

/// Code Assist, which serves a Google login, wraps the request and the response.
pub(super) fn answer(request: &Value, command: &str) -> Value {
    match request.get("request") {
        Some(inner) => json!({"response": response(inner, command)}),
        None => response(request, command),
    }
}

pub(super) fn account() -> Value {
    json!({"currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "made-up"})
}

fn image_in(prompt: &Value) -> Option<&str> {
    let texts = items(&prompt["parts"])
        .iter()
        .filter_map(|part| part["text"].as_str());
    texts
        .flat_map(str::split_whitespace)
        .find(|word| word.starts_with('/') && word.ends_with(".png"))
}

fn response(request: &Value, command: &str) -> Value {
    let mut functions = items(&request["tools"])
        .iter()
        .flat_map(|tool| items(&tool["functionDeclarations"]));
    let last = items(&request["contents"]).last().unwrap_or(&Value::Null);
    let has_run = items(&last["parts"])
        .iter()
        .any(|part| part.get("functionResponse").is_some());
    let part = if !has_run && functions.any(|function| function["name"] == SHELL) {
        match wants_question(last) {
            true => {
                json!({"functionCall": {"name": "ask_user", "args": question("type", "choice")}})
            }
            false if let Some(path) = image_in(last) => {
                json!({"functionCall": {"name": "read_file", "args": {"file_path": path}}})
            }
            false => json!({"functionCall": {"name": SHELL, "args": {"command": command}}}),
        }
    } else if request["generationConfig"]["responseMimeType"] == "application/json" {
        // Gemini CLI asks a small model how hard the task is, and who should speak next.
        let verdict = json!({
            "complexity_score": 1, "complexity_reasoning": "", "next_speaker": "user", "reasoning": "",
        });
        json!({"text": verdict.to_string()})
    } else {
        json!({"text": LAST_WORDS})
    };
    json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]})
}
