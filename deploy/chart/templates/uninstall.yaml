{{- /* After the release is gone, so that no leader puts a finalizer back. It needs an account that outlives fleetgate's. */ -}}
{{- define "fleetgate.uninstallMetadata" -}}
name: fleetgate-uninstall
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- /* The plain manifests have no hooks, and a Job cannot run in a namespace that has gone with the release. */}}
{{- if not .Values.createNamespace }}
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ .Release.Namespace }}
  {{- include "fleetgate.uninstallMetadata" . | nindent 2 }}
    helm.sh/hook-weight: "-1"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "fleetgate.uninstallMetadata" . | nindent 2 }}
    helm.sh/hook-weight: "-1"
rules:
  - apiGroups: [placement.kubernetes-fleet.io]
    resources: [clusterresourcesnapshots, resourcesnapshots, clusterresourceoverridesnapshots, resourceoverridesnapshots]
    verbs: [get, list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "fleetgate.uninstallMetadata" . | nindent 2 }}
    helm.sh/hook-weight: "-1"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fleetgate-uninstall
subjects:
  - kind: ServiceAccount
    name: fleetgate-uninstall
    namespace: {{ .Release.Namespace }}
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: {{ .Release.Namespace }}
  {{- include "fleetgate.uninstallMetadata" . | nindent 2 }}
spec:
  template:
    spec:
      serviceAccountName: fleetgate-uninstall
      restartPolicy: Never
      {{- include "fleetgate.podSettings" . | nindent 6 }}
      containers:
        - name: remove-finalizers
          {{- include "fleetgate.containerSettings" . | nindent 10 }}
          args: [remove-finalizers]
{{- end }}
