//! One trial, from applying its settings to undoing them. Once the trial has failed its remaining steps do nothing, and
//! the round goes on.

use std::rc::Rc;
use std::time::{Instant, SystemTime};

use anyhow::{Context, Result, anyhow, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::leftovers::SetupLeftovers;
use super::running::{EndedPhase, RunningTrial};
use super::settle::{find_burst, settle};
use super::state::{RoundContext, WorkerState};
use super::templates::TemplateDirectory;
use crate::facts::{self, ProcessView};
use crate::journal::{self, ScratchDirectory};
use crate::observe::ProcessScope;
use crate::protocol::Outcome;
use crate::record::{Facts, Message, Trial};
use crate::setting::{AppliedSettings, SETUP, layout};

pub struct Attempt<'a> {
    running: Option<RunningTrial<'a>>,
    directory: Option<Rc<ScratchDirectory>>,
    elsewhere: Vec<ScratchDirectory>,
    /// The template is held here only if it cannot be kept for later trials.
    template: Option<TemplateDirectory>,
    settings: AppliedSettings<'a>,
    context: &'a RoundContext<'a>,
    /// Whether preparing the trial wrote anything, which must settle before it is measured.
    wrote_in_preparing: bool,
    proofs: Vec<String>,
    /// The processes that `setup` left running, if there are settings that they could be taken to have.
    leftovers: Option<SetupLeftovers>,
    /// The facts that only the workload knows.
    facts: Facts,
    pub trial: Trial,
}

impl<'a> Attempt<'a> {
    /// Applies and proves the variant's settings, and starts and prepares its processes.
    pub fn start(context: &'a RoundContext<'a>, variant: usize, worker: &mut WorkerState) -> Self {
        let trial = Trial {
            variant,
            host: nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned(),
            boot: journal::boot_id(),
            started: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(),
            ..Trial::default()
        };
        let surveyed = context.surveyed;
        let site = &context.surveyed.sites[variant];
        let mut settings = AppliedSettings::new(&surveyed.point.keys, variant, site.storage.clone(), site.capacity);
        settings.launch.is_for_keeper = site.needs.keeps_server;
        let wrote_in_preparing = settings.has_hooks() || site.needs.writes_in_preparing;
        let mut attempt = Self {
            running: None,
            directory: None,
            elsewhere: Vec::new(),
            template: None,
            settings,
            context,
            wrote_in_preparing,
            proofs: Vec::new(),
            leftovers: None,
            facts: Facts::new(),
            trial,
        };
        let reserved = worker.templates.reserve(site, &mut worker.resources.scratch);
        let applied = reserved
            .and_then(|()| layout::apply(attempt.settings.keys, context.plan.layout))
            .and_then(|()| attempt.settings.apply(&mut worker.resources))
            .and_then(|()| attempt.settings.prove());
        attempt.trial.messages = worker.fact_collector.log.take(true);
        // The kernel often says only in its log why it refused or ignored a setting.
        let is_reason = |message: &&Message| message.level <= 4 && !message.text.ends_with("callbacks suppressed");
        let applied = applied.map_err(|error| match attempt.trial.messages.iter().rfind(is_reason) {
            Some(message) => anyhow!("{error:#} (the kernel logged: {})", message.text),
            None => error,
        });
        if let Err(error) = applied.and_then(|_| attempt.launch(worker)) {
            attempt.fail(&error);
        }
        attempt
    }

