//! How CEL rules refer to fields.

const RESERVED: &str = "as break const continue else false for function if import in let loop namespace null package \
                        return true var void while";

/// A property's name as CEL spells it, unless CEL cannot reach it.
pub fn field(name: &str) -> Option<String> {
    if RESERVED.split(' ').any(|word| word == name) {
        return Some(format!("__{name}__"));
    }
    let legal = name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-/".contains(c));
    let escapes = [
        ("__", "__underscores__"),
        (".", "__dot__"),
        ("-", "__dash__"),
        ("/", "__slash__"),
    ];
    (legal && name.starts_with(|c: char| !c.is_ascii_digit())).then(|| {
        escapes
            .iter()
            .fold(name.to_owned(), |name, (from, to)| name.replace(from, to))
    })
}
