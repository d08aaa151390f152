//! One control plane for all tests, and an operator's shell in a namespace of its own.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fs};

use pgleash_harness::{Endpoint, Run, eventually, program};
use serde_json::Value;
use tempfile::TempDir;

use super::{items, manual, repository, text};
use crate::PGLEASH;

static TOOLS: LazyLock<PathBuf> = LazyLock::new(|| {
    Run::of(Command::new(repository("scripts/kubernetes")).arg("install")).ok().trim().into()
});

/// Its kubeconfig. It stops when this process's end closes the script's input.
static CONTROL_PLANE: LazyLock<(String, Child)> = LazyLock::new(|| {
    LazyLock::force(&TOOLS);
    let mut script = Command::new(repository("scripts/kubernetes"));
    let mut script = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(script.stdout.take().unwrap()).lines().nth(1);
    (line.expect("the control plane did not start").unwrap(), script)
});

/// A folder that has deploy/ in it. Its commands know of no cluster or engine of the user's.
pub struct Shell {
    folder: TempDir,
    variables: Vec<(&'static str, String)>,
}

impl Shell {
    pub fn new() -> Shell {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        symlink(repository("deploy"), folder.path().join("deploy")).unwrap();
        let [ours, postgres] = [PGLEASH.into(), program("psql")]
            .map(|program| program.parent().unwrap().display().to_string());
        let home = folder.path().display();
        let variables = vec![
            (
                "PATH",
                format!("{}:{ours}:{postgres}:{}", TOOLS.display(), env::var("PATH").unwrap()),
            ),
            ("HOME", home.to_string()),
            ("DOCKER_HOST", format!("unix://{home}/no-engine")),
            ("IMAGE", "pgleash:test".to_owned()),
        ];
        Shell { folder, variables }
    }

    /// In a new namespace that enforces the restricted Pod Security level.
    pub fn in_namespace(name: &str) -> Shell {
        let shell = Shell::new();
        let config = fs::read_to_string(&CONTROL_PLANE.0).unwrap();
        fs::create_dir(shell.path(".kube")).unwrap();
        shell.write(
            ".kube/config",
            &config.replace("user: admin }", &format!("user: admin, namespace: {name} }}")),
        );
        shell.ok(&format!(
            "kubectl create -f - <<END
apiVersion: v1
kind: Namespace
metadata:
  name: {name}
  labels: {{ pod-security.kubernetes.io/enforce: restricted, pod-security.kubernetes.io/warn: restricted }}
END"
        ));
        shell
    }

    /// With the variables that the manual asks for.
    pub fn administering(mut self, admin: &Endpoint) -> Shell {
        self.variables.extend([
            ("DB", admin.address.to_string()),
            ("ADMIN", admin.user.clone()),
            ("PGPASSWORD", admin.password.clone()),
        ]);
        self
    }

    pub fn run(&self, script: &str) -> Run {
        let mut bash = Command::new("bash");
        bash.env_clear().envs(self.variables.clone()).current_dir(&self.folder);
        Run::of(bash.args(["-euo", "pipefail", "-c", script]))
    }

    /// The API server's warnings count as failures: they tell of unknown fields and unsafe pods.
    #[track_caller]
    pub fn ok(&self, script: &str) -> String {
        let run = self.run(script);
        assert!(!run.stderr.contains("Warning"), "{script}\n{}", run.stderr);
        run.ok()
    }

    #[track_caller]
    pub fn json(&self, script: &str) -> Value {
        serde_json::from_str(&self.ok(script)).unwrap()
    }

    #[track_caller]
    pub fn follow(&self, heading: &str) -> String {
        self.ok(&manual(heading))
    }

    pub fn get(&self, what: &str) -> Value {
        self.json(&format!("kubectl get {what} -o json"))
    }

    /// Waits until the controllers have made this many pods that are not among the old ones.
    pub async fn new_pods(&self, count: usize, old: &[&Value]) -> Vec<Value> {
        let is_new =
            |pod: &&Value| old.iter().all(|it| it["metadata"]["uid"] != pod["metadata"]["uid"]);
        let mut pods = Vec::new();
        eventually("the pods are admitted", async || {
            tokio::time::sleep(Duration::from_millis(300)).await;
            pods = items(&self.get("pods")["items"]).iter().filter(is_new).cloned().collect();
            pods.len() == count
        })
        .await;
        pods
    }

    pub fn delete(&self, pod: &Value) {
        self.ok(&format!("kubectl delete pod --wait=false {}", text(&pod["metadata"]["name"])));
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap().trim().to_owned()
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }
}