    fn launch(&mut self, worker: &mut WorkerState) -> Result<()> {
        let surveyed = self.context.surveyed;
        let variant = self.trial.variant;
        let needs = &surveyed.sites[variant].needs;
        let dir = &self.settings.storage.dir;
        surveyed.workload.permit(self.settings.keys, &worker.resources.destroy)?;
        let scratch = &mut worker.resources.scratch;
        // A lasting scratch directory could be hidden, or unmounted, by the user's commands.
        let mut directory_in =
            |dir| if self.settings.has_hooks() { scratch.standalone(dir) } else { scratch.directory(dir) };
        self.elsewhere = needs.elsewhere.iter().map(|dir| directory_in(dir)).collect::<Result<_>>()?;
        let elsewhere =
            needs.elsewhere.iter().cloned().zip(self.elsewhere.iter().map(|own| own.path().into())).collect();
        self.directory = surveyed.shared_data.as_ref().and_then(|data| worker.shared.get(data).cloned());
        let is_new = self.directory.is_none() && needs.scratch;
        if is_new && !self.settings.owns_filesystem() {
            self.directory = Some(Rc::new(directory_in(dir)?));
        }
        self.wrote_in_preparing |= is_new || self.settings.owns_filesystem();

        let dir = self.directory.as_ref().map_or(dir.as_path(), |directory| directory.path());
        let site = &surveyed.sites[variant];
        self.template = worker.templates.take(site, &worker.resources.scratch)?;
        let template = self.template.as_ref().map(|template| template.directory.path());
        let has_leftovers =
            self.settings.keys.has(SETUP) && self.settings.launch.is_special() && SetupLeftovers::exist();
        let running =
            self.running.insert(RunningTrial::start(self.context, variant, &self.settings, dir, elsewhere, template)?);
        if let Some(template) = self.template.as_mut().filter(|template| !template.is_loaded) {
            let remains = surveyed.workload.remains(self.settings.keys, template.directory.path());
            template.remains = remains.map(|change| worker.resources.scratch.journal().record(change)).transpose()?;
            running.load()?;
            template.is_loaded = true;
        }
        worker.templates.keep(&mut self.template);
        if is_new && needs.data.is_some() {
            running.load()?;
            worker.shared.extend(surveyed.shared_data.clone().zip(self.directory.clone()));
        }
        running.prepare()?;
        self.leftovers = has_leftovers.then(|| SetupLeftovers::watch(running.children()));
        self.prove_children().map(drop)
    }

    pub fn has_hooks(&self) -> bool {
        self.settings.has_hooks()
    }

    fn runs_command(&self) -> bool {
        self.context.surveyed.traits.kind.runs_command()
    }

    fn delegates(&self) -> bool {
        self.context.surveyed.sites[self.trial.variant].delegates()
    }

    fn prove_children(&self) -> Result<Vec<String>> {
        let children =
            self.running.iter().flat_map(RunningTrial::children).filter(|_| self.settings.launch.is_special());
        let prove = |pid| match self.delegates() {
            true => self.settings.prove_starter(&ProcessView::of(pid)?),
            false => self.settings.prove_process(&ProcessView::of(pid)?),
        };
        Ok(children.map(prove).collect::<Result<Vec<_>>>()?.concat())
    }

    pub fn step<T>(&mut self, step: impl FnOnce(&mut RunningTrial) -> Result<T>) -> Option<T> {
        step(self.running.as_mut()?).map_err(|error| self.fail(&error)).ok()
    }

    fn fail(&mut self, error: &anyhow::Error) {
        self.running = None;
        self.trial.invalid.get_or_insert_with(|| format!("{error:#}"));
    }

    pub fn settle_before(&mut self, notes: &mut Vec<String>) {
        let storage = self.settings.storage.clone();
        if self.wrote_in_preparing && !storage.in_memory() {
            self.step(|_| settle(&storage, notes));
        }
    }

    pub fn end_phase(&mut self, outcome: &mut Outcome, worker: &mut WorkerState) {
        let Some(EndedPhase { mut measured, fault, found }) = self.step(|running| running.end()) else { return };
        found.server.iter().for_each(|server| server.add_to(&mut measured));
        self.trial.phases.extend(measured);
        self.trial.output = found.output;
        self.facts.extend(found.facts);
        outcome.notes.extend(found.notes);
        outcome.reports.extend(found.report.map(|report| (self.trial.variant, report)));
        outcome.parts.extend(found.parts.map(|parts| (self.trial.variant, parts)));
        if found.inspection.is_some() {
            // A process that was born just before its tracer ended is left stopped.
            for pid in ProcessScope::Family(Pid::this().as_raw()).members() {
                let _ = kill(Pid::from_raw(pid), Signal::SIGCONT);
            }
        }
        if found.left_server {
            self.context.surveyed.sites[self.trial.variant].leaves_server.set(true);
        }
        let proved = fault.map_or(Ok(()), |reason| Err(anyhow!(reason))).and_then(|()| {
            self.proofs.extend(found.proofs);
            for process in found.server.iter().flat_map(|server| &server.processes) {
                self.proofs.extend(self.settings.prove_starter(process)?);
            }
            match found.inspection {
                Some(Ok(inspection)) => {
                    for program in &inspection.principals {
                        self.proofs.extend(self.settings.prove_process(program)?);
                    }
                    if !inspection.principals.is_empty() {
                        worker
                            .fact_collector
                            .inspections
                            .insert((self.context.plan.point, self.trial.variant), inspection);
                    }
                }
                Some(Err(why)) if !self.settings.launch.environment.is_empty() => {
                    bail!("its environment cannot be proved, because {why}")
                }
                Some(Err(why)) => {
                    let whose = if self.settings.launch.is_for_keeper { "server" } else { "command" };
                    outcome.notes.push(format!("the {whose}'s programs are not among the facts, because {why}"))
                }
                None => {}
            }
            Ok(())
        });
        proved.unwrap_or_else(|error| self.fail(&error));
    }

