//! The template on an engine's command line. A restart with the same one must not undo what came since.

use std::sync::Arc;

use anyhow::Result;
use tracing::warn;
use xxhash_rust::xxh3::Xxh3;

use crate::compile::Program;
use crate::format::Bundle;
use crate::store::{Instance, Reader};

/// `None` when the last start was given the same, and another file has taken its place since.
pub fn unless_superseded(given: Arc<Program>, instance: &Instance) -> Result<Option<Arc<Program>>> {
    let content = fingerprint(&given.bundle);
    if !std::fs::read_to_string(instance.given()).is_ok_and(|earlier| earlier == content) {
        return Ok(Some(given));
    }
    let state = Reader::open(instance)?.map(|it| it.template_state()).transpose()?.unwrap_or_default();
    let source = |bundle: &Bundle| (bundle.root.clone(), bundle.inputs.as_ref().map(|it| it.0.clone()));
    match state.template.filter(|it| {
        state.header.is_active && source(it) != source(&given.bundle) && fingerprint(it) != content
    }) {
        Some(in_force) => {
            warn!(
                "{} has replaced the template that was given; `cuelight reload TEMPLATE` changes that",
                in_force.root
            );
            Ok(None)
        }
        None => Ok(Some(given)),
    }
}

/// The same for a template in any folder.
pub fn fingerprint(bundle: &Bundle) -> String {
    let artifacts = bundle.artifacts.iter().flatten().map(|(_, it)| &it.content);
    let mut hash = Xxh3::new();
    for text in bundle.files.values().chain(bundle.inputs.iter().map(|it| &it.1)).chain(artifacts) {
        hash.update(text.as_bytes());
        hash.update(&[0]);
    }
    format!("{:032x}", hash.digest128())
}
