//! Finds an author's flag or command that has the name of one of ours. clap would panic on it, or take one for the other.

use clap::{Arg, Command};

/// The first such name, and how to fix it.
pub(super) fn conflict(ours: &Command, authors: &Command) -> Option<String> {
    for theirs in authors.get_subcommands() {
        let mut names = std::iter::once(theirs.get_name()).chain(theirs.get_all_aliases());
        if let Some(name) = names.find(|name| ours.find_subcommand(name).is_some()) {
            return Some(format!("the command `{name}` is one of Kubewright's; rename yours"));
        }
    }
    authors.get_arguments().find_map(|theirs| {
        // A global flag is a flag of every command too.
        let inner = ours.get_subcommands().filter(|_| theirs.is_global_set());
        let mut flags = ours.get_arguments().chain(inner.flat_map(Command::get_arguments));
        flags.find_map(|flag| between(flag, theirs))
    })
}

fn between(ours: &Arg, theirs: &Arg) -> Option<String> {
    let mut names = theirs
        .get_long()
        .into_iter()
        .chain(theirs.get_all_aliases().unwrap_or_default());
    if let Some(name) = names.find(|name| ours.get_long() == Some(name)) {
        return Some(format!("the flag `--{name}` is one of Kubewright's; rename yours"));
    }
    let field = theirs.get_id();
    if ours.get_id() == field {
        return Some(format!(
            "a flag of Kubewright's has a field named `{field}` too; rename your field"
        ));
    }
    let variable = theirs.get_env().filter(|name| ours.get_env() == Some(name))?;
    Some(format!(
        "the variable {} is one of Kubewright's; rename yours",
        variable.display()
    ))
}

#[cfg(test)]
mod tests {
    use clap::Args;

    use crate::cli::{AuthorFlags, Variables, read};

    fn check(declare: fn(clap::Command) -> clap::Command, line: &str) -> Result<bool, String> {
        let take = Box::new(|_: &clap::ArgMatches| Ok(()));
        let flags = read(
            "op",
            &mut vec![AuthorFlags { declare, take }],
            line.split(' ').map(Into::into),
            Variables::Read,
        );
        flags
            .map(|flags| flags.command.is_some())
            .map_err(|error| error.to_string())
    }

    #[test]
    fn each_kind_of_conflict_is_named() {
        use clap::{Arg, Command};

        type Addition = fn(Command) -> Command;
        let conflicts: [(Addition, &str); 7] = [
            (|it| it.arg(Arg::new("a").long("shard")), "the flag `--shard`"),
            (
                |it| it.arg(Arg::new("a").long("a").alias("leader-elect")),
                "the flag `--leader-elect`",
            ),
            (
                |it| it.arg(Arg::new("a").long("format").global(true)),
                "the flag `--format`",
            ),
            (
                |it| it.arg(Arg::new("log_level").long("verbosity")),
                "field named `log_level`",
            ),
            (
                |it| it.arg(Arg::new("a").long("a").env("OPERATOR_SHARD")),
                "the variable OPERATOR_SHARD",
            ),
            (|it| it.subcommand(Command::new("migrate")), "the command `migrate`"),
            (
                |it| it.subcommand(Command::new("a").alias("plan")),
                "the command `plan`",
            ),
        ];
        for (declare, expected) in conflicts {
            let error = check(declare, "describe").unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn an_authors_other_flags_and_commands_stand_beside_ours() {
        #[derive(Args)]
        struct Flags {
            #[command(subcommand)]
            command: Option<Theirs>,
            /// Only our commands have a flag of this name.
            #[arg(long)]
            format: Option<u8>,
        }
        #[derive(clap::Subcommand)]
        enum Theirs {
            Seed,
        }
        assert_eq!(check(Flags::augment_args, "--format 1 --shard a seed"), Ok(false));
        assert_eq!(check(Flags::augment_args, "--format 1 plan --format json"), Ok(true));
    }
}
