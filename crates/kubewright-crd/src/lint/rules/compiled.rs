//! Each CEL rule: whether it compiles, and what it costs.

use std::collections::BTreeSet;
use std::rc::Rc;

use kubewright_internal::json::items;
use kubewright_schema::node::{RULES, brief, locate, text};
use serde_json::Value;

use super::{Context, Walk};
use crate::cel::{Declared, REQUEST_BYTES, compile};

const RULE_BUDGET: u64 = 10_000_000;
const REASONS: [&str; 4] = [
    "FieldValueDuplicate",
    "FieldValueForbidden",
    "FieldValueInvalid",
    "FieldValueRequired",
];

impl Walk<'_> {
    pub(super) fn rules(&mut self, schema: &Value, resource: bool, context: &Context) {
        let path = &context.path;
        match Declared::of(schema, path, resource).map(Rc::new) {
            Some(this) => {
                for rule in items(&schema[RULES]) {
                    self.rule(rule, schema, &this, context);
                }
            }
            None => self
                .report
                .error("cel", path, "a rule needs a field whose type is known"),
        }
    }

    fn rule(&mut self, rule: &Value, schema: &Value, this: &Rc<Declared>, context: &Context) {
        let mut refuse = |problem: &str| {
            self.report.error(
                "cel",
                &context.path,
                format!("the rule {} {problem}", brief(&rule["rule"])),
            );
        };
        if let Some(problem) = wording_problem(rule, schema) {
            return refuse(problem);
        }
        let optional = rule["optionalOldSelf"] == true;
        let compiled = match compile(text(&rule["rule"]), this, optional) {
            Ok(compiled) if compiled.result.name() == "bool" => compiled,
            Ok(compiled) => return refuse(&format!("must be a bool, but is of the type {}", compiled.result)),
            Err(why) => return refuse(&format!("does not compile: {why}")),
        };
        match (&context.unkeyed, compiled.uses_old_self) {
            (Some(list), true) => {
                return refuse(&format!(
                    "uses oldSelf, so {} must be a map list",
                    list.trim_start_matches('.')
                ));
            }
            (_, false) if !rule["optionalOldSelf"].is_null() => {
                return refuse("has optionalOldSelf, but does not use oldSelf");
            }
            _ => {}
        }
        let message = rule["messageExpression"].as_str().filter(|text| !text.is_empty());
        let message = match message.map(|text| compile(text, this, optional)).transpose() {
            Ok(Some(message)) if message.result.name() != "string" => {
                return refuse("has a messageExpression that is no string");
            }
            Ok(message) => message,
            Err(why) => return refuse(&format!("has a messageExpression that does not compile: {why}")),
        };
        let count = context.count.clone().unwrap_or(REQUEST_BYTES / (this.least + 1));
        let missing = compiled
            .missing
            .into_iter()
            .chain(context.count.clone().err().into_iter().flatten())
            .collect();
        self.charge(
            &format!("the rule {}", brief(&rule["rule"])),
            compiled.cost.saturating_mul(count),
            &missing,
            &context.path,
        );
        if let Some(message) = message {
            let name = format!("the messageExpression {}", brief(&rule["messageExpression"]));
            self.charge(&name, message.cost, &message.missing, &context.path);
        }
    }

    fn charge(&mut self, name: &str, cost: u64, missing: &BTreeSet<String>, path: &str) {
        let advice = match missing.is_empty() {
            true => "lower the bounds of the lists and strings that it reads, or simplify it".to_owned(),
            false => format!("add {}", missing.iter().cloned().collect::<Vec<_>>().join(", and ")),
        };
        if cost > RULE_BUDGET {
            let factor = cost as f64 / RULE_BUDGET as f64;
            let factor = if factor > 100.0 {
                "over 100".to_owned()
            } else {
                format!("{factor:.3}")
            };
            self.report.error(
                "cel-cost",
                path,
                format!("{name} can cost {factor} times the budget; {advice}"),
            );
        }
        self.total = self.total.saturating_add(cost);
        if cost > self.dearest.0 {
            self.dearest = (cost, path.to_owned(), advice);
        }
    }
}

fn wording_problem(rule: &Value, schema: &Value) -> Option<&'static str> {
    let field = |name: &str| text(&rule[name]);
    let blank = |name| !field(name).is_empty() && field(name).trim().is_empty();
    let broken = |name| field(name).trim().contains(['\n', '\r']);
    let problems = [
        (field("rule").trim().is_empty(), "is empty"),
        (
            blank("message") || broken("message") || blank("messageExpression"),
            "needs a message of one line",
        ),
        (
            broken("rule") && field("message").is_empty(),
            "has several lines, so it needs a message",
        ),
        (
            rule["reason"].is_string() && !REASONS.contains(&field("reason")),
            "has an unknown reason; use FieldValueInvalid",
        ),
        (
            locate(schema, field("fieldPath")).is_none(),
            "has a fieldPath that names no field below it",
        ),
    ];
    problems
        .into_iter()
        .find(|(found, _)| *found)
        .map(|(_, problem)| problem)
}
