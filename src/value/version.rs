//! TOSCA versions: `major.minor[.fix[.qualifier[-build]]]`.

use std::cmp::Ordering;
use std::sync::LazyLock;

use regex::Regex;

#[derive(Debug)]
pub struct Version {
    numbers: [u64; 3],
    qualifier: Option<Box<str>>,
    build: u64,
    pub written: Box<str>,
}

/// Also takes `2` and `1.0.0-beta`, which are common and have one meaning.
static FORM: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let form = r"^([0-9]+)(?:\.([0-9]+)(?:\.([0-9]+)(?:[.-]([0-9A-Za-z_]+)(?:-([0-9]+))?)?)?)?$";
    Regex::new(form).ok()
});

impl Version {
    pub fn parse(text: &str) -> Option<Self> {
        let parts = FORM.as_ref()?.captures(text.trim())?;
        let number = |index: usize| parts.get(index).map_or(Some(0), |n| n.as_str().parse().ok());
        Some(Self {
            numbers: [number(1)?, number(2)?, number(3)?],
            qualifier: parts.get(4).map(|qualifier| qualifier.as_str().into()),
            build: number(5)?,
            written: text.trim().into(),
        })
    }
}

/// A qualified version precedes its release. Different qualifiers are branches, with no order.
impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        match (self.numbers.cmp(&other.numbers), &self.qualifier, &other.qualifier) {
            (Ordering::Equal, Some(_), None) => Some(Ordering::Less),
            (Ordering::Equal, None, Some(_)) => Some(Ordering::Greater),
            (Ordering::Equal, Some(ours), Some(theirs)) => {
                (ours == theirs).then(|| self.build.cmp(&other.build))
            }
            (order, ..) => Some(order),
        }
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}
