//! The syntax of the well-known types that are parsed from a string.
//!
//! schemars says of them only `string`, or names a format that the API server checks more loosely than they do. So each is
//! recognised by what it reads, and gets a pattern which admits everything that it writes and nothing that it cannot read.

use std::sync::LazyLock;

use serde_json::{Value, json};

/// The API server's `ipv4` format allows leading zeros, and Rust does not.
pub(super) const IPV4: &str =
    r"((25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])\.){3}(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])";
const PORT: &str = "([0-5]?[0-9]{1,4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])";
const TIME: &str = "([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]";
const FRACTION: &str = r"(\.[0-9]{1,9})?";
const DATE: &str = "([0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|\
                    ([0-9]{2}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)";
/// The format `date-time` checks the date and the time, and this checks what follows them.
const OFFSET: &str = "([Zz]|[+-]([01][0-9]|2[0-3]):[0-5][0-9])";
/// An offset must not carry a time into a year that is written with a sign.
const PAST_CHRONO: &str = r"^(0000-01-01.*\+|9999-12-31.*-)";
/// jiff's last instant is 9999-12-30T22:00:00Z. On its last two days, only UTC is admitted.
const PAST_JIFF: &str = r"^(0000-01-01.*\+|9999-12-(31|(29|30).*[^Zz]$|30.(23|22:(00:)?(0[1-9]|[1-5]))))";
/// A duration with no number in it, or with a loose end.
const NO_UNITS: &str = "^-?P?$|[T ]$";

