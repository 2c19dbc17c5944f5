//! `setup`, `check` and `teardown`: anything else, by the user's own commands.

use std::time::Duration;

use anyhow::{Context, Result};

use super::{AppliedSettings, Demands, Setting, SettingResources};
use crate::facts::Storage;
use crate::journal::Change;
use crate::journal::shell::ShellScript;
use crate::plan::{Key, Keys, Kind};

const TIMEOUT: Duration = Duration::from_secs(3600);

const KEYS: &[Key] = &[
    Key::new("setup", Kind::Text, "A command to run before each trial; $ABPERF_DIR is where the workload runs"),
    Key::new("check", Kind::Text, "A command that must exit with 0 before and after each trial"),
    Key::new("teardown", Kind::Text, "A command that undoes setup, run even if abperf is killed"),
];

pub struct Hooks;

fn script(settings: &AppliedSettings, name: &str) -> Result<Option<ShellScript>> {
    if settings.keys.get(name).is_none() {
        return Ok(None);
    }
    let named = settings.keys.family("env.").map(|(name, value)| (name.to_owned(), value.into()));
    Ok(Some(ShellScript {
        name: name.into(),
        text: settings.keys.text(name).into(),
        dir: std::env::current_dir()?.into(),
        environment: named.chain([("ABPERF_DIR".into(), settings.storage.dir.clone().into())]).collect(),
        timeout: settings.keys.time("timeout").unwrap_or(TIMEOUT),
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

    fn apply(&self, settings: &mut AppliedSettings, resources: &mut SettingResources) -> Result<()> {
        let teardown =
            script(settings, "teardown")?.map(|teardown| resources.scratch.journal().record(Change::Setup(teardown)));
        settings.teardown = teardown.transpose()?;
        if let Some(setup) = script(settings, "setup")? {
            setup.run()?;
            // It may have mounted something there.
            settings.storage = Storage::of(&settings.storage.dir).context("cannot use dir after setup")?;
        }
        Ok(())
    }

    fn prove(&self, settings: &AppliedSettings) -> Result<Vec<String>> {
        script(settings, "check")?.iter().map(|check| check.run().map(|_| "check passed".into())).collect()
    }
}
