//! Replacing one stretch of a file, and keeping every other byte.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use itertools::Itertools;
use memchr::memmem;

use crate::platform::files::unix_newlines;

/// A file after an edit.
pub struct Edited {
    pub content: Vec<u8>,
    /// The line at which the match starts.
    pub line: usize,
}

pub fn replace_once(file: &[u8], old: &str, new: &str) -> Result<Edited> {
    match Encoding::for_bom(file) {
        Some((encoding, mark)) if encoding != UTF_8 => {
            let text = encoding.decode_without_bom_handling_and_without_replacement(&file[mark..]);
            let text =
                text.context("The file is damaged UTF-16, so an edit would lose some of it.")?;
            let Edited { content, line } = replace_in_bytes(text.as_bytes(), old, new)?;
            let to_bytes = if encoding == UTF_16BE {
                u16::to_be_bytes
            } else {
                u16::to_le_bytes
            };
            let units = str::from_utf8(&content)?.encode_utf16();
            let content = file[..mark]
                .iter()
                .copied()
                .chain(units.flat_map(to_bytes))
                .collect();
            Ok(Edited { content, line })
        }
        _ if file.contains(&0) => bail!("The file is binary, or UTF-16 without a byte-order mark."),
        // Older encodings agree on ASCII, and nothing says which of them this is.
        _ if str::from_utf8(file).is_err() && !(old.is_ascii() && new.is_ascii()) => {
            bail!("The file is not UTF-8, so old and new may hold only ASCII.")
        }
        _ => replace_in_bytes(file, old, new),
    }
}

fn replace_in_bytes(file: &[u8], old: &str, new: &str) -> Result<Edited> {
    let (old, new) = (unix_newlines(old), unix_newlines(new));
    ensure!(!old.is_empty(), "old is empty. write_file makes a file.");
    ensure!(old != new, "old and new are the same.");
    let plain = with_plain_breaks(file);
    let start = only_match(&plain, old.as_bytes())?;

    // In Shift-JIS and its like, the second byte of a character can be an ASCII one.
    let may_split = start > 0 && !plain[start - 1].is_ascii() && old.starts_with(|c| c >= '0');
    ensure!(
        !may_split || str::from_utf8(file).is_ok(),
        "The file is not UTF-8, and this match may start inside a character. Start old after a space or a line break."
    );

    // What the two have in common stays as it is, which matters where a file mixes its line breaks.
    let (old, new) = (old.as_bytes(), new.as_bytes());
    let same_start = common_length(old.iter(), new.iter());
    let same_end = common_length(
        old[same_start..].iter().rev(),
        new[same_start..].iter().rev(),
    );
    let removed = in_file(file, start + same_start..start + old.len() - same_end);
    let added_lines = new[same_start..new.len() - same_end].split(|byte| *byte == b'\n');
    let added = added_lines
        .collect_vec()
        .join(break_near(file, removed.start));
    Ok(Edited {
        content: [&file[..removed.start], &added, &file[removed.end..]].concat(),
        line: line_at(&plain, start),
    })
}

/// Matches may overlap: `aa` is twice in `aaa`.
fn only_match(text: &[u8], old: &[u8]) -> Result<usize> {
    let Some(first) = memmem::find(text, old) else {
        bail!(
            "old is not in the file. It has to match exactly, spaces and all. Read the file again."
        );
    };
    if let Some(further) = memmem::find(&text[first + 1..], old) {
        let lines = [first, first + 1 + further].map(|start| line_at(text, start));
        bail!(
            "old is in the file more than once, first at lines {} and {}. Give more of the text around it.",
            lines[0],
            lines[1]
        );
    }
    Ok(first)
}

/// The offsets in `file` of its bytes, less the first of each CR LF.
fn plain_offsets(file: &[u8]) -> impl Iterator<Item = usize> {
    (0..file.len()).filter(|at| !file[*at..].starts_with(b"\r\n"))
}

