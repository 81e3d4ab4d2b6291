use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Map, Value};

use super::*;

/// Draws on every range where escaping or ordering changes.
fn text() -> impl Strategy<Value = String> {
    "[\\x00-\\x22$a-c\\\\/\\x7f\u{e9}\u{2028}\u{d7ff}\u{e000}\u{ffff}\u{10000}\u{10ffff}]{0,3}"
}

fn members(values: impl Strategy<Value = Value>) -> impl Strategy<Value = Map<String, Value>> {
    prop::collection::vec((text(), values), 0..8).prop_map(Map::from_iter)
}

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (-INTEGER_MAX..=INTEGER_MAX).prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 32, 8, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            members(inner).prop_map(Value::from)
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn canonical_form_is_rfc_8785(mut map in members(value()), removed in text(), added in text()) {
        let wire = serde_json::to_vec_pretty(&map).unwrap();
        let object = Object::parse(&wire).unwrap();
        prop_assert_eq!(object.to_canonical(), serde_json_canonicalizer::to_vec(&map).unwrap());

        map.remove(&removed);
        map.insert(added.clone(), true.into());
        let expected = serde_json_canonicalizer::to_vec(&map).unwrap();
        prop_assert_eq!(&object.to_canonical_spliced((&added, &true.into()), &[&removed]), &expected);

        let mut edited = object;
        edited.remove(&removed);
        prop_assert_eq!(edited.with(added, true).to_canonical(), expected);
    }
}

#[test]
fn what_lenient_parsers_accept_is_refused() {
    let numbers = ["-0", "1.0", "1e2", "01", "9007199254740992", "-9007199254740992", "18446744073709551616"];
    let others = [r#"{"a":1,"b":2,"\u0061":1}"#, r#"[{"a":1,"a":1}]"#, r#""\ud800""#, r#"{"\udc00":1}"#, "{} {}", ""];
    for text in numbers.into_iter().chain(others) {
        assert!(Json::parse(text).is_err(), "{text}");
    }
    assert!(Object::parse(b"{\"a\":\"\xff\"}").is_err());
}

#[test]
fn depth_counts_nodes_from_a_root_at_zero() {
    let nested = |levels, core| format!(r#"{}{core}{}"#, r#"{"a":"#.repeat(levels), "}".repeat(levels));
    for core in ["0", "[]", "{}"] {
        assert_eq!(Object::parse(nested(DEPTH_MAX, core).as_bytes()).unwrap().height(), DEPTH_MAX);
        assert!(Json::parse(&nested(DEPTH_MAX + 1, core)).is_err());
    }
}
