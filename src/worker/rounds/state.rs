//! What the worker keeps from round to round, and what the trials of one round share.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::fact_collector::FactCollector;
use super::profiler::Profiler;
use super::templates::Templates;
use crate::journal::{Journal, Scratch, ScratchDirectory};
use crate::observe::stacks::Symbols;
use crate::protocol::RoundPlan;
use crate::setting::{LoopImages, SettingResources};
use crate::worker::survey::Surveyed;
use crate::workload::Clock;

/// What lasts from round to round.
pub struct WorkerState {
    pub clock: Clock,
    /// Data that has been loaded, for the trials that share it.
    pub shared: HashMap<String, Rc<ScratchDirectory>>,
    pub templates: Templates,
    pub resources: SettingResources,
    pub fact_collector: FactCollector,
    pub symbols: Rc<RefCell<Symbols>>,
}

impl WorkerState {
    pub fn new(journal: Journal) -> Self {
        Self {
            clock: Clock::calibrate(),
            shared: HashMap::new(),
            templates: Templates::default(),
            resources: SettingResources {
                images: LoopImages::default(),
                controllers: Vec::new(),
                scratch: Scratch::new(journal),
                destroy: Vec::new(),
            },
            fact_collector: FactCollector::new(),
            symbols: Rc::default(),
        }
    }
}

/// What the trials of one round share.
pub struct RoundContext<'a> {
    pub surveyed: &'a Surveyed,
    pub plan: &'a RoundPlan,
    pub destroy: Vec<String>,
    pub clock: Clock,
    pub profiler: Option<RefCell<Profiler>>,
}
