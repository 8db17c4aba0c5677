//! What another host drops, cuts or renames of a server's tools.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::Value;

use super::{Habit, LongName, OtherHost};
use crate::json::Lenient;
use crate::mcp::{Offer, ToolDefinition};
use crate::workbench::check::finding::{CheckRule, Findings};

impl OtherHost {
    pub fn check(&self, offer: &Offer, findings: &mut Findings) {
        let before = findings.all.len();
        if let Some(limit) = self
            .longest_description
            .filter(|limit| offer.info.instructions.chars().count() > *limit)
        {
            findings.warn(
                CheckRule::HostCuts,
                format!("{self} cuts its instructions at {limit} characters. Shorten them."),
            );
        }
        if self.habits.contains(&Habit::ReadsOnlyFirstPage) && offer.tools_on_later_pages > 0 {
            let lost = offer.tools_on_later_pages;
            findings.error(CheckRule::HostDrops, format!("{self} reads only the first page of tools/list, and so misses {lost} of the tools. List them all at once."));
        }
        let server = findings.server;
        let namesakes = offer
            .tools
            .iter()
            .counts_by(|tool| self.replaced_in_names.replace_all(&tool.name, "_"));
        for tool in &offer.tools {
            let mut findings = findings.about(Some(&tool.name));
            if !tool.is_for_app_alone() {
                self.check_tool(server, tool, &mut findings);
            } else if self.habits.contains(&Habit::OffersAppTools) {
                findings.warn(CheckRule::HostOffers, format!("{self} offers it to the model, although it is only for the server's app. Make it safe for a model to call."));
            }
            let renamed = self.replaced_in_names.replace_all(&tool.name, "_");
            if renamed != tool.name {
                let clash = if namesakes[&renamed] > 1 {
                    ", as it does another tool"
                } else {
                    ""
                };
                findings.warn(CheckRule::HostRenames, format!("{self} calls it {renamed}{clash}. Use that name, if your texts mention the tool."));
            }
        }
        for finding in &mut findings.all[before..] {
            finding.host = Some(self.name.clone());
        }
    }

    /// Why its model never sees this tool of `server`, if it does not.
    pub fn why_dropped(&self, server: &str, tool: &Value) -> Option<String> {
        let room = self.room_for_name(server);
        if self.long_name == LongName::Dropped && tool["name"].text().chars().count() > room {
            return Some(format!(
                "{self} drops it, since its name has over {room} characters. Shorten it."
            ));
        }
        let allowed = self.property_names.as_ref()?;
        let (name, _) = tool["inputSchema"]["properties"]
            .entries()
            .find(|(name, _)| !allowed.is_match(name))?;
        Some(format!(
            "{self} drops it for the name of its parameter {name:?}, which has to match {allowed}. Rename that."
        ))
    }

    fn room_for_name(&self, server: &str) -> usize {
        let prefix = self.prefix.replace("{server}", server);
        self.longest_name.saturating_sub(prefix.chars().count())
    }

    fn check_tool(&self, server: &str, tool: &ToolDefinition, findings: &mut Findings) {
        if let Some(reason) = self.why_dropped(server, &tool.json) {
            return findings.error(CheckRule::HostDrops, reason);
        }
        let room = self.room_for_name(server);
        if tool.name.chars().count() > room {
            findings.warn(
                CheckRule::HostRenames,
                format!("{self} cuts its name, which has over {room} characters. Shorten it."),
            );
        }
        let mut cuts = |what: String| findings.warn(CheckRule::HostCuts, format!("{self} {what}"));
        if let Some(limit) = self
            .longest_description
            .filter(|limit| tool.description().chars().count() > *limit)
        {
            cuts(format!(
                "cuts its description at {limit} characters. Shorten it."
            ));
        }
        let combinator = ["anyOf", "oneOf", "allOf"]
            .into_iter()
            .find(|key| tool.schema().get(key).is_some());
        if let Some(key) =
            combinator.filter(|_| self.habits.contains(&Habit::FlattensRootCombinators))
        {
            cuts(format!(
                "flattens the {key} at the top of its inputSchema into a note. Make it one object."
            ));
        }
        let (mut kept, mut removed) = (tool.schema().clone(), BTreeSet::new());
        self.remove_keywords(&mut kept, &mut removed);
        if !removed.is_empty() {
            cuts(format!(
                "removes {} from its inputSchema. Say in the descriptions what the model has to know.",
                removed.iter().join(", ")
            ));
        }
        if let Some(limit) = self
            .largest_described_schema
            .filter(|limit| kept.to_string().len() > *limit)
        {
            cuts(format!(
                "removes the descriptions of its parameters, since its inputSchema has over {limit} bytes. Shorten it."
            ));
        }
    }

    fn remove_keywords<'a>(&'a self, schema: &mut Value, removed: &mut BTreeSet<&'a str>) {
        let Some(fields) = schema
            .as_object_mut()
            .filter(|_| !self.removed_keywords.is_empty())
        else {
            return;
        };
        for keyword in &self.removed_keywords {
            if fields
                .remove(keyword)
                .is_some_and(|value| !is_generated(&value))
            {
                removed.insert(keyword);
            }
        }
        for (key, value) in fields {
            let parts = match (key.as_str(), value) {
                ("properties" | "$defs" | "definitions", Value::Object(parts)) => {
                    parts.values_mut().collect()
                }
                ("anyOf" | "oneOf" | "allOf", Value::Array(parts)) => parts.iter_mut().collect(),
                ("items" | "additionalProperties", part) => vec![part],
                _ => Vec::new(),
            };
            for part in parts {
                self.remove_keywords(part, removed);
            }
        }
    }
}

/// Generators write a null default for whatever is optional, and JavaScript's own bounds for any integer.
fn is_generated(value: &Value) -> bool {
    const LARGEST_INTEGER: u64 = (1 << 53) - 1;
    value.is_null() || value.as_i64().map(i64::unsigned_abs) == Some(LARGEST_INTEGER)
}
