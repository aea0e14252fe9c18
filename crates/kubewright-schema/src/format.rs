//! The string formats, as the API server checks them.

use std::net::Ipv6Addr;

use k8s_openapi::jiff;
use kubewright_internal::description::is_dns_subdomain;

use crate::pattern;

/// Strings of a format: a usual one first, and then those that are at its edges, or that only the API server would take.
pub fn examples(format: &str) -> &'static [&'static str] {
    match format {
        "byte" => &["YQ==", "YR==", "+/8=", ""],
        "cidr" => &["10.0.0.0/8", "10.1.2.3/8", "fd00::/128", "010.0.0.0/08"],
        "date" => &["2030-01-02", "0000-01-01", "9999-12-31", "2024-02-29"],
        "date-time" | "datetime" => &[
            "2030-01-02T03:04:05Z",
            "2030-01-02T03:04:05.123456789+05:30",
            "2030-01-02t03:04:05z",
            "0000-01-01T00:00:00+23:59",
            "9999-12-29T23:59:59-23:59",
            "9999-12-30T22:00:00Z",
            "9999-12-30T22:00:01Z",
            "9999-12-31T23:59:59Z",
            "9999-12-31T23:59:59-00:01",
            "2030-01-02T03:04:05,5Z",
            "2030-01-02T03:04:05x5Z",
            "2030-01-02T03:04:05.1234567890123Z",
            "2030-01-02T03:04:05+99:99",
            "2030-01-02T03:04:05ZT!",
        ],
        "duration" => &["1h30m", "0", "1.5s", "2 weeks", "1d", "1s1h", "PT1H", "in 5 minutes!"],
        "email" => &["a@example.com", "A Name <a@example.com>"],
        "hostname" => &["example.com", "a", "bücher.example"],
        "ipv4" => &["10.0.0.1", "255.255.255.255", "010.0.0.1", "::ffff:10.0.0.1"],
        "ipv6" => &["fd00::1", "::", "::ffff:10.0.0.1", "1:2:3:4:5:6:7:8"],
        "uri" => &[
            "https://example.com/a?b=c",
            "postgres://user:word@[fd00::1]:5432/a",
            "file:///a",
            "mailto:a@example.com",
            "/a/b",
            "http://",
            "http:",
            "http://a:65536",
            "http://1.2.3.4.5",
            "http://a.0x",
            "file://a:1/",
        ],
        "uuid" => &[
            "0f8fad5b-d9cb-469f-a165-70867728950e",
            "0F8FAD5BD9CB469FA16570867728950E",
            "0f8fad5b-d9cb469fa16570867728950e",
        ],
        _ => &[],
    }
}

/// The rarer formats, such as `isbn`, pass unchecked.
pub fn has_format(format: &str, text: &str) -> bool {
    let is_ipv4 = |text: &str| {
        pattern::matches(
            r"(^|:)(0*(25[0-5]|2[0-4]\d|1?\d?\d)\.){3}0*(25[0-5]|2[0-4]\d|1?\d?\d)$",
            text,
        )
    };
    let is_ipv6 = |text: &str| text.parse::<Ipv6Addr>().is_ok();
    match format {
        "byte" => pattern::matches(
            "^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=|[A-Za-z0-9+/]{4})$",
            text,
        ),
        "cidr" => text
            .split_once('/')
            .is_some_and(|(address, bits)| (is_ipv4(address) || is_ipv6(address)) && bits.parse::<u8>().is_ok()),
        "date" => is_date(text),
        "date-time" | "datetime" => is_date_time(text),
        "duration" => text == "0" || pattern::matches(r"\d\s*(?i:[nuµm]?s|[mhdw])", text),
        "email" => pattern::matches(r"\S@\S", text),
        "hostname" => is_dns_subdomain(&text.to_lowercase()) || !text.is_ascii(),
        "ipv4" => is_ipv4(text),
        "ipv6" => is_ipv6(text),
        "uri" => pattern::matches("^(/|[A-Za-z][A-Za-z0-9+.-]*:)", text),
        "uuid" => pattern::matches("(?i)^[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$", text),
        _ => true,
    }
}

fn is_date(text: &str) -> bool {
    text.len() == 10 && text.parse::<jiff::civil::Date>().is_ok()
}

/// The API server takes any character for the decimal point and any digits for an offset, and ignores a second `T`.
fn is_date_time(text: &str) -> bool {
    let mut parts = text.split(['T', 't']);
    let time = r"^([01]\d|2[0-3]):[0-5]\d:[0-5]\d(.\d+)?([Zz]|[+-]\d\d:\d\d)$";
    parts.next().is_some_and(is_date) && parts.next().is_some_and(|text| pattern::matches(time, text))
}
