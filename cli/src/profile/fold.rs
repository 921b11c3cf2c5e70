//! Folded stacks: `task;outer;inner`, with a weight.

use std::io;

use super::{Name, NameId, Names, SiteId};

/// A weight in each of two profiles. A single profile uses the second.
pub type Pair = [u64; 2];

/// A stack, part of the way down.
struct Cursor<'a> {
    /// The names that remain of the current site, and the sites after it.
    names: &'a [NameId],
    sites: &'a [SiteId],
    weights: Pair,
    /// The place of the current name in the alphabet, or 0 at the end of the stack.
    rank: u32,
}

/// A name that cannot be taken for a separator, a count or a comment.
pub fn folded_name(name: &str) -> String {
    let mut name = name.trim().replace(';', ":");
    let is_number = |word: &str| {
        word.bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'.')
    };
    while let Some(space) = name
        .rfind(' ')
        .filter(|&space| is_number(&name[space + 1..]))
    {
        name.replace_range(space..=space, "_");
    }
    match name.as_bytes() {
        [] | [b'#', ..] => format!("_{name}"),
        _ => name,
    }
}

/// Calls `emit` once for each distinct stack, in the order of a flame graph from left to right.
///
/// A frame whose second weight is under `least` is merged into its caller. That bounds the output,
/// however many stacks there are.
pub fn fold<'a>(
    stacks: impl Iterator<Item = (&'a [SiteId], Pair)>,
    names: &'a Names,
    label: impl Fn(&Name) -> String,
    least: u64,
    mut emit: impl FnMut(&str, Pair) -> io::Result<()>,
) -> io::Result<()> {
    let texts: Vec<_> = names.iter().map(label).collect();
    let mut alphabet: Vec<&str> = texts.iter().map(String::as_str).chain([""]).collect();
    alphabet.sort_unstable();
    alphabet.dedup();
    let rank_of = |text: &String| alphabet.partition_point(|other| other < &text.as_str()) as u32;
    let ranks: Vec<_> = texts.iter().map(rank_of).collect();
    let step = |cursor: &mut Cursor<'a>| {
        if let ([], [site, rest @ ..]) = (cursor.names, cursor.sites) {
            (cursor.names, cursor.sites) = (names.site(*site), rest);
        }
        cursor.rank = cursor
            .names
            .split_off_first()
            .map_or(0, |&name| ranks[name as usize]);
    };

    let start = |(sites, weights)| Cursor {
        names: &[],
        sites,
        weights,
        rank: 0,
    };
    let mut cursors: Vec<_> = stacks.map(start).collect();
    let mut line = String::new();
    // Stacks that agree so far, and the length of their caller's part of `line`.
    let mut pending = vec![(&mut cursors[..], 0)];
    while let Some((group, prefix)) = pending.pop() {
        line.truncate(prefix);
        if let Some(first) = group.first().filter(|first| first.rank != 0) {
            line.extend([
                if prefix == 0 { "" } else { ";" },
                alphabet[first.rank as usize],
            ]);
        }
        group.iter_mut().for_each(step);
        group.sort_unstable_by_key(|cursor| cursor.rank);
        let mut own = [0; 2];
        for callee in group.chunk_by_mut(|a, b| a.rank == b.rank).rev() {
            let weights = callee.iter().map(|cursor| cursor.weights).fold([0; 2], add);
            // Tasks have no caller to be merged into.
            if callee[0].rank == 0 || (weights[1] < least && !line.is_empty()) {
                own = add(own, weights);
            } else {
                pending.push((callee, line.len()));
            }
        }
        if own != [0; 2] {
            emit(&line, own)?;
        }
    }
    Ok(())
}

fn add(a: Pair, b: Pair) -> Pair {
    [a[0].saturating_add(b[0]), a[1].saturating_add(b[1])]
}
