//! Admission policies that keep a user from borrowing the operator's rights, by naming what they may not use.
//!
//! One CEL expression can afford two questions to the authorizer, so a loop cannot ask them. The names that a request adds
//! are put in a list, and each place in that list has a validation of its own.

use kubewright_internal::description::{Description, Reach, Rule, Webhook};
use kubewright_internal::references::{
    BYPASS, Lent, MOST_NAMES, NAME_REFUSED, PODS_REFUSED, PathStep, Reference, References, Referent, Spelling,
    TOO_MANY, bypass_group,
};
use serde_json::{Value, json};

use crate::install::Install;

const HOME: &str = "(has(request.namespace) ? request.namespace : '')";

impl Install<'_> {
    /// The admission policies by which only those who may use a Secret, an account or pods can have the operator do so.
    pub fn reference_policies(self) -> Vec<Value> {
        let versions = self.description.references.iter();
        versions.flat_map(|it| policy_and_binding(self, it)).collect()
    }
}

/// What exempts the operator's own writes. Unlike its account's name, a right holds in every overlay and release.
pub(crate) fn bypass_rules(description: &Description) -> Vec<Rule> {
    let rule = |kind: &References| Rule {
        reach: if kind.is_namespaced {
            Reach::Watched
        } else {
            Reach::Cluster
        },
        group: bypass_group(&description.domain),
        resource: kind.resource(),
        names: [].into(),
        verbs: [BYPASS.to_owned()].into(),
        switch: None,
    };
    description.references.iter().map(rule).collect()
}

/// `description`, with webhooks that do the policies' work. It is for OLM, which installs no admission policy.
pub fn with_reference_webhooks(mut description: Description) -> Description {
    let webhook = |kind: &References| Webhook {
        mutating: false,
        path: kind.webhook_path(),
        group: kind.group.clone(),
        version: kind.version.clone(),
        plural: kind.plural.clone(),
        resources: vec![kind.plural.clone()],
        operations: ["CREATE", "UPDATE"].map(str::to_owned).into(),
        fail_open: false,
        timeout_seconds: 10,
        namespace_selector: None,
        object_selector: None,
    };
    description.webhooks.extend(description.references.iter().map(webhook));
    description
}

fn policy_and_binding(install: Install<'_>, kind: &References) -> [Value; 2] {
    let name = format!("{}-references-{}.{}", install.name(), kind.version, kind.resource());
    let rule = json!({
        "apiGroups": [kind.group], "apiVersions": [kind.version], "resources": [kind.plural], "operations": ["CREATE", "UPDATE"],
    });
    // To check another version as well would make a write in the stored one wait for the conversion webhook.
    let match_policy = if kind.is_hub { "Equivalent" } else { "Exact" };
    let is_not_the_operator = format!(
        "!authorizer.group({}).resource({}).namespace({HOME}).check('{BYPASS}').allowed()",
        quoted(&bypass_group(&install.description.domain)),
        quoted(&kind.resource())
    );
    let (pods, names): (Vec<_>, Vec<_>) = kind.fields.iter().partition(|it| it.to == Referent::Pods);
    let mut variables = vec![variable("home", HOME)];
    let mut validations = Vec::new();
    if !pods.is_empty() {
        variables.push(variable("pods", &may("create", "pods")));
        validations.extend(pods.into_iter().map(pods_validation));
    }
    if !names.is_empty() {
        variables.extend(name_variables(&names));
        validations.extend(name_validations());
    }
    let policy = json!({
        "failurePolicy": "Fail",
        "matchConstraints": {"matchPolicy": match_policy, "resourceRules": [rule]},
        "matchConditions": [{"name": "not-the-operator", "expression": is_not_the_operator}],
        "variables": variables,
        "validations": validations,
    });
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    let metadata = install.cluster_meta(&name);
    [
        ("ValidatingAdmissionPolicy", policy),
        ("ValidatingAdmissionPolicyBinding", binding),
    ]
    .map(|(kind, spec)| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec}))
}

fn variable(name: &str, expression: &str) -> Value {
    json!({"name": name, "expression": expression})
}

/// A JSON string is a CEL string too, so any text is safe.
fn quoted(text: &str) -> String {
    json!(text).to_string()
}

/// Whether the user may do this to every such object of the namespace.
fn may(verb: &str, resource: &str) -> String {
    format!("authorizer.group('').resource('{resource}').namespace(variables.home).check('{verb}').allowed()")
}

/// What was there before is let through, so that anyone can still edit the rest, or remove a finalizer.
fn pods_validation(reference: &Reference) -> Value {
    let holds = |new: &str| {
        let is_new = Fold::ALL.over("dyn(oldObject)", &reference.path, "old", &|old| {
            format!("{old} != {new}")
        });
        format!("size({new}) == 0 || !{is_new}")
    };
    let is_unchanged = Fold::ALL.over("dyn(object)", &reference.path, "new", &holds);
    json!({
        "expression": format!("{is_unchanged} || variables.pods"),
        "message": reference.field() + PODS_REFUSED,
        "reason": "Forbidden",
    })
}

