//! Commands, flags and variables, as `--help` lists them.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::Result;

fn collect(program: &str, path: &[&str], found: &mut BTreeSet<String>) -> Result<()> {
    let help = String::from_utf8(Command::new(program).args(&path[1..]).arg("--help").output()?.stdout)?;
    let prefix = path.join(" ");
    let mut section = "";
    let mut flag = "";
    found.insert(prefix.clone());
    for line in help.lines() {
        let first = line.trim_start().split("  ").next().unwrap_or_default();
        match section {
            _ if !line.is_empty() && !line.starts_with(' ') => section = line,
            "Commands:" if !["", "help"].contains(&first) => collect(program, &[path, &[first]].concat(), found)?,
            "Arguments:" | "Options:" if first.starts_with(['-', '<']) || is_optional_argument(first) => {
                flag = first;
                found.extend(
                    (!["-h, --help", "--greeting <GREETING>"].contains(&flag)).then(|| format!("{prefix} {flag}")),
                );
            }
            _ => {}
        }
        let variable = line.split_once("[env: ").and_then(|(_, rest)| rest.split_once(']'));
        found.extend(variable.map(|(name, _)| format!("{prefix} {flag} from {name}")));
    }
    Ok(())
}

fn is_optional_argument(text: &str) -> bool {
    text.starts_with('[') && !text.contains(':')
}

#[test]
fn the_commands_are_as_promised() -> Result<()> {
    let mut found = BTreeSet::new();
    collect(crate::OPERATOR, &["operator"], &mut found)?;
    collect(env!("CARGO_BIN_EXE_frozen-xtask"), &["xtask"], &mut found)?;
    crate::check("commands.txt", found)
}
