//! The order of a workflow's steps.

/// For each step, the steps that it requires. A name that is unknown, repeated or part of a cycle is an error.
pub(super) fn requirements(steps: &[(&str, &[String])]) -> Result<Vec<Vec<usize>>, String> {
    let place = |wanted: &str| steps.iter().position(|(name, _)| *name == wanted);
    let mut all = Vec::new();
    for (index, (name, requires)) in steps.iter().enumerate() {
        if place(name) != Some(index) {
            return Err(format!("two steps are named `{name}`; rename one"));
        }
        let found = requires
            .iter()
            .map(|other| place(other).ok_or_else(|| format!("the step `{name}` requires `{other}`, which is no step")));
        all.push(found.collect::<Result<Vec<_>, _>>()?);
    }
    let sorted = order(&all);
    let Some(mut at) = (0..all.len()).find(|index| !sorted.contains(index)) else {
        return Ok(all);
    };
    // Every step that is left requires another that is, so following them comes round.
    let mut path = Vec::new();
    while !path.contains(&at) {
        path.push(at);
        at = all[at]
            .iter()
            .copied()
            .find(|other| !sorted.contains(other))
            .unwrap_or(at);
    }
    let cycle: Vec<&str> = path
        .iter()
        .skip_while(|index| **index != at)
        .chain([&at])
        .map(|index| steps[*index].0)
        .collect();
    Err(format!(
        "the steps require each other in a cycle: {}; remove one requirement",
        cycle.join(" -> ")
    ))
}

/// The order of declaration, except that a step comes after those that it requires.
pub(super) fn order(requirements: &[Vec<usize>]) -> Vec<usize> {
    let mut sorted = Vec::new();
    while let Some(next) =
        (0..requirements.len()).find(|i| !sorted.contains(i) && requirements[*i].iter().all(|r| sorted.contains(r)))
    {
        sorted.push(next);
    }
    sorted
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(steps: &str) -> String {
        let parsed: Vec<(&str, Vec<String>)> = steps
            .split(' ')
            .map(|step| (&step[..1], step[1..].chars().map(String::from).collect()))
            .collect();
        let borrowed: Vec<(&str, &[String])> = parsed.iter().map(|(name, requires)| (*name, &requires[..])).collect();
        requirements(&borrowed).map_or_else(
            |problem| problem,
            |all| order(&all).iter().map(|index| parsed[*index].0).collect(),
        )
    }

    #[test]
    fn steps_follow_their_requirements_and_mistakes_are_named() {
        assert_eq!(check("ac b c da"), "bcad");
        assert!(check("ab bc cd db").contains("cycle: b -> c -> d -> b;"));
        assert!(check("aa").contains("a -> a"));
        assert!(check("ax").contains("`x`, which is no step"));
        assert!(check("a a").contains("two steps"));
    }
}
