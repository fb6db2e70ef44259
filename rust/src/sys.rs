//! What this crate uses of `drydock.h`, under the header's own names so that a test can compare the two.
#![allow(non_camel_case_types)]

use std::ffi::{c_char, c_int, c_void};

pub const DRYDOCK_OK: i32 = 0;
pub const DRYDOCK_ERROR_USAGE: i32 = 1;
pub const DRYDOCK_ERROR_IO: i32 = 2;
pub const DRYDOCK_ERROR_DAMAGED: i32 = 3;
pub const DRYDOCK_ERROR_TOO_NEW: i32 = 4;
pub const DRYDOCK_ERROR_NOT_FOUND: i32 = 5;
pub const DRYDOCK_ERROR_REFUSED: i32 = 6;
pub const DRYDOCK_ERROR_NO_DRIVER: i32 = 7;
pub const DRYDOCK_ERROR_TARGET: i32 = 8;
pub const DRYDOCK_ERROR_DRIVER: i32 = 9;
pub const DRYDOCK_ERROR_MEMORY: i32 = 10;
pub const DRYDOCK_ERROR_WEIGHTS: i32 = 11;
pub const DRYDOCK_ERROR_FAULT: i32 = 12;

pub const DRYDOCK_U1: u32 = 1;
pub const DRYDOCK_I8: u32 = 2;
pub const DRYDOCK_I16: u32 = 3;
pub const DRYDOCK_I32: u32 = 4;
pub const DRYDOCK_I64: u32 = 5;
pub const DRYDOCK_U8: u32 = 6;
pub const DRYDOCK_U16: u32 = 7;
pub const DRYDOCK_U32: u32 = 8;
pub const DRYDOCK_U64: u32 = 9;
pub const DRYDOCK_FP16: u32 = 10;
pub const DRYDOCK_BF16: u32 = 11;
pub const DRYDOCK_FP32: u32 = 12;
pub const DRYDOCK_FP64: u32 = 13;
pub const DRYDOCK_FP8E4NV: u32 = 14;
pub const DRYDOCK_FP8E5: u32 = 15;
pub const DRYDOCK_FP8E4B8: u32 = 16;
pub const DRYDOCK_FP8E5B16: u32 = 17;
pub const DRYDOCK_FP8E4B15: u32 = 18;

pub const DRYDOCK_OMITTED: u8 = 0;
pub const DRYDOCK_NONE: u8 = 1;
pub const DRYDOCK_BOOL: u8 = 2;
pub const DRYDOCK_INT: u8 = 3;
pub const DRYDOCK_UINT: u8 = 4;
pub const DRYDOCK_FLOAT: u8 = 5;
pub const DRYDOCK_STRING: u8 = 6;
pub const DRYDOCK_SYMBOL: u8 = 7;
pub const DRYDOCK_TUPLE: u8 = 8;
pub const DRYDOCK_POINTER: u8 = 9;
pub const DRYDOCK_DESCRIPTOR: u8 = 10;
pub const DRYDOCK_TENSOR: u8 = 11;

pub const DRYDOCK_MEMORY_UNKNOWN: u8 = 0;
pub const DRYDOCK_MEMORY_HOST: u8 = 1;
#[cfg(feature = "cudarc")]
pub const DRYDOCK_MEMORY_CUDA: u8 = 2;

pub const DRYDOCK_MAX_RANK: usize = 5;
pub const DRYDOCK_MAX_DIMS: usize = 8;
pub const DRYDOCK_PAD_WITH_NAN: u32 = 1;
pub const DRYDOCK_ROUND_TO_TF32: u32 = 2;

pub const DRYDOCK_ALLOW_PEERS: u64 = 1;
pub const DRYDOCK_SKIP_PRE_HOOK: u64 = 2;

pub const DRYDOCK_WEIGHT: u32 = 1;
pub const DRYDOCK_CONSTANT: u32 = 2;
pub const DRYDOCK_STATE: u32 = 3;
pub const DRYDOCK_FAULT: u32 = 4;