pub(super) struct Form {
    /// The format that schemars gives the type, or nothing.
    pub(super) format: &'static str,
    pub(super) reads: [&'static str; 2],
    /// A near miss.
    pub(super) refuses: &'static str,
    pub(super) demand: Value,
}

/// Of several forms of one format that a type seems to have, the first is the right one.
pub(super) static FORMS: LazyLock<Vec<Form>> = LazyLock::new(|| {
    let form = |format, reads, refuses, pattern: &str, not: Option<&str>| {
        let mut demand = json!({"pattern": format!("^{pattern}$")});
        if let Some(not) = not {
            demand["not"] = json!({"pattern": not});
        }
        Form {
            format,
            reads,
            refuses,
            demand,
        }
    };
    let instants = ["2030-01-02T03:04:05Z", "2030-01-02T03:04:05.6+01:00"];
    let not_a_url = r"(?i)^((https?|wss?|ftp):(/?[^/]|/?$|//([/?#]|$))|file:[/\\]{2}[^/]*[:@])";
    let hex = "[0-9A-Fa-f]";
    vec![
        // kube's Duration writes seconds, so those may have more digits than the other units.
        form(
            "",
            ["1h2m3s4ms", "1.5s"],
            "1d",
            &format!(
                "[+-]?(0|([0-9]{{1,10}}{FRACTION}(ns|us|µs|μs|ms|s|m|h)){{1,6}}|([0-9]{{1,19}}|10{{19}}){FRACTION}s)"
            ),
            None,
        ),
        form("", ["+/8=", "YQ=="], "YR==", BASE64, None),
        form("byte", ["+/8=", "YQ=="], "YR==", BASE64, None),
        form(
            "",
            ["10.0.0.1:80", "0.0.0.0:65535"],
            "10.0.0.1:65536",
            &format!("{IPV4}:{PORT}"),
            None,
        ),
        form(
            "",
            ["[::1]:80", "[fd00::]:65535"],
            "[::1]:65536",
            &format!(r"\[{}(%[0-9]{{1,9}})?\]:{PORT}", ipv6()),
            None,
        ),
        form(
            "",
            ["03:04:05", "23:59:59.5"],
            "24:00:00",
            &format!("{TIME}{FRACTION}"),
            None,
        ),
        form(
            "",
            ["2030-01-02T03:04:05", "2024-02-29T23:59:59.5"],
            "2023-02-29T03:04:05",
            &format!("{DATE}T{TIME}{FRACTION}"),
            None,
        ),
        form(
            "date-time",
            instants,
            "9999-12-31T23:59:59Z",
            &format!(".{{19}}([.,][0-9]{{1,9}})?{OFFSET}"),
            Some(PAST_JIFF),
        ),
        form(
            "date-time",
            instants,
            "2030-01-02T03:04:05x6Z",
            &format!(r".{{19}}(\.[0-9]+)?{OFFSET}"),
            Some(PAST_CHRONO),
        ),
        form("duration", ["P1Y2DT3H", "2 weeks"], "1s1h", &span(), Some(NO_UNITS)),
        form(
            "duration",
            ["PT1H2M", "1h30m"],
            "1d",
            &signed_duration(),
            Some(NO_UNITS),
        ),
        form(
            "uri",
            ["https://example.com/a", "mailto:a@example.com"],
            "/a",
            &url(),
            Some(not_a_url),
        ),
        form(
            "uuid",
            [
                "0f8fad5b-d9cb-469f-a165-70867728950e",
                "0f8fad5bd9cb469fa16570867728950e",
            ],
            "0f8fad5b-d9cb469fa16570867728950e",
            &format!("({hex}{{8}}(-{hex}{{4}}){{3}}-{hex}{{12}}|{hex}{{32}})"),
            None,
        ),
    ]
});

/// The API server's checks of these formats refuse some of what the types write, so a form replaces them.
pub(super) const REPLACED_FORMATS: [&str; 3] = ["byte", "duration", "uri"];

const BASE64: &str = "([A-Za-z0-9+/]{4})*([A-Za-z0-9+/][AQgw]==|[A-Za-z0-9+/]{2}[AEIMQUYcgkosw048]=)?";

/// Eight groups, or fewer round a `::`, or a mapped IPv4 address. In Kubernetes 1.31 the `ipv6` format allows more than Rust reads.
pub(super) fn ipv6() -> String {
    let group = "[0-9A-Fa-f]{1,4}";
    let groups = |most: usize| match most {
        0 => String::new(),
        _ => format!("({group}(:{group}){{0,{}}})?", most - 1),
    };
    let shortened: Vec<String> = (0..8)
        .map(|before| format!("{}::{}", groups(before), groups(7 - before)))
        .collect();
    format!("(({group}:){{7}}{group}|{}|::ffff:{IPV4})", shortened.join("|"))
}

fn url() -> String {
    // A last label that looks like a number would be taken for part of an IPv4 address.
    let name = r"([A-Za-z0-9_-]+\.)*([A-Za-z_]|[0-9]+[A-WYZa-wyz_-])[A-Za-z0-9_-]*\.?";
    let host = format!(r"({name}|{IPV4}|\[{}\])", ipv6());
    let user = "([A-Za-z0-9._~%!$&'()*+,;=:-]*@)?";
    format!(
        r"[A-Za-z][A-Za-z0-9+.-]*:(//({user}{host}(:{PORT})?)?([/?#][^\x00-\x1f]*)?|/?([^/\\\x00-\x20][^\x00-\x1f]*)?)"
    )
}

/// jiff's Span, in ISO 8601 or as in `2 weeks 3d`. Each unit has as many digits as always fit.
fn span() -> String {
    let iso = format!(
        "P([0-9]{{1,4}}Y)?([0-9]{{1,5}}M)?([0-9]{{1,6}}W)?([0-9]{{1,6}}D)?(T([0-9]{{1,8}}H)?([0-9]{{1,10}}M)?([0-9]{{1,11}}{FRACTION}S)?)?"
    );
    let calendar =
        "([0-9]{1,4} ?(y|years?) ?)?([0-9]{1,5} ?(mo|months?) ?)?([0-9]{1,6} ?(w|weeks?) ?)?([0-9]{1,6} ?(d|days?) ?)?";
    format!("-?({iso}|{calendar}{}?)", clock())
}

/// jiff's SignedDuration. It writes hours, so those may have more digits where the other units are small.
fn signed_duration() -> String {
    let any = format!("([0-9]{{1,9}}H)?([0-9]{{1,9}}M)?([0-9]{{1,9}}{FRACTION}S)?");
    let written = format!("[0-9]{{1,15}}H([0-5]?[0-9]M)?([0-5]?[0-9]{FRACTION}S)?");
    format!("-?(PT({any}|{written})|{})", clock())
}

/// As in `1h 30m`. Only the last unit may have a fraction.
fn clock() -> String {
    let [hours, minutes, seconds] = [" ?(h|hours?)", " ?(m|mins?|minutes?)", " ?(s|secs?|seconds?)"];
    let number = "[0-9]{1,7}";
    format!(
        "(({number}{hours} ?)?({number}{minutes} ?)?({number}{FRACTION}{seconds}|({number}{seconds} ?)?{number} ?ms)|\
         ({number}{hours} ?)?{number}{FRACTION}{minutes}|{number}{FRACTION}{hours})"
    )
}
