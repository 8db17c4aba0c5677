//! What `test` and `replay` found, for a person, as JSON and as JUnit XML.

use serde::Serialize;
use serde_json::{Value, json};

use crate::host::Host;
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
    pub fn new(file: &str, name: &str, verdict: Verdict, detail: &str) -> Self {
        Self {
            file: file.into(),
            name: name.into(),
            verdict,
            detail: detail.into(),
            seconds: 0.0,
        }
    }

    pub fn has_failed(&self) -> bool {
        self.verdict == Verdict::Failed
    }
}

impl Report {
    /// Adds a failure if an official client would have refused a frame that no case has answered for.
    pub fn add_refused_frames(&mut self, host: &Host) {
        if let Some(faults) = host.take_refused_frames() {
            let faults = host.config().secrets.mask(&faults).into_owned();
            self.0.push(Case::new(
                "servers",
                "the official clients take every frame",
                Verdict::Failed,
                &faults,
            ));
        }
    }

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
            let tests = cases.len();
            let failures = cases.iter().filter(|case| case.has_failed()).count();
            xml += &format!(
                "  <testsuite name=\"{file}\" tests=\"{tests}\" failures=\"{failures}\">\n"
            );
            for case in cases {
                let (name, detail) = (escape_html(&case.name), escape_html(&case.detail));
                let element = match case.verdict {
                    Verdict::Failed => "failure",
                    _ => "system-out",
                };
                xml += &format!(
                    "    <testcase classname=\"{file}\" name=\"{name}\" time=\"{:.3}\"><{element}>{detail}</{element}></testcase>\n",
                    case.seconds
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
        let mut lines = self.detail.lines();
        lines.try_for_each(|line| write!(f, "\n{line}"))
    }
}
