//! The generic and cache events of both variants.

use super::Variant;
use crate::pmu::Encoding;
use crate::{Attr, Error, Hardware, Kind};

/// An event that perf has a name for, and its code on each variant that has it.
struct Named {
    name: &'static str,
    kind: Kind,
    config: u64,
    pro: Option<u16>,
    gx: Option<u16>,
}

/// A cache config is the cache, the operation and the result, a byte each.
const CACHE_CONFIG_BITS: u64 = 0xff_ffff;

const EVENTS: [Named; 14] = [
    generic(Hardware::Cycles, 0x01, 0x181),
    // Bundles, of up to three instructions.
    generic(Hardware::Instructions, 0x06, 0xdb),
    // TILE-Gx counts only the branches that it predicted right.
    generic(Hardware::Branches, 0x16, 0xd9),
    generic(Hardware::BranchMisses, 0x14, 0xda),
    cache("L1-dcache-load-misses", 0x1_0000, Some(0x21), Some(0x44)),
    cache("L1-dcache-store-misses", 0x1_0100, Some(0x22), Some(0x45)),
    cache("L1-icache-loads", 0x0_0001, Some(0x12), None),
    // The TLB events do not tell loads from stores.
    cache("dTLB-loads", 0x0_0003, Some(0x1d), Some(0x40)),
    cache("dTLB-load-misses", 0x1_0003, Some(0x20), Some(0x43)),
    cache("dTLB-stores", 0x0_0103, None, Some(0x40)),
    cache("dTLB-store-misses", 0x1_0103, None, Some(0x43)),
    cache("iTLB-loads", 0x0_0004, Some(0x13), None),
    cache("iTLB-load-misses", 0x1_0004, None, Some(0xd4)),
    cache("iTLB-store-misses", 0x1_0104, None, Some(0xd4)),
];

/// The names in `cpu/NAME/`.
const ALIASES: [(&str, Hardware); 4] = [
    ("cpu-cycles", Hardware::Cycles),
    ("instructions", Hardware::Instructions),
    ("branch-instructions", Hardware::Branches),
    ("branch-misses", Hardware::BranchMisses),
];

const fn generic(event: Hardware, pro: u16, gx: u16) -> Named {
    Named {
        name: event.name(),
        kind: Kind::HARDWARE,
        config: event as u64,
        pro: Some(pro),
        gx: Some(gx),
    }
}

const fn cache(name: &'static str, config: u64, pro: Option<u16>, gx: Option<u16>) -> Named {
    Named {
        name,
        kind: Kind::CACHE,
        config,
        pro,
        gx,
    }
}

impl Named {
    fn code(&self, variant: Variant) -> Option<u16> {
        match variant {
            Variant::Pro => self.pro,
            Variant::Gx => self.gx,
        }
    }
}

/// The counter settings that select the event in `attr`.
pub(super) fn code(variant: Variant, attr: &Attr<'_>) -> Result<u16, Error> {
    let config = match attr.kind {
        Kind::RAW => return Ok(attr.config as u16 & variant.owned_bits()),
        Kind::HARDWARE => attr.config,
        Kind::CACHE => attr.config & CACHE_CONFIG_BITS,
        _ => return Err(Error::NotMine),
    };
    EVENTS
        .iter()
        .find(|event| event.kind == attr.kind && event.config == config)
        .and_then(|event| event.code(variant))
        .ok_or(Error::InvalidConfig)
}

pub(super) fn list(variant: Variant, visit: &mut dyn FnMut(&str, Encoding)) {
    for (name, generic) in ALIASES {
        if let Ok(code) = code(variant, &Attr::hardware(generic)) {
            visit(name, Encoding::new(Kind::RAW, code.into()));
        }
    }
    for event in EVENTS.iter().filter(|event| event.code(variant).is_some()) {
        visit(event.name, Encoding::new(event.kind, event.config));
    }
}
