//! Runs the x86 drivers on a model of one CPU, and notes what they find.

use kpmu::backend::bts::{Bts, PageTables, Tracers};
use kpmu::backend::cstate::CState;
use kpmu::backend::msr::Msr;
use kpmu::backend::rapl::Rapl;
use kpmu::backend::readers::{Readers, Topology};
use kpmu::backend::x86::{Summary, X86};
use kpmu::hal::x86::DebugStore;
use kpmu::model::x86::Model;
use kpmu::{Error, Pmu};

/// What one PMU offers.
#[derive(Debug, PartialEq, Eq)]
pub struct Offer {
    pub pmu: &'static str,
    /// The names of its events, or why it is absent.
    pub events: Result<Vec<String>, Error>,
    /// For a core PMU that is there.
    pub counters: Option<Summary>,
}

/// Every x86 PMU, present or not, with the core PMU first.
pub fn all(cpu: &Model) -> Vec<Offer> {
    // No event is ever opened, so these stay as they are.
    static READERS: Readers<1> = Readers::new();
    static TRACERS: Tracers = Tracers::new();
    static STORE: DebugStore = DebugStore::new();

    let seat = || READERS.seat(0, Topology::detect(cpu));
    let core = X86::probe(cpu);
    let counters = core.as_ref().ok().map(X86::summary);
    vec![
        Offer {
            counters,
            ..offer("cpu", core)
        },
        offer(
            "intel_bts",
            Bts::probe(cpu, &TRACERS, &STORE, PageTables::Shared),
        ),
        offer("cstate_core", seat().and_then(|it| CState::core(cpu, it))),
        offer(
            "cstate_module",
            seat().and_then(|it| CState::module(cpu, it)),
        ),
        offer("cstate_pkg", seat().and_then(|it| CState::package(cpu, it))),
        offer("power", seat().and_then(|it| Rapl::package(cpu, it))),
        offer("power_core", seat().and_then(|it| Rapl::core(cpu, it))),
        offer("msr", Msr::probe(cpu)),
    ]
}

fn offer(usual_name: &'static str, probed: Result<impl Pmu, Error>) -> Offer {
    Offer {
        pmu: probed.as_ref().map_or(usual_name, |it| it.describe().name),
        events: probed.map(|pmu| names(&pmu)),
        counters: None,
    }
}

fn names(pmu: &impl Pmu) -> Vec<String> {
    /// Other names for `cycles` and `branches`.
    const ALIASES: [&str; 2] = ["cpu-cycles", "branch-instructions"];
    let mut names = Vec::new();
    pmu.events(&mut |name, _| {
        if !ALIASES.contains(&name) && !names.iter().any(|known| known == name) {
            names.push(name.to_owned());
        }
    });
    names
}
