//! The counters, and the firmware's calls on them.

use core::ops::Range;

use super::Config;
use crate::Mode;

const NOT_SUPPORTED: i64 = -2;
const INVALID_PARAM: i64 = -3;
const ALREADY_STARTED: i64 = -7;
const ALREADY_STOPPED: i64 = -8;

const CYCLE: usize = 0;
const INSTRET: usize = 2;
const FIRST_PROGRAMMABLE: usize = 3;
const FIRMWARE_COUNTERS: usize = 16;

const FIRMWARE_EVENTS: Range<u64> = 0xf_0000..0xf_0016;

const UINH: u64 = 1 << 5;
const SINH: u64 = 1 << 6;

/// A raw event, in the same space as the SBI's numbers.
pub(super) fn raw(selector: u64) -> u64 {
    selector | (1 << 63)
}

#[derive(Clone, Copy, Debug)]
struct Counter {
    event: Option<u64>,
    flags: u64,
    value: u64,
    is_running: bool,
    has_overflowed: bool,
}

impl Counter {
    const IDLE: Self = Self {
        event: None,
        flags: 0,
        value: 0xdead_beef,
        is_running: false,
        has_overflowed: true,
    };

    const fn fixed(event: u64) -> Self {
        Self {
            event: Some(event),
            is_running: true,
            has_overflowed: false,
            ..Self::IDLE
        }
    }
}

#[derive(Debug)]
pub(super) struct Hart {
    pub(super) config: Config,
    counters: [Counter; 48],
    pub(super) is_pending: bool,
    pub(super) is_enabled: bool,
    pub(super) fault: Option<&'static str>,
}

impl Hart {
    pub(super) const fn new(config: Config) -> Self {
        let mut counters = [Counter::IDLE; 48];
        counters[CYCLE] = Counter::fixed(1);
        counters[INSTRET] = Counter::fixed(2);
        Self {
            config,
            counters,
            is_pending: false,
            is_enabled: false,
            fault: None,
        }
    }

    fn programmable(&self) -> Range<usize> {
        FIRST_PROGRAMMABLE..FIRST_PROGRAMMABLE + usize::from(self.config.counters.min(29))
    }

    fn firmware(&self) -> Range<usize> {
        self.programmable().end..self.programmable().end + FIRMWARE_COUNTERS
    }

    fn csr(&self, index: usize) -> Option<usize> {
        match index {
            CYCLE | INSTRET => Some(index),
            _ => (self.programmable().contains(&index))
                .then(|| index - FIRST_PROGRAMMABLE + usize::from(self.config.first_csr)),
        }
    }

    fn bits(&self, index: usize) -> u8 {
        match self.programmable().contains(&index) {
            true => self.config.bits.clamp(1, 64),
            false => 64,
        }
    }

    fn largest(&self, index: usize) -> u64 {
        u64::MAX >> (64 - self.bits(index))
    }

    fn counter(&mut self, index: usize) -> Result<&mut Counter, i64> {
        let exists = index != 1 && index < self.firmware().end;
        (self.counters.get_mut(index).filter(|_| exists)).ok_or(INVALID_PARAM)
    }

    fn complain(&mut self, fault: &'static str) {
        self.fault.get_or_insert(fault);
    }

    pub(super) fn call(&mut self, extension: u32, function: u32, a: [u64; 5]) -> Result<u64, i64> {
        let [base, mask, flags, fourth, fifth] = a;
        match (extension, function) {
            (0x10, 0) => Ok(u64::from(self.config.version) << 24),
            (0x10, 3) => Ok((base == 0x50_4d55 && self.config.has_extension).into()),
            (0x50_4d55, _) if self.config.has_extension => match function {
                0 => Ok(self.firmware().end as u64),
                1 => self.info(base as usize),
                2 => self.configure(base, mask, flags, fourth, fifth),
                3 => (self.set(base, mask)?).try_fold(0, |_, n| self.start(n, flags, fourth)),
                4 => (self.set(base, mask)?).try_fold(0, |_, n| self.stop(n, flags)),
                5 if self.firmware().contains(&(base as usize)) => {
                    Ok(self.counter(base as usize)?.value)
                }
                5 => Err(INVALID_PARAM),
                _ => Err(NOT_SUPPORTED),
            },
            _ => Err(NOT_SUPPORTED),
        }
    }

    fn info(&mut self, index: usize) -> Result<u64, i64> {
        self.counter(index)?;
        Ok(match self.csr(index) {
            Some(csr) => (0xc00 + csr as u64) | (u64::from(self.bits(index) - 1) << 12),
            None => 1 << 63,
        })
    }

    /// The counters that a call names, all of which must exist.
    fn set(
        &mut self,
        base: u64,
        mask: u64,
    ) -> Result<impl Iterator<Item = usize> + Clone + use<>, i64> {
        let named = (0..64).filter(move |bit| (mask >> bit) & 1 != 0);
        let set = named.map(move |bit| base.saturating_add(bit) as usize);
        (set.clone()).try_for_each(|index| self.counter(index).map(drop))?;
        Ok(set)
    }

