//! Whether a call may run. docs/security.md has the rules in words.
//!
//! [`Gate::permission`] says what holds for a call before anybody is asked, and [`Gate::ask`] asks the
//! user where that is not enough.

use std::path::Path;

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{CallError, Effect, Executor, Lasting, Remembered};
use crate::config::{
    ArgumentCondition, GivenArguments, Key, PROVIDERS, Pattern, Policy, Ruling, ToolNames,
};
use crate::conversation::Source;
use crate::json::Lenient;
use crate::mcp::inspection::{Caution, Inspection};
use crate::mcp::{CatalogTool, Server};
use crate::protocol::{Approval, ApprovalRequest, Hint, Question, Shortfall, ToolCall};

/// The name that patterns know a server's use of the model by.
pub const SAMPLING: &str = "sampling";

/// Who wants a call made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    Model,
    /// Typing a call approves it, so only a denial can stop it.
    User,
    /// As `User`, but the arguments go as they are, even if they do not fit.
    Verbatim,
    /// A recording, for which nothing that was remembered or configured approves a change.
    Replay,
}

impl Caller {
    pub fn is_user(self) -> bool {
        matches!(self, Self::User | Self::Verbatim)
    }

    /// Whether arguments are mended and checked. A recording is sent again exactly as it was sent.
    pub fn is_checked(self) -> bool {
        matches!(self, Self::Model | Self::User)
    }
}

/// What holds for a call before anybody is asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Permission {
    Denied,
    /// By the session's policy.
    Allowed,
    /// It changes nothing, and sends nothing off this computer.
    ReadOnly,
    /// By the server's entry.
    AutoApproved,
    Remembered,
    ForConversation,
    Asks,
}

/// What the user has said about a call, unless that was a plain no.
pub enum UsersWord {
    Run,
    RunWaitingToo,
    RefuseWaitingToo,
    /// With these arguments, which are yet to be checked.
    Edited(Map<String, Value>),
}

/// Decides on the calls of one executor.
#[derive(Clone, Copy)]
pub struct Gate<'a>(pub &'a Executor);

