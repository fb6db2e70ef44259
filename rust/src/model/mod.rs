//! Whole models: what a bundle says of one, its weights on a device, and the instances that run it.

pub mod description;
pub mod instance;
pub mod named_tensor;
pub mod weights;
