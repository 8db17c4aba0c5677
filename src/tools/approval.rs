//! Whether a call may run. docs/security.md has the rules in words.
//!
//! [`Gate::permission`] says what holds for a call before anybody is asked, and [`Gate::ask`] asks the
//! user where that is not enough.

use serde::Serialize;

use super::{CallError, Effect, Remembered};
use crate::config::{Config, PROVIDERS, ToolNames};
use crate::conversation::{Conversation, Source};
use crate::mcp::Server;
use crate::protocol::{Approval, ApprovalRequest, Question, Reporter, ToolCall};

/// The name that patterns know a server's use of the model by.
pub const SAMPLING: &str = "sampling";

/// Who wants a call made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    Model,
    /// Typing a call approves it, so only `--deny` can stop it.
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
    /// By `--allow` or `--yes`.
    Allowed,
    /// It changes nothing, and sends nothing off this computer.
    ReadOnly,
    /// By the server's entry.
    AutoApproved,
    Remembered,
    Asks,
}

/// How far a yes reaches within one reply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    ThisCall,
    WaitingCallsToo,
}

/// Decides on the calls of one caller.
#[derive(Clone, Copy)]
pub struct Gate<'a> {
    pub config: &'a Config,
    pub reporter: &'a Reporter,
    pub caller: Caller,
}

impl Gate<'_> {
    pub fn permission(
        &self,
        name: &str,
        effect: &Effect,
        conversation: &Conversation,
    ) -> Permission {
        let local_data = conversation.history().local_data();
        let policy = &self.config.options.policy;
        let names = names_of(name, effect);
        if policy.denies(names) && !self.is_users_own_read(effect) {
            return Permission::Denied;
        }
        let Some(server) = effect.server().filter(|_| !is_harmless(effect)) else {
            return Permission::ReadOnly;
        };
        if self.caller.is_user() || policy.allows(names) {
            return Permission::Allowed;
        }
        if self.caller == Caller::Replay && !effect.is_read_only() {
            return Permission::Asks;
        }
        let is_conditional = server.spec.auto_approves_until_local_data(names.own);
        if server.spec.auto_approves(names.own)
            || (is_conditional && foreign_data(server, local_data).is_none())
        {
            return Permission::AutoApproved;
        }
        match effect {
            Effect::CallsTool(tool)
                if conversation.approves(&Remembered::fingerprint(tool))
                    || Remembered::covers(self.config, tool) =>
            {
                Permission::Remembered
            }
            _ => Permission::Asks,
        }
    }

    /// Succeeds if a server may ask the model this. It goes by the rules for a tool of that server called `sampling`.
    pub async fn approve_sampling(
        &self,
        server: &str,
        arguments: serde_json::Value,
    ) -> Result<(), CallError> {
        let policy = &self.config.options.policy;
        let names = ToolNames {
            server: Some(server),
            ..ToolNames::of_host(SAMPLING)
        };
        if policy.denies(names) {
            return Err(CallError::Denied(SAMPLING.into()));
        }
        if policy.allows(names) {
            return Ok(());
        }
        if !self.reporter.is_attended() {
            self.reporter.warn(format!("{server} wants to ask the model, and there is no terminal to ask you at. Use --allow {server}:{SAMPLING}."));
            return Err(CallError::UNATTENDED);
        }
        let request = ApprovalRequest {
            server: server.into(),
            call: ToolCall { id: String::new(), name: SAMPLING.into(), arguments },
            reason: Some("The server wants to ask your model this, at your cost. It gets the reply, and nothing of the conversation.".into()),
            is_destructive: false,
            waiting: Vec::new(),
            can_remember: false,
        };
        match self
            .reporter
            .ask(|reply| Question::Approve { request, reply })
            .await
        {
            Some(Approval::Once) => Ok(()),
            _ => Err(CallError::Declined),
        }
    }

    /// Somebody else's recording may have a reference to the user's key, copied from one that the user has shared.
    pub fn replays_provider_key(&self, call: &ToolCall) -> bool {
        let keys = || {
            PROVIDERS
                .iter()
                .filter_map(|provider| self.config.key(provider).ok()?)
        };
        self.caller == Caller::Replay
            && keys().any(|key| {
                key.secret.len() >= 8 && call.arguments.to_string().contains(&key.secret)
            })
    }

    /// `--deny read_resource` takes the tool from the model. Only a server's denial stops the user's own `read`.
    fn is_users_own_read(&self, effect: &Effect) -> bool {
        let Effect::ReadsResource { server, .. } = effect else {
            return false;
        };
        self.caller.is_user() && !self.config.options.policy.denies_server(server.name())
    }

    /// The reason for a question about a tool that used to run without one.
    fn why_no_longer_approved(
        &self,
        call: &ToolCall,
        effect: &Effect,
        conversation: &Conversation,
    ) -> Option<String> {
        let server = effect.server()?;
        if server
            .spec
            .auto_approves_until_local_data(names_of(&call.name, effect).own)
            && let Some(source) = foreign_data(server, conversation.history().local_data())
        {
            return Some(format!(
                "The conversation holds local data ({source}), which this call could send out."
            ));
        }
        match effect {
            Effect::CallsTool(tool) if self.caller != Caller::Replay => {
                let change = Remembered::lapse(self.config, tool)?;
                Some(format!("You approved it for always, but {change}."))
            }
            _ => None,
        }
    }

    /// Asks the user about a call whose permission is [`Permission::Asks`]. `waiting` are those after it.
    pub async fn ask(
        &self,
        call: &ToolCall,
        effect: &Effect,
        waiting: Vec<ToolCall>,
        conversation: &mut Conversation,
    ) -> Result<Reach, CallError> {
        let Some(server) = effect.server() else {
            return Ok(Reach::ThisCall);
        };
        let reason = self.why_no_longer_approved(call, effect, conversation);
        if !self.reporter.is_attended() {
            let name = &call.name;
            let reason = reason
                .map(|reason| format!(" {reason}"))
                .unwrap_or_default();
            self.reporter.warn(format!("{name} needs approval, and there is no terminal to ask at. Use --allow {name}.{reason}"));
            return Err(CallError::UNATTENDED);
        }
        let tool = match effect {
            Effect::CallsTool(tool) => Some(tool),
            _ => None,
        };
        let request = ApprovalRequest {
            server: server.name().into(),
            call: call.clone(),
            reason,
            is_destructive: tool.is_some_and(|tool| tool.definition.is_destructive()),
            waiting,
            can_remember: tool.is_some() && self.caller == Caller::Model,
        };
        let approval = self
            .reporter
            .ask(|reply| Question::Approve { request, reply })
            .await;
        match (approval.ok_or(CallError::Declined)?, tool) {
            (Approval::No { reason }, _) => {
                return Err(reason.map_or(CallError::Declined, CallError::DeclinedBecause));
            }
            (Approval::Batch, _) => return Ok(Reach::WaitingCallsToo),
            (Approval::Conversation, Some(tool)) => {
                conversation.approve(Remembered::fingerprint(tool))
            }
            (Approval::Always, Some(tool)) => {
                if let Err(error) = Remembered::add(self.config, tool) {
                    self.reporter
                        .warn(format!("The approval holds only this once: {error:#}"));
                }
            }
            (Approval::Once | Approval::Conversation | Approval::Always, _) => {}
        }
        Ok(Reach::ThisCall)
    }
}

