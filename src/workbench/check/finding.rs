//! One thing that is wrong with a server.

use serde::Serialize;

/// A fault, with its place, its consequence and its remedy in the message.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub server: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    pub rule: &'static str,
    pub severity: Severity,
    pub message: String,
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
    pub fn error(&mut self, rule: &'static str, message: impl Into<String>) {
        self.add(rule, Severity::Error, message.into());
    }

    pub fn warn(&mut self, rule: &'static str, message: impl Into<String>) {
        self.add(rule, Severity::Warning, message.into());
    }

    fn add(&mut self, rule: &'static str, severity: Severity, message: String) {
        self.all.push(Finding {
            server: self.server.into(),
            tool: self.tool.map(String::from),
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

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let severity = match self.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
        };
        write!(f, "{severity} [{}] {}", self.rule, self.server)?;
        if let Some(tool) = &self.tool {
            write!(f, " {tool}")?;
        }
        write!(f, ": {}", self.message)
    }
}
