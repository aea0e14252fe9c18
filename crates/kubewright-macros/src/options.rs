//! The options in an attribute's parentheses.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::{Parse, ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{AngleBracketedGenericArguments, Attribute, Expr, Ident, LitStr, Meta, Token};

/// `name`, `name = value` or `name(a, b)`. The name may have types, as in `name::<T>()`.
#[derive(Clone)]
pub(crate) struct Setting {
    pub(crate) name: Ident,
    types: Option<AngleBracketedGenericArguments>,
    pub(crate) value: SettingValue,
}

#[derive(Clone)]
pub(crate) enum SettingValue {
    Flag,
    Assigned(Box<Expr>),
    List(TokenStream),
}

impl Parse for Setting {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let name = input.parse()?;
        let types = input.peek(Token![::]).then(|| input.parse()).transpose()?;
        let value = if input.parse::<Option<Token![=]>>()?.is_some() {
            SettingValue::Assigned(input.parse()?)
        } else if input.peek(syn::token::Paren) {
            let inner;
            syn::parenthesized!(inner in input);
            SettingValue::List(inner.parse()?)
        } else {
            SettingValue::Flag
        };
        Ok(Self { name, types, value })
    }
}

/// As it was written.
impl ToTokens for Setting {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let (name, types) = (&self.name, &self.types);
        let name = quote!(#name #types);
        tokens.extend(match &self.value {
            SettingValue::Flag => quote!(#name),
            SettingValue::Assigned(value) => quote!(#name = #value),
            SettingValue::List(values) => quote!(#name(#values)),
        });
    }
}

impl Setting {
    pub(crate) fn all(tokens: TokenStream) -> syn::Result<Vec<Self>> {
        let settings = Punctuated::<Self, Token![,]>::parse_terminated.parse2(tokens)?;
        Ok(settings.into_iter().collect())
    }

    pub(crate) fn of(attribute: &Attribute) -> syn::Result<Vec<Self>> {
        match &attribute.meta {
            Meta::Path(_) => Ok(Vec::new()),
            meta => Self::all(meta.require_list()?.tokens.clone()),
        }
    }

    /// A call of the method of this name. It keeps the author's span, so the compiler reports a misspelling there.
    pub(crate) fn as_call(&self) -> TokenStream {
        let (name, types) = (&self.name, &self.types);
        let arguments = match &self.value {
            SettingValue::Flag if name == "retain" => quote!(true),
            SettingValue::Flag => TokenStream::new(),
            SettingValue::Assigned(value) => value.to_token_stream(),
            SettingValue::List(values) => values.clone(),
        };
        quote_spanned!(name.span()=> .#name #types(#arguments))
    }

    pub(crate) fn expression(&self) -> syn::Result<&Expr> {
        match &self.value {
            SettingValue::Assigned(value) => Ok(value),
            _ => Err(self.error(format!("write `{} = ..`", self.name))),
        }
    }

    pub(crate) fn text(&self) -> syn::Result<LitStr> {
        let text = self.expression().and_then(|it| syn::parse2(it.to_token_stream()));
        text.map_err(|_| self.error(format!("write `{} = \"..\"`", self.name)))
    }

    pub(crate) fn require_flag(&self) -> syn::Result<()> {
        match self.value {
            SettingValue::Flag => Ok(()),
            _ => Err(self.error(format!("`{}` takes no value", self.name))),
        }
    }

    pub(crate) fn error(&self, message: String) -> syn::Error {
        syn::Error::new_spanned(self, message)
    }
}

/// Removes the attributes of this name, whatever path leads to it, and returns them.
pub(crate) fn take(attributes: &mut Vec<Attribute>, name: &str) -> Vec<Attribute> {
    let is_it = |it: &mut Attribute| it.path().segments.last().is_some_and(|last| last.ident == name);
    attributes.extract_if(.., is_it).collect()
}

/// Whether one of the `#[serde(..)]` attributes has this option.
pub(crate) fn serde_has(attributes: &[Attribute], option: &str) -> bool {
    let serdes = attributes.iter().filter(|it| it.path().is_ident("serde"));
    let mut settings = serdes.filter_map(|it| Setting::of(it).ok()).flatten();
    settings.any(|setting| setting.name == option)
}
