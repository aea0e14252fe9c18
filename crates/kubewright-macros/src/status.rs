//! `#[status]`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DataStruct, DeriveInput, Field, Fields, Meta, Path, Type, parse_quote};

use crate::data;
use crate::options::serde_has;

pub(crate) fn expand(arguments: TokenStream, mut item: DeriveInput, support: &Path) -> syn::Result<TokenStream> {
    if !arguments.is_empty() {
        return Err(syn::Error::new_spanned(arguments, "`status` takes no options"));
    }
    let is_default_derived = data::derives(&item, &parse_quote!(Default));
    let Data::Struct(DataStruct {
        fields: Fields::Named(fields),
        ..
    }) = &mut item.data
    else {
        return Err(syn::Error::new_spanned(
            &item.ident,
            "a status is a struct with named fields",
        ));
    };
    let mut initial = Vec::new();
    for (index, field) in fields.named.iter_mut().enumerate() {
        let name = field.ident.clone();
        if let Some(name) = &name
            && ["conditions", "observed_generation", "standard"]
                .iter()
                .any(|it| name == it)
        {
            let fix = "`status` adds the field `standard`, with `conditions` and `observedGeneration`; remove this one";
            return Err(syn::Error::new_spanned(name, fix));
        }
        let default = field.attrs.iter().find(|it| it.path().is_ident("default"));
        if default.is_some_and(|it| matches!(it.meta, Meta::List(_))) {
            let function = data::default_function(index);
            initial.push(quote!(#name: Self::#function()));
            continue;
        }
        initial.push(quote_spanned!(field.ty.span()=> #name: ::core::default::Default::default()));
        // The first write of a status has only the conditions, which a required field would have refused.
        if default.is_none() && is_required(field) {
            field.attrs.push(parse_quote!(#[serde(default)]));
        }
    }
    let visibility = &item.vis;
    fields.named.push(parse_quote! {
        #[allow(missing_docs)]
        #[serde(flatten)]
        #visibility standard: #support::StandardStatus
    });

    let defaults = data::complete(&mut item, support)?;
    let name = &item.ident;
    let (generics, arguments, bounds) = item.generics.split_for_impl();
    let default = (!is_default_derived).then(|| {
        quote! {
            #[automatically_derived]
            impl #generics ::core::default::Default for #name #arguments #bounds {
                fn default() -> Self {
                    Self { #(#initial,)* standard: ::core::default::Default::default() }
                }
            }
        }
    });
    Ok(quote!(#item #defaults #default))
}

fn is_required(field: &Field) -> bool {
    let is_option = |path: &Path| path.segments.last().is_some_and(|last| last.ident == "Option");
    let is_optional = matches!(&field.ty, Type::Path(it) if is_option(&it.path));
    !is_optional && !serde_has(&field.attrs, "default") && !serde_has(&field.attrs, "flatten")
}
