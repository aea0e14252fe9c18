//! The string formats, as the API server checks them.

use std::net::{IpAddr, Ipv6Addr};

use base64::Engine;
use k8s_openapi::jiff;
use kubewright_internal::description::is_dns_subdomain;

use crate::pattern;

/// The rarer formats, such as `isbn`, pass unchecked.
pub(crate) fn has_format(format: &str, text: &str) -> bool {
    let is_address = |text: &str| text.parse::<IpAddr>().is_ok();
    match format {
        "byte" => base64::engine::general_purpose::STANDARD.decode(text).is_ok(),
        "cidr" => text
            .split_once('/')
            .is_some_and(|(address, bits)| is_address(address) && bits.parse::<u8>().is_ok()),
        "date" => text.len() == 10 && text.parse::<jiff::civil::Date>().is_ok(),
        "date-time" | "datetime" => text.parse::<jiff::Timestamp>().is_ok() && text.contains(['T', 't']),
        "duration" => text == "0" || pattern::matches(r"\d\s*(?i:[nuµm]?s|[mhdw])", text),
        "email" => pattern::matches(r"\S@\S", text),
        "hostname" => is_dns_subdomain(&text.to_lowercase()) || !text.is_ascii(),
        "ipv4" => pattern::matches(
            r"(^|:)((25[0-5]|2[0-4]\d|[01]?\d?\d)\.){3}(25[0-5]|2[0-4]\d|[01]?\d?\d)$",
            text,
        ),
        "ipv6" => text.parse::<Ipv6Addr>().is_ok(),
        "uri" => pattern::matches("^(/|[A-Za-z][A-Za-z0-9+.-]*:)", text),
        "uuid" => pattern::matches("(?i)^[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$", text),
        _ => true,
    }
}
