//! The CEL of device selectors.

use crate::devices::{host, run_under, wanting};
use crate::why;

/// `Ok` with whether a device matches, or what the pod is told.
fn judge(expression: &str) -> Result<bool, String> {
    let attributes = "model: {string: H100}, cores: {int: 132}, ecc: {bool: true}, driverVersion: {version: 12.4.1}, \
                      links: {strings: [nvlink, pcie]}, other.example.com/family: {string: hopper}";
    let slice = host(
        "n1",
        &format!(
            "devices: [{{name: x, attributes: {{{attributes}}}, capacity: {{memory: {{value: 80Gi}}}}}}]"
        ),
    );
    let expression = expression.replace("OWN", "device.attributes['gpu.example.com']");
    let report = run_under(
        "",
        &[
            slice,
            wanting("a", &format!("selectors: [{{cel: {{expression: {}}}}}]", serde_json::json!(expression))),
        ],
    );
    match why(&report, "a") {
        "" => Ok(true),
        message if message.contains("1 cannot allocate all claims.") => Ok(false),
        message => Err(message.to_owned()),
    }
}

#[test]
fn the_dialect_is_kubernetes_own() {
    for expression in [
        "OWN.model == 'H100' && OWN.cores > 100 && OWN.ecc && OWN['model'] in ['A100', 'H100']",
        "device.attributes['other.example.com'].family == 'hopper' && !device.allowMultipleAllocations",
        "device.capacity['gpu.example.com'].memory.compareTo(quantity('40Gi')) >= 0",
        "device.capacity['gpu.example.com'].memory.isLessThan(quantity('0.1Ti'))",
        "device.capacity['gpu.example.com'].memory == quantity('81920Mi')",
        "OWN.driverVersion.isGreaterThan(semver('12.3.9')) && OWN.driverVersion.major() == 12",
        "has(OWN.model) && !has(OWN.missing) && !has(device.attributes['unknown.example.com'].model)",
        "size(device.attributes['unknown.example.com']) == 0 && 'model' in OWN && 'gpu.example.com' in device.attributes",
        "OWN.?missing.orValue('none') == 'none' && OWN.?model.orValue('') == 'H100' && !OWN.?missing.hasValue()",
        "cel.bind(own, OWN, own.ecc && own.cores == 132)",
        "matches(OWN.model, '^H') && OWN.model.find('[0-9]+') == '100' && OWN.model.find('x') == ''",
        "OWN.model.findAll('[0-9]') == ['1', '0', '0'] && OWN.model.findAll('[0-9]', 1) == ['1']",
        "OWN.model.lowerAscii().matches('^h[0-9]+$') && OWN.model.startsWith('H')",
        "OWN.links.includes('nvlink') && OWN.model.includes('H100') && sets.contains(OWN.links, ['pcie'])",
        "OWN.exists(key, key == 'ecc') && [1, 2, 3].map(n, n * 2).all(n, n % 2 == 0)",
        "OWN.missing == 1 || true",
        "// a comment\r\nOWN.ecc",
    ] {
        assert_eq!(judge(expression), Ok(true), "{expression}");
        assert_eq!(judge(&format!("!({expression}\n)")), Ok(false), "{expression}");
    }
}

#[test]
fn a_long_list_of_alternatives_is_no_burden() {
    let models: Vec<_> = (0..150).map(|number| format!("OWN.model == 'H{number}'")).collect();
    assert_eq!(judge(&models.join(" || ")), Ok(true));
}

#[test]
fn what_is_wrong_is_said_on_the_pod() {
    let loops = (0..8)
        .fold("true".to_owned(), |inner, number| format!("[1,2,3,4,5,6,7,8,9,10].all(v{number}, {inner})"));
    let doubling = (0..15).rev().fold("size(s15) > 0".to_owned(), |inner, number| {
        format!("cel.bind(s{}, s{number} + s{number}, {inner})", number + 1)
    });
    for (expression, expected) in [
        ("OWN.missing == 1", "a selector fails on some devices: no such key: missing; guard it with has()"),
        ("OWN.cores", "it gives a value of type int, not true or false"),
        ("OWN.model ==", "exactly.selectors[0] is not valid: 1:"),
        ("", "exactly.selectors[0] is not valid"),
        ("nonsense(1)", "nonsense"),
        ("1 / 0 == 1", "a selector fails"),
        ("Message{field: 1} == 1", "it has a message"),
        ("size(lists.range(2000000000)) > 0", "lists.range"),
        (&loops, "it exceeds the cost limit"),
        ("OWN.model.matches('(')", "a selector fails"),
        (
            &format!(
                "[{}].exists(own, OWN.model.matches('(a{{1000}}){{1000}}') && false)",
                ["1"; 500].join(",")
            ),
            "cost limit",
        ),
        (&format!("({loops}) || true"), "it exceeds the cost limit"),
        (&format!("cel.bind(s0, 'a long piece of text', {doubling})"), "it exceeds the cost limit"),
        (&format!("{}1 > 0", "1+".repeat(5000)), "nested more than"),
        (&format!("{}true{}", "(".repeat(5000), ")".repeat(5000)), "is not valid"),
        (&format!("device{}", ".a".repeat(5000)), "nested more than"),
        (&"x".repeat(20_000), "longer than 10240 bytes"),
    ] {
        let message = judge(expression).unwrap_err();
        assert!(message.contains(expected), "{expression:.60}: {message:.300}");
    }
}

#[test]
fn devices_are_told_apart_by_whatever_an_expression_reads() {
    let slice = host(
        "n1",
        "devices: [{name: x, attributes: {id: {int: 1}}}, {name: 'y', attributes: {id: {int: 2}}}]",
    );
    for expression in [
        "device.attributes['gpu.example.com'].id == 2",
        "device.attributes['gpu.example.com']['i' + 'd'] == 2",
        "cel.bind(d, device, d.attributes['gpu.example.com'].id == 2)",
        "device.attributes.exists(domain, device.attributes[domain].exists(key, device.attributes[domain][key] == 2))",
    ] {
        let report = run_under(
            "",
            &[
                slice.clone(),
                wanting("a", &format!("selectors: [{{cel: {{expression: \"{expression}\"}}}}]")),
            ],
        );
        assert_eq!(report.pods[0].devices, ["y"], "{expression}");
    }
}

#[test]
fn a_long_list_is_affordable_on_any_number_of_devices() {
    let id = |number: usize| format!("{number:036}");
    let devices: Vec<_> = (0..800)
        .map(|number| format!("{{name: d{number}, attributes: {{uuid: {{string: '{}'}}}}}}", id(number)))
        .collect();
    let wanted: Vec<_> = (799..1000).map(|number| format!("'{}'", id(number))).collect();
    let selector = format!(
        "selectors: [{{cel: {{expression: \"device.attributes['gpu.example.com'].uuid in [{}]\"}}}}]",
        wanted.join(",")
    );
    let report =
        run_under("", &[host("n1", &format!("devices: [{}]", devices.join(", "))), wanting("a", &selector)]);
    assert_eq!(report.pods[0].devices, ["d799"]);
}
