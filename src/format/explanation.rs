//! Why a decision was what it was.

use serde::{Deserialize, Serialize};

use super::Decision;
use crate::value::Text;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Explanation {
    #[serde(flatten)]
    pub decision: Decision,
    /// Every guard over the trigger and node. The reason names the one that held it back.
    pub guards: Vec<Text>,
    pub condition: Option<Clause>,
}

/// A part of a condition, with what it saw.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Clause {
    pub text: String,
    pub verdict: super::Verdict,
    /// The value of a test's subject, or why it has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Clause>,
    /// The file and offset at which it is written.
    #[serde(skip)]
    pub place: (u32, u32),
}
