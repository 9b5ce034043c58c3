//! The texts of one template, from disk or from an instance's stored copy.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use url::Url;

use super::artifacts::{holds, in_cache};
use super::remote::{Sources, fetch, profile_in};
use crate::format::{Bundle, Location};
use crate::text::read_text;
use crate::tosca::csar;
use crate::value::Text;

/// The most that a template may hold, with its imports and inputs.
const MAX_TEMPLATE_SIZE: usize = 64 << 20;
const BUILT_IN: &str = include_str!("normative.yaml");
const EXTENSIONS: &str = include_str!("../../../policies/cuelight-types.yaml");

pub enum Origin {
    Disk {
        template: PathBuf,
        inputs: Option<PathBuf>,
        sources: Sources,
    },
    /// The template's files are read again, and the stored inputs are kept.
    DiskWithInputs {
        template: PathBuf,
        inputs: Option<(String, Text)>,
        sources: Sources,
    },
    Stored(Bundle),
    /// The same for an engine, which reads its secrets, and has a folder with the artifacts that it carries.
    Running(Bundle, Option<PathBuf>),
    /// A new template that imports no file.
    Text(String),
}

impl Origin {
    pub fn is_stored(&self) -> bool {
        matches!(self, Self::Stored(_) | Self::Running(..))
    }
}

/// Every file that was read. A span's `file` is an index into these.
pub struct Files {
    pub(super) list: Vec<(PathBuf, Text)>,
    pub(super) root: u32,
    /// An earlier run has accepted these files.
    pub(super) is_stored: bool,
    pub(super) inputs: Option<u32>,
    pub(super) bundle: Bundle,
    /// `None` for a stored template, which needs neither disk nor network.
    pub(super) sources: Option<Sources>,
    pub(super) reads_secrets: bool,
    /// The files that they came from, with what each held.
    pub secret_files: Vec<(PathBuf, String)>,
    size: usize,
    artifact_cache: Option<PathBuf>,
    /// The artifacts that were found by a relative name.
    artifacts: BTreeSet<PathBuf>,
}

impl Files {
    pub(super) const BUILT_IN: u32 = 0;
    pub(super) const EXTENSIONS: u32 = 1;

    /// Reads the main file and the inputs. Imports follow as they are met.
    pub fn open(origin: Origin) -> io::Result<Self> {
        let (sources, artifact_cache) = match &origin {
            Origin::Disk { sources, .. } | Origin::DiskWithInputs { sources, .. } => {
                (Some(sources.clone()), None)
            }
            Origin::Running(_, artifact_cache) => (None, artifact_cache.clone()),
            Origin::Stored(_) | Origin::Text(_) => (None, None),
        };
        let is_stored = origin.is_stored();
        let reads_secrets = matches!(origin, Origin::Running(..));
        let bundle = match origin {
            Origin::Stored(bundle) | Origin::Running(bundle, _) => bundle,
            Origin::Text(text) => Bundle::of_text(text.trim_start_matches('\u{feff}')),
            Origin::DiskWithInputs { template, inputs, .. } => {
                Bundle { root: key_of(&template)?, inputs, ..Bundle::default() }
            }
            Origin::Disk { template, inputs, .. } => {
                let read = |path: PathBuf| {
                    let text = read_text(&path, MAX_TEMPLATE_SIZE).map_err(|it| naming(&path, &it))?;
                    io::Result::Ok((key_of(&path)?, text.into()))
                };
                Bundle {
                    root: key_of(&template)?,
                    inputs: inputs.map(read).transpose()?,
                    ..Bundle::default()
                }
            }
        };
        let list = vec![
            ("<built-in types>".into(), BUILT_IN.into()),
            ("<Cuelight's types>".into(), EXTENSIONS.into()),
        ];
        let mut files = Self {
            list,
            root: 0,
            is_stored,
            inputs: None,
            bundle,
            sources,
            reads_secrets,
            secret_files: Vec::new(),
            size: 0,
            artifact_cache,
            artifacts: BTreeSet::new(),
        };
        if let Some((path, text)) = files.bundle.inputs.clone() {
            files.inputs = Some(files.add(path.into(), text));
        }
        let root = PathBuf::from(&files.bundle.root);
        if files.sources.is_some() {
            files.bundle.content_root = csar::top_of(&root).map(key_of).transpose()?;
        }
        files.root = files.load(&root).map_err(|error| naming(&root, &error))?;
        Ok(files)
    }

    /// The bundle, and the artifacts that would go with it to another machine.
    pub fn into_parts(self) -> (Bundle, BTreeSet<PathBuf>) {
        (self.bundle, self.artifacts)
    }

    pub(super) fn location(&self) -> Location {
        Location { folder: self.folder(self.root).to_owned(), artifact_cache: self.artifact_cache.clone() }
    }

    pub(super) fn text(&self, file: u32) -> &Text {
        &self.list[file as usize].1
    }

    /// The path for a message: relative when the file lies under the working directory.
    pub(super) fn shown(&self, file: u32) -> String {
        let path = &self.list[file as usize].0;
        let here = std::env::current_dir().unwrap_or_default();
        path.strip_prefix(here).unwrap_or(path).display().to_string()
    }

    pub(super) fn folder(&self, file: u32) -> &Path {
        self.list[file as usize].0.parent().unwrap_or(Path::new("/"))
    }

    /// Where a name in `file` may point: beside that file, beside the main one, or from the top of
    /// their archive.
    fn places(&self, file: u32, name: &str) -> Vec<PathBuf> {
        let top = self.bundle.content_root.as_ref().map(Path::new);
        // In an archive, `/` is its top.
        let from_top = top.unwrap_or(self.folder(self.root)).join(name.trim_start_matches('/'));
        [self.folder(file).join(name), self.folder(self.root).join(name), from_top]
            .map(|it| path_clean::clean(&it))
            .into()
    }

