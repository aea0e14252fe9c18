//! What the API server charges for a call. It cannot change its prices without breaking CRDs, so they are fixed, oddities
//! included: a map's keys count as empty, and a value that came from no field can take the size of `self`.

use std::collections::BTreeSet;
use std::rc::Rc;

use kube_cel::cel::IdedExpr;
use kube_cel::cel::common::ast::{Expr, LiteralValue};

use super::types::{Declared, Type};

const UNKNOWN: u64 = u64::MAX;

/// Where in the schema a value comes from.
#[derive(Clone, Debug)]
pub(super) enum Place {
    Computed,
    At(Rc<Declared>),
    /// Its path leads nowhere.
    Lost,
}

#[derive(Clone, Debug)]
pub(super) struct Operand {
    pub(super) kind: Type,
    pub(super) cost: u64,
    pub(super) place: Place,
    /// Its greatest size, if that follows from the rule.
    pub(super) size: Option<u64>,
    /// Likewise for its items.
    pub(super) entry: Option<u64>,
}

impl Operand {
    pub(super) fn new(kind: Type, cost: u64) -> Self {
        Self {
            kind,
            cost,
            place: Place::Computed,
            size: None,
            entry: None,
        }
    }
}

pub(super) struct Sizes {
    root: Rc<Declared>,
    /// The absent bounds that the cost has depended on.
    pub(super) missing: BTreeSet<String>,
}

/// The cost of reading this many bytes.
fn scan(size: u64) -> u64 {
    (size as f64 * 0.1).ceil() as u64
}

impl Sizes {
    pub(super) fn new(root: Rc<Declared>) -> Self {
        Self {
            root,
            missing: BTreeSet::new(),
        }
    }

    pub(super) fn root(&self) -> Place {
        Place::At(self.root.clone())
    }

    fn step(&self, from: &Place, step: impl Fn(&Declared) -> Option<Rc<Declared>>) -> Place {
        match from {
            Place::Computed => self.root(),
            Place::At(declared) => step(declared).map_or(Place::Lost, Place::At),
            Place::Lost => Place::Lost,
        }
    }

    pub(super) fn field(&self, of: &Place, name: &str) -> Place {
        self.step(of, |declared| {
            if let Type::Object(fields) = &declared.kind {
                fields.get(name).cloned()
            } else {
                None
            }
        })
    }

    fn element(&self, of: &Operand, kind: Type) -> Operand {
        Operand {
            place: self.step(&of.place, |declared| declared.element.clone()),
            ..Operand::new(kind, 0)
        }
    }

    pub(super) fn entries(&self, range: &Operand, key: Type, value: Type) -> [Operand; 2] {
        let keys = |it: &Declared| (it.kind.name() == "map").then(|| Rc::new(Declared::scalar("string", 0, 2)));
        let mut value = self.element(range, value);
        if matches!(value.place, Place::Lost) {
            value.size = range.entry;
        }
        [
            Operand {
                place: self.step(&range.place, keys),
                ..Operand::new(key, 0)
            },
            value,
        ]
    }

    pub(super) fn peek(&self, operand: &Operand) -> u64 {
        let scalar = ["bool", "double", "duration", "int", "timestamp", "uint"];
        let inner = if operand.kind.name() == "optional" {
            operand.kind.parameter(0)
        } else {
            operand.kind.clone()
        };
        match (operand.size, &operand.place) {
            (Some(size), _) => size,
            (None, Place::At(declared)) => declared.most,
            _ if scalar.contains(&inner.name()) => 1,
            _ => UNKNOWN,
        }
    }

    /// Like `peek`, for a size that is charged for.
    pub(super) fn of(&mut self, operand: &Operand) -> u64 {
        if let (None, Place::At(declared)) = (operand.size, &operand.place) {
            self.missing.extend(declared.missing.clone());
        }
        self.peek(operand)
    }

    /// `operands` start with the target, and `written` are the arguments after it.
    pub(super) fn call(&mut self, name: &str, kind: Type, operands: &[Operand], written: &[IdedExpr]) -> Operand {
        let sum = operands.iter().map(|operand| operand.cost).fold(0, u64::saturating_add);
        let mut result = Operand::new(kind, 0);
        let own = match (name, operands) {
            ("_&&_" | "_||_", _) => 0,
            ("_?_:_", [condition, yes, no]) => {
                result.size = Some(self.peek(yes).max(self.peek(no)));
                result.entry = yes.entry.max(no.entry);
                return Operand {
                    cost: condition.cost.saturating_add(yes.cost.max(no.cost)),
                    ..result
                };
            }
            ("dyn", [inner]) => {
                return Operand {
                    kind: Type::Dyn,
                    cost: sum.saturating_add(1),
                    ..inner.clone()
                };
            }
            ("_[_]", [of, _]) if of.kind.name() != "optional" => {
                result = Operand {
                    size: of.entry,
                    ..self.element(of, result.kind)
                };
                1
            }
            ("_+_", [a, b]) if ["bytes", "dyn", "list", "string"].contains(&result.kind.name()) => {
                let list = result.kind.name() == "list";
                let size = if list {
                    self.peek(a).saturating_add(self.peek(b))
                } else {
                    self.of(a).saturating_add(self.of(b))
                };
                result.size = Some(size);
                result.entry = a.entry.zip(b.entry).map(|(a, b)| a.max(b));
                if list { 1 } else { scan(size) }
            }
            _ => {
                let (own, size) = self.price(name, operands, written);
                result.size = size;
                own
            }
        };
        Operand {
            cost: sum.saturating_add(own),
            ..result
        }
    }