    /// Proves the settings again, takes the facts, and ends the trial's processes.
    pub fn close(&mut self, outcome: &mut Outcome, worker: &mut WorkerState) {
        let point_and_variant = (self.context.plan.point, self.trial.variant);
        if let Some(trial_process) = self.running.iter().flat_map(RunningTrial::children).next() {
            let mut close = || {
                let proofs = [self.settings.prove(), self.prove_children()].into_iter().collect::<Result<Vec<_>>>();
                self.proofs.extend(proofs.context("at the end of the trial")?.concat());
                let is_unseen = self.delegates() && !worker.fact_collector.inspections.contains_key(&point_and_variant);
                if is_unseen && !self.settings.launch.environment.is_empty() {
                    bail!("its environment cannot be proved, because none of its programs could be seen");
                }
                if let Some(leftovers) = &self.leftovers {
                    outcome.notes.extend(leftovers.limit_proofs(&self.settings, &mut self.proofs));
                }
                if self.settings.launch.is_for_keeper && self.settings.launch.is_special() {
                    self.proofs.push("the server's settings were checked in all its processes".into());
                }
                if self.context.plan.profile_kind.is_none() {
                    // The facts are always those of the first layout, so that they do not seem to change.
                    layout::apply(self.settings.keys, 0)?;
                    self.trial.facts = worker.fact_collector.take(
                        point_and_variant,
                        &self.settings,
                        trial_process,
                        &self.context.surveyed.sites[self.trial.variant],
                        &self.facts,
                    )?;
                }
                Ok(())
            };
            match close() {
                Ok(()) => outcome.proofs.extend(self.proofs.drain(..).map(|proof| (point_and_variant.1, proof))),
                Err(error) => self.fail(&error),
            }
        }
        self.running = None;
    }

    /// Waits for the trial's writes to finish, and runs the user's teardown. After an error the machine's state is
    /// unknown, so nothing more can be measured.
    pub fn tear_down(&mut self, notes: &mut Vec<String>) -> Result<()> {
        if let Err(error) = self.settle_after(notes) {
            self.fail(&error);
        }
        self.context.surveyed.workload.conclude(&mut self.trial.phases);
        self.settings.tear_down()
    }

    fn settle_after(&mut self, notes: &mut Vec<String>) -> Result<()> {
        let storage = &self.settings.storage;
        let runs_command = self.runs_command();
        // Of a built-in workload's phases, only the last can have left writes behind. Any phase of a tool can have.
        let tool_wrote = runs_command && self.trial.phases.iter().any(|phase| phase.wrote);
        if let Some(last) = self.trial.phases.last_mut().filter(|last| last.wrote || tool_wrote) {
            let started = Instant::now();
            let mut values = settle(storage, notes)?;
            if runs_command {
                // A command may have written anywhere.
                nix::unistd::sync();
                values[0].1 = started.elapsed().as_secs_f64();
                find_burst(last, &values);
            }
            last.values.extend(values);
        }
        if !std::mem::take(&mut self.elsewhere).is_empty() {
            nix::unistd::sync();
        }
        self.template = None;
        // Deleting files is work for the device too.
        let deletes = self.directory.take().is_some_and(|directory| Rc::strong_count(&directory) == 1);
        if deletes && !storage.in_memory() {
            settle(storage, notes)?;
        }
        Ok(())
    }

    /// Undoes the settings, once nothing of the trial is running.
    pub fn undo(mut self, worker: &mut WorkerState) -> Result<Trial> {
        self.settings.undo()?;
        self.trial.messages.extend(worker.fact_collector.log.take(false));
        let devices = self.settings.devices();
        self.trial.messages.retain(|message| facts::concerns(message, &devices));
        Ok(self.trial)
    }
}
