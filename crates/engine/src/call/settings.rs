//! The settings that a call's statement runs under.

use pgleash_upstream::Profile;
use pgleash_upstream::relay::Settings;

use crate::agent::Agent;

/// A page's cursor holds values as text, which must read back as the very same values. So the
/// proxy's own come after the agent's.
pub(super) fn settings(agent: &Agent, profile: &Profile, time_zone: Option<String>) -> Settings {
    let owned = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
    let own = [("client_encoding", "UTF8"), ("extra_float_digits", "1")].map(owned);
    let style = date_style(agent, profile).map(|style| ("datestyle".to_owned(), style));
    let zone = time_zone.map(|zone| ("timezone".to_owned(), zone));
    let path = owned(("search_path", &profile.search_path));
    [path].into_iter().chain(agent.settings.clone()).chain(own).chain(style).chain(zone).collect()
}

/// ISO, with the order in which dates were to be read. `None` if the role has that anyway.
fn date_style(agent: &Agent, profile: &Profile) -> Option<String> {
    let usual = profile.parameters.iter().find(|(name, _)| name == "DateStyle");
    let usual = usual.map_or("ISO", |(_, style)| style);
    let fixed = agent.settings.get("datestyle");
    if fixed.is_none() && usual.starts_with("ISO") {
        return None;
    }
    Some(iso_style(fixed.map(String::as_str).into_iter().chain([usual])))
}

/// With the order of the first of these styles that has one.
pub(crate) fn iso_style<'a>(mut styles: impl Iterator<Item = &'a str>) -> String {
    format!("ISO,{}", styles.find_map(date_order).unwrap_or("MDY"))
}

/// The words that Postgres takes for one. German yields to any other.
fn date_order(style: &str) -> Option<&'static str> {
    const WORDS: [(&str, &str); 7] = [
        ("ymd", "YMD"),
        ("dmy", "DMY"),
        ("mdy", "MDY"),
        ("noneuro", "MDY"),
        ("euro", "DMY"),
        ("us", "MDY"),
        ("german", "DMY"),
    ];
    let style = style.to_ascii_lowercase();
    WORDS.iter().find(|(word, _)| style.contains(word)).map(|(_, order)| *order)
}
