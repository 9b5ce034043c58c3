//! Builds the tree from parser events, with no recursion: aliases, merge keys, duplicate keys.

use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};
use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, Tag};

use super::lookalikes::misplaced_space;
use super::{Kind, Node};
use crate::tosca::diagnostics::{Problems, Severity, Span};
use crate::value::Text;

const MAX_DEPTH: usize = 64;
/// What all aliases of a file may add up to, counted as nodes and as 32-byte runs of text.
const MAX_ALIASED: usize = 2_000_000;

/// About what one takes once it has become a value.
const BYTES_OF_A_NODE: usize = 64;
/// YAML's own tags that change nothing here, where the place of a value decides its type.
const HARMLESS_TAGS: [&str; 10] =
    ["str", "int", "float", "bool", "null", "timestamp", "seq", "map", "omap", "merge"];

/// `None` when the text is not one YAML document; the cause is then among the problems.
pub fn parse(text: &str, file: u32, problems: &mut Problems) -> Option<Node> {
    let mut builder = Builder {
        text,
        problems,
        line_starts: OnceCell::new(),
        open: Vec::new(),
        anchors: HashMap::default(),
        words: HashSet::default(),
        aliased: 0,
        last_end: 0,
        root: None,
    };
    let offset = |marker: &granit_parser::Marker| marker.byte_offset().unwrap_or(0) as u32;
    for event in Parser::new_from_str(text) {
        let step = match event {
            Ok((event, at)) => {
                let span = Span { file, start: offset(&at.start), end: offset(&at.end) };
                builder.take(event, span).map_err(|message| (span, message))
            }
            Err(error) => {
                let start = offset(error.marker());
                // The parser stumbles only a line after such a character.
                let lookalike = misplaced_space(near(text, builder.last_end, start))
                    .map(|(at, cause)| (builder.last_end + at as u32, cause));
                let (start, message) = match (error.kind(), lookalike) {
                    (ErrorKind::RecursionLimitExceeded, _) => (start, too_deep()),
                    (_, Some(lookalike)) => lookalike,
                    _ => (start, format!("invalid YAML: {}", error.info())),
                };
                Err((Span { file, start, end: start }, message))
            }
        };
        if let Err((span, message)) = step {
            builder.problems.error(span, message);
            return None;
        }
    }
    Some(builder.root.unwrap_or(Node { span: Span { file, start: 0, end: 0 }, kind: Kind::Null }))
}

/// From the last thing that was read to the end of the line that `place` is in.
fn near(text: &str, last_end: u32, place: u32) -> &str {
    let end = text
        .get(place as usize..)
        .and_then(|rest| rest.find('\n'))
        .map_or(text.len(), |it| place as usize + it);
    text.get(last_end as usize..end).unwrap_or_default()
}

fn too_deep() -> String {
    format!("nested deeper than the limit of {MAX_DEPTH} levels")
}

/// How much a node holds once its aliases are expanded.
#[derive(Clone, Copy)]
struct Extent {
    size: usize,
    depth: usize,
}

struct Collection {
    span: Span,
    anchor: usize,
    is_map: bool,
    children: Vec<Node>,
    extent: Extent,
}

struct Builder<'a> {
    text: &'a str,
    problems: &'a mut Problems,
    line_starts: OnceCell<Vec<usize>>,
    open: Vec<Collection>,
    anchors: HashMap<usize, (Node, Extent)>,
    /// A large template repeats a few keys and type names, which are then stored once.
    words: HashSet<Text>,
    aliased: usize,
    /// Where the last scalar ends.
    last_end: u32,
    root: Option<Node>,
}

