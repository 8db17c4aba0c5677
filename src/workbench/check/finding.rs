//! One thing that is wrong with a server.

use clap::ValueEnum;
use itertools::Itertools;
use serde::Serialize;

/// A fault, with its place, its consequence and its remedy in the message.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub server: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// The other host that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    pub rule: CheckRule,
    pub severity: Severity,
    pub message: String,
}

/// A kind of fault. docs/testing-a-server.md explains each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum CheckRule {
    Annotations,
    ArrayItems,
    ContractBroken,
    ContractChanged,
    Cursor,
    DanglingRef,
    DefaultMisfit,
    Description,
    DuplicateName,
    Frame,
    HiddenCharacters,
    HostCuts,
    HostDrops,
    HostOffers,
    HostRenames,
    InvalidJson,
    InvalidSchema,
    Lingers,
    ListFailed,
    MissingWrapper,
    NameClash,
    RequiredUnknown,
    RootCombinator,
    RootType,
    Stdout,
    StrayError,
    ToolName,
    Unavailable,
    UndeclaredTools,
    UnreadablePrompt,
    UnreadableResource,
    UnusableTool,
}

/// How much a fault matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// It breaks the specification or a mainstream host.
    Error,
    Warning,
}

/// Gathers the findings about one server, or one of its tools.
pub struct Findings<'a> {
    pub all: &'a mut Vec<Finding>,
    pub server: &'a str,
    pub tool: Option<&'a str>,
}

impl Findings<'_> {
    pub fn error(&mut self, rule: CheckRule, message: impl Into<String>) {
        self.add(rule, Severity::Error, message.into());
    }

    pub fn warn(&mut self, rule: CheckRule, message: impl Into<String>) {
        self.add(rule, Severity::Warning, message.into());
    }

    fn add(&mut self, rule: CheckRule, severity: Severity, message: String) {
        self.all.push(Finding {
            server: self.server.into(),
            tool: self.tool.map(String::from),
            host: None,
            rule,
            severity,
            message,
        });
    }

    /// The same list, for what is about one tool.
    pub fn about<'b>(&'b mut self, tool: Option<&'b str>) -> Findings<'b> {
        Findings {
            all: self.all,
            server: self.server,
            tool,
        }
    }
}

/// The findings, with the repeats of a rule in one server made into one that names their tools.
pub fn folded(findings: &[Finding]) -> Vec<Finding> {
    let kind = |finding: &&Finding| (finding.server.clone(), finding.rule, finding.host.clone());
    let mut groups = findings.iter().into_group_map_by(kind);
    let in_order = findings
        .iter()
        .filter_map(|finding| groups.remove(&kind(&finding)));
    in_order.flat_map(fold).collect()
}

fn fold(group: Vec<&Finding>) -> Vec<Finding> {
    /// So few different messages are worth reading in full.
    const FEW: usize = 3;
    const MOST_NAMED: usize = 8;
    let are_alike = group.iter().map(|finding| &finding.message).all_equal();
    if group.len() == 1 || (!are_alike && group.len() <= FEW) {
        return group.into_iter().cloned().collect();
    }
    let (mut first, others) = (group[0].clone(), &group[1..]);
    let tools = others
        .iter()
        .filter_map(|finding| finding.tool.as_deref())
        .unique()
        .collect_vec();
    let place = match tools.len() {
        0 => String::new(),
        1..=MOST_NAMED => format!(", in {}", tools.join(", ")),
        _ => format!(", in {} and others", tools[..MOST_NAMED].join(", ")),
    };
    first.message += &format!(
        " ({} more of this rule{place}. -v shows each.)",
        others.len()
    );
    vec![first]
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let severity = match self.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
        };
        let rule = self.rule.to_possible_value().unwrap_or_else(|| "".into());
        write!(f, "{severity} [{}] {}", rule.get_name(), self.server)?;
        if let Some(tool) = &self.tool {
            write!(f, " {tool}")?;
        }
        write!(f, ": {}", self.message)
    }
}
