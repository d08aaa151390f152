//! `list_metrics`: what an agent can ask for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pgleash_query::Mistake;
use pgleash_query::metric::{Grain, Metric, Offer, View};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::scene::{self, Scene};
use crate::call::Call;
use crate::relation::off_thread;
use crate::{Definition, ToolError};

/// Unless particular metrics are asked for, a longer answer gives way to a list of names.
const MAX_BYTES: usize = 24_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    metrics: Option<Vec<String>>,
    search: Option<String>,
}

/// What a metric means.
#[derive(Serialize)]
pub(super) struct Meaning<'a> {
    name: &'a str,
    version: &'a str,
    definition: &'a str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    filters: &'a [String],
}

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(flatten)]
    meaning: Meaning<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<&'a str>,
    time_zone: &'a str,
    dimensions: Vec<String>,
    /// For each of its dimensions that is a time.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    grains: BTreeMap<String, Vec<Grain>>,
}

impl<'a> From<&'a Metric> for Meaning<'a> {
    fn from(Metric { name, version, definition, filters, .. }: &'a Metric) -> Self {
        Self { name, version, definition, filters }
    }
}

pub(super) fn definition() -> Definition {
    let description = "List the governed business metrics, with their definitions and the dimensions that each \
        can be split by. Prefer a metric to working a number out yourself.";
    let properties = json!({
        "metrics": {"type": "array", "items": {"type": "string"}, "description": "Only these."},
        "search": {"type": "string", "description": "Words of a name or description."},
    });
    Definition::new("list_metrics", description, properties, &[])
}

pub(super) async fn list_metrics(call: &Call<'_>, scene: Arc<Scene>) -> Result<String, ToolError> {
    let arguments: Arguments = call.arguments()?;
    let admits = scene::gate(&call.source).await?;
    let max_bytes = usize::try_from(call.policy.mcp.max_bytes.as_u64()).unwrap_or(usize::MAX);
    Ok(off_thread(move || list(&scene.view(&admits), arguments, max_bytes)).await??)
}

fn list(
    view: &View,
    Arguments { metrics, search }: Arguments,
    max_bytes: usize,
) -> Result<String, Mistake> {
    let named: BTreeSet<_> = metrics.iter().flatten().map(|it| it.to_ascii_lowercase()).collect();
    let (mut metrics, budget): (Vec<_>, _) = match named.is_empty() {
        true => (view.metrics().collect(), max_bytes.min(MAX_BYTES)),
        false => (named.iter().map(|name| view.metric(name)).collect::<Result<_, _>>()?, max_bytes),
    };
    let search = search.unwrap_or_default().to_lowercase();
    let words: BTreeSet<_> = search.split_whitespace().collect();
    metrics.retain(|metric| {
        let text = format!("{} {}", metric.name, metric.description.as_deref().unwrap_or_default())
            .to_lowercase();
        words.iter().all(|word| text.contains(word))
    });
    if metrics.is_empty() && !words.is_empty() {
        let note = "No metric has all of these words. Try fewer, or leave `search` out.";
        return Ok(json!({"metrics": [], "dimensions": [], "truncated": false, "notes": [note]})
            .to_string());
    }
    Ok(in_full(view, &metrics, budget).unwrap_or_else(|| in_brief(&metrics, budget)))
}

fn in_full(view: &View, metrics: &[&Metric], budget: usize) -> Option<String> {
    let (mut entries, mut dimensions, mut bytes) = (Vec::new(), BTreeMap::<_, Offer>::new(), 0);
    for metric in metrics {
        let offers = view.offers(metric);
        let times = offers.iter().filter(|offer| !offer.grains.is_empty());
        let entry = Entry {
            meaning: Meaning::from(*metric),
            description: metric.description.as_deref(),
            time_zone: &metric.time_zone,
            dimensions: offers.iter().map(|offer| offer.name.clone()).collect(),
            grains: times.map(|offer| (offer.name.clone(), offer.grains.clone())).collect(),
        };
        bytes += serde_json::to_string(&entry).ok()?.len();
        if bytes > budget {
            return None;
        }
        entries.push(entry);
        dimensions.extend(offers.into_iter().map(|offer| (offer.name.clone(), offer)));
    }
    #[derive(Serialize)]
    struct Listing<'a> {
        #[serde(skip_serializing_if = "Option::is_none")]
        description: Option<&'a str>,
        metrics: Vec<Entry<'a>>,
        dimensions: Vec<Offer<'a>>,
        truncated: bool,
    }
    let description = view.model.description.as_deref().filter(|_| !metrics.is_empty());
    let dimensions = dimensions.into_values().collect();
    let listing = Listing { description, metrics: entries, dimensions, truncated: false };
    serde_json::to_string(&listing).ok().filter(|json| json.len() <= budget)
}

fn in_brief(metrics: &[&Metric], budget: usize) -> String {
    const SUMMARY_BYTES: usize = 120;
    const NOTE_BYTES: usize = 200;
    let brief = |metric: &&Metric| {
        let summary =
            metric.description.as_deref().and_then(|it| it.lines().next()).unwrap_or_default();
        json!({"name": metric.name, "description": summary[..summary.floor_char_boundary(SUMMARY_BYTES)]})
    };
    let mut bytes = NOTE_BYTES;
    let fits = |entry: &serde_json::Value| {
        bytes += entry.to_string().len() + 1;
        bytes <= budget
    };
    let shown: Vec<_> = metrics.iter().map(brief).take_while(fits).collect();
    let note = format!(
        "{} of {} metrics are shown, without their dimensions. Narrow the list with `search`, or name a few in `metrics`.",
        shown.len(),
        metrics.len()
    );
    json!({"metrics": shown, "truncated": true, "notes": [note]}).to_string()
}
