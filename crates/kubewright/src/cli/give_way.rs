//! Our flags and commands give way to the author's, so that a release can add one without breaking any operator.
//!
//! clap refuses two flags with one name, and also two whose struct fields have one name. So ours are renamed in the
//! command that parses the process's arguments. What was given for them is then parsed again under their own names.

use std::ffi::OsString;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};
use kubewright_internal::GIVE_WAY_PREFIX;

/// `ours`, with nothing in it that clashes with `authors`.
pub(super) fn make_room(ours: Command, authors: &Command) -> Command {
    let all: Vec<&Arg> = authors.get_arguments().collect();
    // A global flag is a flag of every command too.
    let global: Vec<&Arg> = authors.get_arguments().filter(|flag| flag.is_global_set()).collect();
    ours.mut_args(|flag| step_aside(flag, &all)).mut_subcommands(|command| {
        let name = command.get_name().to_owned();
        let command = command.mut_args(|flag| step_aside(flag, &global));
        if authors.find_subcommand(&name).is_some() {
            command.name(prefixed(&name))
        } else {
            command
        }
    })
}

fn step_aside(mut flag: Arg, authors: &[&Arg]) -> Arg {
    if let Some(name) = flag.get_long().map(str::to_owned)
        && authors.iter().any(|theirs| answers_to(theirs, &name))
    {
        flag = flag.long(prefixed(&name));
    }
    if flag.get_env().is_some() && authors.iter().any(|theirs| theirs.get_env() == flag.get_env()) {
        flag = flag.env(None);
    }
    // No user sees an id, so every one is changed.
    let id = prefixed(flag.get_id().as_str());
    flag.id(id)
}

fn answers_to(flag: &Arg, name: &str) -> bool {
    flag.get_long() == Some(name) || flag.get_all_aliases().is_some_and(|aliases| aliases.contains(&name))
}

fn prefixed(name: &str) -> String {
    format!("{GIVE_WAY_PREFIX}{name}")
}

/// The arguments that give `ours` what `matches` holds for it. `matches` comes from the result of [`make_room`].
pub(super) fn our_arguments(ours: &Command, authors: &Command, matches: &ArgMatches) -> Vec<OsString> {
    let mut arguments = given(ours, matches);
    if let Some((name, matches)) = matches.subcommand()
        && authors.find_subcommand(name).is_none()
        && let Some(command) = ours.find_subcommand(name.strip_prefix(GIVE_WAY_PREFIX).unwrap_or(name))
    {
        arguments.push(command.get_name().into());
        arguments.extend(given(command, matches));
    }
    arguments
}

/// The flags and the positional arguments of one command, leaving out those that have their defaults.
fn given(command: &Command, matches: &ArgMatches) -> Vec<OsString> {
    let mut flags = Vec::new();
    let mut positional = Vec::new();
    for argument in command.get_arguments() {
        let id = prefixed(argument.get_id().as_str());
        if matches.value_source(&id) == Some(ValueSource::DefaultValue) {
            continue;
        }
        for value in matches.get_raw(&id).into_iter().flatten() {
            let Some(name) = argument.get_long() else {
                positional.push(value.to_owned());
                continue;
            };
            let mut flag = OsString::from(format!("--{name}"));
            if argument.get_action().takes_values() {
                flag.push("=");
                flag.push(value);
            }
            flags.push(flag);
        }
    }
    // After `--`, a value that starts with a dash is not taken for a flag.
    if !positional.is_empty() {
        flags.push("--".into());
    }
    [flags, positional].concat()
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use clap::Args;

    use crate::cli::{AuthorFlags, Command, Flags, Variables, read};

    /// Our flags, and the author's as they print, if they were given to the author.
    fn check<A: Args + std::fmt::Debug>(line: &str) -> (Flags, String) {
        let (sender, theirs) = mpsc::channel();
        let take = move |matches: &clap::ArgMatches| {
            A::from_arg_matches(matches).map(|flags| sender.send(format!("{flags:?}")).unwrap())
        };
        let mut authors = vec![AuthorFlags {
            declare: A::augment_args,
            take: Box::new(take),
        }];
        let ours = read("op", &mut authors, line.split(' ').map(Into::into), Variables::Ignored).unwrap();
        (ours, theirs.try_recv().unwrap_or_default())
    }

    #[derive(Args, Debug)]
    struct Clashing {
        /// It has the name of one of ours, and another type.
        #[arg(long)]
        shard: Option<u8>,
        /// Only its field has the name of one of ours.
        #[arg(long = "verbosity")]
        log_level: Option<u8>,
        #[arg(long, alias = "leader-elect")]
        boss: bool,
    }

    #[test]
    fn an_authors_flag_wins_and_ours_is_still_there_with_a_prefix() {
        let (ours, theirs) = check::<Clashing>("--shard 7 --verbosity 2 --leader-elect --log-level debug");
        assert_eq!(theirs, "Clashing { shard: Some(7), log_level: Some(2), boss: true }");
        assert!(ours.scope.shard().is_none() && !ours.leader_elect);
        assert_eq!(ours.log_level.default_level(), Some(tracing::Level::DEBUG.into()));

        let (ours, theirs) = check::<Clashing>("--kubewright-shard a --kubewright-leader-elect");
        assert_eq!(theirs, "Clashing { shard: None, log_level: None, boss: false }");
        assert!(ours.scope.shard() == Some("a") && ours.leader_elect);
    }

    #[derive(Args, Debug)]
    struct WithCommands {
        #[command(subcommand)]
        command: Option<Theirs>,
        #[arg(long, global = true)]
        format: Option<u8>,
    }

    #[derive(clap::Subcommand, Debug)]
    enum Theirs {
        Migrate { steps: u8 },
    }

    #[test]
    fn an_authors_command_and_global_flag_win() {
        let (ours, theirs) = check::<WithCommands>("migrate 3");
        assert_eq!(
            theirs,
            "WithCommands { command: Some(Migrate { steps: 3 }), format: None }"
        );
        assert!(ours.command.is_none());

        let (ours, _) = check::<WithCommands>("kubewright-migrate --context a");
        assert!(matches!(ours.command, Some(Command::Migrate(it)) if it.context.as_deref() == Some("a")));

        let (ours, theirs) = check::<WithCommands>("plan --format 1 --kubewright-format json --sharded");
        assert_eq!(theirs, "WithCommands { command: None, format: Some(1) }");
        assert!(matches!(ours.command, Some(Command::Plan(it)) if it.format == crate::cli::Format::Json));

        let (ours, _) = check::<WithCommands>("explain -- -odd a/b");
        assert!(matches!(ours.command, Some(Command::Explain(it)) if it.kind == "-odd" && it.object == "a/b"));
    }

    #[test]
    fn an_authors_variable_is_not_read_for_our_flag_too() {
        let flag = |name: &'static str| clap::Command::new("a").arg(clap::Arg::new(name).long(name).env("OPERATOR_A"));
        let ours = super::make_room(flag("ours"), &flag("theirs"));
        assert_eq!(ours.get_arguments().next().unwrap().get_env(), None);
    }
}
