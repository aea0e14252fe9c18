//! Type-checks a rule, and adds up the most that it can cost.

use std::collections::BTreeSet;
use std::rc::Rc;

use kube_cel::cel::IdedExpr;
use kube_cel::cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue};
use kubewright_schema::pattern;

use super::cost::{Operand, Place, Sizes};
use super::types::{Declared, Type};
use super::{functions, parse};

const TYPE_NAMES: [&str; 11] = [
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "optional_type",
    "string",
    "type",
    "uint",
];
/// Go's own limit.
const DEPTH_LIMIT: usize = 250;

pub(crate) struct Compiled {
    pub(crate) result: Type,
    pub(crate) cost: u64,
    pub(crate) uses_old_self: bool,
    /// The bounds that would lower the cost, as in `maxItems on spec.hosts`.
    pub(crate) missing: BTreeSet<String>,
}

pub(crate) fn compile(rule: &str, this: &Rc<Declared>, optional_old_self: bool) -> Result<Compiled, String> {
    let at_root = |kind| Operand {
        place: Place::At(this.clone()),
        ..Operand::new(kind, 0)
    };
    let old = if optional_old_self {
        Type::Named("optional", vec![this.kind.clone()])
    } else {
        this.kind.clone()
    };
    let variables = vec![
        ("self".to_owned(), at_root(this.kind.clone())),
        ("oldSelf".to_owned(), at_root(old)),
    ];
    let mut checker = Checker {
        sizes: Sizes::new(this.clone()),
        variables,
        uses_old_self: false,
        mixed: false,
        depth: 0,
    };
    let Operand { kind, cost, .. } = checker.visit(&*parse(rule)?)?;
    Ok(Compiled {
        result: kind,
        cost,
        uses_old_self: checker.uses_old_self,
        missing: checker.sizes.missing,
    })
}

struct Checker {
    sizes: Sizes,
    variables: Vec<(String, Operand)>,
    uses_old_self: bool,
    /// Whether a list may mix types here, as it may in the arguments of `format`.
    mixed: bool,
    depth: usize,
}

type Checked = Result<Operand, String>;