impl<'a> Gate<'a> {
    fn policy(self) -> &'a Policy {
        &self.0.tools.options.policy
    }

    pub fn permission(self, call: &ToolCall, effect: &Effect) -> Permission {
        let caller = self.0.caller;
        let names = names_of(call, effect);
        let folder = effect.server().and_then(|server| server.folder());
        let given = given_in(&call.arguments, effect.tool(), folder.as_deref());
        if self.is_denied(call, effect, given) {
            return Permission::Denied;
        }
        let is_granted = caller.is_user() || self.policy().allows(names, given);
        if self.replays_provider_key(call) && (!is_granted || is_harmless(effect)) {
            return Permission::Asks;
        }
        let Some(server) = effect.server().filter(|_| !is_harmless(effect)) else {
            return Permission::ReadOnly;
        };
        if is_granted {
            return Permission::Allowed;
        }
        if caller == Caller::Replay && !effect.is_read_only() {
            return Permission::Asks;
        }
        let is_conditional = server.spec.auto_approves_until_local_data(names.own, given);
        if server.spec.auto_approves(names.own, given)
            || (is_conditional && self.foreign_data(server).is_none())
        {
            return Permission::AutoApproved;
        }
        let conversation = &self.0.conversation;
        match effect.tool() {
            Some(tool) if Remembered::covers(&self.0.tools.config, tool) => Permission::Remembered,
            Some(tool) if Lasting::Tool(tool).holds_in(conversation) => Permission::ForConversation,
            _ if self
                .of_whole_server(server, call, effect)
                .holds_in(conversation) =>
            {
                Permission::ForConversation
            }
            _ => Permission::Asks,
        }
    }

    /// What holds for a call of this tool, where no rule on arguments says otherwise.
    pub fn permission_of_tool(self, tool: &CatalogTool) -> Permission {
        self.permission(&ToolCall::default(), &Effect::CallsTool(tool.clone()))
    }

    /// Whether the user is asked because of this caution, whatever the call's permission.
    pub fn insists(self, caution: Caution, call: &ToolCall, effect: &Effect) -> bool {
        let names = names_of(call, effect);
        let folder = effect.server().and_then(|server| server.folder());
        let given = given_in(&call.arguments, effect.tool(), folder.as_deref());
        // Reading needs no rule otherwise, so one that spells out the tool's name can only be meant for keys.
        let is_for_keys = |rule: &Pattern| {
            let is_exact = !rule.conditions.iter().any(ArgumentCondition::has_wildcard);
            is_exact && rule.spells_out(names) && rule.allows(names, given)
        };
        let is_meant =
            caution == Caution::ReadsKeys && self.policy().has(Ruling::Allow, is_for_keys);
        !(self.0.caller.is_user() || self.policy().allows_all || is_meant)
    }

    fn is_denied(self, call: &ToolCall, effect: &Effect, given: Option<GivenArguments>) -> bool {
        let policy = self.policy();
        match effect {
            Effect::Requests(server, method) if method == "tools/call" => {
                let (own, folder) = (call.arguments["name"].text(), server.folder());
                let listed = self.0.tools.catalog.tool_of(server.name(), own);
                let names =
                    listed.map_or(ToolNames::of_server(server.name(), own), CatalogTool::names);
                let none = json!({});
                let values = call
                    .arguments
                    .get("arguments")
                    .filter(|all| all.is_object());
                let given = given_in(values.unwrap_or(&none), listed, folder.as_deref());
                policy.denies(names, given)
            }
            // A denial of `read_resource` takes the tool from the model, and does not stop the user's own read.
            Effect::ReadsResource(server, _) if self.0.caller.is_user() => {
                policy.denies_server(server.name())
            }
            Effect::GetsPrompt(server, _) | Effect::Requests(server, _) => {
                policy.denies_server(server.name())
            }
            _ => policy.denies(names_of(call, effect), given),
        }
    }

    /// The error for a call that is denied, which names its server where the call is no tool's.
    pub fn denial(self, call: ToolCall, effect: &Effect) -> CallError {
        CallError::Denied(match effect {
            Effect::Requests(_, method) if method == "tools/call" => {
                format!("the tool {}", call.arguments["name"].text())
            }
            Effect::GetsPrompt(server, _) | Effect::Requests(server, _) => {
                format!("the server {}", server.name())
            }
            Effect::ReadsResource(server, _) if self.policy().denies_server(server.name()) => {
                format!("the server {}", server.name())
            }
            _ if self.policy().denies(names_of(&call, effect), None) => call.name,
            _ => format!("{} with these arguments", call.name),
        })
    }

    /// Whether a server may ask the model this. It goes by the rules for a tool of that server called `sampling`.
    pub async fn approves_sampling(self, server: &str, arguments: Value) -> bool {
        let names = ToolNames::of_server(server, SAMPLING);
        let is_denied = self.policy().denies(names, None);
        if is_denied || self.policy().allows(names, None) {
            return !is_denied;
        }
        let Executor {
            reporter, refusal, ..
        } = self.0;
        if !reporter.is_attended() {
            let cause =
                format!("{server} wants to ask the model, and there is no terminal to ask you at.");
            reporter.warn(Hint::Allow(format!("{server}:{SAMPLING}")).after(cause));
            refusal.set(refusal.get().or(Some(Shortfall::ApprovalNeeded)));
            return false;
        }
        let request = ApprovalRequest {
            server: server.into(),
            call: ToolCall { id: String::new(), name: SAMPLING.into(), arguments },
            reason: Some("The server wants to ask your model this, at your cost. It gets the reply, and nothing of the conversation.".into()),
            ..ApprovalRequest::default()
        };
        let approval = reporter.ask(|reply| Question::Approve { request, reply });
        approval.await == Some(Approval::Once)
    }

    /// Somebody else's recording may have a reference to the user's key, copied from one that the user has shared.
    fn replays_provider_key(self, call: &ToolCall) -> bool {
        let config = &self.0.tools.config;
        let is_in_call =
            |key: Key| key.secret.len() >= 8 && call.arguments.to_string().contains(&key.secret);
        let mut keys = PROVIDERS
            .iter()
            .filter_map(|provider| config.key(provider).ok()?);
        self.0.caller == Caller::Replay && keys.any(is_in_call)
    }

    /// The first of the conversation's local data that did not come from `server` itself.
    fn foreign_data(self, server: &Server) -> Option<Source> {
        let own = Source::Server(server.name().into());
        let history = self.0.conversation.history();
        history
            .local_data()
            .iter()
            .find(|source| **source != own)
            .cloned()
    }

    /// The local data that keeps this call from running unasked.
    fn data_at_risk(self, call: &ToolCall, effect: &Effect) -> Option<Source> {
        let server = effect.server()?;
        let folder = server.folder();
        let given = given_in(&call.arguments, effect.tool(), folder.as_deref());
        let own_name = names_of(call, effect).own;
        let is_conditional = server.spec.auto_approves_until_local_data(own_name, given);
        self.foreign_data(server).filter(|_| is_conditional)
    }

    /// The approval of a whole server that would cover this call.
    fn of_whole_server<'s>(
        self,
        server: &'s Server,
        call: &ToolCall,
        effect: &Effect,
    ) -> Lasting<'s> {
        match self.data_at_risk(call, effect) {
            Some(_) => Lasting::ServerDespiteLocalData(server),
            None => Lasting::Server(server),
        }
    }

    /// The reason for a question about a tool that used to run without one.
    fn why_no_longer_approved(self, call: &ToolCall, effect: &Effect) -> Option<String> {
        if let Some(source) = self.data_at_risk(call, effect) {
            return Some(format!(
                "The conversation holds local data ({source}), which this call could send out."
            ));
        }
        let tool = effect.tool().filter(|_| self.0.caller != Caller::Replay)?;
        let lasting = [Lasting::Tool(tool), Lasting::Server(&tool.server)];
        if lasting
            .iter()
            .any(|one| one.has_lapsed_in(&self.0.conversation))
        {
            return Some("You approved it for this conversation, but the tool, its server or the folder was different then.".into());
        }
        let change = Remembered::lapse(&self.0.tools.config, tool)?;
        Some(format!("You approved it for always, but {change}."))
    }

    /// Asks the user about a call whose permission is [`Permission::Asks`]. `waiting` are those after it.
    pub async fn ask(
        self,
        call: ToolCall,
        effect: &Effect,
        inspection: &Inspection,
        waiting: Vec<ToolCall>,
    ) -> Result<UsersWord, CallError> {
        let Executor {
            reporter,
            conversation,
            ..
        } = self.0;
        let Some(server) = effect.server() else {
            return Ok(UsersWord::Run);
        };
        let reason = match inspection.caution {
            Some(Caution::ReadsKeys) => Some("This file may hold keys, which the model's provider would get.".into()),
            Some(Caution::Steers) => Some("This file may hold keys, run code later or change your rules, so no rule covers it.".into()),
            None => self.why_no_longer_approved(&call, effect),
        };
        if !reporter.is_attended() {
            let cause = format!(
                "{} needs approval, and there is no terminal to ask at.",
                call.name
            );
            let cause = [cause].into_iter().chain(reason).join(" ");
            let hint = match inspection.caution {
                Some(Caution::Steers) => Hint::AllowAll,
                Some(Caution::ReadsKeys) | None => Hint::Allow(call.name),
            };
            reporter.warn(hint.after(cause));
            return Err(match inspection.caution {
                Some(_) => CallError::Unattended {
                    read_only_tools: Vec::new(),
                },
                None => self.unattended(server),
            });
        }
        let (tool, folder) = (effect.tool(), server.folder());
        let can_remember =
            tool.is_some() && self.0.caller == Caller::Model && inspection.caution.is_none();
        let given = given_in(&call.arguments, tool, folder.as_deref()).filter(|_| can_remember);
        let rule = given.and_then(|given| Pattern::fitting(names_of(&call, effect), given));
        let whole_server = self.of_whole_server(server, &call, effect);
        let request = ApprovalRequest {
            server: server.name().into(),
            call,
            reason,
            remark: inspection.remark.clone(),
            change: inspection.change.clone(),
            // An inspection says what would really be lost.
            is_destructive: inspection.stamp.is_none()
                && tool.is_some_and(|tool| tool.definition.is_destructive()),
            waiting,
            can_remember,
            // A script would go on as if its own arguments had been sent.
            can_edit: tool.is_some() && self.0.caller == Caller::Model && self.0.script.is_none(),
            rule: rule.as_ref().map(|rule| rule.text.clone()),
        };
        let approval = reporter.ask(|reply| Question::Approve { request, reply });
        match (approval.await.ok_or(CallError::Declined(None))?, tool) {
            (Approval::No { reason }, _) => return Err(CallError::Declined(reason)),
            (Approval::Batch, _) => return Ok(UsersWord::RunWaitingToo),
            (Approval::NoneOfBatch, _) => return Ok(UsersWord::RefuseWaitingToo),
            (Approval::Edited(arguments), _) => return Ok(UsersWord::Edited(arguments)),
            (Approval::Server, _) => whole_server.give(conversation),
            (Approval::Rule, _) => self.policy().add(Ruling::Allow, rule),
            (Approval::Conversation, Some(tool)) => Lasting::Tool(tool).give(conversation),
            (Approval::Always, Some(tool)) => {
                if let Err(error) = Remembered::add(&self.0.tools.config, tool) {
                    reporter.warn(format!("The approval holds only this once: {error:#}"));
                }
            }
            (Approval::Once | Approval::Conversation | Approval::Always, _) => {}
        }
        Ok(UsersWord::Run)
    }

    /// Names the tools of the same server that need no approval, since a model may have picked the wrong one.
    fn unattended(self, server: &Server) -> CallError {
        const MOST: usize = 8;
        let is_alternative = |tool: &&CatalogTool| {
            tool.server.name() == server.name()
                && self.permission_of_tool(tool) == Permission::ReadOnly
        };
        let tools = self.0.tools.catalog.tools.iter().filter(is_alternative);
        let read_only_tools = tools.take(MOST).map(|tool| tool.name.clone()).collect();
        CallError::Unattended { read_only_tools }
    }
}

