//! Folded stacks.

/// The stacks of a recording: each one's frames, outermost first, and its weight.
#[derive(Clone, Debug)]
pub struct Stacks(pub Vec<(Vec<String>, u64)>);

impl Stacks {
    /// Reads the output of `kpmu flame --folded`.
    pub fn parse(folded: &str) -> Self {
        let stack = |line: &str| {
            let (frames, weight) = line.rsplit_once(' ').expect("a stack and a weight");
            let frames = frames.split(';').map(String::from).collect();
            (frames, weight.parse().expect("a weight"))
        };
        Self(folded.lines().map(stack).collect())
    }

    /// The weight of all stacks.
    pub fn total(&self) -> u64 {
        self.0.iter().map(|(_, weight)| weight).sum()
    }

    /// The weight of the stacks that pass through `calls`: one function, or several that each
    /// call the next, as in `split;split_60`. A name may leave out its module path.
    pub fn weight(&self, calls: &str) -> u64 {
        let names: Vec<_> = calls.split(';').collect();
        let are_calls = |frames: &[String]| frames.iter().zip(&names).all(|(f, n)| is_named(f, n));
        let stacks = self.0.iter();
        let through = stacks.filter(|(frames, _)| frames.windows(names.len()).any(are_calls));
        through.map(|(_, weight)| weight).sum()
    }

    /// [`weight`](Self::weight) as a percentage of the total.
    pub fn percent(&self, calls: &str) -> f64 {
        100.0 * self.weight(calls) as f64 / self.total() as f64
    }
}

fn is_named(frame: &str, name: &str) -> bool {
    // Flame graphs mark a kind of frame with a suffix such as `_[i]`, for inlined.
    let frame = frame.rsplit_once("_[").map_or(frame, |(name, _)| name);
    let path = frame.strip_suffix(name);
    path.is_some_and(|path| path.is_empty() || path.ends_with("::"))
}
