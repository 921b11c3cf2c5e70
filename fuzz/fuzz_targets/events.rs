//! Any event string gives groups that can be printed, or an error that points into it.

#![no_main]

use kpmu::pmu::{Context, Description, Encoding, Event, Field, Pmu, Request};
use kpmu::text::{self, Stat};
use kpmu::{Error, Kind};

libfuzzer_sys::fuzz_target!(|string: &str| {
    let catalog: [&dyn Pmu; 1] = [&Terms];
    let mut groups = text::parse(string, &catalog);
    for group in groups.by_ref().take(string.len() + 1) {
        match group {
            Ok(group) => {
                let rows: Vec<_> = group.rows().collect();
                assert!(!rows.is_empty() && rows.len() == group.attrs().len());
                assert!(!Stat::new("fuzz", &rows, 1).to_string().is_empty());
            }
            Err(error) => {
                assert!(string.get(error.span()).is_some());
                assert!(!error.to_string().is_empty());
            }
        }
    }
    assert!(groups.next().is_none());
});

/// A PMU with narrow, split and full-width fields, and named events. It counts nothing.
struct Terms;

impl Pmu for Terms {
    fn describe(&self) -> Description {
        const FORMAT: &[Field] = &[
            Field::config("event", 0xf_0000_00ff),
            Field::config("edge", 1 << 18),
            Field::config1("wide", u64::MAX),
        ];
        let mut description = Description::new("cpu");
        (description.kind, description.format) = (Kind::RAW, FORMAT);
        description
    }

    fn events(&self, visit: &mut dyn FnMut(&str, Encoding)) {
        visit("instructions", Encoding::new(Kind::RAW, 0xc0));
        visit("mem-loads.all", Encoding::new(Kind::RAW, 0xcd));
    }

    fn event_init(&mut self, _: &Request, _: &mut Event, _: &mut Context) -> Result<(), Error> {
        Err(Error::NotMine)
    }

    fn add(&mut self, _: &mut Event, _: &mut Context) -> Result<(), Error> {
        Err(Error::NotMine)
    }

    fn start(&mut self, _: &mut Event, _: &mut Context) -> Result<(), Error> {
        Err(Error::NotMine)
    }

    fn del(&mut self, _: &mut Event, _: &mut Context) {}

    fn stop(&mut self, _: &mut Event, _: &mut Context) {}

    fn read(&mut self, _: &mut Event, _: &mut Context) {}
}
