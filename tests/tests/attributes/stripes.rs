use crate::support::*;

async fn locked_stripes(locks: &Locks) -> Vec<u32> {
    let mut locked = Vec::new();
    for stripe in 0..5 {
        if locks.holds(&format!("stock#{stripe}")).await {
            locked.push(stripe);
        }
    }
    locked
}

#[tokio::test]
async fn stripe_by_picks_the_same_stripe_as_the_builder() {
    #[distributed_lock(key = "stock", stripes = 4, stripe_by = user, hold = hold)]
    async fn buy(locks: &Locks, user: String) -> Result<(Option<u32>, Vec<u32>)> {
        Ok((hold.stripe(), locked_stripes(locks).await))
    }
    let locks = Locks::new().await;
    for user in 0..12 {
        let request = locks.lock("stock").stripes(4).stripe_by(user);
        let expected = request.run(async |hold| hold.stripe()).await.unwrap();
        let seen = buy(&locks, user.to_string()).await.unwrap();
        assert_eq!(seen, (expected, vec![expected.unwrap()]));
    }
}

#[tokio::test]
async fn without_stripe_by_every_stripe_is_locked() {
    #[distributed_lock(key = "stock", stripes = count)]
    async fn restock(locks: &Locks, count: u32) -> Result<Vec<u32>> {
        Ok(locked_stripes(locks).await)
    }
    assert_eq!(restock(&Locks::new().await, 4).await.unwrap(), [0, 1, 2, 3]);
}
