//! CEL rules. kube's CEL support parses and evaluates them. It has no type checker, and its cost estimate is not the API
//! server's, so those two are here.

mod check;
mod cost;
mod functions;
mod implies;
mod types;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use kube_cel::cel::IdedExpr;
use kube_cel::cel::parser::Parser;
use serde_json::Value;

pub(crate) use self::check::compile;
pub(crate) use self::implies::is_implied;
pub(crate) use self::types::{Declared, REQUEST_BYTES};

/// Go's parser allows 250 levels, but ours needs far more stack for each.
const NESTING_LIMIT: u16 = 96;
/// A chain such as `a + b + c` is as deep as it is long.
const LENGTH_LIMIT: usize = 100_000;
/// How many parsed rules are kept, so that a directory of any size can be checked.
const KEPT: usize = 1000;

/// Generated CRDs repeat their rules in each version, and parsing is the slow part.
fn parse(rule: &str) -> Result<Rc<IdedExpr>, String> {
    thread_local!(static PARSED: RefCell<HashMap<String, Result<Rc<IdedExpr>, String>>> = RefCell::default());
    PARSED.with_borrow_mut(|parsed| {
        if parsed.len() >= KEPT {
            parsed.clear();
        }
        let parse = || {
            if rule.len() > LENGTH_LIMIT {
                return Err(format!("it is over {LENGTH_LIMIT} characters long"));
            }
            let parser = || {
                Parser::new()
                    .enable_optional_syntax(true)
                    .max_recursion_depth(NESTING_LIMIT)
                    .parse(rule)
            };
            let result = std::panic::catch_unwind(parser).map_err(|_| "it is not valid CEL".to_owned())?;
            result.map(Rc::new).map_err(|errors| match errors.errors.first() {
                // For this one the parser has only a dump of its own state.
                Some(error) if error.msg.contains("Recursion limit") => {
                    format!("it is nested too deeply; this check follows {NESTING_LIMIT} levels")
                }
                Some(error) => format!("column {}: {}", error.pos.1, error.msg),
                None => "it is not valid CEL".to_owned(),
            })
        };
        parsed.entry(rule.to_owned()).or_insert_with(parse).clone()
    })
}

/// The rules that `value` fails, with their paths. One that cannot be evaluated here is passed over.
pub(crate) fn failures(schema: &Value, value: &Value, old: Option<&Value>) -> Vec<(String, String)> {
    let relevant = rules_in_use(schema, value);
    let errors = std::panic::catch_unwind(|| kube_cel::validate(&relevant, value, old).err())
        .ok()
        .flatten();
    let failed = errors.into_iter().flat_map(|errors| errors.into_vec());
    failed
        .filter(|error| error.kind == kube_cel::ErrorKind::ValidationFailure || error.message.contains("No such key"))
        .map(|error| {
            (
                format!(".{}", error.field_path).trim_end_matches('.').to_owned(),
                error.message,
            )
        })
        .collect()
}

/// The schema without the fields that `value` lacks, whose rules would otherwise be compiled too.
fn rules_in_use(schema: &Value, value: &Value) -> Value {
    let kept = kubewright_internal::json::entries(schema).filter_map(|(keyword, inner)| {
        let inner = match keyword.as_str() {
            "description" => return None,
            "properties" => kubewright_internal::json::entries(inner)
                .filter_map(|(name, field)| Some((name.clone(), rules_in_use(field, value.get(name)?))))
                .collect(),
            _ => inner.clone(),
        };
        Some((keyword.clone(), inner))
    });
    kept.collect()
}
