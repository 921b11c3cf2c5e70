//! One modelled tile, with its backend used through the trait alone.

use std::ops::ControlFlow;

use kpmu::backend::tile::{Level, Reservation, Tile, Variant};
use kpmu::hal::spr::SprBus;
use kpmu::model::tile::Model;
use kpmu::model::{ManualHost, Recorder, Tape};
use kpmu::pmu::{Event, Index, Pause, Request, Standalone, Table, Transition};
use kpmu::record::{Record, Ring};
use kpmu::{Attr, Claim, Error, Frame, Hardware, Pmu, Privilege, Word};

pub const CYCLES: Attr = Attr::hardware(Hardware::Cycles);
pub const BUNDLES: Attr = Attr::hardware(Hardware::Instructions);
pub const PC: usize = 0x1234;

/// TILE-Gx's registers.
pub const COUNT: [u16; 4] = [0x2005, 0x2006, 0x2105, 0x2106];
pub const CONTROL: [u16; 2] = [0x2007, 0x2107];
pub const STATUS: [u16; 2] = [0x2009, 0x2108];

pub type Backend = Tile<'static, Recorder<'static, &'static Model>>;

pub fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

pub fn model_of(variant: Variant) -> &'static Model {
    leak(match variant {
        Variant::Pro => Model::pro(),
        _ => Model::gx(),
    })
}

/// Takes the samples out of `ring`, as (event, address, period).
pub fn samples(ring: &Ring) -> Vec<(u32, usize, u64)> {
    let mut samples = Vec::new();
    ring.read(|record| {
        if let Record::Sample(sample) = record {
            samples.push((sample.event, sample.pc as usize, sample.period));
        }
        ControlFlow::Continue(())
    })
    .unwrap();
    samples
}

pub struct Bench {
    pub chip: &'static Model,
    pub tape: &'static Tape<'static>,
    pub reservation: &'static Reservation,
    pub level: u8,
    pub pmu: Backend,
    pub alone: Standalone<ManualHost>,
    pub events: Vec<Event>,
}

impl Bench {
    pub fn gx() -> Self {
        Self::new(Variant::Gx, Level::Pl1)
    }

    pub fn new(variant: Variant, level: Level) -> Self {
        let mut bench = Self::offline(variant, level);
        bench.transition(Transition::Online);
        bench.tape.clear();
        bench
    }

    pub fn offline(variant: Variant, level: Level) -> Self {
        let (chip, tape) = (model_of(variant), leak(Tape::new()));
        let reservation = leak(Reservation::new());
        Self {
            chip,
            tape,
            reservation,
            level: level as u8,
            pmu: Tile::new(Recorder::new(chip, tape), variant, level, reservation),
            alone: Standalone::new(0, ManualHost::new(), leak(Word::array::<512>())),
            events: Vec::new(),
        }
    }

    pub fn transition(&mut self, transition: Transition) {
        self.pmu.transition(transition, &mut self.alone.context());
    }

    pub fn init(&mut self, attr: Attr) -> Result<usize, Error> {
        let request = Request::for_cpu(&attr, Privilege::Kernel);
        let mut event = Event::new(&request, Index::new(self.events.len() as u8))?;
        (self.pmu).event_init(&request, &mut event, &mut self.alone.context())?;
        self.events.push(event);
        Ok(self.events.len() - 1)
    }

    pub fn added(&mut self, attr: Attr) -> usize {
        let event = self.init(attr).unwrap();
        self.add(event).unwrap();
        event
    }

    pub fn running(&mut self, attr: Attr) -> usize {
        let event = self.added(attr);
        self.start(event);
        event
    }

    pub fn add(&mut self, event: usize) -> Result<(), Error> {
        (self.pmu).add(&mut self.events[event], &mut self.alone.context())
    }

    pub fn start(&mut self, event: usize) {
        let cx = &mut self.alone.context();
        self.pmu.start(&mut self.events[event], cx).unwrap();
    }

    pub fn stop(&mut self, event: usize) {
        (self.pmu).stop(&mut self.events[event], &mut self.alone.context());
    }

    pub fn del(&mut self, event: usize) {
        (self.pmu).del(&mut self.events[event], &mut self.alone.context());
    }

    pub fn destroy(&mut self, event: usize) {
        self.pmu.destroy(&mut self.events[event]);
    }

    pub fn read(&mut self, event: usize) -> u64 {
        (self.pmu).read(&mut self.events[event], &mut self.alone.context());
        self.events[event].count()
    }

    /// Runs kernel code, and takes no interrupt.
    pub fn work(&self, bundles: u64) {
        self.chip.retire(self.level, bundles);
    }

    /// Runs kernel code, takes each interrupt on time, and says how many there were.
    pub fn work_with_interrupts(&mut self, mut bundles: u64) -> usize {
        let mut interrupts = 0;
        while bundles > 0 {
            let step = bundles.min((1 << 32) - self.counter(0));
            self.work(step);
            bundles -= step;
            if self.is_interrupting() {
                assert_eq!(self.interrupt(), Claim::Mine);
                interrupts += 1;
            }
        }
        interrupts
    }

    pub fn is_interrupting(&self) -> bool {
        self.chip.is_interrupting(self.level)
    }

    pub fn interrupt(&mut self) -> Claim {
        self.chip.enter_interrupt(self.level);
        let (frame, table) = (Frame::kernel(PC), &mut Table::new(&mut self.events));
        self.pmu.pause(Pause::Interrupt);
        let claim = (self.pmu).interrupt(table, &mut self.alone.context_at(&frame));
        self.pmu.resume(Pause::Interrupt);
        self.pmu.rearm();
        claim
    }

    pub fn samples(&self) -> Vec<(u32, usize, u64)> {
        samples(self.alone.ring())
    }

    pub fn peek(&self, register: u16) -> u64 {
        { self.chip }.read(register)
    }

    pub fn poke(&self, register: u16, value: u64) {
        { self.chip }.write(register, value);
    }

    pub fn counter(&self, counter: usize) -> u64 {
        self.peek(COUNT[counter]) & 0xffff_ffff
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.chip.faults(), 0, "{:x?}", self.tape);
        }
    }
}
