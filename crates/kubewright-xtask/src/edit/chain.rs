//! The registrations: the chain of calls on `Operator::new(..)`.

use std::ops::Range;

use syn::visit::{self, Visit};

use super::Edits;
use super::syntax::{cut, insert_below, parse, range};

const FILE: &str = "crates/operator/src/lib.rs";
const METHODS: [&str; 7] = [
    "controller",
    "conversion",
    "crd",
    "crd_version",
    "crd_yaml",
    "mutator",
    "validator",
];

pub(crate) struct Registration {
    pub(crate) call: String,
    /// A path or name by which the call is still known after the author has changed it.
    pub(crate) mark: String,
    pub(crate) methods: &'static [&'static str],
}

/// The places of `.method(..)` calls that register something, and of `Operator::new(..)`.
#[derive(Default)]
struct Calls {
    registering: Vec<(String, Range<usize>)>,
    roots: Vec<Range<usize>>,
}

impl Visit<'_> for Calls {
    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        visit::visit_expr_method_call(self, call);
        if METHODS.iter().any(|method| call.method == method) {
            self.registering
                .push((call.method.to_string(), range(&call.dot_token).start..range(call).end));
        }
    }

    fn visit_expr_call(&mut self, call: &syn::ExprCall) {
        visit::visit_expr_call(self, call);
        if let syn::Expr::Path(function) = &*call.func
            && function
                .path
                .segments
                .iter()
                .rev()
                .map(|it| it.ident.to_string())
                .take(2)
                .eq(["new", "Operator"])
        {
            self.roots.push(range(call));
        }
    }

    // Tests, and what happens only sometimes, are no place for a new registration.
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}
    fn visit_expr_if(&mut self, _: &syn::ExprIf) {}
    fn visit_expr_match(&mut self, _: &syn::ExprMatch) {}
    fn visit_expr_for_loop(&mut self, _: &syn::ExprForLoop) {}
}

fn calls(text: &str) -> Calls {
    let mut calls = Calls::default();
    if let Some(file) = parse(text) {
        calls.visit_file(&file);
    }
    calls
}

impl Registration {
    fn find(&self, text: &str) -> Option<Range<usize>> {
        let is_it = |(method, place): &(String, Range<usize>)| {
            // Of a conversion's two types, the first is the one that it registers.
            let call = &text[place.clone()];
            let call = if method == "conversion" {
                call.split(',').next().unwrap_or(call)
            } else {
                call
            };
            let mut paths = call.split(|c: char| !c.is_alphanumeric() && !":_".contains(c));
            let is_marked = |path: &str| match self.mark.strip_prefix("api::") {
                Some(short) => path == self.mark || path == short,
                None => path.split("::").any(|name| name == self.mark),
            };
            self.methods.contains(&&**method) && paths.any(is_marked)
        };
        calls(text).registering.into_iter().find(is_it).map(|(_, place)| place)
    }

    fn added_to(&self, text: &str) -> Option<String> {
        let Calls { registering, roots } = calls(text);
        let [root] = &roots[..] else { return None };
        let last = registering.last().map_or(root, |(_, place)| place);
        let line = text[..last.start].rsplit('\n').next()?;
        let rest = text[last.end..].lines().next()?.trim();
        if !rest.is_empty() && !rest.starts_with("//") {
            return Some(format!("{}{}{}", &text[..last.end], self.call, &text[last.end..]));
        }
        let deeper = if line.trim().is_empty() && last != root {
            ""
        } else {
            "    "
        };
        let indent = &line[..line.len() - line.trim_start().len()];
        Some(insert_below(text, last.end, &format!("{indent}{deeper}{}", self.call)))
    }

    pub(crate) fn is_present(&self, edits: &Edits<'_>) -> bool {
        edits.read(FILE).is_some_and(|text| self.find(&text).is_some())
    }

    pub(crate) fn add(&self, edits: &mut Edits<'_>) {
        match edits.read(FILE).and_then(|text| self.added_to(&text)) {
            _ if self.is_present(edits) => {}
            Some(text) => edits.update_rust(FILE, text),
            None => edits.leave_to_author(format!("Add this where you build the `Operator`:\n{}", self.call)),
        }
    }

    pub(crate) fn remove(&self, edits: &mut Edits<'_>) {
        match edits.read(FILE).and_then(|text| Some(cut(&text, self.find(&text)?))) {
            Some(text) => edits.update_rust(FILE, text),
            None => edits.leave_to_author(format!("Remove this where you build the `Operator`:\n{}", self.call)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_comes_and_goes_in_any_layout() {
        let call = ".crd::<api::v1::B>()";
        let new = Registration {
            call: call.to_owned(),
            mark: "api::v1::B".to_owned(),
            methods: &["crd"],
        };
        for (before, after) in [
            ("Operator::new(A, B)@", call.to_owned()),
            ("Operator::new(A, B).crd::<api::x::v1::B>()@.main()", call.to_owned()),
            (
                "let o = Operator::new(\"é\", B);\n o\n\t.crd::<api::v1::Bb>() // why@\n\t.task(t)",
                format!("\n\t{call}"),
            ),
            (
                "let mut o = kubewright::Operator::new(A, B)@; if x { o = o.crd::<C>() } o",
                call.to_owned(),
            ),
        ] {
            let text = |inserted: &str| format!("\u{feff}fn f() {{ {} }}\n", before.replace('@', inserted));
            assert_eq!(new.find(&text("")), None);
            assert_eq!(new.added_to(&text("")), Some(text(&after)));
            assert_eq!(cut(&text(&after), new.find(&text(&after)).unwrap()), text(""));
        }
        for lost in [
            "fn f() { build() }",
            "fn f( {",
            "fn f() { Operator::new(A, B); Operator::new(C, D) }",
        ] {
            assert_eq!(new.added_to(lost), None);
        }
    }
}
