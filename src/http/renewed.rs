//! What is read from files, and read again when they change.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::watch;
use tracing::{error, info};

use crate::text::read_text;

const POLL: Duration = Duration::from_millis(250);
const MAX_SIZE: usize = 1 << 20;

pub struct Renewed<T>(watch::Receiver<Arc<T>>);

impl<T: Send + Sync + 'static> Renewed<T> {
    pub fn fixed(value: T) -> Self {
        Self(watch::channel(Arc::new(value)).1)
    }

    /// A change is taken once it has come to rest. A faulty one is logged, and changes nothing.
    pub fn watch<const N: usize>(files: [PathBuf; N], parse: fn(&[String; N]) -> Result<T>) -> Result<Self> {
        let names = files.each_ref().map(|it| it.display().to_string()).join(" and ");
        let mut taken = Ok(read_all(&files).map_err(anyhow::Error::msg)?);
        let load = move |texts: &Result<[String; N], String>| {
            parse(texts.as_ref().map_err(|it| anyhow::Error::msg(it.clone()))?)
        };
        let (sender, current) = watch::channel(Arc::new(load(&taken).context(names.clone())?));
        tokio::spawn(async move {
            let mut last = taken.clone();
            while !sender.is_closed() {
                tokio::time::sleep(POLL).await;
                if std::mem::replace(&mut last, read_all(&files)) != last || last == taken {
                    continue;
                }
                taken.clone_from(&last);
                match load(&taken).map(|it| sender.send_replace(Arc::new(it))) {
                    Ok(_) => info!("read {names} again"),
                    Err(cause) => error!("{names}: {cause:#}; what was read before stays in force"),
                }
            }
        });
        Ok(Self(current))
    }

    pub fn current(&self) -> Arc<T> {
        self.0.borrow().clone()
    }
}

fn read_all<const N: usize>(files: &[PathBuf; N]) -> Result<[String; N], String> {
    let mut texts = [const { String::new() }; N];
    for (text, file) in texts.iter_mut().zip(files) {
        *text =
            read_text(file, MAX_SIZE).map_err(|cause| format!("cannot read {}: {cause}", file.display()))?;
    }
    Ok(texts)
}
