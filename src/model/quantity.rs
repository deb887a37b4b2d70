//! Kubernetes resource quantities, in exact arithmetic. The crates for them go through `f64`.

use std::str::FromStr;

use serde_json::Value;

const NANO: u128 = 1_000_000_000;
/// Schedulers count in 64-bit integers.
const LIMIT: u128 = i64::MAX as u128 * NANO;
const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// In billionths, Kubernetes' finest unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(u128);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    #[error("is not a quantity")]
    Malformed,
    #[error("is negative")]
    Negative,
    #[error("is too large, or has too many digits")]
    TooLarge,
}

impl Quantity {
    pub const ONE: Self = Self(1_000_000_000);

    /// A manifest may hold a bare number.
    pub fn from_json(value: &Value) -> Result<Self, QuantityError> {
        match value {
            Value::String(text) => text.parse(),
            Value::Number(number) => number.to_string().parse(),
            _ => Err(QuantityError::Malformed),
        }
    }

    pub fn plus(self, other: Self) -> Result<Self, QuantityError> {
        Self::within_limit(self.0.checked_add(other.0))
    }

    /// It stays as it is where the sum would be too large.
    pub fn saturating_plus(self, other: Self) -> Self {
        self.plus(other).unwrap_or(self)
    }

    /// It stops at zero.
    pub fn minus(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    pub fn times(self, count: u32) -> Result<Self, QuantityError> {
        Self::within_limit(self.0.checked_mul(count.into()))
    }

    /// Rounds up.
    pub fn in_whole_thousandths(self) -> Self {
        Self(self.0.next_multiple_of(NANO / 1000))
    }

    /// Exact, with a binary suffix if it counts `bytes` and one fits.
    pub fn format(self, bytes: bool) -> String {
        let binary =
            BINARY_SUFFIXES.into_iter().zip(1..).map(|(suffix, power): (_, u32)| (suffix, NANO << (10 * power)));
        let units = [("n", 1), ("u", 1_000), ("m", 1_000_000), ("", NANO)]
            .into_iter()
            .chain(binary.filter(|_| bytes && self.0 > 0));
        let (suffix, unit) = units.filter(|(_, unit)| self.0.is_multiple_of(*unit)).last().unwrap_or(("n", 1));
        format!("{}{suffix}", self.0 / unit)
    }

    /// With no suffix, such as 1.5.
    pub fn decimal(self) -> String {
        format!("{}.{:09}", self.0 / NANO, self.0 % NANO).trim_end_matches('0').trim_end_matches('.').to_owned()
    }

    fn within_limit(nanos: Option<u128>) -> Result<Self, QuantityError> {
        nanos.filter(|nanos| *nanos <= LIMIT).map(Self).ok_or(QuantityError::TooLarge)
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (number, suffix) =
            unsigned.split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return Err(QuantityError::Malformed);
        }
        let (twos, tens) = scale(suffix).ok_or(QuantityError::Malformed)?;
        let fraction = fraction.trim_end_matches('0');
        let mut digits = whole.bytes().chain(fraction.bytes()).map(|digit| u128::from(digit - b'0'));
        let mantissa = digits.try_fold(0u128, |sum, digit| sum.checked_mul(10)?.checked_add(digit));
        let mantissa = mantissa.and_then(|mantissa| mantissa.checked_mul(1 << twos)).ok_or(QuantityError::TooLarge)?;
        if mantissa == 0 {
            return Ok(Self(0));
        } else if text.starts_with('-') {
            return Err(QuantityError::Negative);
        }
        let exponent = (i64::from(tens) + 9).saturating_sub_unsigned(fraction.len() as u64);
        let power = u32::try_from(exponent.unsigned_abs()).ok().and_then(|exponent| 10u128.checked_pow(exponent));
        Self::within_limit(if exponent >= 0 {
            power.and_then(|power| mantissa.checked_mul(power))
        } else {
            // Kubernetes rounds up, so a request is never lost.
            Some(power.map_or(1, |power| mantissa.div_ceil(power)))
        })
    }
}

/// A suffix as a power of two and a power of ten.
fn scale(suffix: &str) -> Option<(u32, i32)> {
    let binary = BINARY_SUFFIXES.into_iter().zip(1..).find(|(known, _)| *known == suffix);
    let decimal =
        ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].into_iter().zip(-3..).find(|(known, _)| *known == suffix);
    match (binary, decimal) {
        (Some((_, power)), _) => Some((10 * power, 0)),
        (_, Some((_, power))) => Some((0, 3 * power)),
        _ => Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_read_exactly() {
        for (text, exact) in [
            ("1e3", "1000"),
            ("1E3", "1000"),
            ("1E", "976562500000000Ki"),
            ("0.5Gi", "512Mi"),
            ("+.1", "100m"),
            ("2.", "2"),
            ("1.5e-3", "1500u"),
            ("1e-2147483648", "1n"),
            ("0e2147483647", "0"),
            ("-0", "0"),
            ("9007199254740993", "9007199254740993"),
            ("9223372036854775807", "9223372036854775807"),
        ] {
            assert_eq!(text.parse::<Quantity>().map(|quantity| quantity.format(true)).as_deref(), Ok(exact), "{text}");
        }
        assert_eq!(Quantity::from_json(&0.25.into()), "250m".parse());
    }

    #[test]
    fn what_cannot_be_counted_is_reported() {
        for text in ["", "Gi", ".", "1.2.3", "1 Gi", "1gi", "1e", "1e1.5", "1K", "--1", "é"] {
            assert_eq!(text.parse::<Quantity>(), Err(QuantityError::Malformed), "{text}");
        }
        for text in ["8Ei", "1e2147483647", &"9".repeat(100)] {
            assert_eq!(text.parse::<Quantity>(), Err(QuantityError::TooLarge), "{text}");
        }
        assert_eq!("-1m".parse::<Quantity>(), Err(QuantityError::Negative));
        assert_eq!("7Ei".parse::<Quantity>().unwrap().times(u32::MAX), Err(QuantityError::TooLarge));
    }
}
