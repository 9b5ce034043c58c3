//! Bearer tokens, each with a name and roles.

use anyhow::{Result, anyhow, bail, ensure};
use foldhash::HashMap;
use ring::digest::{SHA256, digest};
use strum::VariantArray;

use crate::format::variant_named;
use crate::value::Text;

const SHORTEST: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, strum::Display, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Ingest,
    Read,
    Approve,
    Nodes,
    Admin,
}

#[derive(Clone)]
pub struct Holder {
    pub name: Text,
    pub roles: Vec<Role>,
}

/// By digest, so that the time of a look-up says nothing of a token.
pub struct Tokens(HashMap<Vec<u8>, Holder>);

impl Role {
    pub fn includes(self, other: Self) -> bool {
        self == other || matches!((self, other), (Self::Admin, _) | (Self::Approve, Self::Read))
    }
}

impl Tokens {
    /// Entries are `name:role:token`, one to a line or with commas between them. An error never
    /// quotes one, as a slip may have put the token in any place.
    pub fn parse(text: &str) -> Result<Self> {
        let mut tokens = Self(HashMap::default());
        for (index, line) in text.lines().enumerate().filter(|(_, line)| !line.trim_start().starts_with('#'))
        {
            for entry in line.split(',').filter(|it| !it.trim().is_empty()) {
                tokens.add(entry).map_err(|cause| anyhow!("line {}: {cause}", index + 1))?;
            }
        }
        Ok(tokens)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn add(&mut self, entry: &str) -> Result<()> {
        let [name, roles, token] = entry.splitn(3, ':').map(str::trim).collect::<Vec<_>>()[..] else {
            bail!("write it as NAME:ROLE:TOKEN");
        };
        let is_quoted = |text: &&str| text.starts_with(['"', '\'']) || text.ends_with(['"', '\'']);
        ensure!(![name, token].iter().any(is_quoted), "write the entry and its token without quotes");
        ensure!(!name.starts_with('#'), "a comment needs a line of its own");
        let has_second_entry =
            Role::VARIANTS.iter().any(|it| token.to_lowercase().contains(&format!(":{it}")));
        ensure!(!has_second_entry, "put a comma or a new line between two entries");
        let Ok(roles) = roles.split('+').map(variant_named).collect() else {
            bail!("a role is ingest, read, approve, nodes or admin, with `+` between several");
        };
        ensure!(!name.is_empty() && !name.contains(char::is_control), "the token needs a name");
        ensure!(
            token.len() >= SHORTEST && token.bytes().all(|it| it.is_ascii_graphic()),
            "a token has at least {SHORTEST} ASCII characters, and no spaces"
        );
        let earlier = self.0.insert(key_of(token), Holder { name: name.into(), roles });
        earlier.map_or(Ok(()), |it| Err(anyhow!("`{}` has the same token", it.name)))
    }

    pub fn holder(&self, token: &str) -> Option<&Holder> {
        self.0.get(&key_of(token))
    }
}

fn key_of(token: &str) -> Vec<u8> {
    digest(&SHA256, token.as_bytes()).as_ref().to_vec()
}
