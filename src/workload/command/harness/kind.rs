//! How each harness is asked for its list of benchmarks, and for a short run of one.

use std::time::Duration;

use super::line::{CommandLine, unquoted};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Go,
    Google,
    Criterion,
}

pub const GO_PATTERN: &[&str] = &["-test.bench", "--test.bench"];
const GO_LENGTH: &[&str] = &["-test.benchtime", "--test.benchtime"];
const GO_NO_TESTS: &str = "-test.run=^$";
/// criterion warms up for this share of the time that it measures.
const WARMUP_SHARE: f64 = 0.3;

/// A pattern that matches only `name`, in the regular expressions of Go, Rust and POSIX alike.
fn exactly(name: &str) -> String {
    let escape = |c: char| if r".[\()*+?{|^$".contains(c) { format!("\\{c}") } else { c.into() };
    format!("^{}$", name.chars().map(escape).collect::<String>())
}

/// Without a home, criterion would start cargo to find one. Nothing can be written under this one.
fn homeless(mut line: CommandLine) -> CommandLine {
    line.earlier.push("export CRITERION_HOME=/dev/null &&".into());
    line
}

/// The place of criterion's program, which may come after a wrapper such as `taskset`.
pub fn criterion_program(line: &CommandLine) -> Option<usize> {
    let first = line.program()?;
    let before = line.words.get(first..line.find(&["--bench"])?)?;
    let has_directory = before.iter().position(|word| word.contains('/') && !word.starts_with("/usr/bin/"));
    Some(first + has_directory.unwrap_or(0))
}

impl Kind {
    pub fn listing(self, line: CommandLine) -> CommandLine {
        match self {
            // Go knows a benchmark's sub-benchmarks only once it has run it.
            Self::Go => line.with([GO_NO_TESTS, "-test.count=1", "-test.benchtime=1x", "-test.v=true"]),
            Self::Google => line.with(["--benchmark_list_tests=true", "--benchmark_format=console"]),
            Self::Criterion => homeless(line).with(["--list"]),
        }
    }

    /// The benchmarks in what [`Self::listing`] printed.
    pub fn listed(self, output: &str) -> Vec<&str> {
        let lines = output.lines().map(str::trim_end).filter(|line| !line.is_empty());
        match self {
            Self::Go => {
                // Each benchmark is announced on a line of its own. One that only holds others has no result.
                let mut announced = None;
                let mut names = Vec::new();
                for line in lines {
                    if line.starts_with("Benchmark") && !line.contains(char::is_whitespace) {
                        announced = Some(line);
                    } else {
                        let is_result = |name: &mut &str| !line.starts_with(['-', ' ']) && line.contains(*name);
                        names.extend(announced.take_if(is_result));
                    }
                }
                names
            }
            Self::Google => lines.collect(),
            Self::Criterion => {
                lines.filter_map(|line| line.strip_suffix(": benchmark").or(line.strip_suffix(": bench"))).collect()
            }
        }
    }

    /// Runs one benchmark for `length`, unless the user gave the harness a length.
    pub fn one(self, line: CommandLine, name: &str, length: Duration) -> CommandLine {
        let seconds = length.as_secs_f64();
        let unless_given = |line: CommandLine, flags: &[&str], value: String| match line.find(flags) {
            Some(_) => line,
            None => line.with([format!("{}={value}", flags[0])]),
        };
        match self {
            Self::Go => {
                let pattern = format!("-test.bench={}", name.split('/').map(exactly).collect::<Vec<_>>().join("/"));
                let line = unless_given(line, GO_LENGTH, format!("{seconds}s"));
                // Only the name that -v announces tells a benchmark called `size-8` from one that ran on 8 CPUs.
                line.with([&pattern, GO_NO_TESTS, "-test.count=1", "-test.benchmem", "-test.v=true"])
            }
            // Versions from 1.8 would rather have a unit on the time, which earlier ones refuse.
            Self::Google => unless_given(line, &["--benchmark_min_time"], seconds.to_string()).with([
                &format!("--benchmark_filter={}", exactly(name)),
                "--benchmark_repetitions=1",
                "--benchmark_format=json",
            ]),
            // criterion refuses a flag that is given twice, so the user's own give way.
            Self::Criterion => {
                let given = |flag: &str, default: f64| {
                    let value = line.find(&[flag]).and_then(|place| match line.words[place].split_once('=') {
                        Some((_, value)) => Some(value),
                        None => line.words.get(place + 1).map(String::as_str),
                    });
                    format!("{flag}={}", value.map_or(default.to_string(), unquoted))
                };
                let lengths = [
                    given("--measurement-time", seconds),
                    given("--warm-up-time", seconds * WARMUP_SHARE),
                    given("--sample-size", 10.0),
                ];
                let mut line = line.clone();
                line.words.truncate(criterion_program(&line).map_or(usize::MAX, |place| place + 1));
                let quick = ["--bench", "--nresamples=1001", "--noplot", "--discard-baseline"];
                homeless(line).with(quick).with(lengths).with([exactly(name)])
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one(kind: Kind, text: &str, name: &str) -> Vec<String> {
        let line = kind.one(CommandLine::parse(text).unwrap(), name, Duration::from_millis(50));
        line.words.iter().map(|word| unquoted(word)).collect()
    }

    #[test]
    fn go_lists_only_what_has_a_result() {
        let output = "goos: linux\nBenchmarkA\nBenchmarkA/size-8\nBenchmarkA/size-8-2  \t 1\t 5 ns/op\nBenchmarkSkipped\n    \
            a_test.go:9: not BenchmarkSkipped\n--- SKIP: BenchmarkSkipped\nBenchmarkB\nhello\nBenchmarkB-2 \t 1\t 5 ns/op\nPASS\n";
        assert_eq!(Kind::Go.listed(output), ["BenchmarkA/size-8", "BenchmarkB"]);
    }

    #[test]
    fn a_length_that_the_user_gave_is_kept() {
        let go = one(Kind::Go, "./a -test.bench . -test.benchtime 7x", "BenchmarkA/f(x)");
        assert!(go.contains(&r"-test.bench=^BenchmarkA$/^f\(x\)$".into()));
        assert_eq!(go.iter().filter(|word| word.contains("benchtime")).count(), 1);

        let criterion = one(Kind::Criterion, "nice ./a sort/ --bench --measurement-time 2 --save-baseline x", "sort/9");
        assert_eq!(criterion[..3], ["nice", "./a", "--bench"]);
        assert!(criterion.contains(&"--measurement-time=2".into()) && !criterion.contains(&"x".into()));
    }
}
