//! Lists, a page at a time.

use kube::core::ListMeta;
use kube::core::params::ListParams;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::model::Version;

/// A page should be this share of what has been listed so far, within the two limits. So a list needs little memory
/// beyond its result, whatever the size and number of its objects, and a long one needs few requests.
const PAGE_SHARE: usize = 16;
const FEWEST_BYTES: usize = 128 << 10;
const MOST_BYTES: usize = 1 << 20;
const FIRST_PAGE: u32 = 50;

/// Where a list has got to.
pub(crate) struct Pager {
    /// The parameters of the request for the next page.
    pub(crate) params: ListParams,
    bytes: usize,
}

impl Pager {
    pub(crate) fn new(params: ListParams) -> Self {
        Self {
            params: params.limit(FIRST_PAGE),
            bytes: 0,
        }
    }

    /// Moves past `page`. Returns whether there is another.
    pub(crate) fn turn(&mut self, page: &Page<'_>) -> bool {
        let bytes: usize = page.items.iter().map(|item| item.get().len()).sum();
        self.bytes += bytes;
        let wanted = (self.bytes / PAGE_SHARE).clamp(FEWEST_BYTES, MOST_BYTES);
        if let Some(fitting) = page.items.len().saturating_mul(wanted).checked_div(bytes) {
            self.params.limit = fitting.clamp(10, 1000).try_into().ok();
        }
        self.params.continue_token = page.next.clone();
        page.next.is_some()
    }
}

/// One answer to a list, with its items as text.
pub(crate) struct Page<'a> {
    pub(crate) items: Vec<&'a RawValue>,
    pub(crate) version: Version,
    next: Option<String>,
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn pages_are_sized_by_their_items_and_grow_with_the_list() {
        let next = |listed: usize, sizes: &[usize]| {
            let items: Vec<String> = sizes.iter().map(|size| "x".repeat(size - 2)).collect();
            let text = json!({"metadata": {"resourceVersion": "1", "continue": "a"}, "items": items}).to_string();
            let mut pager = Pager {
                bytes: listed,
                ..Pager::new(ListParams::default())
            };
            assert!(pager.turn(&Page::parse(&text).unwrap()));
            pager.params.limit.unwrap()
        };
        assert_eq!(
            [next(0, &[]), next(0, &[10]), next(0, &[1 << 20])],
            [FIRST_PAGE, 1000, 10]
        );
        assert_eq!(
            [0, 8 << 20, 99 << 20].map(|listed| next(listed, &[1024, 7168])),
            [32, 128, 256]
        );
    }
}
