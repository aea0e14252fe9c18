//! The list of the crates in the operator, as SPDX.

use serde_json::{Value, json};

use super::crates::Crate;

/// `digest` is that of the image that it describes, and `created` its time.
pub(super) fn document(operator: &str, crates: &[Crate], digest: &str, created: &str) -> Value {
    let mut packages = Vec::new();
    let mut relationships = Vec::new();
    for (
        number,
        Crate {
            name, version, licence, ..
        },
    ) in crates.iter().enumerate()
    {
        let id = format!("SPDXRef-{number}");
        // Older crates write `MIT/Apache-2.0`, which is no SPDX expression.
        let licence = if licence.is_empty() {
            "NOASSERTION".to_owned()
        } else {
            licence.replace('/', " OR ")
        };
        let url = format!("pkg:cargo/{name}@{}", version.replace('+', "%2B"));
        packages.push(json!({
            "SPDXID": id,
            "name": name,
            "versionInfo": version,
            "licenseDeclared": licence,
            "downloadLocation": "NOASSERTION",
            "filesAnalyzed": false,
            "externalRefs": [{"referenceCategory": "PACKAGE-MANAGER", "referenceType": "purl", "referenceLocator": url}],
        }));
        relationships.push(
            json!({"spdxElementId": "SPDXRef-DOCUMENT", "relationshipType": "DESCRIBES", "relatedSpdxElement": id}),
        );
    }
    json!({
        "spdxVersion": "SPDX-2.3",
        "dataLicense": "CC0-1.0",
        "SPDXID": "SPDXRef-DOCUMENT",
        "name": operator,
        "documentNamespace": format!("urn:kubewright:{digest}"),
        "creationInfo": {"created": created, "creators": [concat!("Tool: kubewright-", env!("CARGO_PKG_VERSION"))]},
        "packages": packages,
        "relationships": relationships,
    })
}