/// `added` has what [`line`] says of each name that the old object lacks. It asks the authorizer nothing, as a message may not.
fn name_variables(references: &[&Reference]) -> Vec<Value> {
    // CEL cannot flatten a list of lists, but it can join and split text.
    let lines = |object: &str| {
        let each = references
            .iter()
            .map(|it| Fold::JOIN.over(object, &it.path, "each", &|value| line(it, value)));
        format!(r"({}).split('\n')", Vec::from_iter(each).join(" + "))
    };
    let added = r"(variables.now == variables.before ? [''] : variables.now).filter(line, line != '' && !(line in variables.before)).map(line, line.split('\t'))";
    let mut variables = vec![
        variable("now", &lines("dyn(object)")),
        variable("before", &lines("dyn(oldObject)")),
        variable("added", added),
    ];
    variables.extend(Lent::ALL.map(|kind| variable(kind.resource(), &may(kind.verb(), kind.resource()))));
    let may_use_all = Lent::ALL.map(|kind| format!("(it[1] == '{0}' ? variables.{0} : false)", kind.resource()));
    let is_covered = format!(
        "variables.added.map(it, variables.home in ['', it[3]] && ({}))",
        may_use_all.join(" || ")
    );
    variables.push(variable("isCovered", &is_covered));
    variables
}

/// One line for a name, with tabs between the start of its refusal, its resource, verb, namespace, name and key.
fn line(reference: &Reference, value: &str) -> String {
    let Referent::Object(kind, spelling) = reference.to else {
        return "''".to_owned();
    };
    let field =
        |name: &str| format!("('{name}' in {value} && {value}['{name}'] != null ? string({value}['{name}']) : '')");
    let (name, place) = match spelling {
        Spelling::Text => (
            value.to_owned(),
            format!(r"({value}.contains('/') ? {value}.replace('/', '\t') : variables.home + '\t' + {value})"),
        ),
        Spelling::NameAndKey => (
            field("name"),
            format!(r"variables.home + '\t' + {value}.name + '\t' + {}", field("key")),
        ),
        Spelling::NameAndNamespace => (
            field("name"),
            format!(
                r"({} == '' ? variables.home : string({value}['namespace'])) + '\t' + {value}.name",
                field("namespace")
            ),
        ),
    };
    let start = format!(
        "{} names the {kind:?} \t{}\t{}\t",
        reference.field(),
        kind.resource(),
        kind.verb()
    );
    format!(
        r"({name} == '' ? '' : ({} + {place}).replace('\n', ' ') + '\n')",
        quoted(&start)
    )
}

fn name_validations() -> Vec<Value> {
    let check = |place: usize| {
        let it = format!("variables.added[{place}]");
        json!({
            "expression": format!(
                "size(variables.added) <= {place} || variables.isCovered[{place}] || \
                 authorizer.group('').resource({it}[1]).namespace({it}[3]).name({it}[4]).check({it}[2]).allowed()"
            ),
            "messageExpression": format!("{it}[0] + {it}[4] + '{NAME_REFUSED}' + {it}[2] + ' it'"),
            "reason": "Forbidden",
        })
    };
    let is_within_reach = format!("size(variables.added) <= {MOST_NAMES} || !(false in variables.isCovered)");
    let limit = json!({"expression": is_within_reach, "message": TOO_MANY, "reason": "Forbidden"});
    [limit].into_iter().chain((0..MOST_NAMES).map(check)).collect()
}

/// A way to make one CEL value of all the values at a path.
struct Fold {
    /// The result where there are none.
    empty: &'static str,
    /// The macro that visits a list or a map, and what follows it.
    method: &'static str,
    after: &'static str,
}

impl Fold {
    const ALL: Self = Self {
        empty: "true",
        method: "all",
        after: "",
    };
    const JOIN: Self = Self {
        empty: "''",
        method: "map",
        after: ".join()",
    };

    /// Folds what `leaf` makes of each value at `path` under `value`. The names of its variables start with `prefix`.
    fn over(&self, value: &str, path: &[PathStep], prefix: &str, leaf: &dyn Fn(&str) -> String) -> String {
        let Self { empty, method, after } = self;
        let Some((step, rest)) = path.split_first() else {
            return format!("({value} == null ? {empty} : {})", leaf(value));
        };
        let inside = |value: &str| self.over(value, rest, prefix, leaf);
        let each = format!("{prefix}{}", path.len());
        let (is_absent, inner) = match step {
            PathStep::Field(name) => {
                let name = quoted(name);
                (format!(" || !({name} in {value})"), inside(&format!("{value}[{name}]")))
            }
            PathStep::Variant { tag, name } => {
                let (tag, name) = (quoted(tag), quoted(name));
                (
                    format!(" || !({tag} in {value}) || {value}[{tag}] != {name}"),
                    inside(value),
                )
            }
            PathStep::Items => (
                String::new(),
                format!("{value}.{method}({each}, {}){after}", inside(&each)),
            ),
            PathStep::MapValues => {
                let inner = inside(&format!("{value}[{each}]"));
                (String::new(), format!("{value}.{method}({each}, {inner}){after}"))
            }
        };
        format!("({value} == null{is_absent} ? {empty} : {inner})")
    }
}
