//! `#[async_trait]` expands first, so the attribute sees a plain function that returns a boxed future.

use async_trait::async_trait;

use crate::support::*;

struct Path(u32);

struct Shop {
    client: LockClient,
    id: u32,
    sales: u32,
}

impl Shop {
    fn new(locks: &Locks) -> Self {
        let client = LockClient::clone(locks);
        Self {
            client,
            id: 7,
            sales: 0,
        }
    }

    async fn holds(&self, name: &str) -> Result<bool> {
        tokio::task::yield_now().await;
        Ok(self.client.inspect(name).await?.is_locked())
    }
}

#[async_trait]
trait Boxed: Send + Sync {
    async fn sell(&mut self, sku: Path, count: u32, ignored: String) -> Result<bool>;
    async fn traced_outside(&self, sku: Path) -> Result<bool>;
    async fn traced_inside(&self, sku: Path) -> Result<bool>;

    #[distributed_lock(key = "provided:<name>", wait = "0s")]
    async fn provided<'a>(&self, name: &'a str) -> Result<&'a str> {
        Ok(name)
    }
}

#[async_trait]
impl Boxed for Shop {
    #[distributed_lock(key = "<self.id>:<sku>", wait = "0s", client = self.client, fallback = {
        self.sales = sku;
        Ok(false)
    })]
    async fn sell(&mut self, Path(sku): Path, mut count: u32, _: String) -> Result<bool> {
        count += 1;
        self.sales += count;
        self.holds("7:42").await
    }

    #[distributed_lock(key = "sku:<sku>")]
    #[tracing::instrument(skip_all)]
    async fn traced_outside(&self, Path(sku): Path) -> Result<bool> {
        self.holds(&format!("sku:{sku}")).await
    }

    #[tracing::instrument(skip_all)]
    #[distributed_lock(key = "sku:<sku>")]
    async fn traced_inside(&self, Path(sku): Path) -> Result<bool> {
        self.holds(&format!("sku:{sku}")).await
    }
}

#[tokio::test]
async fn the_lock_covers_the_future_and_not_just_its_making() {
    let locks = Locks::new().await;
    let mut shop = Shop::new(&locks);
    let boxed: &mut dyn Boxed = &mut shop;
    assert!(boxed.sell(Path(42), 1, String::new()).await.unwrap());
    assert!(boxed.traced_outside(Path(1)).await.unwrap());
    assert!(boxed.traced_inside(Path(1)).await.unwrap());
    assert_eq!(shop.sales, 2);

    let _held = locks.occupy("7:42").await;
    assert!(!shop.sell(Path(42), 1, String::new()).await.unwrap());
    assert_eq!(shop.sales, 42);
}

#[tokio::test]
async fn a_provided_method_is_locked() {
    let locks = Locks::new().await;
    let (shop, _held) = (Shop::new(&locks), locks.occupy("provided:a").await);
    assert_eq!(busy_name(shop.provided("a").await), "provided:a");
    assert_eq!(shop.provided("b").await.unwrap(), "b");
}

trait Native {
    fn sugared(&self) -> impl Future<Output = Result<bool>> + Send;
    fn by_hand(&self, sku: u32) -> impl Future<Output = Result<bool>> + Send;
}

impl Native for Shop {
    #[distributed_lock(key = "shop:<self.id>")]
    async fn sugared(&self) -> Result<bool> {
        self.holds("shop:7").await
    }

    #[distributed_lock(key = "sku:<sku>")]
    #[expect(clippy::manual_async_fn, reason = "this form is what is tested")]
    fn by_hand(&self, sku: u32) -> impl Future<Output = Result<bool>> + Send {
        async move { self.holds("sku:1").await }
    }
}

#[tokio::test]
async fn a_boxed_future_behind_an_alias_is_locked() {
    #[distributed_lock(key = "sku:<sku>")]
    fn by_hand(shop: &Shop, sku: u32) -> futures_util::future::BoxFuture<'_, Result<bool>> {
        Box::pin(async move { shop.holds("sku:1").await })
    }
    assert!(by_hand(&Shop::new(&Locks::new().await), 1).await.unwrap());
}

#[tokio::test]
async fn native_trait_methods_are_locked() {
    let locks = Locks::new().await;
    assert!(Shop::new(&locks).sugared().await.unwrap());
    assert!(Shop::new(&locks).by_hand(1).await.unwrap());
}
