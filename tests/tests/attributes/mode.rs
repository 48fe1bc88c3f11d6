use tokio::sync::Barrier;

use crate::support::*;

#[distributed_lock(key = "config", mode = "read", wait = "0s")]
async fn read<T>(then: impl Future<Output = T>) -> Result<T> {
    Ok(then.await)
}

#[distributed_lock(key = "config", mode = "write", wait = "0s")]
async fn write<T>(then: impl Future<Output = T>) -> Result<T> {
    Ok(then.await)
}

#[tokio::test]
async fn readers_are_inside_together() {
    let _locks = Locks::new().await;
    let both = Barrier::new(2);
    let readers = async { tokio::try_join!(read(both.wait()), read(both.wait())) };
    within("two readers", readers).await.unwrap();
}

#[tokio::test]
async fn readers_and_writers_exclude_each_other() {
    let _locks = Locks::new().await;
    let writer = read(async { tokio::spawn(write(async {})).await.unwrap() });
    assert_eq!(busy_name(writer.await.unwrap()), "config");
    let reader = write(async { tokio::spawn(read(async {})).await.unwrap() });
    assert_eq!(busy_name(reader.await.unwrap()), "config");
}

#[tokio::test]
async fn a_writer_may_read_but_a_reader_may_not_write() {
    let _locks = Locks::new().await;
    write(read(async {})).await.unwrap().unwrap();
    let upgrade = read(write(async {})).await.unwrap();
    assert!(matches!(upgrade, Err(LockError::Upgrade { .. })));
}
