//! Keeping the model up to date, so that each request is the one before with more at its end.
//!
//! The front is written again only after a compaction or an undo, where the user has chosen something else, or
//! where its tools no longer fit.

use std::mem;
use std::sync::Arc;

use itertools::Itertools;
use serde_json::json;

use super::Session;
use super::offer::{Offered, ToolOffer};
use super::system::{PromptTopic, SystemText};
use crate::config::{Profile, Ruling, ServerSpec, SessionOptions, SystemTemplate};
use crate::conversation::{Addendum, Briefing, Record, Topics};
use crate::llm::Model;
use crate::mcp::ServerState;
use crate::protocol::ToolSpec;
use crate::text::{digest, quoted};
use crate::tools::Toolset;

/// Decides what one conversation's model has to be told.
#[derive(Default)]
pub struct Briefer {
    offer: ToolOffer,
    /// The offer of the latest request.
    told_offer: Option<Offered>,
    /// The briefing of that request, for as long as only another offer could outdate it.
    settled: Option<Arc<Briefing>>,
    /// Whether the next change may go into the front.
    is_front_open: bool,
    /// How often the user had restarted or reloaded servers when the model was last told.
    seen_reloads: usize,
    has_announced_search: bool,
}

impl Briefer {
    /// Whether the user is yet to be told that the model searches for its tools. It is true once.
    pub fn announces_search(&mut self) -> bool {
        !mem::replace(&mut self.has_announced_search, true)
    }

    /// A turn begins, whose date and files may be others.
    pub fn look_again(&mut self) {
        self.settled = None;
    }

    /// The endpoint has refused the request as it stands.
    pub fn open_front(&mut self) {
        self.is_front_open = true;
        self.settled = None;
    }
}

impl Session {
    /// What the model knows once it has been told all that is new. Nothing is recorded.
    pub(super) fn preview(&self, template: &SystemTemplate, tools: &Toolset) -> Arc<Briefing> {
        let mut told = self.told();
        match self.news(template, tools).0 {
            Some(Record::Briefing(briefing)) => told = briefing,
            Some(Record::Addendum(addendum)) => Arc::make_mut(&mut told).add(&addendum),
            _ => {}
        }
        told
    }

    /// Tells the model all that is new, and returns what it then knows.
    pub(super) fn brief(&self, template: &SystemTemplate, tools: &Toolset) -> Arc<Briefing> {
        let (news, offered) = self.news(template, tools);
        if let Some(record) = news {
            self.conversation.stage(record);
        }
        let (told, mut briefer) = (self.told(), self.briefer.borrow_mut());
        briefer.told_offer = Some(offered);
        briefer.settled = Some(told.clone());
        briefer.is_front_open = false;
        briefer.seen_reloads = self.config.reloads();
        told
    }

    fn told(&self) -> Arc<Briefing> {
        let history = self.conversation.history();
        history.briefing().cloned().unwrap_or_default()
    }

    fn news(&self, template: &SystemTemplate, tools: &Toolset) -> (Option<Record>, Offered) {
        let profile = self.model.as_ref().map(Model::profile).unwrap_or_default();
        let (told, mut briefer) = (self.told(), self.briefer.borrow_mut());
        let offered = briefer
            .offer
            .choose(tools, &self.conversation.history(), &profile);
        let earlier = briefer.told_offer.as_ref();
        if let Some((earlier, briefing)) = earlier.zip(briefer.settled.as_ref())
            && Arc::ptr_eq(&earlier.tools, &offered.tools)
            && Arc::ptr_eq(briefing, &told)
        {
            return (None, offered);
        }
        let SystemText { text, mut topics } = SystemText::new(template, tools, &offered, &profile);
        let fresh = Briefing {
            basis: self.basis(template, tools, &profile),
            system: text,
            tools: offered.tools.clone(),
            added_tools: 0,
            is_searching: offered.is_searching,
            topics: digests(&topics),
        };
        let rewritten = || (*told != fresh).then(|| Record::Briefing(fresh.clone().into()));
        let is_freer = earlier.is_some_and(|earlier| offered.is_freer_than(earlier));
        if told.basis != fresh.basis || briefer.is_front_open || is_freer {
            return (rewritten(), offered);
        }
        topics.extend(told.tools.iter().filter_map(|spec| change_of(spec, tools)));
        let Some(addendum) = addendum(&told, &offered, &topics) else {
            let has_room = offered.has_room_for(&told);
            return (if has_room { None } else { rewritten() }, offered);
        };
        let mut grown = Briefing::clone(&told);
        grown.add(&addendum);
        // Whoever reloads a server wants the model to see it as a new conversation would.
        let is_users_act = briefer.seen_reloads != self.config.reloads();
        // No API adds a tool to a request that began with none.
        let has_no_list = told.tools.is_empty() && !addendum.tools.is_empty();
        match is_users_act || has_no_list || !offered.has_room_for(&grown) {
            true => (rewritten(), offered),
            false => (Some(Record::Addendum(addendum)), offered),
        }
    }

