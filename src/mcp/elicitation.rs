//! A server's questions to the user.

use serde_json::{Value, json};

use super::transport::wire::Wire;
use crate::json::Lenient;
use crate::net;
use crate::protocol::{FormAnswer, FormWish, Question, ServerForm};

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
    let (server, reporter) = (wire.server.clone(), &wire.reporter);
    let message = request["message"].text().to_owned();
    let decline = |warning: String| {
        reporter.warn(warning);
        json!({"action": "decline"})
    };
    if !reporter.is_attended() {
        return decline(format!(
            "{server} asked for input, which was declined because there is no terminal: {message}"
        ));
    }
    let wish = if request["mode"] != "url" {
        FormWish::Fill(request["requestedSchema"].clone())
    } else if let Ok(url) = net::parse_url(request["url"].text()) {
        FormWish::Open(url)
    } else {
        return decline(format!(
            "{server} asked to open what is not a web address, which was declined."
        ));
    };
    let form = ServerForm {
        server,
        message,
        wish,
    };
    match reporter.ask(|reply| Question::Form { form, reply }).await {
        Some(FormAnswer::Accept(Some(content))) => json!({"action": "accept", "content": content}),
        Some(FormAnswer::Accept(None)) => json!({"action": "accept"}),
        Some(FormAnswer::Decline) => json!({"action": "decline"}),
        Some(FormAnswer::Cancel) | None => json!({"action": "cancel"}),
    }
}
