//! During an outage callers fail in time and memory stays bounded; afterwards service resumes by itself.
//!
//! The only test in its process, so that all allocations are its own.

use std::alloc::System;
use std::time::Instant;

use futures_util::future::join_all;
use lock_core::{LockClient, LockError};
use lock_harness::{RedisServer, eventually};
use lock_tests::{BRIEF, assert_fails, assert_granted, assert_took, connect, ms, patient_client};
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const CALLERS: usize = 1_000;
const WAVES: usize = 5;

/// Long, so that anything that is kept per call stands out.
const NAME_LENGTH: usize = 2_000;

fn bytes_in_use() -> usize {
    let stats = ALLOCATOR.stats();
    stats
        .bytes_allocated
        .saturating_sub(stats.bytes_deallocated)
}

async fn assert_outage_is_bounded(client: &LockClient) {
    let before = bytes_in_use();
    for wave in 0..WAVES {
        join_all((wave * CALLERS..(wave + 1) * CALLERS).map(async |caller| {
            let started = Instant::now();
            let request = client.lock(format!("{caller:NAME_LENGTH$}")).wait(ms(300));
            assert_fails!(request.acquire().await, LockError::Unavailable { .. });
            // One thread serves the whole wave, so each call also waits for the 999 others.
            assert_took(started, ms(300)..=ms(5_000));
        }))
        .await;
    }
    eventually(
        "the failed calls are forgotten while the outage lasts",
        async || bytes_in_use() < before + CALLERS * NAME_LENGTH,
    )
    .await;
}

#[tokio::test]
async fn a_client_rides_out_a_stopped_and_a_silent_server() {
    let mut server = RedisServer::start();
    let settings = patient_client().url(server.url()).watchdog_timeout(BRIEF);
    let client = connect(settings.response_timeout(ms(500))).await;
    assert_granted(client.lock("stock")).await;

    server.kill();
    assert_outage_is_bounded(&client).await;
    server.restart();
    assert_granted(client.lock("stock")).await;

    server.freeze();
    assert_outage_is_bounded(&client).await;
    server.thaw();
    assert_granted(client.lock("stock")).await;
    eventually("no late claim is left", async || {
        server.keys("*") == ["lock:~~token"]
    })
    .await;
}
