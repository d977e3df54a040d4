use crate::read;

#[test]
fn every_example_in_the_manual_loads_without_a_warning() {
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/configuration.md")).unwrap();
    for fence in ["```toml\n", "```yaml\n"] {
        let examples: Vec<_> =
            manual.split(fence).skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
        assert!(!examples.is_empty());
        for example in examples {
            let loaded = read(example).unwrap_or_else(|error| panic!("{example}\n{error}"));
            assert_eq!(loaded.warnings, [], "{example}");
        }
    }
}
