//! The hidden roles in which abperf starts itself. They skip the argument parser, since every trial
//! starts one.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;

use super::output::Status;
use crate::host::{GUARDIAN_ROLE, guest};
use crate::journal::guardian::{self, Holds};
use crate::protocol::{self, Reply};
use crate::{bisect, journal, server, worker, workload};

pub fn run_if_asked() -> Option<Result<Status>> {
    if std::process::id() == 1 && std::env::args_os().next()? == guest::INIT {
        return Some(guest::init().map(|()| Status::Done));
    }
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let result = match arguments.first()?.to_str()? {
        GUARDIAN_ROLE => guard(Holds::from_arguments(&arguments)),
        worker::ROLE => worker::serve(Path::new(arguments.get(1)?), Holds::from_arguments(&arguments)),
        worker::TRIAL_ROLE => worker::serve_as_trial_process(),
        server::KEEPER_ROLE => server::keep(),
        journal::SWEEPER_ROLE => journal::sweep(),
        bisect::LINKER_ROLE => bisect::link(Path::new(arguments.get(1)?), &arguments[2..]),
        workload::DRIVER_ROLE => workload::serve_as_driver(),
        workload::DROP_ROLE => workload::drop_schema(arguments.get(1)?.to_str()?),
        workload::fio::ROLE => workload::fio::serve(&arguments[1..]),
        _ => return None,
    };
    Some(result.map(|()| Status::Done))
}

fn guard(holds: Holds) -> Result<()> {
    let mut output = io::stdout();
    protocol::greet(&mut output).and_then(|()| output.flush())?;
    if let Err(error) = guardian::guard(worker::ROLE, holds) {
        // The runner may be gone, and then nobody is waiting to hear.
        let _ = protocol::send(&mut output, &Reply::Failed(format!("{error:#}"))).and_then(|()| output.flush());
    }
    Ok(())
}
