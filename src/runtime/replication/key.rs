//! The key that encrypts and authenticates all that a cluster keeps in NATS or sends through it.
//!
//! Each message is sealed with AES-256-GCM under a key of its own, which HKDF-SHA256 derives from the
//! cluster's key and a random salt. So no nonce is ever used twice, however many messages there are.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use ring::rand::{SecureRandom, SystemRandom};
use ring::{hkdf, hmac};

const SHORTEST: usize = 32;
/// A sealed message begins with this, the key's id and the salt. Its last byte is the format.
const MAGIC: &[u8] = b"CUE\x02";
const ID_BYTES: usize = 8;
const SALT_BYTES: usize = 32;
const HEAD_BYTES: usize = MAGIC.len() + ID_BYTES + SALT_BYTES;
/// How much longer a message is once it is sealed.
pub const OVERHEAD: usize = HEAD_BYTES + ring::aead::MAX_TAG_LEN;

/// The first key seals, and each of them opens.
#[derive(Clone)]
pub struct ClusterKey(Arc<[Key]>);

struct Key {
    id: [u8; ID_BYTES],
    secret: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unopened {
    /// It was never sealed, has been changed, or was sealed for another place.
    Forged,
    /// It is from an engine with another key or of a newer format, or is made to look so.
    OtherKey,
}

impl ClusterKey {
    /// One key to a line. An error never quotes one.
    pub fn parse(text: &str) -> Result<Self> {
        let mut keys = Vec::new();
        for (index, secret) in text.lines().map(str::trim).enumerate().filter(|it| !it.1.is_empty()) {
            let length = secret.chars().count();
            let line = index + 1;
            ensure!(
                length >= SHORTEST,
                "the key on line {line} has {length} characters, and needs at least {SHORTEST}, as from `openssl rand -hex 32`"
            );
            let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), b"cuelight key id");
            keys.push(Key { id: tag.as_ref()[..ID_BYTES].try_into()?, secret: secret.to_owned() });
        }
        ensure!(!keys.is_empty(), "it holds no key");
        Ok(Self(keys.into()))
    }

    /// Whether a change of key is under way.
    pub fn has_several(&self) -> bool {
        self.0.len() > 1
    }

    /// It opens only for the same `place`, so it cannot be sent again elsewhere.
    pub fn seal(&self, place: &str, message: &[u8]) -> Result<Vec<u8>> {
        let seal = || {
            let key = &self.0[0];
            let mut salt = [0; SALT_BYTES];
            SystemRandom::new().fill(&mut salt)?;
            let mut sealed = Vec::with_capacity(message.len() + OVERHEAD);
            for part in &[MAGIC, &key.id, &salt, message] {
                sealed.extend_from_slice(part);
            }
            let tag = key.for_message(&salt)?.seal_in_place_separate_tag(
                only_nonce(),
                Aad::from(place),
                &mut sealed[HEAD_BYTES..],
            )?;
            sealed.extend_from_slice(tag.as_ref());
            Ok(sealed)
        };
        seal().map_err(|_: ring::error::Unspecified| anyhow!("cannot encrypt"))
    }

    pub fn open(&self, place: &str, sealed: &[u8]) -> Result<Vec<u8>, Unopened> {
        if sealed.len() < OVERHEAD || !sealed.starts_with(&MAGIC[..3]) {
            return Err(Unopened::Forged);
        }
        let (id, salt) = sealed[MAGIC.len()..HEAD_BYTES].split_at(ID_BYTES);
        let key =
            self.0.iter().find(|it| it.id == id && sealed.starts_with(MAGIC)).ok_or(Unopened::OtherKey)?;
        let mut message = sealed[HEAD_BYTES..].to_vec();
        let opened = key
            .for_message(salt)
            .and_then(|it| Ok(it.open_in_place(only_nonce(), Aad::from(place), &mut message)?.len()));
        message.truncate(opened.map_err(|_| Unopened::Forged)?);
        Ok(message)
    }
}

impl Key {
    fn for_message(&self, salt: &[u8]) -> Result<LessSafeKey, ring::error::Unspecified> {
        let extracted = hkdf::Salt::new(hkdf::HKDF_SHA256, salt).extract(self.secret.as_bytes());
        Ok(LessSafeKey::new(UnboundKey::from(extracted.expand(&[MAGIC], &AES_256_GCM)?)))
    }
}

fn only_nonce() -> Nonce {
    Nonce::assume_unique_for_key([0; 12])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_opens_only_unchanged_in_its_place_and_with_its_key() {
        let [old, new] = ["a", "b"].map(|it| it.repeat(SHORTEST));
        let [first, both, second] =
            [&old, &format!("{new}\r\n\r\n{old}\n"), &new].map(|it| ClusterKey::parse(it).unwrap());
        let sealed = first.seal("here", b"a secret").unwrap();
        assert_eq!((both.open("here", &sealed).unwrap(), sealed.len()), (b"a secret".to_vec(), 8 + OVERHEAD));
        assert_eq!(
            [first.open("there", &sealed), second.open("here", &sealed)],
            [Err(Unopened::Forged), Err(Unopened::OtherKey)]
        );
        assert!(second.open("here", &both.seal("here", b"").unwrap()).is_ok());
        for at in 0..sealed.len() {
            let mut changed = sealed.clone();
            changed[at] ^= 1;
            assert!(first.open("here", &changed).is_err() && first.open("here", &sealed[..at]).is_err());
        }
        assert!(ClusterKey::parse(&old[1..]).is_err());
    }
}
