//! A small process that ends the host's children, even when the host was killed and could not.
//!
//! It holds a pipe from the host and nothing else. The pipe's end means that the host is gone, and with it
//! the children's input. So the host exits at once, and they still get time to flush.

use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::family::{Family, Force};
use super::os;

/// The argument that makes the program run [`run`].
pub const COMMAND: &str = "__watch";
const GRACE: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub enum Order {
    Watch(Family),
    Stop(Family),
}

pub async fn run() -> io::Result<()> {
    // Listening is enough to survive them. `pkill hobnob` reaches this process too.
    let _signals = (os::termination()?, os::Interrupts::listen()?);
    let mut watched = Vec::new();
    let mut stopping = JoinSet::new();
    let mut orders = BufReader::new(tokio::io::stdin()).lines();
    while let Ok(Some(line)) = orders.next_line().await {
        match serde_json::from_str(&line) {
            Ok(Order::Watch(family)) => watched.push(family),
            Ok(Order::Stop(family)) => {
                watched.retain(|other| *other != family);
                stopping.spawn(stop(family));
            }
            Err(_) => {}
        }
    }
    for family in watched {
        stopping.spawn(stop(family));
    }
    stopping.join_all().await;
    Ok(())
}

async fn stop(family: Family) {
    for force in [Force::Ask, Force::Kill] {
        let deadline = Instant::now() + GRACE;
        while Instant::now() < deadline {
            sleep(Duration::from_millis(50)).await;
            if !os::is_alive(&family) {
                return;
            }
        }
        os::end(&family, force);
    }
}
