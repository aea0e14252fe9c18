//! Kubernetes counts in `i32`, where a spec is better off with an unsigned type.

/// A number of pods: a `u8`, `u16`, `u32`, `usize` or `i32`. One above `i32::MAX` counts as that.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a number of pods",
    note = "use a `u8`, `u16`, `u32`, `usize` or `i32`"
)]
pub trait Count {
    /// As Kubernetes has it.
    fn count(self) -> i32;
}

macro_rules! counts {
    ($($integer:ty)*) => {
        $(impl Count for $integer {
            fn count(self) -> i32 {
                i32::try_from(self).unwrap_or(i32::MAX)
            }
        })*
    };
}

counts!(u8 u16 u32 usize i32);

/// A [`Count`], or an `Option<i32>`.
// With more than one type of `Option`, the compiler could not tell which a plain `None` is.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a number of pods",
    note = "use a `u8`, `u16`, `u32`, `usize`, `i32` or `Option<i32>`"
)]
pub trait OptionalCount {
    /// As Kubernetes has it.
    fn optional_count(self) -> Option<i32>;
}

impl<C: Count> OptionalCount for C {
    fn optional_count(self) -> Option<i32> {
        Some(self.count())
    }
}

impl OptionalCount for Option<i32> {
    fn optional_count(self) -> Option<i32> {
        self
    }
}
