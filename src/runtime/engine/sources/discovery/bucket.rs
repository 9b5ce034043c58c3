//! The keys of a NATS bucket. It is read as the stream that it is, from the last value of each key on.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use async_nats::jetstream::consumer::DeliverPolicy;
use tokio::time::{Instant, timeout, timeout_at};

use super::{Latest, Listing, TIMEOUT, change, check_item_count};
use crate::compile::{Fleet, Item};
use crate::runtime::nats::{Bus, Consumer, Delivered};
use crate::text::text_of;
use crate::value::{Text, Value};

pub async fn watch(
    fleet: &Fleet,
    bus: Option<&Bus>,
    (bucket, keys): (&str, &str),
    latest: &Latest,
) -> Result<Infallible> {
    let bus = bus.context("`nats_kv` needs --nats")?;
    let prefix = format!("$KV.{bucket}.");
    // A key can expire with no word of it, so all are listed again at each refresh.
    loop {
        timeout(Duration::from_secs(5), bus.connected()).await.context("NATS cannot be reached")?;
        let stream = bus
            .jetstream(false)
            .get_stream(format!("KV_{bucket}"))
            .await
            .map_err(|it| anyhow!("cannot open the bucket `{bucket}`: {it}"))?;
        let mut consumer = Consumer::open(
            bus,
            &stream,
            Consumer::config(DeliverPolicy::LastPerSubject, format!("{prefix}{keys}")),
        )
        .await?;
        let mut listing = Listing::default();
        let mut left = consumer.pending;
        while left > 0 {
            let delivered =
                timeout(TIMEOUT, consumer.next()).await.context("the bucket's keys stopped coming")??;
            take(&mut listing, fleet, &delivered, &prefix);
            check_item_count(fleet, listing.item_count())?;
            left = delivered.behind.min(left - 1);
        }
        latest.send_replace(Some(Ok(listing)));
        let until = Instant::now() + Duration::from_millis(fleet.refresh.unsigned_abs());
        while let Ok(delivered) = timeout_at(until, consumer.next()).await {
            let delivered = delivered?;
            change(latest, |listing| take(listing, fleet, &delivered, &prefix));
        }
        // Otherwise it goes by itself in a minute.
        let _ = stream.delete_consumer(&consumer.name).await;
    }
}

/// True when that has changed the listing.
fn take(listing: &mut Listing, fleet: &Fleet, Delivered { message, .. }: &Delivered, prefix: &str) -> bool {
    let key = Text::from(message.subject.strip_prefix(prefix).unwrap_or(&message.subject));
    let header = |name: &str| message.headers.as_ref()?.get(name).map(|it| it.as_str());
    if matches!(header("KV-Operation"), Some("DEL" | "PURGE")) || header("Nats-Marker-Reason").is_some() {
        return listing.remove(&key);
    }
    let read = |text: &str| {
        if text.trim().is_empty() {
            Ok(Value::Null)
        } else {
            Value::from_json(text).map_err(|it| it.to_string())
        }
    };
    match text_of(&message.payload).map_err(|it| it.to_string()).and_then(|it| read(&it)) {
        Ok(value) => {
            let labels = value.at(&["labels".into()]).cloned().unwrap_or(Value::Null);
            listing.insert(fleet, &Item { labels, ..Item::new(key, value) })
        }
        Err(cause) => listing.skip(
            key.clone(),
            (!fleet.is_mapping_names()).then_some(key),
            format!("its value is not JSON: {cause}"),
        ),
    }
}
