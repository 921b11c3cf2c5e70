//! A GPU driver that the test scripts, and a bus that checks the rules for touching registers.

use std::cell::Cell;

use kpmu::Error;
use kpmu::hal::gpu::{Engine, GpuDriver, Progress};
use kpmu::hal::mmio::MmioBus;
use kpmu::model::i915::Model;

/// By default it has no input, and grants power.
#[derive(Debug, Default)]
pub struct Driver {
    pub is_suspended: Cell<bool>,
    pub power_references: Cell<u32>,
    pub offers_forcewake: Cell<bool>,
    pub forcewakes: Cell<u32>,
    pub forcewakes_held: Cell<u32>,
    pub is_locked: Cell<bool>,
    pub unlocked_accesses: Cell<u32>,
    pub sleeping_engine: Cell<Option<Engine>>,
    /// These three are for `rcs0` alone.
    pub busy_time: Cell<Option<u64>>,
    pub busy_users: Cell<u8>,
    pub progress: Cell<Option<Progress>>,
    pub requested_code: Cell<Option<u32>>,
    pub interrupts: Cell<Option<u64>>,
}

fn bump(cell: &Cell<u32>, by: i32) {
    cell.set(cell.get().checked_add_signed(by).expect("released twice"));
}

impl GpuDriver for &Driver {
    fn try_hold_power(&self) -> bool {
        bump(&self.power_references, (!self.is_suspended.get()).into());
        !self.is_suspended.get()
    }

    fn release_power(&self) {
        bump(&self.power_references, -1);
    }

    fn try_hold_forcewake(&self) -> bool {
        let is_granted = self.offers_forcewake.get();
        bump(&self.forcewakes, is_granted.into());
        bump(&self.forcewakes_held, is_granted.into());
        is_granted
    }

    fn release_forcewake(&self) {
        bump(&self.forcewakes_held, -1);
    }

    fn lock_registers(&self) {
        assert!(!self.is_locked.replace(true), "deadlock");
    }

    fn unlock_registers(&self) {
        assert!(self.is_locked.replace(false));
    }

    fn is_awake(&self, engine: Engine) -> bool {
        self.sleeping_engine.get() != Some(engine)
    }

    fn busy_time(&self, engine: Engine) -> Option<u64> {
        self.busy_time.get().filter(|_| engine == Engine::Rcs0)
    }

    fn track_busy_time(&self, _: Engine) -> Result<(), Error> {
        let users = self.busy_users.get().checked_add(1);
        (self.busy_users).set(users.ok_or(Error::Busy("too many users"))?);
        Ok(())
    }

    fn untrack_busy_time(&self, _: Engine) {
        self.busy_users.set(self.busy_users.get() - 1);
    }

    fn progress(&self, engine: Engine) -> Option<Progress> {
        self.progress.get().filter(|_| engine == Engine::Rcs0)
    }

    fn requested_frequency(&self) -> Option<u32> {
        self.requested_code.get()
    }

    fn interrupts(&self) -> Option<u64> {
        self.interrupts.get()
    }
}

/// The model, reached only with a power reference.
#[derive(Clone, Copy, Debug)]
pub struct Watched(pub &'static Model, pub &'static Driver);

impl Watched {
    fn check(&self) -> &Model {
        assert_ne!(self.1.power_references.get(), 0, "no power reference");
        bump(&self.1.unlocked_accesses, (!self.1.is_locked.get()).into());
        self.0
    }
}

impl MmioBus for Watched {
    fn read(&self, offset: u32) -> u32 {
        self.check().read(offset)
    }

    fn write(&self, offset: u32, value: u32) {
        self.check().write(offset, value);
    }

    fn is_model(&self) -> bool {
        self.0.is_model()
    }
}
