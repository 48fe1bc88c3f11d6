//! A client's thread ends with it. The test runs itself in a process where no other test has threads.

use std::process::Command;

use lock_harness::{Process, RedisServer, eventually};

const URL: &str = "LOCK_TESTS_COUNT_THREADS_ON";

fn threads() -> usize {
    std::fs::read_dir("/proc/self/task").unwrap().count()
}

#[tokio::test]
async fn no_thread_is_left_after_shutdown_or_drop() {
    let Ok(url) = std::env::var(URL) else {
        let server = RedisServer::start();
        let mut alone = Command::new(std::env::current_exe().unwrap());
        alone
            .args(["no_thread_is_left_after_shutdown_or_drop", "--nocapture"])
            .env(URL, server.url());
        Process::spawn(&mut alone).expect("test result: ok. 1 passed");
        return;
    };
    let before = threads();
    for url in [&url, "memory://"] {
        for shut_down in [true, false] {
            let client = lock_tests::patient_client()
                .url(url)
                .connect()
                .await
                .unwrap();
            client
                .lock("stock")
                .run(async |_| assert!(threads() > before))
                .await
                .unwrap();
            if shut_down {
                client.shutdown().await;
            } else {
                drop(client);
            }
            eventually("the client's threads have ended", async || {
                threads() == before
            })
            .await;
        }
    }
}
