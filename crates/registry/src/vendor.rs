//! Asks whether vendors' download sites answer.

use std::time::Duration;

use cofferdam_diagnostic::log::{self, OrLog};
use reqwest::Client;
use reqwest::redirect::Policy;

use crate::error::Fault;
use crate::transfer::{self, USER_AGENT};

const PATIENCE: Duration = Duration::from_secs(3);

/// For each URL, whether its site answers. All are asked at once, and only once.
pub fn answering(urls: &[String]) -> Vec<bool> {
    let _timed = log::step("ask the vendors' sites");
    let answers = transfer::once(Duration::MAX, async {
        let client = Client::builder()
            .user_agent(USER_AGENT)
            .redirect(Policy::none());
        let client = client.timeout(PATIENCE).build()?;
        let asked = Vec::from_iter(urls.iter().map(|url| tokio::spawn(client.head(url).send())));
        let mut answers = Vec::new();
        for request in asked {
            let sent = request.await.or_log("ask a vendor's site");
            let response =
                sent.and_then(|sent| sent.map_err(Fault::from).or_log("reach a vendor's site"));
            answers.push(response.is_some_and(|response| is_answer(response.status().as_u16())));
        }
        Ok(answers)
    });
    answers
        .or_log("ask the vendors' sites")
        .unwrap_or_else(|| vec![false; urls.len()])
}

/// A mirror may lack the very file, or HEAD. The other failures are what a filter says.
fn is_answer(status: u16) -> bool {
    matches!(status, 200..400 | 404 | 405)
}
