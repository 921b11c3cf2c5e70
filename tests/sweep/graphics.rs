//! A GPU, and a kernel driver that cuts its power while it is parked.

use std::cell::Cell;
use std::ops::RangeInclusive;

use kpmu::backend::i915::{Family, Gpu, Platform};
use kpmu::hal::gpu::{Engine, GpuDriver};
use kpmu::model::i915::{Activity, Chip, Model, Power};
use kpmu::model::{Recorder, Tape};
use kpmu::pmu::Context;

use crate::boards::leak;

pub type GpuBus = Recorder<'static, &'static Model>;

pub struct Driver {
    has_power: Cell<bool>,
}

impl GpuDriver for Driver {
    fn try_hold_power(&self) -> bool {
        self.has_power.get()
    }
}

pub struct Graphics {
    pub chip: &'static Model,
    pub gpu: Gpu<GpuBus, Driver>,
    /// In MHz, if the chip has it in a register.
    pub frequency_range: Option<RangeInclusive<u32>>,
    while_unparked: Power,
}

impl Graphics {
    pub fn new(kind: Chip, family: Family, power: Power, tape: &'static Tape<'static>) -> Self {
        let chip = leak(Model::new(kind));
        chip.set_power(power);
        chip.set_activity(Engine::Rcs0, Activity::Running);
        chip.set_frequencies(600, 1100);
        let platform = Platform::new(family).with_clocks(20_000, Model::CZ_CLOCK);
        let has_power = Cell::new(true);
        Self {
            chip,
            gpu: Gpu::new(Recorder::new(chip, tape), platform, Driver { has_power }),
            frequency_range: (kind != Chip::Valleyview).then_some(350..=1100),
            while_unparked: power,
        }
    }

    pub fn park(&self, cx: &mut Context<'_>) {
        self.gpu.park(cx);
        self.gpu.driver().has_power.set(false);
        self.chip.set_power(Power::Suspended);
    }

    pub fn unpark(&self, cx: &mut Context<'_>) {
        self.chip.set_power(self.while_unparked);
        self.gpu.driver().has_power.set(true);
        self.gpu.unpark(cx);
    }
}
