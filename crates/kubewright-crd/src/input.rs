//! Manifests as people have them: YAML or JSON, in any number of documents or Lists, however an editor saved them.

use kubewright_internal::yaml;
use serde_json::Value;

/// The most bytes in one file.
pub const SIZE_LIMIT: usize = 32 << 20;

/// Every object in a file, with Lists unpacked.
pub fn documents(bytes: &[u8]) -> Result<Vec<Value>, String> {
    if bytes.len() > SIZE_LIMIT {
        return Err(format!("it is over the limit of {} MiB; split it", SIZE_LIMIT >> 20));
    }
    let text = yaml::text(bytes).map_err(|error| error.message)?;
    let is_directive = |line: &str| line.trim_start().starts_with("{{");
    let helm = |line: usize| format!("line {line} is part of an unrendered Helm template; run `helm template` first");
    let mut objects = yaml::values(bytes).map_err(|problem| {
        match text
            .lines()
            .position(|line| is_directive(line) || line.contains(": {{"))
        {
            Some(index) => helm(index + 1),
            None => format!("it is not valid YAML or JSON: {problem}"),
        }
    })?;
    objects.retain(Value::is_object);
    // A quoted directive is valid YAML.
    let name = objects
        .iter()
        .filter_map(|object| object["metadata"]["name"].as_str())
        .find(|name| name.contains("{{"));
    match name {
        Some(name) => Err(helm(text.lines().position(|line| line.contains(name)).unwrap_or(0) + 1)),
        None => Ok(objects),
    }
}

/// The CRDs among a file's objects.
pub fn crds(bytes: &[u8]) -> Result<Vec<Value>, String> {
    let mut objects = documents(bytes)?;
    objects.retain(|object| object["kind"] == "CustomResourceDefinition");
    for crd in &objects {
        let name = crd["metadata"]["name"].as_str().unwrap_or("a CRD");
        match crd["apiVersion"].as_str().unwrap_or_default() {
            "apiextensions.k8s.io/v1" => {}
            "apiextensions.k8s.io/v1beta1" => {
                return Err(format!(
                    "{name} is a v1beta1 CRD, which Kubernetes 1.22 removed; use apiextensions.k8s.io/v1"
                ));
            }
            other => {
                return Err(format!(
                    "{name} has the apiVersion {other:?}; write apiextensions.k8s.io/v1"
                ));
            }
        }
    }
    Ok(objects)
}

/// The lines in which a file has `crd`, with their comments, if it is a YAML document by itself there.
pub fn original_text(bytes: &[u8], crd: &Value) -> Option<String> {
    let text = yaml::text(bytes).ok()?.replace("\r\n", "\n");
    let name = crd["metadata"]["name"].as_str()?;
    let lines: Vec<&str> = text.lines().collect();
    let pieces = lines.split(|line| line.trim_end() == "---" || line.starts_with("--- #"));
    pieces
        .map(|lines| lines.join("\n") + "\n")
        .filter(|piece| piece.contains(name) && !piece.trim_start().starts_with(['{', '[']))
        .find(|piece| {
            let is_the_crd = |it: &yaml::Manifest| it.value == *crd && !it.position.contains("item");
            yaml::manifests(piece.as_bytes()).is_ok_and(|found| matches!(&found[..], [only] if is_the_crd(only)))
        })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const CLEAN: &str = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata:\n  name: a\n";

    #[test]
    fn every_way_to_save_a_file_reads_the_same() {
        let expected = crds(CLEAN.as_bytes()).unwrap();
        let crd = &expected[0];
        let typed = json!({"apiVersion": crd["apiVersion"], "kind": "CustomResourceDefinitionList", "items": [{"metadata": crd["metadata"]}]});
        for text in [
            format!("\u{feff}# a\r\n---\r\n{}---\r\n", CLEAN.replace('\n', "\r\n")),
            format!("kind: Secret\n---\n\u{feff}{CLEAN}---\n---\nplain text"),
            CLEAN.replace("name: a", "<<: &meta {name: a}"),
            format!("{crd:#}"),
            format!("{{}}\n{crd}\n"),
            json!([crd]).to_string(),
            json!({"kind": "List", "items": [{"kind": "Pod"}, crd]}).to_string(),
            typed.to_string(),
        ] {
            assert_eq!(crds(text.as_bytes()).unwrap(), expected, "{text}");
        }
        let wide: Vec<u8> = format!("\u{feff}{CLEAN}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        assert_eq!(crds(&wide).unwrap(), expected);
    }

    #[test]
    fn a_crd_keeps_its_own_lines() {
        let crd = crds(CLEAN.as_bytes()).unwrap().remove(0);
        let own = format!("# Why.\n{CLEAN}");
        let file = format!("\u{feff}---\nkind: Secret\n---\n{own}--- # Next.\nkind: Pod\n").replace('\n', "\r\n");
        assert_eq!(original_text(file.as_bytes(), &crd), Some(own));
        let list = format!("kind: List\nitems:\n- {crd}\n");
        for file in [crd.to_string(), list] {
            assert_eq!(original_text(file.as_bytes(), &crd), None);
        }
    }

    #[test]
    fn what_cannot_be_read_says_why() {
        let doubling = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
        for (text, expected) in [
            (
                format!("{{{{- if .Values.crds }}}}\n{CLEAN}{{{{- end }}}}"),
                "line 1 is part of an unrendered Helm",
            ),
            (
                CLEAN.replace("name: a", "name: {{ .Values.name }}"),
                "line 4 is part of an unrendered Helm",
            ),
            (
                CLEAN.replace("name: a", "name: '{{ .Values.name }}'"),
                "line 4 is part of an unrendered Helm",
            ),
            (CLEAN.replace("/v1", "/v1beta1"), "a is a v1beta1 CRD"),
            (
                format!("{CLEAN}kind: again"),
                "duplicate mapping key `kind` is not allowed here at line 5",
            ),
            (
                format!("a0: &a0 x\n{}", doubling.collect::<String>()),
                "past the limits",
            ),
            ("[".repeat(100_000), "limit"),
            (
                (0..200).map(|depth| format!("{:depth$}a:\n", "")).collect(),
                "past the limits",
            ),
            (" ".repeat(SIZE_LIMIT + 1), "32 MiB"),
        ] {
            let problem = crds(text.as_bytes()).unwrap_err();
            assert!(problem.contains(expected), "{problem}");
        }
    }
}