/// None where `values` are null, as they are in a question about all of a tool's calls.
fn given_in<'a>(
    values: &'a Value,
    tool: Option<&'a CatalogTool>,
    folder: Option<&'a Path>,
) -> Option<GivenArguments<'a>> {
    values.is_object().then(|| GivenArguments {
        values,
        schema: tool.map_or(&Value::Null, |tool| tool.definition.schema()),
        folder,
    })
}

fn names_of<'a>(call: &'a ToolCall, effect: &'a Effect) -> ToolNames<'a> {
    match (effect.tool(), effect.server()) {
        (Some(tool), _) => tool.names(),
        (None, Some(server)) => ToolNames::of_server(server.name(), &call.name),
        (None, None) => ToolNames::of_host(&call.name),
    }
}

/// Only a stdio server's hints are believed, since such a server already runs as the user.
fn is_harmless(effect: &Effect) -> bool {
    match effect {
        Effect::None
        | Effect::MakesCalls
        | Effect::Delegates
        | Effect::ReadsSkill
        | Effect::GetsPrompt(..) => true,
        Effect::Requests(..) => false,
        Effect::CallsTool(tool) => {
            tool.server.spec.is_stdio()
                && tool.definition.is_read_only()
                && !tool.definition.is_open_world()
        }
        // A URI that the model made up can carry anything out. One that the server lists carries nothing.
        Effect::ReadsResource(server, uri) => {
            let offer = server.offer();
            let is_listed = offer.resources.iter().any(|resource| resource.uri == *uri)
                || offer.skills.iter().any(|skill| skill.lists(uri));
            let stays_local =
                server.spec.is_bundled() || offer.tools.iter().all(|tool| !tool.is_open_world());
            is_listed || (server.spec.is_stdio() && stays_local)
        }
    }
}
