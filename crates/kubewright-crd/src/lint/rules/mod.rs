//! Defaults, CEL rules, and the cost budget.

#[cfg(feature = "cel")]
mod compiled;

use std::collections::BTreeSet;

use kubewright_internal::json::entries;
use kubewright_schema::node::{EMBEDDED, LIST_TYPE, RULES, brief};
use kubewright_schema::validate::UNCHECKED_IN_DEFAULTS;
use serde_json::Value;

use crate::finding::Report;
use crate::validate;

const SCHEMA_BUDGET: u64 = 100_000_000;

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
            self.rules(schema, resource, context);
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

    #[cfg(not(feature = "cel"))]
    fn rules(&mut self, _: &Value, _: bool, context: &Context) {
        self.report.error(
            "cel",
            &context.path,
            "this build cannot check rules; give it the feature `cel`",
        );
    }
}
