//! Recognises the items of a list after it has been edited.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::hash::Hash;

use serde_json::Value;

use crate::json::entries;

/// Where a schema gives no keys, the first of these that tells the items apart is taken for one.
const USUAL_KEYS: [&str; 7] = ["name", "id", "uid", "key", "type", "ordinal", "index"];

/// What to make of an item that only stands where another stood.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InItsPlace {
    /// It is that item, with a new name.
    Renamed,
    /// It has replaced that item.
    Replaced,
}

/// Which of the `old` items each `new` one is. `keys` are the list's keys in its schema. The surest signs are tried first.
pub fn origins(old: &[Value], new: &[Value], keys: &[String], in_its_place: InItsPlace) -> Vec<Option<usize>> {
    let mut pairs = Pairs {
        old,
        new,
        origins: vec![None; new.len()],
        is_taken: vec![false; old.len()],
    };
    pairs.by(|item| item);
    let keys = match keys {
        [] => Vec::from_iter(
            USUAL_KEYS
                .into_iter()
                .find(|key| is_a_key(key, old) && is_a_key(key, new)),
        ),
        keys => keys.iter().map(String::as_str).collect(),
    };
    if keys.is_empty() {
        pairs.by_rare_fields();
        pairs.by_place(|old, new| texts(old).eq(texts(new)));
    } else {
        pairs.by(|item| Vec::from_iter(keys.iter().map(|key| &item[key])));
    }
    if in_its_place == InItsPlace::Renamed {
        pairs.by_place(|_, _| true);
    }
    pairs.origins
}

fn is_a_key(name: &str, items: &[Value]) -> bool {
    let mut seen = HashSet::new();
    items.iter().all(|it| !it[name].is_null() && seen.insert(&it[name]))
}

fn texts(item: &Value) -> impl Iterator<Item = (&String, &Value)> {
    entries(item).filter(|(_, value)| value.is_string())
}

/// The fields whose value only one item has, with that item's place.
fn rare_fields(items: &[Value]) -> HashMap<(&String, &Value), usize> {
    let mut all = HashMap::new();
    for (place, item) in items.iter().enumerate() {
        for field in entries(item).filter(|(_, value)| !value.is_null() && !value.is_boolean()) {
            all.entry(field).and_modify(|it| *it = None).or_insert(Some(place));
        }
    }
    let rare = all.into_iter().filter_map(|(field, place)| Some((field, place?)));
    rare.collect()
}

struct Pairs<'a> {
    old: &'a [Value],
    new: &'a [Value],
    origins: Vec<Option<usize>>,
    is_taken: Vec<bool>,
}

impl<'a> Pairs<'a> {
    fn pair(&mut self, old: usize, new: usize) {
        if !self.is_taken[old] && self.origins[new].is_none() {
            (self.is_taken[old], self.origins[new]) = (true, Some(old));
        }
    }

    /// Items with the same sign are paired in their order.
    fn by<K: Eq + Hash>(&mut self, sign: impl Fn(&'a Value) -> K) {
        let mut waiting = HashMap::<K, VecDeque<usize>>::new();
        for (old, item) in self.old.iter().enumerate().filter(|(old, _)| !self.is_taken[*old]) {
            waiting.entry(sign(item)).or_default().push_back(old);
        }
        for (new, item) in self.new.iter().enumerate() {
            if self.origins[new].is_none()
                && let Some(old) = waiting.get_mut(&sign(item)).and_then(VecDeque::pop_front)
            {
                self.pair(old, new);
            }
        }
    }

    /// A text says more than a number, which may be a count that two items reach in turn.
    fn by_rare_fields(&mut self) {
        let in_old = rare_fields(self.old);
        let mut scores = BTreeMap::<(usize, usize), usize>::new();
        for (field, new) in rare_fields(self.new) {
            if let Some(&old) = in_old.get(&field) {
                *scores.entry((old, new)).or_default() += if field.1.is_number() { 1 } else { 3 };
            }
        }
        let mut scores = Vec::from_iter(scores);
        scores.sort_by_key(|&((old, new), score)| (std::cmp::Reverse(score), old.abs_diff(new)));
        for ((old, new), _) in scores {
            self.pair(old, new);
        }
    }

    fn by_place(&mut self, are_alike: impl Fn(&Value, &Value) -> bool) {
        if self.old.len() != self.new.len() {
            return;
        }
        for place in 0..self.old.len() {
            if are_alike(&self.old[place], &self.new[place]) {
                self.pair(place, place);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn of(old: Value, new: Value, keys: &[String]) -> Vec<Option<usize>> {
        let [old, new] = [&old, &new].map(|list| list.as_array().unwrap());
        origins(old, new, keys, InItsPlace::Replaced)
    }

    #[test]
    fn an_item_is_followed_and_a_newcomer_is_not_taken_for_one_that_left() {
        for key in ["name", "id", "host"] {
            let old = json!([{key: "a", "up": true}, {key: "b", "up": true}]);
            let new = json!([{key: "c", "up": true}, {key: "b", "up": false}]);
            assert_eq!(of(old.clone(), new, &[]), [None, Some(1)], "{key}");
            assert_eq!(of(old, json!([{key: "b", "up": false}]), &[]), [Some(1)], "{key}");
        }
        assert_eq!(of(json!([{"count": 1}]), json!([{"count": 2}]), &[]), [Some(0)]);
    }

    #[test]
    fn the_keys_of_the_schema_come_first() {
        let old = json!([{"pod": "a", "name": "leader"}, {"pod": "b", "name": "follower"}]);
        let new = json!([{"pod": "b", "name": "leader"}, {"pod": "c", "name": "follower"}]);
        assert_eq!(of(old, new, &["pod".to_owned()]), [Some(1), None]);
    }
}
