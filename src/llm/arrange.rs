//! Rearranging messages into an order and a form that the endpoint accepts, before a wire format
//! encodes them.
//!
//! The unit of work is an exchange: what the assistant said, and all that follows until it speaks again.
//! No rule looks beyond one exchange, which is what lets the encoder keep each one's bytes.

use std::sync::Arc;

use itertools::Itertools;
use serde_json::json;

use super::text::prompt;
use crate::config::{Api, CallIds, CallStyle, LaterTools, Profile, RoleOrder};
use crate::protocol::{FIND_TOOLS, Message, Part, Role, ToolCall, ToolSpec};
use crate::text::digest;

const IMAGE_LEFT_OUT: &str = "[This image is left out, because the endpoint does not take it.]";
const IMAGES_OF_RESULTS: &str = "These are the images in the tool results above.";
const RESULTS_RECEIVED: &str = "I have the results.";
const OPENING: &str = "Hello.";

/// Splits a history into its exchanges.
pub fn exchanges(messages: &[Arc<Message>]) -> impl Iterator<Item = &[Arc<Message>]> {
    messages
        .chunk_by(|earlier, later| earlier.role == Role::Assistant || later.role != Role::Assistant)
}

/// All that decides an exchange's arrangement, besides its messages and the profile.
#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    pub is_first: bool,
    /// The system prompt, where it has to stand in this exchange.
    pub system: Option<String>,
    pub calls: CallStyle,
    /// For each of the exchange's images, whether it is sent.
    pub sent_images: Vec<bool>,
}

pub fn arrange(
    exchange: &[Arc<Message>],
    placement: &Placement,
    profile: &Profile,
) -> Vec<Message> {
    let mut messages = exchange.iter().map(|one| Message::clone(one)).collect_vec();
    let mut roles = profile.roles;
    leave_out_images(&mut messages, &placement.sent_images);
    if !profile.takes_scans() {
        leave_out_scans(&mut messages);
    }
    let mut messages = place_tools(messages, profile);
    if placement.calls == CallStyle::Text {
        messages = prompt::calls_as_text(messages);
        // A template that has no place for tools is likely to be strict about roles too.
        roles = RoleOrder::Alternating;
    } else if profile.api == Api::Chat {
        fit_ids(&mut messages, profile.call_ids);
        move_images_out_of_results(&mut messages);
    } else {
        fit_ids(&mut messages, profile.call_ids.max(CallIds::Portable));
    }
    if placement.is_first {
        open_with_user(&mut messages, placement.system.as_deref(), roles);
    }
    order_roles(messages, roles)
}

/// Puts the tools that a message brings in where the endpoint takes them.
fn place_tools(messages: Vec<Message>, profile: &Profile) -> Vec<Message> {
    let mut placed: Vec<Message> = Vec::with_capacity(messages.len());
    for mut message in messages {
        let added = message.added_tools().cloned().collect_vec();
        let usable = ToolSpec::usable(&added, profile);
        let tools = usable.map(|tool| tool.fit(profile)).collect_vec();
        message.parts.retain(|part| !matches!(part, Part::Tools(_)));
        let is_result = message.role == Role::Tool;
        match (profile.tool_calls, profile.later_tools) {
            _ if tools.is_empty() => {}
            (CallStyle::Text, _) => message.parts.push(Part::Text(prompt::more_tools(&tools))),
            (_, LaterTools::InList) => {}
            (_, LaterTools::AsItem) => message.parts.push(Part::Tools(tools)),
            (_, LaterTools::Deferred) => {
                placed.push(message);
                add_references(&mut placed, tools, is_result);
                continue;
            }
        }
        placed.push(message);
    }
    placed
}

