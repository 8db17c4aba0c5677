//! A call's arguments, and its result, each in few enough words for one row.

use itertools::Itertools;
use serde_json::Value;
use textwrap::core::display_width;

use crate::config::Secrets;
use crate::json;
use crate::text::foreign::one_line;
use crate::text::{byte_size, count, prefix};
use crate::ui::screen::Layout;

/// No row is wider, so that a wide terminal or a pipe is as calm as a usual one.
const WIDEST: usize = 160;
/// More of a text than this is never looked at. It is masked before it is cut to a row, so that no secret is cut in two.
const ENOUGH_BYTES: usize = 16_000;
const MOST_ITEMS: usize = 12;

/// Writes the gists for one row.
pub struct Gist<'a> {
    secrets: &'a Secrets,
    columns: usize,
}

impl<'a> Gist<'a> {
    /// For what stands after `lead` in a row.
    pub fn after(lead: &str, layout: Layout, secrets: &'a Secrets) -> Self {
        let width = layout.width.unwrap_or(WIDEST).min(WIDEST);
        let columns = width.saturating_sub(display_width(lead)).max(8);
        Self { secrets, columns }
    }

    /// A short argument such as a path tells more than the start of a long one, so the long ones come last.
    pub fn of_arguments(&self, arguments: &Value) -> String {
        let fields = arguments.as_object().into_iter().flatten();
        let mut fields = fields
            .map(|field| (self.field(field), field.1))
            .collect_vec();
        fields.sort_by_key(|(field, value)| {
            display_width(field) > self.columns / 2 && as_path(value).is_none()
        });
        if let Some((field, value)) = fields.first()
            && let Some(path) = as_path(value)
            && display_width(field) >= self.columns
        {
            return self.end_of(&self.line(path));
        }
        self.fit(&fields.iter().map(|(field, _)| field).join(", "))
    }

    /// The end of a path tells more than its start.
    fn end_of(&self, path: &str) -> String {
        let ends = path
            .rmatch_indices('/')
            .map(|(at, _)| format!("…{}", &path[at..]));
        let fitting = ends
            .chain([path.into()])
            .take_while(|end| display_width(end) < self.columns);
        let name = path.rsplit('/').next().unwrap_or(path);
        fitting.last().unwrap_or_else(|| self.fit(name))
    }

    /// A result that fits is shown, and of any other only the size.
    pub fn of_result(&self, text: &str) -> String {
        let text = text.trim();
        let parsed = json::parse_if_small(prefix(text, ENOUGH_BYTES));
        let (whole, extent) = match &parsed {
            Some(Value::Object(fields)) => {
                let whole = fields.iter().map(|field| self.field(field)).join(", ");
                (whole, count(fields.len(), "field"))
            }
            Some(list @ Value::Array(items)) => (self.value(list), count(items.len(), "item")),
            _ => (self.line(text), count(text.lines().count(), "line")),
        };
        let is_all = parsed.is_some() || !(text.contains('\n') || has_escapes(text));
        match whole.as_str() {
            "" if is_all => "(empty)".into(),
            _ if is_all && display_width(&whole) < self.columns => whole,
            _ => self.fit(&format!("{extent}, {}", byte_size(text.len()))),
        }
    }

    /// Its first line, or the message of one that is JSON.
    pub fn of_error(&self, text: &str) -> String {
        match json::parse_if_small(prefix(text, ENOUGH_BYTES)) {
            Some(error @ Value::Object(_)) => self.of_arguments(&error),
            _ => self.fit(&self.first_line(text)),
        }
    }

    fn field(&self, (name, value): (&String, &Value)) -> String {
        format!("{}: {}", self.line(name), self.value(value))
    }

    fn value(&self, value: &Value) -> String {
        let more = |all: usize| if all > MOST_ITEMS { ", …" } else { "" };
        match value {
            Value::String(text) if text.trim().is_empty() => "\"\"".into(),
            Value::String(text)
                if has_escapes(text)
                    && let Some(inner) = json::parse_if_small(prefix(text, ENOUGH_BYTES)) =>
            {
                self.value(&inner)
            }
            Value::String(text) => self.first_line(text),
            Value::Array(items) => {
                let shown = items
                    .iter()
                    .take(MOST_ITEMS)
                    .map(|item| self.value(item))
                    .join(", ");
                format!("[{shown}{}]", more(items.len()))
            }
            Value::Object(fields) => {
                let shown = fields
                    .iter()
                    .take(MOST_ITEMS)
                    .map(|field| self.field(field))
                    .join(", ");
                format!("{{{shown}{}}}", more(fields.len()))
            }
            other => self.line(&other.to_string()),
        }
    }