impl Checker {
    fn visit(&mut self, node: &IdedExpr) -> Checked {
        self.depth += 1;
        let checked = match &node.expr {
            _ if self.depth > DEPTH_LIMIT => Err(format!("it is nested over {DEPTH_LIMIT} deep")),
            Expr::Literal(value) => Ok(literal(value)),
            Expr::Ident(name) => self.variable(name),
            Expr::Select(_) if is_type_name(node) => Ok(self.type_name()),
            Expr::Select(select) => self
                .visit(&select.operand)
                .and_then(|of| self.select(&of, &select.field, select.test)),
            Expr::Call(call) => self.call(call),
            Expr::Comprehension(comprehension) => self.comprehension(comprehension),
            Expr::List(list) => {
                let elements = list.elements.iter().enumerate();
                self.collection(
                    "list",
                    10,
                    &[elements
                        .map(|(n, it)| (it, list.optional_indices.contains(&n)))
                        .collect()],
                )
            }
            Expr::Map(map) => {
                let entries = map.entries.iter().filter_map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => Some(((&entry.key, false), (&entry.value, entry.optional))),
                    EntryExpr::StructField(_) => None,
                });
                self.collection("map", 30, &<[_; 2]>::from(entries.unzip()))
            }
            Expr::Struct(_) | Expr::Unspecified => Err("a rule cannot construct an object".to_owned()),
        };
        self.depth -= 1;
        checked
    }

    fn variable(&mut self, name: &str) -> Checked {
        match self.variables.iter().rposition(|(known, _)| known == name) {
            Some(place) => {
                self.uses_old_self |= place == 1;
                Ok(Operand {
                    cost: 1,
                    ..self.variables[place].1.clone()
                })
            }
            None if TYPE_NAMES.contains(&name) => Ok(self.type_name()),
            None => Err(format!("there is no variable {name}; start from `self`")),
        }
    }

    fn type_name(&self) -> Operand {
        Operand {
            place: self.sizes.root(),
            ..Operand::new(Type::plain("type"), 1)
        }
    }

    fn select(&mut self, of: &Operand, name: &str, test: bool) -> Checked {
        let optional = of.kind.name() == "optional";
        let holder = if optional {
            of.kind.parameter(0)
        } else {
            of.kind.clone()
        };
        let kind = match &holder {
            Type::Object(fields) => {
                let field = fields.get(name).or_else(|| fields.get(&format!("__{name}__")));
                field
                    .ok_or_else(|| format!("there is no field {name} that CEL can see"))?
                    .kind
                    .clone()
            }
            Type::Named("map", _) | Type::Dyn => holder.parameter(1),
            other => return Err(format!("a value of the type {other} has no field {name}")),
        };
        if test {
            return Ok(Operand::new(Type::plain("bool"), of.cost));
        }
        let cost = of
            .cost
            .saturating_add(["map", "object"].contains(&of.kind.name()).into());
        let kind = if optional {
            Type::Named("optional", vec![kind])
        } else {
            kind
        };
        Ok(Operand {
            place: self.sizes.field(&of.place, name),
            ..Operand::new(kind, cost)
        })
    }

    /// A list has one column of expressions and a map has two. Each says whether it is marked optional.
    fn collection(&mut self, name: &'static str, mut cost: u64, columns: &[Vec<(&IdedExpr, bool)>]) -> Checked {
        let mut parameters = Vec::new();
        let mut entry = 0;
        for column in columns {
            let mut all = Type::plain("unknown");
            entry = 0;
            for (node, optional) in column {
                let operand = self.visit(node)?;
                let kind = if *optional {
                    operand.kind.parameter(0)
                } else {
                    operand.kind.clone()
                };
                let alike = all.name() == "unknown" || (all.name() == "dyn") == (kind.name() == "dyn");
                let common = if alike { all.common(&kind) } else { None };
                let common = common.or(self.mixed.then_some(Type::Dyn));
                all = common.ok_or_else(|| format!("a {name} cannot mix the types {all} and {kind}"))?;
                cost = cost.saturating_add(operand.cost);
                entry = entry.max(self.sizes.peek(&operand));
            }
            parameters.push(all);
        }
        let size = columns.first().map(|column| column.len() as u64);
        Ok(Operand {
            size,
            entry: Some(entry),
            ..Operand::new(Type::Named(name, parameters), cost)
        })
    }

    fn call(&mut self, call: &CallExpr) -> Checked {
        let mut name = call.func_name.clone();
        let mut target = call.target.as_deref();
        if let Some(Expr::Ident(space)) = target.map(|target| &target.expr)
            && functions::exists(&format!("{space}:{name}"))
        {
            name = format!("{space}:{name}");
            target = None;
        }
        if let Some(checked) = target.and_then(|target| self.unexpanded_macro(&name, target, &call.args)) {
            return checked;
        }
        if let (
            "_?._",
            [
                of,
                IdedExpr {
                    expr: Expr::Literal(LiteralValue::String(field)),
                    ..
                },
            ],
        ) = (&*name, &call.args[..])
        {
            let of = self.visit(of)?;
            let field = self.select(&of, field.inner(), false)?.kind;
            let kind = if of.kind.name() == "optional" {
                field
            } else {
                Type::Named("optional", vec![field])
            };
            return Ok(Operand::new(kind, of.cost.saturating_add(1)));
        }
        let outer = self.mixed;
        self.mixed |= name == "format";
        let operands: Result<Vec<Operand>, String> = target
            .into_iter()
            .chain(&call.args)
            .map(|node| self.visit(node))
            .collect();
        self.mixed = outer;
        let operands = operands?;
        let kind = functions::resolve(
            &name,
            target.is_some(),
            &operands.iter().map(|it| &it.kind).collect::<Vec<_>>(),
        )?;
        check_constant(&name, &call.args)?;
        Ok(self.sizes.call(&name, kind, &operands, &call.args))
    }

    fn within(&mut self, variables: Vec<(&str, Operand)>, nodes: &[&IdedExpr]) -> Result<Vec<Operand>, String> {
        let outer = self.variables.len();
        self.variables
            .extend(variables.into_iter().map(|(name, operand)| (name.to_owned(), operand)));
        let checked = nodes.iter().map(|node| self.visit(node)).collect();
        self.variables.truncate(outer);
        checked
    }

    /// The key or index, and the value, of each entry of `range`.
    fn entries(&self, range: &Operand) -> Result<[Operand; 2], String> {
        let (key, value) = match range.kind.name() {
            "list" => (Type::plain("int"), range.kind.parameter(0)),
            "map" | "dyn" => (range.kind.parameter(0), range.kind.parameter(1)),
            _ => return Err(format!("a value of the type {} cannot be iterated over", range.kind)),
        };
        Ok(self.sizes.entries(range, key, value))
    }

    fn comprehension(&mut self, it: &ComprehensionExpr) -> Checked {
        let range = self.visit(&it.iter_range)?;
        let start = self.visit(&it.accu_init)?;
        let [key, value] = self.entries(&range)?;
        let each = if range.kind.name() == "list" { value } else { key };
        let accumulator = Operand {
            place: Place::Lost,
            ..start.clone()
        };
        let variables = vec![(&*it.accu_var, accumulator), (&*it.iter_var, each)];
        let parts = self.within(variables, &[&it.loop_cond, &it.loop_step, &it.result])?;
        let [condition, step, result] = <[Operand; 3]>::try_from(parts).map_err(|_| "it is not valid CEL")?;
        let count = self.sizes.of(&range);
        let repeated = count.saturating_mul(condition.cost.saturating_add(step.cost));
        let cost = [range.cost, start.cost, result.cost]
            .into_iter()
            .fold(repeated, u64::saturating_add);
        Ok(match start.kind.name() {
            "list" => Operand {
                size: Some(count),
                entry: step.entry,
                ..Operand::new(step.kind, cost)
            },
            _ => Operand::new(result.kind, cost),
        })
    }

    /// The macros that the parser leaves as calls.
    fn unexpanded_macro(&mut self, name: &str, target: &IdedExpr, arguments: &[IdedExpr]) -> Option<Checked> {
        // How many variables it has, and what each round costs beside the body.
        let (count, overhead) = match (name, arguments.len()) {
            ("optMap" | "optFlatMap", 2) => (1, 14),
            ("all", 3) => (2, 3),
            ("exists", 3) => (2, 4),
            ("existsOne" | "exists_one", 3) => (2, 2),
            ("transformList", 3 | 4) => (2, 12),
            ("transformMap" | "transformMapEntry", 3 | 4) => (2, 4),
            _ => return None,
        };
        let (names, bodies) = arguments.split_at(count);
        let names = names.iter().map(|node| {
            if let Expr::Ident(name) = &node.expr {
                Some(&**name)
            } else {
                None
            }
        });
        let names: Vec<&str> = names.collect::<Option<_>>()?;
        let mut check = || {
            let range = self.visit(target)?;
            let (values, rounds) = match name {
                "optMap" | "optFlatMap" => (vec![Operand::new(range.kind.parameter(0), 0)], 1),
                _ => (self.entries(&range)?.to_vec(), self.sizes.of(&range)),
            };
            let parts = self.within(
                names.iter().copied().zip(values).collect(),
                &bodies.iter().collect::<Vec<_>>(),
            )?;
            let round = parts.iter().map(|part| part.cost).fold(overhead, u64::saturating_add);
            let body = parts.last().map_or(Type::Dyn, |part| part.kind.clone());
            let kind = match name {
                "optMap" => Type::Named("optional", vec![body]),
                "optFlatMap" | "transformMapEntry" => body,
                "transformList" => Type::Named("list", vec![body]),
                "transformMap" => Type::Named("map", vec![self.entries(&range)?[0].kind.clone(), body]),
                _ => functions::resolve("!_", false, &[&body])
                    .map_err(|_| format!("the body of {name} must be a bool"))?,
            };
            let size = ["list", "map"].contains(&kind.name()).then_some(rounds);
            Ok(Operand {
                size,
                ..Operand::new(
                    kind,
                    rounds
                        .saturating_mul(round)
                        .saturating_add(range.cost)
                        .saturating_add(1),
                )
            })
        };
        Some(check())
    }
}

