//! Turning a request into its body, encoding each message only once.
//!
//! The history hands out the same `Arc`s from one request to the next, so an exchange whose messages are
//! the very same needs no work. A change of profile starts afresh.

use std::iter::{once, zip};
use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Value, json};

use super::Request;
use super::arrange::{self, Placement};
use super::images::{self, ImageFacts};
use super::text::prompt;
use super::wire::{BodyParts, Format, Target, format_of};
use crate::config::{CallStyle, Field, LaterTools, Profile, SystemPrompt};
use crate::json::{Body, RawJson};
use crate::protocol::{Message, ToolSpec};

/// A request that is ready to be sent.
pub struct Encoded {
    pub body: Body,
    /// The images that are in it, oldest first.
    pub images: Vec<ImageFacts>,
}

impl Encoded {
    /// The name at this place in the list of tools as it was sent, which may hold a placeholder.
    pub fn tool_at(&self, position: usize) -> Option<String> {
        let listed = self.body.pieces("tools").get(position)?.to_value();
        let definition = listed.get("function").unwrap_or(&listed);
        definition["name"].as_str().map(String::from)
    }
}

/// Keeps what the previous request was made of.
#[derive(Default)]
pub struct Encoder {
    /// What has been encoded holds only for this profile.
    profile: Profile,
    preamble: Option<EncodedPreamble>,
    exchanges: Vec<Exchange>,
}

/// What stands before the messages, with what it was made from.
struct EncodedPreamble {
    given_system: String,
    given_tools: Arc<[ToolSpec]>,
    cache_mark: Option<Value>,
    /// With the tools described in it, where they are offered as text.
    system: String,
    parts: BodyParts,
}

struct Exchange {
    messages: Vec<Arc<Message>>,
    images: Vec<ImageFacts>,
    /// The pieces, once they have been made, with the placement that they were made for.
    encoded: Option<(Placement, Vec<RawJson>)>,
}

impl Encoder {
    pub fn encode(&mut self, request: Request, target: &Target) -> Encoded {
        if self.profile != *target.profile {
            *self = Self::default();
            self.profile = target.profile.clone();
        }
        let format = format_of(self.profile.api);
        let preamble = match self.preamble.take() {
            Some(known) if known.is_for(request, target) => known,
            _ => EncodedPreamble::new(request, target, format),
        };
        self.follow(request.messages);
        let mut parts = preamble.parts.clone();
        let images;
        (parts.messages, images) = self.encode_exchanges(&preamble, target);
        let mut body = format.body(target, parts);
        for field in &target.profile.refused_fields {
            body.remove(field.name());
        }
        if !target.profile.takes(Field::Stream) {
            body.remove(Field::StreamOptions.name());
        }
        self.preamble = Some(preamble);
        Encoded { body, images }
    }

    /// Makes the exchanges those of `messages`, keeping the ones that have not changed.
    fn follow(&mut self, messages: &[Arc<Message>]) {
        let mut count = 0;
        for messages in arrange::exchanges(messages) {
            match self.exchanges.get_mut(count) {
                Some(known) if known.holds(messages) => {}
                Some(outdated) => *outdated = Exchange::new(messages),
                None => self.exchanges.push(Exchange::new(messages)),
            }
            count += 1;
        }
        self.exchanges.truncate(count);
    }

    fn encode_exchanges(
        &mut self,
        preamble: &EncodedPreamble,
        target: &Target,
    ) -> (Vec<RawJson>, Vec<ImageFacts>) {
        let profile = target.profile;
        let all = self
            .exchanges
            .iter()
            .flat_map(|one| &one.images)
            .collect_vec();
        let is_sent = images::choose(&all, &profile.images);
        let sent = zip(all, &is_sent).filter(|(_, is_sent)| **is_sent);
        let sent_images = sent.map(|(image, _)| image.clone()).collect();
        let calls = match profile.tool_calls {
            CallStyle::Native if preamble.parts.tools.is_empty() => profile.calls_without_tools,
            style => style,
        };
        let moves_system =
            profile.system == SystemPrompt::InFirstMessage && !preamble.system.is_empty();
        let mut is_sent = is_sent.into_iter();
        let mut pieces = Vec::new();
        for (index, exchange) in self.exchanges.iter_mut().enumerate() {
            let placement = Placement {
                is_first: index == 0,
                system: (index == 0 && moves_system).then(|| preamble.system.clone()),
                calls,
                sent_images: is_sent.by_ref().take(exchange.images.len()).collect(),
            };
            pieces.extend_from_slice(exchange.pieces(placement, target));
        }
        (pieces, sent_images)
    }
}

impl EncodedPreamble {
    fn new(request: Request, target: &Target, format: &dyn Format) -> Self {
        let profile = target.profile;
        let (first, later) = request
            .tools
            .split_at(request.tools.len() - request.added_tools);
        let system = prompt::system_as_sent(request.system, first, profile);
        let cache_mark = target.cache_mark();
        let mut parts = BodyParts::default();
        if profile.tool_calls == CallStyle::Native {
            let encode = |tools| {
                ToolSpec::usable(tools, profile).map(|tool| format.tool(&tool.fit(profile)))
            };
            let mut tools = encode(first).collect_vec();
            if let (Some(last), Some(mark)) = (tools.last_mut(), &cache_mark) {
                last["cache_control"] = mark.clone();
            }
            match profile.later_tools {
                LaterTools::InList => tools.extend(encode(later)),
                LaterTools::Deferred if !tools.is_empty() => {
                    for mut tool in once(format.tool(&placeholder())).chain(encode(later)) {
                        tool["defer_loading"] = true.into();
                        tools.push(tool);
                    }
                }
                LaterTools::Deferred | LaterTools::AsItem => {}
            }
            parts.tools = tools.iter().map(RawJson::new).collect();
        }
        if profile.system == SystemPrompt::OwnRole && !system.is_empty() {
            parts.system = Some(RawJson::new(&format.system(&system, target)));
        }
        Self {
            given_system: request.system.into(),
            given_tools: request.tools.clone(),
            cache_mark,
            system,
            parts,
        }
    }

    fn is_for(&self, request: Request, target: &Target) -> bool {
        Arc::ptr_eq(&self.given_tools, request.tools)
            && self.given_system == request.system
            && self.cache_mark == target.cache_mark()
    }
}

/// Anthropic starts the prompt differently once any tool is deferred, so one is from the first request on.
/// The model never sees it.
fn placeholder() -> ToolSpec {
    ToolSpec {
        name: "hobnob__unused".into(),
        description: "Unused.".into(),
        schema: json!({"type": "object", "properties": {}}),
    }
}

impl Exchange {
    fn new(messages: &[Arc<Message>]) -> Self {
        let images = messages.iter().flat_map(|message| message.images());
        Self {
            messages: messages.to_vec(),
            images: images.map(ImageFacts::of).collect(),
            encoded: None,
        }
    }

    fn holds(&self, messages: &[Arc<Message>]) -> bool {
        let own = self.messages.iter().map(Arc::as_ptr);
        own.eq(messages.iter().map(Arc::as_ptr))
    }

    fn pieces(&mut self, placement: Placement, target: &Target) -> &[RawJson] {
        self.encoded.take_if(|(known, _)| *known != placement);
        let (_, pieces) = self.encoded.get_or_insert_with(|| {
            let arranged = arrange::arrange(&self.messages, &placement, target.profile);
            let encoded = format_of(target.profile.api).messages(&arranged, target);
            (placement, encoded.iter().map(RawJson::new).collect())
        });
        pieces
    }
}