impl Builder<'_> {
    fn take(&mut self, event: Event<'_>, span: Span) -> Result<(), String> {
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_plain = matches!(style, ScalarStyle::Plain { .. });
                let is_string = tag.as_ref().is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let is_negation = is_plain && tag.as_ref().is_some_and(|tag| tag.to_string() == "!");
                self.check_tag(tag.as_deref(), span);
                self.last_end = span.end;
                if let Some((_, cause)) =
                    (is_plain && !value.is_ascii()).then(|| misplaced_space(&value)).flatten()
                {
                    self.problems.ambiguous(span, cause);
                }
                let kind = match &*value {
                    // A stored template is not refused, and must not go on meaning the opposite.
                    text if is_negation && text.parse::<f64>().is_err() => {
                        Kind::Plain(self.word(&format!("! {text}")))
                    }
                    text if !is_plain || is_string => Kind::Quoted(self.word(text)),
                    "" | "~" | "null" | "Null" | "NULL" => Kind::Null,
                    text => Kind::Plain(self.word(text)),
                };
                self.attach(Node { span, kind }, Extent { size: 1 + value.len() / 32, depth: 0 }, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let anchored = self.anchors.get(&anchor_id).cloned();
                let (node, extent) = anchored.ok_or("this alias stands inside its own anchor")?;
                self.aliased += extent.size;
                if self.aliased > MAX_ALIASED {
                    return Err(format!("aliases expand past the limit of {MAX_ALIASED} nodes"));
                }
                self.problems.spend(extent.size * BYTES_OF_A_NODE, span);
                if self.problems.is_over_budget() {
                    return self.attach(Node { span, kind: Kind::Null }, Extent { size: 1, depth: 0 }, 0);
                }
                self.attach(Node { span, ..node }, extent, 0)
            }
            Event::SequenceStart { anchor_id, tag, .. } => {
                self.check_tag(tag.as_deref(), span);
                self.begin(span, anchor_id, false)
            }
            Event::MappingStart { anchor_id, tag, .. } => {
                self.check_tag(tag.as_deref(), span);
                self.begin(span, anchor_id, true)
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => self.end(span),
            _ => Ok(()),
        }
    }

    /// The message does not repeat the tag, which may be a password.
    fn check_tag(&mut self, tag: Option<&Tag>, span: Span) {
        let is_harmless = |tag: &Tag| {
            HARMLESS_TAGS.iter().any(|it| {
                tag.to_string() == format!("tag:yaml.org,2002:{it}") || tag.is_yaml_core_schema_tag(it)
            })
        };
        if tag.is_none_or(is_harmless) {
            return;
        }
        let before = self.text.get(self.last_end as usize..span.start as usize);
        let start = before.and_then(|it| it.find('!')).map_or(span.start, |at| self.last_end + at as u32);
        self.problems.ambiguous(
            Span { start, end: span.end.max(start), ..span },
            "YAML takes a `!` here for a tag, and no tag is followed; put the whole value in quotes",
        );
    }

    fn word(&mut self, text: &str) -> Text {
        self.words.get(text).cloned().unwrap_or_else(|| {
            let word = Text::from(text);
            self.words.insert(word.clone());
            word
        })
    }

    fn check_depth(&self, more: usize) -> Result<(), String> {
        if self.open.len() + more > MAX_DEPTH {
            return Err(too_deep());
        }
        Ok(())
    }

    fn begin(&mut self, span: Span, anchor: usize, is_map: bool) -> Result<(), String> {
        self.check_depth(1)?;
        let extent = Extent { size: 1, depth: 1 };
        self.open.push(Collection { span, anchor, is_map, children: Vec::new(), extent });
        Ok(())
    }

    fn end(&mut self, closing: Span) -> Result<(), String> {
        let Some(done) = self.open.pop() else { return Ok(()) };
        // A block collection's closing event lies at whatever follows it, not at its own end.
        let is_flow =
            self.text.get(done.span.start as usize..).is_some_and(|rest| rest.starts_with(['[', '{']));
        let last = done.children.iter().map(|child| child.span.end).max().unwrap_or(done.span.end);
        let span = Span { end: if is_flow { closing.end.max(last) } else { last }, ..done.span };
        let kind = if done.is_map {
            Kind::Map(self.pairs(done.children).into())
        } else {
            Kind::List(done.children.into())
        };
        self.attach(Node { span, kind }, done.extent, done.anchor)
    }

    fn attach(&mut self, node: Node, extent: Extent, anchor: usize) -> Result<(), String> {
        self.check_depth(extent.depth)?;
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), extent));
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.extent.size += extent.size;
                parent.extent.depth = parent.extent.depth.max(extent.depth + 1);
                parent.children.push(node);
            }
            None if node.is_null() => {}
            None if self.root.is_some() => return Err("a file holds only one YAML document".into()),
            None => self.root = Some(node),
        }
        Ok(())
    }

    fn pairs(&mut self, children: Vec<Node>) -> Vec<(Node, Node)> {
        let mut pairs = Vec::with_capacity(children.len() / 2);
        let mut merged = Vec::new();
        let mut seen: HashMap<Text, Span> = HashMap::default();
        let mut children = children.into_iter();
        while let (Some(key), Some(value)) = (children.next(), children.next()) {
            if matches!(&key.kind, Kind::Plain(text) if &**text == "<<") {
                merged.push(value);
            } else if let Some(name) = key.text()
                && let Some(first) = seen.insert(name.clone(), key.span)
            {
                let first = self.line(first);
                let again = self.line(key.span);
                let message = format!("duplicate key `{name}`, on lines {first} and {again}");
                self.problems.report(self.severity_of_duplicate(), key.span, message);
            } else {
                pairs.push((key, value));
            }
        }
        for source in merged.iter().flat_map(|value| value.items().unwrap_or(std::slice::from_ref(value))) {
            let Some(inherited) = source.pairs() else {
                self.problems.error(source.span, "`<<` merges a map, or a list of maps");
                continue;
            };
            let is_new = |(key, _): &&(Node, Node)| {
                key.text().is_none_or(|name| seen.insert(name.clone(), key.span).is_none())
            };
            pairs.extend(inherited.iter().filter(is_new).cloned());
        }
        pairs
    }

    /// The notes at the top of a file change nothing, and published files repeat keys there.
    fn severity_of_duplicate(&self) -> Severity {
        let section = match self.open.as_slice() {
            [root] => root.children.last().and_then(Node::text),
            _ => None,
        };
        if section.is_some_and(|name| &**name == "metadata") { Severity::Warning } else { Severity::Error }
    }

    fn line(&self, span: Span) -> usize {
        let starts =
            self.line_starts.get_or_init(|| codespan_reporting::files::line_starts(self.text).collect());
        starts.partition_point(|start| *start <= span.start as usize)
    }
}
