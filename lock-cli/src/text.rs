//! Output. Names come from anyone who can write to the store, so none reaches a terminal raw.

use std::fmt::Write as _;
use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use serde_json::Value;
use tabwriter::TabWriter;

/// Whether a terminal would act on the character, or show nothing for it.
fn is_hidden(character: char) -> bool {
    match character.is_ascii() {
        true => character.is_ascii_control(),
        // After a letter, a combining mark counts as printable.
        false => String::from_iter(['a', character]).escape_debug().nth(1) == Some('\\'),
    }
}

pub fn has_hidden(text: &str) -> bool {
    text.chars().any(is_hidden)
}

fn escape_hidden(text: &str, escape: impl Fn(char, &mut String)) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match is_hidden(character) {
            true => escape(character, &mut escaped),
            false => escaped.push(character),
        }
    }
    escaped
}

/// `text` with each byte of its hidden characters as `\xNN`.
pub fn visible(text: &str) -> String {
    escape_hidden(text, |character, escaped| {
        for byte in character.encode_utf8(&mut [0; 4]).bytes() {
            let _ = write!(escaped, "\\x{byte:02x}");
        }
    })
}

/// `text` as one word of bash or zsh, so that a name can be pasted into the next command.
pub fn word(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "_-.:/@%+,".contains(c);
    if has_hidden(text) || text.contains('\'') {
        let quoted = text.replace('\\', "\\\\").replace('\'', "\\'");
        format!("$'{}'", visible(&quoted))
    } else if !text.is_empty() && text.chars().all(is_plain) {
        text.into()
    } else {
        format!("'{text}'")
    }
}

/// One line of JSON. Serde escapes only the control characters below the space.
pub fn json(value: &Value) -> String {
    let line = escape_hidden(&value.to_string(), |character, escaped| {
        for unit in character.encode_utf16(&mut [0; 2]) {
            let _ = write!(escaped, "\\u{unit:04x}");
        }
    });
    line + "\n"
}

pub fn span(span: Duration) -> String {
    match span.as_secs() {
        0..60 => format!("{:.1}s", span.as_secs_f64()),
        seconds => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
    }
}

/// Lines up the columns of text whose cells end in tabs.
pub fn table(cells: &str) -> String {
    let mut aligned = Vec::new();
    let mut writer = TabWriter::new(&mut aligned);
    // Writing to memory cannot fail.
    let _ = writer.write_all(cells.as_bytes()).and(writer.flush());
    drop(writer);
    String::from_utf8_lossy(&aligned).into_owned()
}

/// Returns false if nobody reads any more, as after `| head`.
pub fn print(text: &str) -> io::Result<bool> {
    let mut output = io::stdout().lock();
    match output.write_all(text.as_bytes()).and(output.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        outcome => outcome.map(|()| true),
    }
}
