//! What YuniKorn refuses. Each case has one mistake, beside the nearest file that has none.

use crate::read;

/// In `partition`, `<good|bad>` marks the difference. `cause` is in the one error.
#[track_caller]
fn check(partition: &str, cause: &str) {
    let (head, rest) = partition.split_once('<').unwrap();
    let (choice, tail) = rest.split_once('>').unwrap();
    let [good, bad] = <[_; 2]>::from(choice.split_once('|').unwrap())
        .map(|middle| format!("partitions: [{{{head}{middle}{tail}}}]"));
    read(good.as_str()).unwrap_or_else(|error| panic!("{good}\n{error}"));
    let error = read(bad.as_str()).expect_err(&bad);
    assert!(error.diagnostics().len() == 1 && error.to_string().contains(cause), "{bad}\n{error}");
}

#[test]
fn partitions_and_root() {
    check("name: a, queues: []}, {name: <b|A>, queues: []", "the partition \"A\" is already given");
    check("name: a<, queues: []|>", "queues is missing");
    check("queues: [{name: <root|Root>}]", "expected root, in lower case");
    check("queues: [{name: <a|root>, resources: {max: {vcore: 1}}}]", "root has all that the nodes offer");
    check("queues: [], nodesortpolicy: {type: <fair|Fair>}", "did you mean fair?");
    check("queues: [], nodesortpolicy: {resourceweights: {vcore: <0|-0.5>}}", "not negative");
}

#[test]
fn names_and_access_lists() {
    check("queues: [{name: <a-b|a.b>, queues: [{name: c}]}]", "has '.' in a name");
    check("queues: [{name: a}, {name: <b|A>}]", "the queue root.a is already given");
    check("queues: [{name: a, <submitacl|submitACL>: ada}]", "unknown key; did you mean submitacl?");
    check("queues: [{name: a, adminacl: 'ada< |  >staff'}]", "expected users, one space and groups");
}

#[test]
fn resources_and_application_caps() {
    let [max, guaranteed] = ["max", "guaranteed"]
        .map(|key| move |cores: &str| format!("resources: {{{key}: {{vcore: {cores}}}}}"));
    check(
        "queues: [{name: a, resources: {max: {vcore: 2}, guaranteed: {vcore: <2|3>}}}]",
        "the max of root.a",
    );
    let below = |outer: String, inner: String| {
        format!("queues: [{{name: a, {outer}, queues: [{{name: b, queues: [{inner}]}}]}}]")
    };
    check(&below(max("2"), format!("{{name: c, {}}}", max("<2|3>"))), "the max of a queue above it");
    let pair = format!("{{name: c, {}}}, {{name: d, {}}}", guaranteed("1"), guaranteed("<1|2>"));
    check(
        &below(guaranteed("2"), pair.clone()),
        "below root.a add up to more than its guaranteed (cpu: 3 against 2)",
    );
    check(&format!("queues: [{{name: a, {}, queues: [{pair}]}}]", max("2")), "add up to more than its max");
    for cap in ["<2|3>", "<1|0>"] {
        let queues = format!(
            "queues: [{{name: a, maxapplications: 2, queues: [{{name: b, maxapplications: {cap}}}]}}]"
        );
        check(&queues, "root.a allows 2 applications");
    }
}

#[test]
fn limits_within_a_queue() {
    let check = |limits: &str, cause| {
        check(
            &format!(
                "queues: [{{name: a, maxapplications: 5, resources: {{max: {{vcore: 5}}}}, limits: [{limits}]}}]"
            ),
            cause,
        );
    };
    check("{users: [<ada|>], maxapplications: 1}", "applies to nobody");
    check("{users: [ada], maxapplications: <1|0>}", "limits nothing");
    check("{users: [ada], maxresources: {vcore: <1|0>}}", "must be above zero");
    check("{users: [<ada$|1ada>], maxapplications: 1}", "a name that starts with a letter");
    check("{users: [ada], maxapplications: <5|6>}", "more than the 5 that root.a allows");
    check("{users: [ada], maxresources: {vcore: <5|6>}}", "more than the max of root.a");
    check(
        "{users: [ada], maxapplications: 1}, {<groups|users>: [ada], maxapplications: 1}",
        "already has a limit",
    );
    check("{users: [<ada, '*'|'*', ada>], maxapplications: 1}", "user ada comes after user *");
    check("{groups: [<staff, |>'*'], maxapplications: 1}", "list a group before it");
}

#[test]
fn limits_along_a_path() {
    let check = |outer: &str, inner: &str, cause| {
        check(
            &format!("limits: [{outer}], queues: [{{name: a, queues: [{{name: b, limits: [{inner}]}}]}}]"),
            cause,
        );
    };
    let cores = |who: &str, cores: &str| format!("{{users: [{who}], maxresources: {{vcore: {cores}}}}}");
    check(&cores("ada", "2"), &cores("ada", "<2|3>"), "more than user ada may have in root");
    check(
        &format!("{}, {}", cores("ada", "3"), cores("'*'", "2")),
        &cores("<ada|bo>", "3"),
        "user * may have",
    );
    for cap in ["<2|3>", "<2|0>"] {
        let inner = format!("{{groups: [g], maxresources: {{vcore: 1}}, maxapplications: {cap}}}");
        check("{groups: [g], maxapplications: 2}", &inner, "group g may have 2 applications in root");
    }
    let both = format!(
        "limits: [{}], queues: [{{name: root, limits: [{}]}}]",
        cores("ada", "1"),
        cores("ada", "<1|2>")
    );
    self::check(&both, "root has other ones");
}

#[test]
fn placement_rules() {
    let check = |rule: &str, cause| {
        let queues = "[{name: leaf}, {name: open, parent: true}, {name: implied, queues: [{name: x}]}]";
        check(&format!("queues: {queues}, placementrules: [{rule}]"), cause);
    };
    check("{name: <USER|users>}", "unknown rule; did you mean user?");
    check("{name: tag, value: <namespace|''>}", "a tag rule needs a value");
    check("{name: user, filter: {type: <allow|permit>}}", "expected allow or deny");
    check("{name: user, filter: {users: ['<a*|a(>']}}", "is not a regular expression");
    check("{name: user, filter: {groups: ['<ab|a b>']}}", "expected a regular expression, or a name");
    check(
        "{name: fixed, value: <|root.>x, parent: {name: fixed, value: implied}}",
        "a full path cannot have a parent",
    );
    check("{name: fixed, value: new, create: <true|false>}", "root.new does not exist");
    check("{name: fixed, value: <open|leaf>.new, create: true}", "cannot be made below the leaf root.leaf");
    check("{name: user, parent: {name: fixed, value: <open|implied>}}", "set parent to true");
    check("{name: fixed, value: <leaf|open>}", "root.open is a parent");
}
