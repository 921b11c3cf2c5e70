//! `kpmu explain`: what an event string asks for.

use std::io::{self, Write};

use anyhow::{Result, anyhow};
use kpmu::pmu::{Context, Description, Encoding, Event, Field, Pmu, Request};
use kpmu::{Attr, Error, Exclude, Kind, Options, Sampling, text};

#[derive(clap::Args)]
pub struct Args {
    /// Events as perf spells them, such as '{cycles,cpu/event=0xc0/}:u'
    events: String,
}

pub fn run(args: Args) -> Result<()> {
    let catalog: [&dyn Pmu; 1] = [&Skylake];
    let groups: Result<Vec<_>, _> = text::parse(&args.events, &catalog).collect();
    for group in groups.map_err(|error| anyhow!("{error}"))? {
        for (index, attr) in group.attrs().iter().enumerate() {
            let flags = flags(attr, is_renamed(attr, &args.events), index > 0);
            writeln!(io::stdout(), "{}\t{:#x}\t{flags}", attr.kind.0, attr.config)?;
        }
    }
    Ok(())
}

/// Whether the name, which is a slice of `string`, is the value of a `name=` term.
fn is_renamed(attr: &Attr, string: &str) -> bool {
    let before = &string[..attr.name.as_ptr().addr() - string.as_ptr().addr()];
    before.trim_ascii_end().ends_with(['=', '\''])
}

/// The fields that are set, under the names that perf gives them.
fn flags(attr: &Attr, is_renamed: bool, is_member: bool) -> String {
    let excludes = |mode, flag: &str| attr.exclude.contains(mode).then(|| flag.into());
    let asks = |option, flag: &str| attr.options.contains(option).then(|| flag.into());
    let flags = [
        asks(Options::PINNED, "pinned"),
        asks(Options::EXCLUSIVE, "exclusive"),
        excludes(Exclude::USER, "exclude_user"),
        excludes(Exclude::KERNEL, "exclude_kernel"),
        excludes(Exclude::HYPERVISOR, "exclude_hv"),
        excludes(Exclude::IDLE, "exclude_idle"),
        excludes(Exclude::HOST, "exclude_host"),
        excludes(Exclude::GUEST, "exclude_guest"),
        asks(Options::SAMPLE_READ, "sample_read"),
        asks(Options::WEAK_GROUP, "weak_group"),
        asks(Options::BPF, "bpf_counter"),
        (attr.precise != 0).then(|| format!("precise_ip={}", attr.precise)),
        (attr.config1 != 0).then(|| format!("config1={:#x}", attr.config1)),
        (attr.config2 != 0).then(|| format!("config2={:#x}", attr.config2)),
        match attr.sampling {
            Sampling::Period(period) => Some(format!("period={period}")),
            Sampling::Frequency(hertz) => Some(format!("freq={hertz}")),
            _ => None,
        },
        (attr.depth != 0).then(|| format!("max_stack={}", attr.depth)),
        is_renamed.then(|| format!("name={}", attr.name)),
        is_member.then(|| "member".into()),
    ];
    let set: Vec<String> = flags.into_iter().flatten().collect();
    if set.is_empty() {
        "-".into()
    } else {
        set.join(",")
    }
}

/// The terms and event names that perf knows for the `cpu` PMU of a Skylake. It counts nothing.
struct Skylake;

impl Skylake {
    const FORMAT: &[Field] = &[
        Field::config("event", 0xff),
        Field::config("umask", 0xff << 8),
        Field::config("edge", 1 << 18),
        Field::config("pc", 1 << 19),
        Field::config("any", 1 << 21),
        Field::config("inv", 1 << 23),
        Field::config("cmask", 0xff << 24),
        Field::config1("ldlat", 0xffff),
        Field::config1("offcore_rsp", u64::MAX),
    ];

    /// Name, `config` and `config1`.
    const EVENTS: &[(&str, u64, u64)] = &[
        ("branch-instructions", 0xc4, 0),
        ("branch-misses", 0xc5, 0),
        ("bus-cycles", 0x13c, 0),
        ("cache-misses", 0x412e, 0),
        ("cache-references", 0x4f2e, 0),
        ("cpu-cycles", 0x3c, 0),
        ("instructions", 0xc0, 0),
        ("mem-loads", 0x1cd, 3),
        ("mem-stores", 0x82d0, 0),
        ("ref-cycles", 0x300, 0),
        ("slots", 0x400, 0),
    ];
}

impl Pmu for Skylake {
    fn describe(&self) -> Description {
        let mut description = Description::new("cpu");
        (description.kind, description.format) = (Kind::RAW, Self::FORMAT);
        description
    }

    fn events(&self, visit: &mut dyn FnMut(&str, Encoding)) {
        for &(name, config, config1) in Self::EVENTS {
            let mut event = Encoding::new(Kind::RAW, config);
            event.config1 = config1;
            visit(name, event);
        }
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