    /// With the number of lines, where there are more.
    fn first_line(&self, text: &str) -> String {
        let masked = self.safe(text.trim());
        let first = one_line(masked.lines().next().unwrap_or_default());
        match text.trim().lines().count() {
            0 | 1 => first,
            lines => format!("{first} … ({lines} lines)"),
        }
    }

    fn line(&self, text: &str) -> String {
        one_line(&self.safe(text))
    }

    /// A bare carriage return parts words, so it is not just dropped.
    fn safe(&self, text: &str) -> String {
        let masked = self.secrets.mask(prefix(text, ENOUGH_BYTES));
        self.secrets.mask_and_clean(&masked.replace('\r', " "))
    }

    fn fit(&self, text: &str) -> String {
        let width = Some(self.columns);
        Layout {
            width,
            ..Layout::default()
        }
        .fit(text)
    }
}

/// A URL does not count, since its host tells the most.
fn as_path(value: &Value) -> Option<&str> {
    let text = value.as_str().filter(|text| text.len() < ENOUGH_BYTES)?;
    let is_path =
        text.contains('/') && !text.contains("://") && !text.contains(char::is_whitespace);
    is_path.then_some(text)
}

/// Whether a text holds JSON whose strings would be hard to read.
fn has_escapes(text: &str) -> bool {
    text.contains("\\\"") || (text.contains("\\n") && text.contains('"'))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn gist(secrets: &Secrets, columns: usize) -> Gist<'_> {
        Gist { secrets, columns }
    }

    #[test]
    fn the_short_arguments_come_first_and_nothing_is_escaped() {
        let arguments =
            json!({"content": "A \"fine\" day for it\nand more", "path": "a.md", "tags": ["x", 1]});
        assert_eq!(
            gist(&Secrets::default(), 70).of_arguments(&arguments),
            "path: a.md, tags: [x, 1], content: A \"fine\" day for it … (2 lines)"
        );
    }

    #[test]
    fn a_path_that_does_not_fit_keeps_its_end() {
        let (secrets, arguments) = (Secrets::default(), json!({"path": "my/papers/tides.md"}));
        for (columns, shown) in [
            (25, "path: my/papers/tides.md"),
            (20, "my/papers/tides.md"),
            (12, "…/tides.md"),
            (9, "tides.md"),
        ] {
            assert_eq!(gist(&secrets, columns).of_arguments(&arguments), shown);
        }
    }

    #[test]
    fn a_secret_is_masked_as_a_number_and_in_colours() {
        let secrets = Secrets::default();
        secrets.consider("MY_TOKEN", "MY_TOKEN", "837465019283746");
        let gist = gist(&secrets, 70);
        assert_eq!(
            gist.of_arguments(&json!({"n": 837465019283746_u64})),
            "n: [masked]"
        );
        assert_eq!(
            gist.of_result("key\r8374\x1b[31m6501\x1b[m9283746"),
            "key [masked]"
        );
    }

    #[test]
    fn json_within_an_argument_loses_its_escapes_too() {
        let arguments = json!({"body": json!({"say": "a \"b\""}).to_string()});
        assert_eq!(
            gist(&Secrets::default(), 70).of_arguments(&arguments),
            "body: {say: a \"b\"}"
        );
    }

    #[test]
    fn a_result_is_shown_if_it_fits_and_is_otherwise_measured() {
        let secrets = Secrets::default();
        for (result, shown) in [
            ("Saved.\n", "Saved."),
            ("", "(empty)"),
            ("one\ntwo", "2 lines, 7 bytes"),
            ("{\n \"time\": \"9 \\\"am\\\"\"\n}", "time: 9 \"am\""),
            (&json!(vec![0; 30]).to_string(), "30 items, 61 bytes"),
            (r#"got {"a":"b\nc"}"#, "1 line, 16 bytes"),
        ] {
            assert_eq!(gist(&secrets, 30).of_result(result), shown);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn a_gist_is_one_row_with_no_part_of_a_secret(text in "[a-z/ \n\x1b\"漢]{0,50}", columns in 8..60_usize) {
            let secrets = Secrets::default();
            secrets.consider("MY_TOKEN", "MY_TOKEN", "ZZ12345678abcdef");
            let (gist, text) = (gist(&secrets, columns), format!("{text}ZZ12345678abcdef"));
            for row in [gist.of_arguments(&json!({&text: [text]})), gist.of_result(&text), gist.of_error(&text)] {
                prop_assert!(display_width(&row) < columns && !row.contains(['\n', '\x1b']) && !row.contains("ZZ1"), "{row}");
            }
        }
    }
}
