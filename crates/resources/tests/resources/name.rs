use bayplan_resources::ResourceName;

#[test]
fn well_known_names_sort_first_and_the_rest_by_text() {
    let mut names = ["z/a", "pods", "a/z", "ephemeral-storage", "memory", "cpu"].map(ResourceName::new);
    names.sort();
    assert_eq!(
        names.each_ref().map(ResourceName::as_str),
        ["cpu", "memory", "ephemeral-storage", "pods", "a/z", "z/a"]
    );
    assert_eq!(
        names[..4],
        [ResourceName::CPU, ResourceName::MEMORY, ResourceName::EPHEMERAL_STORAGE, ResourceName::PODS]
    );
}

#[test]
fn names_fall_into_the_classes_of_kubernetes() {
    let classes = |text: &str| {
        let name = ResourceName::new(text);
        (name.is_extended(), name.is_huge_pages(), name.is_scalar())
    };
    for extended in [
        "nvidia.com/gpu",
        "nvidia.com/mig-1g.5gb",
        "a/B_c",
        &format!("{}/{}", "a".repeat(244), "b".repeat(63)),
    ] {
        assert_eq!(classes(extended), (true, false, true), "{extended}");
    }
    assert_eq!(classes("hugepages-2Mi"), (false, true, true));
    for native in ["kubernetes.io/batch-cpu", "x.kubernetes.io/y", "attachable-volumes-aws-ebs"] {
        assert_eq!(classes(native), (false, false, true), "{native}");
    }
    let too_long = [format!("{}/b", "a".repeat(245)), format!("a/{}", "b".repeat(64))];
    let others =
        ["cpu", "pods", "gpu", "", "requests.a.com/b", "a/b/c", "/b", "a/", "A.com/b", "a..b/c", "a/b-"];
    for other in others.into_iter().chain(too_long.iter().map(String::as_str)) {
        assert_eq!(classes(other), (false, false, false), "{other}");
    }
}

#[test]
fn values_show_in_the_unit_of_their_resource() {
    for (name, units, text) in [
        ("cpu", 0, "0"),
        ("cpu", 1500, "1500m"),
        ("cpu", 2_000_000, "2000"),
        ("cpu", 10_u128.pow(21), "1E"),
        ("memory", 1023, "1023"),
        ("memory", 1536 << 20, "1536Mi"),
        ("memory", 1000 << 20, "1000Mi"),
        ("memory", 8_000_000_000, "8G"),
        ("memory", 1 << 63, "9223372036854775808"),
        ("hugepages-2Mi", 4 << 20, "4Mi"),
        ("nvidia.com/gpu", 1024, "1024"),
        ("gpu.deviceclass.resource.k8s.io/devices", 300, "300m"),
        ("gpu.deviceclass.resource.k8s.io/devices", 2000, "2"),
    ] {
        assert_eq!(ResourceName::new(name).display(units).to_string(), text);
    }
    assert_eq!(format!("{:>5}", ResourceName::CPU.display(5)), "   5m");
}

#[test]
fn metrics_count_cores_and_bytes() {
    assert_eq!(ResourceName::CPU.to_base_units(1500).to_string(), "1.5");
    assert_eq!(ResourceName::MEMORY.to_base_units(1500).to_string(), "1500");
    assert_eq!(ResourceName::device_class("gpu").to_base_units(1500).to_string(), "1.5");
}

#[test]
fn a_device_class_has_the_name_that_a_quota_gives_it() {
    let name = ResourceName::device_class("gpu.example.com");
    assert_eq!(name, ResourceName::new("gpu.example.com.deviceclass.resource.k8s.io/devices"));
    assert!(name.is_device_class() && !ResourceName::new("nvidia.com/gpu").is_device_class());
    assert_eq!("0.25".parse::<bayplan_resources::Quantity>().unwrap().units(&name), Ok(250));
}

#[test]
fn names_compare_by_their_text_however_many_there_are() {
    let texts: Vec<_> = (0..300).map(|number| format!("example.com/device-{number:03}")).collect();
    let names = || texts.iter().rev().map(|text| ResourceName::new(text));
    let mut sorted: Vec<_> = names().chain(names()).collect();
    sorted.sort();
    sorted.dedup();
    assert!(sorted.iter().map(ResourceName::as_str).eq(&texts));
    assert_eq!(names().chain(names()).collect::<std::collections::HashSet<_>>().len(), texts.len());
}
