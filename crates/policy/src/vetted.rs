//! Named SQL that the operator offers to agents as a tool.

/// The tools that pgleash has or keeps the names of.
const RESERVED_NAMES: &[&str] = &[
    "query",
    "describe_tables",
    "read_rows",
    "list_metrics",
    "query_metrics",
    "discover",
    "whoami",
    "acts",
    "propose",
    "propose_and_commit",
    "dry_run",
    "commit",
    "request_review",
];

/// The longest name of a tool or argument that every model's API takes.
const MAX_NAME_BYTES: usize = 64;

pub fn check_tool_name(name: &str) -> Result<(), String> {
    match RESERVED_NAMES.contains(&name) {
        true => Err("this name is reserved for a tool of pgleash's own".to_owned()),
        false => check_argument_name(name),
    }
}

pub fn check_argument_name(name: &str) -> Result<(), String> {
    let is_valid = name.len() <= MAX_NAME_BYTES
        && name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    is_valid.then_some(()).ok_or_else(|| {
        format!("a name starts with a letter, and has up to {MAX_NAME_BYTES} letters, digits, `_` and `-`")
    })
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VettedQuery {
    pub description: String,
    pub sql: String,
    /// `$1`, `$2` and so on.
    pub parameters: Vec<QueryParameter>,
    /// The policy's caps hold as well.
    pub max_rows: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueryParameter {
    pub name: String,
    pub description: Option<String>,
    pub kind: ParameterKind,
    /// It takes a list of values of its kind.
    pub is_list: bool,
    /// The type that Postgres is told, in place of the one for its kind.
    pub exact_type: Option<u32>,
    /// What stands for an argument that is left out; null is NULL. Without one it is required.
    pub default: Option<serde_json::Value>,
    /// The only values that it takes, unless this is empty.
    pub choices: Vec<serde_json::Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterKind {
    String,
    Integer,
    Number,
    Boolean,
    Date,
    Timestamp,
    Timestamptz,
    Uuid,
    Json,
}

impl ParameterKind {
    pub(crate) const ALL: [Self; 9] = [
        Self::String,
        Self::Integer,
        Self::Number,
        Self::Boolean,
        Self::Date,
        Self::Timestamp,
        Self::Timestamptz,
        Self::Uuid,
        Self::Json,
    ];

    /// The kind that a type such as `date` or `date[]` names, and whether it is a list.
    pub fn parse(text: &str) -> Option<(Self, bool)> {
        let element = text.strip_suffix("[]");
        let is_meant = |kind: &Self| kind.name().eq_ignore_ascii_case(element.unwrap_or(text));
        Self::ALL.into_iter().find(is_meant).map(|kind| (kind, element.is_some()))
    }

    /// As the config spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::Integer => "integer",
            Self::Number => "number",
            Self::Boolean => "boolean",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::Timestamptz => "timestamptz",
            Self::Uuid => "uuid",
            Self::Json => "json",
        }
    }

    /// Whether one value has the right form. A number may be a string, which keeps all its digits.
    pub fn admits(self, value: &serde_json::Value) -> bool {
        let text = value.as_str();
        match self {
            Self::Json => !value.is_null(),
            Self::Boolean => value.is_boolean(),
            Self::Integer => {
                value.as_f64().is_some_and(|number| number.fract() == 0.0)
                    || text.is_some_and(|text| text.parse::<i64>().is_ok())
            }
            Self::Number => {
                value.is_number() || text.is_some_and(|text| text.parse().is_ok_and(f64::is_finite))
            }
            _ => text.is_some(),
        }
    }
}

impl QueryParameter {
    /// What it is declared as to Postgres.
    pub fn type_oid(&self) -> u32 {
        let (single, array) = match self.kind {
            // Like a quoted constant it takes the type that its place needs, such as an enum.
            ParameterKind::String => (0, 0),
            ParameterKind::Integer => (20, 1016),
            ParameterKind::Number => (1700, 1231),
            ParameterKind::Boolean => (16, 1000),
            ParameterKind::Date => (1082, 1182),
            ParameterKind::Timestamp => (1114, 1115),
            ParameterKind::Timestamptz => (1184, 1185),
            ParameterKind::Uuid => (2950, 2951),
            ParameterKind::Json => (3802, 3807),
        };
        self.exact_type.unwrap_or(if self.is_list { array } else { single })
    }

    /// Says what it takes, if not this value.
    pub fn check(&self, value: &serde_json::Value) -> Result<(), String> {
        let kind = self.kind.name();
        let (values, expected) = match self.is_list {
            true => (value.as_array().map(Vec::as_slice), "a list of values"),
            false => (Some(std::slice::from_ref(value)), "a value"),
        };
        let values = values.filter(|values| values.iter().all(|value| self.kind.admits(value)));
        let values = values.ok_or_else(|| format!("expected {expected} of type {kind}"))?;
        let is_chosen = |value: &serde_json::Value| {
            let number = value.as_f64();
            self.choices.iter().any(|it| it == value || number.is_some() && it.as_f64() == number)
        };
        if self.choices.is_empty() || values.iter().all(is_chosen) {
            return Ok(());
        }
        let choices: Vec<_> = self.choices.iter().map(ToString::to_string).collect();
        Err(format!("expected one of {}", choices.join(", ")))
    }
}
