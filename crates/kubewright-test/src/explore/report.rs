//! The message for a history that broke a rule.

use serde_json::json;

use super::history::Failure;
use super::rules;

/// `shrinking` is whether its steps broke the rule again when they were replayed.
pub(super) fn describe(seed: u64, failure: &Failure, shrinking: crate::Result<bool>) -> String {
    let Failure { steps, violation } = failure;
    let lines: String = steps.iter().map(|step| format!("        {}\n", json!(step))).collect();
    // The steps hold the user's text, which must not end the raw string.
    let mut fence = "#".to_owned();
    while lines.contains(&format!("\"{fence}")) {
        fence.push('#');
    }
    let origin = match shrinking {
        Err(error) => format!("It was not shrunk to the end ({error:#})"),
        Ok(true) => format!("It was shrunk to {} of its steps", steps.len()),
        Ok(false) => "It depends on timing, as a replay did not show it, so it was not shrunk".to_owned(),
    };
    let advice = match violation.rule.as_str() {
        rules::SURVIVES => "If this may be lost and made again, name it in `disposable`.",
        _ => "If this is meant to depend on history, name the object or the field in `ignore`.",
    };
    format!(
        "the history of seed {seed} {violation}\n\
         {origin}. This test replays them with the operator's log, given that `explorer` builds your `Explore`:\n\n\
         #[tokio::test]\n\
         async fn seed_{seed}() -> Result<()> {{\n    \
             let steps = r{fence}\"\n{lines}    \"{fence};\n    \
             let cluster = Cluster::start().await?;\n    \
             explorer(&cluster).replay(steps).await\n\
         }}\n\n\
         {advice}"
    )
}

#[cfg(test)]
mod tests {
    use super::super::rules::Violation;
    use super::super::step;
    use super::*;

    #[test]
    fn the_printed_steps_read_back_whatever_text_they_hold() {
        let edit = json!({"do": "edit", "object": "A a", "patch": {"spec": "#\"##\n", "b": "#"}, "rush": true});
        let steps = step::parse(&format!("\u{feff}{edit}\r\n\r\n  {{\"do\": \"crash\"}}")).unwrap();
        let (rule, details) = (String::new(), Vec::new());
        let violation = Violation { rule, details };
        let failure = Failure { steps, violation };
        let message = describe(1, &failure, Ok(true));
        let pasted = message.split_once("r###\"").unwrap().1.split_once("\"###").unwrap().0;
        assert_eq!(step::parse(pasted).unwrap(), failure.steps);
        let mistyped = step::parse(r#"{"do": "delete", "objekt": "A a"}"#).unwrap_err();
        assert!(format!("{mistyped:#}").contains("unknown field `objekt`"));
    }
}
