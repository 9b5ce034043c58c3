//! Copies of the database in JetStream's object store, after which the log is cut.

use std::io;
use std::time::Duration;

use anyhow::Result;
use async_nats::jetstream::object_store::{Config, ObjectMetadata, ObjectStore};
use lz4_flex::frame::{FrameDecoder, FrameEncoder};
use tempfile::NamedTempFile;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::{Log, Writer};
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
        let write = move || {
            let (copy, packed) = (scratch_file(&instance)?, scratch_file(&instance)?);
            let mark = instance.write_snapshot(copy.path())?;
            let mut encoder = FrameEncoder::new(packed.as_file());
            io::copy(&mut copy.reopen()?, &mut encoder)?;
            encoder.finish()?;
            anyhow::Ok((mark, packed.reopen()?))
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
    ) -> Result<NamedTempFile> {
        let mut object = self.bucket().await?.get(name_of(origin, sequence)).await?;
        let (packed, copy) = (scratch_file(instance)?, scratch_file(instance)?);
        let (mut file, mut piece) = (tokio::fs::File::from_std(packed.reopen()?), vec![0; CHUNK_BYTES]);
        while let length @ 1.. = timeout(TIMEOUT, object.read(&mut piece)).await?? {
            file.write_all(&piece[..length]).await?;
        }
        file.flush().await?;
        io::copy(&mut FrameDecoder::new(packed), &mut copy.as_file())?;
        Ok(copy)
    }

    async fn bucket(&self) -> Result<ObjectStore> {
        let (jetstream, bucket) = (&self.cluster.jetstream, self.bucket_name());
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

fn name_of(origin: u64, sequence: u64) -> String {
    format!("{origin:x}-{sequence}")
}

/// Beside the store, as the system's temporary folder may be small. The next owner removes what a crash leaves.
fn scratch_file(instance: &Instance) -> io::Result<NamedTempFile> {
    let folder = instance.scratch();
    std::fs::create_dir_all(&folder).and_then(|()| NamedTempFile::new_in(folder))
}