fn names_of<'a>(name: &'a str, effect: &'a Effect) -> ToolNames<'a> {
    match effect {
        Effect::CallsTool(tool) => tool.names(),
        _ => ToolNames {
            server: effect.server().map(|server| server.name()),
            ..ToolNames::of_host(name)
        },
    }
}

/// Only a stdio server's hints are believed, since such a server already runs as the user.
fn is_harmless(effect: &Effect) -> bool {
    match effect {
        Effect::None | Effect::RunsScript | Effect::ReadsSkill => true,
        Effect::CallsTool(tool) => {
            tool.server.spec.is_stdio()
                && tool.definition.is_read_only()
                && !tool.definition.is_open_world()
        }
        // A URI that the model made up can carry anything out. One that the server lists carries nothing.
        Effect::ReadsResource { server, uri } => {
            let offer = server.offer();
            let is_listed = offer.resources.iter().any(|resource| resource.uri == *uri)
                || offer.skills.iter().any(|skill| skill.lists(uri));
            let stays_local =
                server.spec.is_bundled() || offer.tools.iter().all(|tool| !tool.is_open_world());
            is_listed || (server.spec.is_stdio() && stays_local)
        }
    }
}

/// The first of the conversation's local data that did not come from `server` itself.
fn foreign_data<'a>(server: &Server, local_data: &'a [Source]) -> Option<&'a Source> {
    local_data
        .iter()
        .find(|source| !matches!(source, Source::Server(name) if name == server.name()))
}
