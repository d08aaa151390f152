apiVersion: v2
name: pgleash
description: A Postgres proxy that gives AI agents governed, pooled, recorded reads
version: 0.1.0
appVersion: 0.1.0
# For the preStop hook that sleeps without a shell.
kubeVersion: ">=1.30.0-0"
