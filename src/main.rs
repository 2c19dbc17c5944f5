//! The `abperf` binary.

fn main() -> std::process::ExitCode {
    abperf::cli::main()
}
