//! What is wrong with a request, told so that a model can repair it in one try.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Mistake {
    /// The SQLSTATE that Postgres has for the same mistake in SQL.
    pub code: &'static str,
    pub message: String,
    pub hint: Option<String>,
}

impl Mistake {
    /// The code of one that is the operator's: what the config names, the store does not have.
    pub const MISFIT: &str = "F0000";

    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new("22023", message)
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Says which part of the request it is in, such as `where[2]`.
    pub fn within(self, place: impl std::fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

/// The few `candidates` that look most like `name`, the likeliest first.
pub fn nearest<'a>(name: &str, candidates: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    most_alike(name, candidates, 5)
}

pub fn most_alike<'a>(
    name: &str,
    candidates: impl Iterator<Item = &'a str>,
    count: usize,
) -> Vec<&'a str> {
    // No real name is longer, and the comparison is quadratic.
    let name = letters(&name[..name.floor_char_boundary(128)]);
    let likeness = |candidate: &str| {
        let candidate = letters(candidate);
        let overlaps = candidate.contains(&name) || name.contains(&candidate);
        strsim::jaro_winkler(&name, &candidate) + if overlaps { 0.25 } else { 0.0 }
    };
    let mut scored: Vec<_> = candidates.map(|candidate| (likeness(candidate), candidate)).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored.into_iter().take(count).map(|(_, candidate)| candidate).collect()
}

/// `orderItems`, `Order Items` and `order_items` are the same guess.
fn letters(name: &str) -> String {
    name.replace(['_', ' '], "").to_lowercase()
}
