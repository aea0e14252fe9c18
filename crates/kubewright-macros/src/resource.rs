//! `#[resource]`. kube's derive writes the kind's type, and Kubewright gives its CRD a schema.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::{DeriveInput, Expr, Ident, Lit, LitStr, Meta, Path, parse_quote};

use crate::options::{Setting, SettingValue, take};
use crate::{data, rules};

/// These mean what they do in `#[kube(..)]`.
const KUBES_OPTIONS: [&str; 13] = [
    "annotation",
    "category",
    "deprecated",
    "derive",
    "group",
    "label",
    "plural",
    "printcolumn",
    "scale",
    "selectable",
    "shortname",
    "singular",
    "version",
];
const OWN_OPTIONS: [&str; 5] = ["cluster_scoped", "doc", "kind", "no_status", "status"];

struct Declared {
    kind: LitStr,
    doc: String,
    is_namespaced: bool,
    status: Option<Path>,
    for_kube: Vec<Setting>,
}

pub(crate) fn expand(arguments: TokenStream, mut item: DeriveInput, support: &Path) -> syn::Result<TokenStream> {
    let mut settings = Setting::all(arguments)?;
    for further in take(&mut item.attrs, "resource") {
        settings.extend(Setting::of(&further)?);
    }
    let declared = read(settings, &item, support)?;
    let object_rules = rules::take_rules(&mut item.attrs, "object_rule")?;
    let defaults = data::complete(&mut item, support)?;
    let options = kube_options(&declared, &object_rules, support);
    item.attrs
        .insert(0, parse_quote!(#[derive(#support::kube::CustomResource)]));
    item.attrs.push(parse_quote!(#[kube(#options)]));

    let kind = Ident::new(&declared.kind.value(), declared.kind.span());
    let shell = quote!(<Self as #support::kube_core::crd::v1::CustomResourceExt>);
    Ok(quote! {
        #item
        #defaults

        #[automatically_derived]
        impl #support::kube::CustomResourceExt for #kind {
            fn crd() -> #support::CustomResourceDefinition {
                #support::with_schema::<Self>(#shell::crd())
            }

            fn crd_name() -> &'static str {
                #shell::crd_name()
            }

            fn api_resource() -> #support::kube::core::ApiResource {
                #shell::api_resource()
            }

            fn shortnames() -> &'static [&'static str] {
                #shell::shortnames()
            }
        }
    })
}

