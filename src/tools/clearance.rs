//! The steps between a call's check and its making: inspecting it, showing it, and settling it with the user.

use anyhow::Context;
use serde_json::{Map, Value};

use super::approval::UsersWord;
use super::executor::{Callee, PendingCall};
use super::{CallError, Caller, Executor, Gate, Permission};
use crate::llm::WantedCall;
use crate::mcp::inspection::Inspection;
use crate::protocol::{Event, ToolCall};

impl Executor {
    fn permission_of(&self, pending: &PendingCall) -> Permission {
        let Ok(callee) = &pending.target else {
            return Permission::Denied;
        };
        match Gate(self).permission(&pending.call, &callee.effect) {
            Permission::Asks if pending.is_approved => Permission::Allowed,
            permission => permission,
        }
    }

    /// As [`Self::permission_of`], once the server has said what the call would do.
    async fn inspected_permission(&self, pending: &mut PendingCall<'_>) -> Permission {
        let unfilled = &self.conversation.unfilled;
        if matches!(&pending.target, Ok(callee) if callee.effect.server().is_some())
            && let Some(placeholder) = unfilled.borrow().find_in(&pending.call.arguments)
        {
            pending.target = Err(CallError::Placeholder(placeholder.into()));
        }
        let permission = self.permission_of(pending);
        let (Ok(callee), false) = (&mut pending.target, permission == Permission::Denied) else {
            return permission;
        };
        let refusal = match self.inspect(&pending.call, &callee.effect).await {
            Err(refusal) => refusal,
            Ok(Inspection {
                failure: Some(failure),
                caution: None,
                ..
            }) if permission == Permission::Asks && self.reporter.is_attended() => {
                CallError::Impossible(failure.into())
            }
            Ok(inspection) => {
                let caution = inspection.caution;
                callee.inspection = inspection;
                let insists = |caution| Gate(self).insists(caution, &pending.call, &callee.effect);
                return if caution.is_some_and(insists) {
                    Permission::Asks
                } else {
                    permission
                };
            }
        };
        pending.target = Err(refusal);
        Permission::Denied
    }

    /// Shows a call, and gets its approval. That may cover the `later` calls of its reply too.
    pub(super) async fn clear<'a>(
        &self,
        mut pending: PendingCall<'a>,
        later: &mut [PendingCall<'_>],
    ) -> Result<(ToolCall, Callee<'a>), CallError> {
        let mut permission = self.inspected_permission(&mut pending).await;
        let approving = &self.conversation.approving;
        let _turn_to_ask = match approving.try_lock() {
            _ if permission != Permission::Asks => None,
            Ok(turn) => Some(turn),
            Err(_) => {
                self.reporter.status("Waiting to ask you");
                let turn = approving.lock().await;
                permission = self.inspected_permission(&mut pending).await;
                Some(turn)
            }
        };
        let PendingCall { call, target, .. } = pending;
        if self.caller == Caller::Model {
            self.announce(call.clone(), permission);
        }
        let callee = target?;
        match permission {
            Permission::Denied => Err(Gate(self).denial(call, &callee.effect)),
            Permission::Asks => Box::pin(self.settle_with_user(call, callee, later)).await,
            _ => Ok((call, callee)),
        }
    }

    /// Asks until the user runs the call, as it is or as they have edited it, or declines it.
    async fn settle_with_user<'a>(
        &self,
        mut call: ToolCall,
        mut callee: Callee<'a>,
        later: &mut [PendingCall<'_>],
    ) -> Result<(ToolCall, Callee<'a>), CallError> {
        let mut waiting: Vec<_> = later.iter_mut().collect();
        waiting.retain(|pending| self.permission_of(pending) == Permission::Asks);
        loop {
            let listed = waiting.iter().map(|pending| pending.call.clone()).collect();
            let asking = Gate(self).ask(call.clone(), &callee.effect, &callee.inspection, listed);
            match asking.await? {
                UsersWord::Run => {}
                UsersWord::RunWaitingToo => {
                    for pending in waiting {
                        pending.is_approved = true;
                    }
                }
                UsersWord::RefuseWaitingToo => {
                    for pending in waiting {
                        pending.target = Err(CallError::Declined(None));
                    }
                    return Err(CallError::Declined(None));
                }
                UsersWord::Edited(arguments) => {
                    match self.edited(&call, &callee, arguments).await {
                        Ok(edited) => (call, callee) = edited,
                        Err(fault) => {
                            self.reporter
                                .warn(format!("Your edit is not used. {fault}"));
                            continue;
                        }
                    }
                    // What the server says of the new arguments, such as a diff, the user has not seen.
                    if callee.inspection.is_worth_showing() {
                        continue;
                    }
                }
            }
            return Ok((call, callee));
        }
    }

    /// A call with other arguments, checked as the model's own were.
    async fn edited<'a>(
        &self,
        call: &ToolCall,
        callee: &Callee<'a>,
        arguments: Map<String, Value>,
    ) -> Result<(ToolCall, Callee<'a>), CallError> {
        let wanted = WantedCall::new(&call.id, &call.name, Ok(arguments));
        let mut pending = self.pending(wanted, callee.tool.context("it has no arguments to edit."));
        let permission = self.inspected_permission(&mut pending).await;
        let callee = pending.target?;
        match permission {
            Permission::Denied => Err(Gate(self).denial(pending.call, &callee.effect)),
            _ => Ok((pending.call, callee)),
        }
    }

    fn announce(
        &self,
        ToolCall {
            id,
            name,
            arguments,
        }: ToolCall,
        permission: Permission,
    ) {
        let tool = self.tools.catalog.offered_as(&name);
        self.reporter.emit(match self.script.clone() {
            Some(script) => Event::ScriptCall {
                script,
                id,
                name,
                arguments,
            },
            None => Event::ToolCall {
                number: self.conversation.history().call_number(&id),
                id,
                name,
                server: tool.map(|tool| tool.server.name().into()),
                arguments,
                auto_approved: permission == Permission::AutoApproved,
                is_asked_about: permission == Permission::Asks && self.reporter.is_attended(),
            },
        });
    }
}