    /// The first of those places that exists, or else the first.
    pub(super) fn find(&self, file: u32, name: &str) -> PathBuf {
        let mut places = self.places(file, name);
        places.swap_remove(places.iter().position(|it| it.exists()).unwrap_or(0))
    }

    /// The same for an artifact, of which a copy that the bundle carries comes first.
    pub(super) fn find_artifact(&mut self, file: u32, name: &str) -> PathBuf {
        let carried = self.bundle.artifacts.as_ref();
        if let Some(place) =
            carried.and_then(|all| self.places(file, name).into_iter().find(|it| holds(all, it)))
        {
            return self
                .artifact_cache
                .as_ref()
                .map(|artifact_cache| in_cache(artifact_cache, &place))
                .unwrap_or(place);
        }
        let place = self.find(file, name);
        if place != path_clean::clean(Path::new(name)) && !self.artifacts.contains(&place) && place.exists() {
            self.artifacts.insert(place.clone());
        }
        place
    }

    /// The URL that a name in `file` means, if the name or the file has one.
    pub(super) fn url(&self, file: u32, name: &str) -> Option<Url> {
        let base = self.list[file as usize].0.to_str().and_then(|it| Url::parse(it).ok());
        let url = Url::options().base_url(base.as_ref()).parse(name).ok()?;
        (base.is_some() || (name.contains("://") && url.scheme() != "file")).then_some(url)
    }

    /// `None` for a URL that is neither mapped nor allowed to be fetched.
    pub(super) fn import(&mut self, from: u32, name: &str) -> io::Result<Option<u32>> {
        if let Some(url) = self.url(from, name) {
            return self.import_url(&url);
        }
        let path = name.strip_prefix("file://").or_else(|| name.strip_prefix("file:"));
        let path =
            path.map_or(name.into(), |it| percent_encoding::percent_decode_str(it).decode_utf8_lossy());
        let mut loaded = Err(io::Error::from(io::ErrorKind::NotFound));
        for place in self.places(from, &path) {
            if loaded.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
                loaded = self.load(&place).map(Some);
            }
        }
        loaded
    }

    fn import_url(&mut self, url: &Url) -> io::Result<Option<u32>> {
        let mut public = url.clone();
        let _ = (public.set_username(""), public.set_password(None));
        let key = public.as_str();
        if let Some(mapped) = self.locate(key, |sources| sources.mapped(key))? {
            return Ok(Some(mapped));
        } else if !matches!(url.scheme(), "http" | "https") {
            return Err(io::Error::other("only http and https are fetched; map it with --import-map"));
        } else if self.sources.as_ref().is_some_and(|it| !it.allows_fetching) {
            return Ok(None);
        }
        self.take(Path::new(key), key.to_owned(), || fetch(url, MAX_TEMPLATE_SIZE)).map(Some)
    }

    /// `None` when no mapped place, and no file beside the importing or the main one, declares it.
    pub(super) fn import_profile(&mut self, from: u32, name: &str) -> io::Result<Option<u32>> {
        let folders = [from, self.root].map(|file| self.folder(file).to_owned());
        self.locate(&format!("profile {name}"), |sources| match sources.mapped(name) {
            Some(folder) if folder.is_dir() => profile_in(&folder, name),
            mapped => mapped.or_else(|| folders.iter().find_map(|folder| profile_in(folder, name))),
        })
    }

    /// Loads the file that stands for an address, and remembers which it was.
    fn locate(
        &mut self,
        address: &str,
        find: impl FnOnce(&Sources) -> Option<PathBuf>,
    ) -> io::Result<Option<u32>> {
        if let Some(path) = self.sources.as_ref().and_then(find) {
            self.bundle.located.insert(address.to_owned(), key_of(&path)?);
        }
        let path = self.bundle.located.get(address).map(PathBuf::from);
        path.map(|path| self.load(&path).map_err(|error| naming(&path, &error))).transpose()
    }

    fn load(&mut self, path: &Path) -> io::Result<u32> {
        self.take(path, key_of(path)?, || read_text(path, MAX_TEMPLATE_SIZE))
    }

    fn take(
        &mut self,
        path: &Path,
        key: String,
        read: impl FnOnce() -> io::Result<String>,
    ) -> io::Result<u32> {
        if let Some(known) = self.list.iter().position(|(own, _)| own == path) {
            return Ok(known as u32);
        }
        if self.sources.is_some() {
            self.bundle.files.insert(key.clone(), read()?.into());
        }
        let text = self.bundle.files.get(&key).ok_or(io::ErrorKind::NotFound)?.clone();
        if self.size + text.len() > MAX_TEMPLATE_SIZE {
            self.bundle.files.remove(&key);
            let limit = MAX_TEMPLATE_SIZE >> 20;
            return Err(io::Error::other(format!("the template's files are over the limit of {limit} MiB")));
        }
        Ok(self.add(path.to_owned(), text))
    }

    fn add(&mut self, path: PathBuf, text: Text) -> u32 {
        self.size += text.len();
        self.list.push((path, text));
        self.list.len() as u32 - 1
    }
}

fn naming(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot read {}: {error}", path.display()))
}

fn key_of(path: &Path) -> io::Result<String> {
    // `..` is resolved without following links, so that a stored template resolves as it did on disk.
    let key = path_clean::clean(&std::path::absolute(path)?).into_os_string().into_string();
    key.map_err(|_| io::Error::other(format!("the path {} is not UTF-8", path.display())))
}
