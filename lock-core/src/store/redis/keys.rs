//! The names of things in Redis: keys, owners and channels.

use once_cell::sync::Lazy;

use crate::error::LockError;
use crate::info::Holder;
use crate::settings::Settings;
use crate::store::RESERVED;

pub(super) const SLOTS: usize = 16384;

pub(super) type Slot = u16;

pub(super) struct Keyspace {
    pub(super) prefix: String,
    /// `<host>/<pid>/<client id>:`, which an owner's number completes.
    pub(super) owner_prefix: String,
    /// Where this client hears its notices.
    pub(super) channel: String,
    /// Whether locks are laid out as Redisson's.
    pub(super) redisson: bool,
}

impl Keyspace {
    pub(super) fn new(settings: &Settings) -> Result<Self, LockError> {
        let prefix = settings.key_prefix();
        if prefix.contains('{') && hash_tag(prefix.as_bytes()).is_none() {
            let reason =
                format!("the prefix {prefix:?} opens a hash tag that is empty or never closed");
            return Err(LockError::config(reason));
        }
        // Not from a seeded generator, which an application may have seeded alike everywhere.
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        let client = format!("{:016x}", high ^ low);
        let host = gethostname::gethostname()
            .to_string_lossy()
            .replace(|c: char| !c.is_ascii_graphic(), "_");
        Ok(Self {
            prefix: prefix.into(),
            owner_prefix: format!("{host}/{}/{client}:", std::process::id()),
            channel: format!("{prefix}{RESERVED}client:{client}"),
            redisson: settings.redisson_interop,
        })
    }

    /// Writes the key of the lock `name` over `key`.
    pub(super) fn lock(&self, name: &str, key: &mut String) {
        key.clear();
        key.extend([&self.prefix, name]);
    }

    /// Writes over `key` a key of the library's own: in `slot` if given, and under the prefix.
    /// A prefix with a hash tag decides the slot of every key by itself.
    pub(super) fn helper(&self, slot: Option<Slot>, kind: &str, name: &str, key: &mut String) {
        key.clear();
        key.extend([&self.prefix, RESERVED]);
        if let Some(slot) = slot {
            key.extend([
                "{",
                itoa::Buffer::new().format(TAGS[usize::from(slot)]),
                "}",
            ]);
        }
        key.extend([kind, name]);
    }

    pub(super) fn slot(&self, name: &str, scratch: &mut String) -> Slot {
        self.lock(name, scratch);
        slot_of(scratch.as_bytes())
    }
}

/// Splits an owner into its host and process, if it has our form.
pub(super) fn holder(owner: &str, remaining: std::time::Duration) -> Holder {
    let mut parts = owner.rsplitn(3, '/').skip(1);
    let pid = parts.next().and_then(|pid| pid.parse().ok());
    Holder {
        owner: owner.into(),
        host: parts.next().map(String::from),
        pid,
        remaining,
    }
}

/// For each slot, the least number whose decimal form hashes to it.
static TAGS: Lazy<Vec<u32>> = Lazy::new(|| {
    let mut tags = vec![u32::MAX; SLOTS];
    let (mut missing, mut number) = (SLOTS, 0_u32);
    while missing > 0 {
        let tag = &mut tags[usize::from(slot_of(itoa::Buffer::new().format(number).as_bytes()))];
        if *tag == u32::MAX {
            (*tag, missing) = (number, missing - 1);
        }
        number += 1;
    }
    tags
});

pub(super) fn slot_of(key: &[u8]) -> Slot {
    crc16::State::<crc16::XMODEM>::calculate(hash_tag(key).unwrap_or(key)) % SLOTS as Slot
}

fn hash_tag(key: &[u8]) -> Option<&[u8]> {
    let after_brace = &key[key.iter().position(|byte| *byte == b'{')? + 1..];
    let length = after_brace.iter().position(|byte| *byte == b'}')?;
    (length > 0).then(|| &after_brace[..length])
}
