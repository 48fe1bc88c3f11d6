//! Splits a byte stream into RESP2 and RESP3 frames.

use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

/// One request, reply or pushed message.
#[derive(Debug, Default)]
pub(super) struct Frame {
    pub bytes: Vec<u8>,
    /// The bulk strings in it, at any depth.
    pub strings: Vec<Vec<u8>>,
}

impl Frame {
    /// Fails at the end of the stream.
    pub async fn read(stream: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Self> {
        let mut frame = Self::default();
        let mut values_left = 1;
        while values_left > 0 {
            values_left -= 1;
            let start = frame.bytes.len();
            stream.read_until(b'\n', &mut frame.bytes).await?;
            let [kind, header @ .., b'\r', b'\n'] = &frame.bytes[start..] else {
                return Err(io::ErrorKind::UnexpectedEof.into());
            };
            // A null's length is -1, which does not parse.
            let length = str::from_utf8(header)
                .ok()
                .and_then(|text| text.parse::<usize>().ok());
            match (*kind, length) {
                (b'*' | b'~' | b'>', Some(length)) => values_left += length,
                (b'%', Some(length)) => values_left += 2 * length,
                (b'|', Some(length)) => values_left += 2 * length + 1,
                (b'$' | b'=' | b'!', Some(length)) => {
                    let mut string = vec![0; length + 2];
                    stream.read_exact(&mut string).await?;
                    frame.bytes.extend(&string);
                    string.truncate(length);
                    frame.strings.push(string);
                }
                _ => {}
            }
        }
        Ok(frame)
    }

    /// Whether this is an array or push whose first string ends with `suffix`, as `smessage` does with `message`.
    pub fn is_event(&self, suffix: &str) -> bool {
        matches!(self.bytes[0], b'*' | b'>')
            && self
                .strings
                .first()
                .is_some_and(|kind| kind.ends_with(suffix.as_bytes()))
    }
}