    /// The cost of the call itself, and the size of its result.
    fn price(&mut self, name: &str, operands: &[Operand], written: &[IdedExpr]) -> (u64, Option<u64>) {
        let is = |operand: &Operand, names: &[&str]| names.contains(&operand.kind.name());
        let textual = ["bytes", "dyn", "string"];
        let cost = match (name, operands) {
            ("_==_", [a, _]) if is(a, &["CIDR", "IP", "Quantity", "Semver"]) => 1,
            ("_==_" | "_!=_", [a, b]) => scan(self.smaller(a, b)),
            ("_<_" | "_<=_" | "_>_" | "_>=_", [a, b]) if is(a, &textual) && is(b, &textual) => scan(self.smaller(a, b)),
            ("@in", [_, all]) if is(all, &["dyn", "list"]) => self.of(all),
            ("startsWith" | "endsWith", [_, part]) => scan(self.of(part)),
            ("contains", [text, part]) => scan(self.of(text)).saturating_mul(scan(self.of(part))),
            ("matches" | "find" | "findAll", [text, pattern, ..]) if written.len() < operands.len() => {
                let cost = scan(self.of(text).saturating_add(1)).saturating_mul(self.of(pattern).div_ceil(4));
                return (cost, (name != "matches").then(|| self.of(text)));
            }
            ("lowerAscii" | "upperAscii" | "substring" | "trim", [text, ..]) => {
                return (scan(self.of(text)), Some(self.of(text)));
            }
            ("string", [text]) if is(text, &["bytes", "dyn"]) => return (scan(self.of(text)), Some(self.of(text))),
            ("bytes", [text]) if is(text, &["dyn", "string"]) => {
                return (scan(self.of(text)), Some(self.of(text).saturating_mul(4)));
            }
            ("strings:quote", [text]) => {
                return (
                    scan(self.of(text)),
                    Some(self.of(text).saturating_mul(2).saturating_add(2)),
                );
            }
            ("split" | "replace", [text, rest @ ..]) => {
                let size = self.of(text);
                return (
                    scan(size.saturating_mul(2)),
                    Some(self.size_after(name, size, rest, written)),
                );
            }
            ("join", [all, separator @ ..]) => {
                let count = self.of(all);
                let each = self.item_size(all);
                let between = separator
                    .first()
                    .map_or(0, |it| self.of(it))
                    .saturating_mul(count.saturating_sub(1));
                let size = count.saturating_mul(each).saturating_add(between);
                return (scan(size), Some(size));
            }
            ("indexOf" | "lastIndexOf", [text, ..]) if !is(text, &["list"]) => scan(self.of(text)),
            ("isSorted" | "sum" | "min" | "max" | "indexOf" | "lastIndexOf", [all, ..]) => {
                let texts = ["bytes", "string"].contains(&all.kind.parameter(0).name());
                let each = if texts { scan(self.item_size(all)) } else { 0 };
                self.of(all).saturating_mul(each.saturating_add(1))
            }
            ("sets:contains" | "sets:intersects" | "sets:equivalent", [a, b]) => {
                let both_ways = 1 + u64::from(name == "sets:equivalent");
                self.of(a)
                    .saturating_mul(self.of(b))
                    .saturating_mul(both_ways)
                    .saturating_add(1)
            }
            ("validate", [_, text]) => scan(self.of(text)).saturating_mul(32),
            ("url", [text]) => return (scan(self.of(text)), Some(self.of(text))),
            ("format" | "cidr" | "isCIDR" | "isIP" | "quantity" | "isQuantity" | "semver" | "isSemver", [text, ..]) => {
                scan(self.of(text))
            }
            ("ip", [text]) if !is(text, &["CIDR"]) => scan(self.of(text)),
            ("ip:isCanonical", [text]) => scan(self.of(text).saturating_mul(2)),
            ("containsIP" | "containsCIDR", [_, other]) => {
                let parsing = if is(other, &textual) { scan(self.of(other)) } else { 0 };
                parsing.saturating_add(if name == "containsIP" { 4 } else { 7 })
            }
            _ => 1,
        };
        (cost, None)
    }

    fn smaller(&mut self, a: &Operand, b: &Operand) -> u64 {
        let smaller = if self.peek(a) <= self.peek(b) { a } else { b };
        self.of(smaller)
    }

    fn item_size(&mut self, list: &Operand) -> u64 {
        match list.place {
            Place::Computed => UNKNOWN,
            _ => self.of(&self.element(list, list.kind.parameter(0))),
        }
    }

    fn size_after(&mut self, name: &str, size: u64, arguments: &[Operand], written: &[IdedExpr]) -> u64 {
        let constant = |index: usize| match written.get(index).map(|node| &node.expr) {
            Some(Expr::Literal(LiteralValue::Int(limit))) => u64::try_from(*limit.inner()).ok(),
            Some(Expr::Literal(LiteralValue::String(text))) => Some(text.inner().chars().count() as u64),
            _ => None,
        };
        match (name, arguments, constant(0).unwrap_or(0)) {
            ("replace", [_, new, ..], 0) => size.saturating_add(1).saturating_mul(self.of(new)).saturating_add(size),
            ("replace", [_, new, ..], old) if self.peek(new) > old => size.div_ceil(old).saturating_mul(self.of(new)),
            ("replace", ..) => size,
            _ => constant(1).unwrap_or(size),
        }
    }
}
