//! The forms that a secret takes inside other text.

use std::fmt::Write;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::json;

/// A result is often JSON inside a string, and sometimes inside two or three.
const MAX_NESTING: usize = 3;
const RESERVED_IN_URL: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

/// The value itself, and each escaped form that differs from it, after what its reference adds to the secret's name.
pub fn of(value: &str) -> Vec<(String, String)> {
    let mut all = vec![(String::new(), value.to_owned())];
    let in_url = utf8_percent_encode(value, RESERVED_IN_URL).to_string();
    if in_url == value {
        return all;
    }
    for _ in 0..MAX_NESTING {
        for (suffix, inner) in all.clone() {
            for (writer, text) in in_json(&inner) {
                if all.iter().all(|(_, known)| *known != text) {
                    all.push((format!("{suffix}/{writer}"), text));
                }
            }
        }
    }
    all.push(("/url".into(), in_url));
    all
}

/// The JSON libraries of Python, PHP and Go each escape more than they must.
fn in_json(text: &str) -> [(&'static str, String); 4] {
    let plain = json::escaped(text);
    let python = with_code_units(&plain, |c| !c.is_ascii());
    let php = python.replace('/', "\\/");
    let go = with_code_units(&plain, |c| "<>&".contains(c));
    [
        ("json", plain),
        ("python", python),
        ("php", php),
        ("go", go),
    ]
}

fn with_code_units(text: &str, is_escaped: impl Fn(char) -> bool) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        if is_escaped(c) {
            for unit in c.encode_utf16(&mut [0; 2]) {
                let _ = write!(escaped, "\\u{unit:04x}");
            }
        } else {
            escaped.push(c);
        }
    }
    escaped
}