    /// A digest of all that only the user, or a refusal of the endpoint, can change.
    fn basis(&self, template: &SystemTemplate, tools: &Toolset, profile: &Profile) -> String {
        let on = tools
            .catalog
            .servers()
            .filter(|one| !matches!(one.state(), ServerState::Off));
        let servers = on.map(|server| {
            let ServerSpec {
                name,
                identity,
                definition,
                ..
            } = &server.spec;
            json!([
                name,
                identity,
                definition.include_tools,
                definition.exclude_tools
            ])
        });
        let SessionOptions {
            folder,
            policy,
            turn,
            ..
        } = &*self.options;
        // A rule on arguments takes no tool away.
        let mut denials = policy.rules();
        denials.retain(|rule| rule.ruling == Ruling::Deny && rule.pattern.conditions.is_empty());
        let choices = json!({
            "template": template.written,
            "folder": folder.to_string_lossy(),
            "servers": servers.collect_vec(),
            "denied": denials.iter().map(|rule| &rule.pattern.text).collect_vec(),
            "offer": format!("{} {:?} {:?}", turn.max_tools, turn.scripts, turn.delegate),
            "agent": tools.narrowing.agent().map(|agent| &agent.name),
            "model": self.model.as_ref().map(Model::identity),
            "calls": format!("{:?}", profile.tool_calls),
            "withheld": profile.withheld_tools,
        });
        digest(choices.to_string())
    }
}

fn digests(topics: &[PromptTopic]) -> Topics {
    let digested = |topic: &PromptTopic| (topic.name.clone(), digest(&topic.text));
    topics.iter().map(digested).collect()
}

/// `None` if the model knows all of it.
fn addendum(told: &Briefing, offered: &Offered, topics: &[PromptTopic]) -> Option<Addendum> {
    let now = digests(topics);
    let has_changed = |topic: &&PromptTopic| told.topics.get(&topic.name) != now.get(&topic.name);
    let changed = topics.iter().filter(has_changed);
    let changes = changed.map(|PromptTopic { name, text }| format!("About {name}: {text}"));
    let gone = told.topics.keys().filter(|name| !now.contains_key(*name));
    let ends = gone.map(|name| format!("What you were last told about {name} no longer holds."));
    let mut text = changes.chain(ends).join("\n\n");
    if !text.is_empty() {
        let about = "An update from the host, which replaces what you were told before";
        text = quoted(about, "update", &text);
    }
    let is_new = |tool: &&ToolSpec| told.tools.iter().all(|known| known.name != tool.name);
    let tools = offered.tools.iter().filter(is_new).cloned().collect_vec();
    (!text.is_empty() || !tools.is_empty()).then_some(Addendum {
        text,
        tools,
        topics: now,
    })
}

/// How a tool differs from the definition that the model was `given`, if it does.
fn change_of(given: &ToolSpec, tools: &Toolset) -> Option<PromptTopic> {
    const TAG: &str = "description";
    let name = format!("the tool {}", given.name);
    let now = tools.find(&given.name).ok().map(|tool| tool.spec(tools));
    let Some(now) = now.filter(|now| now.name == given.name) else {
        let text = "It is not available now, so do not call it.".into();
        return Some(PromptTopic { name, text });
    };
    let mut changes = Vec::new();
    let [old, new] = [given, &now].map(|tool| tool.description.lines().collect_vec());
    // A list of resources or skills mostly grows by a line.
    if !old.iter().all(|line| new.contains(line)) || (old.is_empty() && !new.is_empty()) {
        changes.push(quoted("Its description is now", TAG, &now.description));
    } else if new.len() > old.len() {
        let added = new.iter().filter(|line| !old.contains(line)).join("\n");
        changes.push(quoted("Its description now also has", TAG, &added));
    }
    if now.schema != given.schema {
        changes.push(format!("Its parameters are now: {}", now.schema));
    }
    let text = changes.join("\n");
    (!text.is_empty()).then_some(PromptTopic { name, text })
}
