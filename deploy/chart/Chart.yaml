apiVersion: v2
name: fleetgate
description: Admission webhook and rollout controller for KubeFleet hubs
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
