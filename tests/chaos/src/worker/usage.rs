//! Measures what this process has allocated and opened.

use std::alloc::System;
use std::path::PathBuf;

use cap::Cap;
use tokio::runtime::Handle;

use crate::protocol::Usage;

/// Counts live bytes, which show a leak long before the resident size does.
#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

pub struct Meter {
    runtime: Handle,
    start: Usage,
}

impl Meter {
    pub fn start(runtime: Handle) -> Self {
        let start = measure(&runtime);
        Self { runtime, start }
    }

    pub fn read(&self) -> Usage {
        let (now, start) = (measure(&self.runtime), self.start);
        Usage {
            heap: now.heap.saturating_sub(start.heap),
            tasks: now.tasks.saturating_sub(start.tasks),
            threads: now.threads.saturating_sub(start.threads),
            sockets: now.sockets.saturating_sub(start.sockets),
        }
    }
}

fn measure(runtime: &Handle) -> Usage {
    let is_socket = |file: &PathBuf| file.to_string_lossy().starts_with("socket:");
    let files = entries("/proc/self/fd").filter_map(|descriptor| descriptor.read_link().ok());
    Usage {
        sockets: files.filter(is_socket).count(),
        threads: entries("/proc/self/task").count(),
        tasks: runtime.metrics().num_alive_tasks(),
        heap: HEAP.allocated(),
    }
}

fn entries(directory: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = std::fs::read_dir(directory).expect("the chaos run needs Linux's /proc");
    entries.flatten().map(|entry| entry.path())
}
