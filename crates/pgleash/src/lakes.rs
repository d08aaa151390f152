//! The one place that knows whether this binary has the `lake` feature.

use pgleash_tools::LakeEngine;

/// It starts no thread until a lake is read.
#[cfg(feature = "lake")]
pub fn engine() -> LakeEngine {
    Some(std::sync::Arc::new(pgleash_lake::Engine::default()))
}

#[cfg(not(feature = "lake"))]
pub fn engine() -> LakeEngine {
    None
}
