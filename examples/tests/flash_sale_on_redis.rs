//! Runs the `flash_sale` example with `REDIS_URL` set to a server of its own.

#[path = "../examples/flash_sale.rs"]
mod flash_sale;

use std::env;
use std::process::Command;

use lock_harness::{Process, RedisServer};

/// Set in the processes that are to be the example: it starts its buyers from this same program.
const BE_THE_EXAMPLE: &str = "BE_THE_EXAMPLE";

fn main() -> anyhow::Result<()> {
    if env::var_os(BE_THE_EXAMPLE).is_some() {
        return flash_sale::main();
    }
    let redis = RedisServer::start();
    let mut command = Command::new(env::current_exe()?);
    let mut example = Process::spawn(
        command
            .env(BE_THE_EXAMPLE, "")
            .env("REDIS_URL", redis.url()),
    );
    example.expect("400 buyers in 4 processes");
    let sold = |line: String| line.trim().trim_end_matches(" sold").parse::<u32>();
    let unlocked = sold(example.expect("with no lock:"))?;
    let locked = sold(example.expect("with #[distributed_lock]:"))?;
    assert!(example.wait().success());
    assert!(unlocked > 100, "the race did not happen: {unlocked} sold");
    assert_eq!(locked, 100);
    assert!(redis.keys("lock:stock:*").is_empty());
    println!("flash_sale on Redis: {unlocked} sold with no lock, {locked} with it");
    Ok(())
}
