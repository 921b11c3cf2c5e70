//! What a CPU says about itself.

/// The first extended leaf, which gives the highest one.
const EXTENDED: u32 = 0x8000_0000;
/// The one leaf that we read whose first subleaf gives the highest.
const STRUCTURED_FEATURES: u32 = 7;

/// One answer of CPUID.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the fields are the registers")]
#[expect(clippy::exhaustive_structs, reason = "CPUID has four registers")]
pub struct Leaf {
    pub eax: u32,
    pub ebx: u32,
    pub ecx: u32,
    pub edx: u32,
}

impl From<[u32; 4]> for Leaf {
    fn from([eax, ebx, ecx, edx]: [u32; 4]) -> Self {
        Self { eax, ebx, ecx, edx }
    }
}

/// Answers CPUID for the calling CPU.
pub trait Cpuid {
    /// The bare instruction. Beyond the highest leaf, Intel CPUs answer with another leaf's data.
    fn cpuid(&self, leaf: u32, subleaf: u32) -> Leaf;

    /// A basic or extended leaf, or zeros if the CPU does not have it.
    fn leaf(&self, leaf: u32, subleaf: u32) -> Leaf {
        let highest = self.cpuid(leaf & EXTENDED, 0).eax;
        let has_leaf = leaf <= highest && leaf >> 16 == highest >> 16;
        if has_leaf && (leaf != STRUCTURED_FEATURES || subleaf <= self.cpuid(leaf, 0).eax) {
            self.cpuid(leaf, subleaf)
        } else {
            Leaf::default()
        }
    }
}

impl<C: Cpuid + ?Sized> Cpuid for &C {
    fn cpuid(&self, leaf: u32, subleaf: u32) -> Leaf {
        C::cpuid(self, leaf, subleaf)
    }
}

/// Who made a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Vendor {
    /// `GenuineIntel`.
    Intel,
    /// `AuthenticAMD`.
    Amd,
    /// `HygonGenuine`, whose cores are AMD's first Zen.
    Hygon,
    /// Anybody else.
    Other,
}

/// Which processor a CPU belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Processor {
    /// Who made it.
    pub vendor: Vendor,
    /// Its family, the extended part included.
    pub family: u16,
    /// Its model, the extended part included.
    pub model: u8,
    /// Whether it runs under a hypervisor.
    pub is_guest: bool,
}

impl Processor {
    /// Decodes leaves 0 and 1.
    pub fn identify(cpu: &(impl Cpuid + ?Sized)) -> Self {
        let name = cpu.cpuid(0, 0);
        let vendor = match &[name.ebx, name.edx, name.ecx].map(u32::to_le_bytes) {
            [b, d, c] if (b, d, c) == (b"Genu", b"ineI", b"ntel") => Vendor::Intel,
            [b, d, c] if (b, d, c) == (b"Auth", b"enti", b"cAMD") => Vendor::Amd,
            [b, d, c] if (b, d, c) == (b"Hygo", b"nGen", b"uine") => Vendor::Hygon,
            _ => Vendor::Other,
        };
        let Leaf { eax, ecx, .. } = cpu.leaf(1, 0);
        let family = match eax >> 8 & 0xf {
            0xf => 0xf + (eax >> 20 & 0xff),
            base => base,
        };
        let high_digit = if family >= 6 { eax >> 16 & 0xf } else { 0 };
        Self {
            vendor,
            family: family as u16,
            model: (high_digit << 4 | eax >> 4 & 0xf) as u8,
            is_guest: ecx >> 31 != 0,
        }
    }

    /// The model of an Intel processor of family 6, which nearly all of them are.
    #[must_use]
    pub(crate) fn intel_model(&self) -> Option<u8> {
        (self.vendor == Vendor::Intel && self.family == 6).then_some(self.model)
    }
}
