//! Rates such as "100/s" and "5/10min".

use std::time::Duration;

use crate::duration;

const MAX_COUNT: u32 = 1_000_000;

/// Gives the count and its period. The error names the cause and the fix.
pub(crate) fn parse(text: &str) -> Result<(u32, Duration), String> {
    let (count, period) = text
        .split_once('/')
        .map(|(count, period)| (count.trim(), period.trim()))
        .filter(|(_, period)| !period.is_empty())
        .ok_or_else(|| {
            format!(r#"{text:?} has no period; write a rate as "100/s" or "5/10min""#)
        })?;
    let count = (count.replace('_', "").parse().ok())
        .filter(|count| (1..=MAX_COUNT).contains(count))
        .ok_or_else(|| {
            format!(
                "the count {count:?} must be a whole number from 1 to {MAX_COUNT}, in plain digits; \
                 for a slow rate lengthen the period, as in \"1/2s\""
            )
        })?;
    let period = if period.starts_with(char::is_alphabetic) {
        duration::parse(&format!("1{period}"))?
    } else {
        duration::parse(period)?
    };
    Ok((count, period))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_rates_as_people_type_them() {
        for (text, count, seconds) in [
            ("100/s", 100, 1),
            (" 100 / s ", 100, 1),
            ("5/10s", 5, 10),
            ("5 / 10 s", 5, 10),
            ("1000/min", 1000, 60),
            ("1_000_000/hour", 1_000_000, 3600),
            ("3/1m30s", 3, 90),
        ] {
            assert_eq!(parse(text), Ok((count, Duration::from_secs(seconds))));
        }
    }

    #[test]
    fn names_the_cause_of_a_refusal() {
        for (text, cause) in [
            ("100", "no period"),
            ("100/", "no period"),
            ("0/s", "from 1 to"),
            ("-1/s", "from 1 to"),
            ("0.5/s", "lengthen the period"),
            ("1,000/s", "plain digits"),
            ("1000001/s", "from 1 to"),
            ("5/10", "no unit"),
            ("5/M", "ambiguous"),
            ("5/month", "use days"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
