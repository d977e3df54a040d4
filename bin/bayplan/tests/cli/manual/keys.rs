//! The reference of configuration keys. The reader says what it expects wherever it is given something else, so it is
//! given something else everywhere.

use std::collections::BTreeMap;
use std::sync::Arc;

use bayplan_config::{Config, Source};
use bayplan_framework::profile::Registry;
use bayplan_kubernetes::api::Offline;

const HOLE: &str = "HOLE";

struct Survey {
    registry: Registry,
    /// Where each set of keys was first met.
    tables: BTreeMap<String, String>,
    rows: Vec<(String, String)>,
}

impl Survey {
    /// What the reader expected of the value that goes in the document's hole.
    fn complaint(&self, document: &str, value: &str, start: &str, end: &str) -> Option<String> {
        let source = Source::new("probe.toml", document.replace(HOLE, value));
        let error = Config::from_sources(&[source], &self.registry).err()?;
        error.diagnostics().iter().find_map(|diagnostic| {
            Some(diagnostic.message.strip_prefix(start)?.strip_suffix(end)?.to_owned())
        })
    }

    fn keys(&self, document: &str, table: &str) -> Option<String> {
        self.complaint(document, table, "unknown key; expected one of ", "")
    }

    fn value(&mut self, path: &str, document: &str) {
        let words = self.complaint(document, "'~~~~'", "unknown value; expected one of ", "");
        let expected = self.complaint(document, "-1.5", "expected ", ", found -1.5");
        let inside = |text: &str| document.replace(HOLE, text);
        if let Some(keys) = self.keys(document, "{ '~~~~' = 1 }") {
            let first = self.tables.entry(keys.clone()).or_insert_with(|| path.to_owned());
            if first != path {
                return self.rows.push((path.to_owned(), format!("the same as `{first}`")));
            }
            if let Some(short) = expected.filter(|text| text != "a table of keys") {
                self.rows.push((path.to_owned(), format!("{}, or the keys below", brief(&short))));
            }
            for key in keys.split(", ") {
                self.value(&format!("{path}.{key}"), &inside(&format!("{{ {key} = {HOLE} }}")));
            }
            return;
        }
        match (words, expected.as_deref()) {
            (Some(words), _) => {
                self.rows.push((path.to_owned(), format!("one of `{}`", words.replace(", ", "`, `"))));
            }
            (_, Some("a list")) => self.value(&format!("{path}[]"), &inside("[HOLE]")),
            (_, Some("a table of keys")) => self.value(&format!("{path}.NAME"), &inside("{ cpu = HOLE }")),
            (_, other) => {
                self.rows
                    .push((path.to_owned(), brief(other.unwrap_or("see [configuration](configuration.md)"))));
            }
        }
    }
}

fn brief(expected: &str) -> String {
    expected.replace(" in quotes", "").split(" with its unit").take(1).collect()
}

mod reference {
    use std::fmt::Write;

    use xtask::manual::{Page, assert_generated, repository};

    use super::*;

    #[test]
    fn the_manual_lists_and_explains_every_key() {
        let mut survey = Survey { registry: bayplan::registry(), tables: BTreeMap::new(), rows: Vec::new() };
        bayplan_kubernetes::register(&mut survey.registry, Arc::new(Offline));
        // At the top, that key is known only so that it can be refused with advice.
        for key in survey.keys(HOLE, "'~~~~' = 1").unwrap().split(", ").filter(|key| *key != "node-selector")
        {
            survey.value(key, &format!("{key} = {HOLE}"));
        }

        let guide = Page::read(repository().join("docs/configuration.md")).text;
        let mut table = "| Key | Takes |\n|---|---|\n".to_owned();
        for (path, takes) in &survey.rows {
            let is_explained = |key: &str| {
                let as_key = regex_lite::Regex::new(&format!(r"{key}[\w.]* =|[`\[.]{key}[`\].]")).unwrap();
                key == "NAME" || as_key.is_match(&guide)
            };
            assert!(
                path.replace("[]", "").split('.').all(is_explained),
                "docs/configuration.md lacks {path}"
            );
            writeln!(table, "| `{path}` | {takes} |").unwrap();
        }
        assert_generated("docs/keys.md", &table);
    }
}
