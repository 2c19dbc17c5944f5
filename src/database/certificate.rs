//! Reads the parts of an X.509 certificate or key that rustls does not give, and the certificates that it refuses.

use rustls::pki_types::{SignatureVerificationAlgorithm, UnixTime};

const INTEGER: u8 = 0x02;
const BITS: u8 = 0x03;
const IDENTIFIER: u8 = 0x06;
const SHORT_TIME: u8 = 0x17;
const SEQUENCE: u8 = 0x30;
const SET: u8 = 0x31;
const VERSION: u8 = 0xA0;
const EXTENSIONS: u8 = 0xA3;
const COMMON_NAME: &[u8] = &[0x55, 0x04, 0x03];
const ALTERNATIVE_NAMES: &[u8] = &[0x55, 0x1D, 0x11];

/// Takes the next element of DER off `input`, and returns its tag and its content.
fn element<'a>(input: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let tag = *input.split_off_first()?;
    let length = match *input.split_off_first()? {
        short @ ..=0x7F => short.into(),
        long @ 0x81..=0x83 => {
            input.split_off(..usize::from(long - 0x80))?.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte))
        }
        _ => return None,
    };
    Some((tag, input.split_off(..length)?))
}

/// The content of the next element, which is taken only if it has this tag.
fn take<'a>(input: &mut &'a [u8], tag: u8) -> Option<&'a [u8]> {
    if input.first() != Some(&tag) {
        return None;
    }
    Some(element(input)?.1)
}

fn bits<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    take(input, BITS)?.strip_prefix(&[0])
}

/// Seconds since 1970.
fn time(input: &mut &[u8]) -> Option<i64> {
    let (tag, text) = element(input)?;
    let text = str::from_utf8(text).ok()?;
    let century = match tag {
        SHORT_TIME if text < "50" => "20",
        SHORT_TIME => "19",
        _ => "",
    };
    let time = jiff::civil::DateTime::strptime("%Y%m%d%H%M%SZ", format!("{century}{text}")).ok()?;
    Some(time.duration_since(jiff::civil::date(1970, 1, 1).into()).as_secs())
}

/// What follows `identifier` in a sequence that starts with it.
fn value_of<'a>(mut pair: &'a [u8], identifier: &[u8]) -> Option<&'a [u8]> {
    (take(&mut pair, IDENTIFIER)? == identifier).then_some(pair)
}

/// Whether `der` is a public key with RSA's two numbers, of which the modulus has at least 512 bits.
pub fn is_rsa_key(mut der: &[u8]) -> bool {
    let mut modulus = || {
        let mut key_info = take(&mut der, SEQUENCE)?;
        take(&mut key_info, SEQUENCE)?;
        let mut numbers = take(&mut bits(&mut key_info)?, SEQUENCE)?;
        let modulus = take(&mut numbers, INTEGER)?;
        take(&mut numbers, INTEGER).map(|_| modulus)
    };
    modulus().is_some_and(|modulus| modulus.iter().skip_while(|byte| **byte == 0).count() >= 64)
}

pub struct Certificate<'a> {
    /// Version 1 has no extensions. `openssl x509 -req` made such certificates until OpenSSL 3.2.
    pub is_version_1: bool,
    not_before: i64,
    not_after: i64,
    issuer: &'a [u8],
    subject: &'a [u8],
    key_algorithm: &'a [u8],
    key: &'a [u8],
    extensions: &'a [u8],
    signed: &'a [u8],
    signature_algorithm: &'a [u8],
    signature: &'a [u8],
}

impl<'a> Certificate<'a> {
    pub fn parse(mut der: &'a [u8]) -> Option<Self> {
        let whole = take(&mut der, SEQUENCE)?;
        let mut rest = whole;
        let mut body = take(&mut rest, SEQUENCE)?;
        let signed = &whole[..whole.len() - rest.len()];
        let is_version_1 = take(&mut body, VERSION).is_none();
        take(&mut body, INTEGER)?;
        let signature_algorithm = take(&mut body, SEQUENCE)?;
        let issuer = take(&mut body, SEQUENCE)?;
        let mut validity = take(&mut body, SEQUENCE)?;
        let subject = take(&mut body, SEQUENCE)?;
        let mut key_info = take(&mut body, SEQUENCE)?;
        let extensions = std::iter::from_fn(|| element(&mut body)).find(|(tag, _)| *tag == EXTENSIONS);
        take(&mut rest, SEQUENCE).filter(|repeated| *repeated == signature_algorithm)?;
        Some(Self {
            is_version_1,
            not_before: time(&mut validity)?,
            not_after: time(&mut validity)?,
            issuer,
            subject,
            key_algorithm: take(&mut key_info, SEQUENCE)?,
            key: bits(&mut key_info)?,
            extensions: extensions.map_or(Some(&[][..]), |(_, mut list)| take(&mut list, SEQUENCE))?,
            signed,
            signature_algorithm,
            signature: bits(&mut rest)?,
        })
    }

