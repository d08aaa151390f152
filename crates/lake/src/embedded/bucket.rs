//! A lake in S3.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsCredential};
use object_store::path::Path;
use object_store::{
    CredentialProvider, Error, GetOptions, OBJECT_STORE_COALESCE_DEFAULT, ObjectMeta, ObjectStore,
    RetryConfig, coalesce_ranges,
};
use pgleash_connect::read_secret;
use pgleash_policy::Secret;
use pgleash_query::lake::Fault;

use super::listing::{MAX_FILES, too_many_files};
use super::storage::{Children, Object};

/// So that a server that is down gives its own error, well within a call's timeout.
const RETRY_FOR: Duration = Duration::from_secs(3);

pub(crate) struct Bucket {
    store: AmazonS3,
    /// Empty, or with a `/` at its end.
    root: String,
}

/// Read for each request, so that a rewritten file takes effect.
#[derive(Debug)]
struct Key(Secret, Secret);

#[async_trait::async_trait]
impl CredentialProvider for Key {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> Result<Arc<AwsCredential>, Error> {
        let read = |secret| {
            let text = read_secret(secret).map(|it| it.expose().to_owned());
            text.map_err(|error| Error::Generic { store: "S3", source: error.into() })
        };
        Ok(AwsCredential { key_id: read(&self.0)?, secret_key: read(&self.1)?, token: None }.into())
    }
}

impl Bucket {
    pub(super) fn new(declared: &pgleash_policy::Bucket) -> Result<Self, Fault> {
        let retry =
            RetryConfig { max_retries: 5, retry_timeout: RETRY_FOR, ..RetryConfig::default() };
        let mut builder =
            AmazonS3Builder::from_env().with_bucket_name(&declared.name).with_retry(retry);
        if let Some(endpoint) = &declared.endpoint {
            builder =
                builder.with_endpoint(endpoint).with_allow_http(endpoint.starts_with("http:"));
        }
        if let Some(region) = &declared.region {
            builder = builder.with_region(region);
        }
        if let Some((id, secret)) = declared.key.clone() {
            builder = builder.with_credentials(Arc::new(Key(id, secret)));
        }
        let root = declared.prefix.iter().flat_map(|folder| [folder, "/"]).collect();
        Ok(Self { store: builder.build().map_err(unavailable)?, root })
    }

    fn key(&self, path: &str) -> Result<Path, Fault> {
        Path::parse(format!("{}{path}", self.root)).map_err(|error| unavailable(error.into()))
    }

    pub(super) async fn list(&self, path: &str, at_once: bool) -> Result<Children, Fault> {
        let prefix = self.key(path)?;
        // Some tools leave an empty object for the folder itself.
        let inside = |key: &Path| {
            key.as_ref().strip_prefix(&self.root).filter(|_| *key != prefix).map(String::from)
        };
        let object = |meta: ObjectMeta| {
            let version = Some(meta.e_tag.unwrap_or_default());
            Some(Object { path: inside(&meta.location)?, size: meta.size, version })
        };
        if !at_once {
            let found = self.store.list_with_delimiter(Some(&prefix)).await.map_err(unavailable)?;
            let folders = found.common_prefixes.iter().filter_map(inside).collect();
            return Ok(Children {
                folders,
                objects: found.objects.into_iter().filter_map(object).collect(),
            });
        }
        let (mut all, mut children) = (self.store.list(Some(&prefix)), Children::default());
        while let Some(meta) = all.try_next().await.map_err(unavailable)? {
            children.objects.extend(object(meta));
            // Hadoop leaves a checksum beside each file.
            if children.objects.len() > 3 * MAX_FILES {
                return Err(too_many_files(path));
            }
        }
        Ok(children)
    }

    pub(super) async fn read(
        &self,
        object: &Object,
        ranges: &[Range<u64>],
    ) -> Result<Vec<Bytes>, Fault> {
        let key = &self.key(&object.path)?;
        let fetch = |range: Range<u64>| async move {
            if range.is_empty() {
                return Ok(Bytes::new());
            }
            let if_match = object.version.clone().filter(|tag| !tag.is_empty());
            let options =
                GetOptions { if_match, range: Some(range.into()), ..GetOptions::default() };
            self.store.get_opts(key, options).await?.bytes().await
        };
        coalesce_ranges(ranges, fetch, OBJECT_STORE_COALESCE_DEFAULT).await.map_err(|error| {
            match error {
                Error::NotFound { .. } | Error::Precondition { .. } => {
                    Fault::Changed(object.path.clone())
                }
                error => unavailable(error),
            }
        })
    }
}

/// Only the cause, since an agent reads it. The rest has the server's address, and may have the key's id.
fn unavailable(error: Error) -> Fault {
    let text = crate::explained(&error);
    let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>"));
    let root =
        std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source()).last();
    let cause = code.map(|(code, _)| code.to_owned()).or(root.map(ToString::to_string));
    Fault::Unavailable(format!("S3: {}", cause.unwrap_or_default()))
}
