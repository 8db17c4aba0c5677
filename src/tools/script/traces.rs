//! The traces that a lost value leaves in a text, such as `NaN` or the digits of a rounded integer.
//!
//! JavaScript has no hook on a template string or on `+`, so a loss there shows only in the text that comes of
//! it. The same words can be honest data. They are taken for that if the script was given them.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::text::pattern;

const MAX_SAFE_INTEGER: f64 = ((1_u64 << 53) - 1) as f64;

/// The traces that stand in a script's own strings, and in the results that it has had.
#[derive(Default)]
pub struct Traces {
    given: HashSet<String>,
}

impl Traces {
    pub fn accept(&mut self, text: &str) {
        self.given.extend(traces_in(text).map(String::from));
    }

    /// The traces in `text` that the script has made itself.
    pub fn unexplained(&self, text: &str) -> Vec<String> {
        let made = traces_in(text).filter(|trace| !self.given.contains(*trace));
        made.map(String::from).collect()
    }
}

fn traces_in(text: &str) -> impl Iterator<Item = &str> {
    static CANDIDATE: LazyLock<Regex> = LazyLock::new(|| {
        let words = r"undefined|NaN|Infinity|Invalid Date|\[object [A-Za-z ]+\]";
        // A fraction is matched whole, so that its digits do not pass for an integer.
        let numbers = r"[1-9](\.[0-9]+)?e\+[0-9]+|([0-9]+\.)?[0-9]{16,}";
        pattern(&format!("{words}|{numbers}"))
    });
    let candidates = CANDIDATE.find_iter(text).map(|found| found.as_str());
    candidates.filter(|candidate| {
        !candidate.starts_with(|c: char| c.is_ascii_digit()) || may_be_rounded(candidate)
    })
}

/// Whether this is how JavaScript writes some number past 2^53, by itself or with `toFixed`.
fn may_be_rounded(written: &str) -> bool {
    let number: f64 = written.parse().unwrap_or_default();
    let forms = if number < 1e21 {
        vec![format!("{number}"), format!("{number:.0}")]
    } else {
        vec![format!("{number:e}").replace('e', "e+")]
    };
    number > MAX_SAFE_INTEGER && forms.iter().any(|form| form == written)
}
