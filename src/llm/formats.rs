//! The wire format that goes with each API.

use super::{chat, messages, responses, wire};
use crate::config::Api;

pub fn format_of(api: Api) -> &'static dyn wire::Format {
    match api {
        Api::Chat => &chat::ChatFormat,
        Api::Responses => &responses::Responses,
        Api::Messages => &messages::Messages,
    }
}
