//! One configuration in the place of another.

use bayplan_config::{Config, Loaded, Source};
use serde_json::json;

use crate::{config, registry};

const CAPPED: &str = "[queues.q]\nmax = { cpu = 2 }";

fn load(main: impl Into<Vec<u8>>) -> Loaded {
    let sources = [Source::new("spare", ""), Source::new("main", main), Source::new("brakes", "[brakes]")];
    Config::from_sources(&sources, &registry()).unwrap()
}

#[test]
fn a_file_that_had_settings_may_not_be_empty() {
    let config_map =
        |name, data| json!({"kind": "ConfigMap", "metadata": {"name": name}, "data": data}).to_string();
    let yunikorn = config_map("yunikorn-configs", json!({"queues.yaml": include_str!("queues.yaml")}));
    let texts = [
        String::new(),
        " \r\n\t\n# [queues.q]\n".to_owned(),
        "\u{feff}".to_owned(),
        "---\n# none\n---\nnull\n...\n".to_owned(),
        config_map("files", json!({"bayplan.toml": "# none"})),
        config_map("volcano", json!({"volcano-scheduler.conf": ""})),
        config_map("yunikorn-configs", json!({"queues.yaml": "", "log.level": "0"})),
        config_map("yunikorn-configs", json!(null)),
    ];
    for before in [load(CAPPED), load(yunikorn)] {
        assert_eq!(before.refuse_emptied(&before.files_with_settings), Ok(()));
        for bytes in texts.clone().map(String::into_bytes).into_iter().chain([vec![0xff, 0xfe]]) {
            let error = load(bytes).refuse_emptied(&before.files_with_settings).unwrap_err().to_string();
            assert!(
                error.starts_with("main: the file had settings") && error.ends_with("[queues.root] in it")
            );
        }
    }
}

#[test]
fn one_of_several_entries_in_a_config_map_may_not_be_emptied() {
    for (key, text) in [("queues.toml", CAPPED), ("main", "actions: allocate")] {
        let with = |value| {
            let data = json!({key: value, "brakes.toml": "[brakes]", "unused.toml": "", "notes": "any text"});
            load(json!({"kind": "ConfigMap", "metadata": {"name": "files"}, "data": data}).to_string())
        };
        let before = with(json!(text));
        assert_eq!(before.refuse_emptied(&before.files_with_settings), Ok(()));
        for emptied in [json!(""), json!("# none\n"), json!(null)] {
            let error = with(emptied).refuse_emptied(&before.files_with_settings).unwrap_err().to_string();
            assert!(error.starts_with(&format!("main/files/{key}: the file had settings")), "{error}");
        }
    }
}

#[test]
fn a_bare_root_says_that_there_are_no_queues_beside_any_file() {
    assert_eq!(load("[queues.root]").refuse_emptied(&load(CAPPED).files_with_settings), Ok(()));
    let mut sources = [Source::new("a", "[queues.root]"), Source::new("b", crate::volcano::TUNED)];
    for _ in 0..2 {
        assert_eq!(
            Config::from_sources(&sources, &registry()).unwrap().config,
            config(crate::volcano::TUNED)
        );
        sources.reverse();
    }
}

#[test]
fn the_limits_that_are_gone_are_listed_and_those_that_have_changed_are_not() {
    let before = config(
        "[queues.a]
         max = { cpu = 2, memory = '1Gi' }
         namespaces = ['shop']
         limits = [{ users = ['ada', 'bob'], max-applications = 3 }]
         template.max = { cpu = 1 }
         [partitions.fast.queues.b]
         max-applications = 5",
    );
    let after = config("[queues.a]\nmax = { cpu = 9 }\nlimits = [{ users = ['bob'], max-applications = 4 }]");
    assert_eq!(
        after.limits_removed_since(&before),
        [
            "queues made below root.a: max of 1 cpu",
            "root.a: max of 1Gi memory",
            "root.a: the list under namespaces",
            "root.a, for the user ada: max-applications of 3",
            "root.b in fast: max-applications of 5",
        ]
    );
    assert_eq!(before.limits_removed_since(&after), [""; 0]);
}
