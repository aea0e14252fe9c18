//! The API reference, in Markdown.

use kubewright_internal::json::{entries, items};
use kubewright_schema::node::{
    INT_OR_STRING, LIST_KEYS, LIST_TYPE, PRESERVE, RULES, brief, is_required, root, text, versions,
};
use serde_json::Value;

/// `sample` gives the YAML of an object of a CRD's version, if there is one.
pub fn reference(crds: &[Value], sample: impl Fn(&Value, &Value) -> Option<String>) -> String {
    let mut page = "# API reference\n".to_owned();
    for crd in crds {
        let spec = &crd["spec"];
        let names = &spec["names"];
        let short: String = items(&names["shortNames"])
            .map(|name| format!(", or {}", code(text(name))))
            .collect();
        let scope = if spec["scope"] == "Cluster" {
            "Cluster-scoped"
        } else {
            "Namespaced"
        };
        page += &format!(
            "\n## {}\n\n{scope}. kubectl calls it {}{short}.\n",
            plain(text(&names["kind"])),
            code(text(&crd["metadata"]["name"]))
        );
        for version in versions(crd) {
            page += &format!(
                "\n### {}/{}\n\n",
                plain(text(&spec["group"])),
                plain(text(&version["name"]))
            );
            let states = [
                (version["storage"] == true, "This is the storage version."),
                (version["served"] != true, "It is not served."),
                (version["deprecated"] == true, "It is deprecated."),
            ];
            let states = states.into_iter().filter(|(holds, _)| *holds).map(|(_, state)| state);
            let said = [text(&root(version)["description"])]
                .into_iter()
                .chain(states)
                .chain([text(&version["deprecationWarning"])]);
            page += &format!("{}\n\n", prose(said.collect::<Vec<_>>().join(" ").trim()));
            page.extend(rules(root(version)).iter().map(|rule| format!("Rule: {rule}\n\n")));
            page += "| Field | Type | Default | Limits | Description |\n|---|---|---|---|---|\n";
            rows(root(version), "", &mut page);
            if let Some(yaml) = sample(crd, version) {
                let fence = "`".repeat(longest_run(&yaml).max(2) + 1);
                page += &format!("\n{fence}yaml\n{yaml}{fence}\n");
            }
        }
    }
    page
}

fn rows(schema: &Value, path: &str, page: &mut String) {
    for (name, field) in entries(&schema["properties"]) {
        let path = format!("{path}{name}");
        let required = is_required(schema, name) && field["default"].is_null();
        let mut all: Vec<String> = required
            .then(|| "required".to_owned())
            .into_iter()
            .chain(limits(field))
            .collect();
        let mut inner = field;
        let mut inner_path = path.clone();
        while let Some(next) = inner
            .get("items")
            .or(inner.get("additionalProperties"))
            .filter(|next| next.is_object())
        {
            inner = next;
            inner_path += "[*]";
            all.extend(limits(inner).into_iter().map(|limit| format!("each: {limit}")));
        }
        let default = field
            .get("default")
            .map(|value| code(&brief(value)))
            .unwrap_or_default();
        let cells = [
            code(&path),
            kind(field),
            default,
            all.join("<br>"),
            prose(text(&field["description"])),
        ];
        *page += &format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "));
        // Kubernetes documents its own types, whose inner fields have no descriptions here.
        if entries(&inner["properties"]).any(|(_, field)| field["description"].is_string())
            || path.matches('.').count() < 3
        {
            rows(inner, &format!("{inner_path}."), page);
        }
    }
}

fn kind(schema: &Value) -> String {
    match text(&schema["type"]) {
        _ if schema[INT_OR_STRING] == true => "integer or string".to_owned(),
        "array" => format!("list of {}", kind(&schema["items"])),
        "object" if schema["additionalProperties"].is_object() => {
            format!("map of {}", kind(&schema["additionalProperties"]))
        }
        "object" if schema[PRESERVE] == true => "any object".to_owned(),
        "integer" if schema["format"] == "int32" && schema["maximum"] == f64::from(i32::MAX) => {
            "32-bit integer".to_owned()
        }
        "string" if schema["format"].is_string() => format!("string ({})", plain(text(&schema["format"]))),
        "" => "any".to_owned(),
        other => plain(other),
    }
}

