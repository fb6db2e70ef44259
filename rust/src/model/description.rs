//! A model as its bundle describes it.

use std::borrow::Cow;
use std::ffi::c_char;
use std::fmt;

use crate::argument::element::Code;
use crate::argument::value::items;
use crate::ffi::{filled, text};
use crate::output::narrowed;
use crate::{sys, Bundle, Element, Error, ErrorKind, Function, Result};

/// The weights, constants and state that some functions of a bundle share.
///
/// Load its [`weights`](Self::weights), make an [`Instance`](crate::Instance) of those, and call the functions on that.
#[derive(Clone)]
pub struct Model {
    _bundle: Bundle,
    pub(crate) raw: *const sys::drydock_model,
    name: *const c_char,
    tensor_count: usize,
    weight_bytes: u64,
    state_bytes: u64,
}

// SAFETY: the runtime is thread-safe, and the pointers belong to the bundle.
unsafe impl Send for Model {}
// SAFETY: as above.
unsafe impl Sync for Model {}

/// What one of a model's tensors is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// It comes from a checkpoint, and is only read.
    Weight,
    /// It is in the bundle, and is only read.
    Constant,
    /// It may be written, and each instance has its own.
    State,
    /// Kernels report a bad index in it.
    Fault,
}

/// One of a model's tensors, as it was built.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ModelTensor<'a> {
    /// A tied weight has several.
    pub names: Vec<Cow<'a, str>>,
    /// What it is for.
    pub role: Role,
    /// Whether a checkpoint has it. That is true of every weight, and of some state.
    pub is_in_state_dict: bool,
    /// Outermost first.
    pub shape: Vec<usize>,
    /// In elements.
    pub strides: Vec<usize>,
    dtype: u32,
}

impl ModelTensor<'_> {
    /// Whether it is of this dtype.
    pub fn holds<T: Element>(&self) -> bool {
        self.dtype == T::Dtype::CODE
    }
}

impl Function {
    /// The model whose instances run this function. One that needs no instance gives [`ErrorKind::NotFound`].
    pub fn model(&self) -> Result<Model> {
        // SAFETY: the function keeps its bundle open.
        let raw = unsafe { sys::drydock_function_model(self.raw) };
        if raw.is_null() {
            let message = format!("{} has no weights or state, so it has no model. Call it directly.", self.name());
            return Err(Error::new(ErrorKind::NotFound, message));
        }
        // SAFETY: the model is of the function's bundle.
        unsafe { Model::new(&self.bundle, raw) }
    }
}

impl Model {
    /// # Safety
    /// `raw` must be a model of `bundle`.
    pub(crate) unsafe fn new(bundle: &Bundle, raw: *const sys::drydock_model) -> Result<Self> {
        // SAFETY: by the caller's promise.
        let sys::drydock_model_info { name, tensor_count, weight_bytes, state_bytes, .. } =
            unsafe { filled(|info| sys::drydock_describe_model(raw, info)) }?;
        Ok(Self { _bundle: bundle.clone(), raw, name, tensor_count, weight_bytes, state_bytes })
    }

    /// The name of its first function.
    pub fn name(&self) -> Cow<'_, str> {
        // SAFETY: the string belongs to the bundle.
        unsafe { text(self.name) }
    }

    /// The device memory of its weights and constants, which instances share.
    pub fn weight_bytes(&self) -> u64 {
        self.weight_bytes
    }

    /// The device memory of each instance's state.
    pub fn state_bytes(&self) -> u64 {
        self.state_bytes
    }

    /// Its weights, constants and state.
    pub fn tensors(&self) -> Result<Vec<ModelTensor<'_>>> {
        (0..self.tensor_count).map(|at| self.tensor(at)).collect()
    }

    fn tensor(&self, at: usize) -> Result<ModelTensor<'_>> {
        // SAFETY: the model keeps its bundle open.
        let raw = unsafe { filled(|raw| sys::drydock_describe_model_tensor(self.raw, at, raw)) }?;
        let sizes = |all: &[i64]| all.iter().take(narrowed(raw.tensor.rank)).copied().map(narrowed).collect();
        Ok(ModelTensor {
            // SAFETY: the array and its strings belong to the bundle.
            names: unsafe { items(raw.names, raw.name_count as u64).iter().map(|&name| text(name)).collect() },
            role: match raw.role {
                sys::DRYDOCK_WEIGHT => Role::Weight,
                sys::DRYDOCK_CONSTANT => Role::Constant,
                sys::DRYDOCK_STATE => Role::State,
                sys::DRYDOCK_FAULT => Role::Fault,
                _ => return Err(Error::new(ErrorKind::TooNew, "a model's tensor has a role that this crate lacks")),
            },
            is_in_state_dict: raw.is_in_state_dict != 0,
            shape: sizes(&raw.tensor.shape),
            strides: sizes(&raw.tensor.strides),
            dtype: raw.tensor.data.r#type,
        })
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Model").field("name", &self.name()).finish_non_exhaustive()
    }
}
