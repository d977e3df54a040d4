use bayplan_config::{Config, Source};
use serde_json::json;

use crate::{assert_errors, config, imported, read, registry};

const NATIVE: &str = "parallelism = 4\npack-gpus = false\nreservations.enabled = false\ngangs.from-owners = false\n[profiles.a]\ndisable = [\"NodePorts\"]\n";
const BODY: &str = "parallelism: 4\nprofiles:\n- schedulerName: a\n  plugins:\n    multiPoint:\n      disabled:\n      - name: NodePorts\n";

fn manifest(text: &str) -> String {
    let head = "kind: ServiceAccount\n---\nkind: ConfigMap\ndata:\n  notes: 'a: ['\n  scheduler.yaml: |\n";
    text.lines().fold(head.to_owned(), |manifest, line| manifest + "    " + line + "\n")
}

#[test]
fn every_format_and_wrapping_gives_the_same_configuration() {
    let as_json = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", "parallelism": 4,
        "profiles": [{"schedulerName": "a", "plugins": {"multiPoint": {"disabled": [{"name": "NodePorts"}]}}}],
    });
    for text in [
        imported(BODY),
        format!("---\n# empty\n---\n{}---\n...\n", imported(BODY)),
        as_json.to_string(),
        format!("{as_json:#}").replace("  ", "\t"),
        manifest(&imported(BODY)),
        json!({"kind": "List", "items": [{"kind": "ConfigMap", "data": {"c": imported(BODY)}}]}).to_string(),
        json!({"kind": "ConfigMap", "data": {"bayplan.toml": NATIVE}}).to_string(),
    ] {
        assert_eq!(config(text.as_str()), config(NATIVE), "{text}");
    }
}

#[test]
fn files_saved_on_windows_read_like_clean_ones() {
    let files = [NATIVE.to_owned(), imported(BODY), manifest(&imported(BODY))];
    for clean in files {
        let text = format!("\u{feff}# größe = 1: ü\n{clean}").replace('\n', "\r\n");
        let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
        for bytes in [text.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            assert_eq!(config(bytes), config(NATIVE));
        }
    }
}

#[test]
fn a_mistake_inside_a_config_map_has_the_line_of_the_file() {
    assert_errors(manifest(&imported("paralelism: 4")), &["f:9: paralelism: unknown key"]);
    assert_errors(
        manifest(&format!("\n\n{}", imported("paralelism: 4"))),
        &["f:11: paralelism: unknown key"],
    );
}

#[test]
fn several_files_add_up_but_may_not_repeat_each_other() {
    let load = |second: &str| {
        Config::from_sources(
            &[Source::new("a.toml", NATIVE), Source::new("b.yaml", imported(second))],
            &registry(),
        )
    };
    let merged = load("podMaxBackoffSeconds: 60\nprofiles: [{schedulerName: b}]").unwrap().config;
    assert_eq!(merged, config(format!("max-backoff = '1m'\n{NATIVE}[profiles.b]")));
    assert_eq!(
        load(BODY).unwrap_err().to_string(),
        "b.yaml:3: parallelism: this is already set at a.toml:1; remove one\n\
         b.yaml:5: profiles[0].schedulerName: the profile \"a\" is already given at a.toml:5; rename or remove one"
    );
}

#[test]
fn a_missing_file_is_reported_with_the_mistakes_of_the_others() {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["a.toml", "b.toml"].map(|name| folder.path().join(name));
    std::fs::write(&paths[1], "parallelism = 0").unwrap();
    let errors = Config::load(&paths, &registry()).unwrap_err().diagnostics().to_vec();
    let places: Vec<_> =
        errors.iter().map(|error| (error.place.file.to_path_buf(), error.place.line)).collect();
    assert_eq!(places, [(paths[0].clone(), None), (paths[1].clone(), Some(1))]);
}

