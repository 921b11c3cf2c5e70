//! A PMU of read-only MSRs that never stop. Any number of events share one, each with its baseline.

use core::time::Duration;

use super::readers::{Domain, Member};
use crate::Error;
use crate::hal::x86::Bus;
use crate::pmu::{
    Capabilities, Context, Description, Encoding, Event, Pmu, Request, Transition, Unit, Width,
};

/// Read with RDTSC, which is quicker and needs no privilege from a hypervisor.
pub(super) const TIME_STAMP_COUNTER: u32 = 0x10;

/// The counters that a PMU has, by config.
pub(super) type Counters = [Option<Counter>; 7];

#[derive(Clone, Copy, Debug)]
pub(super) struct Counter {
    name: &'static str,
    msr: u32,
    /// One step of the register is 2 to this power in the event's unit.
    shift: u32,
    /// After the shift.
    width: Width,
}

impl Counter {
    pub(super) const fn wide(name: &'static str, msr: u32) -> Self {
        Self {
            name,
            msr,
            shift: 0,
            width: Width::W64,
        }
    }

    /// One of 32 bits, with a `shift` of at most 32.
    pub(super) const fn narrow(name: &'static str, msr: u32, shift: u32) -> Self {
        let width = Width::new(shift.saturating_add(32));
        Self {
            name,
            msr,
            shift,
            width,
        }
    }

    #[inline]
    fn read(&self, bus: &impl Bus) -> Result<u64, Error> {
        match self.msr {
            TIME_STAMP_COUNTER => Ok(bus.read_tsc()),
            msr => Ok(bus.read_msr(msr)?.wrapping_shl(self.shift)),
        }
    }
}

/// One trial read of an MSR that CPUID does not promise. `None` means that the CPU lacks it.
pub(super) fn try_msr(bus: &impl Bus, msr: u32) -> Result<Option<u64>, Error> {
    match bus.probe_msr(msr) {
        Err(Error::Fault) => Ok(None),
        outcome => outcome.map(Some),
    }
}

#[derive(Debug)]
pub(super) struct FreeRunning<B> {
    pub(super) bus: B,
    pub(super) description: Description,
    pub(super) unit: Unit,
    pub(super) counters: Counters,
    /// For counters that several CPUs share.
    pub(super) member: Option<Member>,
    pub(super) poll_interval: Option<Duration>,
}

impl<B> FreeRunning<B> {
    #[inline]
    fn counter(&self, event: &Event) -> Option<&Counter> {
        self.counters
            .get(usize::try_from(event.code).ok()?)?
            .as_ref()
    }

    /// Whether this CPU's registers are those of the domain in which the event was opened.
    fn is_local(&self, event: &Event) -> bool {
        let (outer, inner) = (event.extra, event.tag);
        (self.member.as_ref()).is_none_or(|member| member.domain == Domain { outer, inner })
    }
}

impl<B: Bus> Pmu for FreeRunning<B> {
    fn describe(&self) -> Description {
        let mut description = self.description;
        (description.capabilities).set(Capabilities::MODEL, self.bus.is_model());
        description
    }

    fn event_init(
        &mut self,
        request: &Request<'_>,
        event: &mut Event,
        _: &mut Context<'_>,
    ) -> Result<(), Error> {
        if request.attr.kind != self.description.kind {
            return Err(Error::NotMine);
        }
        self.description.admit(request)?;
        if self.counter(event).is_none() || request.attr.config1 | request.attr.config2 != 0 {
            return Err(Error::InvalidConfig);
        }
        if let Some(member) = &self.member {
            member.admit()?;
            (event.extra, event.tag) = (member.domain.outer, member.domain.inner);
        }
        Ok(())
    }

    #[inline]
    fn add(&mut self, event: &mut Event, _: &mut Context<'_>) -> Result<(), Error> {
        // The cores of a hybrid part need not have the same registers.
        if !self.is_local(event) || self.counter(event).is_none() {
            return Err(Error::NotMine);
        }
        event.attach(0);
        Ok(())
    }

