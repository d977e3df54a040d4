use crate::read;

#[test]
fn every_example_in_the_manual_loads_without_a_warning() {
    for page in ["configuration", "yunikorn", "volcano"] {
        let manual =
            std::fs::read_to_string(format!("{}/../../docs/{page}.md", env!("CARGO_MANIFEST_DIR"))).unwrap();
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
}

#[test]
fn the_import_guides_show_what_their_examples_convert_to() {
    for manual in [include_str!("../../../../docs/yunikorn.md"), include_str!("../../../../docs/volcano.md")]
    {
        let [imported, native] = ["```yaml\n", "```toml\n"]
            .map(|fence| manual.split_once(fence).unwrap().1.split("```").next().unwrap());
        crate::assert_converts(imported, native);
    }
}
