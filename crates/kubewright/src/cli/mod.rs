//! The operator's command line.

mod commands;
mod flags;
mod names;
mod restarts;
mod scope;

use std::ffi::OsString;

use clap::builder::BoolishValueParser;
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches};

pub(crate) use self::commands::{AfterUninstall, Command, Explain, Format, PlanArgs};
pub(crate) use self::flags::{Address, Flags};

/// The author's flags: how to add them to the command line, and what to do with their values.
pub(crate) struct AuthorFlags {
    pub(crate) declare: fn(clap::Command) -> clap::Command,
    pub(crate) take: Box<Take>,
}

type Take = dyn FnOnce(&clap::ArgMatches) -> clap::error::Result<()> + Send;

/// Whether each flag can also be set by a variable, as `--leader-elect` is by `OPERATOR_LEADER_ELECT`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Variables {
    Read,
    Ignored,
}

/// Returns our flags, and hands the author's their values. `name` is the operator's.
pub(crate) fn read(
    name: &str,
    authors: &mut Vec<AuthorFlags>,
    arguments: impl IntoIterator<Item = OsString>,
    variables: Variables,
) -> clap::error::Result<Flags> {
    let ours = Flags::command()
        .name(name.to_owned())
        .mut_args(with_optional_value)
        .args_override_self(true);
    let with_authors = |command| {
        authors
            .iter()
            .fold(command, |command, author| (author.declare)(command))
    };
    let ours = match variables {
        Variables::Read => ours.mut_args(with_variable),
        Variables::Ignored => ours,
    };
    if let Some(conflict) = names::conflict(&ours, &with_authors(clap::Command::new(""))) {
        return Err(clap::Error::raw(ErrorKind::ArgumentConflict, conflict + "\n"));
    }
    // The doc comment of the author's struct would replace the description of the whole program.
    let about = ours.get_about().cloned().unwrap_or_default();
    let together = with_authors(ours)
        .about(about)
        .long_about(None)
        .subcommand_negates_reqs(true);
    let matches = together.try_get_matches_from([name.into()].into_iter().chain(arguments))?;
    let flags = Flags::from_arg_matches(&matches)?;
    // The other commands run no controller, so they must work without a flag that the author requires.
    if matches!(flags.command, None | Some(Command::Plan(_))) {
        for author in authors.drain(..) {
            (author.take)(&matches)?;
        }
    }
    Ok(flags)
}

/// Go programs take `--metrics-secure=false`, and so do we.
fn with_optional_value(flag: Arg) -> Arg {
    if !matches!(flag.get_action(), ArgAction::SetTrue) {
        return flag;
    }
    flag.action(ArgAction::Set)
        .num_args(0..=1)
        .require_equals(true)
        .value_name("BOOL")
        .default_value("false")
        .default_missing_value("true")
        .value_parser(BoolishValueParser::new())
        .hide_possible_values(true)
}

fn with_variable(flag: Arg) -> Arg {
    // Many pods have an OPERATOR_NAMESPACE that names their own.
    let name = if flag.get_id() == "namespace" {
        "watch_namespace"
    } else {
        flag.get_id().as_str()
    };
    let variable = format!("OPERATOR_{}", name.to_uppercase());
    flag.env(variable).hide_env_values(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<Flags, String> {
        super::read(
            "op",
            &mut Vec::new(),
            line.split_whitespace().map(Into::into),
            Variables::Ignored,
        )
        .map_err(|error| error.to_string())
    }

    #[test]
    fn defaults_stay_on_this_machine() {
        let flags = read("").unwrap();
        assert!(
            [flags.health_probe_bind_address, flags.metrics_bind_address]
                .iter()
                .all(|a| a.0.unwrap().ip().is_loopback())
        );
        assert!(flags.webhook_bind_address.0.is_none() && !flags.leader_elect);
    }

    #[test]
    fn kubebuilder_spellings_work() {
        let flags =
            read("--leader-elect --metrics-secure=false --metrics-bind-address=:8443 --health-probe-bind-address 0")
                .unwrap();
        assert!(flags.leader_elect && !flags.metrics_secure && flags.health_probe_bind_address.0.is_none());
        assert_eq!(flags.metrics_bind_address.0.unwrap().to_string(), "[::]:8443");
    }

    #[test]
    fn mistakes_say_what_to_write() {
        assert!(read("--metrics-bind-address 8080").unwrap_err().contains(":PORT"));
        assert!(
            read("migrate --namespace a")
                .unwrap_err()
                .contains("unexpected argument")
        );
        assert!(read("--log-level verbose").unwrap_err().contains("info"));
    }
}
