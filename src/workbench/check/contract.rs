//! A snapshot of all that servers offer, and how today's offer differs from it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use itertools::{EitherOrBoth, Itertools};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::finding::{CheckRule, Finding, Findings};
use crate::config::Secrets;
use crate::host::Host;
use crate::json::{self, Lenient};
use crate::mcp::{Prompt, Resource, Server, ServerState};
use crate::platform::files::{self, MIB};
use crate::protocol::Hint;
use crate::workbench::answer::sorted;
use crate::workbench::definitions::{breaking_change, removed_question};

/// The file. Its maps are sorted, so that a server's order of listing changes nothing in it.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Contracts {
    contracts: BTreeMap<String, Contract>,
}

/// What the users of one server can rely on.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Contract {
    instructions: String,
    capabilities: BTreeMap<String, Value>,
    tools: BTreeMap<String, Value>,
    resources: BTreeMap<String, Resource>,
    prompts: BTreeMap<String, Prompt>,
}

impl Contracts {
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display();
        ensure!(
            path.exists(),
            Hint::WriteSnapshot.after(format!("there is no snapshot {name}."))
        );
        let text = files::read_text(path, 64 * MIB)?.intact()?;
        serde_json::from_str(&text).with_context(|| format!("{name} is not a snapshot"))
    }

    /// The contract of a server that is turned off stays as it is.
    pub fn update(mut self, host: &Host, path: &Path) -> Result<()> {
        let mut contracts = BTreeMap::new();
        for server in host.hub.servers() {
            let contract = match server.state() {
                ServerState::Off => self.contracts.remove(server.name()),
                _ => Some(Contract::of(&server, &host.config().secrets)),
            };
            contracts.extend(contract.map(|contract| (server.name().into(), contract)));
        }
        let mut file = serde_json::to_value(Self { contracts })?;
        file.sort_all_objects();
        files::replace(path, format!("{file:#}\n"))
    }

    pub fn compare(mut self, host: &Host, all: &mut Vec<Finding>) {
        let servers = host.hub.servers();
        // A server that is given by its command takes its name from that, so a lone one may have any name.
        let are_alone = servers.len() == 1 && self.contracts.len() == 1;
        for server in servers {
            let recorded = match are_alone {
                true => self.contracts.pop_first().map(|(_, contract)| contract),
                false => self.contracts.remove(server.name()),
            };
            let mut findings = Findings {
                all,
                server: server.name(),
                tool: None,
            };
            match recorded {
                _ if matches!(server.state(), ServerState::Off) || server.problem().is_some() => {}
                Some(old) => old.compare(
                    &Contract::of(&server, &host.config().secrets),
                    &mut findings,
                ),
                None => findings.error(
                    CheckRule::ContractBroken,
                    "The snapshot does not have this server, so nothing of it was compared.",
                ),
            }
        }
        for server in self.contracts.keys() {
            Findings {
                all,
                server,
                tool: None,
            }
            .error(CheckRule::ContractBroken, "The server is gone.");
        }
    }
}

impl Contract {
    /// With its secrets masked, since the file is meant to be shared.
    fn of(server: &Server, secrets: &Secrets) -> Self {
        let offer = server.offer();
        let capabilities = offer.info.capabilities.entries();
        let with_masked_keys = |tool: &Value| {
            let masked = json::map_keys_and_strings(&tool.to_string(), |text| {
                Some(secrets.mask(text).into())
            });
            masked
                .and_then(|json| json.parse().ok())
                .unwrap_or_else(|| tool.clone())
        };
        let contract = Self {
            instructions: offer.info.instructions.clone(),
            capabilities: capabilities
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect(),
            tools: offer
                .tools
                .iter()
                .map(|tool| (tool.name.clone(), with_masked_keys(&tool.json)))
                .collect(),
            resources: offer
                .resources
                .iter()
                .map(|one| (secrets.mask(&one.uri).into(), one.clone()))
                .collect(),
            prompts: offer
                .prompts
                .iter()
                .map(|one| (one.name.clone(), one.clone()))
                .collect(),
        };
        let json = serde_json::to_string(&contract).expect("every key is a string");
        serde_json::from_str(&secrets.mask_json(json)).expect("masking keeps the shape")
    }

