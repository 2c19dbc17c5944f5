//! Data that is loaded once, for trials to copy.

use std::collections::HashMap;

use anyhow::Result;

use crate::journal::{Scratch, ScratchDirectory, Undo};
use crate::worker::survey::Site;

pub struct TemplateDirectory {
    /// The name under which the template is kept. It is absent if the template serves one trial only.
    name: Option<String>,
    /// Undoes what loading the template made on another server.
    pub remains: Option<Undo>,
    pub directory: ScratchDirectory,
    pub is_loaded: bool,
}

#[derive(Default)]
pub struct Templates(HashMap<String, TemplateDirectory>);

impl Templates {
    /// Makes a place for a trial's template under `dir`, before any setting can mount something there.
    pub fn reserve(&mut self, site: &Site, scratch: &mut Scratch) -> Result<()> {
        if let Some(name) = site.needs.template.as_ref().map(|own| &own.name).filter(|name| !self.0.contains_key(*name))
        {
            let directory = scratch.directory(&site.storage.dir)?;
            self.0.insert(
                name.clone(),
                TemplateDirectory { name: Some(name.clone()), remains: None, directory, is_loaded: false },
            );
        }
        Ok(())
    }

    /// Takes out the site's template. The caller gives it back with [`Self::keep`], unless loading it fails. If the
    /// user's `setup` has hidden its directory, the trial gets a template of its own.
    pub fn take(&mut self, site: &Site, scratch: &Scratch) -> Result<Option<TemplateDirectory>> {
        let Some(name) = site.needs.template.as_ref().map(|own| &own.name) else { return Ok(None) };
        if self.0.get(name).is_some_and(|template| template.directory.path().exists()) {
            return Ok(self.0.remove(name));
        }
        Ok(Some(TemplateDirectory {
            name: None,
            remains: None,
            directory: scratch.standalone(&site.storage.dir)?,
            is_loaded: false,
        }))
    }

    pub fn keep(&mut self, held: &mut Option<TemplateDirectory>) {
        let template = held.take_if(|template| template.name.is_some());
        self.0.extend(template.and_then(|template| Some((template.name.clone()?, template))));
    }
}
