//! `#[derive(Handles)]`, which writes a reconciler's `new`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Attribute, Data, DataStruct, DeriveInput, Expr, Field, Fields, Ident};

use crate::options::Setting;

/// The attributes that say how a field is made. A field has at most one.
const SOURCES: [&str; 6] = ["direct", "fields", "given", "handle", "owned", "watched"];

pub(crate) fn expand(item: &DeriveInput) -> syn::Result<TokenStream> {
    let fields = match &item.data {
        Data::Struct(DataStruct { fields, .. }) if !matches!(fields, Fields::Unnamed(_)) => fields,
        _ => {
            let fix = "`Handles` is for a struct with named fields";
            return Err(syn::Error::new_spanned(&item.ident, fix));
        }
    };
    // The author's expressions may use it by this name.
    let setup = Ident::new("setup", item.ident.span());
    let mut statements = Vec::new();
    for attribute in &item.attrs {
        if attribute.path().is_ident("setup") {
            let calls = Setting::of(attribute)?.into_iter().map(|it| it.as_call());
            statements.extend(calls.map(|call| quote!(#setup #call;)));
        } else if is_a_source(attribute) || attribute.path().is_ident("at") {
            return Err(syn::Error::new_spanned(attribute, "this belongs on a field"));
        }
    }
    let mut parameters = Vec::new();
    let mut names = Vec::new();
    for field in fields {
        let (name, of_type) = (&field.ident, &field.ty);
        names.push(name);
        match value(field, &setup)? {
            Some(value) => statements.push(quote!(let #name: #of_type = #value;)),
            None => parameters.push(quote!(#name: #of_type)),
        }
    }
    Ok(function(
        item,
        &quote!(#(#parameters),*),
        &quote!(#(#statements)* Self { #(#names),* }),
    ))
}

/// `new` is still declared, or its use would be a further error.
pub(crate) fn after_a_mistake(item: &DeriveInput, error: syn::Error) -> TokenStream {
    function(item, &TokenStream::new(), &error.into_compile_error())
}

fn function(item: &DeriveInput, parameters: &TokenStream, body: &TokenStream) -> TokenStream {
    let (name, visibility) = (&item.ident, &item.vis);
    let (generics, arguments, bounds) = item.generics.split_for_impl();
    let setup = Ident::new("setup", name.span());
    let setup_type = quote_spanned!(name.span()=> ::kubewright::Setup<Self>);
    quote! {
        #[automatically_derived]
        impl #generics #name #arguments #bounds {
            /// Declares the handles, from which the RBAC rules and the watches follow.
            #visibility fn new(#[allow(unused_variables)] #setup: &mut #setup_type, #parameters) -> Self {
                #body
            }
        }
    }
}

fn is_a_source(attribute: &Attribute) -> bool {
    SOURCES.iter().any(|name| attribute.path().is_ident(name))
}

/// The expression that makes this field. `None` if it is a parameter of `new`.
fn value(field: &Field, setup: &Ident) -> syn::Result<Option<TokenStream>> {
    if let Some(misplaced) = field.attrs.iter().find(|it| it.path().is_ident("setup")) {
        return Err(syn::Error::new_spanned(misplaced, "this belongs on the struct"));
    }
    if let Some(name) = field.ident.as_ref().filter(|name| *name == setup) {
        return Err(syn::Error::new_spanned(
            name,
            "`new` has a parameter of this name; rename the field",
        ));
    }
    let mut sources = field.attrs.iter().filter(|it| is_a_source(it));
    let source = sources.next();
    if let Some(second) = sources.next() {
        let fix = "a field is made in one way; put all its options into one attribute";
        return Err(syn::Error::new_spanned(second, fix));
    }
    let of_type = &field.ty;
    let mut value = match source {
        Some(given) if given.path().is_ident("given") => return given.meta.require_path_only().map(|_| None),
        Some(source) => from_attribute(source, setup)?,
        None => quote_spanned!(of_type.span()=> <#of_type as ::kubewright::Handle<Self>>::declare(#setup)),
    };
    for at in field.attrs.iter().filter(|it| it.path().is_ident("at")) {
        let site: Expr = at.parse_args()?;
        value = quote!(#setup.at(&#site, |#setup| #value));
    }
    Ok(Some(value))
}

fn from_attribute(attribute: &Attribute, setup: &Ident) -> syn::Result<TokenStream> {
    let path = attribute.path();
    // `setup` is written where the struct's name is, and a call on it would be blamed from there.
    let span = path.span();
    let setup = Ident::new("setup", setup.span().located_at(span));
    if path.is_ident("handle") {
        return attribute.parse_args::<Expr>().map(|value| quote!(#value));
    }
    if path.is_ident("direct") {
        let verbs = &attribute.meta.require_list()?.tokens;
        return Ok(quote_spanned!(span=> #setup.direct([#verbs])));
    }
    let mut settings = Setting::of(attribute)?;
    let options = |of_type: TokenStream, settings: &[Setting]| {
        let calls = settings.iter().map(Setting::as_call);
        quote_spanned!(span=> ::kubewright::#of_type::default() #(#calls)*)
    };
    if path.is_ident("owned") {
        let options = options(quote!(OwnedOptions), &settings);
        return Ok(quote_spanned!(span=> #setup.owns_with(#options)));
    }
    if path.is_ident("watched") {
        let options = options(quote!(WatchOptions), &settings);
        return Ok(quote_spanned!(span=> #setup.watches_with(#options)));
    }
    let is_the_targets = settings.extract_if(.., |it| it.name == "target").count() > 0;
    let for_fields = Vec::from_iter(settings.extract_if(.., |it| it.name == "force" || it.name == "retain"));
    let for_fields = options(quote!(FieldsOptions), &for_fields);
    if !is_the_targets {
        let for_watch = options(quote!(WatchOptions), &settings);
        return Ok(quote_spanned!(span=> #setup.fields_with(#for_watch, #for_fields)));
    }
    match settings.first() {
        Some(other) => Err(other.error("the Target's own fields take only `force` and `retain`".into())),
        None => Ok(quote_spanned!(span=> #setup.target_fields_with(#for_fields))),
    }
}
