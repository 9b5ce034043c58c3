//! Where each character of a YAML string stands in its file.

use crate::tosca::diagnostics::Span;
use crate::tosca::yaml::{Kind, Node};

#[derive(Clone, Copy)]
pub struct Within<'a> {
    pub positions: &'a Positions,
    /// Where the expression begins in the string.
    pub offset: usize,
}

impl Within<'_> {
    pub fn span(&self, start: usize, end: usize) -> Span {
        self.positions.span(self.offset + start, self.offset + end)
    }
}

pub struct Positions {
    whole: Span,
    /// The offsets, in the string and in the file, at which their distance changes.
    shifts: Vec<(u32, u32)>,
}

impl Positions {
    /// Quotes, escapes and folding only add characters, so the rest are found in their order.
    pub fn of(node: &Node, source: &str) -> Self {
        let whole = node.span;
        let written = source.get(whole.start as usize..whole.end as usize).unwrap_or_default();
        let opening = usize::from(matches!(node.kind, Kind::Quoted(_)) && written.starts_with(['"', '\'']));
        let mut rest = written.char_indices().skip(opening);
        let mut shifts: Vec<(u32, u32)> = Vec::new();
        for (offset, character) in
            node.text().map_or("", |text| text).char_indices().filter(|it| !it.1.is_whitespace())
        {
            let Some((found, _)) = rest.find(|it| it.1 == character) else {
                return Self { whole, shifts: Vec::new() };
            };
            let offset = offset as u32;
            let found = whole.start + found as u32;
            if shifts.last().is_none_or(|last| last.1 + (offset - last.0) != found) {
                shifts.push((offset, found));
            }
        }
        Self { whole, shifts }
    }

    /// The whole string, when it stands elsewhere, as behind an alias.
    pub fn span(&self, start: usize, end: usize) -> Span {
        let place = |offset: usize| {
            let before = self.shifts.partition_point(|shift| shift.0 as usize <= offset);
            let (from, to) = self.shifts.get(before.saturating_sub(1))?;
            Some((to + (offset as u32).saturating_sub(*from)).min(self.whole.end))
        };
        let end = if end > start { place(end - 1).map(|last| last + 1) } else { place(start) };
        place(start).zip(end).map_or(self.whole, |(start, end)| Span {
            start,
            end: end.max(start),
            ..self.whole
        })
    }
}
