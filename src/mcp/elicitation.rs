//! A server's questions to the user.

use serde_json::{Value, json};

use super::transport::wire::Wire;
use crate::json::Lenient;
use crate::net;
use crate::protocol::{FormAnswer, Question};

/// Takes the parameters of `elicitation/create`, and returns its result.
pub async fn elicit(wire: &Wire, request: &Value) -> Value {
    let answer = match wire.forms.next_prepared() {
        Some(prepared) => prepared,
        None => ask_user(wire, request).await,
    };
    wire.forms.note_given(&answer);
    answer
}

async fn ask_user(wire: &Wire, request: &Value) -> Value {
    let (server, message, reporter) = (
        wire.server.clone(),
        request["message"].text().to_owned(),
        &wire.reporter,
    );
    let answer = if !reporter.is_attended() {
        reporter.warn(format!(
            "{server} asked for input, which was declined because there is no terminal: {message}"
        ));
        Some(FormAnswer::Decline)
    } else if request["mode"] != "url" {
        let schema = request["requestedSchema"].clone();
        reporter
            .ask(|reply| Question::Form {
                server,
                message,
                schema,
                reply,
            })
            .await
    } else if let Ok(url) = net::parse_url(request["url"].text()) {
        reporter
            .ask(|reply| Question::OpenUrl {
                server,
                message,
                url,
                reply,
            })
            .await
    } else {
        reporter.warn(format!(
            "{server} asked to open what is not a web address, which was declined."
        ));
        Some(FormAnswer::Decline)
    };
    match answer {
        Some(FormAnswer::Accept(Some(content))) => json!({"action": "accept", "content": content}),
        Some(FormAnswer::Accept(None)) => json!({"action": "accept"}),
        Some(FormAnswer::Decline) => json!({"action": "decline"}),
        Some(FormAnswer::Cancel) | None => json!({"action": "cancel"}),
    }
}
