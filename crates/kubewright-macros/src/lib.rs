//! Kubewright's attributes and its derive. They write calls to the plain API, and hold no logic of their own.
//!
//! Authors use them through `kubewright` or `kubewright-api`, which have their documentation.

#![allow(missing_docs)]

mod data;
mod handles;
mod options;
mod resource;
mod rules;
mod status;

use proc_macro::TokenStream;
use syn::{DeriveInput, Path, parse_quote};

type Expansion = fn(proc_macro2::TokenStream, DeriveInput, &Path) -> syn::Result<proc_macro2::TokenStream>;

/// A macro cannot ask which crate it was imported from, so each attribute exists once for each of the two.
fn through_api() -> Path {
    parse_quote!(::kubewright_api::internal::for_macros)
}

fn through_operator() -> Path {
    parse_quote!(::kubewright::internal::for_macros)
}

/// After a mistake the type is still declared, or each use of it would be a further error.
fn expand(expansion: Expansion, arguments: TokenStream, item: TokenStream, support: &Path) -> TokenStream {
    let item = syn::parse_macro_input!(item as DeriveInput);
    let expanded = expansion(arguments.into(), item.clone(), support).unwrap_or_else(|error| {
        let (error, plain) = (error.into_compile_error(), data::without_attributes(item));
        quote::quote!(#error #plain)
    });
    expanded.into()
}

#[proc_macro_attribute]
pub fn resource(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(resource::expand, arguments, item, &through_operator())
}

#[proc_macro_attribute]
pub fn api_resource(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(resource::expand, arguments, item, &through_api())
}

#[proc_macro_attribute]
pub fn status(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(status::expand, arguments, item, &through_operator())
}

#[proc_macro_attribute]
pub fn api_status(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(status::expand, arguments, item, &through_api())
}

#[proc_macro_attribute]
pub fn part(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(data::expand_part, arguments, item, &through_operator())
}

#[proc_macro_attribute]
pub fn api_part(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(data::expand_part, arguments, item, &through_api())
}

#[proc_macro_derive(Handles, attributes(at, direct, fields, given, handle, owned, setup, watched))]
pub fn handles(item: TokenStream) -> TokenStream {
    let item = syn::parse_macro_input!(item as DeriveInput);
    handles::expand(&item)
        .unwrap_or_else(|error| handles::after_a_mistake(&item, error))
        .into()
}
