//! Drawing flame graphs.

use std::hash::BuildHasher;
use std::path::Path;

use anyhow::Result;
use inferno::flamegraph::color::{Color, PaletteMap};
use inferno::flamegraph::{self, Options};
use rustc_hash::FxBuildHasher;

use crate::output;
use crate::profile::{Kind, Names, SiteId, fold, folded_name};

/// Frames narrower than one part in this many are not drawn, even when zoomed in.
const RESOLUTION: u64 = 10_000;

/// The greatest total that leaves room to add weights up and take differences.
const MAX_TOTAL: u64 = 1 << 53;

pub struct Graph<'a> {
    pub title: String,
    pub subtitle: Option<String>,
    pub unit: &'a str,
    /// Colour each frame by the change from its first weight to its second.
    pub differential: bool,
}

impl Graph<'_> {
    /// Draws stacks as wide as their second weights.
    pub fn write<'a>(
        self,
        path: &Path,
        stacks: impl Iterator<Item = (&'a [SiteId], [u64; 2])> + Clone,
        names: &'a Names,
    ) -> Result<()> {
        let total: u128 = stacks
            .clone()
            .map(|(_, weights)| u128::from(weights[1]))
            .sum();
        let divisor = total.div_ceil(MAX_TOTAL.into()).max(1);
        let least = (total / divisor) as u64 / RESOLUTION;
        let scale = |weight: u64| (u128::from(weight) / divisor) as u64;
        let stacks = stacks.map(|(stack, weights)| (stack, weights.map(scale)));
        let mut lines = Vec::new();
        fold(stacks, names, least.max(1), |stack, [before, after]| {
            lines.push(match self.differential {
                true => format!("{stack} {before} {after}"),
                false => format!("{stack} {after}"),
            });
            Ok(())
        })?;

        let mut palette = palette(names);
        let mut options = Options::default();
        options.title = self.title;
        options.subtitle = self.subtitle;
        options.count_name = self.unit.into();
        options.factor = divisor as f64;
        options.deterministic = true;
        options.palette_map = Some(&mut palette);
        // Sorting as text would put `a::b` between `a` and `a;c`, and so draw `a` twice. A flame
        // chart keeps the order that it is given, from right to left.
        options.flame_chart = true;
        let lines = lines.iter().rev().map(String::as_str);
        output::write(path, |out| {
            Ok(flamegraph::from_lines(&mut options, lines, out)?)
        })
    }
}

/// Tasks are grey, kernel code is warm and user code is green. The shade follows from the name.
fn palette(names: &Names) -> PaletteMap {
    let mut palette = PaletteMap::default();
    for (name, kind) in names.iter() {
        let [a, b, ..] = FxBuildHasher.hash_one(name).to_le_bytes();
        let colour = match kind {
            Kind::Task => Color::new(185 + a % 20, 190 + a % 20, 200 + a % 20),
            Kind::Kernel => Color::new(235 + a % 20, 110 + b % 110, 50 + a % 30),
            Kind::User => Color::new(100 + a % 60, 195 + b % 40, 110 + a % 40),
        };
        palette.insert(folded_name(name), colour);
    }
    palette
}
