//! `abperf keys`, `completions` and `man`: what abperf tells about itself.

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use super::Cli;
use super::output::{self, Status};
use crate::plan::{Declaration, Kind, SCHEDULING, suggest};
use crate::{report, worker};

/// List the workloads and the keys that they take
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  abperf keys\n  abperf keys fileio")]
pub struct KeysArgs {
    /// Only this workload
    workload: Option<String>,
    /// Describe the keys that every workload takes too
    #[arg(long)]
    all: bool,
}

/// Print a script that completes abperf's arguments in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  abperf completions bash > ~/.local/share/bash-completion/completions/abperf
  abperf completions fish > ~/.config/fish/completions/abperf.fish")]
pub struct CompletionsArgs {
    shell: clap_complete::Shell,
}

/// Each group of keys under its heading.
fn groups(only: Option<&str>) -> Result<Vec<(String, Vec<&'static Declaration>)>> {
    let catalogue = worker::catalogue();
    let unknown = |name| format!("unknown workload `{name}`{}", suggest(name, &catalogue.names()));
    let workloads = match only {
        Some(name) => vec![catalogue.workload(name).with_context(|| unknown(name))?],
        None => catalogue.workloads.clone(),
    };
    let own = workloads
        .into_iter()
        .map(|entry| (format!("{}: {}", entry.name(), entry.about()), entry.keys().iter().collect()));
    let settings =
        ("Every workload: settings, which are applied, proved and undone".into(), catalogue.settings.clone());
    Ok(own.chain([settings, ("Every workload: how it is measured".into(), SCHEDULING.iter().collect())]).collect())
}

fn describe(key: &Declaration) -> String {
    let choices = match key.kind {
        Kind::Choice(choices) | Kind::Subset(choices) => format!(" ({})", choices.join(", ")),
        _ => String::new(),
    };
    let default = key.default.or(matches!(key.kind, Kind::Switch).then_some("false"));
    format!("{}{choices}{}", key.help, default.map(|default| format!(" [default: {default}]")).unwrap_or_default())
}

pub fn keys(args: &KeysArgs) -> Result<Status> {
    let is_folded = args.workload.is_some() && !args.all;
    let group = |(place, (heading, keys)): (usize, (String, Vec<&Declaration>))| {
        let lines = if is_folded && place > 0 {
            report::wrap("  ", &Vec::from_iter(keys.iter().map(|key| key.name)).join(", "))
        } else {
            keys.iter().map(|key| report::wrap(&format!("  {:13}", key.name), &describe(key))).collect()
        };
        report::wrap("", &heading) + &lines
    };
    let mut groups: Vec<String> = groups(args.workload.as_deref())?.into_iter().enumerate().map(group).collect();
    if is_folded {
        groups.push("--all describes those too.\n".into());
    }
    Ok(output::print(groups.join("\n"), Status::Done))
}

pub fn completions(args: &CompletionsArgs) -> Result<Status> {
    // The workloads are only offered: the real parser also takes a file in their place.
    let names = || clap::builder::PossibleValuesParser::new(worker::catalogue().names());
    let offer = |id| move |command: clap::Command| command.mut_arg(id, |arg| arg.value_parser(names()));
    let mut command = Cli::command().mut_subcommand("keys", offer("workload")).mut_subcommand("run", offer("what"));
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "abperf", &mut script);
    Ok(output::print(script, Status::Done))
}

/// Prints one manual page for all commands.
pub fn man() -> Result<Status> {
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    let page = Man::new(command.clone());
    let mut text = Vec::new();
    let mut roff = Roff::new();
    page.render_title(&mut text)?;
    page.render_name_section(&mut text)?;
    page.render_synopsis_section(&mut text)?;
    page.render_description_section(&mut text)?;

    let mut verbatim = |heading: &str, body: String| {
        roff.control("SH", [heading]).control("nf", []).text([roman(body)]).control("fi", []);
    };
    for subcommand in command.get_subcommands() {
        let help = subcommand.clone().term_width(72).render_help().to_string();
        verbatim(&format!("ABPERF {}", subcommand.get_name().to_uppercase()), help);
    }
    verbatim("EXAMPLES AND EXIT STATUS", super::EXAMPLES.into());
    roff.control("SH", ["KEYS"]);
    for (heading, keys) in groups(None)? {
        roff.control("SS", [heading.as_str()]);
        for key in keys {
            roff.control("TP", []).text([bold(key.name)]).text([roman(describe(key))]);
        }
    }
    roff.to_writer(&mut text)?;
    Ok(output::print(text, Status::Done))
}
