//! Has jsonwebtoken check signatures with ring, which TLS brings along anyway. Only public-key
//! algorithms are known, so no token can pass by naming HMAC or `none`.

use jsonwebtoken::crypto::{CryptoProvider, JwtVerifier, KeyUtils};
use jsonwebtoken::errors::{ErrorKind, Result};
use jsonwebtoken::signature::{Error, Verifier};
use jsonwebtoken::{Algorithm, DecodingKey, DecodingKeyKind};
use ring::signature::{self as scheme, RsaPublicKeyComponents, UnparsedPublicKey};

static RING: CryptoProvider = CryptoProvider {
    signer_factory: |_, _| Err(ErrorKind::UnsupportedAlgorithm.into()),
    verifier_factory: verifier,
    key_utils: KeyUtils::new_unimplemented(),
};

struct Check(Algorithm, DecodingKey);

pub(super) fn install() {
    RING.install_default().ok();
}

fn verifier(algorithm: &Algorithm, key: &DecodingKey) -> Result<Box<dyn JwtVerifier>> {
    Ok(Box::new(Check(*algorithm, key.clone())))
}

impl JwtVerifier for Check {
    fn algorithm(&self) -> Algorithm {
        self.0
    }
}

impl Verifier<Vec<u8>> for Check {
    fn verify(&self, message: &[u8], signature: &Vec<u8>) -> std::result::Result<(), Error> {
        let checked = match self.1.kind() {
            DecodingKeyKind::RsaModulusExponent { n, e } => {
                let padding = match self.0 {
                    Algorithm::RS256 => &scheme::RSA_PKCS1_2048_8192_SHA256,
                    Algorithm::RS384 => &scheme::RSA_PKCS1_2048_8192_SHA384,
                    Algorithm::RS512 => &scheme::RSA_PKCS1_2048_8192_SHA512,
                    Algorithm::PS256 => &scheme::RSA_PSS_2048_8192_SHA256,
                    Algorithm::PS384 => &scheme::RSA_PSS_2048_8192_SHA384,
                    Algorithm::PS512 => &scheme::RSA_PSS_2048_8192_SHA512,
                    _ => return Err(Error::new()),
                };
                // Some issuers write the modulus as a signed number.
                let n = n.strip_prefix(&[0]).unwrap_or(n);
                RsaPublicKeyComponents { n, e: &e[..] }.verify(padding, message, signature)
            }
            DecodingKeyKind::SecretOrDer(point) => {
                let curve: &dyn scheme::VerificationAlgorithm = match self.0 {
                    Algorithm::ES256 => &scheme::ECDSA_P256_SHA256_FIXED,
                    Algorithm::ES384 => &scheme::ECDSA_P384_SHA384_FIXED,
                    Algorithm::EdDSA => &scheme::ED25519,
                    _ => return Err(Error::new()),
                };
                UnparsedPublicKey::new(curve, point).verify(message, signature)
            }
        };
        checked.map_err(|_| Error::new())
    }
}
