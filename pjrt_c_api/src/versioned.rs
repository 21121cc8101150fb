//! Structs that carry their own size.

/// A struct that starts with a `struct_size` field.
///
/// # Safety
///
/// The type is `repr(C)`, its first field is a `usize`, and it is valid when all its bytes are zero.
pub unsafe trait Versioned: Copy {
    /// Where the last field ends, which may be before the end of the struct.
    const STRUCT_SIZE: usize;

    /// A value with `struct_size` set and every other field zero or null.
    fn new() -> Self {
        // SAFETY: the trait promises that zero is valid and that a `usize` comes first.
        unsafe {
            let mut value: Self = std::mem::zeroed();
            (&raw mut value).cast::<usize>().write(Self::STRUCT_SIZE);
            value
        }
    }
}

pub(crate) const fn size_of_field<S, F>(_field: fn(&S) -> &F) -> usize {
    size_of::<F>()
}

/// Implements [`Versioned`] for each `Struct: last_field`.
macro_rules! sized {
    ($($name:ident: $last:ident,)*) => {$(
        // SAFETY: these structs hold only numbers, raw pointers and optional functions, and the assertion below checks
        // the first field.
        unsafe impl Versioned for $name {
            const STRUCT_SIZE: usize =
                std::mem::offset_of!($name, $last) + $crate::versioned::size_of_field(|value: &$name| &value.$last);
        }
        const _: () = assert!(std::mem::offset_of!($name, struct_size) == 0);
    )*};
}
