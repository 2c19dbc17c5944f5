//! `env.NAME` and `preload`.

use std::path::Path;

use anyhow::Result;

use super::{AppliedSettings, Demands, Setting, SettingResources, in_force, is_used};
use crate::facts::ProcessView;
use crate::plan::{Conflict, Content, Declaration, Evidence, Family, Key, Keys, Scope, Text, declarations};
use crate::record::Facts;

pub const ENV: Key<Family> = Key::family_or_empty("env.NAME", "An environment variable")
    .acts_on(Scope::Environment)
    .members_move(&[("LD_", &["allocator", "libc", "library "]), ("PATH", &["program "])]);
pub const PRELOAD: Key<Text> =
    Key::text_or_empty("preload", "Libraries to load first, such as an allocator, as in LD_PRELOAD")
        .acts_on(Scope::Environment)
        .holds(Content::Libraries)
        .moves(&["allocator", "library "])
        .evidence(Evidence::Fact("allocator"));
const KEYS: &[Declaration] = declarations![ENV, PRELOAD];

pub struct Environment;

/// The key that asks for libraries, and its value.
fn preload(keys: &Keys) -> Option<(String, &str)> {
    match keys.given_text(PRELOAD) {
        Some(list) => Some((PRELOAD.name().into(), list)),
        None => Some((ENV.member("LD_PRELOAD"), keys.member(ENV, "LD_PRELOAD")?)),
    }
}

fn libraries(list: &str) -> impl Iterator<Item = &str> {
    list.split([':', ' ']).filter(|library| !library.is_empty())
}

/// Makes a library's relative path absolute, so that it means the same whichever directory the program runs in.
fn anchored(library: &str) -> String {
    let path = std::path::absolute(library).ok().filter(|_| library.contains('/'));
    path.map_or(library.into(), |path| path.display().to_string())
}

/// Whether a process has loaded `library`. The loader searches for a bare name, and the kernel shows the file that the
/// links lead to, so the search is repeated here.
fn is_mapped(library: &str, process: &ProcessView) -> bool {
    let searched = process.variable("LD_LIBRARY_PATH").unwrap_or_default().split(':').map(Path::new);
    let beside = process.code.iter().filter_map(|file| Path::new(file).parent());
    let mut candidates = searched.chain(beside).filter_map(|dir| dir.join(anchored(library)).canonicalize().ok());
    candidates.any(|file| process.code.contains(&*file.to_string_lossy()))
}

impl Setting for Environment {
    fn keys(&self) -> &'static [Declaration] {
        KEYS
    }

    fn check(&self, keys: &Keys) -> Result<(), Conflict> {
        let twice = keys.has(PRELOAD) && keys.member(ENV, "LD_PRELOAD").is_some();
        Conflict::unless(!twice, PRELOAD, "preload and env.LD_PRELOAD say the same thing; keep one")?;
        keys.family(ENV).try_for_each(|(name, _)| {
            Conflict::named_unless(
                !name.contains(['=', '\0']),
                &ENV.member(name),
                "a variable's name cannot hold = or NUL",
            )
        })
    }

    fn demands(&self, variants: &[Keys]) -> Demands {
        Demands { inspection: is_used(self, variants), ..Demands::default() }
    }

    fn apply(&self, settings: &mut AppliedSettings, _resources: &mut SettingResources) -> Result<()> {
        let environment = &mut settings.launch.environment;
        environment.extend(settings.keys.family(ENV).map(|(name, value)| (name.into(), value.into())));
        if let Some(list) = settings.keys.given_text(PRELOAD) {
            environment.push(("LD_PRELOAD".into(), libraries(list).map(anchored).collect::<Vec<_>>().join(":")));
        }
        Ok(())
    }

    fn prove_process(&self, settings: &AppliedSettings, process: &ProcessView) -> Result<Vec<String>> {
        let (program, mut proved) = (process.name(), Vec::new());
        for (name, asked) in settings.keys.family(ENV) {
            let found = process.variable(name);
            // What was found may be a credential that the plan does not know.
            let shown = if found.is_some() { "another value" } else { "it unset" };
            proved.push(in_force(found == Some(asked), &ENV.member(name), asked, format!("{shown} in {program}"))?);
        }
        if let Some((key, list)) = preload(settings.keys) {
            let why = match process.variable("LD_PRELOAD") {
                _ if process.code.len() == 1 => "which is linked statically",
                None => "which was started without LD_PRELOAD",
                Some(_) => "so the loader could not find or use it",
            };
            for library in libraries(list) {
                proved.push(in_force(
                    is_mapped(library, process),
                    &key,
                    library,
                    format!("it not loaded in {program}, {why}"),
                )?);
            }
        }
        Ok(proved)
    }

    fn facts(&self, settings: &AppliedSettings, process: &ProcessView) -> Facts {
        let names = settings.variants.iter().flat_map(|keys| keys.family(ENV)).map(|(name, _)| name);
        names.filter_map(|name| Some((ENV.member(name), process.variable(name)?.to_owned()))).collect()
    }
}
