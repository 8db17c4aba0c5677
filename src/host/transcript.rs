//! Looking at a chat's conversation, and at what its next request would be.

use std::collections::HashSet;
use std::mem;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use super::Chat;
use crate::conversation::{PastTurn, Trace};
use crate::protocol::{Event, Message, Part, Role, ToolCall};
use crate::session::cost::{self, Spending};
use crate::text::shorten;

impl Chat {
    /// The conversation's id.
    pub fn id(&self) -> &str {
        &self.session.conversation.id
    }

    /// The id, if there is a file to resume by it.
    pub fn saved_id(&self) -> Option<String> {
        self.session.conversation.saved_id()
    }

    pub fn turns(&self) -> usize {
        self.history().turns().len()
    }

    /// The file of the agent that it runs as.
    pub fn agent_file(&self) -> Option<&Path> {
        self.session.agent().map(|agent| agent.path.as_path())
    }

    pub fn window(&self) -> Option<usize> {
        self.session.window()
    }

    /// Whether the conversation's file may lack a call that changed something.
    pub fn lacks_change(&self) -> bool {
        self.session.conversation.lacks_change()
    }

    pub fn set_title(&self, title: &str) -> Result<()> {
        self.session.conversation.set_title(title)
    }

    /// Each turn's question, with its answer if it has one.
    pub fn exchanges(&self) -> Vec<(String, Option<String>)> {
        let history = self.history();
        let exchange =
            |(index, turn): (usize, &PastTurn)| (turn.question.clone(), history.answer_in(index));
        history.turns().iter().enumerate().map(exchange).collect()
    }

    /// The last calls of the turn at this index, as the events that told of them, and how many came before those.
    pub fn calls_in(&self, index: usize, most: usize) -> (usize, Vec<Event>) {
        let history = self.history();
        let calls: Vec<_> = history.whole_turn(index).flat_map(Message::calls).collect();
        let earlier = calls.len().saturating_sub(most);
        let mut events = Vec::new();
        for call @ ToolCall { id, name, .. } in calls.into_iter().skip(earlier) {
            let number = history.call_number(id);
            events.push(Event::ToolCall {
                id: id.clone(),
                name: name.clone(),
                server: None,
                arguments: history.arguments_of(call).clone(),
                auto_approved: false,
                number,
                is_asked_about: false,
            });
            let note = history.edit_of(id).unwrap_or_default();
            events.extend(history.whole_result(id).map(|result| Event::ToolResult {
                id: id.clone(),
                name: name.clone(),
                text: result.text().trim_start_matches(&note).into(),
                is_error: result.is_error,
                number,
            }));
        }
        (earlier, events)
    }

    /// The call with this number, or else the latest, with its number and its whole result.
    pub fn call(&self, wanted: Option<usize>) -> Result<(usize, ToolCall, String)> {
        let history = self.history();
        let calls = history.whole().flat_map(Message::calls);
        let numbered = calls.map(|call| (history.call_number(&call.id), call));
        let found = numbered.filter(|(number, _)| wanted.is_none_or(|wanted| wanted == *number));
        let (number, call) = found
            .last()
            .context("this conversation has no such call.")?;
        let result = history.whole_result(&call.id).map(|result| result.text());
        let arguments = history.arguments_of(call).clone();
        Ok((
            number,
            ToolCall {
                arguments,
                ..call.clone()
            },
            result.unwrap_or_default(),
        ))
    }

    /// What was said and called, as Markdown.
    pub fn transcript(&self) -> String {
        let history = self.history();
        let failures = history.whole().filter(|message| message.is_error);
        let failed: HashSet<_> = failures.flat_map(|result| &result.call_id).collect();
        let mut text = String::new();
        let mut speaker = Role::Tool;
        for message in history.whole().filter(|message| message.role != Role::Tool) {
            text += match (mem::replace(&mut speaker, message.role), message.role) {
                (earlier, role) if earlier == role => "",
                (_, Role::User) => "## You\n\n",
                _ => "## Assistant\n\n",
            };
            if let Some(Part::Text(said)) = message.parts.first() {
                text += &format!("{}\n\n", said.trim());
            }
            for call in message.calls() {
                let mark = if failed.contains(&call.id) {
                    '✗'
                } else {
                    '→'
                };
                let arguments = history.arguments_of(call).to_string();
                text += &format!("    {mark} {} {}\n\n", call.name, shorten(&arguments, 300));
            }
        }
        text
    }

    /// A line for each turn, request and call, with its time.
    pub fn timeline(&self) -> Result<Vec<String>> {
        Ok(Trace::new(&self.session.conversation.lines()?).timeline())
    }

    pub fn spending(&self) -> Vec<Spending> {
        cost::by_model(&self.history())
    }

    /// The system prompt as it would be sent now.
    pub async fn system_prompt(&mut self) -> Result<String> {
        self.wait().await;
        self.session.system_prompt()
    }

    /// The guessed tokens of each kind of thing in the next request.
    pub fn breakdown(&self) -> Result<Vec<(String, usize)>> {
        self.session.breakdown()
    }

    /// The history in the chat shape, system prompt first.
    pub async fn messages(&mut self) -> Result<Vec<Value>> {
        self.wait().await;
        self.session.dump()
    }
}
