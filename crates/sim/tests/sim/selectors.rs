//! The CEL of device selectors.

use bayplan_scheduler::WaitReason;

use crate::devices::{host, run_under, wanting};
use crate::why;

/// `Ok` with whether a device matches, or what the pod is told.
fn judge(expression: &str) -> Result<bool, String> {
    let attributes = "model: {string: H100}, cores: {int: 132}, ecc: {bool: true}, driverVersion: {version: 12.4.1}, \
                      links: {strings: [nvlink, pcie]}, firmware: {version: 1.0.0+b}, \
                      other.example.com/family: {string: hopper}";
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
        message => {
            assert_eq!(report.pods[0].reason, Some(WaitReason::Unsupported), "{message}");
            Err(message.to_owned())
        }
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
        "cidr('10.0.0.0/8').containsIP('10.1.2.3') && cidr('10.0.0.0/8').containsIP(ip('10.1.2.3')) && !isIP('x')",
        "ip('::1').isLoopback() && ip.isCanonical('::1') && string(cidr('10.1.0.0/8').masked().ip()) == '10.0.0.0'",
        "url('https://me@[::1]:443').getHost() == '[::1]:443' && url('https://[::1]:443').getHostname() == '::1'",
        "url('https://a.b:443').getPort() == '443' && url('https://a.b').getEscapedPath() == '' && !isURL('../x')",
        "url('/a b?k=1&k=%32#f').getEscapedPath() == '/a%20b' && url('/?k=1&k=%32').getQuery() == {'k': ['1', '2']}",
        "url('http://localhost').getScheme() == 'http' && url('/a').getScheme() == '' && !isURL('https://a:b:c/')",
        "!format.dns1123Label().validate('a-b').hasValue() && format.named('uuid').value().validate('x').hasValue()",
        "!format.named('nonsense').hasValue() && format.named('uri').hasValue()",
        "'%s has %d, %.1f'.format([OWN.model, OWN.cores, 1.25]) == 'H100 has 132, 1.2' && strings.quote('a').size() == 3",
        "OWN.exists(key, value, key == 'cores' && value == 132) && OWN.links.all(index, link, index < 2)",
        "OWN.exists(key, value, value.startsWith('H')) && !OWN.all(key, OWN[key].startsWith('x'))",
        "OWN.links.existsOne(index, link, link == 'pcie') && OWN.links.exists_one(link, link == 'pcie')",
        "[5, 6].transformList(i, v, i + v) == [5, 7] && [5, 6].transformMap(i, v, v > 5, v * 2) == {1: 12}",
        "{'a': 1}.transformMapEntry(k, v, {v: k}) == {1: 'a'} && {'c': 0, 'a': 0, 'b': 0}.map(k, k) == ['a', 'b', 'c']",
        "OWN.links.sortBy(link, size(link)) == ['pcie', 'nvlink'] && [2, 1].sort().reverse() == [2, 1]",
        "3 in lists.range(4) && [[1], [1, 2]].flatten().distinct().slice(0, 2).sum() == 3 && [1, 2].isSorted()",
        "[1, 3].max() == 3 && [1, 3].indexOf(3) == 1 && [1, 3].last().value() == 3 && 'a,b'.split(',').join('') == 'ab'",
        "type(OWN.cores) == int && type(OWN.model) != int && type(OWN.links) == list && type(int) == type",
        "type(ip('::1')) == net.IP && type(duration('1s')) == google.protobuf.Duration && type(null) == null_type",
        "OWN.?cores.optMap(n, n + 1).value() == 133 && !OWN.?missing.optFlatMap(n, optional.of(n)).hasValue()",
        "device.attributes[?'gpu.example.com'].model.orValue('') == 'H100' && [?OWN.?missing, 1] == [1]",
        "optional.unwrap([optional.of(1), optional.none()]) == [1] && [optional.of(1)].unwrapOpt() == [1]",
        "dyn(1) < 1.5 && 2u > 1 && bool('true') && string(OWN.ecc) == 'true' && int('12') == 12 && double(1) == 1.0",
        "timestamp('2026-01-01T10:00:00+02:00').getHours() == 8 && int(timestamp('1970-01-01T00:01:00Z')) == 60",
        "timestamp('2026-01-01T10:00:00Z').getHours('-03:00') == 7 && duration('2h').getHours() == 2",
        "isSemver('v1.2', true) && semver('v1.2', true) == semver('1.2.0') && quantity('1k').add(1).asInteger() == 1001",
        "// a comment\r\nOWN.ecc",
        "!!OWN.ecc && ! // it's odd\n !!false && --OWN.cores == 132 && 1--1 == 2 && (1)---1 == 0 && true != !!false",
        r#"size('!!\'--') == 5 && '!!' != '  ' && r'\' != '--' && """--""" != '  ' && !!true"#,
        "OWN.?model == optional.of('H100') && OWN.?missing == optional.none() && !(OWN.?missing != optional.none())",
        "OWN.cores == 132.0 && OWN.cores == 132u && OWN.cores in [132.0] && OWN.cores != '132' && !(1 in {2: 1})",
        "OWN.driverVersion == semver('12.4.1+a') && OWN.firmware.compareTo(semver('1.0.0')) == 0",
        "size('é') == 1 && 'éa'.size() == 2 && size(b'é') == 2 && string(duration('90s')) == '90s'",
        "cel.bind(missing, OWN.missing, !has(OWN.missing) || missing == 1)",
        "cel.bind(all, device.attributes, !has(all['unknown.example.com'].x) && all['gpu.example.com'].ecc)",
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
fn nested_double_negations_are_parsed_once() {
    assert_eq!(judge(&format!("{}true{}", "!!(".repeat(40), ")".repeat(40))), Ok(true));
    assert_eq!(judge(&format!("{}1{} == 1", "--(".repeat(40), ")".repeat(40))), Ok(true));
}

#[test]
fn what_is_wrong_is_said_on_the_pod() {
    let loops = (0..8)
        .fold("true".to_owned(), |inner, number| format!("[1,2,3,4,5,6,7,8,9,10].all(v{number}, {inner})"));
    let doubling = (0..15).rev().fold("size(s15) > 0".to_owned(), |inner, number| {
        format!("cel.bind(s{}, s{number} + s{number}, {inner})", number + 1)
    });
    for (expression, expected) in [
        (
            "OWN.missing == 1",
            "cannot be run, and no device matches: no such key: missing; guard it with has()",
        ),
        ("cel.bind(x, OWN.missing, x == 1)", "no such key: missing"),
        ("size(OWN.missing) == 1", "no such key: missing"),
        ("OWN.cores", "it gives a value of type int, not true or false"),
        ("OWN.model ==", "exactly.selectors[0] is not valid: 1:46: it ends too early"),
        ("", "exactly.selectors[0] is not valid"),
        ("nonsense(1)", "it uses nonsense, which Kubernetes' CEL does not have"),
        ("devcie.driver == 'x'", "is not valid: it uses devcie.driver, which"),
        ("OWN.links + 1 == 2", "wrong type"),
        ("int(OWN.links) == 2", "int() cannot convert a value of that type"),
        ("OWN.links.transformList(1, v, v) == []", "takes the names of its variables"),
        ("'%.70000f'.format([1.0]) == ''", "a precision is above 100"),
        ("timestamp('2026-01-01T10:00:00Z').getHours('Europe/Paris') == 1", "write UTC or an offset"),
        ("1 / 0 == 1", "it divides by zero"),
        ("Message{field: 1} == 1", "it has a message"),
        ("size(lists.range(2000000000)) > 0", "it exceeds the cost limit"),
        (&loops, "it exceeds the cost limit"),
        ("OWN.model.matches('(')", "matches() fails"),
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

#[test]
fn a_selector_that_fails_on_some_devices_only_leaves_the_pod_unschedulable() {
    let slice = host("n1", "devices: [{name: x}, {name: z, attributes: {id: {int: 2}}}]");
    let selector = "selectors: [{cel: {expression: \"device.attributes['gpu.example.com'].id == 2\"}}]";
    let report = run_under("", &[slice, wanting("a", selector), wanting("b", selector)]);
    assert_eq!(report.pods[0].devices, ["z"]);
    assert_eq!(report.pods[1].reason, Some(WaitReason::Unschedulable));
    assert!(why(&report, "b").contains("a selector fails on some devices: no such key: id"));
}