    pub fn is_current(&self, now: UnixTime) -> bool {
        (self.not_before..=self.not_after).contains(&(now.as_secs() as i64))
    }

    pub fn has_alternative_names(&self) -> bool {
        let mut list = self.extensions;
        std::iter::from_fn(|| take(&mut list, SEQUENCE)).any(|own| value_of(own, ALTERNATIVE_NAMES).is_some())
    }

    pub fn common_name(&self) -> Option<&'a str> {
        let mut parts = self.subject;
        let mut pairs = std::iter::from_fn(|| take(&mut take(&mut parts, SET)?, SEQUENCE));
        str::from_utf8(element(&mut pairs.find_map(|pair| value_of(pair, COMMON_NAME))?)?.1).ok()
    }

    /// Whether this certificate's key made `signature`, by one of `algorithms`.
    pub fn has_signed<'b>(
        &self,
        message: &[u8],
        signature: &[u8],
        algorithms: impl IntoIterator<Item = &'b &'static dyn SignatureVerificationAlgorithm>,
    ) -> bool {
        let mut fitting = algorithms.into_iter().filter(|own| own.public_key_alg_id().as_ref() == self.key_algorithm);
        fitting.any(|own| own.verify_signature(self.key, message, signature).is_ok())
    }

    pub fn has_issued(&self, other: &Certificate, algorithms: &[&'static dyn SignatureVerificationAlgorithm]) -> bool {
        let named = algorithms.iter().filter(|own| own.signature_alg_id().as_ref() == other.signature_algorithm);
        self.subject == other.issuer && self.has_signed(other.signed, other.signature, named)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rustls::pki_types::CertificateDer;
    use rustls::pki_types::pem::PemObject;

    use super::*;

    /// `openssl req -x509` made it, with no alternative names.
    const SELF_SIGNED: &str = "\
-----BEGIN CERTIFICATE-----
MIIBYzCCARWgAwIBAgIUeCI4nxKeVgk/H+LTskG5wEdEE1IwBQYDK2VwMCYxDzAN
BgNVBAoMBmFicGVyZjETMBEGA1UEAwwKZGIuZXhhbXBsZTAgFw0yNzAxMDEwMTE4
NTJaGA8yMDU0MDUxOTAxMTg1MlowJjEPMA0GA1UECgwGYWJwZXJmMRMwEQYDVQQD
DApkYi5leGFtcGxlMCowBQYDK2VwAyEAfCA89Lg9jqGk4X3TfUS89pyR3qEkHhwZ
6J29kmHmApWjUzBRMB0GA1UdDgQWBBTpSETS+3vMnqPGaoGcOioTanMsczAfBgNV
HSMEGDAWgBTpSETS+3vMnqPGaoGcOioTanMsczAPBgNVHRMBAf8EBTADAQH/MAUG
AytlcANBAEjX92gF9l2zizw2dCk8b+PRzWoZZS877VW7oKCFbVYQG/o+wgczi9lI
mrBVoSkylTW5Fp02lmNo1aTl7bFhXQ0=
-----END CERTIFICATE-----
";

    fn is_signed_by_itself(der: &[u8]) -> bool {
        #[allow(deprecated, reason = "it is the provider that connections use")]
        let algorithms = rustls::crypto::ring::default_provider().signature_verification_algorithms.all;
        Certificate::parse(der).is_some_and(|own| own.has_issued(&own, algorithms))
    }

    #[test]
    fn a_certificate_has_the_name_and_the_dates_that_openssl_shows() {
        let der = CertificateDer::from_pem_slice(SELF_SIGNED.as_bytes()).unwrap();
        let own = Certificate::parse(&der).unwrap();
        assert_eq!((own.common_name(), own.has_alternative_names()), (Some("db.example"), false));
        assert_eq!((own.not_before, own.not_after), (1_798_766_332, 2_662_766_332));
        let is_current = |seconds| own.is_current(UnixTime::since_unix_epoch(std::time::Duration::from_secs(seconds)));
        assert!(is_current(1_798_766_332) && !is_current(1_798_766_332 - 1) && !is_current(2_662_766_332 + 1));
        assert!(is_signed_by_itself(&der));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_changed_certificate_passes(at: prop::sample::Index, change in 1..=255u8) {
            let mut der = CertificateDer::from_pem_slice(SELF_SIGNED.as_bytes()).unwrap().to_vec();
            *at.get_mut(&mut der) ^= change;
            if let Some(own) = Certificate::parse(&der) {
                std::hint::black_box((own.common_name(), own.has_alternative_names()));
            }
            prop_assert!(!is_signed_by_itself(&der));
        }
    }
}
