//! Which events this CPU can count, and their names.

use super::chip::Chip;
use super::program::{Program, Raw};
use super::{X86, cache, placement};
use crate::hal::x86::Bus;
use crate::pmu::{Encoding, Pmu, Request};
use crate::{Attr, Error, Hardware, Kind, Privilege};

impl<B: Bus> X86<B> {
    /// How to count what is asked for, and the value of its offcore register.
    pub(super) fn resolve(&self, request: &Request<'_>) -> Result<(Program, u64), Error> {
        let (attr, description) = (request.attr, self.describe());
        let (config, offcore) = (attr.config, attr.config1);
        let raw = (self.chip).translate(description.kind, attr.kind, Raw { config, offcore })?;
        description.admit(request)?;
        if attr.config2 != 0 {
            return Err(Error::InvalidConfig);
        }
        let program = self.chip.program(&self.counters.bus, raw, request)?;
        if placement::pick(program.tag, self.counters.layout.present).is_none() {
            Err(Error::NoSuchEvent)
        } else if placement::pick(program.tag, self.counters.usable).is_none() {
            Err(Error::NoDevice(
                "firmware or an erratum has every counter that could count it",
            ))
        } else {
            Ok((program, raw.offcore))
        }
    }

    fn offers(&self, encoding: &Encoding) -> bool {
        let attr = Attr::new(encoding.kind, encoding.config);
        (self.resolve(&Request::for_cpu(&attr, Privilege::Kernel))).is_ok()
    }

    /// The generic events, then the same as the PMU's own (`cpu/instructions/`), then the rest.
    pub(super) fn visit_events(&self, visit: &mut dyn FnMut(&str, Encoding)) {
        let own = self.describe().kind;
        let mut offer = |name: &str, kind, config| {
            let encoding = Encoding::new(kind, config);
            self.offers(&encoding)
                .then(|| visit(name, encoding))
                .is_some()
        };
        let generic = (0..=u8::MAX).map_while(|id| Hardware::from_config(id.into()));
        for event in generic.clone() {
            offer(event.name(), Kind::HARDWARE, event as u64);
        }
        for (name, config) in cache::NAMES {
            offer(name, Kind::CACHE, config);
        }
        for event in generic {
            let (config, offcore) = (event as u64, 0);
            if let Ok(raw) = (self.chip).translate(own, Kind::HARDWARE, Raw { config, offcore }) {
                offer(alias(event), own, raw.config);
            }
        }
        if let Chip::Intel(intel) = &self.chip {
            intel.slots().any(|code| offer("slots", own, code.into()));
        }
    }
}

fn alias(event: Hardware) -> &'static str {
    match event {
        Hardware::Cycles => "cpu-cycles",
        Hardware::Branches => "branch-instructions",
        _ => event.name(),
    }
}
