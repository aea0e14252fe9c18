//! Whether old rules guarantee a new one. It reasons only about `&&`, `||`, numeric limits and fields that are new, and
//! otherwise says no.

use kube_cel::cel::IdedExpr;
use kube_cel::cel::common::ast::{CallExpr, Expr, LiteralValue};

use super::parse;

/// `is_new` says whether a path from `self` names a field that no stored object has.
pub(crate) fn is_implied(new: &str, old: &[&str], is_new: &dyn Fn(&[&str]) -> bool) -> bool {
    let (Ok(wanted), known) = (
        parse(new),
        old.iter().filter_map(|rule| parse(rule).ok()).collect::<Vec<_>>(),
    ) else {
        return old.contains(&new);
    };
    old.contains(&new) || follows(&wanted, &known.iter().map(|rule| &**rule).collect::<Vec<_>>(), is_new)
}

fn call<'a>(node: &'a IdedExpr, name: &str) -> Option<&'a [IdedExpr]> {
    if let Expr::Call(call) = &node.expr {
        (call.func_name == name).then_some(&call.args[..])
    } else {
        None
    }
}

fn follows(wanted: &IdedExpr, known: &[&IdedExpr], is_new: &dyn Fn(&[&str]) -> bool) -> bool {
    if let Some(parts) = call(wanted, "_&&_") {
        return parts.iter().all(|part| follows(part, known, is_new));
    }
    constant(wanted, is_new) == Some(true) || known.iter().any(|known| implies(known, wanted))
}

fn implies(known: &IdedExpr, wanted: &IdedExpr) -> bool {
    if let Some(cases) = call(known, "_||_") {
        return cases.iter().all(|case| implies(case, wanted));
    }
    if let Some(parts) = call(wanted, "_&&_") {
        return parts.iter().all(|part| implies(known, part));
    }
    shape(known) == shape(wanted)
        || call(wanted, "_||_").is_some_and(|cases| cases.iter().any(|case| implies(known, case)))
        || call(known, "_&&_").is_some_and(|parts| parts.iter().any(|part| implies(part, wanted)))
        || limit(known)
            .zip(limit(wanted))
            .is_some_and(|(known, wanted)| known.0 == wanted.0 && known.1 <= wanted.1)
}

/// For `x <= 5` and its like: what is limited and in which direction, and a rank that is higher for a looser limit.
fn limit(node: &IdedExpr) -> Option<((String, bool), (f64, bool))> {
    let Expr::Call(CallExpr { func_name, args, .. }) = &node.expr else {
        return None;
    };
    let upper = ["_<_", "_<=_", "_>_", "_>=_"]
        .iter()
        .position(|name| name == func_name)?
        < 2;
    let bound = match &args.get(1)?.expr {
        Expr::Literal(LiteralValue::Int(bound)) => *bound.inner() as f64,
        Expr::Literal(LiteralValue::Double(bound)) => *bound.inner(),
        _ => return None,
    };
    Some((
        (shape(args.first()?), upper),
        (if upper { bound } else { -bound }, func_name.contains('=')),
    ))
}

/// The expression's value for every stored object, if new fields alone decide it.
fn constant(node: &IdedExpr, is_new: &dyn Fn(&[&str]) -> bool) -> Option<bool> {
    let of = |node| constant(node, is_new);
    match &node.expr {
        Expr::Literal(LiteralValue::Boolean(value)) => Some(*value.inner()),
        Expr::Select(select) if select.test => is_new(&path(node)?).then_some(false),
        Expr::Call(call) => match (&*call.func_name, &call.args[..]) {
            ("!_", [inner]) => of(inner).map(|value| !value),
            ("_?_:_", [condition, yes, no]) => of(if of(condition)? { yes } else { no }),
            ("_==_", [a, b]) => Some(of(a)? == of(b)?),
            (junctor @ ("_||_" | "_&&_"), [a, b]) => {
                let decisive = Some(junctor == "_||_");
                if of(a) == decisive || of(b) == decisive {
                    decisive
                } else {
                    of(a).and(of(b))
                }
            }
            _ => None,
        },
        _ => None,
    }
}

fn path(node: &IdedExpr) -> Option<Vec<&str>> {
    match &node.expr {
        Expr::Ident(name) => (name == "self" || name == "oldSelf").then(Vec::new),
        Expr::Select(select) => Some([path(&select.operand)?, vec![&select.field]].concat()),
        _ => None,
    }
}

/// The tree as text, without the numbers that the parser gives its nodes.
fn shape(node: &IdedExpr) -> String {
    let text = format!("{node:?}");
    text.split("Expr { id: ")
        .map(|part| part.trim_start_matches(|c: char| c.is_ascii_digit()))
        .collect()
}
