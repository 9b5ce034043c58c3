//! Where imports may come from, other than beside the importing file.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use url::Url;

use crate::text::{read_text, text_from};

const FETCH_PATIENCE: Duration = Duration::from_secs(30);
use crate::value::Text;

/// How many files of a folder are looked into for a profile, and how large each may be.
const MOST_PROFILE_FILES: usize = 1000;
const LARGEST_PROFILE: usize = 8 << 20;

#[derive(Clone, Default)]
pub struct Sources {
    pub allows_fetching: bool,
    /// The start of a URL, or the name of a profile, and the local place that stands for it.
    pub map: Vec<(String, PathBuf)>,
    /// What the environment gave the template in force, which holds until it gives something else.
    pub environment: BTreeMap<Text, Option<Text>>,
    /// The inputs are those that the instance has kept, so the environment goes before them.
    pub has_kept_inputs: bool,
    /// The values that sensitive inputs have or had in the instance.
    pub earlier_secrets: Vec<Text>,
}

impl Sources {
    /// The longest matching start wins, and matches only whole parts of the path.
    pub(super) fn mapped(&self, address: &str) -> Option<PathBuf> {
        let rests = self.map.iter().filter_map(|(start, place)| {
            let rest = address.strip_prefix(start.trim_end_matches('/'))?;
            Some((if rest.is_empty() { rest } else { rest.strip_prefix('/')? }, place))
        });
        let (rest, place) = rests.min_by_key(|(rest, _)| rest.len())?;
        let parts =
            rest.split('/').map(|part| percent_encoding::percent_decode_str(part).decode_utf8_lossy());
        // An escaped `/` must not lead out of the folder.
        let parts: Vec<_> = parts.filter(|part| !part.is_empty()).collect();
        let stays_inside = parts.iter().all(|part| part != ".." && !part.contains('/'));
        stays_inside.then(|| parts.iter().fold(place.clone(), |path, part| path.join(&**part)))
    }
}

/// The file in `folder` that declares the profile.
pub fn profile_in(folder: &Path, name: &str) -> Option<PathBuf> {
    let paths = std::fs::read_dir(folder).ok()?.filter_map(|entry| Some(entry.ok()?.path()));
    let is_yaml =
        |path: &PathBuf| path.extension().is_some_and(|it| it == "yaml" || it == "yml") && path.is_file();
    let mut paths: Vec<PathBuf> = paths.filter(is_yaml).take(MOST_PROFILE_FILES).collect();
    paths.sort_unstable();
    let declares = |line: &str| {
        let value = line.strip_prefix("profile:").and_then(|rest| rest.split_whitespace().next());
        value.is_some_and(|value| value.trim_matches(['"', '\'']) == name)
    };
    paths
        .into_iter()
        .find(|path| read_text(path, LARGEST_PROFILE).is_ok_and(|text| text.lines().any(declares)))
}

pub fn fetch(url: &Url, limit: usize) -> io::Result<String> {
    let get = || {
        let client =
            reqwest::blocking::Client::builder().timeout(FETCH_PATIENCE).https_only(url.scheme() == "https");
        let response = client.build().and_then(|it| it.get(url.clone()).send()?.error_for_status());
        // The address may hold a password.
        text_from(
            response.map_err(|error| {
                io::Error::other(format!("{:#}", anyhow::Error::from(error.without_url())))
            })?,
            limit,
        )
    };
    // The blocking client cannot run on a thread that drives async code.
    std::thread::scope(|scope| scope.spawn(get).join())
        .map_err(|_| io::Error::other("the download broke off"))?
}
