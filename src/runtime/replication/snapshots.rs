//! Copies of the database in JetStream's object store, after which the log is cut.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::time::Duration;

use anyhow::{Result, anyhow};
use async_nats::jetstream::object_store::{Config, ObjectMetadata, ObjectStore};
use lz4_flex::frame::{FrameDecoder, FrameEncoder};
use tempfile::NamedTempFile;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::key::OVERHEAD;
use super::{ClusterKey, Log, Writer};
use crate::format::Mark;
use crate::runtime::nats::required_max_bytes;
use crate::store::Instance;

/// For each piece of a download, which never ends if a newer snapshot has replaced it.
const TIMEOUT: Duration = Duration::from_secs(10);
const CHUNK_BYTES: usize = 256 << 10;

impl Log {
    /// Returns where in the log the snapshot stands, and its size.
    pub async fn upload_snapshot(&self, instance: &Instance) -> Result<(Mark, u64)> {
        let instance = instance.clone();
        let key = self.cluster.key.clone();
        let service = self.service.clone();
        let write = move || {
            let copy = scratch_file(&instance)?;
            let packed = scratch_file(&instance)?;
            let mark = instance.write_snapshot(copy.path())?;
            let mut encoder = FrameEncoder::new(packed.as_file());
            io::copy(&mut copy.reopen()?, &mut encoder)?;
            encoder.finish()?;
            let sealed = scratch_file(&instance)?;
            seal(
                &key,
                &format!("{service} {}", name_of(mark.origin, mark.sequence)),
                packed.reopen()?,
                sealed.as_file(),
            )?;
            anyhow::Ok((mark, sealed.reopen()?))
        };
        let (mark, packed) = spawn_blocking(write).await??;
        let object = ObjectMetadata {
            name: name_of(mark.origin, mark.sequence),
            chunk_size: Some(CHUNK_BYTES.min(self.cluster.bus.client.max_payload() / 4)),
            ..ObjectMetadata::default()
        };
        let stored = self.bucket().await?.put(object, &mut tokio::fs::File::from_std(packed)).await?;
        Ok((mark, stored.size as u64))
    }

    /// Nothing is dropped before the log names the new snapshot, which a former owner cannot make it do.
    pub async fn compact(&self, instance: &Instance, writer: &Writer) -> Result<u64> {
        self.bucket().await?;
        let objects = self.cluster.jetstream.get_stream(format!("OBJ_{}", self.bucket_name())).await?;
        let (mark, size) = self.upload_snapshot(instance).await?;
        writer.announce_snapshot(mark.sequence).await?;
        // The second also takes what failed uploads have left.
        for (stream, first) in
            [(&self.stream, mark.sequence), (&objects, objects.cached_info().state.last_sequence + 1)]
        {
            // To the server, a purge up to no entry is one of all.
            if first > 1 {
                stream.purge().sequence(first).await?;
            }
        }
        Ok(size)
    }

    /// The database, in a file that goes when it is dropped.
    pub async fn download_snapshot(
        &self,
        origin: u64,
        sequence: u64,
        instance: &Instance,
        takes_format_1: bool,
    ) -> Result<NamedTempFile> {
        let mut object = self.bucket().await?.get(name_of(origin, sequence)).await?;
        let packed = scratch_file(instance)?;
        let copy = scratch_file(instance)?;
        let mut file = tokio::fs::File::from_std(packed.reopen()?);
        let mut piece = vec![0; CHUNK_BYTES];
        while let length @ 1.. = timeout(TIMEOUT, object.read(&mut piece)).await?? {
            file.write_all(&piece[..length]).await?;
        }
        file.flush().await?;
        let opened = scratch_file(instance)?;
        let name = format!("{} {}", self.service, name_of(origin, sequence));
        let packed = match open(&self.cluster.key, &name, packed.reopen()?, opened.as_file()) {
            Ok(()) => opened,
            Err(_) if takes_format_1 => packed,
            Err(cause) => return Err(cause),
        };
        io::copy(&mut FrameDecoder::new(BufReader::new(packed.reopen()?)), &mut copy.as_file())?;
        Ok(copy)
    }

    async fn bucket(&self) -> Result<ObjectStore> {
        let jetstream = &self.cluster.jetstream;
        let bucket = self.bucket_name();
        if let Ok(found) = jetstream.get_object_store(&bucket).await {
            return Ok(found);
        }
        let num_replicas = self.stream.cached_info().config.num_replicas;
        let max_bytes = required_max_bytes(jetstream, num_replicas).await;
        Ok(jetstream
            .create_object_store(Config { bucket, num_replicas, max_bytes, ..Config::default() })
            .await?)
    }

    fn bucket_name(&self) -> String {
        format!("cuelight_snapshots_{}", self.service)
    }
}

/// Each piece is sealed for its place, and only the last is short. So none can be moved or left out.
fn seal(key: &ClusterKey, name: &str, plain: File, mut sealed: &File) -> Result<()> {
    for_each_piece(plain, CHUNK_BYTES, |index, piece| {
        Ok(sealed.write_all(&key.seal(&format!("snapshot {name} {index}"), piece)?)?)
    })
}

fn open(key: &ClusterKey, name: &str, sealed: File, mut plain: &File) -> Result<()> {
    for_each_piece(sealed, CHUNK_BYTES + OVERHEAD, |index, piece| {
        let opened = key.open(&format!("snapshot {name} {index}"), piece);
        Ok(plain.write_all(&opened.map_err(|_| anyhow!("it was not written with this cluster's key"))?)?)
    })
}

/// The last piece is shorter than `size`, and may be empty.
fn for_each_piece(file: File, size: usize, mut visit: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
    let mut piece = Vec::with_capacity(size);
    for index in 0.. {
        piece.clear();
        (&file).take(size as u64).read_to_end(&mut piece)?;
        visit(index, &piece)?;
        if piece.len() < size {
            break;
        }
    }
    Ok(())
}

fn name_of(origin: u64, sequence: u64) -> String {
    format!("{origin:x}-{sequence}")
}

/// Beside the store, as the system's temporary folder may be small. The next owner removes what a crash leaves.
fn scratch_file(instance: &Instance) -> io::Result<NamedTempFile> {
    let folder = instance.scratch();
    std::fs::create_dir_all(&folder).and_then(|()| NamedTempFile::new_in(folder))
}
