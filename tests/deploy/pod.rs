//! What the kubelet does with a pod: its volumes, user, arguments and probes.

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use pgleash_harness::{Http, Response, eventually};
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use super::cluster::Shell;
use super::container::{Container, set_owner};
use super::{items, named, text, texts};

pub struct Pod<'a> {
    pub manifest: Value,
    pub container: Container,
    shell: &'a Shell,
    hosts: Vec<(&'static str, SocketAddr)>,
    updates: u32,
}

/// The files that a volume of a Secret or a ConfigMap shows, and their mode.
pub fn projection(shell: &Shell, volume: &Value) -> Option<(BTreeMap<String, String>, u32)> {
    let (source, object) = match (volume.get("secret"), volume.get("configMap")) {
        (Some(source), _) => (source, format!("secret/{}", text(&source["secretName"]))),
        (_, Some(source)) => (source, format!("configmap/{}", text(&source["name"]))),
        _ => return None,
    };
    let object = shell.get(&object);
    let files = object["data"].as_object().unwrap().iter().filter_map(|(key, value)| {
        let path = match source["items"].as_array() {
            Some(items) => text(&items.iter().find(|item| item["key"] == *key)?["path"]),
            None => key,
        };
        let content = match object["kind"] == "Secret" {
            true => String::from_utf8(BASE64_STANDARD.decode(text(value)).unwrap()).unwrap(),
            false => text(value).to_owned(),
        };
        Some((path.to_owned(), content))
    });
    Some((files.collect(), number(&source["defaultMode"])))
}

fn number(value: &Value) -> u32 {
    value.as_u64().unwrap().try_into().unwrap()
}

impl<'a> Pod<'a> {
    /// Runs its container `pgleash` until the probes pass.
    pub async fn start(
        shell: &'a Shell,
        manifest: Value,
        hosts: &[(&'static str, SocketAddr)],
    ) -> Pod<'a> {
        let container = Container::new(hosts);
        let mut pod = Pod { manifest, container, shell, hosts: hosts.to_vec(), updates: 0 };
        let spec = pod.spec().clone();
        let contexts = [&spec["securityContext"], &pod.manifest["spec"]["securityContext"]];
        pod.container.user = ["runAsUser", "runAsGroup"]
            .map(|key| number(contexts.iter().find_map(|context| context.get(key)).unwrap()));
        assert_eq!(spec["securityContext"]["readOnlyRootFilesystem"], true);
        assert!(spec.get("command").is_none() && spec.get("env").is_none());

        pod.sync();
        for (at, volume) in pod.mounts() {
            if let Some(folder) = pod.writable(volume) {
                if !folder.exists() {
                    fs::create_dir_all(folder.join("lost+found")).unwrap();
                    set_owner(&folder, [0, pod.fs_group()], 0o2775);
                }
                pod.container.attach(&folder, at);
            }
        }
        pod.container.start(&texts(&spec["args"])).await;
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
            if spec.get(probe).is_some() {
                eventually(probe, async || pod.passes(probe).await).await;
            }
        }
        pod
    }

    pub fn spec(&self) -> &Value {
        let spec = &self.manifest["spec"];
        named(spec.get("initContainers").unwrap_or(&spec["containers"]), "pgleash")
    }

    fn fs_group(&self) -> u32 {
        number(&self.manifest["spec"]["securityContext"]["fsGroup"])
    }

    fn mounts(&self) -> impl Iterator<Item = (&str, &Value)> {
        items(&self.spec()["volumeMounts"]).iter().map(|mount| {
            assert!(mount.get("subPath").is_none());
            (
                text(&mount["mountPath"]),
                named(&self.manifest["spec"]["volumes"], text(&mount["name"])),
            )
        })
    }

    /// A claim's folder outlasts the pod, and an emptyDir's does not.
    fn writable(&self, volume: &Value) -> Option<PathBuf> {
        let name = match volume.get("emptyDir") {
            Some(_) => &self.manifest["metadata"]["uid"],
            None => &volume.get("persistentVolumeClaim")?["claimName"],
        };
        Some(self.shell.path(text(name)))
    }

