//! The rules and the approvals of a chat, as the user manages them.

use anyhow::{Result, bail, ensure};
use itertools::{Itertools, chain};
use serde_json::{Value, json};

use super::{Chat, Row};
use crate::config::{Config, Pattern, Patterns, PolicyRule, Ruling, ToolNames};
use crate::json::Lenient;
use crate::mcp::Catalog;
use crate::text::suggestion;
use crate::tools::{Lasting, READ_RESOURCE, Remembered, SAMPLING, Toolset};

impl Chat {
    /// They hold for the rest of the session, whichever conversation it goes on with.
    pub async fn add_rules(&mut self, ruling: Ruling, patterns: &str) -> Result<()> {
        let Patterns(patterns) = patterns.parse()?;
        self.wait().await;
        let (tools, reporter) = (self.session.tools(), &self.session.reporter);
        let policy = &tools.options.policy;
        for pattern in patterns {
            let text = &pattern.text;
            reporter.notice(format!("{text} is {} until you leave.", participle(ruling)));
            if ruling == Ruling::Allow && policy.has(Ruling::Deny, |other| other.text == *text) {
                reporter.warn(format!("{text} is also denied, and that counts."));
            }
            policy.add(ruling, [pattern.clone()]);
            if let Some(warning) = why_idle(&PolicyRule { ruling, pattern }, &tools) {
                reporter.warn(warning);
            }
        }
        Ok(())
    }

    /// All that decides on calls in advance.
    pub fn approvals(&self) -> Result<Vec<Row>> {
        let policy = &self.session.options.policy;
        let mut rows = Vec::from_iter(
            policy
                .allows_all
                .then(|| row("*", "allowed, even for keys")),
        );
        for rule in policy.rules() {
            rows.push(row(&rule.pattern.text, participle(rule.ruling)));
        }
        let (catalog, conversation) = (self.host.hub.catalog(), &self.session.conversation);
        let lapsed = lasting_approvals(&catalog).filter(|one| one.has_lapsed_in(conversation));
        let lapsed = lapsed.map(Lasting::name).collect_vec();
        for name in conversation.approved().keys() {
            rows.push(match lapsed.contains(name) {
                true => row(
                    name,
                    "approved for this conversation as it was before a change",
                ),
                false => row(name, "approved for this conversation"),
            });
        }
        for Remembered { server, name, .. } in Remembered::all(&self.config())? {
            rows.push(row(&format!("{server}:{name}"), "always approved"));
        }
        for server in self.enabled_servers() {
            let entry = server.definition.to_entry();
            for key in ["autoApprove", "autoApproveUntilLocalData"] {
                let in_entry =
                    |rule: &Value| row(rule.text(), &format!("{key} of {}", server.name));
                rows.extend(entry[key].items().iter().map(in_entry));
            }
        }
        Ok(rows)
    }

    /// Takes back the rules that are written so, and the approvals of the tool of this name.
    pub fn revoke(&self, name: &str) -> Result<()> {
        let policy = &self.session.options.policy;
        let mut count = policy.remove(|rule| rule.pattern.text == name).len();
        let (catalog, conversation) = (self.host.hub.catalog(), &self.session.conversation);
        let tool = catalog.tool(name).ok();
        let full_name = tool.map(|tool| Lasting::Tool(tool).name());
        // It goes by the names alone, since the server may be down today and back tomorrow.
        let is_meant = |approved: &String| {
            let (server, own) = approved.split_once(':').unwrap_or_default();
            [approved, own, server, &format!("{server}:*")].contains(&name)
                || full_name.as_ref() == Some(approved)
        };
        count += usize::from(
            conversation.change_approved(|all| all.retain(|approved, _| !is_meant(approved))),
        );
        let config: &Config = &self.config();
        if !Remembered::all(config)?.is_empty() {
            count += Remembered::revoke(config, name)?.len();
        }
        if let Some(server) = tool.map(|tool| Lasting::Server(&tool.server))
            && server.holds_in(conversation)
        {
            bail!(
                "{name} still runs unasked, since its whole server is approved. Take back {} to end that.",
                server.name()
            );
        }
        ensure!(
            count > 0,
            "there is no rule or approval {name}. One in a server's entry is changed in its config."
        );
        self.session
            .reporter
            .notice(format!("{name} is taken back."));
        Ok(())
    }

    pub(super) fn warn_of_idle_rules(&self) {
        let tools = self.session.tools();
        for server in self.enabled_servers() {
            for fault in server.faults_in_rules() {
                self.session.reporter.warn(fault);
            }
        }
        for rule in tools.options.policy.rules() {
            if let Some(warning) = why_idle(&rule, &tools) {
                self.session.reporter.warn(warning);
            }
        }
    }
}

/// All that could be approved for a conversation.
fn lasting_approvals(catalog: &Catalog) -> impl Iterator<Item = Lasting<'_>> {
    let servers = catalog.servers().map(|server| Lasting::Server(server));
    servers.chain(catalog.tools.iter().map(Lasting::Tool))
}

fn participle(ruling: Ruling) -> &'static str {
    match ruling {
        Ruling::Allow => "allowed",
        Ruling::Deny => "denied",
    }
}

fn row(name: &str, state: &str) -> Row {
    Row {
        name: name.into(),
        facts: format!("({state})"),
        description: String::new(),
        json: json!({"name": name, "state": state}),
    }
}

/// Why a rule matches nothing, if that is so. It is probably mistyped, and a mistyped denial denies nothing.
fn why_idle(PolicyRule { ruling, pattern }: &PolicyRule, tools: &Toolset) -> Option<String> {
    let is_about = |names: ToolNames| match ruling {
        Ruling::Allow => pattern.may_allow(names),
        Ruling::Deny => pattern.may_deny(names),
    };
    let servers = || tools.catalog.servers().map(|server| server.name());
    let unlisted =
        |server| [READ_RESOURCE, SAMPLING].map(|name| ToolNames::of_server(server, name));
    let names = || chain(tools.names(), servers().flat_map(unlisted));
    let subject = format!("The {} pattern {}", participle(*ruling), pattern.text);
    if !names().any(is_about) {
        let advice = match pattern.tools() {
            server if servers().contains(server) => {
                format!(" '{server}:*' allows all of that server's.")
            }
            meant => suggestion(meant, names().map(|name| name.offered)),
        };
        return Some(format!("{subject} matches no tool.{advice}"));
    }
    let meant = tools
        .catalog
        .tools
        .iter()
        .filter(|tool| is_about(tool.names()));
    let schemas = meant.map(|tool| tool.definition.schema()).collect_vec();
    let name = unknown_argument(pattern, &schemas)?;
    let known = schemas
        .iter()
        .flat_map(|schema| schema["properties"].entries());
    let advice = suggestion(name, known.map(|(name, _)| name));
    Some(format!(
        "{subject} is mistyped: its tool has no argument {name}.{advice}"
    ))
}

fn unknown_argument<'a>(pattern: &'a Pattern, schemas: &[&Value]) -> Option<&'a str> {
    let mut conditions = pattern.conditions.iter();
    let unknown = conditions.find(|one| !schemas.iter().any(|schema| one.is_for(schema)))?;
    (!schemas.is_empty()).then_some(&unknown.name)
}
