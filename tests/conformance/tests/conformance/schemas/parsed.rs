//! Types that are parsed from text, or that refuse some numbers, wherever they stand.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::num::{NonZeroI32, NonZeroU8, NonZeroU64};

use k8s_openapi::jiff;
use kube::CustomResource;
use kube::core::Duration;
use kubewright_schema::{format, random};
use kubewright_test::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{installed, stored};

/// schemars describes each of these types by a format alone. Its features for them would have k8s-openapi built twice.
macro_rules! formatted {
    ($($name:ident($inner:ty) = $format:literal;)*) => {
        types! { $(struct $name(#[schemars(with = "String", extend("format" = $format))] $inner);)* }
    };
}

formatted! {
    Instant(jiff::Timestamp) = "date-time";
    Day(jiff::civil::Date) = "date";
    Clock(jiff::civil::Time) = "partial-time";
    Local(jiff::civil::DateTime) = "partial-date-time";
    Span(jiff::Span) = "duration";
    Signed(jiff::SignedDuration) = "duration";
    ChronoInstant(chrono::DateTime<chrono::Utc>) = "date-time";
    ChronoDay(chrono::NaiveDate) = "date";
    ChronoClock(chrono::NaiveTime) = "partial-time";
    ChronoLocal(chrono::NaiveDateTime) = "partial-date-time";
    Id(uuid::Uuid) = "uuid";
    Link(url::Url) = "uri";
}

kind!(ParsedSpec "Parsed" {
    instant: Option<Instant>, day: Option<Day>, clock: Option<Clock>, local: Option<Local>, span: Option<Span>,
    signed: Option<Signed>, chrono_instant: Option<ChronoInstant>, chrono_day: Option<ChronoDay>,
    chrono_clock: Option<ChronoClock>, chrono_local: Option<ChronoLocal>, id: Option<Id>, link: Option<Link>,
    socket: Option<SocketAddr>, ip: Option<IpAddr>, ip6: Option<Ipv6Addr>, wait: Option<Duration>, letter: Option<char>,
    offset: Option<NonZeroI32>, count: Option<NonZeroU8>, size: Option<NonZeroU64>, ratio: Option<f32>,
});

types! {
    struct Endpoints { first: SocketAddr, second: SocketAddr }
    #[serde(untagged)]
    enum Target { Socket { address: SocketAddr, wait: Duration }, Named { name: String } }
    enum Never { Never }
    #[serde(untagged)]
    enum Expiry { Never(Never), After(Duration) }
    #[serde(untagged)]
    enum Deadline { Seconds(u32), Text(Duration) }
    #[serde(tag = "type", content = "value")]
    enum Setting { Timeout(Duration), Name(String), Off }
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    enum Tier { /** With a comment. */ Hot, Cold }
}

kind!(NestedSpec "Nested" {
    name: String, #[serde(flatten)] endpoints: Endpoints, target: Option<Target>, expiry: Option<Expiry>,
    deadline: Option<Deadline>, setting: Option<Setting>, tiers: Option<BTreeMap<Tier, Duration>>,
    #[schemars(regex(pattern = "^[1-9][0-9]*s$"))] seconds: Option<Duration>,
});

#[tokio::test]
async fn every_extreme_is_read_and_written_back() -> Result<()> {
    installed::<Parsed>().await?.assert_storable::<Parsed>().await?;
    installed::<Nested>().await?.assert_storable::<Nested>().await
}

/// `rows` has, for each field, the values that are stored and then those that are refused.
async fn assert_verdicts<K: kubewright::Version>(base: Value, rows: Value) -> Result<()> {
    let sandbox = installed::<K>().await?;
    let mut wrong = Vec::new();
    for (field, lists) in rows.as_object().unwrap() {
        for (values, is_good) in [(&lists[0], true), (&lists[1], false)] {
            for value in values.as_array().unwrap() {
                let mut spec = base.clone();
                spec[field] = value.clone();
                match stored::<K>(&sandbox, &spec).await {
                    Ok(written) if is_good => drop(stored::<K>(&sandbox, &written).await?),
                    Err(_) if !is_good => {}
                    other => wrong.push(format!(
                        "{field} = {value}: {:?}",
                        other.map_err(|error| error.to_string())
                    )),
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    Ok(())
}

#[tokio::test]
async fn usual_values_are_stored_and_near_misses_are_refused() -> Result<()> {
    let rows = json!({
        "instant": [[jiff::Timestamp::MAX, "2030-01-02T03:04:05+01:00"], ["9999-12-31T23:59:59Z", "2030-01-02T03:04:05+99:00"]],
        "chrono_instant": [["9999-12-31T23:59:59Z"], ["2030-01-02T03:04:05x1Z"]],
        "local": [["2024-02-29T00:00:00"], ["2100-02-29T00:00:00"]],
        "span": [["P1Y", "3 days", "1h 30m", "-PT0.5S"], ["P", "", "soon", "1m1h"]],
        "signed": [["90s", "PT0S", "1.5h"], ["1d", "PT"]],
        "link": [
            ["http://a", "http://10.0.0.1:8080/a b#c", "s3://bucket/key", "unix:///run/a.sock", "jdbc:postgresql://db/a"],
            ["/a", "db", "http://", "http://a:99999", "http://256.1.1.1", "http://a b/"],
        ],
        "socket": [["10.0.0.1:80", "[::1]:80", "[::ffff:10.0.0.1]:1"], ["db:80", "10.0.0.1", "[1::2::3]:1"]],
        "ip": [["::ffff:10.0.0.1"], ["00001::", "::ffff:010.0.0.1", "fe80::1%eth0"]],
        "ip6": [["::1"], ["00001::", "::ffff:010.0.0.1"]],
        "wait": [["8760000h", "9999999999h"], ["1d", "99999999999h"]],
        "letter": [["é"], ["", "ab"]],
        "offset": [[5, -5], [0, 0.5]],
        "size": [[i64::MAX, 1e18], [0, u64::MAX, 1e19]],
        "ratio": [[f32::MAX, 0.1], [1e39]],
    });
    assert_verdicts::<Parsed>(json!({}), rows).await
}

#[tokio::test]
async fn flattening_enums_and_keys_hide_nothing() -> Result<()> {
    let rows = json!({
        "second": [["[::1]:1"], ["db"]],
        "target": [[{"name": "a"}], [{"address": "db", "wait": "1s"}]],
        "expiry": [["Never", "1h"], ["Soon"]],
        "deadline": [[5, "5s"], [-1, "5"]],
        "setting": [
            [{"type": "Timeout", "value": "1s"}, {"type": "Name", "value": "any"}, {"type": "Off"}],
            [{"type": "Timeout", "value": "any"}, {"type": "Off", "value": "1s"}],
        ],
        "tiers": [[{"Hot": "1s"}], [{"Hot": "soon"}, {"Warm": "1s"}]],
        "seconds": [["5s"], ["5m", "99999999999999999999999s"]],
    });
    assert_verdicts::<Nested>(
        json!({"name": "a", "first": "10.0.0.1:1", "second": "10.0.0.1:2"}),
        rows,
    )
    .await
}

/// The search in `crd` tries a few dozen strings for each pattern. This tries many more, and their neighbours.
#[test]
fn whatever_a_pattern_admits_is_read_and_what_is_written_is_admitted() -> Result<()> {
    let crd = json!(kubewright::crd::<Parsed>()?);
    let spec = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    let mut source = fastrand::Rng::with_seed(1);
    let mut admitted = 0;
    for (name, schema) in spec["properties"].as_object().unwrap() {
        for _ in 0..if schema["pattern"].is_string() { 300 } else { 0 } {
            let mut text: Vec<char> = random::value(schema, &mut source).as_str().unwrap().chars().collect();
            if source.bool() {
                let at = source.usize(..=text.len());
                let end = text.len().min(at + source.usize(..2));
                text.splice(at..end, source.choice(*b"09ax.:/@- %[T\\").map(char::from));
            }
            let value = json!({name: String::from_iter(text)});
            if kubewright_schema::validate::fits(spec, &value) {
                let read = ParsedSpec::deserialize(&value).unwrap_or_else(|error| panic!("{value}: {error}"));
                let written = &json!(read)[name];
                assert!(
                    kubewright_schema::validate::fits(schema, written),
                    "{value} is written as {written}"
                );
                admitted += 1;
            }
        }
    }
    assert!(admitted > 1500, "{admitted}");
    Ok(())
}

#[tokio::test]
async fn formats_are_checked_as_the_server_checks_them() -> Result<()> {
    let formats = [
        "byte",
        "cidr",
        "date",
        "date-time",
        "duration",
        "email",
        "hostname",
        "ipv4",
        "ipv6",
        "uri",
        "uuid",
    ];
    let mut crd = json!(kubewright::crd::<Formats>()?);
    let fields: Value = formats
        .map(|it| (it, json!({"type": "string", "format": it})))
        .into_iter()
        .collect();
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"] = fields;
    let cluster = kubewright_test::Cluster::shared().await?;
    cluster.install_crds([serde_json::from_value(crd)?]).await?;
    let sandbox = cluster.sandbox().await?;
    let mut wrong = Vec::new();
    for name in formats {
        for text in format::examples(name).iter().chain(&["", "0", "any text!"]) {
            if stored::<Formats>(&sandbox, &json!({name: text})).await.is_ok() != format::has_format(name, text) {
                wrong.push((name, text));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:?}");
    Ok(())
}

kind!(FormatsSpec "Formats" {});
