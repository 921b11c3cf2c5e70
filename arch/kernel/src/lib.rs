//! The portable part of kpmu's test kernel: tasks, CPUs, paging, a shell and its workloads.
//!
//! A port implements [`Platform`], names it with [`platform!`], and calls in:
//!
//! | When | Call |
//! |---|---|
//! | boot, before anything allocates | [`heap::init`] |
//! | boot, once this CPU's traps, timer and per-CPU register are set up | [`start`] |
//! | the same point on any other CPU | [`cpu::enter`] |
//! | the timer's interrupt | [`time::interrupt`] |
//! | the sample timer's interrupt or NMI, if there is one | [`time::sample`] |
//! | a PMU's interrupt or NMI | [`perf::interrupt`] |
//! | an inter-processor interrupt | [`cpu::interrupt`] |
//! | a page fault | [`paging::fault`] |
//! | a system call | [`user::system_call`] |
//! | the end of every trap but an NMI, after the end-of-interrupt | [`trap::leave`] |
//!
//! Traps are handled with interrupts masked, on the interrupted task's kernel stack. The linker script
//! puts `__build_id_start` and `__build_id_end` around the build-id note.

#![no_std]

extern crate alloc;

mod bench;
pub mod console;
pub mod cpu;
mod error;
mod extension;
pub mod heap;
pub mod measure;
pub mod paging;
mod panic;
pub mod perf;
mod platform;
pub mod random;
pub mod shell;
pub mod sync;
pub mod task;
pub mod time;
pub mod trap;
pub mod user;
pub mod workload;

pub use error::{Error, Result};
pub use extension::{Check, Extension, Model, Tracer};
pub use platform::{Exit, PLATFORM, Platform};

/// Turns the boot CPU into CPU 0, starts the others and runs the commands.
///
/// Interrupts must be masked. An empty command line gives a prompt.
pub fn start(command_line: &'static str) -> ! {
    perf::events::register().expect("the registry holds the kernel's soft events");
    task::Builder::new("shell").unrelated().spawn(move || {
        for id in 1..cpu::count() {
            if let Err(error) = cpu::online(id) {
                println!("warning: {error}");
            }
        }
        PLATFORM.exit(shell::main(command_line))
    });
    cpu::enter_first()
}
