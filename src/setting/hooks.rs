//! `setup`, `check` and `teardown`: anything else, by the user's own commands.

use std::time::Duration;

use anyhow::{Context, Result};

use super::{Demands, Setting, Shop, Stage};
use crate::facts::Storage;
use crate::journal::Change;
use crate::journal::shell::Script;
use crate::plan::{Key, Keys, Kind};

const TIMEOUT: Duration = Duration::from_secs(3600);

const KEYS: &[Key] = &[
    Key::new("setup", Kind::Text, "A command to run before each trial; $ABPERF_DIR is where the workload runs"),
    Key::new("check", Kind::Text, "A command that must exit with 0 before and after each trial"),
    Key::new("teardown", Kind::Text, "A command that undoes setup, run even if abperf is killed"),
];

pub struct Hooks;

fn script(stage: &Stage, name: &str) -> Result<Option<Script>> {
    if stage.keys.get(name).is_none() {
        return Ok(None);
    }
    let named = stage.keys.family("env.").map(|(name, value)| (name.to_owned(), value.into()));
    Ok(Some(Script {
        name: name.into(),
        text: stage.keys.text(name).into(),
        dir: std::env::current_dir()?.into(),
        environment: named.chain([("ABPERF_DIR".into(), stage.storage.dir.clone().into())]).collect(),
        timeout: stage.keys.time("timeout").unwrap_or(TIMEOUT),
    }))
}

impl Setting for Hooks {
    fn keys(&self) -> &'static [Key] {
        KEYS
    }

    fn demands(&self, variants: &[Keys]) -> Demands {
        let changes = variants.iter().any(|keys| keys.get("setup").is_some() || keys.get("teardown").is_some());
        Demands { exclusive: changes.then_some("a setup may change anything"), own_data: changes, ..Demands::default() }
    }

    fn apply(&self, stage: &mut Stage, shop: &mut Shop) -> Result<()> {
        let teardown =
            script(stage, "teardown")?.map(|teardown| shop.scratch.journal().record(Change::Setup(teardown)));
        stage.teardown = teardown.transpose()?;
        if let Some(setup) = script(stage, "setup")? {
            setup.run()?;
            // It may have mounted something there.
            stage.storage = Storage::of(&stage.storage.dir).context("cannot use dir after setup")?;
        }
        Ok(())
    }

    fn prove(&self, stage: &Stage) -> Result<Vec<String>> {
        script(stage, "check")?.iter().map(|check| check.run().map(|_| "check passed".into())).collect()
    }
}
