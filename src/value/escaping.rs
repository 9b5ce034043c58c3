//! Puts a value into a URL, a header, a subject or a chat so that it stays text there.

use core::net::Ipv6Addr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{brief, is_subject_token};

const ESCAPED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// Nobody sees it, and it keeps a chat from reading what is around it as markup.
const BREAK: char = '\u{200b}';

/// Who can have decided a value, from the most trusted to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Provenance {
    Template,
    /// A node's name or address, which no event can write.
    Address,
    Outside,
}

/// A URL, as it is put together from left to right.
#[derive(Default)]
pub struct UrlText(pub String);

impl UrlText {
    pub const HOST_FROM_OUTSIDE: &str = "an event could change the host of this address; before the path, use only inputs, properties and a node's addresses";

    /// Whether what comes next still decides where the request goes.
    pub fn is_in_host(&self) -> bool {
        !self.0.split_once("://").map_or(&*self.0, |it| it.1).contains(['/', '?', '#'])
    }

    pub fn push_value(&mut self, text: &str, provenance: Provenance) -> Result<(), String> {
        let is_host =
            || !text.is_empty() && text.chars().all(|it| it.is_alphanumeric() || ".-_:[]".contains(it));
        match provenance {
            // No escaping keeps a server from reading these as a step to another path.
            _ if !self.is_in_host() && !self.0.contains(['?', '#']) && matches!(text, "" | "." | "..") => {
                return Err(format!("\"{text}\" cannot be a part of a path"));
            }
            _ if !self.is_in_host() => self.0.push_str(&in_url(text)),
            Provenance::Outside => return Err(Self::HOST_FROM_OUTSIDE.to_owned()),
            _ if text.parse::<Ipv6Addr>().is_ok() && !self.0.ends_with('[') => {
                self.0.extend(["[", text, "]"])
            }
            Provenance::Address if !is_host() => {
                return Err(format!("`{}` is no host name or IP address", brief(text)));
            }
            _ => self.0.push_str(text),
        }
        Ok(())
    }
}

pub fn in_url(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED_IN_URLS).to_string()
}

/// Between the quotes of a string.
pub fn in_json(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

pub fn in_header(text: &str) -> String {
    text.chars().map(|it| if it.is_control() { in_url(&it.to_string()) } else { it.to_string() }).collect()
}

/// Subjects that begin with `$` are the server's own.
pub fn in_subject(text: &str) -> Result<String, String> {
    match is_subject_token(text) && !text.starts_with('$') {
        true => Ok(text.to_owned()),
        false => Err(format!("\"{}\" is not one token of a subject, so nothing was sent", brief(text))),
    }
}

/// Mattermost takes the same posts, and also reads `@channel` and Markdown's links.
pub fn in_slack(text: &str) -> String {
    let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    escaped.replace('@', &format!("@{BREAK}")).replace("](", &format!("]{BREAK}("))
}

/// The text of a card's `TextRun` has no markup, but for functions between double braces.
pub fn in_teams(text: &str) -> String {
    text.replace('{', &format!("{{{BREAK}")).replace('<', &format!("<{BREAK}"))
}
