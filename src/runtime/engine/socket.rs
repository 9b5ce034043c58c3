//! The owner's socket, through which commands of other processes reach the instance.
//!
//! The engine sends a greeting, the client one request, and the engine its replies, each as one
//! line of JSON. A client that gets no greeting knows that nothing was taken.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;

use anyhow::Context;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, JoinSet};

use super::Handle;
use crate::format::Reply;

pub const GREETING: &str = "{\"cuelight\":2}";

pub struct Socket {
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Socket {
    pub fn listen(handle: Handle) -> anyhow::Result<Self> {
        let listener = handle
            .instance
            .with_socket(|path| {
                let _ = std::fs::remove_file(path);
                let listener = UnixListener::bind(path)?;
                std::fs::set_permissions(path, Permissions::from_mode(0o600)).map(|()| listener)
            })
            .context("cannot open the instance's socket")?;
        let (stop, mut stopped) = oneshot::channel();
        let task = tokio::spawn(async move {
            let mut clients = JoinSet::new();
            loop {
                tokio::select! {
                    accepted = listener.accept() => match accepted {
                        Ok((stream, _)) => drop(clients.spawn(answer(stream, handle.clone()))),
                        Err(_) => tokio::time::sleep(std::time::Duration::from_millis(100)).await,
                    },
                    Some(_) = clients.join_next() => {}
                    _ = &mut stopped => break,
                }
            }
            drop(listener);
            clients.join_all().await;
        });
        Ok(Self { stop, task })
    }

    /// Waits until the connected clients have their last replies.
    pub async fn close(self) {
        drop(self.stop);
        let _ = self.task.await;
    }
}

async fn answer(mut stream: UnixStream, handle: Handle) -> io::Result<()> {
    let (reader, mut writer) = stream.split();
    writer.write_all(format!("{GREETING}\n").as_bytes()).await?;
    let Some(line) = BufReader::new(reader).lines().next_line().await? else { return Ok(()) };
    let mut send =
        async |reply: &Reply| writer.write_all((serde_json::to_string(reply)? + "\n").as_bytes()).await;
    let mut replies = match serde_json::from_str(&line) {
        Ok(request) => handle.request(request).await,
        Err(error) => {
            return send(&Reply::conflict(format!("the running engine does not know this request: {error}")))
                .await;
        }
    };
    while let Some(reply) = replies.recv().await {
        send(&reply).await?;
    }
    Ok(())
}
