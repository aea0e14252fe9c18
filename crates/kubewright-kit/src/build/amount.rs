use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kubewright_internal::quantity;
use kubewright_runtime::{Error, Result};

const BILLION: i128 = 1_000_000_000;

/// The exact value of a quantity, to compare and to calculate with. Arithmetic saturates, and never panics.
///
/// ```
/// # use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
/// # use kubewright_kit::Amount;
/// let memory = Amount::of(&Quantity("1Gi".into()))?;
/// assert_eq!(memory.percent(75).whole(), 768 << 20);
/// assert!(memory > Amount::of(&Quantity("1G".into()))?);
/// # kubewright_runtime::Result::<()>::Ok(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[must_use]
pub struct Amount {
    nanos: i128,
}

impl Amount {
    /// It fails with a terminal error if the text is no quantity.
    pub fn of(Quantity(text): &Quantity) -> Result<Self> {
        let problem = || format!("cannot calculate with the quantity `{text}`; write one such as 512Mi or 250m");
        let nanos = quantity::nanos(text).ok_or_else(|| Error::terminal(problem()).reason("InvalidQuantity"))?;
        Ok(Self { nanos })
    }

    /// This share of it. More than 100 makes it larger.
    pub fn percent(self, percent: u32) -> Self {
        let nanos = self.nanos.saturating_mul(percent.into()) / 100;
        Self { nanos }
    }

    /// In bytes or cores, without the fraction.
    pub fn whole(self) -> i64 {
        (self.nanos / BILLION).clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    /// As a quantity, with the largest unit that is exact.
    pub fn quantity(self) -> Quantity {
        let units = [
            ("Ti", BILLION << 40),
            ("Gi", BILLION << 30),
            ("Mi", BILLION << 20),
            ("Ki", BILLION << 10),
            ("", BILLION),
            ("m", 1_000_000),
        ];
        let exact = units.into_iter().find(|(_, size)| self.nanos % size == 0);
        let (unit, size) = exact.unwrap_or(("n", 1));
        Quantity(format!("{}{unit}", self.nanos / size))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(text: &str) -> Amount {
        Amount::of(&Quantity(text.into())).unwrap()
    }

    #[test]
    fn arithmetic_is_exact() {
        assert_eq!(of("1Gi").percent(150).quantity().0, "1536Mi");
        assert_eq!(of("1").percent(75).quantity().0, "750m");
        assert_eq!(of("2Gi").percent(150).quantity().0, "3Gi");
        assert_eq!(of("1500m").whole(), 1);
    }

    #[test]
    fn extremes_saturate_and_nonsense_is_named() {
        assert_eq!(of("1e29").percent(u32::MAX).whole(), i64::MAX);
        let error = Amount::of(&Quantity("1 GB".into())).unwrap_err();
        assert!(error.to_string().contains("`1 GB`"), "{error}");
    }
}
