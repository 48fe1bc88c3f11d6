//! The signals that `run` catches, and who sent each.

use std::io;

use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::low_level::siginfo::Origin;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

const PASSED_ON: [i32; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];

pub struct Signals(UnboundedReceiver<Caught>);

pub struct Caught(Origin);

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let ignored = ignored_signals();
        let wanted = (PASSED_ON.into_iter()).filter(|signal| ignored & (1 << (signal - 1)) == 0);
        let mut signals = SignalsInfo::<WithOrigin>::new(wanted.chain([SIGCHLD]))?;
        let (sender, receiver) = unbounded_channel();
        std::thread::Builder::new().spawn(move || {
            (signals.forever()).try_for_each(|origin| sender.send(Caught(origin)))
        })?;
        Ok(Self(receiver))
    }

    pub async fn next(&mut self) -> Caught {
        match self.0.recv().await {
            Some(caught) => caught,
            None => std::future::pending().await,
        }
    }

    pub async fn next_to_stop(&mut self) -> i32 {
        loop {
            let caught = self.next().await;
            if caught.asks_to_stop() {
                return caught.0.signal;
            }
        }
    }
}

impl Caught {
    pub fn asks_to_stop(&self) -> bool {
        matches!(self.0.signal, SIGHUP | SIGINT | SIGQUIT | SIGTERM)
    }

    /// The signal, if the child should get it from us. With `only_from`, no other sender counts.
    pub fn to_pass_on(&self, only_from: Option<u32>) -> Option<i32> {
        let (signal, sender) = (self.0.signal, self.0.process.map(|from| from.pid as u32));
        // The terminal has sent it to the command too, and many take a second Ctrl-C as "abort".
        let is_key_press = matches!(signal, SIGINT | SIGQUIT) && sender.is_none();
        let counts = only_from.is_none() || only_from == sender;
        (signal != SIGCHLD && !is_key_press && counts).then_some(signal)
    }
}

/// As a mask, on Linux. Catching one would undo `nohup` for the command.
fn ignored_signals() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok())
        .unwrap_or(0)
}
