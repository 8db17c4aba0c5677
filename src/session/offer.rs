//! Which tools the model is offered: all of them while they fit, and otherwise those that it has found.

use std::sync::Arc;

use itertools::Itertools;

use super::estimate::tool_tokens;
use crate::config::{CallStyle, LocalSkills, Offering, Profile, ToolNames};
use crate::conversation::{Briefing, History};
use crate::mcp::{Catalog, CatalogTool};
use crate::protocol::ToolSpec;
use crate::tools::{BUILTINS, Situation, Tool, Toolset};

/// Definitions that are no larger than this are not worth a round of searching.
const SMALL_CATALOG: usize = 16_000;

/// Makes the offers of one conversation. Adapting schemas is slow, so it keeps the latest.
#[derive(Default)]
pub struct ToolOffer {
    latest: Option<Latest>,
}

struct Latest {
    catalog: Arc<Catalog>,
    skills: Arc<LocalSkills>,
    inputs: Inputs,
    offered: Offered,
}

/// The tools of one request.
#[derive(Clone)]
pub struct Offered {
    pub tools: Arc<[ToolSpec]>,
    /// Whether `find_tools` stands in for the catalog.
    pub is_searching: bool,
    limits: Limits,
}

impl Offered {
    /// Whether a limit has been lifted since the `earlier` offer, as one for a single request is.
    pub fn is_freer_than(&self, earlier: &Self) -> bool {
        let window = |offer: &Self| offer.limits.window.unwrap_or(usize::MAX);
        window(self) > window(earlier) || self.limits.in_request > earlier.limits.in_request
    }

    /// Whether the tools that the model has been `told` of can all stay, now that the limits are these.
    pub fn has_room_for(&self, told: &Briefing) -> bool {
        let of_servers = |tools: &[ToolSpec]| {
            let is_ours = |tool: &&ToolSpec| BUILTINS.iter().any(|ours| ours.name() == tool.name);
            tools
                .iter()
                .filter(|tool| !is_ours(tool))
                .cloned()
                .collect_vec()
                .into_iter()
        };
        let (all, first) = (of_servers(&told.tools), told.first_tools());
        let was_too_much = || self.limits.all_that_fit(of_servers(first)).is_none();
        all.len() == self.limits.latest_that_fit(all).len()
            && (told.is_searching || !self.is_searching || !was_too_much())
    }
}

/// All that an offer depends on, besides the catalog and the skills.
#[derive(PartialEq)]
struct Inputs {
    limits: Limits,
    found: Vec<String>,
    has_cut_results: bool,
    has_loaded_skills: bool,
    has_stopped_helpers: bool,
    call_style: CallStyle,
}

#[derive(Clone, Copy, PartialEq)]
struct Limits {
    /// Past this many tools, the model searches.
    without_search: usize,
    /// The most servers' tools in one request.
    in_request: usize,
    window: Option<usize>,
}

impl ToolOffer {
    pub fn choose(&mut self, tools: &Toolset, history: &History, profile: &Profile) -> Offered {
        let options = &tools.options;
        let skills = tools.config.local_skills();
        let in_request = profile.max_tools.saturating_sub(BUILTINS.len()).max(1);
        let inputs = Inputs {
            limits: Limits {
                without_search: options.turn.max_tools.min(in_request),
                in_request,
                window: profile.window,
            },
            found: history.found_tools().to_vec(),
            has_cut_results: history.has_cut_results(),
            has_loaded_skills: !history.loaded_skills().is_empty(),
            has_stopped_helpers: history.has_stopped_helpers(),
            call_style: profile.tool_calls,
        };
        if let Some(latest) = &self.latest
            && Arc::ptr_eq(&latest.catalog, &tools.catalog)
            && Arc::ptr_eq(&latest.skills, &skills)
            && latest.inputs == inputs
        {
            return latest.offered.clone();
        }
        let offered = make_offer(tools, &inputs);
        self.latest = Some(Latest {
            catalog: tools.catalog.clone(),
            skills,
            inputs,
            offered: offered.clone(),
        });
        offered
    }
}

