use std::collections::BTreeMap;

use bayplan_resources::{ParseQuantityError, Quantity, ResourceName};

use crate::quantity;

#[test]
fn every_form_of_the_grammar_prints_canonically() {
    for (text, canonical) in [
        ("0", "0"),
        ("-0.0Gi", "0"),
        ("+007", "7"),
        (".5", "500m"),
        ("5.", "5"),
        ("1.G", "1G"),
        ("-1.5", "-1500m"),
        ("1000", "1k"),
        ("1024", "1024"),
        ("1.2345", "1234500u"),
        ("3n", "3n"),
        ("2000u", "2m"),
        ("0.1M", "100k"),
        ("1T", "1T"),
        ("1000T", "1P"),
        ("50E", "50E"),
        ("1000E", "1e21"),
        ("12e6", "12e6"),
        ("1E3", "1e3"),
        ("1e+4", "10e3"),
        ("1.5e-2", "15e-3"),
        ("5e0", "5"),
        ("1024Ki", "1Mi"),
        ("1.5Gi", "1536Mi"),
        ("1000Ki", "1000Ki"),
        ("0.5Ki", "512"),
        ("1.1Ki", "1126400m"),
        (".5Ti", "512Gi"),
        ("1Pi", "1Pi"),
        ("-7Ei", "-7Ei"),
    ] {
        assert_eq!(quantity(text).to_string(), canonical, "{text}");
    }
}

#[test]
fn what_is_finer_than_a_nano_rounds_away_from_zero() {
    assert_eq!(quantity("0.1n"), quantity("1n"));
    assert_eq!(quantity("-1.0000000001"), quantity("-1000000001n"));
    assert_eq!(quantity("0.000000000001Ki"), quantity("2n"));
    // Exactly 2^-60, whose every digit counts.
    let tiny = "0.000000000000000000867361737988403547205962240695953369140625";
    assert_eq!(quantity(&format!("{tiny}Ei")), quantity("1"));
    assert_eq!(quantity(&format!("{tiny}001Ei")), quantity("1000000001n"));
}

#[test]
fn absurd_digits_and_exponents_clamp_or_cancel() {
    let zeros = "0".repeat(100_000);
    assert_eq!(quantity(&"9".repeat(100_000)), Quantity::MAX);
    assert_eq!(quantity(&format!("1{zeros}e-100000")), quantity("1"));
    assert_eq!(quantity(&format!("0.{zeros}1e100001")), quantity("1"));
    assert_eq!(quantity(&format!("{zeros}1.{zeros}")), quantity("1"));
    assert_eq!(quantity(&format!("1e1{zeros}")), Quantity::MAX);
    assert_eq!(quantity(&format!("1e-1{zeros}")), quantity("1n"));
    assert_eq!(quantity(&format!("0e1{zeros}")), Quantity::ZERO);
    assert_eq!(quantity("-1e99"), quantity("-1e24"));
    assert_eq!(Quantity::MAX + Quantity::MAX, quantity("1e24"));
}

#[test]
fn a_binary_suffix_stops_where_kubernetes_stops() {
    assert_eq!(quantity("8Ei").to_string(), i64::MAX.to_string());
    assert_eq!(quantity("-100Ei").to_string(), (-i64::MAX).to_string());
    assert_eq!((quantity("4Ei") + quantity("4Ei")).to_string(), (1_u64 << 63).to_string());
}

#[test]
fn malformed_text_is_refused() {
    for text in ["", "+", ".", "-.", "Gi", "e3", " 1", "--1", "one", "٣"] {
        assert!(matches!(text.parse::<Quantity>(), Err(ParseQuantityError::NoNumber { .. })), "{text}");
    }
    let overflow_then_junk = format!("1e{}x", "9".repeat(30));
    for text in [
        "1 ",
        "1K",
        "1ki",
        "1i",
        "1.1.1",
        "1e",
        "1e+",
        "1e1.5",
        "1e3m",
        "1e+-3",
        "0x10",
        "1µ",
        &overflow_then_junk,
    ] {
        assert!(matches!(text.parse::<Quantity>(), Err(ParseQuantityError::UnknownSuffix { .. })), "{text}");
    }
}

#[test]
fn errors_suggest_the_suffix_and_stay_short() {
    let error = |text: &str| text.parse::<Quantity>().unwrap_err().to_string();
    assert_eq!(error("4GiB"), r#""4GiB" is not a quantity: "GiB" is not a suffix; did you mean "Gi"?"#);
    assert!(error("512mb").ends_with(r#"did you mean "M"?"#));
    assert!(error("500 m").ends_with("or an exponent such as e3"));
    assert!(error(&"é".repeat(10_000)).len() < 200);
}

#[test]
fn sums_are_exact_and_round_up_once() {
    let twice = |text| [quantity(text); 2].into_iter().sum::<Quantity>();
    assert_eq!(twice("0.0004").units(&ResourceName::CPU), Ok(1));
    assert_eq!(twice("1500m").units(&ResourceName::MEMORY), Ok(3));
    assert_eq!(twice("512Mi").to_string(), "1Gi");
    assert_eq!(quantity("1E").units(&ResourceName::CPU), Ok(10_u128.pow(21)));
}

#[test]
fn a_negative_quantity_is_no_count() {
    assert!(quantity("-1n").is_negative() && !quantity("-0").is_negative());
    let error = quantity("-1n").units(&ResourceName::CPU).unwrap_err();
    assert_eq!(error.to_string(), "cpu is -1n, but must be zero or more");
}

#[test]
fn serde_reads_text_and_bare_numbers_and_writes_text() {
    let json = r#"{"a/b": -2, "pods": 110, "memory": " 1.5Gi ", "cpu": 0.1, "c/d": 1e300}"#;
    let read: BTreeMap<ResourceName, Quantity> = serde_json::from_str(json).unwrap();
    let written = serde_json::to_string(&read).unwrap();
    assert_eq!(written, r#"{"cpu":"100m","memory":"1536Mi","pods":"110","a/b":"-2","c/d":"1e24"}"#);
    for bad in ["true", "null", "[]", r#""1GB""#] {
        assert!(
            serde_json::from_str::<Quantity>(bad).unwrap_err().to_string().contains("a quantity"),
            "{bad}"
        );
    }
}
