//! Keeps the beginning and the end of an operation's output.

use std::collections::VecDeque;

/// The size of each of the two parts.
const PART: usize = 32 << 10;

#[derive(Default)]
pub struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    omitted: usize,
}

impl Capture {
    pub fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(PART - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(PART);
        self.tail.drain(..excess);
        self.omitted += excess;
    }

    pub fn into_text(mut self) -> String {
        if self.omitted > 0 {
            self.head.extend(format!("\n[… {} bytes left out …]\n", self.omitted).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}
