//! Short forms of demangled names, to fit the boxes of a flame graph.

/// Deeper nesting than this is left as it is.
const MAX_NESTING: usize = 16;

/// Drops generic arguments, and turns `<a::Type as b::Trait>::method` into `Type::method`.
/// Gives `None` for a name that is no path or whose brackets do not pair, such as `operator<`.
pub fn abbreviate(name: &str) -> Option<String> {
    let nesting = name.bytes().take_while(|&byte| byte == b'<').count();
    if !name.contains("::") || nesting > MAX_NESTING {
        return None;
    }
    strip(name)
}

fn strip(name: &str) -> Option<String> {
    let (mut short, mut rest) = (String::new(), name);
    while let Some(open) = rest.find('<') {
        let close = open + closing(&rest[open..])?;
        if open == 0 && short.is_empty() {
            let inside = strip(&rest[1..close])?;
            short = without_modules(inside.split(" as ").next()?);
        } else {
            short += rest[..open].trim_end_matches("::");
        }
        rest = &rest[close + 1..];
    }
    Some(short + rest)
}

/// Where the bracket that `text` starts with is closed.
fn closing(text: &str) -> Option<usize> {
    let mut depth = 0;
    for (at, bracket) in text.match_indices(['<', '>']) {
        match bracket {
            "<" => depth += 1,
            _ if text[..at].ends_with('-') => {}
            _ if depth == 1 => return Some(at),
            _ => depth -= 1,
        }
    }
    None
}

/// `&mut a::b::Type` as `&mut Type`. A closure keeps the function that it is in.
fn without_modules(path: &str) -> String {
    let mut short = String::new();
    for part in path.split("::") {
        let before = short.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_');
        let follows_module = short[before.len()..].starts_with(|c: char| !c.is_uppercase());
        if follows_module && !part.starts_with('{') {
            short.truncate(before.len());
        } else if !short.is_empty() {
            short += "::";
        }
        short += part;
    }
    short
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generics_and_trait_paths_go() {
        for (name, short) in [
            ("k::mm::alloc", "k::mm::alloc"),
            ("k::sort::<u32, fn(u8) -> u8>", "k::sort"),
            ("k::Frames<T>::alloc", "k::Frames::alloc"),
            (
                "<a::vec::Vec<a::B<u8>> as c::Extend<u8>>::extend::<I>",
                "Vec::extend",
            ),
            (
                "<&mut a::string::String as c::Write>::write",
                "&mut String::write",
            ),
            (
                "<<k::S>::run::{closure#0} as c::FnOnce<()>>::call",
                "S::run::{closure#0}::call",
            ),
            ("<[u32]>::first", "[u32]::first"),
            ("mm::Pool<int>::grab(int*)", "mm::Pool::grab(int*)"),
        ] {
            assert_eq!(abbreviate(name).as_deref(), Some(short));
        }
    }

    #[test]
    fn other_names_are_left_alone() {
        for name in ["kmain", "<b>", "a::operator<(int)", "a::operator<<(int)"] {
            assert_eq!(abbreviate(name), None);
        }
    }
}
