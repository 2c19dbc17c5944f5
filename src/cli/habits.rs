//! Shows abperf's form for what people type out of habit from hyperfine.

use crate::text::quoted;

/// hyperfine's flags, each with what to do in its place.
const FLAGS: &[(&[&str], &str)] = &[
    (
        &["--warmup", "-w"],
        "abperf warms each command up by itself; --set warmup=1s asks for longer, and warmup=0s for none",
    ),
    (&["-N"], "abperf uses no shell where none is needed; --set shell=none insists"),
    (&["--shell", "-S"], "write --set shell=bash, or sh, or none"),
    (&["--prepare", "-p"], "write --set 'prepare=COMMAND'"),
    (&["--setup", "-s"], "run that first, or write --set 'setup=COMMAND' to run it before each trial"),
    (&["--cleanup", "-c", "--conclude", "-C"], "write --set 'teardown=COMMAND', which runs after each trial"),
    (&["--ignore-failure", "-i"], "write --set exit=0,1 with the statuses that are no failure"),
    (
        &["--runs", "-r", "--min-runs", "-m", "--max-runs", "-M"],
        "abperf stops when it knows; --rounds N or --time DURATION decides for it",
    ),
    (
        &["--parameter-list", "-L", "--parameter-scan", "-P"],
        "write $N in the command, and --vary env.N=1,2,4 to compare the values or --sweep env.N=1,2,4 to compare at each",
    ),
    (&["--command-name", "-n"], "write -a name=OLD -b name=NEW"),
    (&["--export-json"], "write --format json > FILE"),
    (&["--export-csv"], "write --format csv > FILE"),
    (&["--export-markdown"], "write --format markdown > FILE"),
    (&["--reference"], "the first command is the baseline"),
];

/// The advice for `arguments` that were refused. `is_subcommand` tells abperf's commands from the user's.
pub fn advice(arguments: &[String], is_subcommand: impl Fn(&str) -> bool) -> Vec<String> {
    let Some(first) = arguments.first() else { return Vec::new() };
    let rest = match first.as_str() {
        "run" | "time" => &arguments[1..],
        other if is_subcommand(other) => return Vec::new(),
        _ => arguments,
    };
    let is_given = |flag: &&str| rest.iter().any(|word| word.split('=').next() == Some(flag));
    let for_flag =
        |(flags, instead): &(&[&str], &str)| Some(format!("for {}: {instead}", flags.iter().copied().find(is_given)?));
    let mut lines: Vec<String> = FLAGS.iter().filter_map(for_flag).collect();

    let commands: Vec<String> =
        rest.iter().take_while(|word| !word.starts_with('-')).map(|word| quoted(word)).collect();
    let is_command = |word: &String| word.contains([' ', '/']) && !word.ends_with(".toml'");
    let is_mistyped_key = commands.iter().skip(1).any(|word| word.contains('=') && !word.contains(' '));
    if first != "time" && !is_mistyped_key && (commands.len() > 1 && first == "run" || commands.iter().any(is_command))
    {
        lines.push(format!("to time commands, write: abperf time {}", commands.join(" ")));
    } else if first != "time" && first != "run" && (!lines.is_empty() || commands.len() > 1) {
        lines.push("to time commands, write: abperf time 'COMMAND' 'COMMAND'".into());
    }
    lines
}