    fn compare(&self, new: &Self, findings: &mut Findings) {
        if self.instructions != new.instructions {
            findings.warn(CheckRule::ContractChanged, "Its instructions have changed.");
        }
        for (name, sides) in paired(&self.tools, &new.tools) {
            let harm = |old: &Value, new: &Value| {
                removed_question(old, new).or_else(|| breaking_change(old, new))
            };
            judge("The tool", sides, harm, &mut findings.about(Some(name)));
        }
        for (name, sides) in paired(&self.prompts, &new.prompts) {
            judge(
                &format!("The prompt {name}"),
                sides,
                breaking_change_of_prompt,
                findings,
            );
        }
        for (uri, sides) in paired(&self.resources, &new.resources) {
            judge(&format!("The resource {uri}"), sides, |_, _| None, findings);
        }
        for (name, sides) in paired(&self.capabilities, &new.capabilities) {
            judge(
                &format!("The capability {name}"),
                sides,
                lost_feature,
                findings,
            );
        }
    }
}

/// Each name, with what the old map and the new one have under it.
fn paired<'a, T>(
    old: &'a BTreeMap<String, T>,
    new: &'a BTreeMap<String, T>,
) -> impl Iterator<Item = (&'a String, EitherOrBoth<&'a T>)> {
    let pairs = old.iter().merge_join_by(new, |old, new| old.0.cmp(new.0));
    pairs.map(|pair| {
        (
            pair.clone().reduce(|old, _| old).0,
            pair.map_any(|old| old.1, |new| new.1),
        )
    })
}

/// `harm` says how a change from the old to the new would hurt a user, if it would.
fn judge<T: Serialize>(
    subject: &str,
    sides: EitherOrBoth<&T>,
    harm: fn(&T, &T) -> Option<String>,
    findings: &mut Findings,
) {
    let by_value = |side: &T| serde_json::to_value(side).map(sorted).ok();
    match sides {
        EitherOrBoth::Left(_) => {
            findings.error(CheckRule::ContractBroken, format!("{subject} is gone."))
        }
        EitherOrBoth::Right(_) => {
            findings.warn(CheckRule::ContractChanged, format!("{subject} is new."))
        }
        EitherOrBoth::Both(old, new) if by_value(old) == by_value(new) => {}
        EitherOrBoth::Both(old, new) => match harm(old, new) {
            Some(harm) => findings.error(
                CheckRule::ContractBroken,
                format!("{subject} has changed: {harm}."),
            ),
            None => findings.warn(
                CheckRule::ContractChanged,
                format!("{subject} has changed, in no way that is known to break a caller."),
            ),
        },
    }
}

fn breaking_change_of_prompt(old: &Prompt, new: &Prompt) -> Option<String> {
    let find = |prompt: &Prompt, name: &str| {
        prompt
            .arguments
            .iter()
            .find(|one| one.name == name)
            .map(|one| one.required)
    };
    if let Some(gone) = old
        .arguments
        .iter()
        .find(|one| find(new, &one.name).is_none())
    {
        return Some(format!("its argument {} is gone", gone.name));
    }
    let mut required = new.arguments.iter().filter(|one| one.required);
    let added = required.find(|one| find(old, &one.name) != Some(true))?;
    Some(format!("its argument {} is now required", added.name))
}

fn lost_feature(old: &Value, new: &Value) -> Option<String> {
    let is_on = |feature: &Value| *feature == true || feature.is_object();
    let (name, _) = old
        .entries()
        .find(|(name, feature)| is_on(feature) && !is_on(&new[name]))?;
    Some(format!("it no longer has {name}"))
}
