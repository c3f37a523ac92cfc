//! The coordinates that the tiles store.

pub mod approximate;
pub mod pca;
pub mod quantized;
pub mod tiles;