pub const DRYDOCK_CONVERT_WEIGHTS: u64 = 1;

pub const DRYDOCK_CONSTEXPR: u64 = 1;
pub const DRYDOCK_COMPUTED: u64 = 2;
pub const DRYDOCK_KEYWORD_ONLY: u64 = 4;
pub const DRYDOCK_VARIADIC: u64 = 8;

pub const DRYDOCK_COOPERATIVE: u32 = 1;
pub const DRYDOCK_DEPENDENT_LAUNCH: u32 = 2;

pub const DRYDOCK_FROM_ARGUMENT: u32 = 1;
pub const DRYDOCK_FROM_NULL: u32 = 2;
pub const DRYDOCK_FROM_SCRATCH: u32 = 3;
pub const DRYDOCK_FROM_TENSOR_MAP: u32 = 4;
pub const DRYDOCK_FROM_BASE: u32 = 5;
pub const DRYDOCK_FROM_SHAPE: u32 = 6;
pub const DRYDOCK_FROM_STRIDE: u32 = 7;
pub const DRYDOCK_FROM_NAN_PADDING: u32 = 8;
pub const DRYDOCK_FROM_TF32_ROUNDING: u32 = 9;

#[repr(C)]
pub struct drydock_bundle([u8; 0]);
#[repr(C)]
pub struct drydock_kernel([u8; 0]);
#[repr(C)]
pub struct drydock_variant([u8; 0]);
#[repr(C)]
pub struct drydock_function([u8; 0]);
#[repr(C)]
pub struct drydock_graph([u8; 0]);
#[repr(C)]
pub struct drydock_model([u8; 0]);
#[repr(C)]
pub struct drydock_weights([u8; 0]);
#[repr(C)]
pub struct drydock_instance([u8; 0]);

