//! Generated names neither capture nor depend on the user's.

use crate::support::{Locks, Result, busy_name, distributed_lock};

mod hostile {
    mod core {}
    mod std {}
    mod lock_core {}
    mod diagnostic {}
    #[expect(dead_code)]
    enum Prelude {
        Ok,
        Err,
        Some,
        None,
        Option,
        Iterator,
        Clone,
    }
    use ::lock_core as renamed;
    use ::std::result::Result as Outcome;
    #[expect(unused_imports)]
    use Prelude::*;

    macro_rules! format {
        () => {
            1
        };
    }

    #[renamed::rate_limited(key = "a", rate = "9/s", crate = "renamed")]
    #[renamed::distributed_lock(keys = ["a:<__request>:<__element[]>", __error], crate = renamed, mode = "write")]
    pub async fn sum(
        __request: u8,
        __entered: u8,
        __error: u8,
        __names: u8,
        __element: [u8; 1],
    ) -> Outcome<u8, renamed::LockError> {
        // An item of the body must not change what the signature's `Outcome` means.
        enum Outcome {
            One = format!(),
        }
        let sum = __request + __entered + __error + __names + __element[0] + Outcome::One as u8;
        ::std::result::Result::Ok(sum)
    }
}

#[tokio::test]
async fn shadowed_names_do_no_harm() {
    let _locks = Locks::new().await;
    assert_eq!(hostile::sum(1, 2, 3, 4, [5]).await.unwrap(), 16);
}

#[tokio::test]
async fn the_crate_option_is_what_the_code_refers_to() {
    mod facade {
        pub use lock_core::*;
    }
    #[facade::distributed_lock(key = "a", wait = "0s", on_lost = "finish", crate = facade)]
    async fn call() -> Result {
        Ok(())
    }
    let locks = Locks::new().await;
    let _held = locks.occupy("a").await;
    assert_eq!(busy_name(call().await), "a");
}

struct Shop(u8);

macro_rules! with_outside_options {
    ($key:literal, $wait:expr, $permits:expr, $output:ty) => {
        impl Shop {
            #[distributed_lock(key = $key, wait = $wait, permits = $permits)]
            async fn outside_options(&self, sku: u8) -> $output {
                Ok(self.0 + sku)
            }
        }
    };
}
with_outside_options!("<self.0>:<sku>", "0s", 1, Result<u8>);

macro_rules! with_outside_arguments {
    ($argument:ident, $pattern:pat, $body:block) => {
        #[distributed_lock(key = "<sku>:<site>", wait = "0s", permits = 1)]
        async fn outside_arguments($argument: u8, $pattern: (u8, u8)) -> Result<u8> $body
    };
}
with_outside_arguments!(sku, (site, _), { Ok(sku + site) });

#[tokio::test]
async fn functions_may_come_out_of_macro_rules() {
    let locks = Locks::new().await;
    let _held = locks.lock("1:2").permits(1).acquire().await.unwrap();
    assert_eq!(busy_name(Shop(1).outside_options(2).await), "1:2");
    assert_eq!(Shop(1).outside_options(3).await.unwrap(), 4);
    assert_eq!(busy_name(outside_arguments(1, (2, 0)).await), "1:2");
    assert_eq!(outside_arguments(1, (3, 0)).await.unwrap(), 4);
}
