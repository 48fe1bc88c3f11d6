//! A small service that locks through the attribute, for tests to run in several processes, freeze and kill.
//!
//! It says `ready` with its wall clock, and begins at the first line of input. It ends by saying `ok` or `failed`.

use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand, ValueEnum};
use futures_util::future::try_join_all;
use lock_core::{Hold, LockClient, distributed_lock};
use redis::AsyncTypedCommands;
use redis::aio::MultiplexedConnection;
use tokio::io::{AsyncBufReadExt, BufReader, Lines, Stdin, stdin};
use tokio::task::yield_now;

#[derive(Parser)]
struct Arguments {
    /// Where the locks are. Without it, no client is installed.
    #[arg(long)]
    url: Option<String>,
    #[arg(long, default_value_t = 30_000)]
    watchdog_ms: u64,
    #[arg(long, default_value = "stock")]
    name: String,
    #[arg(long, value_enum, default_value = "exclusive")]
    kind: Kind,
    /// How many calls run at once.
    #[arg(long, default_value_t = 1)]
    tasks: usize,
    #[command(subcommand)]
    work: Work,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    Exclusive,
    Fair,
    Read,
    Write,
    Permits,
    Keys,
    KeysReversed,
    Stripes,
    /// Tries once, and keeps the name for an hour.
    Job,
}

#[derive(Subcommand)]
enum Work {
    /// Says `entered` with the token, then obeys lines: `step`, `block MILLISECONDS`, `finish`.
    Hold,
    /// Reads, yields and writes `counter` in the Redis at DATA until `stop` is set, saying `wrote VALUE TOKEN` each time.
    Count { data: String },
    /// Checks that `counter` stands still while it holds the lock, saying `read VALUE`, until `stop` is set.
    Watch { data: String },
    /// Enters ROUNDS times, saying `inside` with the number of holders in all processes.
    Crowd { data: String, rounds: u32 },
}

const BUYER: &str = "buyer";

/// Defines a function for each kind, and `locked` to choose among them.
macro_rules! locked_functions {
    ($name:ident; $($kind:ident => $function:ident($($option:tt)*),)+) => {
        $(#[distributed_lock($($option)*, hold = hold)]
        async fn $function<T>($name: &str, body: impl AsyncFnOnce(&Hold) -> Result<T>) -> Result<T> {
            body(hold).await
        })+

        async fn locked<T>(arguments: &Arguments, body: impl AsyncFnOnce(&Hold) -> Result<T>) -> Result<T> {
            match arguments.kind {
                $(Kind::$kind => $function(&arguments.name, body).await,)+
            }
        }
    };
}

locked_functions! {
    name;
    Exclusive => exclusive(key = "<name>"),
    Fair => fair(key = "<name>", fair),
    Read => read(key = "<name>", mode = "read"),
    Write => write(key = "<name>", mode = "write"),
    Permits => permits(key = "<name>", permits = 3),
    Keys => keys(keys = ["<name>", "<name>:audit"]),
    KeysReversed => keys_reversed(keys = ["<name>:audit", "<name>"]),
    Stripes => stripes(key = "<name>", stripes = 4, stripe_by = BUYER),
    Job => job(key = "<name>", wait = "0s", hold_at_least = "1h"),
}

type Input = tokio::sync::Mutex<Lines<BufReader<Stdin>>>;

async fn obey(input: &Input, hold: &Hold) -> Result<()> {
    println!("entered {}", hold.token());
    while let Some(line) = input.lock().await.next_line().await? {
        match line.split_once(' ') {
            Some(("block", millis)) => std::thread::sleep(Duration::from_millis(millis.parse()?)),
            _ if line == "finish" => break,
            _ => {}
        }
        println!("did {line}");
    }
    Ok(())
}

/// The counter, and whether to go on.
async fn counter(data: &mut MultiplexedConnection) -> Result<(u64, bool)> {
    let (value, stop): (Option<u64>, bool) = redis::cmd("MGET")
        .arg(&["counter", "stop"])
        .query_async(data)
        .await?;
    Ok((value.unwrap_or(0), !stop))
}

async fn increment(data: &mut MultiplexedConnection, hold: &Hold) -> Result<bool> {
    let (value, go_on) = counter(data).await?;
    yield_now().await;
    data.set("counter", value + 1).await?;
    println!("wrote {} {}", value + 1, hold.token());
    Ok(go_on)
}

async fn read_twice(data: &mut MultiplexedConnection) -> Result<bool> {
    let (value, go_on) = counter(data).await?;
    tokio::time::sleep(Duration::from_millis(1)).await;
    ensure!(
        counter(data).await?.0 == value,
        "the counter moved under a read lock"
    );
    println!("read {value}");
    Ok(go_on)
}

async fn be_counted(data: &mut MultiplexedConnection) -> Result<()> {
    println!("inside {}", data.incr("inside", 1).await?);
    tokio::time::sleep(Duration::from_millis(5)).await;
    data.decr("inside", 1).await?;
    Ok(())
}

async fn connect(url: &str) -> Result<MultiplexedConnection> {
    let patient = redis::AsyncConnectionConfig::new()
        .set_response_timeout(None)
        .set_connection_timeout(None);
    Ok(redis::Client::open(url)?
        .get_multiplexed_async_connection_with_config(&patient)
        .await?)
}

async fn task(arguments: &Arguments, input: &Input) -> Result<()> {
    match &arguments.work {
        Work::Hold => locked(arguments, async |hold| obey(input, hold).await).await?,
        Work::Count { data } => {
            let mut data = connect(data).await?;
            while locked(arguments, async |hold| increment(&mut data, hold).await).await? {}
        }
        Work::Watch { data } => {
            let mut data = connect(data).await?;
            while locked(arguments, async |_| read_twice(&mut data).await).await? {}
        }
        Work::Crowd { data, rounds } => {
            let mut data = connect(data).await?;
            for _ in 0..*rounds {
                locked(arguments, async |_| be_counted(&mut data).await).await?;
            }
        }
    }
    Ok(())
}

async fn serve(arguments: &Arguments) -> Result<()> {
    if let Some(url) = &arguments.url {
        let settings = lock_tests::patient_client()
            .watchdog_timeout(Duration::from_millis(arguments.watchdog_ms));
        let client: LockClient = settings.url(url).connect().await?;
        lock_core::install(client)?;
    }
    println!("ready {}", SystemTime::UNIX_EPOCH.elapsed()?.as_secs());
    let input = Input::new(BufReader::new(stdin()).lines());
    input.lock().await.next_line().await?;
    try_join_all((0..arguments.tasks).map(|_| task(arguments, &input))).await?;
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    match serve(&Arguments::parse()).await {
        Ok(()) => println!("ok"),
        Err(error) => println!("failed {error}"),
    }
}