    fn configure(
        &mut self,
        base: u64,
        mask: u64,
        flags: u64,
        event: u64,
        data: u64,
    ) -> Result<u64, i64> {
        let set = self.set(base, mask)?;
        let is_raw = match event {
            0x2_0000 => data >> 48 == 0,
            0x3_0000 => data >> 56 == 0 && self.config.version >= 3,
            _ => false,
        };
        let (event, is_countable) = match event {
            _ if is_raw => (raw(data), self.config.raw_events.contains(&data)),
            1 | 2 if !self.config.has_sscofpmf => (event, false),
            _ => (event, self.config.events.contains(&(event as u32))),
        };
        let mut free = set.filter(|&n| self.counters.get(n).is_some_and(|c| c.event.is_none()));
        let found = if FIRMWARE_EVENTS.contains(&event) {
            free.find(|index| self.firmware().contains(index))
        } else {
            (free.filter(|index| is_countable && self.programmable().contains(index))).last()
        };
        // The fixed counters are given out whatever the mask says, and however often.
        let index = match (found, event) {
            (Some(index), _) => index,
            (None, 1) => return Ok(CYCLE as u64),
            (None, 2) => return Ok(INSTRET as u64),
            (None, _) => return Err(NOT_SUPPORTED),
        };
        let has_filters = self.config.has_sscofpmf && self.config.honours_filters;
        let counter = self.counter(index)?;
        (counter.event, counter.flags) = (Some(event), if has_filters { flags } else { 0 });
        Ok(index as u64)
    }

    fn start(&mut self, index: usize, flags: u64, value: u64) -> Result<u64, i64> {
        let (is_pending, value) = (self.is_pending, value & self.largest(index));
        let counter = self.counter(index)?;
        let event = counter.event.ok_or(INVALID_PARAM)?;
        if counter.is_running {
            return Err(ALREADY_STARTED);
        }
        counter.is_running = true;
        counter.has_overflowed &= is_pending;
        if flags & 1 != 0 {
            counter.value = value;
            // The firmware keeps one value for each of its events.
            let is_twin =
                |c: &&mut Counter| FIRMWARE_EVENTS.contains(&event) && c.event == Some(event);
            (self.counters.iter_mut().filter(is_twin)).for_each(|twin| twin.value = value);
        }
        Ok(0)
    }

    fn stop(&mut self, index: usize, flags: u64) -> Result<u64, i64> {
        if matches!(index, CYCLE | INSTRET) {
            self.complain("a fixed counter was stopped");
        }
        let counter = self.counter(index)?;
        let was_running = core::mem::take(&mut counter.is_running);
        if flags & 1 != 0 {
            *counter = Counter::IDLE;
        }
        if was_running {
            Ok(0)
        } else {
            Err(ALREADY_STOPPED)
        }
    }

    pub(super) fn read_counter(&mut self, csr: u8) -> u64 {
        let index = (0..self.programmable().end).find(|&n| self.csr(n) == Some(csr.into()));
        let value = index.and_then(|index| Some(self.counters.get(index)?.value));
        value.unwrap_or_else(|| {
            self.complain("the counter's CSR does not exist");
            0
        })
    }

    pub(super) fn read_overflows(&mut self) -> u32 {
        if !self.config.has_sscofpmf {
            self.complain("there is no scountovf without Sscofpmf");
        }
        (self.counters.iter().enumerate())
            .filter(|(_, counter)| counter.has_overflowed)
            .filter_map(|(index, _)| self.csr(index))
            .fold(0, |bits, csr| bits | (1 << (csr % 32)))
    }

    pub(super) fn count(&mut self, event: u64, mode: Mode, times: u64) {
        let inhibit = if mode == Mode::User { UINH } else { SINH };
        for index in 0..self.firmware().end {
            let largest = self.largest(index);
            let Ok(counter) = self.counter(index) else {
                continue;
            };
            if counter.is_running && counter.event == Some(event) && counter.flags & inhibit == 0 {
                let wraps = times > !counter.value & largest;
                counter.value = counter.value.wrapping_add(times) & largest;
                if wraps {
                    self.overflow(index);
                }
            }
        }
    }

    /// The overflow bit also masks the interrupt.
    fn overflow(&mut self, index: usize) {
        let can_interrupt = self.config.has_sscofpmf && self.programmable().contains(&index);
        if let Some(counter) = self.counters.get_mut(index) {
            if can_interrupt && counter.is_running && !counter.has_overflowed {
                (counter.has_overflowed, self.is_pending) = (true, true);
            }
        }
    }

    pub(super) fn overflow_falsely(&mut self) {
        self.programmable().for_each(|index| self.overflow(index));
    }

    pub(super) fn counters_in_use(&self) -> usize {
        let given_out = self.counters.iter().skip(FIRST_PROGRAMMABLE);
        given_out.filter(|counter| counter.event.is_some()).count()
    }
}