fn literal(value: &LiteralValue) -> Operand {
    let (name, size) = match value {
        LiteralValue::Boolean(_) => ("bool", 1),
        LiteralValue::Bytes(bytes) => ("bytes", bytes.inner().len()),
        LiteralValue::Double(_) => ("double", 1),
        LiteralValue::Int(_) => ("int", 1),
        LiteralValue::Null => ("null", 1),
        LiteralValue::String(text) => ("string", text.inner().chars().count()),
        LiteralValue::UInt(_) => ("uint", 1),
    };
    Operand {
        size: Some(size as u64),
        ..Operand::new(Type::plain(name), 0)
    }
}

fn is_type_name(node: &IdedExpr) -> bool {
    fn dotted(node: &IdedExpr) -> Option<String> {
        match &node.expr {
            Expr::Ident(name) => ["google", "net", "kubernetes"].contains(&&**name).then(|| name.clone()),
            Expr::Select(select) => Some(format!("{}.{}", dotted(&select.operand)?, select.field)),
            _ => None,
        }
    }
    let known = [
        "google.protobuf.Duration",
        "google.protobuf.Timestamp",
        "net.IP",
        "net.CIDR",
        "kubernetes.Quantity",
    ];
    dotted(node).is_some_and(|name| known.contains(&&*name))
}

/// The API server evaluates constant arguments when it compiles a rule.
fn check_constant(function: &str, arguments: &[IdedExpr]) -> Result<(), String> {
    let Some(Expr::Literal(LiteralValue::String(text))) = arguments.first().map(|node| &node.expr) else {
        return Ok(());
    };
    let text = text.inner();
    let duration = r"^[+-]?(0|((\d+\.?\d*|\.\d+)(ns|us|µs|μs|ms|s|m|h))+)$";
    match function {
        "matches" | "find" | "findAll" => {
            pattern::check(text).map_err(|why| format!("{text:?} is not a pattern: {why}"))
        }
        "duration" if !pattern::matches(duration, text) => Err(format!("{text:?} is not a duration, such as 1h30m")),
        "timestamp" if text.parse::<k8s_openapi::jiff::Timestamp>().is_err() => {
            Err(format!("{text:?} is not an RFC 3339 time"))
        }
        _ => Ok(()),
    }
}