fn read(settings: Vec<Setting>, item: &DeriveInput, support: &Path) -> syn::Result<Declared> {
    let mut kind = None;
    let mut declared = Declared {
        kind: LitStr::new("", Span::call_site()),
        doc: doc_comment(item),
        is_namespaced: true,
        status: Some(parse_quote!(#support::StandardStatus)),
        for_kube: Vec::new(),
    };
    for setting in settings {
        match setting.name.to_string().as_str() {
            "cluster_scoped" => declared.is_namespaced = setting.require_flag().map(|()| false)?,
            "no_status" => declared.status = setting.require_flag().map(|()| None)?,
            "doc" => declared.doc = setting.text()?.value(),
            "kind" => kind = Some(setting.text()?),
            "status" => declared.status = Some(status_type(&setting)?),
            "namespaced" => {
                return Err(setting.error("a kind is namespaced unless it is `cluster_scoped`; remove this".into()));
            }
            name if KUBES_OPTIONS.contains(&name) => {
                check_inner_options(&setting)?;
                declared.for_kube.push(setting);
            }
            name => {
                let mut known = [&KUBES_OPTIONS[..], &OWN_OPTIONS].concat();
                known.sort_unstable();
                return Err(setting.error(format!(
                    "`resource` has no option `{name}`; it has {}",
                    known.join(", ")
                )));
            }
        }
    }
    for (needed, example) in [("group", "example.com"), ("version", "v1")] {
        let given = declared.for_kube.iter().find(|it| it.name == needed);
        let missing = || syn::Error::new(Span::call_site(), format!("add `{needed} = \"{example}\"`"));
        given.ok_or_else(missing)?.text()?;
    }
    declared.kind = kind.map_or_else(|| kind_of(&item.ident), Ok)?;
    if syn::parse_str::<Ident>(&declared.kind.value()).is_err() {
        return Err(syn::Error::new_spanned(
            declared.kind,
            "a kind is a name such as WebSite",
        ));
    }
    if !item.generics.params.is_empty() {
        return Err(syn::Error::new_spanned(&item.generics, "a spec cannot be generic"));
    }
    Ok(declared)
}

/// kube checks these too, but blames the first line of the type.
fn check_inner_options(setting: &Setting) -> syn::Result<()> {
    let known: &[&str] = match setting.name.to_string().as_str() {
        "printcolumn" => &["description", "format", "json_path", "name", "priority", "type_"],
        "scale" => &["label_selector_path", "spec_replicas_path", "status_replicas_path"],
        _ => return Ok(()),
    };
    let SettingValue::List(inner) = &setting.value else {
        return Ok(());
    };
    match Setting::all(inner.clone())?
        .iter()
        .find(|it| known.iter().all(|name| it.name != name))
    {
        Some(unknown) => Err(unknown.error(format!(
            "`{}` has no option `{}`; it has {}",
            setting.name,
            unknown.name,
            known.join(", ")
        ))),
        None => Ok(()),
    }
}

fn kind_of(spec: &Ident) -> syn::Result<LitStr> {
    match spec.to_string().strip_suffix("Spec").filter(|kind| !kind.is_empty()) {
        Some(kind) => Ok(LitStr::new(kind, spec.span())),
        None => Err(syn::Error::new_spanned(
            spec,
            format!("this is the spec, and the kind is made from it; call it `{spec}Spec`, or add `kind = \"..\"`"),
        )),
    }
}

fn status_type(setting: &Setting) -> syn::Result<Path> {
    match setting.expression()? {
        Expr::Path(path) => Ok(path.path.clone()),
        _ => Err(setting.error("write the status's type without quotes, as in `status = WebSiteStatus`".into())),
    }
}

/// It describes the kind too, in `kubectl explain`.
fn doc_comment(item: &DeriveInput) -> String {
    let lines = item.attrs.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(doc) if doc.path.is_ident("doc") => match &doc.value {
            Expr::Lit(syn::ExprLit {
                lit: Lit::Str(line), ..
            }) => Some(line.value()),
            _ => None,
        },
        _ => None,
    });
    let lines: Vec<String> = lines
        .map(|line| line.strip_prefix(' ').unwrap_or(&line).to_owned())
        .collect();
    lines.join("\n")
}

fn kube_options(declared: &Declared, object_rules: &[TokenStream], support: &Path) -> TokenStream {
    let Declared {
        kind, doc, for_kube, ..
    } = declared;
    let path = |name: &str| format!("{}::{name}", support.to_token_stream());
    let [kube, kube_core, k8s_openapi, schemars, serde, serde_json, json_schema] = [
        "kube",
        "kube_core",
        "k8s_openapi",
        "schemars",
        "serde",
        "serde_json",
        "schemars::JsonSchema",
    ]
    .map(path);
    // kube refuses an attribute of schemars on the kind's type, unless it is wrapped.
    let extension = (!object_rules.is_empty()).then(|| rules::extension(object_rules));
    let for_schemars = quote!(cfg_attr(true, schemars(crate = #schemars), #extension)).to_string();
    let scope = declared.is_namespaced.then(|| quote!(namespaced,));
    let status = declared.status.as_ref().map(|status| quote!(status = #status,));

    let column = |name: &str, of_type: &str, json_path: &str| {
        let is_the_authors = for_kube.iter().any(|it| {
            it.name == "printcolumn" && it.to_token_stream().to_string().contains(&format!("name = {name:?}"))
        });
        (!is_the_authors).then(|| quote!(printcolumn(name = #name, type_ = #of_type, json_path = #json_path),))
    };
    let ready = |name: &str, field: &str| {
        let json_path = format!(".status.conditions[?(@.type=='Ready')].{field}");
        status.as_ref().and(column(name, "string", &json_path))
    };
    let (is_ready, reason) = (ready("Ready", "status"), ready("Reason", "reason"));
    let age = column("Age", "date", ".metadata.creationTimestamp");
    quote! {
        kind = #kind, doc = #doc, #scope #status
        #is_ready #reason #(#for_kube,)* #age
        schema = "disabled", derive = #json_schema, attr = #for_schemars,
        crates(
            kube = #kube, kube_core = #kube_core, k8s_openapi = #k8s_openapi,
            schemars = #schemars, serde = #serde, serde_json = #serde_json
        )
    }
}
