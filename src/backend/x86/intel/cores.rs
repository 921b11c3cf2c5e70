//! Intel's cores, as far as their PMUs differ.

use crate::hal::x86::{Cpuid, Processor};

/// CPUID.7:EDX.
const IS_HYBRID: u32 = 1 << 15;
/// CPUID.0x1A:EAX[31:24].
const E_CORE: u32 = 0x20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Core {
    /// One with nothing but architectural events, from before perfmon version 4.
    Early,
    Core2,
    Nehalem,
    Westmere,
    SandyBridge,
    IvyBridge,
    Haswell,
    Broadwell,
    Skylake,
    IceLake,
    GoldenCove,
    LionCove,
    /// An unlisted big core from version 4 or 5.
    Unlisted,
    AfterLionCove,
    /// And Airmont and Goldmont.
    Silvermont,
    GoldmontPlus,
    Tremont,
    /// And Crestmont and Skymont.
    Gracemont,
    AfterSkymont,
}

/// When the interrupt handler unmasks LVTPC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in super::super) enum Unmask {
    First,
    BeforeRestore,
    /// On these cores, any earlier gives spurious NMIs.
    Last,
}

pub(super) fn is_hybrid(cpu: &impl Cpuid) -> bool {
    cpu.leaf(7, 0).edx & IS_HYBRID != 0
}

pub(super) fn is_e_core(cpu: &impl Cpuid) -> bool {
    cpu.leaf(0x1a, 0).eax >> 24 == E_CORE
}

pub(super) fn is_alder_or_raptor_lake(model: u8) -> bool {
    matches!(model, 0x97 | 0x9a | 0xb7 | 0xba | 0xbf)
}

pub(super) fn is_meteor_lake(model: u8) -> bool {
    matches!(model, 0xaa | 0xac | 0xb5)
}

impl Core {
    pub(super) fn of(processor: Processor, version: u8, is_e_core: bool) -> Self {
        let either = |big, small| if is_e_core { small } else { big };
        match processor.intel_model().unwrap_or(0) {
            0x0f | 0x16 | 0x17 | 0x1d => Self::Core2,
            0x1a | 0x1e | 0x1f | 0x2e => Self::Nehalem,
            0x25 | 0x2c | 0x2f => Self::Westmere,
            0x2a | 0x2d => Self::SandyBridge,
            0x3a | 0x3e => Self::IvyBridge,
            0x3c | 0x3f | 0x45 | 0x46 => Self::Haswell,
            0x3d | 0x47 | 0x4f | 0x56 => Self::Broadwell,
            0x4e | 0x5e | 0x55 | 0x8e | 0x9e | 0xa5 | 0xa6 => Self::Skylake,
            0x6a | 0x6c | 0x7d | 0x7e | 0x8c | 0x8d | 0xa7 => Self::IceLake,
            0x8f | 0xcf | 0xad | 0xae => Self::GoldenCove,
            0x37 | 0x4a | 0x4c | 0x4d | 0x5a | 0x75 | 0x5c | 0x5f => Self::Silvermont,
            0x7a => Self::GoldmontPlus,
            0x86 | 0x96 | 0x9c => Self::Tremont,
            0x8a => either(Self::Unlisted, Self::Tremont),
            0xbe | 0xaf | 0xb6 => Self::Gracemont,
            0xbd | 0xc5 | 0xc6 => either(Self::LionCove, Self::Gracemont),
            model if is_alder_or_raptor_lake(model) || is_meteor_lake(model) => {
                either(Self::GoldenCove, Self::Gracemont)
            }
            _ => match version {
                ..4 => Self::Early,
                4 | 5 => either(Self::Unlisted, Self::AfterSkymont),
                6.. => either(Self::AfterLionCove, Self::AfterSkymont),
            },
        }
    }

    pub(super) fn unmask(self) -> Unmask {
        match self {
            Self::Early
            | Self::Core2
            | Self::Nehalem
            | Self::Westmere
            | Self::SandyBridge
            | Self::IvyBridge
            | Self::Silvermont
            | Self::GoldmontPlus => Unmask::First,
            Self::Gracemont | Self::AfterSkymont => Unmask::BeforeRestore,
            _ => Unmask::Last,
        }
    }

    /// Whether event 0x013C runs at the rate of the TSC, like fixed counter 2, and not of a bus.
    pub(super) fn has_general_reference_cycles(self) -> bool {
        matches!(
            self,
            Self::GoldenCove
                | Self::LionCove
                | Self::AfterLionCove
                | Self::Gracemont
                | Self::AfterSkymont
        )
    }
}
