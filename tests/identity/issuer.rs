//! An issuer over HTTPS that, like a Kubernetes API server, has its own authority and wants a token
//! for its keys.

use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use pgleash_harness::Certificates;
use pgleash_policy::{ClientTls, Tls};
use ring::rand::SystemRandom;
use ring::signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

const READER_TOKEN: &str = "may-read-the-keys";

pub enum Key {
    Rsa(RsaKeyPair),
    P256(EcdsaKeyPair),
    Ed25519(Ed25519KeyPair),
}

pub struct Issuer {
    pub url: String,
    /// The key set, and how often it has been fetched.
    published: Arc<Mutex<(Value, usize)>>,
    folder: TempDir,
}

pub fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

impl Key {
    /// Always the same one. ring makes none.
    pub fn rsa() -> Self {
        static DER: LazyLock<Vec<u8>> = LazyLock::new(|| {
            let script = "openssl genrsa 2048 | openssl pkcs8 -topk8 -nocrypt -outform DER";
            Command::new("sh").args(["-c", script]).output().unwrap().stdout
        });
        Self::Rsa(RsaKeyPair::from_pkcs8(&DER).unwrap())
    }

    pub fn p256() -> Self {
        let (scheme, random) = (&signature::ECDSA_P256_SHA256_FIXED_SIGNING, SystemRandom::new());
        Self::P256(
            EcdsaKeyPair::from_pkcs8(
                scheme,
                EcdsaKeyPair::generate_pkcs8(scheme, &random).unwrap().as_ref(),
                &random,
            )
            .unwrap(),
        )
    }

    pub fn ed25519() -> Self {
        Self::Ed25519(
            Ed25519KeyPair::from_pkcs8(
                Ed25519KeyPair::generate_pkcs8(&SystemRandom::new()).unwrap().as_ref(),
            )
            .unwrap(),
        )
    }

    pub fn public(&self, id: &str) -> Value {
        match self {
            Self::Rsa(key) => {
                let parts = signature::RsaPublicKeyComponents::<Vec<u8>>::from(key.public());
                json!({"kid": id, "use": "sig", "kty": "RSA", "alg": "RS256", "n": encode(parts.n), "e": encode(parts.e)})
            }
            Self::P256(key) => {
                let (x, y) = key.public_key().as_ref()[1..].split_at(32);
                json!({"kid": id, "kty": "EC", "crv": "P-256", "x": encode(x), "y": encode(y)})
            }
            Self::Ed25519(key) => {
                json!({"kid": id, "kty": "OKP", "crv": "Ed25519", "x": encode(key.public_key())})
            }
        }
    }

    pub fn sign(&self, id: &str, claims: &Value) -> String {
        let algorithm = match self {
            Self::Rsa(_) => "RS256",
            Self::P256(_) => "ES256",
            Self::Ed25519(_) => "EdDSA",
        };
        let message = format!(
            "{}.{}",
            encode(json!({"alg": algorithm, "kid": id}).to_string()),
            encode(claims.to_string())
        );
        let signature = match self {
            Self::Rsa(key) => {
                let mut signature = vec![0; key.public().modulus_len()];
                key.sign(
                    &signature::RSA_PKCS1_SHA256,
                    &SystemRandom::new(),
                    message.as_bytes(),
                    &mut signature,
                )
                .unwrap();
                encode(signature)
            }
            Self::P256(key) => encode(key.sign(&SystemRandom::new(), message.as_bytes()).unwrap()),
            Self::Ed25519(key) => encode(key.sign(message.as_bytes())),
        };
        format!("{message}.{signature}")
    }
}

impl Issuer {
    pub async fn start(keys: &[Value]) -> Self {
        let (certificates, folder) = (Certificates::new(&["127.0.0.1"]), TempDir::new().unwrap());
        let [_, cert, key] = [
            ("ca.crt", certificates.authority),
            ("cert", certificates.cert),
            ("key", certificates.key),
        ]
        .map(|(name, text)| {
            std::fs::write(folder.path().join(name), text).unwrap();
            folder.path().join(name)
        });
        let tls = TlsAcceptor::from(
            pgleash_connect::server_tls(&Tls { cert, key }, &ClientTls::default()).unwrap(),
        );
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let issuer = Self {
            url: format!("https://{}", listener.local_addr().unwrap()),
            published: Arc::default(),
            folder,
        };
        issuer.publish(keys);
        let (url, published) = (issuer.url.clone(), issuer.published.clone());
        tokio::spawn(async move {
            loop {
                let Ok(socket) = tls.accept(listener.accept().await.unwrap().0).await else {
                    continue;
                };
                let (mut socket, mut head) = (BufReader::new(socket), String::new());
                while socket.read_line(&mut head).await.unwrap_or(0) > 2 {}
                let body = match head
                    .split(' ')
                    .nth(1)
                    .filter(|_| head.contains(&format!("Bearer {READER_TOKEN}")))
                {
                    Some("/.well-known/openid-configuration") => {
                        json!({"issuer": url, "jwks_uri": format!("{url}/openid/v1/jwks")})
                    }
                    Some("/openid/v1/jwks") => {
                        let (keys, fetches) = &mut *published.lock().unwrap();
                        *fetches += 1;
                        keys.clone()
                    }
                    _ => Value::Null,
                };
                let status = if body.is_null() { "403 Forbidden" } else { "200 OK" };
                let answer = format!(
                    "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}",
                    body.to_string().len()
                );
                socket.write_all(answer.as_bytes()).await.ok();
                socket.shutdown().await.ok();
            }
        });
        issuer
    }

    pub fn publish(&self, keys: &[Value]) {
        self.published.lock().unwrap().0 = json!({ "keys": keys });
    }

    pub fn fetches(&self) -> usize {
        self.published.lock().unwrap().1
    }

    /// The keys of a config's section for it, less the rules.
    pub fn config(&self) -> String {
        format!(
            "url = '{}'\naudience = 'pgleash'\ntoken = '{READER_TOKEN}'\nca = '{}'",
            self.url,
            self.folder.path().join("ca.crt").display()
        )
    }
}
