//! What `test` and `replay` found, for a person, as JSON and as JUnit XML.

use std::fmt::Write;

use serde::Serialize;
use serde_json::{Value, json};

use crate::text::foreign::escape_html;

/// The cases of one run, in order.
#[derive(Default)]
pub struct Report(pub Vec<Case>);

/// One thing that was checked.
#[derive(Serialize)]
pub struct Case {
    pub file: String,
    pub name: String,
    pub verdict: Verdict,
    /// Why it failed, or what was measured.
    pub detail: String,
    pub seconds: f64,
}

/// How a case came out.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    /// Something has changed that breaks nothing.
    Note,
    Failed,
}

impl Case {
    /// A case that took no time worth giving.
    pub fn new(
        file: &str,
        name: impl Into<String>,
        verdict: Verdict,
        detail: impl Into<String>,
    ) -> Self {
        Self {
            file: file.into(),
            name: name.into(),
            verdict,
            detail: detail.into(),
            seconds: 0.0,
        }
    }
}

impl Report {
    pub fn count(&self, verdict: Verdict) -> usize {
        self.0.iter().filter(|case| case.verdict == verdict).count()
    }

    pub fn to_json(&self) -> Value {
        json!({"passed": self.count(Verdict::Passed), "failed": self.count(Verdict::Failed), "cases": self.0})
    }

    pub fn to_junit(&self) -> String {
        let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
        for cases in self.0.chunk_by(|a, b| a.file == b.file) {
            let file = escape_html(&cases[0].file);
            let failures = cases
                .iter()
                .filter(|case| case.verdict == Verdict::Failed)
                .count();
            let _ = writeln!(
                xml,
                "  <testsuite name=\"{file}\" tests=\"{}\" failures=\"{failures}\">",
                cases.len()
            );
            for Case {
                name,
                verdict,
                detail,
                seconds,
                ..
            } in cases
            {
                let element = if *verdict == Verdict::Failed {
                    "failure"
                } else {
                    "system-out"
                };
                let _ = writeln!(
                    xml,
                    "    <testcase classname=\"{file}\" name=\"{}\" time=\"{seconds:.3}\"><{element}>{}</{element}></testcase>",
                    escape_html(name),
                    escape_html(detail)
                );
            }
            xml += "  </testsuite>\n";
        }
        xml + "</testsuites>\n"
    }
}

impl std::fmt::Display for Case {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mark = match self.verdict {
            Verdict::Passed => "ok  ",
            Verdict::Note => "note",
            Verdict::Failed => "FAIL",
        };
        write!(f, "{mark} {}", self.name)?;
        self.detail
            .lines()
            .try_for_each(|line| write!(f, "\n{line}"))
    }
}
