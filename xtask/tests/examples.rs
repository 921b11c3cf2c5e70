//! What the README says about the examples.

fn read(path: &str) -> String {
    let text = std::fs::read_to_string(xtask::root().join(path));
    text.expect(path).replace('\r', "")
}

#[test]
fn readme_quotes_the_minimal_kernel_as_it_is_compiled() {
    let source = read("examples/minimal/src/main.rs");
    let (_, rest) = source.split_once("// README: begin\n").expect("a start");
    let (marked, _) = rest.split_once("    // README: end").expect("an end");
    let unindented = marked.lines().map(|line| line.get(4..).unwrap_or_default());
    let quote = unindented.collect::<Vec<_>>().join("\n");
    assert!(quote.contains("PROFILER.sample"));
    assert!(
        read("README.md").contains(&format!("\n{quote}\n```")),
        "README.md must have a code block that ends with these lines:\n\n{quote}\n"
    );
}

#[test]
fn arceos_needs_at_most_fifty_lines_of_glue() {
    let glue = read("examples/arceos/src/glue.rs");
    let is_code = |line: &&str| !line.is_empty() && !line.starts_with("//");
    let lines = glue.lines().map(str::trim).filter(is_code).count();
    assert!(lines <= 50, "{lines} lines");
}