#[test]
fn a_preset_needs_its_plugin() {
    assert_errors(
        "preset = 'gpu'",
        &["f:1: preset: this needs the plugin GpuPacking, which this program lacks"],
    );
    assert_errors("preset = 'gpus'", &["f:1: preset: "]);
}

#[test]
fn a_file_that_is_no_configuration_is_refused() {
    assert_errors("kind: Pod", &["f:1: this Pod holds no scheduler configuration"]);
    assert_errors(manifest("hello"), &["f:3: this ConfigMap holds no scheduler configuration"]);
    assert_errors("parallelism: 4", &["f:1: this is not native TOML, nor has it YuniKorn's `partitions`"]);
    assert_errors("a = 1\nb = \n", &["f:2: not valid TOML"]);
    assert_errors(imported("profiles: [\n}"), &["f:3: not valid YAML"]);
    assert_errors(b"a = 1\n# \xFC", &["f:2: this is not UTF-8 text"]);
    assert_errors(b"a\0=\x001\0", &["f:1: this is not UTF-8 text"]);
}

#[test]
fn a_no_break_space_in_place_of_any_space_is_harmless_or_named_with_its_line() {
    let queues = include_str!("queues.yaml");
    let json = json!({"actions": "allocate", "tiers": [{"plugins": [{"name": "drf"}]}]});
    let files = [queues, crate::volcano::TUNED, &imported(BODY), &format!("{json:#}"), NATIVE];
    let wrapped =
        [manifest(&imported(BODY)), config(queues).to_toml(), format!("{NATIVE}enable = [] # none\n")];
    for clean in files.into_iter().chain(wrapped.iter().map(String::as_str)) {
        let without_prose = |text: &str| -> Vec<String> {
            config(text)
                .to_toml()
                .lines()
                .filter(|line| !line.starts_with("description"))
                .map(Into::into)
                .collect()
        };
        let expected = without_prose(clean);
        let spaces = clean.match_indices(' ').map(|(at, _)| at..at + 1);
        for range in spaces.chain(clean.match_indices('\n').map(|(at, _)| at..at)) {
            let (mut text, line) = (clean.to_owned(), clean[..range.start].split('\n').count());
            text.replace_range(range, "\u{a0}");
            match read(text.as_str()) {
                Ok(_) => assert_eq!(without_prose(&text), expected, "line {line} of\n{text}"),
                Err(error) => {
                    let named = format!("f:{line}: this line has a no-break space (U+00A0)");
                    assert!(error.to_string().contains(&named), "line {line}: {error}\n{text}");
                }
            }
        }
    }
}

#[test]
fn a_no_break_space_in_a_comment_or_a_description_is_neither_refused_nor_blamed() {
    let text = "# a\u{a0}: b\n[[queues.q.limits]]\ndescription = \"GPU\u{a0}: 2\"\nusers = ['*']\nmax-applications = 2\n";
    assert!(config(text).to_toml().contains("GPU\u{a0}: 2"));
    assert_errors(format!("{text}b = \n"), &["f:6: not valid TOML"]);
}

#[test]
fn damage_anywhere_in_a_file_causes_no_panic_and_every_error_has_a_line() {
    let mut random = fastrand::Rng::with_seed(1);
    let files = [include_str!("written_out.yaml"), include_str!("queues.yaml"), crate::volcano::TUNED];
    for clean in files.into_iter().flat_map(|yaml| [yaml.to_owned(), config(yaml).to_toml()]) {
        for _ in 0..200 {
            let mut text: Vec<_> = clean.chars().collect();
            let at = random.usize(..text.len() - 8);
            text.splice(
                at..at + random.usize(..8),
                random.choice("é\"'[]{}:=,-.&*# \n0".chars().collect::<Vec<_>>()),
            );
            if let Err(errors) = read(String::from_iter(text)) {
                assert!(errors.diagnostics().iter().all(|error| error.place.line.is_some()), "{errors}");
            }
        }
    }
}
