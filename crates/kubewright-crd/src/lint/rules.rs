//! Defaults, CEL rules, and the cost budget.

use std::collections::BTreeSet;
use std::rc::Rc;

use kubewright_internal::json::{entries, items};
use kubewright_schema::node::{EMBEDDED, LIST_TYPE, RULES, brief, locate, text};
use kubewright_schema::validate::UNCHECKED_IN_DEFAULTS;
use serde_json::Value;

use crate::cel::{Declared, REQUEST_BYTES, compile};
use crate::finding::Report;
use crate::validate;

const RULE_BUDGET: u64 = 10_000_000;
const SCHEMA_BUDGET: u64 = 100_000_000;
const REASONS: [&str; 4] = [
    "FieldValueDuplicate",
    "FieldValueForbidden",
    "FieldValueInvalid",
    "FieldValueRequired",
];

/// What the lists and maps round a node mean for its rules.
#[derive(Clone)]
struct Context {
    path: String,
    /// How often the node can occur, or the bounds that are missing to say.
    count: Result<u64, BTreeSet<String>>,
    /// A list above it whose items cannot be matched with their earlier selves.
    unkeyed: Option<String>,
    /// The API server does not check the defaults there.
    in_map: bool,
}

struct Walk<'a> {
    report: &'a mut Report,
    total: u64,
    refused_a_rule: bool,
    /// The dearest rule's cost, path and advice.
    dearest: (u64, String, String),
}

pub(super) fn check(root: &Value, report: &mut Report) {
    let before = report.errors();
    let mut walk = Walk {
        report,
        total: 0,
        refused_a_rule: false,
        dearest: Default::default(),
    };
    walk.node(
        root,
        &Context {
            path: String::new(),
            count: Ok(1),
            unkeyed: None,
            in_map: false,
        },
    );
    let (total, (cost, path, advice)) = (walk.total, walk.dearest);
    if total > SCHEMA_BUDGET && report.errors() == before {
        let sum = format!("the rules together can cost {total}, over the budget of {SCHEMA_BUDGET}");
        report.error(
            "cel-cost",
            &path,
            format!("{sum}, and the dearest is here, at {cost}; {advice}"),
        );
    }
}

impl Walk<'_> {
    fn node(&mut self, schema: &Value, context: &Context) {
        let path = &context.path;
        let resource = context.path.is_empty() || schema[EMBEDDED] == true;
        if schema[RULES][0].is_object() {
            let before = self.report.errors();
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
            self.refused_a_rule |= self.report.errors() > before;
        }
        for (name, field) in entries(&schema["properties"]) {
            self.node(
                field,
                &Context {
                    path: format!("{path}.{name}"),
                    ..context.clone()
                },
            );
        }
        for (keyword, bound) in [("items", "maxItems"), ("additionalProperties", "maxProperties")] {
            let Some(inner) = schema.get(keyword).filter(|inner| inner.is_object()) else {
                continue;
            };
            let count = match (context.count.clone(), schema[bound].as_i64()) {
                (count, Some(most)) => count.map(|count| count.saturating_mul(most.max(0) as u64)),
                (count, None) => {
                    let missing = format!("{bound} on {}", path.trim_start_matches('.'));
                    Err(count.err().into_iter().flatten().chain([missing]).collect())
                }
            };
            let unkeyed = (keyword == "items" && schema[LIST_TYPE] != "map").then(|| path.clone());
            self.node(
                inner,
                &Context {
                    path: format!("{path}[*]"),
                    count,
                    unkeyed: context.unkeyed.clone().or(unkeyed),
                    in_map: context.in_map || keyword != "items",
                },
            );
        }
        // A default is checked by running the rules, and one that was refused may take any time or memory.
        if let Some(default) = schema.get("default").filter(|_| !self.refused_a_rule) {
            self.default(default, schema, resource, context);
        }
    }

    fn default(&mut self, default: &Value, schema: &Value, resource: bool, context: &Context) {
        for (inner, problem) in validate::problems(schema, default, resource, Some(default)) {
            let at = if inner.is_empty() {
                String::new()
            } else {
                format!(" at {inner}")
            };
            let message = format!("its default {} is invalid{at}: {problem}", brief(default));
            match context.in_map || UNCHECKED_IN_DEFAULTS.contains(&&*problem) {
                true => self.report.warn("default", &context.path, message),
                false => self.report.error("default", &context.path, message),
            }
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
