//! `crd lint` has an error exactly when a real API server refuses the CRD.

use kubewright_crd::Severity;
use kubewright_test::{Cluster, Result};
use serde_json::{Value, json};

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(&format!("{{{text}}}")).unwrap_or_else(|error| panic!("{text}: {error}"))
}

fn crd(spec: Value) -> Value {
    let schema = json!({"type": "object", "properties": {"spec": spec}});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "as.lint.example.com"},
        "spec": {"group": "lint.example.com", "scope": "Cluster", "names": {"kind": "A", "plural": "as"}, "versions": [version]},
    })
}

/// The server reports how far a rule is over the budget, so the costs are compared too.
async fn assert_agreement(cases: impl IntoIterator<Item = (String, Value)>) -> Result<()> {
    let client = Cluster::shared().await?.client();
    let mut disagreements = Vec::new();
    let mut verdicts = [0, 0];
    for (name, crd) in cases {
        let request = http::Request::post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions?dryRun=All");
        let refusal = match client.request_text(request.body(crd.to_string().into_bytes())?).await {
            Err(kube::Error::Api(status)) => Some(status.message),
            accepted => accepted.map(|_| None)?,
        };
        let error = kubewright_crd::lint(&crd)
            .into_iter()
            .find(|it| it.severity == Severity::Error)
            .map(|it| it.message);
        let factor = |text: &Option<String>, before: &str| {
            text.as_ref()?
                .split_once(before)?
                .1
                .split(['x', ' '])
                .next()?
                .parse::<f64>()
                .ok()
        };
        let costs = factor(&refusal, "rule cost exceeds budget by factor of ").zip(factor(&error, "can cost "));
        if refusal.is_some() != error.is_some() || costs.is_some_and(|(theirs, ours)| (theirs - ours).abs() > 0.051) {
            disagreements.push(format!(
                "{name}\n  server: {:.600}\n  lint: {error:?}",
                refusal.clone().unwrap_or_default()
            ));
        }
        verdicts[usize::from(refusal.is_some())] += 1;
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    assert!(
        verdicts.iter().all(|count| *count >= 10),
        "accepted and refused: {verdicts:?}"
    );
    Ok(())
}

fn lines(text: &str) -> impl Iterator<Item = &str> + Clone {
    text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

#[tokio::test]
async fn schemas() -> Result<()> {
    let spelled = |line: &str| line.replace("x-", "x-kubernetes-");
    assert_agreement(lines(include_str!("lint/schemas.txt")).map(|line| (line.to_owned(), crd(yaml(&spelled(line))))))
        .await
}

#[tokio::test]
async fn names_versions_and_roots() -> Result<()> {
    let cases = lines(include_str!("lint/crds.txt")).map(|line| {
        let (place, changes) = line.split_once(' ').unwrap();
        let mut crd = crd(yaml("type: object, properties: {s: {type: string}, o: {type: object}}"));
        let pointer = match place {
            "crd" => "",
            "spec" => "/spec",
            "version" => "/spec/versions/0",
            _ => "/spec/versions/0/schema/openAPIV3Schema",
        };
        json_patch::merge(crd.pointer_mut(pointer).unwrap(), &yaml(changes));
        (line.to_owned(), crd)
    });
    assert_agreement(cases).await
}

fn ruled(rule: &str, bound: Option<u32>) -> Value {
    let text = json!({"type": "string", "maxLength": bound});
    let list = |items: &Value| json!({"type": "array", "items": items, "maxItems": bound});
    let item = json!({"type": "object", "required": ["name"], "properties": {"name": text, "n": {"type": "integer"}}});
    let mut fields = yaml(
        "i: {type: integer}, d: {type: number}, b: {type: boolean}, t: {type: string, format: date-time}, \
         e: {type: string, enum: [one, three]}, p: {x-kubernetes-int-or-string: true}, namespace: {type: integer}, \
         a-b: {type: integer}, any: {x-kubernetes-preserve-unknown-fields: true}, w: {type: string, format: duration}",
    );
    let map = json!({"type": "object", "additionalProperties": text, "maxProperties": bound});
    json_patch::merge(
        &mut fields,
        &json!({"s": text, "l": list(&text), "o": item, "os": list(&item), "m": map, "is": list(&json!({"type": "integer"}))}),
    );
    json!({"type": "object", "properties": fields, "x-kubernetes-validations": [{"rule": rule}]})
}

/// The lint has the CEL of Kubernetes 1.34, so this test and the next fail on an older server.
#[tokio::test]
async fn what_compiles() -> Result<()> {
    assert_agreement(lines(include_str!("lint/rules.txt")).map(|rule| (rule.to_owned(), crd(ruled(rule, Some(8))))))
        .await
}

/// Each rule that compiles is tried without bounds, and in a map of a size that brings it close to the budget.
#[tokio::test]
async fn what_it_costs() -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let repeated = |rule: &str, bound, count: u64| {
        crd(json!({"type": "object", "maxProperties": count, "additionalProperties": ruled(rule, Some(bound))}))
    };
    let rules = lines(include_str!("lint/rules.txt")).filter(|rule| {
        kubewright_crd::lint(&repeated(rule, 8, 0))
            .iter()
            .all(|it| it.code != "cel")
    });
    let cases = rules.flat_map(|rule| {
        let bound = random.u32(1..300);
        let over = |count: &u64| {
            kubewright_crd::lint(&repeated(rule, bound, *count))
                .iter()
                .any(|it| it.code == "cel-cost")
        };
        let count = (0..9).map(|power| 10_u64.pow(power)).find(over).unwrap_or(1);
        [
            (format!("unbounded: {rule}"), crd(ruled(rule, None))),
            (format!("{count} x {bound}: {rule}"), repeated(rule, bound, count)),
        ]
    });
    assert_agreement(cases.collect::<Vec<_>>()).await
}

#[test]
fn a_rule_over_the_budget_names_the_missing_bounds() {
    let findings = kubewright_crd::lint(&crd(ruled(
        "self.l.all(h, h.matches('^[a-z]+$')) && self.s == 'a'",
        None,
    )));
    assert!(
        findings[0]
            .message
            .ends_with("add maxItems on spec.l, and maxLength on spec.l[*]"),
        "{findings:?}"
    );
}

/// The server names each field whose pattern it refuses, so one request judges them all.
#[tokio::test]
async fn patterns() -> Result<()> {
    let pieces: Vec<&str> = lines(include_str!("lint/pattern_pieces.txt"))
        .flat_map(str::split_whitespace)
        .collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut piece = || pieces[random.usize(..pieces.len())];
    let mut patterns: Vec<String> = (0..4000)
        .map(|count| (0..2 + count % 4).map(|_| piece()).collect())
        .collect();
    patterns.extend(pieces.iter().map(|piece| (*piece).to_owned()));
    patterns.push(r"^([a-z0-9]{1,63}\.){1,127}$".to_owned());
    patterns.extend([300, 990, 1010].map(|depth| format!("{}a{}", "(".repeat(depth), ")".repeat(depth))));
    patterns.push(format!("(?:{}){{1000}}", "a".repeat(3400)));
    let fields = patterns
        .iter()
        .enumerate()
        .map(|(index, it)| (format!("p{index}"), json!({"type": "string", "pattern": it})));
    let crd = crd(json!({"type": "object", "properties": fields.collect::<Value>()}));

    let request = http::Request::post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions?dryRun=All");
    let client = Cluster::shared().await?.client();
    let Err(kube::Error::Api(status)) = client.request_text(request.body(crd.to_string().into_bytes())?).await else {
        panic!("the server refuses no pattern");
    };
    let causes = status.details.unwrap().causes;
    // The deepest patterns need more stack than a test has.
    let check = std::thread::Builder::new().stack_size(64 << 20).spawn(move || {
        let each = patterns.iter().enumerate().filter_map(|(index, pattern)| {
            let theirs = causes.iter().find(|cause| cause.field.contains(&format!("[p{index}]")));
            let ours = kubewright_schema::pattern::check(pattern);
            (theirs.is_some() != ours.is_err())
                .then(|| format!("{pattern:.80}  {ours:?}  {:.200}", theirs.map_or("", |it| &it.message)))
        });
        (each.collect::<Vec<_>>(), causes.len())
    });
    let (disagreements, refused) = check?.join().unwrap();
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    assert!((500..3500).contains(&refused), "{refused}");
    Ok(())
}
