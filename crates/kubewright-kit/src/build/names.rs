//! Names that every kind accepts. They are stored in clusters, so the rule can never change.

use ring::digest::{SHA256, digest};

/// A StatefulSet adds 11 characters to its name, for a label of its pods that may have 63.
const LIMIT: usize = 52;

/// `wanted`, if that is a short DNS label. Otherwise it is cut and cleaned, and ends in a hash that keeps it distinct.
pub(crate) fn fit(wanted: &str) -> String {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let starts_with_letter = |name: &str| name.starts_with(|c: char| c.is_ascii_lowercase());
    if wanted.len() <= LIMIT && wanted.chars().all(is_allowed) && starts_with_letter(wanted) && !wanted.ends_with('-') {
        return wanted.to_owned();
    }
    let mut stem = wanted.to_ascii_lowercase().replace(|c| !is_allowed(c), "-");
    // The name of a Service must start with a letter.
    if !starts_with_letter(&stem) {
        stem.insert(0, 'x');
    }
    let hash = hex::encode(&digest(&SHA256, wanted.as_bytes()).as_ref()[..4]);
    stem.truncate(LIMIT - hash.len() - 1);
    format!("{}-{hash}", stem.trim_end_matches('-'))
}

/// Takes `db-2` apart into `db` and 2.
pub(crate) fn split_number(name: &str) -> Option<(&str, i64)> {
    let (stem, number) = name.rsplit_once('-')?;
    Some((stem, number.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn names_are_as_clusters_have_them() {
        assert_eq!(fit("db-backup"), "db-backup");
        assert_eq!(fit("abc."), "abc-5ac9481b");
        assert_eq!(fit("1"), "x1-6b86b273");
        assert_eq!(fit(&"a".repeat(52)), "a".repeat(52));
        assert_eq!(fit(&"a".repeat(53)), "a".repeat(43) + "-abe346a7");
    }

    #[test]
    fn any_names_fit_and_stay_distinct() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut name = || -> String {
            let length = random.usize(..90);
            (0..length)
                .filter_map(|_| random.choice("aaaaaaz09-.:Aé".chars().collect::<Vec<_>>()))
                .collect()
        };
        let wanted: BTreeSet<String> = (0..2000)
            .map(|_| name())
            .chain((50..70).map(|n| "a".repeat(n)))
            .collect();
        let fitted: BTreeSet<String> = wanted.iter().map(|name| fit(name)).collect();
        assert_eq!(fitted.len(), wanted.len());
        for name in fitted {
            assert!(name.len() <= 52 && fit(&name) == name, "{name}");
        }
    }
}
