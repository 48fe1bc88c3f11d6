//! Locks as text and as JSON.

use std::fmt::Write;
use std::time::Duration;

use lock_core::{Holder, LockInfo, Mode};
use serde_json::{Value, json};

use crate::text::{self, word};

/// A row for each holder. The name comes last, so that a long one widens no other row.
pub fn rows(locks: &[LockInfo]) -> String {
    let mut cells = String::from("MODE\tHOST\tPID\tLEFT\tWAITERS\tNAME\n");
    for lock in locks {
        for holder in &lock.holders {
            let _ = writeln!(
                cells,
                "{}\t{}\t{}\t{}\t{}\t{}",
                mode(lock),
                word(holder.host.as_deref().unwrap_or("-")),
                holder.pid.map_or("-".into(), |pid| pid.to_string()),
                left(holder).map_or("forever".into(), text::span),
                lock.waiters,
                word(&lock.name),
            );
        }
    }
    text::table(&cells)
}

pub fn details(lock: &LockInfo) -> String {
    let mut cells = format!("name\t{}\nmode\t{}\n", word(&lock.name), mode(lock));
    for holder in &lock.holders {
        let who = match (&holder.host, holder.pid) {
            (Some(host), Some(pid)) => format!("{}, process {pid}", word(host)),
            _ => word(&holder.owner),
        };
        let _ = match left(holder) {
            Some(left) => writeln!(cells, "holder\t{who}, {} left", text::span(left)),
            None => writeln!(cells, "holder\t{who}, never expires"),
        };
    }
    let _ = writeln!(cells, "waiters\t{}", lock.waiters);
    text::table(&cells)
}

pub fn json(lock: &LockInfo) -> Value {
    let holders = lock.holders.iter().map(|holder| {
        json!({
            "owner": holder.owner,
            "host": holder.host,
            "pid": holder.pid,
            "remaining_ms": left(holder).map(|left| left.as_millis() as u64),
        })
    });
    json!({
        "name": lock.name,
        "mode": kind(lock),
        "permits": lock.permits,
        "holders": Value::from_iter(holders),
        "waiters": lock.waiters,
    })
}

fn kind(lock: &LockInfo) -> &'static str {
    match (lock.mode, lock.permits) {
        (Some(Mode::Write), _) => "write",
        (Some(Mode::Read), _) => "read",
        (None, Some(_)) => "permits",
        (None, None) => "free",
    }
}

fn mode(lock: &LockInfo) -> String {
    match lock.permits {
        Some(permits) => format!("permits:{}/{permits}", lock.holders.len()),
        None => kind(lock).into(),
    }
}

/// `None` for a key that someone has made persistent.
fn left(holder: &Holder) -> Option<Duration> {
    Some(holder.remaining).filter(|left| *left != Duration::MAX)
}
