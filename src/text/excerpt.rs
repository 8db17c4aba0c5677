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
        let mut bytes = self.start.clone();
        if self.left_out > 0 {
            let note = format!("\n[{} left out here]\n", byte_size(self.left_out));
            bytes.extend(note.as_bytes());
        }
        bytes.extend(&self.end);
        f.write_str(&String::from_utf8_lossy(&bytes))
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
    }
}
