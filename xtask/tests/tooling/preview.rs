//! `cargo xtask preview`, with the reference operator.

use std::fs;

use anyhow::Result;
use serde_json::Value;

use crate::our_xtask;

const SHOP: &str =
    "apiVersion: demo.example.com/v1\nkind: WebApp\nmetadata: {name: shop, namespace: team}\nspec: {image: 'web:1'}\n";

/// The exit status, the children, and the messages.
fn preview(text: &str) -> Result<(Option<i32>, Vec<Value>, String)> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, text)?;
    let ended = our_xtask()
        .arg("preview")
        .arg(file.path())
        .env("KUBECONFIG", "/dev/null")
        .output()?;
    let children = serde_saphyr::from_multiple(&String::from_utf8(ended.stdout)?)?;
    Ok((ended.status.code(), children, String::from_utf8(ended.stderr)?))
}

#[test]
fn it_prints_the_children_of_a_target_and_says_what_is_wrong_with_another_file() -> Result<()> {
    let (status, children, said) = preview(&format!(
        "{SHOP}---\n{{apiVersion: v1, kind: Node, metadata: {{name: n1}}}}"
    ))?;
    assert_eq!(status, Some(0), "{said}");
    assert_eq!(
        Vec::from_iter(children.iter().map(|it| &it["kind"])),
        ["Deployment", "Service"]
    );
    assert_eq!(children[0]["metadata"]["namespace"], "team");
    assert_eq!(
        children[0]["spec"]["template"]["spec"]["containers"][0]["ports"][0]["containerPort"],
        8080
    );
    assert!(
        children[0]["status"].is_null() && said.contains("Node n1 is left out"),
        "{said}"
    );

    for (text, expected_status, words) in [
        (SHOP.replace("image:", "imag:"), 1, "spec.imag"),
        (SHOP.replace("kind: WebApp\n", ""), 1, "needs an apiVersion, a kind"),
        (
            SHOP.replace("team}", "team, annotations: {demo.example.com/paused: 'true'}}"),
            2,
            "is not done: Paused",
        ),
        (String::new(), 2, "none of these objects is a Target"),
    ] {
        let (status, children, said) = preview(&text)?;
        assert!(
            status == Some(expected_status) && children.is_empty() && said.contains(words),
            "{status:?} {said}"
        );
    }
    Ok(())
}
