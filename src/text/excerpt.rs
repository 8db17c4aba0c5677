//! The start and the end of some output, in bounded memory however much there is.

use std::collections::VecDeque;
use std::fmt;

use super::byte_size;

/// The first third of what is kept is the start, and the rest is the end, where a failure is usually told.
pub struct Excerpt {
    limit: usize,
    start: Vec<u8>,
    end: VecDeque<u8>,
    left_out: usize,
}

impl Excerpt {
    /// One that keeps at most `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            start: Vec::new(),
            end: VecDeque::new(),
            left_out: 0,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let room = self.limit / 3 - self.start.len();
        let (for_start, for_end) = bytes.split_at(room.min(bytes.len()));
        self.start.extend(for_start);
        self.end.extend(for_end);
        let excess = (self.start.len() + self.end.len()).saturating_sub(self.limit);
        self.end.drain(..excess);
        self.left_out += excess;
    }

    pub fn is_empty(&self) -> bool {
        self.start.is_empty()
    }
}

impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let end = Vec::from(self.end.clone());
        if self.left_out == 0 {
            return f.write_str(&String::from_utf8_lossy(&[&self.start[..], &end].concat()));
        }
        // The cuts fall between words, since a part of a key could not be masked.
        let is_gap = |byte: &u8| byte.is_ascii_whitespace() || b"\",".contains(byte);
        let start = self
            .start
            .iter()
            .rposition(is_gap)
            .map_or(&self.start[..], |gap| &self.start[..gap]);
        let kept_end = end
            .iter()
            .position(is_gap)
            .map_or(&end[..], |gap| &end[gap + 1..]);
        let trimmed = self.start.len() + end.len() - start.len() - kept_end.len();
        let [start, end] = [start, kept_end].map(String::from_utf8_lossy);
        write!(
            f,
            "{start}\n[{} left out here]\n{end}",
            byte_size(self.left_out + trimmed)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_middle_is_left_out() {
        let mut excerpt = Excerpt::new(6);
        excerpt.push("aé".as_bytes());
        assert_eq!(excerpt.to_string(), "aé");
        let mut excerpt = Excerpt::new(6);
        for piece in ["a", "bcdefg", "hij"] {
            excerpt.push(piece.as_bytes());
        }
        assert_eq!(excerpt.to_string(), "ab\n[4 bytes left out here]\nghij");
        let mut excerpt = Excerpt::new(12);
        excerpt.push(b"a secret secret secret b");
        assert_eq!(excerpt.to_string(), "a\n[22 bytes left out here]\nb");
    }
}
