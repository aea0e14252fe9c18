use serde_json::Value;
use sha2::{Digest, Sha256};

/// A hash that is the same in every process and release. It is stored in clusters, so a different function would
/// rewrite every child once.
pub(crate) fn stable_hash(value: &mut Value) -> u64 {
    // Another crate may switch serde_json to keeping keys in insertion order.
    value.sort_all_objects();
    let digest = Sha256::digest(serde_json::to_vec(value).unwrap_or_default());
    digest.first_chunk().copied().map_or(0, u64::from_be_bytes)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_hash_is_the_start_of_sha256_over_sorted_compact_json() {
        // printf '{"a":1,"b":2}' | sha256sum
        assert_eq!(stable_hash(&mut json!({"b": 2, "a": 1})), 0x4325_8cff_783f_e703);
    }
}
