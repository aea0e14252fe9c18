//! The API server rewrites quantities to a canonical form: `1000m` is stored as `1`, and `1024Mi` as `1Gi`.

/// Whether the strings under a field of this name are quantities in the built-in kinds.
pub fn is_holder(field: &str) -> bool {
    [
        "resources",
        "hard",
        "capacity",
        "overhead",
        "limits",
        "sizeLimit",
        "divisor",
        "averageValue",
    ]
    .contains(&field)
}

pub fn equal(a: &str, b: &str) -> bool {
    nanos(a).is_some_and(|a| Some(a) == nanos(b))
}

/// The value in billionths. As in the API server, less than one of those is rounded away from zero.
pub fn nanos(text: &str) -> Option<i128> {
    let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if !fraction.chars().all(|c| c.is_ascii_digit()) {
        return None;
    }
    let position = |suffixes: &[&str]| {
        suffixes
            .iter()
            .position(|known| *known == suffix)
            .map(|index| index as i32)
    };
    let (twos, tens) = match position(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        Some(index) => (10 * (index + 1), 0),
        None => match position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
            Some(index) => (0, 3 * (index - 3)),
            None => (0, i32::from(suffix.strip_prefix(['e', 'E'])?.parse::<i8>().ok()?)),
        },
    };
    let value = format!("{whole}{fraction}")
        .parse::<i128>()
        .ok()?
        .checked_mul(1 << twos)?;
    let shift = (tens + 9).checked_sub(i32::try_from(fraction.len()).ok()?)?;
    match 10_i128.checked_pow(shift.unsigned_abs()) {
        _ if value == 0 => Some(0),
        scale if shift >= 0 => value.checked_mul(scale?),
        Some(scale) => Some(value / scale + (value % scale).signum()),
        None => Some(value.signum()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_amount_are_equal() {
        for (a, b) in [
            ("1000m", "1"),
            ("0.5", "500m"),
            ("1024Mi", "1Gi"),
            ("1.5Gi", "1536Mi"),
            ("1e3", "1k"),
            ("-0e33", "0"),
            ("0.3333333333", "333333334n"),
            ("-1e-99", "-1n"),
        ] {
            assert!(equal(a, b), "{a} {b}");
        }
        for (a, b) in [
            ("1G", "1Gi"),
            ("lots", "lots "),
            ("", "0"),
            ("9e127", "8e127"),
            ("1é", "1"),
            (".-5", "-50m"),
        ] {
            assert!(!equal(a, b), "{a} {b}");
        }
    }
}