fn make_offer(tools: &Toolset, inputs: &Inputs) -> Offered {
    let (catalog, options) = (&tools.catalog, &tools.options);
    let spec = |tool: &CatalogTool| tool.spec(tools);
    let all = inputs.limits.all_that_fit(catalog.tools.iter().map(spec));
    // Code inside a call that is written as text is more than such a model can quote.
    let would_gain =
        (all.is_none() || inputs.has_cut_results) && inputs.call_style == CallStyle::Native;
    let has_use_for_helpers = inputs.has_cut_results
        || inputs.has_stopped_helpers
        || !tools.config.agents().all.is_empty();
    let situation = Situation {
        is_searching: all.is_none(),
        has_cut_results: inputs.has_cut_results,
        has_loaded_skills: inputs.has_loaded_skills,
        wants_scripts: would_gain || options.turn.scripts == Offering::Always,
        wants_helpers: has_use_for_helpers || options.turn.delegate == Offering::Always,
    };
    let found = inputs
        .found
        .iter()
        .filter_map(|name| catalog.tool(name).ok());
    let mut offered = all.unwrap_or_else(|| inputs.limits.latest_that_fit(found.map(spec)));

    let is_denied = |name| options.policy.denies(ToolNames::of_host(name), None);
    let useful = tools
        .builtins()
        .filter(|tool| tool.is_of_use(situation, tools) && !is_denied(tool.name()));
    offered.extend(useful.map(|tool| tool.spec(tools)));
    Offered {
        tools: offered.into(),
        is_searching: situation.is_searching,
        limits: inputs.limits,
    }
}

impl Limits {
    /// Tools may take half of the window. One alone is offered whatever its size.
    fn has_room_for(&self, count: usize, tokens: usize) -> bool {
        count < 2 || self.window.is_none_or(|window| tokens <= window / 2)
    }

    /// All of the tools, or `None` if they are too many or too large.
    fn all_that_fit(
        &self,
        tools: impl ExactSizeIterator<Item = ToolSpec>,
    ) -> Option<Vec<ToolSpec>> {
        let all: Vec<ToolSpec> = (tools.len() <= self.without_search).then(|| tools.collect())?;
        let Some(window) = self.window else {
            return Some(all);
        };
        let tokens: usize = all.iter().map(tool_tokens).sum();
        let bytes = |tool: &ToolSpec| tool.description.len() + tool.schema.to_string().len();
        let is_large = || all.iter().map(bytes).sum::<usize>() > SMALL_CATALOG;
        let is_costly = all.len() > 1 && tokens > window / 10 && is_large();
        (!is_costly && self.has_room_for(all.len(), tokens)).then_some(all)
    }

    /// The tools that were found longest ago give way. They go a quarter at a time, since each going rewrites the front.
    fn latest_that_fit(&self, found: impl Iterator<Item = ToolSpec>) -> Vec<ToolSpec> {
        let found = found.collect_vec();
        let excess = found.len().saturating_sub(self.in_request);
        let dropped = excess.next_multiple_of((self.in_request / 4).max(1));
        let mut kept = Vec::new();
        let mut tokens = 0;
        for tool in found.into_iter().skip(dropped).rev() {
            tokens += tool_tokens(&tool);
            if !self.has_room_for(kept.len() + 1, tokens) {
                break;
            }
            kept.push(tool);
        }
        kept.reverse();
        kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each is about 120 tokens.
    fn tools(count: usize) -> impl ExactSizeIterator<Item = ToolSpec> + DoubleEndedIterator {
        (0..count).map(|n| ToolSpec {
            name: n.to_string(),
            description: "word ".repeat(80),
            schema: ().into(),
        })
    }

    const LIMITS: Limits = Limits {
        without_search: 4,
        in_request: 6,
        window: None,
    };

    #[test]
    fn tools_give_way_in_batches() {
        let limits = Limits {
            in_request: 8,
            ..LIMITS
        };
        let kept = [8, 9, 10, 11].map(|found| limits.latest_that_fit(tools(found)).len());
        assert_eq!(kept, [8, 7, 8, 7]);
    }

    #[test]
    fn searching_starts_past_the_count_or_past_half_of_the_window() {
        assert_eq!(LIMITS.all_that_fit(tools(4)).map(|all| all.len()), Some(4));
        assert_eq!(LIMITS.all_that_fit(tools(5)), None);
        assert_eq!(
            Limits {
                window: Some(500),
                ..LIMITS
            }
            .all_that_fit(tools(3)),
            None
        );
        assert!(
            Limits {
                window: Some(10),
                ..LIMITS
            }
            .all_that_fit(tools(1))
            .is_some()
        );
    }

    #[test]
    fn searching_starts_past_both_a_tenth_of_the_window_and_16_kb() {
        let fits = |count, window| {
            Limits {
                without_search: 64,
                window: Some(window),
                ..LIMITS
            }
            .all_that_fit(tools(count))
            .is_some()
        };
        assert!(fits(30, 20_000) && fits(50, 100_000));
        assert!(!fits(50, 20_000));
    }

    #[test]
    fn the_tools_found_first_give_way_first() {
        let names = |limits: Limits| {
            limits
                .latest_that_fit(tools(9))
                .into_iter()
                .map(|tool| tool.name)
                .collect::<String>()
        };
        assert_eq!(names(LIMITS), "345678");
        assert_eq!(
            names(Limits {
                window: Some(500),
                ..LIMITS
            }),
            "78"
        );
    }
}
