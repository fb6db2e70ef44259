//! What needs no bundle and no driver. The rest is in the repository's tests/integration/rust, which makes both.

use drydock::build::Kernels;
use drydock::{
    Arg, Bundle, Error, ErrorKind, Instance, Kernel, LaunchOption, Model, NamedTensor, Ptr, Stream, Value, Variant,
    Weights,
};

#[test]
fn handles_cross_threads() {
    fn shared<T: Send + Sync + 'static>() {}
    shared::<(Bundle, Kernel, Variant, Error)>();
    shared::<(Model, Weights, Instance, NamedTensor)>();
    shared::<(Arg, LaunchOption, Ptr<f32>, Stream)>();
}

#[test]
fn a_missing_file_is_named() {
    for path in ["no such.dock".to_owned(), "long/".repeat(40)] {
        let error = Bundle::open(&path).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Io);
        assert!(error.to_string().contains(&path), "{error}");
    }
}

#[test]
fn a_nul_in_a_path_is_an_error() {
    assert_eq!(Bundle::open("Cargo.toml\0.dock").unwrap_err().kind(), ErrorKind::Usage);
}

#[test]
fn other_bytes_are_no_bundle() {
    assert_eq!(Bundle::open("Cargo.toml").unwrap_err().kind(), ErrorKind::Damaged);
    assert_eq!(Bundle::from_bytes(Vec::new()).unwrap_err().kind(), ErrorKind::Damaged);
    assert_eq!(Bundle::from_bytes(&[0xff; 4096]).unwrap_err().kind(), ErrorKind::Damaged);
}

#[test]
fn a_value_converts_only_to_a_type_that_holds_it() {
    assert_eq!(u8::try_from(Value::Int(255)), Ok(255));
    assert_eq!(u8::try_from(Value::Int(256)), Err(Value::Int(256)));
    assert!(usize::try_from(Value::Int(-1)).is_err());
    assert!(i64::try_from(Value::Bool(true)).is_err());
}

#[test]
fn a_generated_name_cannot_leave_its_folder() {
    let error = Kernels::bundle("add.dock").generate("../add").unwrap_err();
    assert!(error.to_string().contains("no identifier"), "{error}");
}
