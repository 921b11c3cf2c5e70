//! The most stack that a function can use, from the call graph of an object file.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::{Context, Result, ensure};
use object::{Architecture, Object, ObjectSection, ObjectSymbol, RelocationTarget, SymbolKind};

/// What is allowed for `memcpy` and its like, which are compiled apart and have no listed frame.
const BUILT_IN_FRAME: u64 = 64;

/// Functions, by their mangled names.
#[derive(Default)]
pub struct CallGraph(BTreeMap<String, Function>);

struct Function {
    /// With the return address.
    frame: u64,
    /// All that it calls, jumps to or takes the address of.
    callees: BTreeSet<String>,
}

/// Nested calls with their frames, outermost first.
#[derive(Default)]
pub struct Chain(Vec<(String, u64)>);

impl CallGraph {
    /// Reads a file that was compiled with `-Zemit-stack-sizes`.
    pub fn of(file: &[u8]) -> Result<Self> {
        let elf = object::File::parse(file)?;
        let return_address = match elf.architecture() {
            Architecture::X86_64 => 8,
            _ => 0,
        };
        let symbol = |(_, relocation): (u64, object::Relocation)| match relocation.target() {
            RelocationTarget::Symbol(index) => elf.symbol_by_index(index).ok(),
            _ => None,
        };

        let mut frames = BTreeMap::new();
        for entry in elf.sections().filter(|s| s.name() == Ok(".stack_sizes")) {
            let code = entry.relocations().find_map(symbol);
            let code = code.and_then(|code| code.section_index());
            // The function's address, and then the size in LEB128.
            let digits = entry.data()?.iter().skip(8).rev();
            let bytes = digits.fold(0, |high, digit| high << 7 | u64::from(digit & 0x7f));
            frames.insert(code.context("a stack size has no function")?.0, bytes);
        }

        // A function has a section to itself, and a call may name that section.
        let functions = || elf.symbols().filter(|s| s.kind() == SymbolKind::Text);
        let names: BTreeMap<_, _> = functions()
            .filter_map(|function| Some((function.section_index()?.0, function.name().ok()?)))
            .collect();
        let mut graph = Self::default();
        for function in functions() {
            let Some(code) = function.section_index() else {
                continue;
            };
            let mut callees = BTreeSet::new();
            for target in elf.section_by_index(code)?.relocations().filter_map(symbol) {
                let name = match target.section_index() {
                    None => Some(target.name()?),
                    // A function's own labels and address have relocations too.
                    Some(own) if own == code => None,
                    Some(other) => names.get(&other.0).copied(),
                };
                callees.extend(name.map(String::from));
            }
            let frame = frames
                .get(&code.0)
                .context("a function has no stack size")?;
            let frame = frame + return_address;
            (graph.0).insert(function.name()?.into(), Function { frame, callees });
        }
        Ok(graph)
    }

    /// The chain that takes the most stack, from the function with this path.
    pub fn deepest(&self, path: &str) -> Result<Chain> {
        let root = self.0.keys().find(|name| demangle(name) == path);
        let root = root.with_context(|| format!("the program has no {path}"))?;
        self.below(root, &[])
    }

    fn below(&self, name: &str, callers: &[&str]) -> Result<Chain> {
        ensure!(!callers.contains(&name), "{} is recursive", demangle(name));
        let Some(function) = self.0.get(name) else {
            return Ok(Chain(vec![(demangle(name), BUILT_IN_FRAME)]));
        };
        let callers = [callers, &[name]].concat();
        let mut deepest = Chain::default();
        for callee in &function.callees {
            let chain = self.below(callee, &callers)?;
            if chain.bytes() > deepest.bytes() {
                deepest = chain;
            }
        }
        deepest.0.insert(0, (demangle(name), function.frame));
        Ok(deepest)
    }
}

impl Chain {
    pub fn bytes(&self) -> u64 {
        self.0.iter().map(|(_, frame)| frame).sum()
    }
}

impl fmt::Display for Chain {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        (self.0.iter()).try_for_each(|(name, frame)| write!(f, "\n{frame:>12} {name}"))
    }
}

/// A function's path, without the generic arguments, which list every backend.
fn demangle(name: &str) -> String {
    let mut path = String::new();
    // For each open bracket, whether it holds arguments. Others hold a type, as in `<T>::f`.
    let mut brackets = Vec::new();
    for letter in format!("{:#}", rustc_demangle::demangle(name))
        .replace("->", "")
        .chars()
    {
        if letter == '<' {
            brackets.push(path.ends_with(|last: char| last.is_alphanumeric() || last == ':'));
        }
        if !brackets.contains(&true) {
            path.push(letter);
        }
        if letter == '>' {
            brackets.pop();
        }
    }
    path.trim_end_matches(':').into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn graph(functions: &[(&str, u64, &[&str])]) -> CallGraph {
        let function = |&(name, frame, callees): &(&str, u64, &[&str])| {
            let callees = callees.iter().map(|&callee| callee.into()).collect();
            (name.into(), Function { frame, callees })
        };
        CallGraph(functions.iter().map(function).collect())
    }

    #[test]
    fn long_chain_of_small_frames_beats_one_large_frame() {
        let graph = graph(&[
            ("root", 16, &["large", "small"]),
            ("large", 100, &[]),
            ("small", 48, &["memcpy"]),
        ]);
        assert_eq!(graph.deepest("root").unwrap().bytes(), 16 + 48 + 64);
    }

    #[test]
    fn recursion_has_no_bound() {
        let graph = graph(&[("ping", 16, &["pong"]), ("pong", 16, &["ping"])]);
        let error = graph.deepest("ping").err().unwrap();
        assert_eq!(error.to_string(), "ping is recursive");
    }
}
