//! What the chart makes of its values, and what it refuses.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use pgleash_harness::Run;
use pgleash_policy::Config;
use serde_json::{Value, json};

use super::cluster::Shell;
use super::{read, text};

const STORE: &str = "state_store = { env = 'STORE' }\n";

fn template(shell: &Shell, config: &str, flags: &str) -> Run {
    shell.write("pgleash.toml", config);
    shell.run(&format!(
        "helm template lane deploy/chart --set image=x,tls.plaintext=true --set-file config=pgleash.toml {flags}"
    ))
}

fn of_kind(manifests: &str, kind: &str) -> Value {
    let objects: Vec<Value> = serde_saphyr::from_multiple(manifests).unwrap();
    objects.into_iter().find(|object| object["kind"] == kind).unwrap()
}

fn parse(text: &str) -> Config {
    Config::parse(text, Path::new("/etc/pgleash/pgleash.toml")).unwrap()
}

#[test]
fn a_set_up_that_would_forget_or_leak_is_refused() {
    let shell = Shell::new();
    let secret_file = r#"--set-json 'extraVolumes=[{"name":"a","secret":{"secretName":"a"}}]' --set 'extraVolumeMounts[0].name=a,extraVolumeMounts[0].mountPath=/a,extraVolumeMounts[0].subPath=a'"#;
    for (config, flags, words) in [
        ("[log]", "--set replicas=2", "several replicas need a state_store"),
        ("[log]", "--set replicas=2,volume.keep=true", "several replicas need a state_store"),
        (&format!("{STORE}[audit]\nstdout = false"), "", "would lose its audit log"),
        (
            "[log]",
            "--set 'extraVolumeMounts[0].mountPath=/var/lib/pgleash/'",
            "would hide the state",
        ),
        ("[log]", secret_file, "never rotates"),
        ("[log]", "--set tls.plaintext=false", "set either tls.secretName"),
        ("[log]", "--set tls.secretName=a", "set either tls.secretName"),
        (
            "[log]",
            "--set tls.secretName=a,tls.plaintext=false,metrics.podMonitor.enabled=true",
            "tlsConfig is required",
        ),
        ("[log]", "--set 'files.pgleash\\.toml=a'", "a name of their own"),
        ("[log]", "--set image=", "image is required"),
        ("[log]", "--set replicaCount=2", "replicaCount"),
        ("", "", "config is required"),
        ("\npassword = hunter", "", "config is not TOML, at line 2"),
        (
            "[policies.a]\ntimeout = '2m'",
            "--set terminationGracePeriodSeconds=120",
            "must be at least 390",
        ),
        ("[policies.a]\ntimeout = 5", "", "is not a duration"),
    ] {
        let run = template(&shell, config, flags);
        assert!(!run.succeeded() && run.stderr.contains(words), "{flags}: {run:?}");
        assert!(!run.stderr.contains("hunter"));
    }
}

#[test]
fn the_grace_period_covers_the_longest_limit() {
    let shell = Shell::new();
    for limit in ["1h 30m", "90500ms", "2minutes 5sec", "1.5h", "1week 1d"] {
        let config = format!("[policies.a]\n[policies.b]\ntransaction_timeout = '{limit}'");
        let set = of_kind(&template(&shell, &config, "").ok(), "StatefulSet");
        let seconds = pgleash_policy::parse_duration(limit).unwrap().as_secs_f64().ceil() as u64;
        assert_eq!(
            set["spec"]["template"]["spec"]["terminationGracePeriodSeconds"],
            seconds + 30,
            "{limit}"
        );
    }
}

#[test]
fn a_config_means_the_same_in_the_pod_but_for_its_listeners() {
    let config = read("deploy/pgleash.toml")
        .replace("# allowed_hosts = []", "allowed_hosts = ['db.example']")
        + r#"
[databases.shop.queries.late]
description = "Zoë's \"late\" orders: {{ .Values }}"
sql = '''select E'\n', $1
  from orders where total > $2'''
parameters = [
  { name = "n", type = "integer", default = 9007199254740993 },
  { name = "least", type = "number", default = 2.0 },
]
"#;
    let secret = of_kind(&template(&Shell::new(), &config, "").ok(), "Secret");
    let rendered = BASE64_STANDARD.decode(text(&secret["data"]["pgleash.toml"])).unwrap();
    let rendered = parse(str::from_utf8(&rendered).unwrap());
    for host in ["db.example", "lane", "lane.default.svc", "lane-console.default.svc.cluster.local"]
    {
        assert!(rendered.listen.allowed_hosts.iter().any(|it| it == host), "{host}");
    }
    assert_eq!(rendered, Config { listen: rendered.listen.clone(), ..parse(&config) });
}

#[test]
fn every_option_is_valid_to_the_api_server() {
    let shell = Shell::in_namespace("options");
    let peers = json!([{"namespaceSelector": {"matchLabels": {"team": "a"}}}]);
    let values = json!({
        "imagePullSecrets": [{"name": "pull"}],
        "files": {"model.yaml": "a: 1\n"},
        "secrets": [{"name": "a", "folder": "a", "keys": ["1", "b.c"]}],
        "replicas": 3,
        "volume": {"storageClassName": "fast"},
        "listenAddress": "::",
        "service": {"type": "LoadBalancer", "annotations": {"a": "b"}},
        "networkPolicy": {"agents": [], "http": peers, "egress": [{"to": peers}]},
        "metrics": {"annotations": true},
        "terminationGracePeriodSeconds": 1000000,
        "serviceAccount": {"annotations": {"a": "b"}, "mountToken": true},
        "env": [{"name": "STORE", "valueFrom": {"secretKeyRef": {"name": "a", "key": "b"}}}],
        "extraVolumes": [{"name": "lake", "persistentVolumeClaim": {"claimName": "lake"}}],
        "extraVolumeMounts": [{"name": "lake", "mountPath": "/lake", "subPath": "events"}],
        "podAnnotations": {"a": "b"},
        "podLabels": {"a": "b", "app.kubernetes.io/name": "other"},
        "nodeSelector": {"a": "b"},
        "tolerations": [{"operator": "Exists"}],
        "affinity": {"nodeAffinity": {}},
        "priorityClassName": "high",
    });
    shell.write("values.json", &values.to_string());
    for keep in [true, false] {
        let manifests =
            template(&shell, STORE, &format!("-f values.json --set volume.keep={keep}")).ok();
        shell.write("all.yaml", &manifests);
        shell.ok("kubectl create --validate=strict --dry-run=server -f all.yaml");
        let rules = &of_kind(&manifests, "NetworkPolicy")["spec"]["ingress"];
        assert_eq!(*rules, json!([{"from": peers, "ports": [{"port": 47852}]}]));
    }
    shell.ok("helm lint --strict deploy/chart -f values.json --set image=x,tls.plaintext=true --set-file config=pgleash.toml");
    let chart = shell.ok("helm show chart deploy/chart");
    assert!(chart.contains(concat!("appVersion: ", env!("CARGO_PKG_VERSION"))));

    // The namespace does refuse what it should.
    for (change, words) in [
        ("s/minReadySeconds/minReady/", "unknown field"),
        ("s/drop: .ALL./drop: []/", "PodSecurity"),
    ] {
        let run = shell.run(&format!(
            "sed '{change}' all.yaml | kubectl create --warnings-as-errors --dry-run=server -f -"
        ));
        assert!(!run.succeeded() && run.stderr.contains(words), "{run:?}");
    }
}