    #[inline]
    fn del(&mut self, event: &mut Event, cx: &mut Context<'_>) {
        self.stop(event, cx);
        event.detach();
    }

    #[inline]
    fn start(&mut self, event: &mut Event, _: &mut Context<'_>) -> Result<(), Error> {
        if let Some(counter) = event.to_start().and(self.counter(event)) {
            event.start_at(counter.read(&self.bus)?);
        }
        Ok(())
    }

    #[inline]
    fn stop(&mut self, event: &mut Event, cx: &mut Context<'_>) {
        self.read(event, cx);
        event.halt();
    }

    /// After a read that faults the count is stale, which only a failed status can tell.
    #[inline]
    fn read(&mut self, event: &mut Event, cx: &mut Context<'_>) {
        if let Some(counter) = event.running_on().and(self.counter(event)) {
            match counter.read(&self.bus) {
                Ok(raw) => event.update(raw, counter.width),
                Err(_) => cx.give_up(event),
            }
        }
    }

    fn events(&self, visit: &mut dyn FnMut(&str, Encoding)) {
        for (counter, config) in self.counters.iter().zip(0..) {
            if let Some(counter) = counter {
                let encoding = Encoding::new(self.description.kind, config);
                visit(counter.name, encoding.in_unit(self.unit));
            }
        }
    }

    fn poll_interval(&self) -> Option<Duration> {
        self.poll_interval
    }

    fn transition(&mut self, transition: Transition, _: &mut Context<'_>) {
        match (&self.member, transition) {
            (Some(member), Transition::Online) => member.join(),
            (Some(member), Transition::Offline) => member.leave(),
            _ => {}
        }
    }

    fn reader(&self, event: &Event) -> Option<u32> {
        self.member
            .as_ref()
            .filter(|_| self.is_local(event))?
            .reader()
    }
}

/// Makes a PMU of a struct whose one field is a [`FreeRunning`].
macro_rules! impl_pmu {
    ($type:ident) => {
        const _: () = {
            use $crate::Error;
            use $crate::pmu::{Context, Description, Encoding, Event, Pmu, Request, Transition};

            impl<B: $crate::hal::x86::Bus> Pmu for $type<B> {
                fn describe(&self) -> Description {
                    self.0.describe()
                }
                fn event_init(
                    &mut self,
                    request: &Request<'_>,
                    event: &mut Event,
                    cx: &mut Context<'_>,
                ) -> Result<(), Error> {
                    self.0.event_init(request, event, cx)
                }
                #[inline]
                fn add(&mut self, event: &mut Event, cx: &mut Context<'_>) -> Result<(), Error> {
                    self.0.add(event, cx)
                }
                #[inline]
                fn del(&mut self, event: &mut Event, cx: &mut Context<'_>) {
                    self.0.del(event, cx);
                }
                #[inline]
                fn start(&mut self, event: &mut Event, cx: &mut Context<'_>) -> Result<(), Error> {
                    self.0.start(event, cx)
                }
                #[inline]
                fn stop(&mut self, event: &mut Event, cx: &mut Context<'_>) {
                    self.0.stop(event, cx);
                }
                #[inline]
                fn read(&mut self, event: &mut Event, cx: &mut Context<'_>) {
                    self.0.read(event, cx);
                }
                fn events(&self, visit: &mut dyn FnMut(&str, Encoding)) {
                    self.0.events(visit);
                }
                fn poll_interval(&self) -> Option<core::time::Duration> {
                    self.0.poll_interval()
                }
                fn transition(&mut self, transition: Transition, cx: &mut Context<'_>) {
                    self.0.transition(transition, cx);
                }
                fn reader(&self, event: &Event) -> Option<u32> {
                    self.0.reader(event)
                }
            }
        };
    };
}

pub(super) use impl_pmu;
