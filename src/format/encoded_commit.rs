//! A commit in the form that the store and a cluster's log take. The encoding is positional.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{Changes, Commit, Now, StoredRow};

#[derive(Serialize, Deserialize)]
pub struct EncodedCommit {
    pub now: Now,
    /// [`Changes`], as JSON.
    pub changes: Packed,
    /// A list of [`StoredRow`], in postcard's encoding.
    pub history: Packed,
    /// 16 bytes for each id.
    pub ids: ByteBuf,
    pub inputs: Vec<Packed>,
    /// As JSON.
    pub checkpoint: Option<String>,
    /// Format 1 ends before this.
    pub fired_ids: ByteBuf,
}

/// An LZ4 block behind its unpacked length. Packing costs less than SQLite's copies and checksums do.
#[derive(Debug, Serialize, Deserialize)]
pub struct Packed(#[serde(with = "serde_bytes")] pub Vec<u8>);

impl Packed {
    pub fn of(bytes: &[u8]) -> Self {
        // The buffer that it is made in has room for the worst case.
        Self(lz4_flex::compress_prepend_size(bytes).as_slice().into())
    }

    pub fn unpack(packed: &[u8]) -> Result<Vec<u8>> {
        Ok(lz4_flex::decompress_size_prepended(packed)?)
    }

    pub fn unpacked_length(&self) -> usize {
        lz4_flex::block::uncompressed_size(&self.0).map_or(0, |it| it.0)
    }
}

impl Commit {
    /// Only the changes stay behind. The rows are those of its history.
    pub fn encode(&mut self) -> Result<(EncodedCommit, Vec<StoredRow>)> {
        let rows = StoredRow::of_all(&self.changes.history)?;
        let history = Vec::with_capacity(rows.iter().map(|it| it.record.len() + 32).sum());
        let mut changes = Vec::with_capacity(512 * (1 + self.changes.attributes.len()));
        serde_json::to_writer(&mut changes, &self.changes)?;
        let encoded = EncodedCommit {
            now: self.changes.header.now,
            changes: Packed::of(&changes),
            history: Packed::of(&postcard::to_io(&rows, history)?),
            ids: self.ids.drain(..).flat_map(u128::to_le_bytes).collect::<Vec<u8>>().into(),
            fired_ids: self.fired_ids.drain(..).flat_map(u128::to_le_bytes).collect::<Vec<u8>>().into(),
            inputs: std::mem::take(&mut self.inputs),
            checkpoint: self.checkpoint.take().map(|it| serde_json::to_string(&it)).transpose()?,
        };
        Ok((encoded, rows))
    }
}

/// The packed `changes` and `history` of an encoded commit, as they were.
pub fn decode_commit(changes: &[u8], history: &[u8]) -> Result<(Changes, Vec<StoredRow>)> {
    Ok((serde_json::from_slice(&Packed::unpack(changes)?)?, postcard::from_bytes(&Packed::unpack(history)?)?))
}