fn limits(schema: &Value) -> Vec<String> {
    let codes = |values: &Value, separator: &str| {
        let each = items(values).map(|value| code(&value.as_str().map_or_else(|| brief(value), str::to_owned)));
        each.collect::<Vec<_>>().join(separator)
    };
    let mut all = Vec::new();
    for (keyword, words, unit) in [
        (
            "minimum",
            if schema["exclusiveMinimum"] == true {
                "above"
            } else {
                "at least"
            },
            "",
        ),
        (
            "maximum",
            if schema["exclusiveMaximum"] == true {
                "below"
            } else {
                "at most"
            },
            "",
        ),
        ("multipleOf", "a multiple of", ""),
        ("minLength", "at least", " characters"),
        ("maxLength", "at most", " characters"),
        ("minItems", "at least", " items"),
        ("maxItems", "at most", " items"),
        ("minProperties", "at least", " entries"),
        ("maxProperties", "at most", " entries"),
    ] {
        let telling = |bound: &&Value| {
            !bound
                .as_f64()
                .is_some_and(|it| [i32::MIN, i32::MAX].map(f64::from).contains(&it))
        };
        all.extend(
            schema
                .get(keyword)
                .filter(telling)
                .map(|bound| format!("{words} {}{unit}", brief(bound))),
        );
    }
    all.extend(
        schema
            .get("enum")
            .or(schema["allOf"][0].get("enum"))
            .map(|choices| format!("one of {}", codes(choices, ", "))),
    );
    all.extend(
        schema
            .get("pattern")
            .map(|pattern| format!("matches {}", code(text(pattern)))),
    );
    all.extend((schema[LIST_TYPE] == "set").then(|| "no repeats".to_owned()));
    all.extend(
        schema
            .get(LIST_KEYS)
            .map(|keys| format!("keyed by {}", codes(keys, " and "))),
    );
    for variant in items(&schema["oneOf"])
        .chain(items(&schema["anyOf"]))
        .filter(|it| it["required"][0].is_string())
    {
        let fields = items(&variant["required"])
            .map(text)
            .map(|name| match &variant["properties"][name]["enum"][0] {
                Value::String(tag) => code(&format!("{name}: {tag}")),
                _ => code(name),
            });
        all.push(format!("either {}", fields.collect::<Vec<_>>().join(" with ")));
    }
    all.extend(rules(schema));
    all
}

fn rules(schema: &Value) -> Vec<String> {
    let each = items(&schema[RULES]).map(|rule| match rule["message"].as_str() {
        Some(message) => format!("{} ({})", code(text(&rule["rule"])), plain(message)),
        None => code(text(&rule["rule"])),
    });
    each.collect()
}

fn longest_run(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

fn code(text: &str) -> String {
    let ticks = "`".repeat(longest_run(text) + 1);
    let pad = if text.contains('`') || text.is_empty() { " " } else { "" };
    format!("{ticks}{pad}{}{pad}{ticks}", text.replace(char::is_control, " "))
}

/// Text that shows as it is written.
fn plain(text: &str) -> String {
    let escape = |c: char| match c {
        '&' => "&amp;".to_owned(),
        '<' => "&lt;".to_owned(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '#' | '~' | '>' => format!("\\{c}"),
        _ if c.is_control() => " ".to_owned(),
        _ => c.to_string(),
    };
    text.chars().map(escape).collect()
}

/// A doc comment on one line. Its code spans and its paragraphs stay, and the rest is plain.
fn prose(text: &str) -> String {
    let paragraphs = text
        .split("\n\n")
        .flat_map(|paragraph| paragraph.split("\n- ").enumerate());
    let each = paragraphs.map(|(index, paragraph)| {
        let paired = paragraph.matches('`').count() % 2 == 0 && !paragraph.contains("``");
        let parts = paragraph.split(|c| paired && c == '`').enumerate();
        let line: String = parts
            .map(|(index, part)| if index % 2 == 1 { code(part) } else { plain(part) })
            .collect();
        if index > 0 { format!("- {line}") } else { line }
    });
    each.collect::<Vec<_>>().join("<br>")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn an_authors_text_stays_text() {
        let field = json!({"type": "string", "default": "a|`b`", "description": "<script> *x* `a<b`\nc | d\n\n# e"});
        let schema = json!({"properties": {"f": field}});
        let crd = json!({"spec": {"versions": [{"served": true, "schema": {"openAPIV3Schema": schema}}]}});
        let page = super::reference(&[crd], |_, _| Some("a: '```'\n".to_owned()));
        let row = r#"| `f` | string | `` "a\|`b`" `` |  | &lt;script\> \*x\* `a<b` c \| d<br>\# e |"#;
        assert!(
            page.contains(row) && page.ends_with("````yaml\na: '```'\n````\n"),
            "{page}"
        );
    }
}
