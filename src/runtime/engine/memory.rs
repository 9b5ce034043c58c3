//! Gives the memory that a flood has left free back to the system.

use std::sync::OnceLock;

/// The program sets this, so that its allocator is not linked into those who use the library.
pub static RELEASE_THREADS_MEMORY: OnceLock<fn()> = OnceLock::new();

/// Each thread has a heap of its own: the one that reads the stream, the one that commits, and the caller's.
pub async fn free_memory() {
    let Some(&release) = RELEASE_THREADS_MEMORY.get() else { return };
    let _ = tokio::spawn(async move { release() }).await;
    let _ = tokio::task::spawn_blocking(release).await;
    release();
}
