//! The backends of an Arm CPU.

use kpmu::backend::{armv8::Armv8, clock::Clock, soft::Soft};
use kpmu::hal::sysreg::NativeSysRegs;
use kpmu::{Error, Socket};
use kpmu_proof::Kernel;

pub type CorePmu = Armv8<NativeSysRegs>;
pub type Pmus = (Soft, Clock<Kernel>, Socket<CorePmu>);

pub fn find_backends(bus: NativeSysRegs) -> Result<CorePmu, Error> {
    Armv8::probe(bus)
}
