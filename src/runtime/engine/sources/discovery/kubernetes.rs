//! Kubernetes objects of one kind: listed, and then watched.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures_util::StreamExt;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, ListParams, WatchEvent, WatchParams};
use kube::discovery::{self, Scope};
use kube::{Client, ResourceExt};
use tokio::time::{Instant, timeout, timeout_at};

use super::{Latest, Listing, TIMEOUT, change, check_item_count};
use crate::compile::{Fleet, Item};
use crate::format::Ties;
use crate::value::{Text, Value, brief};

const PAGE: u32 = 500;
/// A watch that the server has not ended so long after its time has gone silent.
const GRACE: Duration = Duration::from_secs(10);

pub async fn watch(
    fleet: &Fleet,
    (kind, namespace, selector): (&str, Option<&str>, Option<&str>),
    latest: &Latest,
) -> Result<Infallible> {
    let client = Client::try_default()
        .await
        .map_err(|_| anyhow!("there is no usable kubeconfig, and this is no pod with a service account"))?;
    let (resource, scope) =
        timeout(TIMEOUT, find_kind(&client, kind)).await.context("the API server does not answer")??;
    let namespace = namespace.filter(|_| scope == Scope::Namespaced);
    let objects = namespace.map_or_else(
        || Api::all_with(client.clone(), &resource),
        |it| Api::namespaced_with(client.clone(), it, &resource),
    );
    let seconds = (fleet.refresh / 1_000).clamp(1, 240) as u32;
    let params = WatchParams::default().labels(selector.unwrap_or_default()).timeout(seconds);
    loop {
        if let Some(namespace) = namespace {
            check_namespace(&client, namespace).await?;
        }
        let (listing, mut version) = list(fleet, &objects, selector).await?;
        latest.send_replace(Some(Ok(listing)));
        while follow(fleet, &objects, (&params, seconds), &mut version, latest).await? {
            // That was a good reply, by which what has been missing for long can go.
            change(latest, |_| true);
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

fn cause(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("the API server says: {}", status.message),
        other => anyhow!("cannot reach the API server: {other}"),
    }
}

/// By its kind or its plural, in any letter case. Its group may follow a dot, as in `deployments.apps`.
async fn find_kind(client: &Client, written: &str) -> Result<(ApiResource, Scope)> {
    let (kind, group) = written.split_once('.').map_or((written, None), |(kind, group)| (kind, Some(group)));
    let is_meant =
        |it: &ApiResource| it.kind.eq_ignore_ascii_case(kind) || it.plural.eq_ignore_ascii_case(kind);
    let mut groups = vec![group.unwrap_or_default().to_owned()];
    if group.is_none() {
        groups.extend(client.list_api_groups().await.map_err(cause)?.groups.into_iter().map(|it| it.name));
    }
    // A group whose own server is down must not hide the others.
    for group in groups {
        let resources =
            discovery::group(client, &group).await.map(|it| it.resources_by_stability()).unwrap_or_default();
        if let Some((resource, capabilities)) = resources.into_iter().find(|it| is_meant(&it.0)) {
            return Ok((resource, capabilities.scope));
        }
    }
    bail!("the API server has no kind `{}`", brief(written))
}

/// A list in a namespace that is not there succeeds, and is empty. One who may not ask cannot tell.
async fn check_namespace(client: &Client, name: &str) -> Result<()> {
    let namespaces: Api<DynamicObject> =
        Api::all_with(client.clone(), &ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", "Namespace")));
    match timeout(TIMEOUT, namespaces.get_opt(name)).await {
        Ok(Ok(None)) => bail!("there is no namespace `{}`", brief(name)),
        _ => Ok(()),
    }
}

async fn list(
    fleet: &Fleet,
    objects: &Api<DynamicObject>,
    selector: Option<&str>,
) -> Result<(Listing, String)> {
    let mut listing = Listing::default();
    let mut params = ListParams::default().labels(selector.unwrap_or_default()).limit(PAGE);
    loop {
        let page = timeout(TIMEOUT, objects.list(&params))
            .await
            .context("the API server does not answer")?
            .map_err(cause)?;
        for it in page.items {
            listing.insert(fleet, &item(it));
        }
        check_item_count(fleet, listing.item_count())?;
        params.continue_token = page.metadata.continue_.filter(|it| !it.is_empty());
        if params.continue_token.is_none() {
            return Ok((listing, page.metadata.resource_version.unwrap_or_default()));
        }
    }
}

/// One watch, to its end. False when it has expired, gone silent or broken, so that all must be listed again.
async fn follow(
    fleet: &Fleet,
    objects: &Api<DynamicObject>,
    (params, seconds): (&WatchParams, u32),
    version: &mut String,
    latest: &Latest,
) -> Result<bool> {
    let began = Instant::now();
    let length = Duration::from_secs(seconds.into());
    let Ok(Ok(events)) = timeout_at(began + length + GRACE, objects.watch(params, version)).await else {
        return Ok(false);
    };
    let mut events = std::pin::pin!(events);
    loop {
        let object = match timeout_at(began + length + GRACE, events.next()).await {
            Ok(None) => return Ok(began.elapsed() >= length / 2),
            Ok(Some(Ok(WatchEvent::Added(object) | WatchEvent::Modified(object)))) => object,
            Ok(Some(Ok(WatchEvent::Deleted(object)))) => {
                *version = object.resource_version().unwrap_or_default();
                change(latest, |listing| listing.remove(&key_of(&object)));
                continue;
            }
            Ok(Some(Ok(WatchEvent::Bookmark(bookmark)))) => {
                *version = bookmark.metadata.resource_version;
                continue;
            }
            Ok(Some(Ok(WatchEvent::Error(status)) | Err(kube::Error::Api(status)))) if status.code != 410 => {
                return Err(cause(kube::Error::Api(status)));
            }
            _ => return Ok(false),
        };
        *version = object.resource_version().unwrap_or_default();
        change(latest, |listing| listing.insert(fleet, &item(object)));
    }
}

fn key_of(object: &DynamicObject) -> Text {
    object.namespace().map_or_else(|| object.name_any(), |it| format!("{it}/{}", object.name_any())).into()
}

fn item(mut object: DynamicObject) -> Item {
    object.metadata.managed_fields = None;
    let status = &object.data["status"];
    let of_machine =
        || status["addresses"].as_array()?.iter().find(|it| it["type"] == "InternalIP")?["address"].as_str();
    Item {
        labels: object.labels().iter().map(|(key, it)| (Text::from(key.as_str()), Value::text(it))).collect(),
        address: status["podIP"].as_str().or_else(of_machine).map(Text::from),
        ties: Ties { identity: object.uid().map(Text::from), ..Ties::default() },
        ..Item::new(
            key_of(&object),
            serde_json::to_string(&object).map_or(Value::Null, |it| Value::from_event_data(&it)),
        )
    }
}
