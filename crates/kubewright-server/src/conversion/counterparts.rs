//! Finds what a struct of an object has become in a conversion. The author's code may have renamed it, merged it into
//! its parent or moved it in a list, so it is recognised by its values.

use std::collections::{BTreeMap, HashMap};

use kubewright_internal::json::{entries, items};
use kubewright_internal::shape::Shape;
use serde_json::{Value, json};

use super::path::{self, Path, Step};

/// A value that more structs have says nothing about any of them.
const COMMON: usize = 64;

/// The structs of an object in one version.
pub(super) struct Structs<'a> {
    shape: &'a Shape,
    all: Vec<Struct>,
    by_path: HashMap<Path, usize>,
    /// Each struct that has the value, and the name of its field.
    by_value: HashMap<Value, Vec<(usize, String)>>,
}

struct Struct {
    path: Path,
    scalars: Vec<(String, Value)>,
    /// The structs that are its own fields.
    inner: Vec<usize>,
}

impl<'a> Structs<'a> {
    pub(super) fn new(object: &Value, shape: &'a Shape) -> Self {
        let mut structs = Self {
            shape,
            all: Vec::new(),
            by_path: HashMap::new(),
            by_value: HashMap::new(),
        };
        structs.add(object, shape, &[]);
        structs
    }

    /// Returns the place of `value` among the structs, if it is one.
    fn add(&mut self, value: &Value, shape: &Shape, here: &[Step]) -> Option<usize> {
        let below = |step| [here, &[step]].concat();
        for (place, item) in items(value).enumerate().filter(|(_, item)| !is_scalar(item)) {
            self.add(item, shape.each(), &below(Step::Item(place)));
        }
        let (mut scalars, mut inner) = (Vec::new(), Vec::new());
        let is_known = |name: &str| shape.is_a_map() || shape.properties.contains_key(name);
        for (name, field) in entries(value).filter(|(name, _)| is_known(name) && !path::is_standard(here, name)) {
            if is_scalar(field) {
                scalars.push((name.clone(), field.clone()));
            } else {
                inner.extend(self.add(field, shape.field(name)?, &below(Step::to(name, shape))));
            }
        }
        if !value.is_object() || shape.is_a_map() {
            return None;
        }
        // The key in a map may be a field of the item in a list.
        if let Some(Step::Key(key)) = here.last() {
            scalars.push((String::new(), json!(key)));
        }
        let place = self.all.len();
        for (name, value) in &scalars {
            self.by_value
                .entry(value.clone())
                .or_default()
                .push((place, name.clone()));
        }
        self.by_path.insert(here.to_vec(), place);
        let path = here.to_vec();
        self.all.push(Struct { path, scalars, inner });
        Some(place)
    }

    /// Where the struct at `path` is among `others`. `None` if that is in doubt.
    pub(super) fn counterpart(&self, path: &[Step], others: &Self) -> Option<Path> {
        let found = self.most_alike(*self.by_path.get(path)?, others)?;
        // An item that the conversion left out is still more like one of the others than like the rest.
        let is_mutual = path::choices(path).next().is_none()
            || path::choices(&self.all[others.most_alike(found, self)?].path).eq(path::choices(path));
        is_mutual.then(|| others.all[found].path.clone())
    }

    fn most_alike(&self, place: usize, others: &Self) -> Option<usize> {
        let Struct { path, scalars, inner } = &self.all[place];
        let namesake = others.by_path.get(path).copied();
        if namesake.is_some() && path::choices(path).next().is_none() {
            return namesake;
        }
        let votes = self.votes(place, others);
        let Some(&most) = votes.values().max() else {
            let around = |&inner: &usize| {
                let (_, parent) = others.all[self.most_alike(inner, others)?].path.split_last()?;
                others.by_path.get(parent).copied().filter(|_| !parent.is_empty())
            };
            let unchanged = namesake.filter(|&it| others.all[it].scalars == *scalars);
            return inner.iter().find_map(around).or(unchanged);
        };
        let mut best: Vec<usize> = votes.keys().copied().filter(|it| votes[it] == most).collect();
        if best.len() > 1 {
            best.retain(|&it| path::choices(&others.all[it].path).eq(path::choices(path)));
        }
        match best[..] {
            [only] => Some(only),
            _ => namesake.filter(|it| best.contains(it)),
        }
    }

    /// How much each of `others` has in common with the struct at `place`.
    fn votes(&self, place: usize, others: &Self) -> BTreeMap<usize, usize> {
        let Struct { path, scalars, .. } = &self.all[place];
        let ours = path::pattern(path);
        // What this version has under another name is something else, unless it is a parent.
        let may_be_it = |other: usize| {
            let theirs = path::pattern(&others.all[other].path);
            theirs.first() == ours.first() && (ours.starts_with(&theirs) || self.shape.at(&theirs).is_none())
        };
        let mut votes = BTreeMap::new();
        for (name, value) in scalars {
            let holders = others.by_value.get(value).filter(|all| all.len() <= COMMON);
            for (other, its_name) in holders.into_iter().flatten().filter(|(other, _)| may_be_it(*other)) {
                let weight = if value.is_string() {
                    3
                } else {
                    usize::from(value.is_number())
                };
                *votes.entry(*other).or_default() += weight + usize::from(name == its_name);
            }
        }
        votes.retain(|_, votes| *votes > 0);
        votes
    }
}

fn is_scalar(value: &Value) -> bool {
    !value.is_object() && !value.is_array()
}
