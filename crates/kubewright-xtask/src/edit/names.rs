use heck::ToSnakeCase;

pub(crate) fn module(kind: &str) -> String {
    let name = kind.to_snake_case();
    if syn::parse_str::<syn::Ident>(&name).is_ok() && !["gen", "lib", "main"].contains(&&*name) {
        name
    } else {
        name + "_kind"
    }
}
