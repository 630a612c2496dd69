//! What only the leader does.

use std::time::Duration;

use crate::hub::claims::Claims;

const CLEAN_UP_EVERY: Duration = Duration::from_secs(60);

pub async fn clean_up_claims(claims: &Claims) {
    loop {
        if let Err(error) = claims.clean_up().await {
            tracing::warn!(%error, "leaving old claims for the next round");
        }
        tokio::time::sleep(CLEAN_UP_EVERY).await;
    }
}
