//! What a spec, a status and each of their parts have in common: the derives, camelCase, rules and defaults.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::punctuated::Punctuated;
use syn::{Attribute, Data, DeriveInput, Expr, Field, Fields, Ident, Lit, Meta, Path, Token, parse_quote};

use crate::options::{serde_has, take};
use crate::rules;

pub(crate) fn expand_part(arguments: TokenStream, mut item: DeriveInput, support: &Path) -> syn::Result<TokenStream> {
    if !arguments.is_empty() {
        return Err(syn::Error::new_spanned(arguments, "`part` takes no options"));
    }
    let defaults = complete(&mut item, support)?;
    Ok(quote!(#item #defaults))
}

/// Adds the attributes of serde and schemars in place of ours. Returns the functions that give the fields' defaults.
pub(crate) fn complete(item: &mut DeriveInput, support: &Path) -> syn::Result<TokenStream> {
    rules::translate(&mut item.attrs)?;
    let (owner, is_generic) = (item.ident.clone(), !item.generics.params.is_empty());
    let mut functions = Vec::new();
    for (index, field) in fields(&mut item.data).into_iter().enumerate() {
        rules::translate(&mut field.attrs)?;
        for default in take(&mut field.attrs, "default") {
            if matches!(default.meta, Meta::Path(_)) {
                field.attrs.push(parse_quote!(#[serde(default)]));
                continue;
            }
            if is_generic {
                let fix = r#"in a generic type, write `#[serde(default = "function")]`"#;
                return Err(syn::Error::new_spanned(default, fix));
            }
            let (name, of_type, value) = (default_function(index), &field.ty, default_value(&default)?);
            functions.push(quote!(fn #name() -> #of_type { #value }));
            let path = format!("{owner}::{name}");
            field.attrs.push(parse_quote!(#[serde(default = #path)]));
        }
    }

    let wanted: [Path; 5] = [
        parse_quote!(::core::clone::Clone),
        parse_quote!(::core::fmt::Debug),
        parse_quote!(#support::serde::Deserialize),
        parse_quote!(#support::serde::Serialize),
        parse_quote!(#support::schemars::JsonSchema),
    ];
    let missing = wanted.iter().filter(|path| !derives(item, path));
    let [serde, schemars] = ["serde", "schemars"].map(|name| format!("{}::{name}", support.to_token_stream()));
    let mut ours: Vec<Attribute> = vec![
        parse_quote!(#[derive(#(#missing),*)]),
        parse_quote!(#[serde(crate = #serde)]),
        parse_quote!(#[schemars(crate = #schemars)]),
    ];
    for option in camel_case_options(item) {
        let option = format_ident!("{option}");
        ours.push(parse_quote!(#[serde(#option = "camelCase")]));
    }
    // The attributes of serde and schemars have to come after their derives.
    item.attrs.splice(..0, ours);
    Ok(if functions.is_empty() {
        TokenStream::new()
    } else {
        quote!(impl #owner { #(#functions)* })
    })
}

/// The function that gives the `#[default(..)]` of the field at this place.
pub(crate) fn default_function(index: usize) -> Ident {
    format_ident!("default_of_field_{index}")
}

fn default_value(attribute: &Attribute) -> syn::Result<TokenStream> {
    Ok(match attribute.parse_args()? {
        Expr::Lit(text) if matches!(text.lit, Lit::Str(_)) => quote!(::core::convert::Into::into(#text)),
        value => quote!(#value),
    })
}

/// In Kubernetes a field's name is in camelCase, and a value such as `Always` starts with a capital.
fn camel_case_options(item: &DeriveInput) -> Vec<&'static str> {
    let mut options = match &item.data {
        Data::Enum(data) => {
            let has_data = data.variants.iter().any(|it| !matches!(it.fields, Fields::Unit));
            let are_fields = has_data && !serde_has(&item.attrs, "tag");
            if are_fields {
                vec!["rename_all", "rename_all_fields"]
            } else {
                vec!["rename_all_fields"]
            }
        }
        _ => vec!["rename_all"],
    };
    options.retain(|option| !serde_has(&item.attrs, option));
    options
}

/// Whether the author has derived this trait already.
pub(crate) fn derives(item: &DeriveInput, wanted: &Path) -> bool {
    let name = |path: &Path| path.segments.last().map(|last| last.ident.clone());
    let lists = item.attrs.iter().filter(|it| it.path().is_ident("derive"));
    let paths = lists.filter_map(|it| it.parse_args_with(Punctuated::<Path, Token![,]>::parse_terminated).ok());
    paths.flatten().any(|path| name(&path) == name(wanted))
}

fn fields(data: &mut Data) -> Vec<&mut Field> {
    match data {
        Data::Struct(data) => data.fields.iter_mut().collect(),
        Data::Enum(data) => data.variants.iter_mut().flat_map(|it| &mut it.fields).collect(),
        Data::Union(_) => Vec::new(),
    }
}

pub(crate) fn without_attributes(mut item: DeriveInput) -> DeriveInput {
    item.attrs.clear();
    for field in fields(&mut item.data) {
        field.attrs.clear();
    }
    if let Data::Enum(data) = &mut item.data {
        data.variants.iter_mut().for_each(|variant| variant.attrs.clear());
    }
    item
}
