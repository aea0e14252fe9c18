use kube::core::ListMeta;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::cache::Version;

pub(crate) const PAGE_SIZE: u32 = 500;

/// One answer to a list, with its items as text.
pub(crate) struct Page<'a> {
    pub(crate) items: Vec<&'a RawValue>,
    pub(crate) version: Version,
    /// The token of the next page.
    pub(crate) next: Option<String>,
}

impl<'a> Page<'a> {
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        #[derive(Deserialize)]
        struct List<'a> {
            metadata: ListMeta,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let List { metadata, items } = serde_json::from_str(text).ok()?;
        let version = Version::new(&metadata.resource_version.filter(|version| !version.is_empty())?);
        Some(Self {
            items: items.unwrap_or_default(),
            version,
            next: metadata.continue_.filter(|token| !token.is_empty()),
        })
    }
}