/// A reference can stand only in a result, and drives all else out of it. A server's words must not leave their
/// result, where they could pass for the user's. So where the model has not just searched, a search is written in.
fn add_references(messages: &mut Vec<Message>, tools: Vec<ToolSpec>, follows_results: bool) {
    let calls = messages.iter().flat_map(Message::calls);
    let searches = calls
        .filter(|call| call.name == FIND_TOOLS)
        .cloned()
        .collect_vec();
    let has_found =
        |one: &&mut Message| !one.is_error && searches.iter().any(|call| one.answers(call));
    if follows_results && let Some(result) = messages.iter_mut().rfind(has_found) {
        return result.parts.push(Part::Tools(tools));
    }
    let names = tools.iter().map(|tool| &tool.name).collect_vec();
    let arguments = json!({"queries": names});
    let id = format!("call_{}", digest(arguments.to_string()));
    let result = Message::result(&id, vec![Part::Tools(tools)], false);
    let search = ToolCall {
        id,
        name: FIND_TOOLS.into(),
        arguments,
    };
    messages.extend([
        Message::new(Role::Assistant, vec![Part::Call(search)]),
        result,
    ]);
}

fn leave_out_images(messages: &mut [Message], sent: &[bool]) {
    let parts = messages.iter_mut().flat_map(|message| &mut message.parts);
    let images = parts.filter(|part| matches!(part, Part::Image(_)));
    for (image, _) in images.zip(sent).filter(|(_, is_sent)| !**is_sent) {
        *image = Part::Text(IMAGE_LEFT_OUT.into());
    }
}

fn leave_out_scans(messages: &mut [Message]) {
    for part in messages.iter_mut().flat_map(|message| &mut message.parts) {
        if matches!(part, Part::Image(image) if image.is_scan()) {
            *part = Part::Text(IMAGE_LEFT_OUT.into());
        }
    }
}

fn fit_ids(messages: &mut [Message], form: CallIds) {
    for message in messages {
        if let Some(id) = &mut message.call_id {
            fit_id(id, form);
        }
        for part in &mut message.parts {
            if let Part::Call(call) = part {
                fit_id(&mut call.id, form);
            }
        }
    }
}

/// The new id is a digest of the old, so it is the same in every request.
fn fit_id(id: &mut String, form: CallIds) {
    let is_portable = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    match form {
        CallIds::Portable if id.len() > 40 || !id.chars().all(is_portable) => {
            *id = format!("call_{}", digest(&id));
        }
        CallIds::NineCharacters
            if id.len() != 9 || !id.chars().all(|c| c.is_ascii_alphanumeric()) =>
        {
            *id = digest(&id)[..9].into();
        }
        _ => {}
    }
}

/// In the chat format a tool message takes only text, and nothing may come between the results of one reply.
fn move_images_out_of_results(messages: &mut Vec<Message>) {
    let mut parts = vec![Part::Text(IMAGES_OF_RESULTS.into())];
    let mut after_results = 0;
    for (next, message) in (1..).zip(messages.iter_mut()) {
        if message.role == Role::Tool {
            let is_image = |part: &mut Part| matches!(part, Part::Image(_));
            parts.extend(message.parts.extract_if(.., is_image));
            after_results = next;
        }
    }
    if parts.len() > 1 {
        messages.insert(after_results, Message::new(Role::User, parts));
    }
}

fn open_with_user(messages: &mut Vec<Message>, system: Option<&str>, roles: RoleOrder) {
    let starts_with_user = matches!(&messages[..], [first, ..] if first.role == Role::User);
    match system {
        Some(system) if starts_with_user => {
            let system = Part::Text(format!("{system}\n"));
            messages[0].parts.insert(0, system);
        }
        Some(system) => messages.insert(0, Message::from_text(Role::User, system)),
        None if !starts_with_user && roles == RoleOrder::Alternating => {
            messages.insert(0, Message::from_text(Role::User, OPENING));
        }
        None => {}
    }
}

fn order_roles(messages: Vec<Message>, roles: RoleOrder) -> Vec<Message> {
    let mut ordered: Vec<Message> = Vec::with_capacity(messages.len());
    for message in messages {
        let previous = ordered.last().map(|last| last.role);
        if roles != RoleOrder::Any && (previous, message.role) == (Some(Role::Tool), Role::User) {
            ordered.push(Message::from_text(Role::Assistant, RESULTS_RECEIVED));
        }
        let must_alternate = roles == RoleOrder::Alternating && message.role != Role::Tool;
        match ordered.last_mut() {
            Some(last) if must_alternate && last.role == message.role => {
                last.parts.push(Part::Text(String::new()));
                last.parts.extend(message.parts);
                // The provider's own JSON stood for only one of the two.
                last.native = None;
            }
            _ => ordered.push(message),
        }
    }
    ordered
}
