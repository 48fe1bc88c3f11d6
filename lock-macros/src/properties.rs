//! Seeded property tests of the parsers, and the duration parser's examples: its own file is
//! compiled into `lock-core` too, so it holds no tests.

use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::template::{self, Part};
use crate::{duration, rate};

const TIME_PIECES: &str =
    "0|1|9|59|1000|999999999999|18446744073709551615|.|..| |-|/|_|ns|µs|ms|s|m|M|h|d|w|y|e|秒";
const TEMPLATE_PIECES: &str = "<|>|<id>|<items[].a>|<id|{|}|#|$|.|:|[]|[|]|(|)|id|items|self|r#|0|1e1|0.0|'|\"|\\|//|/*| |\n|库|\u{301}";

/// Text made of the grammar's own pieces, which gets further into a parser than noise does.
fn text(pieces: &'static str) -> impl Strategy<Value = String> {
    let piece = prop_oneof![
        20 => select(pieces.split('|').collect::<Vec<_>>()).prop_map(String::from),
        1 => any::<char>().prop_map(String::from),
    ];
    prop::collection::vec(piece, 0..10).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(Config {
        cases: 4000,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_duration_is_read_or_refused_in_one_line(text in text(TIME_PIECES)) {
        match duration::parse(&text) {
            Ok(_) => prop_assert!(text.trim().ends_with(char::is_alphabetic) && !text.contains(['M', '-'])),
            Err(why) => prop_assert!(!why.contains(char::is_control), "{why:?}"),
        }
    }

    #[test]
    fn a_printed_duration_reads_back(millis in 0..30 * 86_400_000u64) {
        let value = Duration::from_millis(millis);
        prop_assert_eq!(duration::parse(&humantime::format_duration(value).to_string()), Ok(value));
    }

    #[test]
    fn a_rate_is_in_range_or_refused_in_one_line(count in text("0|1|9|1000|_|-|.| "), period in text(TIME_PIECES)) {
        match rate::parse(&format!("{count}/{period}")) {
            Ok((count, _)) => prop_assert!((1..=1_000_000).contains(&count)),
            Err(why) => prop_assert!(!why.contains(char::is_control), "{why:?}"),
        }
    }

    #[test]
    fn a_template_is_kept_whole_or_its_mistake_is_underlined(text in text(TEMPLATE_PIECES)) {
        match template::parse(&text, &["id", "items", "self"].map(String::from)) {
            Ok(parts) => {
                let pieces = parts.iter().map(|part| match part {
                    Part::Text(text) => text,
                    Part::Value(placeholder) => &text[placeholder.at.clone()],
                });
                prop_assert_eq!(&pieces.collect::<String>(), &text);
            }
            Err(mistake) => prop_assert!(template::underline(&text, &mistake.at)[1].ends_with('^')),
        }
    }
}

#[test]
fn durations_are_read_as_people_type_them() {
    for (text, millis) in [
        ("0s", 0),
        ("250ms", 250),
        (" 3 s ", 3000),
        ("1.5s", 1500),
        ("1m30s", 90_000),
        ("1 min 30 sec", 90_000),
    ] {
        assert_eq!(duration::parse(text), Ok(Duration::from_millis(millis)));
    }
}

#[test]
fn a_refused_duration_names_the_cause() {
    for (text, cause) in [
        ("", "not a duration"),
        ("30", "no unit"),
        ("1m30", "no unit"),
        ("-1s", "negative"),
        ("5M", "ambiguous"),
        ("2 months", "use days"),
        ("1y", "use days"),
        ("3S", "unknown unit"),
        ("1 30s", "space inside"),
        ("1,5s", "not a duration"),
        ("18446744073709551615s 1000ms", "too many digits"),
    ] {
        let error = duration::parse(text).unwrap_err();
        assert!(error.contains(cause), "{text}: {error}");
    }
}
