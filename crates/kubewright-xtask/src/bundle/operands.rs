//! The images that the operator starts. A mirror for a cluster without internet access copies only those that a bundle lists.

use std::collections::{BTreeMap, BTreeSet};

use kubewright_internal::json::{entries, items};
use serde_json::Value;

/// `listed`, and the images in the samples' `children` that the samples do not name themselves, as those are their users' choice.
pub(super) fn images(
    listed: &BTreeMap<String, String>,
    samples: &[Value],
    children: &[Value],
) -> BTreeMap<String, String> {
    let mut found = BTreeSet::new();
    children.iter().for_each(|child| of_containers(child, &mut found));
    let given = Value::from(samples).to_string();
    found.retain(|image| !given.contains(&Value::from(*image).to_string()) && listed.values().all(|it| it != image));
    let found = found
        .into_iter()
        .zip(1..)
        .map(|(image, number)| (format!("operand-{number}"), image.to_owned()));
    found.chain(listed.clone()).collect()
}

fn of_containers<'a>(value: &'a Value, found: &mut BTreeSet<&'a str>) {
    let containers = items(&value["containers"]).chain(items(&value["initContainers"]));
    found.extend(containers.filter_map(|container| container["image"].as_str()));
    entries(value).for_each(|(_, inner)| of_containers(inner, found));
}

/// The variable in which tools that mirror or pin a bundle replace an image's name.
pub(super) fn variable(name: &str) -> String {
    format!("RELATED_IMAGE_{}", name.to_uppercase().replace(['-', '.'], "_"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_image_that_the_operator_chooses_is_listed_and_one_of_the_users_is_not() {
        let pod =
            json!({"initContainers": [{"image": "tools:1"}], "containers": [{"image": "mine:1"}, {"image": "db:2"}]});
        let job = json!({"spec": {"jobTemplate": {"spec": {"template": {"spec": pod}}}}});
        let listed = [("db".to_owned(), "db:2".to_owned())].into();
        let found = images(&listed, &[json!({"spec": {"image": "mine:1"}})], &[job]);
        assert_eq!(json!(found), json!({"db": "db:2", "operand-1": "tools:1"}));
    }
}
