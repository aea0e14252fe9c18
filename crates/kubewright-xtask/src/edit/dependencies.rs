//! The dependencies that new code needs, in case the author has pruned them.

use toml_edit::{DocumentMut, InlineTable};

use super::Edits;

pub(crate) fn require(edits: &mut Edits<'_>, manifest: &str, table: &str, names: &[&str]) {
    let parse = |path: &str| edits.read(path)?.parse::<DocumentMut>().ok();
    let has = |table: Option<&toml_edit::Item>, name: &str| table.is_some_and(|table| table.get(name).is_some());
    let (Some(mut document), Some(root)) = (parse(manifest), parse("Cargo.toml")) else {
        return edits.leave_to_author(format!("The new code needs the [{table}] {}", names.join(", ")));
    };
    for name in names {
        if has(document.get(table), name) || has(document.get("dependencies"), name) {
            continue;
        }
        let shared = has(
            root.get("workspace")
                .and_then(|workspace| workspace.get("dependencies")),
            name,
        );
        match document.entry(table).or_insert(toml_edit::table()).as_table_like_mut() {
            Some(entries) if shared => {
                let mut entry = InlineTable::from_iter([("workspace", true)]);
                entry.set_dotted(true);
                entries.insert(name, toml_edit::value(entry));
                edits.write(manifest, document.to_string());
            }
            _ => edits.leave_to_author(format!("Add {name} to the [{table}] of {manifest}")),
        }
    }
}