fn with_plain_breaks(file: &[u8]) -> Cow<'_, [u8]> {
    if !file.contains(&b'\r') {
        return file.into();
    }
    let bytes = plain_offsets(file).map(|at| file[at]);
    bytes
        .map(|byte| if byte == b'\r' { b'\n' } else { byte })
        .collect()
}

/// From a range of the text with plain breaks to that of the file.
fn in_file(file: &[u8], range: Range<usize>) -> Range<usize> {
    let after = |count: usize| {
        plain_offsets(file)
            .take(count)
            .last()
            .map_or(0, |at| at + 1)
    };
    after(range.start)..after(range.end)
}

/// The break that ends the line at `offset`, or else the one before it.
fn break_near(file: &[u8], offset: usize) -> &'static [u8] {
    let next = memchr::memchr(b'\n', &file[offset..]).map(|further| offset + further);
    match next.or_else(|| memchr::memrchr(b'\n', file)) {
        Some(at) if file[..at].ends_with(b"\r") => b"\r\n",
        None if file.contains(&b'\r') => b"\r",
        _ => b"\n",
    }
}

fn common_length<'a>(a: impl Iterator<Item = &'a u8>, b: impl Iterator<Item = &'a u8>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).count()
}

fn line_at(text: &[u8], offset: usize) -> usize {
    memchr::memchr_iter(b'\n', &text[..offset]).count() + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(file: &[u8], old: &str, new: &str) -> Vec<u8> {
        replace_once(file, old, new).unwrap().content
    }

    #[test]
    fn every_other_byte_stays() {
        assert_eq!(
            edited(b"\xef\xbb\xbfa\r\nb\r\nc", "a\nb", "x\ny\nz"),
            b"\xef\xbb\xbfx\r\ny\r\nz\r\nc"
        );
        assert_eq!(
            edited(b"a\r\nb\nc\r\n", "a\nb\nc", "a\nb\nd"),
            b"a\r\nb\nd\r\n"
        );
        assert_eq!(edited(b"a\nb", "a\r\nb", "a\r\nc\r\nb"), b"a\nc\nb");
        assert_eq!(edited(b"a\rb", "b", "b\nc"), b"a\rb\rc");
        assert_eq!(
            edited(b"caf\xe9 noir", "noir", "au lait"),
            b"caf\xe9 au lait"
        );
        assert_eq!(
            edited(b"\xff\xfea\0\r\0\n\0", "a\n", "é\n\n"),
            b"\xff\xfe\xe9\0\r\0\n\0\r\0\n\0"
        );
        assert_eq!(edited(b"\xfe\xff\0a", "a", "b"), b"\xfe\xff\0b");
    }

    #[test]
    fn what_is_ambiguous_is_refused() {
        let refusal = |file, old, new| replace_once(file, old, new).err().unwrap().to_string();
        assert!(refusal(b"aaa", "aa", "b").contains("more than once"));
        assert!(refusal(b"a\r\nb a\nb", "a\nb", "c").contains("lines 1 and 2"));
        assert!(refusal(b"caf\xe9 noir", "noir", "crème").contains("only ASCII"));
        assert!(refusal(b"\x95\x5c = 1", "\\", "/").contains("inside a character"));
        assert!(refusal(b"a\0b\0", "a", "c").contains("binary"));
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn an_edit_is_the_same_whichever_break_the_file_has(
            before in "[aé\n]{0,6}",
            old in "[aé\n]{0,3}X[aé\n]{0,3}",
            new in "[aèé\n]{0,6}",
            after in "[aé\n]{0,6}",
            line_break in "\n|\r\n|\r",
        ) {
            let file = |middle: &str| format!("{before}{middle}{after}\n").replace('\n', &line_break);
            assert_eq!(edited(file(&old).as_bytes(), &old, &new), file(&new).as_bytes());
        }
    }
}