    /// Writes Secrets and ConfigMaps into a new folder each, swaps the link `..data`, and removes the old one.
    pub fn sync(&mut self) {
        self.updates += 1;
        let [old, new] = [self.updates - 1, self.updates].map(|number| format!("..{number}"));
        for (at, volume) in self.mounts() {
            let Some((files, mode)) = projection(self.shell, volume) else { continue };
            let folder = self.container.path(at);
            fs::create_dir_all(folder.join(&new)).unwrap();
            for (name, content) in &files {
                let file = folder.join(&new).join(name);
                fs::write(&file, self.container.localised(content)).unwrap();
                set_owner(&file, [0, self.fs_group()], mode | 0o440);
            }
            symlink(&new, folder.join("..data_tmp")).unwrap();
            fs::rename(folder.join("..data_tmp"), folder.join("..data")).unwrap();
            for name in files.keys().filter(|name| !folder.join(name).is_symlink()) {
                symlink(Path::new("..data").join(name), folder.join(name)).unwrap();
            }
            if self.updates > 1 {
                fs::remove_dir_all(folder.join(&old)).unwrap();
            }
        }
    }

    pub async fn passes(&self, probe: &str) -> bool {
        let probe = &self.spec()[probe];
        let Some(get) = probe.get("httpGet") else {
            return self.container.exec(&texts(&probe["exec"]["command"])).succeeded();
        };
        let port = &named(&self.spec()["ports"], text(&get["port"]))["containerPort"];
        let address = self.container.localised(&format!("127.0.0.1:{port}")).parse().unwrap();
        // The kubelet calls a pod by its address.
        let kubelet =
            Http::new(address, "", "").without("Authorization").with("Host", "10.244.0.7:47852");
        assert_eq!(get["scheme"] == "HTTPS", self.container.path("/etc/pgleash-tls").exists());
        self.send(&kubelet, "GET", text(&get["path"]), "").await.is_some_and(|it| it.status == 200)
    }

    /// Over TLS if the shell has a ca.crt, and `None` if that does not vouch for the pod.
    pub async fn send(
        &self,
        client: &Http,
        method: &str,
        path: &str,
        body: &str,
    ) -> Option<Response> {
        let Ok(authority) = CertificateDer::from_pem_file(self.shell.path("ca.crt")) else {
            return Some(client.send(method, path, body).await);
        };
        let mut roots = RootCertStore::empty();
        roots.add(authority).unwrap();
        #[expect(deprecated, reason = "ring is the only provider built")]
        let config = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        let socket = TcpStream::connect(client.address).await.unwrap();
        let connector = TlsConnector::from(Arc::new(config));
        let mut tls = connector.connect(client.address.ip().into(), socket).await.ok()?;
        tls.write_all(client.request(method, path, body).as_bytes()).await.unwrap();
        Some(Response::read(&mut tls).await)
    }

    /// As by `kubectl exec`, in the image's working folder.
    #[track_caller]
    pub fn exec(&self, arguments: &str) -> String {
        let words: Vec<_> = ["pgleash"].into_iter().chain(arguments.split(' ')).collect();
        self.container.exec(&words).ok()
    }

    /// Returns its manifest.
    pub async fn stop(mut self) -> Value {
        assert!(self.container.proxy.stop().await.success());
        for (at, volume) in self.mounts() {
            self.writable(volume).inspect(|folder| self.container.detach(folder, at));
        }
        self.manifest
    }

    /// Deletes it, and runs the pod that its controller makes next to the `others`.
    pub async fn replace(self, others: &[&Value]) -> Pod<'a> {
        let (shell, hosts) = (self.shell, self.hosts.clone());
        let old = self.stop().await;
        shell.delete(&old);
        let new = shell.new_pods(1, &[others, &[&old]].concat()).await.remove(0);
        Pod::start(shell, new, &hosts).await
    }
}
