//! The ways to say how many programs a launch has.

use crate::Result;

/// Programs along each axis, as in Python's `kernel[grid]`. Any 0 launches nothing.
///
/// It is an integer, a tuple or array of one to three, or a closure that returns one of those or a [`Result`] of one.
/// The closure takes `C`, the selected [`Variant`](crate::Variant) or an exported kernel's `Constants`, so that a grid
/// can depend on a tuned block size. Rust needs that parameter's type written out. A closure costs a second selection.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a grid",
    note = "pass an integer, a tuple or array of one to three, or a closure that takes `{C}` and returns one"
)]
pub trait Grid<C>: Resolve<C> {}

pub trait Resolve<C> {
    fn resolve(self, select: impl FnOnce() -> Result<C>) -> Result<[i64; 3]>;
}

pub trait Fixed {
    fn axes(self) -> Result<[i64; 3]>;
}

pub trait Count: TryInto<i64> {
    /// One that is too large stays too large, for the runtime to refuse.
    #[inline]
    fn count(self) -> i64 {
        self.try_into().unwrap_or(i64::MAX)
    }
}

impl<C, G: Fixed, F: FnOnce(C) -> G> Grid<C> for F {}
impl<C, G: Fixed, F: FnOnce(C) -> G> Resolve<C> for F {
    #[inline]
    fn resolve(self, select: impl FnOnce() -> Result<C>) -> Result<[i64; 3]> {
        self(select()?).axes()
    }
}

impl<G: Fixed> Fixed for Result<G> {
    #[inline]
    fn axes(self) -> Result<[i64; 3]> {
        self?.axes()
    }
}

macro_rules! fixed {
    (<$($count:ident),*> $type:ty, |$grid:pat_param| $axes:expr) => {
        impl<C, $($count: Count),*> Grid<C> for $type {}
        impl<C, $($count: Count),*> Resolve<C> for $type {
            #[inline]
            fn resolve(self, _: impl FnOnce() -> Result<C>) -> Result<[i64; 3]> {
                self.axes()
            }
        }
        impl<$($count: Count),*> Fixed for $type {
            #[inline]
            fn axes(self) -> Result<[i64; 3]> {
                let $grid = self;
                Ok($axes)
            }
        }
    };
}

macro_rules! counts {
    ($($type:ty),*) => {$(
        impl Count for $type {}
        fixed!(<> $type, |x| [x.count(), 1, 1]);
    )*};
}

counts!(i32, i64, u32, u64, usize);
fixed!(<X> (X,), |(x,)| [x.count(), 1, 1]);
fixed!(<X, Y> (X, Y), |(x, y)| [x.count(), y.count(), 1]);
fixed!(<X, Y, Z> (X, Y, Z), |(x, y, z)| [x.count(), y.count(), z.count()]);
fixed!(<X> [X; 1], |[x]| [x.count(), 1, 1]);
fixed!(<X> [X; 2], |[x, y]| [x.count(), y.count(), 1]);
fixed!(<X> [X; 3], |axes| axes.map(Count::count));
