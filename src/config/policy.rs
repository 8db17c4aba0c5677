//! The approvals and the denials that a session has been given in advance.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{GivenArguments, Pattern, ToolNames};

/// Rules can be added while the session runs. A clone has its own.
#[derive(Debug, Default)]
pub struct Policy {
    rules: Arc<Mutex<Vec<PolicyRule>>>,
    pub allows_all: bool,
}

/// A pattern, and what holds for the calls that it matches.
#[derive(Clone, Debug)]
pub struct PolicyRule {
    pub ruling: Ruling,
    pub pattern: Pattern,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ruling {
    Allow,
    Deny,
}

impl Clone for Policy {
    fn clone(&self) -> Self {
        Self {
            rules: Mutex::new(self.rules()).into(),
            allows_all: self.allows_all,
        }
    }
}

impl Policy {
    /// The same policy, so that a rule which is added to either holds for both.
    pub fn shared(&self) -> Self {
        Self {
            rules: self.rules.clone(),
            allows_all: self.allows_all,
        }
    }

    pub fn add(&self, ruling: Ruling, patterns: impl IntoIterator<Item = Pattern>) {
        let mut rules = self.rules.lock();
        for pattern in patterns {
            rules.retain(|rule| rule.ruling != ruling || rule.pattern.text != pattern.text);
            rules.push(PolicyRule { ruling, pattern });
        }
    }

    /// Returns the rules that it has taken out.
    pub fn remove(&self, is_meant: impl Fn(&PolicyRule) -> bool) -> Vec<PolicyRule> {
        let mut rules = self.rules.lock();
        rules.extract_if(.., |rule| is_meant(rule)).collect()
    }

    pub fn rules(&self) -> Vec<PolicyRule> {
        self.rules.lock().clone()
    }

    /// Whether a rule of this kind has a pattern that `matches`.
    pub fn has(&self, ruling: Ruling, matches: impl Fn(&Pattern) -> bool) -> bool {
        let is_such = |rule: &PolicyRule| rule.ruling == ruling && matches(&rule.pattern);
        self.rules.lock().iter().any(is_such)
    }

    /// With no arguments, only a rule for all of the tool's calls counts. So it is with [`Self::denies`].
    pub fn allows(&self, tool: ToolNames, given: Option<GivenArguments>) -> bool {
        self.allows_all || self.has(Ruling::Allow, |pattern| pattern.allows(tool, given))
    }

    pub fn denies(&self, tool: ToolNames, given: Option<GivenArguments>) -> bool {
        self.has(Ruling::Deny, |pattern| pattern.denies(tool, given))
    }

    pub fn denies_server(&self, server: &str) -> bool {
        self.has(Ruling::Deny, |pattern| pattern.denies_server(server))
    }
}