#[repr(C)]
#[derive(Clone, Copy)]
pub union payload {
    pub i: i64,
    pub u: u64,
    pub f: f64,
    pub text: *const c_char,
    pub items: *const drydock_arg,
    pub descriptor: *const drydock_descriptor,
    pub tensor: *const drydock_tensor,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct drydock_arg {
    pub kind: u8,
    pub memory: u8,
    pub device: u16,
    pub r#type: u32,
    pub r#as: payload,
    pub size: u64,
}

#[repr(C)]
pub struct drydock_descriptor {
    pub base: drydock_arg,
    pub rank: u32,
    pub flags: u32,
    pub shape: [i64; DRYDOCK_MAX_RANK],
    pub strides: [i64; DRYDOCK_MAX_RANK],
    pub block: [i64; DRYDOCK_MAX_RANK],
    pub layout: *const c_char,
}

#[repr(C)]
pub struct drydock_grid {
    pub x: i64,
    pub y: i64,
    pub z: i64,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct drydock_option {
    pub name: *const c_char,
    pub value: drydock_arg,
}

#[repr(C)]
pub struct drydock_allocator {
    pub user: *mut c_void,
    pub allocate: unsafe extern "C" fn(*mut c_void, u64, u64, *mut c_void) -> u64,
    pub release: unsafe extern "C" fn(*mut c_void, u64, *mut c_void),
}

#[repr(C)]
pub struct drydock_settings {
    pub options: *const drydock_option,
    pub option_count: usize,
    pub allocator: *const drydock_allocator,
    pub target: *const c_char,
    pub flags: u64,
    pub other_streams: *const *mut c_void,
    pub other_stream_count: usize,
    pub reserved: [u64; 1],
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct drydock_tensor {
    pub data: drydock_arg,
    pub rank: u64,
    pub shape: [i64; DRYDOCK_MAX_DIMS],
    pub strides: [i64; DRYDOCK_MAX_DIMS],
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct drydock_output {
    pub tensor: drydock_tensor,
    pub bytes: u64,
    pub offset: u64,
    pub within_input: i32,
    pub within_output: i32,
    pub reserved: [u64; 2],
}

#[repr(C)]
pub struct drydock_function_info {
    pub name: *const c_char,
    pub input_count: usize,
    pub output_count: usize,
    pub plan_count: usize,
    pub backends: u32,
    pub replaces_operators: u32,
    pub reserved: [u64; 2],
}

#[repr(C)]
pub struct drydock_model_info {
    pub name: *const c_char,
    pub tensor_count: usize,
    pub weight_bytes: u64,
    pub state_bytes: u64,
    pub reserved: [u64; 4],
}

#[repr(C)]
pub struct drydock_model_tensor {
    pub names: *const *const c_char,
    pub name_count: usize,
    pub tensor: drydock_tensor,
    pub role: u32,
    pub is_in_state_dict: u32,
    pub is_required: u64,
    pub reserved: [u64; 2],
}

#[repr(C)]
pub struct drydock_named_tensor {
    pub name: *const c_char,
    pub tensor: drydock_tensor,
}

#[repr(C)]
pub struct drydock_kernel_info {
    pub name: *const c_char,
    pub id: *const c_char,
    pub argument_count: usize,
    pub variant_count: usize,
    pub index: u32,
    pub backends: u32,
    pub reserved: [u64; 3],
}

#[repr(C)]
pub struct drydock_argument_info {
    pub name: *const c_char,
    pub default_value: drydock_arg,
    pub flags: u64,
    pub is_read_only: u64,
    pub reserved: [u64; 2],
}

#[repr(C)]
pub struct drydock_contract {
    pub symbol: *const c_char,
    pub target: *const c_char,
    pub triton: *const c_char,
    pub threads: u32,
    pub shared: u32,
    pub cluster: [u32; 3],
    pub flags: u32,
    pub param_count: u32,
    pub scratch_alignment: u32,
    pub scratch_per_program: u64,
    pub registers: u32,
    pub spill_bytes: u32,
    pub reserved: [u64; 4],
}

#[repr(C)]
pub struct drydock_param {
    pub name: *const c_char,
    pub r#type: *const c_char,
    pub size: u32,
    pub source: u32,
    pub argument: i32,
    pub dimension: u32,
    pub reserved: [u64; 2],
}

macro_rules! functions {
    ($(fn $name:ident($($parameter:ident: $type:ty),* $(,)?) $(-> $result:ty)?;)*) => {
        extern "C" {$(
            #[link_name = concat!(env!("DRYDOCK_SYMBOL_PREFIX"), stringify!($name))]
            pub fn $name($($parameter: $type),*) $(-> $result)?;
        )*}
    };
}

functions! {
    fn drydock_last_error() -> *const c_char;
    fn drydock_open(path: *const c_char, bundle: *mut *mut drydock_bundle) -> i32;
    fn drydock_open_memory(data: *const c_void, size: usize, bundle: *mut *mut drydock_bundle) -> i32;
    fn drydock_close(bundle: *mut drydock_bundle);
    fn drydock_abandon(bundle: *mut drydock_bundle);
    fn drydock_find_kernel(bundle: *mut drydock_bundle, name: *const c_char, kernel: *mut *const drydock_kernel) -> i32;
    fn drydock_kernel_count(bundle: *const drydock_bundle) -> usize;
    fn drydock_kernel_at(bundle: *mut drydock_bundle, index: usize, kernel: *mut *const drydock_kernel) -> i32;
    fn drydock_launch(
        kernel: *const drydock_kernel, grid: drydock_grid, args: *const drydock_arg, arg_count: usize,
        stream: *mut c_void, settings: *const drydock_settings,
    ) -> i32;
    fn drydock_select(
        kernel: *const drydock_kernel, args: *const drydock_arg, arg_count: usize, settings: *const drydock_settings,
        variant: *mut *const drydock_variant,
    ) -> i32;
    fn drydock_explain(
        kernel: *const drydock_kernel, args: *const drydock_arg, arg_count: usize, settings: *const drydock_settings,
        text: *mut c_char, capacity: usize,
    ) -> i32;
    fn drydock_preload(kernel: *const drydock_kernel, device: c_int) -> i32;
    fn drydock_find_function(
        bundle: *mut drydock_bundle, name: *const c_char, function: *mut *const drydock_function,
    ) -> i32;
    fn drydock_function_count(bundle: *const drydock_bundle) -> usize;
    fn drydock_function_at(bundle: *mut drydock_bundle, index: usize, function: *mut *const drydock_function) -> i32;
    fn drydock_describe_function(function: *const drydock_function, info: *mut drydock_function_info) -> i32;
    fn drydock_check_fixed(
        function: *const drydock_function, name: *const c_char, built: drydock_arg, given: drydock_arg,
    ) -> i32;
    fn drydock_measure_function(
        function: *const drydock_function, inputs: *const drydock_arg, input_count: usize,
        settings: *const drydock_settings, outputs: *mut drydock_output, output_count: usize, workspace_bytes: *mut u64,
    ) -> i32;
    fn drydock_call_function(
        function: *const drydock_function, inputs: *const drydock_arg, input_count: usize, outputs: *const drydock_arg,
        output_count: usize, workspace: drydock_arg, stream: *mut c_void, settings: *const drydock_settings,
    ) -> i32;
    fn drydock_bind_function(
        function: *const drydock_function, inputs: *const drydock_arg, input_count: usize, outputs: *const drydock_arg,
        output_count: usize, workspace: drydock_arg, settings: *const drydock_settings, graph: *mut *mut drydock_graph,
    ) -> i32;
    fn drydock_replay(graph: *const drydock_graph, stream: *mut c_void) -> i32;
    fn drydock_free_graph(graph: *mut drydock_graph);
    fn drydock_model_count(bundle: *const drydock_bundle) -> usize;
    fn drydock_model_at(bundle: *mut drydock_bundle, index: usize, model: *mut *const drydock_model) -> i32;
    fn drydock_function_model(function: *const drydock_function) -> *const drydock_model;
    fn drydock_describe_model(model: *const drydock_model, info: *mut drydock_model_info) -> i32;
    fn drydock_describe_model_tensor(
        model: *const drydock_model, index: usize, tensor: *mut drydock_model_tensor,
    ) -> i32;
    fn drydock_load_weights(
        model: *const drydock_model, path: *const c_char, device: c_int, flags: u64, weights: *mut *mut drydock_weights,
    ) -> i32;
    fn drydock_bind_weights(
        model: *const drydock_model, tensors: *const drydock_named_tensor, count: usize, device: c_int, flags: u64,
        weights: *mut *mut drydock_weights,
    ) -> i32;
    fn drydock_release_weights(weights: *mut drydock_weights);
    fn drydock_create_instance(weights: *mut drydock_weights, instance: *mut *mut drydock_instance) -> i32;
    fn drydock_free_instance(instance: *mut drydock_instance);
    fn drydock_call_instance(
        instance: *mut drydock_instance, function: *const drydock_function, inputs: *const drydock_arg,
        input_count: usize, outputs: *const drydock_arg, output_count: usize, stream: *mut c_void,
        settings: *const drydock_settings,
    ) -> i32;
    fn drydock_reset_instance(instance: *mut drydock_instance, stream: *mut c_void) -> i32;
    fn drydock_synchronize_instance(instance: *mut drydock_instance) -> i32;
    fn drydock_describe_kernel(kernel: *const drydock_kernel, info: *mut drydock_kernel_info) -> i32;
    fn drydock_describe_argument(kernel: *const drydock_kernel, index: usize, info: *mut drydock_argument_info) -> i32;
    fn drydock_variant_at(kernel: *const drydock_kernel, index: usize, variant: *mut *const drydock_variant) -> i32;
    fn drydock_variant_contract(variant: *const drydock_variant, contract: *mut drydock_contract) -> i32;
    fn drydock_variant_param(variant: *const drydock_variant, index: usize, param: *mut drydock_param) -> i32;
    fn drydock_variant_binary(variant: *const drydock_variant, data: *mut *const c_void, size: *mut usize) -> i32;
    fn drydock_variant_constant(variant: *const drydock_variant, name: *const c_char, value: *mut drydock_arg) -> i32;
}
