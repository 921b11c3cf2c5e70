//! One tile's four counters, as registers.

use super::registers::{Level, OVERFLOW_FLAGS, Variant};
use crate::hal::spr::SprBus;

/// The counters, with copies of what was written so that nothing is read back or written twice.
#[derive(Debug)]
pub(super) struct Counters<B> {
    pub(super) bus: B,
    pub(super) variant: Variant,
    pub(super) level: Level,
    controls: [Control; 2],
    is_paused: bool,
    is_unmasked: bool,
}

/// One pair's control register.
#[derive(Clone, Copy, Debug)]
struct Control {
    /// What it holds outside a pause.
    wanted: u64,
    written: u64,
}

impl<B: SprBus> Counters<B> {
    pub(super) const fn new(bus: B, variant: Variant, level: Level) -> Self {
        let unknown = Control {
            wanted: 0,
            written: 0,
        };
        Self {
            bus,
            variant,
            level,
            controls: [unknown; 2],
            is_paused: false,
            is_unmasked: false,
        }
    }

    /// Freezes and silences the counters, whatever the registers hold.
    #[cold]
    pub(super) fn reset(&mut self) {
        self.mask();
        let frozen = self.both_frozen();
        for (pair, control) in self.variant.pairs().iter().zip(&mut self.controls) {
            control.wanted = self.bus.read(pair.control) | frozen;
            control.written = control.wanted;
            self.bus.write(pair.control, control.written);
            self.bus.write(pair.status, OVERFLOW_FLAGS);
        }
    }

    #[inline]
    pub(super) fn read(&mut self, counter: u8) -> u64 {
        self.bus.read(self.variant.count_register(counter))
    }

    #[inline]
    pub(super) fn load(&mut self, counter: u8, value: u64) {
        self.bus.write(self.variant.count_register(counter), value);
    }

    /// Lets `counter` count with these settings.
    #[inline]
    pub(super) fn run(&mut self, counter: u8, settings: u16) {
        if !self.is_unmasked {
            self.is_unmasked = true;
            self.rearm();
        }
        self.change(counter, self.variant.owned_bits(), settings);
    }

    #[inline]
    pub(super) fn freeze(&mut self, counter: u8) {
        self.change(counter, 0, self.variant.freeze_bits());
    }

    /// Freezes all counters. Changes to their settings wait for [`resume`](Self::resume).
    #[inline]
    pub(super) fn pause(&mut self) {
        let frozen = self.both_frozen();
        // While the interrupts are masked nothing of ours runs, and a rival may have the registers.
        if self.is_unmasked {
            self.write_controls(|control| control.written | frozen);
        }
        self.is_paused = true;
    }

    #[inline]
    pub(super) fn resume(&mut self) {
        self.is_paused = false;
        self.write_controls(|control| control.wanted);
    }

    /// Clears and returns the overflow flags, counter n's in bit n. A flag that rises in
    /// between is not cleared.
    #[inline]
    pub(super) fn take_overflows(&mut self) -> u64 {
        let [base, auxiliary] = self.variant.pairs().map(|pair| {
            let flags = self.bus.read(pair.status) & OVERFLOW_FLAGS;
            if flags != 0 {
                self.bus.write(pair.status, flags);
            }
            flags
        });
        base | auxiliary << 2
    }

    pub(super) fn mask(&mut self) {
        self.is_unmasked = false;
        let register = self.variant.mask_register(self.level);
        self.bus.write(register, self.variant.interrupt_bits());
    }

    /// Undoes the masking by the kernel's interrupt entry code, if the interrupts are wanted.
    #[inline]
    pub(super) fn rearm(&mut self) {
        if self.is_unmasked {
            let register = self.variant.unmask_register(self.level);
            self.bus.write(register, self.variant.interrupt_bits());
        }
    }

    #[inline]
    fn change(&mut self, counter: u8, clear: u16, set: u16) {
        let half = 16 * (counter & 1);
        if let Some(control) = self.controls.get_mut(usize::from(counter / 2)) {
            control.wanted = control.wanted & !(u64::from(clear) << half) | u64::from(set) << half;
        }
        if !self.is_paused {
            self.write_controls(|control| control.wanted);
        }
    }

    #[inline]
    fn write_controls(&mut self, value: impl Fn(Control) -> u64) {
        for (pair, control) in self.variant.pairs().iter().zip(&mut self.controls) {
            let value = value(*control);
            if value != control.written {
                control.written = value;
                self.bus.write(pair.control, value);
            }
        }
    }

    fn both_frozen(&self) -> u64 {
        u64::from(self.variant.freeze_bits()) * 0x1_0001
    }
}
