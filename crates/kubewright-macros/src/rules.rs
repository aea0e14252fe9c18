//! CEL rules: `#[rule("self.a <= self.b", message = "..")]`, and `#[immutable]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::ParseStream;
use syn::{Attribute, LitStr, Token};

use crate::options::{Setting, take};

/// A rule's options in Rust, and in a CRD.
const OPTIONS: [(&str, &str); 5] = [
    ("message", "message"),
    ("message_expression", "messageExpression"),
    ("reason", "reason"),
    ("field_path", "fieldPath"),
    ("optional_old_self", "optionalOldSelf"),
];

/// Takes the attributes of this name, and returns what says the same to schemars.
pub(crate) fn take_rules(attributes: &mut Vec<Attribute>, name: &str) -> syn::Result<Vec<TokenStream>> {
    take(attributes, name).iter().map(rule).collect()
}

/// Replaces `#[rule]` and `#[immutable]` by the one attribute of schemars that has them all.
pub(crate) fn translate(attributes: &mut Vec<Attribute>) -> syn::Result<()> {
    let mut rules = take_rules(attributes, "rule")?;
    for immutable in take(attributes, "immutable") {
        immutable.meta.require_path_only()?;
        rules.push(quote!({"rule": "self == oldSelf", "message": "it is immutable"}));
    }
    if !rules.is_empty() {
        let extension = extension(&rules);
        attributes.push(syn::parse_quote!(#[#extension]));
    }
    Ok(())
}

pub(crate) fn extension(rules: &[TokenStream]) -> TokenStream {
    quote!(schemars(extend("x-kubernetes-validations" = [#(#rules),*])))
}

fn rule(attribute: &Attribute) -> syn::Result<TokenStream> {
    let parse = |input: ParseStream<'_>| {
        let text: LitStr = input.parse().map_err(|error| {
            let example = r#"a rule starts with its CEL in quotes, as in `"self.min <= self.max"`"#;
            syn::Error::new(error.span(), example)
        })?;
        if !input.is_empty() {
            input.parse::<Token![,]>()?;
        }
        Ok((text, Setting::all(input.parse()?)?))
    };
    let (text, settings) = attribute.parse_args_with(parse)?;
    let mut members = vec![quote!("rule": #text)];
    for setting in settings {
        let Some((_, key)) = OPTIONS.iter().find(|(name, _)| setting.name == name) else {
            let names = OPTIONS.map(|(name, _)| name).join(", ");
            return Err(setting.error(format!("a rule has no option `{}`; it has {names}", setting.name)));
        };
        if setting.name == "optional_old_self" {
            setting.require_flag()?;
            members.push(quote!(#key: true));
        } else {
            let value = setting.text()?;
            members.push(quote!(#key: #value));
        }
    }
    Ok(quote!({#(#members),*}))
}
