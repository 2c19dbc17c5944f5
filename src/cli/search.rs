//! What `bisect` and `isolate` share: running each step's experiment, and saving the last.

use anyhow::Result;

use super::experiment::{ExperimentArgs, Subject};
use super::output;
use super::session::Session;
use crate::bisect::SearchContext;
use crate::host;
use crate::journal::started::{self, SavedProgress};
use crate::plan::{Plan, Secrets};
use crate::record::Store;
use crate::runner::{self, Question};

pub struct RealContext {
    pub progress: SavedProgress,
    pub secrets: Secrets,
    /// Every experiment shares these, so that a host is booted back only once, after the last.
    pub boots: host::Boots,
}

impl RealContext {
    pub fn new(base: &Plan, progress: SavedProgress, secrets: Secrets) -> Self {
        Self { progress, secrets, boots: host::Boots::of(base) }
    }
}

impl<Log: serde::Serialize> SearchContext<Log> for RealContext {
    fn measure(&mut self, plan: &Plan, question: &Question) -> Result<runner::Experiment> {
        let mut session = Session::open(plan, false)?;
        session.context().host.share_boots(&self.boots);
        Ok(runner::settle(session.secrets.scrub_plan(plan), session.facts()?, session.context(), question))
    }

    fn save(&mut self, log: &Log) -> Result<()> {
        self.progress.write(log)
    }

    fn say(&self, message: String) {
        output::say(&self.secrets.scrub_error(&message));
    }
}

/// Makes the report of the last experiment one about what the search followed.
pub fn fit(base: &mut Plan) {
    base.fit_margin();
    if base.metric.is_none() && base.gates.primary.is_none() {
        base.metric = base.gates.named.first().map(|gate| gate.metric.clone());
    }
}

/// Returns the results file's name, or complains.
pub fn save(last: &runner::Experiment, args: &ExperimentArgs, subject: &Subject) -> Option<String> {
    let save = || {
        let mut store = Store::create(args.results_paths(subject), &last.record.plan, &started::new_id())?;
        last.events.iter().try_for_each(|event| store.append(event))?;
        anyhow::Ok(store.path().display().to_string())
    };
    save().inspect_err(|error| output::complain(&format!("{error:#}"))).ok()
}
