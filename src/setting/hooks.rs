//! `setup`, `check` and `teardown`: anything else, by the user's own commands.

use std::time::Duration;

use anyhow::{Context, Result};

use super::{AppliedSettings, Demands, ENV, Setting, SettingResources};
use crate::facts::Storage;
use crate::journal::Change;
use crate::journal::shell::ShellScript;
use crate::plan::scheduling::TIMEOUT;
use crate::plan::{Content, Declaration, Evidence, Key, Keys, Scope, Text, declarations};

const LONGEST: Duration = Duration::from_secs(3600);

pub const SETUP: Key<Text> =
    hook("setup", "A command to run before each trial; $ABPERF_DIR is where the workload runs")
        .evidence(Evidence::AnyFact)
        .prepares();
const CHECK: Key<Text> =
    hook("check", "A command that must exit with 0 before and after each trial").evidence(Evidence::Check);
pub const TEARDOWN: Key<Text> = hook("teardown", "A command that undoes setup, run even if abperf is killed")
    .evidence(Evidence::Needless)
    .prepares();
const KEYS: &[Declaration] = declarations![SETUP, CHECK, TEARDOWN];

const fn hook(name: &'static str, help: &'static str) -> Key<Text> {
    Key::text(name, help).acts_on(Scope::Hook).holds(Content::Hook)
}

pub struct HookSetting;

fn script(settings: &AppliedSettings, key: Key<Text>) -> Result<Option<ShellScript>> {
    let Some(text) = settings.keys.given_text(key) else { return Ok(None) };
    let named = settings.keys.family(ENV).map(|(name, value)| (name.to_owned(), value.into()));
    Ok(Some(ShellScript {
        name: key.name().into(),
        text: text.into(),
        dir: std::env::current_dir()?.into(),
        environment: named.chain([("ABPERF_DIR".into(), settings.storage.dir.clone().into())]).collect(),
        timeout: settings.keys.time(TIMEOUT).unwrap_or(LONGEST),
    }))
}

impl Setting for HookSetting {
    fn keys(&self) -> &'static [Declaration] {
        KEYS
    }

    fn demands(&self, variants: &[Keys]) -> Demands {
        let changes = variants.iter().any(|keys| keys.has(SETUP) || keys.has(TEARDOWN));
        Demands { exclusive: changes.then_some("a setup may change anything"), own_data: changes, ..Demands::default() }
    }

    fn apply(&self, settings: &mut AppliedSettings, resources: &mut SettingResources) -> Result<()> {
        let teardown =
            script(settings, TEARDOWN)?.map(|teardown| resources.scratch.journal().record(Change::Setup(teardown)));
        settings.teardown = teardown.transpose()?;
        if let Some(setup) = script(settings, SETUP)? {
            setup.run()?;
            // The setup command may have mounted something on the directory.
            settings.storage = Storage::of(&settings.storage.dir).context("cannot use dir after setup")?;
        }
        Ok(())
    }

    fn prove(&self, settings: &AppliedSettings) -> Result<Vec<String>> {
        script(settings, CHECK)?.iter().map(|check| check.run().map(|_| "check passed".into())).collect()
    }
}
