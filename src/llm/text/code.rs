//! Telling whether a place in streaming Markdown is inside code, where a tag is only being quoted.

use super::forms::FENCE_LANGUAGES;

/// Follows a text that grows, reading each character once.
#[derive(Default)]
pub struct CodeTracker {
    read: usize,
    line_start: usize,
    /// The character and the length of the fence that opened the present block.
    fence: Option<(char, usize)>,
    /// The length of the run of backticks that opened the present span.
    span: Option<usize>,
    /// Where the language of the present block is named.
    language_at: usize,
    is_program: bool,
}

impl CodeTracker {
    /// Whether the end of `before` is in code. Each call's text must start with that of the call before.
    pub fn is_in_code(&mut self, before: &str) -> bool {
        while let Some(found) = before[self.read..].find(['`', '~', '\n']) {
            let at = self.read + found;
            let mark = char::from(before.as_bytes()[at]);
            if mark == '\n' {
                if self.fence.is_some() && self.language_at > self.line_start {
                    self.is_program = !FENCE_LANGUAGES
                        .contains(&&*before[self.language_at..at].trim().to_lowercase());
                }
                self.read = at + 1;
                self.line_start = self.read;
                self.span = None;
                continue;
            }
            let length = before[at..]
                .chars()
                .take_while(|next| *next == mark)
                .count();
            let starts_line = before[self.line_start..at].trim_start().is_empty();
            self.read = at + length;
            self.note_run(mark, length, starts_line);
        }
        self.read = before.len();
        self.fence.is_some() || self.span.is_some()
    }

    /// Whether the text that was last asked about ends in a block of a language in which no model writes calls.
    pub fn is_in_program(&self) -> bool {
        self.is_program
    }

    fn note_run(&mut self, mark: char, length: usize, starts_line: bool) {
        match (self.fence, self.span) {
            (Some((opener, opened_with)), _)
                if starts_line && mark == opener && length >= opened_with =>
            {
                self.fence = None;
                self.is_program = false;
            }
            (None, None) if starts_line && length >= 3 => {
                self.fence = Some((mark, length));
                self.language_at = self.read;
            }
            (None, None) if mark == '`' => self.span = Some(length),
            (None, Some(opened_with)) if mark == '`' && length == opened_with => self.span = None,
            _ => {}
        }
    }
}

/// What a search for tags in a growing text found.
pub enum Found {
    Tag {
        at: usize,
        tag: &'static str,
    },
    /// There is no tag, and none can start before this place however the text goes on.
    NoneBefore(usize),
}

/// Searches `text` from `from` on. Every tag starts with one of three characters.
pub fn find_tag(text: &str, from: usize, tags: &[&'static str]) -> Found {
    for (offset, _) in text[from..].match_indices(['<', '[', '◁']) {
        let at = from + offset;
        if let Some(tag) = tags.iter().find(|tag| text[at..].starts_with(**tag)) {
            return Found::Tag { at, tag };
        }
        if tags.iter().any(|tag| tag.starts_with(&text[at..])) {
            return Found::NoneBefore(at);
        }
    }
    Found::NoneBefore(text.len())
}
