//! A server's questions to the user.

use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Value, json};

use super::{RequestScope, Wire};
use crate::json::Lenient;
use crate::net;
use crate::protocol::{FormAnswer, FormWish, Question, Reporter, ServerForm};

/// The key that marks an answer which is noted for several requests.
pub const SHARED: &str = "shared";

/// Takes the parameters of `elicitation/create`, and returns its result. The form belongs to one of `scopes`.
///
/// With several, each of them gets the answer, marked as shared. A replay makes one call at a time, and so
/// finds out whose it was.
pub async fn elicit(wire: &Wire, request: &Value, scopes: &[Arc<RequestScope>]) -> Value {
    let (prepared, reporter) = match scopes {
        [only] => (only.prepared_answers.lock().pop_front(), &only.reporter),
        _ => (None, &reporter_of_any(wire, scopes)),
    };
    let answer = match prepared {
        Some(prepared) => prepared,
        None => ask_user(wire.server.clone(), request, reporter).await,
    };
    let mut noted = answer.clone();
    if scopes.len() > 1 {
        noted[SHARED] = true.into();
    }
    for scope in scopes {
        scope.given_answers.lock().push_back(noted.clone());
    }
    answer
}

/// For a form that may be that of any of `scopes`. It names each helper whose it may be.
fn reporter_of_any(wire: &Wire, scopes: &[Arc<RequestScope>]) -> Reporter {
    let helpers = scopes
        .iter()
        .flat_map(|scope| &scope.reporter.speaker.helper);
    let helpers = helpers.unique_by(|helper| &helper.call_id).cloned();
    let mut reporter = wire.reporter.clone();
    reporter.speaker.helper = helpers.reduce(|mut some, other| {
        some.label += &format!(" or {}", other.label);
        some.task += &format!(" / {}", other.task);
        some
    });
    reporter
}

async fn ask_user(server: String, request: &Value, reporter: &Reporter) -> Value {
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
