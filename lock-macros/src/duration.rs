// Durations as people type them. `lock-core` compiles this file too, through `__duration_parser!`,
// so it may name only `std` and `humantime`, and can have no inner attributes.

/// Parses "250ms", "3 s", "1.5s" or "1m30s". The error names the cause and the fix.
pub(crate) fn parse(text: &str) -> Result<std::time::Duration, String> {
    const EXAMPLE: &str = r#"write a number and a unit, such as "250ms", "3s" or "1m30s""#;
    // Together these keep the sum far from `u64::MAX` seconds, where `humantime` can panic.
    const MAX_BYTES: usize = 100;
    const MAX_DIGITS: usize = 12;

    let text = text.trim();
    if text.len() > MAX_BYTES {
        return Err(format!("the text is too long for a duration; {EXAMPLE}"));
    }
    let refuse = |why: &str| Err(format!("{text:?} {why}"));
    if text.starts_with(['-', '−']) {
        return refuse(r#"is negative; the shortest duration is "0s""#);
    }
    if text.starts_with(|c: char| c.is_ascii_digit()) && text.parse::<f64>().is_ok() {
        return refuse(&format!(r#"has no unit; write "{text}s" or "{text}ms""#));
    }
    for unit in text.split(|c: char| !c.is_alphabetic()) {
        if unit == "M" {
            return refuse(r#"is ambiguous: `M` may mean months; write "m" for minutes"#);
        }
        if let "mo" | "month" | "months" | "y" | "yr" | "yrs" | "year" | "years" = unit {
            return refuse(
                r#"counts months or years, which vary in length; use days, as in "30d""#,
            );
        }
    }
    let words: Vec<_> = text.split_whitespace().collect();
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    // `humantime` would read "1 30s" as 130 seconds.
    if (words.windows(2)).any(|pair| pair[0].ends_with(numeric) && pair[1].starts_with(numeric)) {
        return refuse("has a space inside a number; remove it, or give each number its unit");
    }
    if (text.split(|c: char| !c.is_ascii_digit())).any(|digits| digits.len() > MAX_DIGITS) {
        return refuse("has too many digits; use a larger unit");
    }

    use humantime::DurationError::{NumberOverflow, UnknownUnit};
    match humantime::parse_duration(text) {
        Ok(duration) => Ok(duration),
        Err(UnknownUnit { unit, .. }) if unit.is_empty() => {
            refuse(&format!("ends in a number with no unit; {EXAMPLE}"))
        }
        Err(UnknownUnit { unit, .. }) => refuse(&format!(
            "has the unknown unit {unit:?}; the units are ms, s, m, h and d"
        )),
        Err(NumberOverflow) => refuse("has too fine a fraction; use a smaller unit"),
        Err(_) => refuse(&format!("is not a duration; {EXAMPLE}")),
    }
}
