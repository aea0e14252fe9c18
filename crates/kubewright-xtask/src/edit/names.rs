//! What a kind, group and plural may be. The template's `hooks/kind.rhai` has the same rules, and a test compares them.

use anyhow::{Result, ensure};
use heck::ToSnakeCase;
use kubewright_internal::description::is_dns_label;

/// The generated struct would hide these from the code that kube and serde derive.
const TAKEN: &str = "Self Option Some None Result Ok Err String Vec Box Default Clone Copy Send Sync Sized From Into \
                     PartialEq Serialize Deserialize JsonSchema Standard";
const UNCOUNTED: &str = "data metadata series species sheep fish news settings metrics credentials";
const IRREGULAR: &str = "person:people child:children man:men woman:women mouse:mice goose:geese index:indices \
                         matrix:matrices vertex:vertices datum:data criterion:criteria leaf:leaves shelf:shelves \
                         life:lives knife:knives wolf:wolves hero:heroes quiz:quizzes axis:axes";

pub(crate) fn module(kind: &str) -> String {
    let name = kind.to_snake_case();
    if syn::parse_str::<syn::Ident>(&name).is_ok() && !["gen", "lib", "main"].contains(&&*name) {
        name
    } else {
        name + "_kind"
    }
}

/// `dns_record` and `dns-record` become `DnsRecord`, and `DNSRecord` stays as it is.
pub(crate) fn capitalize(text: &str) -> String {
    let words = text.split(['-', '_', ' ']).map(str::chars);
    words
        .flat_map(|mut word| {
            word.next()
                .map(|first| first.to_ascii_uppercase())
                .into_iter()
                .chain(word)
        })
        .collect()
}

pub(crate) fn kind(given: &str) -> Result<String> {
    let kind = capitalize(given);
    let refusal = format!("the kind {given:?} cannot be used");
    ensure!(
        kind.chars().all(|c| c.is_ascii_alphanumeric()),
        "{refusal}: use only ASCII letters and digits"
    );
    ensure!(
        kind.starts_with(char::is_alphabetic),
        "{refusal}: start it with a letter"
    );
    ensure!(kind.len() <= 40, "{refusal}: use at most 40 characters");
    ensure!(
        !TAKEN.split(' ').any(|it| it == kind),
        "{refusal}: Rust needs that name; add a word, as in App{kind}"
    );
    Ok(kind)
}

pub(crate) fn group(given: &str) -> Result<String> {
    let group = given.trim().to_lowercase();
    let refusal = format!("the group {given:?} cannot be used");
    ensure!(
        group.contains('.') && group.len() <= 90 && group.split('.').all(is_dns_label),
        "{refusal}: write a DNS name of at most 90 characters, such as apps.example.com"
    );
    let theirs = [".k8s.io", ".kubernetes.io"]
        .iter()
        .any(|theirs| format!(".{group}").ends_with(theirs));
    ensure!(!theirs, "{refusal}: it belongs to Kubernetes. Use a domain of your own");
    Ok(group)
}

pub(crate) fn version(given: &str) -> Result<String> {
    let version = given.trim().to_lowercase();
    let is_usual = !matches!(
        kube::core::Version::parse(&version),
        kube::core::Version::Nonconformant(_)
    );
    ensure!(
        is_usual && version.chars().all(|c| c.is_ascii_alphanumeric()),
        "the version {given:?} cannot be used: write one such as v1, v2 or v1alpha1"
    );
    Ok(version)
}

pub(crate) fn plural(given: Option<&str>, kind: &str) -> Result<String> {
    let plural = given.map_or_else(|| pluralize(kind), |given| given.trim().to_lowercase());
    ensure!(
        is_dns_label(&plural) && plural.starts_with(char::is_alphabetic),
        "the plural {plural:?} cannot be used: start it with a letter, and use only letters, digits and dashes"
    );
    Ok(plural)
}

fn pluralize(kind: &str) -> String {
    let word = kind.to_lowercase();
    let snake = kind.to_snake_case();
    let last = snake.rsplit('_').next().unwrap_or_default();
    let irregular = IRREGULAR
        .split(' ')
        .find_map(|pair| pair.strip_prefix(last)?.strip_prefix(':'));
    let before_y = word
        .strip_suffix('y')
        .filter(|stem| stem.ends_with(|c| !"aeiou".contains(c)));
    match (irregular, word.strip_suffix("sis"), before_y) {
        (Some(plural), ..) => format!("{}{plural}", word.strip_suffix(last).unwrap_or_default()),
        _ if UNCOUNTED.split(' ').any(|it| it == last) => word,
        (_, Some(stem), _) => format!("{stem}ses"),
        _ if ["s", "x", "z", "ch", "sh"].iter().any(|ending| word.ends_with(ending)) => word + "es",
        (.., Some(stem)) => format!("{stem}ies"),
        _ => word + "s",
    }
}
