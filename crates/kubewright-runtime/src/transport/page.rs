//! Lists, a page at a time.

use std::io::Write;

use flate2::write::GzDecoder;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, HeaderValue};
use http_body_util::BodyExt;
use kube::core::ListMeta;
use kube::core::params::ListParams;
use serde_json::value::RawValue;

use super::list_reader::{ListReader, Malformed};
use super::{Access, DEADLINE, Transport, describe_failure};
use crate::model::{ApiError, ErrorClass, KindInfo, Version};

/// A page should be this share of what has been listed so far, within the two limits. So a list needs little of the API
/// server's memory, whatever the size and number of its objects, and a long one needs few requests.
const PAGE_SHARE: usize = 16;
const FEWEST_BYTES: usize = 128 << 10;
const MOST_BYTES: usize = 1 << 20;
const FIRST_PAGE: u32 = 50;

/// What is listed.
#[derive(Clone, Copy)]
pub(crate) struct Listing<'a> {
    pub(crate) kind: &'a KindInfo,
    pub(crate) namespace: Option<&'a str>,
    pub(crate) metadata_only: bool,
}

/// Where a list has got to.
pub(crate) struct Pager {
    /// The parameters of the request for the next page.
    params: ListParams,
    bytes: usize,
    /// That of the latest page. Some kinds have none.
    pub(crate) version: Option<Version>,
}

/// How much one page held.
#[derive(Default)]
struct Size {
    items: usize,
    bytes: usize,
}

impl Pager {
    pub(crate) fn new(params: ListParams) -> Self {
        let limit = params.limit.unwrap_or(FIRST_PAGE);
        Self {
            params: params.limit(limit),
            bytes: 0,
            version: None,
        }
    }

    /// Whether the next page is the first. A list can come back to that, and then gives its earlier items again.
    pub(crate) fn is_at_start(&self) -> bool {
        self.params.continue_token.is_none()
    }

    /// Moves past a page. Returns whether there is another.
    fn turn(&mut self, size: &Size, metadata: ListMeta) -> bool {
        self.bytes += size.bytes;
        let wanted = (self.bytes / PAGE_SHARE).clamp(FEWEST_BYTES, MOST_BYTES);
        if let Some(fitting) = size.items.saturating_mul(wanted).checked_div(size.bytes) {
            self.params.limit = fitting.clamp(10, 1000).try_into().ok();
        }
        let version = metadata.resource_version.filter(|version| !version.is_empty());
        self.version = version.as_deref().map(Version::new);
        self.params.continue_token = metadata.continue_.filter(|token| !token.is_empty());
        !self.is_at_start()
    }
}

impl Transport {
    /// Gives each item of the next page to `each`, and returns whether another page follows.
    pub(crate) async fn list_page(
        &self,
        listing: Listing<'_>,
        pager: &mut Pager,
        mut each: impl FnMut(&RawValue),
    ) -> Result<bool, ApiError> {
        let Listing { kind, namespace, .. } = listing;
        let failure = |error| describe_failure("list", kind, namespace, error);
        // What was sent is not quoted, as it may hold a Secret.
        let malformed = |Malformed| {
            ApiError::new(
                ErrorClass::Unreadable,
                format!("the list of {kind} is not in the API's format"),
            )
        };
        let mut request = if listing.metadata_only {
            kind.requests(namespace).list_metadata(&pager.params)
        } else {
            kind.requests(namespace).list(&pager.params)
        };
        if let Ok(request) = &mut request {
            let headers = request.headers_mut();
            headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let response = match self.stream(request, Access::AnyReplica).await.map_err(failure) {
            // The pages came too slowly for the server's history, and would again. One page with everything cannot.
            Err(error) if error.code() == Some(410) && !pager.is_at_start() => {
                pager.params.continue_token = None;
                pager.params.limit = None;
                return Ok(true);
            }
            response => response?,
        };
        // The API server compresses only a page of 128 KiB or more.
        let is_compressed = response.headers().get(CONTENT_ENCODING).is_some_and(|it| it == "gzip");
        let mut decoder = is_compressed.then(|| GzDecoder::new(Vec::new()));
        let mut body = response.into_body();
        let mut size = Size::default();
        let mut each = |item: &RawValue| {
            size.items += 1;
            size.bytes += item.get().len();
            each(item);
        };
        let mut reader = ListReader::default();
        let mut received = 0;
        let stopped = |_| {
            ApiError::new(
                ErrorClass::Unanswered,
                format!("cannot list {kind}: the answer stopped halfway"),
            )
        };
        while let Some(frame) = tokio::time::timeout(DEADLINE, body.frame()).await.map_err(stopped)? {
            let piece = frame.map_err(failure)?.into_data().unwrap_or_default();
            received += piece.len();
            let Some(decoder) = &mut decoder else {
                reader.push(&piece, &mut each).map_err(malformed)?;
                continue;
            };
            // A piece can grow a thousandfold, so it is unpacked a little at a time.
            for part in piece.chunks(1024) {
                let unpacked = decoder.write_all(part).and_then(|()| decoder.flush());
                unpacked.map_err(|_| malformed(Malformed))?;
                reader.push(decoder.get_ref(), &mut each).map_err(malformed)?;
                decoder.get_mut().clear();
            }
        }
        self.wire.traffic.count_response(&http::Method::GET, received);
        let metadata = reader.finish(&mut each).map_err(malformed)?;
        Ok(pager.turn(&size, metadata))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_are_sized_by_their_items_and_grow_with_the_list() {
        let next = |listed: usize, sizes: &[usize]| {
            let mut pager = Pager {
                bytes: listed,
                ..Pager::new(ListParams::default())
            };
            let size = Size {
                items: sizes.len(),
                bytes: sizes.iter().sum(),
            };
            pager.turn(&size, ListMeta::default());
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
