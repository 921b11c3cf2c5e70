//! Which processor counts which C-states. CPUID does not say.

use super::registers::{KNIGHTS_CORE_C6, SILVERMONT_PACKAGE_C6};

/// The C-states that have a counter at one level.
#[derive(Clone, Copy)]
pub(super) struct States {
    pub(super) numbers: &'static [u8],
    /// Where C6 is, if not in the usual place.
    pub(super) c6_msr: Option<u32>,
}

/// The states of the core, the module and the package.
pub(super) struct Generation {
    pub(super) core: States,
    pub(super) module: States,
    pub(super) package: States,
}

impl Generation {
    const fn new(core: &'static [u8], package: &'static [u8]) -> Self {
        Self {
            core: states(core),
            module: states(&[]),
            package: states(package),
        }
    }

    const fn with_module_c6(mut self) -> Self {
        self.module = states(&[6]);
        self
    }

    /// A model that is not listed gets nothing: a successor often drops or moves a counter.
    pub(super) fn of(family: u16, model: u8) -> Option<Self> {
        Some(match (family, model) {
            // Nehalem, Westmere
            (6, 0x1a | 0x1e | 0x2e | 0x25 | 0x2c | 0x2f) => Self::new(&[3, 6], &[3, 6, 7]),
            // Sandy and Ivy Bridge; Haswell; Broadwell; Skylake, Cascade Lake
            (6, 0x2a | 0x2d | 0x3a | 0x3e)
            | (6, 0x3c | 0x3f | 0x46)
            | (6, 0x3d | 0x47 | 0x4f | 0x56)
            | (6, 0x4e | 0x5e | 0x55) => Self::new(&[3, 6, 7], &[2, 3, 6, 7]),
            // Haswell ULT, Kaby Lake, Comet Lake
            (6, 0x45 | 0x8e | 0x9e | 0xa5 | 0xa6) => Self::new(&[3, 6, 7], TO_C10),
            // Cannon Lake
            (6, 0x66) => Self::new(&[1, 3, 6, 7], TO_C10),
            // Ice Lake client, Tiger Lake, Rocket Lake
            (6, 0x7d | 0x7e | 0x8c | 0x8d | 0xa7) => Self::new(&[6, 7], TO_C10),
            // Ice Lake server; Sapphire, Emerald and Granite Rapids
            (6, 0x6a | 0x6c | 0x8f | 0xcf | 0xad | 0xae) => Self::new(&[1, 6], &[2, 6]),
            // Alder and Raptor Lake; Meteor and Arrow Lake
            (6, 0x97 | 0x9a | 0xbe | 0xb7 | 0xba | 0xbf)
            | (6, 0xaa | 0xac | 0xb5 | 0xc5 | 0xc6) => Self::new(&[1, 6, 7], &[2, 3, 6, 8, 10]),
            // Lunar, Panther and Wildcat Lake
            (6, 0xbd | 0xcc | 0xd5) => Self::new(&[1, 6, 7], &[2, 6, 10]),
            // Nova Lake
            (0x12, 0x01 | 0x03) => Self::new(&[1, 6, 7], &[2, 6, 10]).with_module_c6(),
            // Silvermont, Airmont
            (6, 0x37 | 0x4d | 0x4c | 0x75) => {
                let mut silvermont = Self::new(&[1, 6], &[6]);
                silvermont.package.c6_msr = Some(SILVERMONT_PACKAGE_C6);
                silvermont
            }
            // Goldmont, Goldmont Plus, Tremont
            (6, 0x5c | 0x5f | 0x7a | 0x86 | 0x96 | 0x9c) => Self::new(&[1, 3, 6], &[2, 3, 6, 10]),
            // Knights Landing, Knights Mill
            (6, 0x57 | 0x85) => {
                let mut knights = Self::new(&[6], &[2, 3, 6]);
                knights.core.c6_msr = Some(KNIGHTS_CORE_C6);
                knights
            }
            // Grand Ridge
            (6, 0xb6) => Self::new(&[1, 6], &[]).with_module_c6(),
            // Sierra Forest, Clearwater Forest, Diamond Rapids
            (6, 0xaf | 0xdd) | (0x13, 0x01) => Self::new(&[1, 6], &[2, 6]).with_module_c6(),
            _ => return None,
        })
    }
}

const TO_C10: &[u8] = &[2, 3, 6, 7, 8, 9, 10];

const fn states(numbers: &'static [u8]) -> States {
    let c6_msr = None;
    States { numbers, c6_msr }
}
